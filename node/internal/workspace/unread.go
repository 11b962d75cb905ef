package workspace

import (
	"bytes"
	"maps"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// A workspace takes its starting version for what the agent knows of a file that it
// never read. An agent may know less: text from an earlier session, which written
// here would undo what landed in between. Write.RequireRead refuses that.

// readings holds, by path, the symbols that the agent has been given or has
// made in this session. "" is the whole file. A restart of the node forgets them,
// which costs the agent one more read.
type readings map[string]map[string]bool

func (w *Workspace) noteRead(path, symbol string) {
	if w.read[path] == nil {
		w.read[path] = map[string]bool{}
	}
	w.read[path][symbol] = true
}

// requireRead refuses a write that replaces text which the agent has not read.
func (e *Edit) requireRead(path string, current rebase.File, w Write) error {
	read := e.w.read
	switch {
	case w.From != "":
		if from, err := gitobj.CleanPath(w.From); err == nil && !current.Exists() {
			read[path] = maps.Clone(read[from])
		}
		return nil
	case w.Replace != nil, w.Delete, w.Symbol != nil && w.Symbol.Operation == Delete, read[path][""]:
		return nil
	case len(current.Content) == 0, w.Symbol == nil && bytes.Equal(w.Content, current.Content):
		e.w.noteRead(path, "")
		return nil
	case w.Symbol == nil || syntax.LanguageOf(path) == "" || !current.Mode.IsRegular():
		return errUnread("the file", path)
	}
	facts, err := e.facts(path, current)
	if err != nil {
		return err
	}
	name, missing := findSymbol(path, facts, *w.Symbol)
	switch {
	case syntax.IsWholeFile(path, current.Content, name, []byte(w.Symbol.Source)):
		return errUnread("the file", path)
	case missing != nil && w.Symbol.Operation == Add:
		e.w.noteRead(path, name)
	case missing == nil && w.Symbol.Operation != Add && !read[path][name]:
		return errUnread(name+" in", path)
	}
	return nil
}

func errUnread(what, path string) error {
	return fault.Coded(fault.Precondition, "unread", "this session has not read %s %q, and others may have changed it since you last saw it: read it, then write it again", what, path)
}
