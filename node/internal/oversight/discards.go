package oversight

import (
	"maps"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// revertWindow is how long going back on a landing counts as reverting it.
	// After that it is ordinary upkeep.
	revertWindow = 7 * 24 * time.Hour
	// maxRollback bounds the versions that one judgement reads.
	maxRollback = 1000
)

// history reads each version that a judgement needs once.
type history struct {
	store    *state.Store
	codebase string
	versions map[uint64]*landed
}

type landed struct {
	*record.Version
	// after is what it made of each file, and undone which of those are taken back.
	after  map[string]gitobj.Entry
	undone []int
	// named means that the changeset is known to revert it, whatever the content.
	named bool
}

// changesOld is false for a landing that only added files. Deleting those is
// everyday work, and falls under the limit on deletions alone.
func (v *landed) changesOld() bool {
	return slices.ContainsFunc(v.Edits, func(e *record.Edit) bool { return state.EntryFrom(e.Before).Exists() })
}

// GuardsFileOf reports whether putting back one file that a version changed is enough to count as reverting it.
func GuardsFileOf(v *record.Version) bool {
	return len(v.Edits) == 1 && time.Since(time.UnixMilli(v.Time)) <= revertWindow
}

// findDiscards notes which landings each change takes back. For new content,
// which is nearly all, that costs one lookup a file.
func (o Overseer) findDiscards(a Attempt, changes []policy.Change) error {
	h := history{store: o.Store, codebase: a.Codebase}
	for i, c := range a.Changes {
		// A file that only moves loses nothing.
		if !c.After.Exists() && !changes[i].Deleted {
			continue
		}
		first, err := o.Store.ReplacedBy(a.Codebase, c.Path, c.After)
		if err == nil && first != 0 && first <= a.Version {
			err = h.rollBack(i, c, first, a.Version)
		}
		if err != nil {
			return err
		}
	}
	for _, number := range a.Reverts {
		v, err := h.version(number)
		if err != nil {
			return err
		}
		// Its files may have moved since, so the whole change counts.
		v.named, v.undone = true, nil
		for i := range changes {
			v.undone = append(v.undone, i)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(h.versions)) {
		v := h.versions[number]
		for _, i := range v.undone {
			changes[i].Discards = append(changes[i].Discards, policy.Discarded{
				Version: state.VersionName(number),
				Agent:   v.Agent,
				Own:     v.Identity == a.By.Identity && (v.Agent == a.Agent || v.ChangesetId == a.Changeset),
				Whole:   v.named || len(v.undone) == len(v.after) && v.changesOld(),
			})
		}
	}
	return nil
}

// rollBack marks the landings, from the first on, whose change to a file is lost.
func (h *history) rollBack(index int, c gitobj.Change, first, last uint64) error {
	v, err := h.version(first)
	switch {
	case err != nil || time.Since(time.UnixMilli(v.Time)) > revertWindow:
		return err
	case v.after[c.Path] == c.Before:
		v.undone = append(v.undone, index)
		return nil
	case !c.After.Exists():
		// Deleting a file that has had a life since it was added is no rollback.
		return nil
	}
	for number := first; number <= min(last, first+maxRollback); number++ {
		if v, err = h.version(number); err != nil {
			return err
		}
		if _, changed := v.after[c.Path]; changed {
			v.undone = append(v.undone, index)
		}
	}
	return nil
}

func (h *history) version(number uint64) (*landed, error) {
	if v := h.versions[number]; v != nil {
		return v, nil
	}
	version, err := h.store.Version(h.codebase, number)
	if err != nil {
		return nil, err
	}
	v := &landed{Version: version, after: map[string]gitobj.Entry{}}
	for _, edit := range version.Edits {
		v.after[string(edit.Path)] = state.EntryFrom(edit.After)
	}
	if h.versions == nil {
		h.versions = map[uint64]*landed{}
	}
	h.versions[number] = v
	return v, nil
}
