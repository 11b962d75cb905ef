package workspace

import (
	"bytes"
	"errors"
	"maps"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Operation is what a Change does.
type Operation int

// The operations.
const (
	Modify Operation = iota
	Add
	Delete
	AddDependency
)

// Change edits one symbol or, where it names none, one whole file.
type Change struct {
	Operation        Operation
	Path             string
	Symbol, SymbolID string
	Source           string
	Rationale        string
}

// Change applies one Change. An error that is a fault rejects the submission.
func (e *Edit) Change(c Change) error {
	if len(c.Rationale) > maxRationale {
		return fault.New(fault.Limit, "the rationale is over 8 KiB: shorten it")
	}
	path, err := gitobj.CleanPath(c.Path)
	if err != nil {
		return err
	}
	if len(c.Source) > state.MaxFileSize {
		return errTooLarge(path)
	}
	current, err := e.current(path)
	if err != nil {
		return err
	}
	exists := current.Exists() || e.draft(path).Conflict != nil
	if !exists && (c.Operation == Modify || c.Operation == Delete) {
		return fault.New(fault.NotFound, "there is no file %q: add it with ADD_FUNCTION, or check the path with FileList", path)
	}
	source, symbol := []byte(c.Source), ""
	named := c.Symbol != "" || c.SymbolID != ""
	if err := requireSameEncoding(path, current, source); err != nil && named {
		return err
	}
	parsed := syntax.LanguageOf(path) != "" && (current.Mode.IsRegular() || !current.Exists())
	switch {
	case c.Operation == Delete && !named:
		err = e.write(path, rebase.File{}, "")
	case c.Operation == Delete:
		symbol, err = e.changeSymbol(path, current, c)
	case c.Operation == AddDependency && parsed && !graph.IsManifest(path) && !syntax.IsWholeFile(path, current.Content, "", source):
		err = e.editText(path, "", func(old []byte) ([]byte, error) { return syntax.AddImport(path, old, c.Source) })
	case c.Operation == AddDependency || !named || !parsed:
		err = e.writeTyped(path, 0, source)
	default:
		symbol, err = e.changeSymbol(path, current, c)
	}
	if err == nil && c.Rationale != "" {
		e.explain(path, symbol, c.Rationale)
	}
	return err
}

func (e *Edit) explain(path, symbol, rationale string) {
	e.update(path, func(d *Draft) {
		rationales := map[string]string{}
		maps.Copy(rationales, d.Rationale)
		rationales[symbol] = rationale
		d.Rationale = rationales
	})
}

// changeSymbol returns the qualified name of the symbol that it changed.
func (e *Edit) changeSymbol(path string, current rebase.File, c Change) (string, error) {
	source := []byte(c.Source)
	facts, err := e.facts(path, current)
	if err != nil {
		return "", err
	}
	name, missing := findSymbol(path, facts, c)
	switch {
	case c.Operation != Delete && syntax.IsWholeFile(path, current.Content, name, source):
		return name, e.writeTyped(path, 0, source)
	case c.Operation != Delete && len(bytes.TrimSpace(source)) == 0:
		return "", fault.New(fault.Invalid, "the new source of %q is empty: give its text, or ask to delete it", name)
	case c.Operation == Add:
		return c.Symbol, e.editText(path, "", func(old []byte) ([]byte, error) { return syntax.AddSymbol(path, old, c.Symbol, source) })
	case missing != nil:
		return "", fault.New(fault.NotFound, "%s: %v", path, missing)
	case c.Operation == Delete:
		return name, e.editText(path, name, func(old []byte) ([]byte, error) { return syntax.RemoveSymbol(path, old, name) })
	}
	return name, e.editText(path, name, func(old []byte) ([]byte, error) { return syntax.ReplaceSymbol(path, old, name, source) })
}

// findSymbol goes by id, then qualified name, then unique short name. If it
// finds none, the name is the one given.
func findSymbol(path string, facts *syntax.Facts, c Change) (string, error) {
	if facts != nil && c.SymbolID != "" {
		for _, symbol := range facts.Symbols {
			if graph.SymbolID(path, symbol.QualifiedName) == c.SymbolID {
				return symbol.QualifiedName, nil
			}
		}
	}
	if c.Symbol == "" {
		return "", errors.New("no symbol has that id: Context gives the current ids")
	}
	symbol, err := facts.Find(c.Symbol)
	if err != nil {
		return c.Symbol, err
	}
	return symbol.QualifiedName, nil
}

// textEdit changes part of a file's text.
type textEdit func(old []byte) ([]byte, error)

// changed is a version of the file at a path, after a textEdit.
func (e *Edit) changed(path string, file rebase.File, change textEdit) (rebase.File, error) {
	content, err := change(file.Content)
	if err != nil {
		return rebase.File{}, fault.New(fault.Invalid, "%v", err)
	}
	content, err = e.typed(path, content)
	if err != nil {
		return rebase.File{}, err
	}
	if !file.Exists() {
		file.Mode = gitobj.ModeFile
	}
	return rebase.NewFile(file.Mode, content), nil
}

// editText applies an edit that overwrites the named symbol, or nothing if the
// name is empty. It may overwrite only text that the agent has seen.
func (e *Edit) editText(path, symbol string, change textEdit) error {
	seen, current, err := e.seenAndCurrent(path)
	if err != nil {
		return err
	}
	informed, err := e.hasSeen(path, symbol, seen, current)
	if err != nil {
		return err
	}
	if symbol != "" {
		e.dropQuote(path, symbol)
	}
	remembered, rememberErr := e.changed(path, seen, change)
	open := e.draft(path).Conflict
	switch {
	case open != nil && open.Read && open.Untold && rememberErr == nil:
		return e.write(path, remembered, "")
	case open != nil:
		err = e.editOurs(path, symbol, *open, current, informed, change)
	case informed:
		var edited rebase.File
		edited, err = e.changed(path, current, change)
		if err == nil {
			e.noteWrite(edited.Entry != current.Entry)
			err = e.put(path, edited)
		}
	case rememberErr != nil:
		return errUnseen(path, symbol)
	default:
		return e.write(path, remembered, "")
	}
	// The agent now knows the file as what it last saw plus this edit: not with others' changes.
	if err == nil && rememberErr == nil && (!e.seenUnknown(path) || seen.Entry == current.Entry) {
		e.setSeen(path, remembered)
	}
	return err
}

// editOurs applies an edit to our side of a file that has conflicts.
func (e *Edit) editOurs(path, symbol string, open FileConflict, current rebase.File, informed bool, change textEdit) error {
	ours, err := e.load(open.Ours)
	if err != nil {
		return err
	}
	if !informed {
		// Where our side has already taken in their text, no merge would report its loss.
		_, inOurs, oursErr := e.symbolText(path, ours, symbol)
		_, shown, shownErr := e.symbolText(path, current, symbol)
		if err := errors.Join(oursErr, shownErr); err != nil {
			return err
		}
		if bytes.Equal(inOurs, shown) {
			return errUnseen(path, symbol)
		}
	}
	ours, err = e.changed(path, ours, change)
	if err != nil {
		return fault.New(fault.Precondition, "%q has a conflict: settle it with Resolve, or read and rewrite the file (%v)", path, err)
	}
	e.noteWrite(ours.Entry != open.Ours)
	err = e.replaceOurs(path, open, ours, func(conflict string) bool {
		return informed && symbol != "" && (conflict == symbol || strings.HasPrefix(conflict, symbol+"."))
	})
	if open.Read {
		e.markConflictRead(path)
	}
	return err
}

// hasSeen reports whether the agent knows a symbol's current text. A quote counts
// before the file that it last saw, since reading the file drops its quotes.
func (e *Edit) hasSeen(path, symbol string, seen, current rebase.File) (bool, error) {
	if open := e.draft(path).Conflict; symbol == "" || open != nil && open.Read {
		return true, nil
	}
	_, text, textErr := e.symbolText(path, current, symbol)
	_, inFile, err := e.symbolText(path, seen, symbol)
	if err = errors.Join(textErr, err); err != nil {
		return false, err
	}
	fileAgrees := bytes.Equal(inFile, text)
	blob, quoted := e.w.quoted[path][symbol]
	if !quoted {
		return fileAgrees, nil
	}
	source, err := e.load(gitobj.Entry{Mode: gitobj.ModeFile, Hash: blob})
	if err != nil {
		// The quote was from an edit of the agent's own, whose content is no longer kept.
		return fileAgrees, nil
	}
	_, quote, err := e.symbolText(path, source, symbol)
	if err == nil && fileAgrees && !bytes.Equal(quote, text) {
		// The symbol changed and changed back, and the agent was quoted the text in between.
		// A merge based on the file that it read would take that text for the agent's own edit.
		err = errUnseen(path, symbol)
	}
	return bytes.Equal(quote, text), err
}

func errUnseen(path, symbol string) error {
	return fault.New(fault.Precondition, "%s in %q has changed since you last read it: read it, then submit again", symbol, path)
}

// symbolText gives no text if the file has no such symbol.
func (e *Edit) symbolText(path string, file rebase.File, name string) (syntax.Symbol, []byte, error) {
	facts, err := e.facts(path, file)
	if facts != nil {
		for _, symbol := range facts.Symbols {
			if symbol.QualifiedName == name {
				return symbol, file.Content[symbol.Start:symbol.End], nil
			}
		}
	}
	return syntax.Symbol{}, nil, err
}
