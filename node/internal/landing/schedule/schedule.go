// Package schedule decides which changes are verified together, and which one is blamed when they fail.
//
// An event goes in and actions come out. The package starts no goroutine, reads no clock and
// knows nothing of trees or Raft, so every order of events can be tested. See testdata for examples.
//
// One batch runs at a time, and lands whole if it passes. If it fails, the changes nearest
// to the failure are set aside and the others run again; with no such hint, it is bisected.
// Each change that was set aside then gets a solo run on the new head, beside the next batch.
//
// While a batch takes long and a node is idle, a waiting change that is untested gets an early run there.
package schedule

import (
	"slices"
	"time"
)

const (
	maxBatchSize = 16
	maxSoloRuns  = 4
	maxSlotWait  = 10 * time.Minute
)

// Schedule holds the tickets of one codebase that need a run of the gates. The zero value is empty.
type Schedule struct {
	// Each ticket is in one of these places, unless it is in starting or landing.
	batch    *run
	solos    []*run
	retry    []*entry // left from a batch that failed; newcomers stay out, or they could fail it for ever
	suspects []*entry // set aside until retry is decided
	soloLine []*entry // waiting for a solo run
	waiting  []*entry // waiting for a new batch
	early    []*entry // taken from waiting for an early run, which starts in the same step

	// failing is how many tickets at the front of retry are known to fail together, or 0.
	failing int
	// exclusive is described at Exclusive.
	exclusive bool

	starting *offer // the Start that awaits its answer
	landing  *run   // the Land that awaits its answer

	slotWait      slotWait
	lastBatchTook time.Duration
	lastRun       RunID
	actions       []Action
}

// entry is what the schedule remembers about a ticket.
type entry struct {
	Ticket
	since    time.Time
	reason   string // why it waits, for people
	untested bool   // it has been in no run, its author's or the queue's
	setAside bool   // it has been a suspect, and will not be one again
	slow     bool   // it has passed in a run that was overdue
}

type run struct {
	id           RunID
	entries      []*entry
	started      time.Time
	changesGates bool
	overdue      bool
	early        bool
}

// Step takes an event and returns what to do, in order. Start and Land come only last.
func (s *Schedule) Step(now Now, event Event) []Action {
	s.actions = nil
	switch e := event.(type) {
	case Joined:
		for _, arrival := range e.Arrivals {
			s.waiting = append(s.waiting, &entry{Ticket: arrival.Ticket, since: now.Time, reason: arrival.Reason, untested: arrival.Untested})
		}
	case Started:
		s.started(now, e)
	case Checked:
		s.checked(e)
		if e.IdleNode && s.WantsIdleNode(now.Time) {
			s.pickEarly()
		}
	case Finished:
		s.finished(now, e)
	case Landed:
		s.waiting = slices.Concat(pick(s.landing.entries, e.Again), s.waiting)
		s.exclusive = e.Overtaken
		s.landing = nil
	case WaitEnded:
		s.slotWait = waitEnded
	}
	if s.landing == nil {
		s.startNext(now)
	}
	return s.actions
}

// Batch returns the run of the current batch, if there is one.
func (s *Schedule) Batch() (RunID, bool) {
	if s.batch == nil {
		return 0, false
	}
	return s.batch.id, true
}

// Exclusive reports that no change may land ahead of the batch, however independent it looks.
// That holds for one batch after a pass was lost to such a change, so that it cannot happen every time.
func (s *Schedule) Exclusive() bool { return s.exclusive }

func (s *Schedule) do(action Action) { s.actions = append(s.actions, action) }

func (s *Schedule) runs() []*run {
	if s.batch == nil {
		return slices.Clone(s.solos)
	}
	return append(slices.Clone(s.solos), s.batch)
}

func (s *Schedule) remove(r *run) {
	if r == s.batch {
		s.batch = nil
		s.exclusive = false
	}
	s.solos = slices.DeleteFunc(s.solos, func(solo *run) bool { return solo == r })
}

// pick returns the entries of the given tickets, in the tickets' order.
func pick(entries []*entry, tickets []Ticket) []*entry {
	byTicket := make(map[Ticket]*entry, len(entries))
	for _, e := range entries {
		byTicket[e.Ticket] = e
	}
	picked := make([]*entry, len(tickets))
	for i, ticket := range tickets {
		picked[i] = byTicket[ticket]
	}
	return picked
}

func explain(entries []*entry, reason string) {
	for _, e := range entries {
		e.reason = reason
	}
}
