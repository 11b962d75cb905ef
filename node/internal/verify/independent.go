package verify

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// Reach knows what a change to a tree can affect. It is the one judge of that, for Verify and for the queue.
type Reach struct {
	tree    gitobj.Tree
	graph   *graph.Graph
	listing *toolchain.Tree // its paths are the tree's; its content may be older
	// narrows matches the files whose effect on the detected gates the graph can follow.
	narrows func(string) bool
	// launchers are the files that start programs or load code by name, and so can reach any file. The set is never changed.
	launchers map[string]bool
	// othersDigest hashes all the files that narrows does not match.
	othersDigest func() string
	projects     string // tells whether narrows has changed

	scripted bool // the gates are scripts, which may read any file
	ungated  bool
}

// Reach returns the reach within a tree, whose graph is g. After a codebase's
// first call, its cost follows the difference from the tree of the last.
func (r *Runner) Reach(codebase string, tree gitobj.Tree, g *graph.Graph) (Reach, error) {
	reach, ok := r.reaches.Get(codebase)
	if !ok {
		reach = Reach{tree: gitobj.MemoryTree(nil), listing: &toolchain.Tree{Files: map[string]folder.File{}}, launchers: map[string]bool{}}
	}
	changes, err := reach.tree.Diff(tree)
	if err != nil {
		return Reach{}, err
	}
	reach.tree, reach.launchers = tree, maps.Clone(reach.launchers)
	for _, change := range changes {
		delete(reach.launchers, change.Path)
		if isRegular(change.After) && toolchain.MayLaunch(change.Path) {
			content, err := tree.Blob(change.After.Hash)
			if err != nil {
				return Reach{}, err
			}
			if toolchain.Launches(change.Path, content) {
				reach.launchers[change.Path] = true
			}
		}
	}
	onlySources := reach.narrows != nil && !slices.ContainsFunc(changes, func(c gitobj.Change) bool {
		return !reach.narrows(c.Path) || c.Before.Exists() && !isRegular(c.Before) || c.After.Exists() && !isRegular(c.After)
	})
	// An edit to a source file leaves the projects as they are.
	if !onlySources || slices.ContainsFunc(changes, func(c gitobj.Change) bool { return c.Before.Mode != c.After.Mode }) {
		if err := reach.detect(r, codebase, onlySources); err != nil {
			return Reach{}, err
		}
	}
	r.reaches.Add(codebase, reach)
	reach.graph = g
	return reach, nil
}

func (r *Reach) detect(runner *Runner, codebase string, onlySources bool) (err error) {
	if r.listing, err = runner.listings.of(codebase, r.tree); err != nil {
		return err
	}
	projects := toolchain.Detect(r.listing, r.listing)
	rules, unreadable := policy.Load(r.tree.Read)
	declared, broken := declaredGates(Job{Base: r.tree, Tree: r.tree, Policy: rules}, nil)
	r.narrows = toolchain.Narrows(projects)
	r.scripted = unreadable != nil || broken != nil || rules.Setup != "" || declared != nil && len(declared.stages) > 0
	r.ungated = !r.scripted && (declared != nil || !hasAny(projects, toolchain.Gates...))
	var kinds strings.Builder
	for _, p := range projects {
		fmt.Fprintf(&kinds, "%q %t %d\n", p.From, p.Narrows != nil, len(p.Gates))
	}
	if listing, narrows := r.listing, r.narrows; !onlySources || kinds.String() != r.projects {
		r.projects = kinds.String()
		r.othersDigest = sync.OnceValue(func() string {
			hash := sha256.New()
			for _, name := range listing.Paths {
				if file := listing.Files[name]; file.Mode&fs.ModeType != 0 || !narrows(name) {
					fmt.Fprintf(hash, "%s\x00%o %s", name, file.Mode, file.Blob[:])
				}
			}
			return string(hash.Sum(nil))
		})
	}
	return r.listing.Err
}

// clashing returns a file that can fail a build by having a name like this one's, or "".
func (r Reach) clashing(file string) string {
	if i := slices.IndexFunc(r.listing.Paths, toolchain.ClashesWith(file)); i >= 0 {
		return r.listing.Paths[i]
	}
	return ""
}

// mayUseAnyFile is true of a launcher, and of a link, whose target the graph does not follow.
func (r Reach) mayUseAnyFile(file string) bool {
	return r.launchers[file] || r.listing.Files[file].Mode&fs.ModeType != 0
}

// of returns, sorted, the paths and every file that they can affect in g, or else why that may be any file.
func (r Reach) of(g *graph.Graph, paths []string) (files []string, whyAll string) {
	if len(paths) == 0 {
		return nil, ""
	}
	for _, file := range paths {
		if !r.narrows(file) || r.listing.Files[file].Mode&fs.ModeType != 0 {
			return nil, "any test may depend on " + file
		}
		if other := r.clashing(file); other != "" {
			return nil, "the names of " + file + " and " + other + " may clash"
		}
	}
	paths = slices.Clone(paths)
	var tests []string // nothing imports a Go test, but to the graph its whole package uses it
	for file := range r.launchers {
		if _, known := g.File(file); !r.narrows(file) && !toolchain.LoadedByAll(file) {
			continue
		} else if strings.HasSuffix(file, "_test.go") {
			tests = append(tests, file)
		} else if known {
			paths = append(paths, file)
		}
	}
	files, certain := g.Dependents(paths)
	if !certain {
		return nil, "the graph cannot tell what depends on this change"
	}
	if i := slices.IndexFunc(files, toolchain.LoadedByAll); i >= 0 {
		return nil, "the change may reach " + files[i] + ", which any test may load"
	}
	return slices.Sorted(slices.Values(append(tests, files...))), ""
}

// Independent reports whether changes to the paths a and to the paths b can reach
// neither each other nor a common test. It is false where the graph cannot tell.
func (r Reach) Independent(a, b []string) bool {
	if len(a) == 0 || len(b) == 0 || r.ungated {
		return true
	}
	if r.scripted {
		return false
	}
	fromA, whyA := r.of(r.graph, a)
	fromB, whyB := r.of(r.graph, b)
	return whyA+whyB == "" && !slices.ContainsFunc(fromB, func(file string) bool {
		_, shared := slices.BinarySearch(fromA, file)
		return shared
	})
}

// StillFails reports whether a failure must repeat on this tree, which differs from the failed one at the
// given paths, and returns the part of it that does. change is the paths of the tree's one change that has not landed.
//
// A failed test or a type error counts if the change can reach it and no difference can:
// the rule by which a pass outlives a move of the head.
func (r Reach) StillFails(failure Report, change, differences []string) (Report, bool) {
	if len(differences) == 0 {
		return failure, !failure.Passed
	}
	if failure.HeadRed {
		return Report{}, false
	}
	kept := Report{Environment: failure.Environment, Reused: true}
	for _, step := range failure.Steps {
		step.Findings = slices.DeleteFunc(placedErrors(Report{Steps: []Step{step}}), func(f Finding) bool {
			// Any other line that names a file may be mere noise in a script's output.
			isVerdict := f.Symbol != "" || step.Name == string(toolchain.Typecheck)
			place := []string{f.Path}
			return !isVerdict || !r.Independent(place, differences) || r.Independent(place, change)
		})
		if len(step.Findings) > 0 {
			kept.Steps = append(kept.Steps, step)
		}
	}
	return kept, len(kept.Steps) > 0
}
