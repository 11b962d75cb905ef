package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/merge"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Conflicts between files are stored with their text, so both are bounded.
const (
	maxCrossFile     = 20
	maxCrossFileText = 4 << 10
)

// Conflict is one place where a workspace's change meets another that has landed.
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
	if c.Proposal != nil {
		next += ", whose mode MANUAL takes the proposal if given no text,"
	}
	if c.OtherPath != "" {
		next = fmt.Sprintf("Read %s and adapt your change, or call Resolve", c.OtherPath)
	}
	return fmt.Sprintf("Conflict with %s (%.200s) in %s: %s. %s with the conflict id %s", c.Agent, c.Intent, c.Path, c.Reason, next, c.ID())
}

// Conflicts lists all that are open.
func (w *Workspace) Conflicts() ([]Conflict, error) {
	all := slices.Clone(w.CrossFile)
	for _, path := range w.modified {
		conflicts, err := w.ConflictsIn(path)
		if err != nil {
			return nil, err
		}
		all = append(all, conflicts...)
	}
	return all, nil
}

// ConflictsIn lists those that are open within one file.
func (w *Workspace) ConflictsIn(path string) ([]Conflict, error) {
	open := w.drafts[path].Conflict
	if open == nil {
		return nil, nil
	}
	e, err := w.Begin()
	if err != nil {
		return nil, err
	}
	merged, err := e.remerge(path, *open, nil)
	if err != nil {
		return nil, err
	}
	return e.describe(path, merged, open.Settled, w.Base)
}

// HasUntold reports whether a conflict is open that the agent may not know of.
func (w *Workspace) HasUntold() bool {
	return w.conflictedFiles > 0 && slices.ContainsFunc(w.modified, func(path string) bool {
		open := w.drafts[path].Conflict
		return open != nil && open.Untold
	})
}

// Tell notes that the agent is given all open conflicts. From then on, to read a file and rewrite it settles them.
func (e *Edit) Tell() {
	for _, path := range slices.Concat(e.w.modified, slices.Collect(maps.Keys(e.drafts))) {
		if open := e.draft(path).Conflict; open != nil && open.Untold {
			told := *open
			told.Untold = false
			e.update(path, func(d *Draft) { d.Conflict = &told })
		}
	}
}

// Preview lists the conflicts that Follow would open.
func (w *Workspace) Preview(h Head, plan rebase.Plan) ([]Conflict, error) {
	e, err := w.Begin()
	if err != nil {
		return nil, err
	}
	return e.describePlan(h, plan)
}

// describePlan lists the conflicts of a merge onto the head.
func (e *Edit) describePlan(h Head, plan rebase.Plan) ([]Conflict, error) {
	all, err := e.describeCrossFile(h, plan)
	for _, path := range slices.Sorted(maps.Keys(plan.Conflicted)) {
		conflicts, describeErr := e.describe(path, plan.Conflicted[path], nil, h.Version)
		all = append(all, conflicts...)
		err = errors.Join(err, describeErr)
	}
	return all, err
}

func (e *Edit) describe(path string, merged rebase.Merged, settled map[string]rebase.Choice, upTo uint64) ([]Conflict, error) {
	var conflicts []Conflict
	for _, found := range merged.Conflicts {
		if _, ok := settled[found.Symbol]; ok {
			continue
		}
		base, baseErr := e.side(path, merged.Base, found.Symbol, found.Base, found.Base)
		ours, oursErr := e.side(path, merged.Ours, found.Symbol, found.Base, found.Ours)
		theirs, theirsErr := e.side(path, merged.Theirs, found.Symbol, found.Base, found.Theirs)
		c := Conflict{Path: path, Symbol: found.Symbol, Kind: found.Kind, Reason: found.Reason, Base: base, Ours: ours, Theirs: theirs, Proposal: found.Proposal}
		authorErr := e.attribute(&c, upTo)
		if err := errors.Join(baseErr, oursErr, theirsErr, authorErr); err != nil {
			return nil, err
		}
		conflicts = append(conflicts, c)
	}
	return conflicts, nil
}

func (e *Edit) side(path string, file rebase.File, name string, base, body []byte) (Text, error) {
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

func (e *Edit) describeCrossFile(h Head, plan rebase.Plan) ([]Conflict, error) {
	var conflicts []Conflict
	for _, clash := range plan.Clashes {
		c, err := e.describeClash(h, plan.Tree, clash)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(conflicts, func(other Conflict) bool { return other.ID() == c.ID() }) {
			conflicts = append(conflicts, c)
		}
		if len(conflicts) == maxCrossFile {
			break
		}
	}
	return conflicts, nil
}

func (e *Edit) describeClash(h Head, merged gitobj.Tree, clash graph.Clash) (Conflict, error) {
	var failure error
	excerpt := func(tree gitobj.Tree, path, name string) (syntax.Symbol, []byte) {
		entry, entryErr := tree.File(path)
		file, loadErr := rebase.Load(tree, entry)
		symbol, text, err := e.symbolText(path, file, name)
		failure = errors.Join(failure, entryErr, loadErr, err)
		return symbol, text[:min(len(text), maxCrossFileText)]
	}
	_, ourBase := excerpt(e.base, clash.Path, clash.Symbol)
	ourSymbol, ours := excerpt(merged, clash.Path, clash.Symbol)
	baseSymbol, base := excerpt(e.base, clash.OtherPath, clash.OtherSymbol)
	theirSymbol, theirs := excerpt(h.Tree, clash.OtherPath, clash.OtherSymbol)
	c := Conflict{
		Path:        clash.Path,
		Symbol:      cmp.Or(clash.Symbol, merge.EntireFile),
		Kind:        ourSymbol.Kind,
		Reason:      clash.Reason,
		OtherPath:   clash.OtherPath,
		OtherSymbol: clash.OtherSymbol,
		Base:        Text{Body: base, Signature: baseSymbol.Signature},
		Ours:        Text{ours, ourSymbol.Signature, changeOf(ourBase, ours)},
		Theirs:      Text{theirs, theirSymbol.Signature, changeOf(base, theirs)},
	}
	err := e.attribute(&c, h.Version)
	return c, errors.Join(failure, err)
}

// attribute names whose landing a conflict is with.
func (e *Edit) attribute(c *Conflict, upTo uint64) error {
	path, symbol := c.Path, c.Symbol
	if c.OtherPath != "" {
		path, symbol = c.OtherPath, c.OtherSymbol
	}
	// If we wrote a/b and they made a a file, then a is the path that they changed.
	if head, err := e.w.source.Version(upTo); err == nil {
		for end := strings.LastIndexByte(path, '/'); end > 0; end = strings.LastIndexByte(path[:end], '/') {
			if entry, err := head.File(path[:end]); err == nil && entry.Exists() {
				path = path[:end]
			}
		}
	}
	// Look first in the versions that the workspace is moving over. A write from
	// memory or a revert can also meet one that it has already passed.
	author, err := e.w.source.LastAuthor(e.header.Base, upTo, path, symbol)
	if author == nil && err == nil {
		author, err = e.w.source.LastAuthor(0, e.header.Base, path, symbol)
	}
	if author == nil {
		author = &Author{Agent: "another agent", Intent: "landed by " + state.VersionName(upTo)}
	}
	c.Agent, c.Alias, c.Intent = author.Agent, author.Alias, author.Intent
	return err
}
