package verify

import (
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// Reach knows what a change to a tree can affect.
type Reach struct {
	graph *graph.Graph
	launchers
	scripted bool // a script may read any file
}

// launchers are the files of one tree that start programs or load code by name,
// and so can reach any file of their language. They are never changed once found.
type launchers struct {
	tree           state.Tree
	tests, helpers fileSet
}

type fileSet map[string]bool

// like lists the files that are in the language of one of the paths.
func (s fileSet) like(paths []string) (files []string) {
	for file := range s {
		if slices.ContainsFunc(paths, func(path string) bool { return toolchain.SameLanguage(path, file) }) {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	return files
}

// Reach returns the reach within a tree, whose graph is g. After a codebase's
// first call, its cost follows the difference from the tree of the last.
func (r *Runner) Reach(codebase string, tree state.Tree, g *graph.Graph) (Reach, error) {
	last, ok := r.launchers.Get(codebase)
	if !ok {
		last = launchers{state.MemoryTree(nil), fileSet{}, fileSet{}}
	}
	changes, err := last.tree.Diff(tree)
	if err != nil {
		return Reach{}, err
	}
	found := launchers{tree, maps.Clone(last.tests), maps.Clone(last.helpers)}
	for _, change := range changes {
		kind := found.tests
		if !toolchain.IsTest(change.Path) {
			kind = found.helpers
		}
		if delete(kind, change.Path); !isRegular(change.After) || !toolchain.ServesTests(change.Path) {
			continue
		}
		content, err := tree.Blob(change.After.Hash)
		if err != nil {
			return Reach{}, err
		}
		if toolchain.Launches(change.Path, content) {
			kind[change.Path] = true
		}
	}
	r.launchers.Add(codebase, found)
	rules, _ := policy.Load(tree.Read)
	declared, _ := declaredGates(Job{Base: tree, Tree: tree, Policy: rules}, nil)
	return Reach{g, found, declared != nil && len(declared.stages) > 0}, nil
}

// of returns, sorted, the paths and every file that they can affect. ok is false if that is not known.
func (r Reach) of(paths []string) (files []string, ok bool) {
	files, whyAll := reach(r.graph, slices.Concat(paths, r.helpers.like(paths)))
	files = append(files, r.tests.like(paths)...)
	slices.Sort(files)
	return files, whyAll == "" && !r.scripted
}

// Independent reports whether changes to the paths a and to the paths b can reach
// neither each other nor a common test. It is false where the graph cannot tell.
func (r Reach) Independent(a, b []string) bool {
	if len(a) == 0 || len(b) == 0 {
		return true
	}
	fromA, okA := r.of(a)
	if !okA {
		return false
	}
	fromB, okB := r.of(b)
	return okB && !slices.ContainsFunc(fromB, func(file string) bool {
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
