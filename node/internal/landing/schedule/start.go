package schedule

import "slices"

// offer is the tickets that a Start chooses from, and the line at whose front they stood.
type offer struct {
	entries []*entry
	line    *[]*entry
}

type slotWait int

const (
	notWaiting slotWait = iota
	waitingForSlot
	waitEnded
)

// startNext asks for at most one run. The answer is an event, which leads to the next.
func (s *Schedule) startNext(now Now) {
	if len(s.early) > 0 {
		s.start(&s.early, 1, 1)
		return
	}
	if s.batch == nil && len(s.retry) > 0 {
		limit := len(s.retry)
		if s.failing > 0 {
			limit = max(1, s.failing/2)
		}
		s.start(&s.retry, len(s.retry), limit)
		return
	}
	if s.batch == nil {
		s.soloLine = append(s.soloLine, s.suspects...)
		s.suspects = nil
	}
	if s.batch == nil && len(s.waiting) == 0 {
		s.exclusive = false // no batch is left to protect
	}
	switch {
	case len(s.soloLine) > 0 && s.timelySolos() < maxSoloRuns:
		s.start(&s.soloLine, 1, 1)
	case s.batch == nil && len(s.waiting) > 0:
		s.startBatchOrWait(now)
	}
}

// startBatchOrWait keeps the next batch open while every slot of the cluster is taken.
// It would only stand in line, and this way one run also serves the changes that come meanwhile.
func (s *Schedule) startBatchOrWait(now Now) {
	patience := min(2*s.lastBatchTook, maxSlotWait) - now.Time.Sub(s.waiting[0].since)
	ready := now.FreeSlot || s.slotWait == waitEnded || len(s.waiting) >= maxBatchSize || patience <= 0
	switch {
	case ready:
		if s.slotWait == waitingForSlot {
			s.do(StopWaiting{})
		}
		s.slotWait = notWaiting
		s.start(&s.waiting, len(s.waiting), maxBatchSize)
	case s.slotWait == notWaiting:
		s.slotWait = waitingForSlot
		s.do(AwaitSlot{Timeout: patience})
	}
}

// start offers the first count tickets of a line for a run of up to limit.
func (s *Schedule) start(line *[]*entry, count, limit int) {
	s.starting = &offer{entries: (*line)[:count], line: line}
	*line = (*line)[count:]
	s.lastRun++
	tickets := make([]Ticket, count)
	for i, e := range s.starting.entries {
		tickets[i] = e.Ticket
	}
	s.do(Start{Run: s.lastRun, Tickets: tickets, Limit: limit})
}

func (s *Schedule) started(now Now, e Started) {
	offered, line := s.starting.entries, s.starting.line
	s.starting = nil
	*line = slices.Concat(pick(offered, e.Later), *line)
	if len(e.Running) == 0 {
		if line == &s.retry {
			s.failing = 0 // the ticket that left may have been the cause
		}
		return
	}
	r := &run{id: s.lastRun, entries: pick(offered, e.Running), started: now.Time, changesGates: e.ChangesGates, early: line == &s.early}
	for _, started := range r.entries {
		started.untested = false
	}
	if line == &s.soloLine || r.early {
		s.solos = append(s.solos, r)
	} else {
		s.batch = r
	}
}

// timelySolos counts the solo runs that are neither early nor overdue. The nodes' slots limit those.
func (s *Schedule) timelySolos() (count int) {
	for _, solo := range s.solos {
		if !solo.overdue && !solo.early {
			count++
		}
	}
	return count
}
