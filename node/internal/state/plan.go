package state

import (
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// PlanVersion is the first cluster version at which work items form a plan that workers claim.
const PlanVersion uint32 = 2

// journalLength is how many changes to work items a reader may fall behind, before it must read them all again.
const journalLength = 4096

func (s space) planRevision() string { return s.tagged(planRevisionTag, "") }

// planJournal is a ring, so that following it needs no scan over deleted keys.
func (s space) planJournal(revision uint64) string {
	return s.tagged(planJournalTag, ordered(revision%journalLength))
}

func (s space) attempt(work string, number uint32) string {
	return s.tagged(attemptTag, ordered(uint64(number))+shortID(work))
}

// journal notes that a work item or its attempt has changed, and returns the plan's new revision.
func (a *applier) journal(work string) (uint64, error) {
	revision, err := number(a, a.space.planRevision())
	revision++
	a.set(a.space.planRevision(), []byte(ordered(revision)))
	a.set(a.space.planJournal(revision), []byte(work))
	return revision, err
}

// PlanRevision counts the changes to a codebase's work items and attempts, from PlanVersion on.
func (s *Store) PlanRevision(codebase string) (uint64, error) {
	return number(s, spaceOf(codebase).planRevision())
}

// WorkChanged lists the items that changed after one revision and up to another.
// It is not ok if the journal no longer reaches back that far.
func (s *Store) WorkChanged(codebase string, after, upTo uint64) (ids []string, ok bool, err error) {
	if upTo < after || upTo-after > journalLength {
		return nil, false, nil
	}
	keys := spaceOf(codebase)
	for revision := after + 1; revision <= upTo; revision++ {
		id, err := s.get(keys.planJournal(revision))
		if err != nil {
			return nil, false, err
		}
		ids = append(ids, string(id))
	}
	// The ring may have turned meanwhile.
	now, err := s.PlanRevision(codebase)
	return ids, now-after <= journalLength, err
}

// WorkFrom returns the item that was made from a source, or nil.
func (s *Store) WorkFrom(codebase string, source []byte) (*record.Work, error) {
	id, err := s.get(spaceOf(codebase).tagged(workSourceTag, string(source)))
	if id == nil {
		return nil, err
	}
	return s.Work(codebase, string(id))
}

// Items finds a codebase's work items by their ids.
func (s *Store) Items(codebase string) Items {
	return func(id string) (*record.Work, error) { return s.Work(codebase, id) }
}

// Attempt returns one attempt at a work item. The error is a fault if there is none.
func (s *Store) Attempt(codebase, work string, number uint32) (*record.Attempt, error) {
	return loadAttempt(s, spaceOf(codebase), work, number)
}

func loadAttempt(from getter, keys space, work string, number uint32) (*record.Attempt, error) {
	attempt, err := load[record.Attempt](from, keys.attempt(work, number))
	if err == nil && attempt == nil {
		return nil, refuse(record.Refusal_REFUSAL_NOT_FOUND, "the work item %.60q has no attempt %d: `agentmesh items show` lists them", work, number)
	}
	return attempt, err
}

// Pause is nil unless agents are paused.
func (s *Store) Pause() (*record.Pause, error) { return shared[record.Pause](s, pauseKey) }

func (a *applier) setPause(c *record.SetPause) error {
	held, err := a.get(pauseKey)
	if err != nil || (held != nil) == c.GetPaused() {
		return err
	}
	if !c.GetPaused() {
		a.remove(pauseKey)
		return a.audit(&record.AuditEntry{Action: "agents_resumed", Identity: c.GetIdentity()})
	}
	if err := a.put(pauseKey, &record.Pause{Identity: c.Identity, Time: a.command.Time, Reason: c.Reason}); err != nil {
		return err
	}
	return a.audit(&record.AuditEntry{Action: "agents_paused", Identity: c.Identity, Detail: c.Reason})
}
