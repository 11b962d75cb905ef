package workspace

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Follow moves to the head as planned, and returns the conflicts that this opens.
func (e *Edit) Follow(h Head, plan rebase.Plan) ([]Conflict, error) {
	conflicts, err := e.describePlan(h, plan)
	if err != nil {
		return nil, err
	}
	for _, c := range conflicts {
		if c.OtherPath != "" {
			e.header.CrossFile = append(slices.Clip(e.header.CrossFile), c)
		}
	}
	if err := e.moveTo(h, plan.Result); err != nil {
		return nil, err
	}
	e.Tell()
	return conflicts, nil
}

// Landing is a submission of the workspace's own that has landed.
type Landing struct {
	// Version is what it landed as, and Base the version that Tree was an edit of.
	Version, Base uint64
	Tree          gitobj.Tree
	Reverts       []uint64
}

// TakeLanding moves to the head, and keeps only what was written since the
// submission. The workspace must have no open conflict.
func (e *Edit) TakeLanding(h Head, l Landing) error {
	base, view, err := e.w.Trees()
	if err != nil {
		return err
	}
	submittedOn, err := e.w.Version(l.Base)
	if err != nil {
		return err
	}
	// The workspace may have moved since it submitted, so the submission moves to its base first.
	landed, err := rebase.Trees(submittedOn, l.Tree, base, h.Rules)
	if err != nil {
		return err
	}
	result, err := rebase.Trees(landed.Tree, view, h.Tree, h.Rules)
	if err != nil {
		return err
	}
	e.header.Landed = l.Version
	e.header.Waived, e.header.Combined = nil, nil
	e.header.Reverts = slices.DeleteFunc(slices.Clone(e.header.Reverts), func(number uint64) bool { return slices.Contains(l.Reverts, number) })
	return e.moveTo(h, result)
}

// Revert writes the inverse of some versions, as it was merged into the workspace's files on h. It must be all that the edit does.
func (e *Edit) Revert(h Head, numbers []uint64, result rebase.Result) error {
	e.noteWrite(true)
	e.header.Reverts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.header.Reverts, numbers))))
	if err := e.moveTo(h, result); err != nil {
		return err
	}
	e.Tell()
	for path, d := range e.drafts {
		if d.Modified() && !e.w.drafts[path].Modified() {
			e.update(path, func(d *Draft) { d.FromGit = true }) // it is all from what was stored
		}
	}
	return nil
}

// moveTo puts the workspace on a head, with its edits as a rebase left them.
func (e *Edit) moveTo(h Head, result rebase.Result) error {
	changes, err := h.Tree.Diff(result.Tree)
	if err != nil {
		return err
	}
	e.header.Base = h.Version
	e.header.Combined = rebase.JoinPlaces(e.header.Combined, result.Combined)
	e.base = h.Tree
	for _, path := range e.w.modified {
		e.update(path, func(d *Draft) { d.Edited, d.Symbols = nil, nil })
	}
	for _, c := range changes {
		file, err := rebase.Load(result.Tree, c.After)
		if err != nil {
			return err
		}
		if err := e.put(c.Path, file); err != nil {
			return err
		}
	}
	for path, merged := range result.Conflicted {
		if err := e.putMerge(path, merged, nil); err != nil {
			return err
		}
	}
	for path, d := range e.drafts {
		if !d.Modified() {
			e.update(path, func(d *Draft) { d.Rationale, d.FromGit = nil, false })
		}
	}
	return nil
}

// Restore makes a submission's edits those of a new workspace on its base.
func (e *Edit) Restore(submitted gitobj.Tree, symbols []*record.SymbolChange) error {
	changes, err := e.base.Diff(submitted)
	if err != nil {
		return err
	}
	for _, c := range changes {
		atOrigin, err := e.w.seenEntry(c.Path, Draft{})
		if err != nil {
			return err
		}
		file, err := e.load(c.After)
		if err != nil {
			return err
		}
		if err := e.put(c.Path, file); err != nil {
			return err
		}
		// A file that others changed since the origin may hold text that the agent never saw.
		if atOrigin == c.Before {
			e.update(c.Path, func(d *Draft) { d.Seen = &c.After })
		}
	}
	for _, symbol := range symbols {
		if symbol.Rationale != "" {
			e.explain(string(symbol.Path), symbol.Name, symbol.Rationale)
		}
	}
	return nil
}
