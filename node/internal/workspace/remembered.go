package workspace

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// An agent that writes a file without having read it in this session has its text from somewhere else, often from
// before another agent's change. Whoever has seen one change has seen all before it, so the file's history is
// followed back until the text is found to hold one.

// How many changes to a file are looked at. Only those of other agents cost a reading of it.
const (
	maxOthersChanges = 8
	maxOwnChanges    = 64
)

// Landed is one version's change to a file.
type Landed struct {
	Version       uint64
	Before, After gitobj.Entry
	// Own says that this workspace's agent made it. That shows nothing of what the agent knows, as it may have been merged.
	Own bool
	// Guarded says that going back to Before is a revert, for which the policy asks a person.
	Guarded bool
}

// writeFromMemory is write for content that may be older than the workspace.
func (e *Edit) writeFromMemory(path string, file rebase.File) error {
	d := e.draft(path)
	if d.Seen != nil || d.Conflict != nil || e.w.read[path][""] || e.header.Rebuilt {
		return e.write(path, file, "")
	}
	seen, current, err := e.seenAndCurrent(path)
	if err != nil {
		return err
	}
	if seen.Exists() && !seen.Mode.IsRegular() || file.Hash == seen.Hash || file.Hash == current.Hash {
		return e.write(path, file, "")
	}
	source, obstacle, err := e.sourceOf(path, file, seen)
	if err != nil {
		return err
	}
	e.setSeen(path, source)
	return e.write(path, file, obstacle)
}

// sourceOf finds the version that a text is an edit of. With an obstacle, a merge from there would be a guess.
func (e *Edit) sourceOf(path string, file, seen rebase.File) (source rebase.File, obstacle string, err error) {
	const undoes = "your text is from before their change, which it would undo"
	var text, standing lineCounts
	source = seen
	others, own := 0, 0
	for upTo := e.header.Origin; own < maxOwnChanges; {
		change, err := e.w.source.LastChange(upTo, path)
		switch {
		case err != nil:
			return source, "", err
		case change == nil, change.Own && !change.Before.Mode.IsRegular(), change.Own && !seen.Exists():
			return source, obstacle, nil
		case change.Own:
			upTo, own = change.Version-1, own+1
			continue
		case change.Guarded && change.Before == file.Entry:
			return seen, "", nil
		case others == maxOthersChanges:
			return rebase.File{}, "you wrote it without reading it, and your text shows no sign of the latest changes to it, which it may undo", nil
		}
		upTo, others = change.Version-1, others+1
		before, err := e.load(change.Before)
		if err != nil {
			return source, "", err
		}
		after, err := e.load(change.After)
		if err != nil {
			return source, "", err
		}
		if text == nil {
			text, standing = countLines(file.Content), countLines(seen.Content)
		}
		t := traceOf(countLines(before.Content), countLines(after.Content), standing, text)
		switch {
		case !seen.Exists() && 2*t.undone > t.changed:
			return before, "", nil // it is the file that they deleted
		case !seen.Exists(), len(e.w.read[path]) > 0 && 2*t.undone <= t.changed:
			// An agent that was given a part of the file may well have seen the lines that it replaces.
			return source, obstacle, nil
		case !before.Mode.IsRegular():
			if replaces, err := e.replacesAdded(path, source, file, t); replaces || err != nil {
				return rebase.File{}, "you wrote it without reading it, which would replace the file that they added", err
			}
			return source, obstacle, nil
		case t.kept > t.undone:
			return source, obstacle, nil
		case t.undone > 0 || t.changed == 0 && before.Hash != after.Hash:
			// A merge would drop a write that is meant to take their change back, as one may be if the node has lost what the agent read.
			if source, obstacle = before, ""; file.Hash == before.Hash || e.w.reopened && t.undone > 0 {
				obstacle = undoes
			}
		}
	}
	return source, obstacle, nil
}

// replacesAdded reports whether a text may be a file of its own, and no edit of one that another agent added.
// Two such files can share many lines, such as a licence and imports, so it must also have all of the symbols.
func (e *Edit) replacesAdded(path string, added, file rebase.File, t trace) (bool, error) {
	if t.undone == 0 || t.kept < 2*t.undone {
		return t.undone > 0, nil
	}
	changes, err := e.diff(path, added, file)
	return slices.ContainsFunc(changes, func(c SymbolChange) bool { return c.Change == syntax.Deleted }), err
}

type lineCounts map[string]int

func countLines(text []byte) lineCounts {
	counts := lineCounts{}
	for line := range strings.Lines(string(text)) {
		counts[strings.TrimRight(line, "\r\n")]++
	}
	return counts
}

// trace is what a text shows of a change, in lines.
type trace struct {
	// changed counts those that the change added or removed.
	changed int
	// kept counts those that it brought into the file, and that the text has too.
	kept int
	// undone counts those that the text takes back, of the ones that still stand.
	undone int
}

func traceOf(before, after, standing, text lineCounts) (t trace) {
	for line, count := range after {
		if added := count - before[line]; added > 0 {
			t.changed += added
			t.undone += max(0, min(added, standing[line]-before[line], standing[line]-text[line]))
			if before[line] == 0 && text[line] > 0 && strings.TrimLeft(line, " \t{}[]();,") != "" {
				t.kept++
			}
		}
	}
	for line, count := range before {
		if removed := count - after[line]; removed > 0 {
			t.changed += removed
			t.undone += max(0, min(removed, count-standing[line], text[line]-standing[line]))
		}
	}
	return t
}
