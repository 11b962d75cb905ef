package workspace

import (
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// An agent that writes a file without having read it in this session has its text from somewhere else, often from
// before another agent's change. The text itself tells which version that was.

// Earlier is a file as it was before another agent's change.
type Earlier struct {
	gitobj.Entry
	// Guarded says that going back to it is a revert, for which the policy asks a person.
	Guarded bool
}

// writeFromMemory is write for content that may be older than the workspace.
func (e *Edit) writeFromMemory(path string, file rebase.File) error {
	d, read := e.draft(path), e.w.read[path]
	if d.Seen != nil || d.Conflict != nil || read[""] || e.header.Rebuilt {
		return e.write(path, file, "")
	}
	seen, current, err := e.seenAndCurrent(path)
	if err != nil {
		return err
	}
	if !seen.Mode.IsRegular() || file.Hash == seen.Hash || file.Hash == current.Hash {
		return e.write(path, file, "")
	}
	earlier, err := e.w.source.BeforeOthers(e.header.Origin, path)
	if err != nil {
		return err
	}
	// If two versions fit equally, the text replaces what changed between them. That is the agent's right if it may have seen it.
	mayHaveSeen := len(read) > 0 || e.w.reopened
	source, least := seen, -1
	for _, version := range earlier {
		if version.Guarded && version.Entry == file.Entry {
			return e.write(path, file, "")
		}
		older, err := e.load(version.Entry)
		if err != nil {
			return err
		}
		if least < 0 {
			least = linesApart(seen.Content, file.Content)
		}
		if apart := linesApart(older.Content, file.Content); apart < least || apart == least && source.Entry == seen.Entry && !mayHaveSeen {
			source, least = older, apart
		}
	}
	if source.Entry == seen.Entry {
		return e.write(path, file, "")
	}
	e.setSeen(path, source)
	// A merge would drop a write that is meant to take their change back.
	if file.Hash == source.Hash || e.w.reopened {
		return e.write(path, file, "your text is from before their change, which it would undo")
	}
	return e.write(path, file, "")
}

// linesApart counts the lines that only one of two texts has.
func linesApart(a, b []byte) (apart int) {
	surplus := map[string]int{}
	for line := range strings.Lines(string(a)) {
		surplus[strings.TrimRight(line, "\r\n")]++
	}
	for line := range strings.Lines(string(b)) {
		surplus[strings.TrimRight(line, "\r\n")]--
	}
	for _, count := range surplus {
		apart += max(count, -count)
	}
	return apart
}
