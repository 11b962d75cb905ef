package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Side names whose text settles a pull's conflicts.
type Side string

// The sides, which also label conflict markers.
const (
	Mesh     Side = "mesh"
	Upstream Side = "upstream"
)

// ConflictedFile is a file that a person must look at before a pull can land.
type ConflictedFile struct {
	Path      string
	Conflicts []Conflict
	// Text is the merge so far, with markers round each conflict. It is nil for
	// what cannot be edited as text.
	Text []byte
}

// Conflict is one place where the mesh and the upstream disagree.
type Conflict struct {
	Symbol string
	// Reason calls the mesh "you" and the upstream "they".
	Reason string
	// Agent last changed it in the mesh, in Version. Both are empty if unknown.
	Agent   string
	Version uint64
}

// Resolution is a person's version of a file.
type Resolution struct {
	Path    string
	Content []byte
	Deleted bool
}

var leftoverMarker = regexp.MustCompile(`(?m)^(<{7} ` + string(Mesh) + `|>{7} ` + string(Upstream) + `)\r?$`)

func checkResolutions(resolutions []Resolution) error {
	files := make([]git.File, len(resolutions))
	for i, r := range resolutions {
		files[i] = git.File{Path: r.Path, Size: int64(len(r.Content))}
		if at := leftoverMarker.FindIndex(r.Content); at != nil {
			line := 1 + bytes.Count(r.Content[:at[0]], []byte("\n"))
			return &fault.Error{Kind: fault.Precondition, Code: "conflict_marker",
				Message: fmt.Sprintf("%q still has a conflict marker on line %d: settle it, and pull again", r.Path, line)}
		}
	}
	return checkFiles(files)
}

// settle applies a person's decisions to a merge, and takes the files that they
// decide out of its conflicts.
func settle(plan *rebase.Plan, keep Side, resolutions []Resolution) (err error) {
	files := map[string]rebase.File{}
	if keep != "" {
		choice := rebase.Choice{Side: rebase.Ours}
		if keep == Upstream {
			choice.Side = rebase.Theirs
		}
		for path, file := range plan.Conflicted {
			choices := map[string]rebase.Choice{}
			for _, conflict := range file.Conflicts {
				choices[conflict.Symbol] = choice
			}
			files[path] = file.Result(choices)
		}
	}
	for _, r := range resolutions {
		merged, err := plan.Tree.File(r.Path)
		if err != nil {
			return err
		}
		mode := gitobj.ModeFile
		if merged.Mode == gitobj.ModeExecutable || !merged.Exists() && plan.Conflicted[r.Path].Ours.Mode == gitobj.ModeExecutable {
			mode = gitobj.ModeExecutable
		}
		if files[r.Path] = rebase.NewFile(mode, r.Content); r.Deleted {
			files[r.Path] = rebase.File{}
		}
	}
	var puts []gitobj.Put
	for path, file := range files {
		delete(plan.Conflicted, path)
		puts = append(puts, gitobj.Put{Path: path, Entry: file.Entry, Content: file.Content})
	}
	plan.Tree, err = plan.Tree.With(puts)
	if both, ok := errors.AsType[*gitobj.FileAndFolderError](err); ok {
		return fault.New(fault.Invalid, "%v", both)
	}
	return err
}

// remainingClashes judges a merge again once a person has settled its files. undecided is its tree before that.
func (p *puller) remainingClashes(plan rebase.Plan, undecided, base, head, theirs gitobj.Tree) (clashes []graph.Clash, err error) {
	if plan.Changes, err = theirs.Diff(plan.Tree); err != nil {
		return nil, err
	}
	if clashes, err = plan.FindClashes(p.config.Indexes, p.codebase.Name, base, head, theirs); err != nil {
		return nil, err
	}
	edits, err := undecided.Diff(plan.Tree)
	if err != nil {
		return nil, err
	}
	edited := gitobj.Paths(edits)
	// A comparison of the two sides cannot tell that a rewritten file has mended a use. What is still wrong lingers.
	clashes = slices.DeleteFunc(clashes, func(c graph.Clash) bool {
		isRewritten := slices.Contains(edited, c.Path) && slices.ContainsFunc(p.request.Resolutions, func(r Resolution) bool { return r.Path == c.Path })
		return c.Symbol != "" && isRewritten
	})
	lingering, err := p.lingering(base, theirs, plan.Tree)
	for _, c := range lingering {
		if !slices.ContainsFunc(clashes, func(known graph.Clash) bool { return known.Path == c.Path && known.Symbol == c.Symbol }) {
			clashes = append(clashes, c)
		}
	}
	return clashes, err
}

// lingering finds the clashes between files that a person's decisions have left
// or uncovered. The structural gates alone would pass a call that no longer fits.
func (l *link) lingering(base, theirs, settled gitobj.Tree) ([]graph.Clash, error) {
	indexes, name := l.config.Indexes, l.codebase.Name
	ours, diffErr := theirs.Diff(settled)
	theirGraph, theirErr := indexes.Graph(name, theirs)
	settledGraph, err := indexes.GraphFrom(name, theirs, settled)
	if err = errors.Join(diffErr, theirErr, err); err != nil {
		return nil, err
	}
	return graph.Lingering(theirGraph, settledGraph, gitobj.Paths(ours), func() (*graph.Graph, []string, error) {
		changes, diffErr := base.Diff(theirs)
		baseGraph, err := indexes.Graph(name, base)
		return baseGraph, gitobj.Paths(changes), errors.Join(diffErr, err)
	})
}

// describeConflicts lists a merge's conflicts by file, with who is behind the
// mesh's side of each among the versions in (after, upTo].
func (l *link) describeConflicts(plan rebase.Plan, after, upTo uint64) ([]ConflictedFile, error) {
	files := map[string]*ConflictedFile{}
	for path, merged := range plan.Conflicted {
		files[path] = &ConflictedFile{Path: path, Text: markedText(merged)}
		for _, c := range merged.Conflicts {
			files[path].Conflicts = append(files[path].Conflicts, Conflict{Symbol: c.Symbol, Reason: c.Reason})
		}
	}
	for _, clash := range plan.Clashes {
		if files[clash.Path] == nil {
			// A file that the mesh deleted has no text.
			text, _ := plan.Tree.Read(clash.Path)
			files[clash.Path] = &ConflictedFile{Path: clash.Path, Text: text}
		}
		reason := clash.Reason
		if clash.OtherSymbol != "" {
			reason += fmt.Sprintf(" (upstream: %s in %s)", clash.OtherSymbol, clash.OtherPath)
		}
		files[clash.Path].Conflicts = append(files[clash.Path].Conflicts, Conflict{Symbol: clash.Symbol, Reason: reason})
	}
	var described []ConflictedFile
	for _, path := range slices.Sorted(maps.Keys(files)) {
		for i := range files[path].Conflicts {
			conflict := &files[path].Conflicts[i]
			version, err := l.config.Store.LastChange(l.codebase.Name, after, upTo, path, conflict.Symbol)
			if err != nil {
				return nil, err
			}
			conflict.Agent, conflict.Version = version.GetAgent(), version.GetNumber()
		}
		described = append(described, *files[path])
	}
	return described, nil
}

// markedText also puts markers round a whole file that one side deleted, so
// that it cannot pass as settled before anyone has looked.
func markedText(m rebase.Merged) []byte {
	for _, side := range []rebase.File{m.Ours, m.Theirs} {
		if side.Exists() && !side.Mode.IsRegular() || bytes.ContainsRune(side.Content, 0) {
			return nil
		}
	}
	if len(m.Conflicts) != 1 || m.Conflicts[0].Symbol != merge.EntireFile {
		return m.Markers(string(Mesh), string(Upstream))
	}
	return fmt.Appendf(nil, "<<<<<<< %s\n%s=======\n%s>>>>>>> %s\n", Mesh, wholeLines(m.Ours.Content), wholeLines(m.Theirs.Content), Upstream)
}

func wholeLines(text []byte) []byte {
	if len(text) == 0 || bytes.HasSuffix(text, []byte("\n")) {
		return text
	}
	return append(slices.Clip(text), '\n')
}
