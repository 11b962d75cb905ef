package workspace

import (
	"bytes"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/semantic/merge"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Choose returns the open conflict with that id or, with none given, all of them.
func (w *Workspace) Choose(id string) ([]Conflict, error) {
	const shown = 20
	open, err := w.Conflicts()
	if err != nil {
		return nil, err
	}
	if len(open) == 0 {
		return nil, fault.New(fault.Precondition, "the session has no open conflict: go on with Submit, Verify and Merge")
	}
	if id == "" {
		return open, nil
	}
	var ids []string
	for _, c := range open {
		if c.ID() == id {
			return []Conflict{c}, nil
		}
		ids = append(ids, c.ID())
	}
	return nil, fault.New(fault.NotFound, "no open conflict has the id %.300q: give one of %s", id, strings.Join(ids[:min(len(ids), shown)], ", "))
}

// Resolve settles one of the conflicts that Choose gave.
func (e *Edit) Resolve(c Conflict, choice rebase.Choice) error {
	if choice.Side == rebase.Proposal && c.Proposal == nil {
		return fault.New(fault.Invalid, "%s has no proposal: give manual_content, the text that replaces what is in conflict", c.ID())
	}
	e.noteWrite(false)
	if c.OtherPath != "" {
		remaining := slices.DeleteFunc(slices.Clone(e.header.CrossFile), func(other Conflict) bool { return other.ID() == c.ID() })
		err := e.resolveCrossFile(c, choice)
		e.header.CrossFile = remaining
		return err
	}
	open := *e.draft(c.Path).Conflict
	merged, err := e.remerge(c.Path, open, nil)
	if err != nil {
		return err
	}
	if choice.Side == rebase.Manual && c.Symbol != merge.EntireFile {
		choice.Text = fitText(c, choice.Text)
	}
	if choice.Side == rebase.Manual {
		choice.Text, err = e.typed(c.Path, choice.Text)
		if err != nil {
			return err
		}
	}
	if choice.Side == rebase.Proposal {
		choice = rebase.Choice{Side: rebase.Manual, Text: c.Proposal}
	}
	choices := map[string]rebase.Choice{c.Symbol: choice}
	for _, other := range merged.Conflicts {
		if earlier, ok := open.Settled[other.Symbol]; ok {
			choices[other.Symbol] = earlier
		}
	}
	return e.putMerge(c.Path, merged, choices)
}

// fitText gives typed text the surroundings of the text that it replaces: the
// indentation before it, its line ends, and the line end after it.
func fitText(c Conflict, text []byte) []byte {
	model := c.Theirs.Body
	if len(bytes.TrimSpace(model)) == 0 {
		model = c.Ours.Body
	}
	const space = " \t\r\n"
	body := bytes.Trim(text, space)
	if len(body) == 0 {
		return nil
	}
	if bytes.Contains(model, []byte("\r\n")) && !bytes.Contains(body, []byte("\r\n")) {
		body = bytes.ReplaceAll(body, []byte("\n"), []byte("\r\n"))
	}
	before := model[:len(model)-len(bytes.TrimLeft(model, space))]
	if c.Kind == "" {
		// Lines outside any symbol are indented as the agent says.
		before = text[:len(text)-len(bytes.TrimLeft(text, space))]
	}
	return slices.Concat(before, body, model[len(bytes.TrimRight(model, space)):])
}

// resolveCrossFile settles a conflict between two symbols by changing ours. Keeping
// theirs takes our change to it back.
func (e *Edit) resolveCrossFile(c Conflict, choice rebase.Choice) error {
	if choice.Side == rebase.Ours {
		e.header.Waived = append(slices.Clone(e.header.Waived), c.ID())
		return nil
	}
	entry, err := e.base.File(c.Path)
	if err != nil {
		return err
	}
	landed, err := e.load(entry)
	if err != nil {
		return err
	}
	current, err := e.current(c.Path)
	if err != nil {
		return err
	}
	switch {
	case choice.Side == rebase.Manual && c.Symbol == merge.EntireFile:
		return e.writeTyped(c.Path, 0, choice.Text)
	case choice.Side == rebase.Theirs && (c.Symbol == merge.EntireFile || !current.Exists()):
		return e.put(c.Path, landed)
	}
	text := choice.Text
	if choice.Side == rebase.Theirs {
		if _, text, err = e.symbolText(c.Path, landed, c.Symbol); err != nil {
			return err
		}
	}
	_, ours, err := e.symbolText(c.Path, current, c.Symbol)
	if err != nil {
		return err
	}
	edited, err := e.changed(c.Path, current, func(old []byte) ([]byte, error) {
		switch {
		case len(text) == 0:
			return syntax.RemoveSymbol(c.Path, old, c.Symbol)
		case ours == nil:
			return syntax.AddSymbol(c.Path, old, c.Symbol, text)
		}
		return syntax.ReplaceSymbol(c.Path, old, c.Symbol, text)
	})
	if err != nil {
		return err
	}
	return e.put(c.Path, edited)
}
