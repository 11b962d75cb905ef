package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/merge"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const entireFile = merge.EntireFile

// Conflicts between files are stored with their text, so both are bounded.
const (
	maxAcross     = 20
	maxAcrossText = 4 << 10
)

// Conflict is one place where a session's change meets another that has landed.
type Conflict struct {
	Path   string      `json:"path"`
	Symbol string      `json:"symbol"`
	Kind   syntax.Kind `json:"kind,omitempty"`
	Reason string      `json:"reason"`
	// OtherPath and OtherSymbol are set for a conflict between two symbols, and
	// are what Base and Theirs then show.
	OtherPath   string `json:"other_path,omitempty"`
	OtherSymbol string `json:"other_symbol,omitempty"`
	// Agent and Alias name the other side, and Intent is what it set out to do.
	Agent  string `json:"agent"`
	Alias  string `json:"alias"`
	Intent string `json:"intent"`
	Base   Text   `json:"base"`
	Ours   Text   `json:"ours"`
	Theirs Text   `json:"theirs"`
	// Proposal combines both sides, where their edits do not touch.
	Proposal []byte `json:"proposal,omitempty"`
}

// Text is one side's version of what is in conflict.
type Text struct {
	Body      []byte        `json:"body,omitempty"`
	Signature string        `json:"signature,omitempty"`
	Change    syntax.Change `json:"change,omitempty"`
}

// ID is what Resolve takes.
func (c Conflict) ID() string { return c.Path + "::" + c.Symbol }

// Describe says what happened and what to do.
func (c Conflict) Describe() string {
	next := "Read the file to see their text and rewrite it, or call Resolve"
	if c.OtherPath != "" {
		next = fmt.Sprintf("Read %s and adapt your change, or call Resolve", c.OtherPath)
	}
	return fmt.Sprintf("Conflict with %s (%.200s) in %s: %s. %s with the conflict id %s", c.Agent, c.Intent, c.Path, c.Reason, next, c.ID())
}

// conflicts lists all that are open.
func (s *session) conflicts() ([]Conflict, error) {
	all := slices.Clone(s.Across)
	for _, path := range s.modified() {
		conflicts, err := s.conflictsIn(path)
		if err != nil {
			return nil, err
		}
		all = append(all, conflicts...)
	}
	return all, nil
}

func (s *session) conflictsIn(path string) ([]Conflict, error) {
	open := s.drafts[path].Clash
	if open == nil {
		return nil, nil
	}
	e, err := s.begin()
	if err != nil {
		return nil, err
	}
	merged, err := e.reopen(path, *open, nil)
	if err != nil {
		return nil, err
	}
	return e.describe(path, merged, open.Settled, s.Base)
}

// describePlan lists the conflicts of a merge onto the head.
func (e *edit) describePlan(h head, plan rebase.Plan) ([]Conflict, error) {
	all, err := e.describeAcross(h, plan)
	for _, path := range slices.Sorted(maps.Keys(plan.Conflicted)) {
		conflicts, describeErr := e.describe(path, plan.Conflicted[path], nil, h.version)
		all, err = append(all, conflicts...), errors.Join(err, describeErr)
	}
	return all, err
}

func (e *edit) describe(path string, merged rebase.Merged, settled map[string]rebase.Choice, upTo uint64) ([]Conflict, error) {
	var conflicts []Conflict
	for _, found := range merged.Conflicts {
		if _, ok := settled[found.Symbol]; ok {
			continue
		}
		base, baseErr := e.side(path, merged.Base, found.Symbol, found.Base, found.Base)
		ours, oursErr := e.side(path, merged.Ours, found.Symbol, found.Base, found.Ours)
		theirs, theirsErr := e.side(path, merged.Theirs, found.Symbol, found.Base, found.Theirs)
		c := Conflict{Path: path, Symbol: found.Symbol, Kind: found.Kind, Reason: found.Reason, Base: base, Ours: ours, Theirs: theirs, Proposal: found.Proposal}
		if err := errors.Join(baseErr, oursErr, theirsErr, e.attribute(&c, upTo)); err != nil {
			return nil, err
		}
		conflicts = append(conflicts, c)
	}
	return conflicts, nil
}

func (e *edit) side(path string, file rebase.File, name string, base, body []byte) (Text, error) {
	symbol, _, err := e.symbolText(path, file, name)
	return Text{body, symbol.Signature, changeOf(base, body)}, err
}

func changeOf(base, body []byte) syntax.Change {
	switch {
	case body == nil:
		return syntax.Deleted
	case base == nil:
		return syntax.Added
	}
	return syntax.Modified
}

func (e *edit) describeAcross(h head, plan rebase.Plan) ([]Conflict, error) {
	var conflicts []Conflict
	for _, clash := range plan.Clashes {
		c, err := e.describeClash(h, plan.Tree, clash)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(conflicts, func(other Conflict) bool { return other.ID() == c.ID() }) {
			conflicts = append(conflicts, c)
		}
		if len(conflicts) == maxAcross {
			break
		}
	}
	return conflicts, nil
}

func (e *edit) describeClash(h head, merged state.Tree, clash graph.Clash) (Conflict, error) {
	var failure error
	quote := func(tree state.Tree, path, name string) (syntax.Symbol, []byte) {
		entry, entryErr := tree.File(path)
		file, loadErr := rebase.Load(tree, entry)
		symbol, text, err := e.symbolText(path, file, name)
		failure = errors.Join(failure, entryErr, loadErr, err)
		return symbol, text[:min(len(text), maxAcrossText)]
	}
	_, ourBase := quote(e.base, clash.Path, clash.Symbol)
	ourSymbol, ours := quote(merged, clash.Path, clash.Symbol)
	baseSymbol, base := quote(e.base, clash.OtherPath, clash.OtherSymbol)
	theirSymbol, theirs := quote(h.tree, clash.OtherPath, clash.OtherSymbol)
	c := Conflict{
		Path:        clash.Path,
		Symbol:      cmp.Or(clash.Symbol, entireFile),
		Kind:        ourSymbol.Kind,
		Reason:      clash.Reason,
		OtherPath:   clash.OtherPath,
		OtherSymbol: clash.OtherSymbol,
		Base:        Text{Body: base, Signature: baseSymbol.Signature},
		Ours:        Text{ours, ourSymbol.Signature, changeOf(ourBase, ours)},
		Theirs:      Text{theirs, theirSymbol.Signature, changeOf(base, theirs)},
	}
	return c, errors.Join(failure, e.attribute(&c, h.version))
}

// attribute names whose landing a conflict is with.
func (e *edit) attribute(c *Conflict, upTo uint64) error {
	path, symbol := c.Path, c.Symbol
	if c.OtherPath != "" {
		path, symbol = c.OtherPath, c.OtherSymbol
	}
	// Where our folder met their file, it is that file that they changed.
	if head, err := e.s.m.Store.VersionTree(e.Codebase, upTo); err == nil {
		for end := strings.LastIndexByte(path, '/'); end > 0; end = strings.LastIndexByte(path[:end], '/') {
			if entry, err := head.File(path[:end]); err == nil && entry.Exists() {
				path = path[:end]
			}
		}
	}
	// The versions that the session is moving over come first; a write from
	// memory or a revert can meet an earlier one.
	version, err := e.s.m.Store.LastChange(e.Codebase, e.Base, upTo, path, symbol)
	if version == nil && err == nil {
		version, err = e.s.m.Store.LastChange(e.Codebase, 0, e.Base, path, symbol)
	}
	if version == nil {
		c.Agent, c.Intent = "another agent", "landed by "+state.VersionName(upTo)
		return err
	}
	c.Agent, c.Alias, c.Intent = e.s.nameOf(version.Agent, version.SessionAlias), version.SessionAlias, version.Intent
	return nil
}
