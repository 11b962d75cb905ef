package plan

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// shownPerStage bounds what an overview lists.
const shownPerStage = 100

// board follows one codebase's work items through the state's journal. Of an item that is over it keeps only
// that fact, so that no step costs more as they pile up.
type board struct {
	store    *state.Store
	codebase string
	// freed tells that an item is no longer reserved.
	freed notify.Signal

	mu sync.Mutex
	// following is false until the board has read every item, at a cluster version that has the journal.
	following bool
	revision  uint64
	open      map[string]*item
	inTurn    []*item
	over      map[string]state.Stage
	overCount map[state.Stage]int
	// lately has the ids of the items that landed last, the newest at its end.
	lately []string
	leases map[string]uint32
	// staged is made anew at each change, so that callers can go on reading the last.
	staged map[state.Stage][]*item
	// reserved has the items that a claim on this node is about to take.
	reserved map[string]bool
}

// item is a work item that has neither landed nor been cancelled. It is never changed in place.
type item struct {
	*record.Work
	reach *lazyReach
}

func byTurn(a, b *item) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), state.Older(a.Work, b.Work))
}

// These stand in for the items that are over.
var overItems = map[state.Stage]*record.Work{
	state.StageLanded:    {Landings: []uint64{0}},
	state.StageCancelled: {ClosedBy: state.NodeIdentity},
}

// find is a state.Items. An item that the board has yet to hear of comes from the store.
func (b *board) find(id string) (*record.Work, error) {
	if it := b.open[id]; it != nil {
		return it.Work, nil
	}
	if stage, over := b.over[id]; over {
		return overItems[stage], nil
	}
	return b.store.Work(b.codebase, id)
}

// refresh brings the board up to the state. The caller holds the lock.
func (b *board) refresh() error {
	version, err := b.store.ClusterVersion()
	if err != nil {
		return err
	}
	revision, err := b.store.PlanRevision(b.codebase)
	if err != nil || b.following && revision == b.revision {
		return err
	}
	var ids []string
	if b.following {
		ids, b.following, err = b.store.WorkChanged(b.codebase, b.revision, revision)
	}
	if err == nil && b.following {
		err = b.reread(ids)
	} else if err == nil {
		err = b.readAll()
	}
	b.revision, b.following = revision, err == nil && version >= state.PlanVersion
	return err
}

func (b *board) readAll() error {
	all, err := b.store.WorkItems(b.codebase)
	if err != nil {
		return err
	}
	b.open, b.over, b.overCount, b.leases = map[string]*item{}, map[string]state.Stage{}, map[state.Stage]int{}, map[string]uint32{}
	b.inTurn, b.lately = nil, nil
	slices.SortStableFunc(all, func(a, b *record.Work) int { return cmp.Compare(a.ChangedIn, b.ChangedIn) })
	for _, work := range all {
		b.put(work)
	}
	return b.stage()
}

func (b *board) reread(ids []string) error {
	changed := false
	for _, id := range ids {
		work, err := b.store.Work(b.codebase, id)
		if err != nil {
			return err
		}
		// Most changes are renewals, which leave the item as it is.
		if known := b.open[id]; known == nil || known.ChangedIn != work.ChangedIn {
			b.put(work)
			changed = true
		}
	}
	if !changed {
		return nil
	}
	return b.stage()
}

func (b *board) put(work *record.Work) {
	delete(b.leases, work.Id)
	if work.Leased {
		b.leases[work.Id] = work.Attempts
	}
	next := &item{work, &lazyReach{}}
	if known := b.open[work.Id]; known != nil {
		at, _ := slices.BinarySearchFunc(b.inTurn, known, byTurn)
		b.inTurn = slices.Delete(b.inTurn, at, at+1)
		delete(b.open, work.Id)
		if known.Body == work.Body {
			next.reach = known.reach
		}
	}
	switch {
	case b.over[work.Id] != "":
	case state.Landed(work):
		b.end(work.Id, state.StageLanded)
		b.lately = append(b.lately[max(0, len(b.lately)+1-shownPerStage):], work.Id)
	case state.Cancelled(work):
		b.end(work.Id, state.StageCancelled)
	default:
		at, _ := slices.BinarySearchFunc(b.inTurn, next, byTurn)
		b.inTurn, b.open[work.Id] = slices.Insert(b.inTurn, at, next), next
	}
}

func (b *board) end(id string, stage state.Stage) {
	b.over[id] = stage
	b.overCount[stage]++
}

func (b *board) stage() error {
	staged := map[state.Stage][]*item{}
	for _, it := range b.inTurn {
		standing, err := state.Items(b.find).Standing(it.Work)
		if err != nil {
			return err
		}
		staged[standing.Stage] = append(staged[standing.Stage], it)
	}
	b.staged = staged
	return nil
}

// Status counts a plan's items.
type Status struct {
	// Pause is nil unless agents are paused.
	Pause  *record.Pause
	Counts map[state.Stage]int
	// Leases has the attempt that holds each item, by the item's id.
	Leases map[string]uint32
}

func (b *board) status() (Status, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(); err != nil {
		return Status{}, err
	}
	pause, err := b.store.Pause()
	status := Status{Pause: pause, Counts: maps.Clone(b.overCount), Leases: maps.Clone(b.leases)}
	for stage, items := range b.staged {
		status.Counts[stage] += len(items)
	}
	return status, err
}

// Status counts a codebase's items, as this node has them.
func (s *Service) Status(codebase string) (Status, error) { return s.board(codebase).status() }

// Waiting lists the items that wait for a person, in the order of their turn.
func (s *Service) Waiting(codebase string) (waiting []*record.Work, err error) {
	b := s.board(codebase)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(); err != nil {
		return nil, err
	}
	for _, it := range b.staged[state.StageWaiting] {
		waiting = append(waiting, it.Work)
	}
	return waiting, nil
}

// Overview lists the first items of each stage but the cancelled: in the order of their turn, or the newest landing first.
func (s *Service) Overview(codebase string) ([]*record.Work, error) {
	b := s.board(codebase)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(); err != nil {
		return nil, err
	}
	var shown []*record.Work
	for _, stage := range []state.Stage{state.StageWaiting, state.StageWorking, state.StageReady, state.StageBlocked} {
		for _, it := range b.staged[stage][:min(len(b.staged[stage]), shownPerStage)] {
			shown = append(shown, it.Work)
		}
	}
	for _, id := range slices.Backward(b.lately) {
		work, err := s.Store.Work(codebase, id)
		if err != nil {
			return nil, err
		}
		shown = append(shown, work)
	}
	return shown, nil
}
