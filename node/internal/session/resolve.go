package session

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Resolution settles one conflict, or all of them.
type Resolution struct {
	// Conflict is an id, or empty for all.
	Conflict string
	rebase.Choice
}

// Resolved is the outcome of Resolve. With no conflict left, the session's
// edits are submitted, and Merge will run the gates on them.
type Resolved struct {
	Changeset string
	Settled   int
	Remaining []Conflict
}

// Resolve settles conflicts by choosing a side or giving the text.
func (m *Manager) Resolve(ctx context.Context, id string, r Resolution) (result Resolved, err error) {
	defer func() { m.afterSubmit(id, Submitted{Conflicts: result.Remaining}, err) }()
	err = m.with(id, writing, func(s *session) error {
		result.Changeset = s.Changeset
		open, err := s.conflicts()
		if err != nil {
			return err
		}
		chosen, err := choose(open, r.Conflict)
		if err != nil {
			return err
		}
		err = s.edit(func(e *edit) error {
			for _, c := range chosen {
				if err := e.resolve(c, r.Choice); err != nil {
					return err
				}
			}
			return s.noteResolved(ctx, chosen, r.Side)
		})
		if err != nil {
			return err
		}
		result.Settled = len(chosen)
		_, result.Remaining, err = s.submit(ctx, cmp.Or(s.SubmitIntent, s.Intent), true)
		return err
	})
	return result, err
}

func choose(open []Conflict, id string) ([]Conflict, error) {
	const shown = 20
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

func (e *edit) resolve(c Conflict, choice rebase.Choice) error {
	e.written(false)
	if c.OtherPath != "" {
		remaining := slices.DeleteFunc(slices.Clone(e.Across), func(other Conflict) bool { return other.ID() == c.ID() })
		err := e.resolveAcross(c, choice)
		e.Across = remaining
		return err
	}
	open := *e.draft(c.Path).Clash
	merged, err := e.reopen(c.Path, open, nil)
	if err != nil {
		return err
	}
	if choice.Side == rebase.Manual && c.Symbol != entireFile {
		choice.Text = fitText(c, choice.Text)
	}
	choices := map[string]rebase.Choice{c.Symbol: choice}
	maps.Copy(choices, open.Settled)
	return e.settle(c.Path, merged, open.options(), choices)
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

// resolveAcross settles a conflict between two symbols by changing ours. Keeping
// theirs takes our change to it back.
func (e *edit) resolveAcross(c Conflict, choice rebase.Choice) error {
	if choice.Side == rebase.Ours {
		e.Waived = append(slices.Clone(e.Waived), c.ID())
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
	case choice.Side == rebase.Manual && c.Symbol == entireFile:
		return e.writeContent(c.Path, 0, choice.Text)
	case choice.Side == rebase.Theirs && (c.Symbol == entireFile || !current.Exists()):
		return e.show(c.Path, landed)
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
	edited, err := textEdit(func(old []byte) ([]byte, error) {
		switch {
		case len(text) == 0:
			return syntax.RemoveSymbol(c.Path, old, c.Symbol)
		case ours == nil:
			return syntax.AddSymbol(c.Path, old, c.Symbol, text)
		}
		return syntax.ReplaceSymbol(c.Path, old, c.Symbol, text)
	}).on(current)
	if err != nil {
		return err
	}
	return e.show(c.Path, edited)
}
