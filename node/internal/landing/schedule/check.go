package schedule

import "slices"

// checked stops the runs whose result nobody could use, and keeps an overdue batch from holding up the queue.
// It rejects no change: only a gate's own timeout does.
func (s *Schedule) checked(e Checked) {
	isWithdrawn := func(candidate *entry) bool { return slices.Contains(e.Withdrawn, candidate.Ticket) }
	for _, r := range s.runs() {
		r.overdue = r.overdue || slices.Contains(e.Overdue, r.id)
		switch {
		case slices.ContainsFunc(r.entries, isWithdrawn):
			s.restart(r)
		case r == s.batch && r.overdue:
			s.clearOverdueBatch(r)
		}
	}
}

// restart puts a run's tickets back in line. The next Start answers those that were withdrawn.
func (s *Schedule) restart(r *run) {
	if r == s.batch {
		s.retry = slices.Concat(r.entries, s.retry)
		s.failing = 0
	} else {
		s.soloLine = slices.Concat(r.entries, s.soloLine)
	}
	s.stop(r)
}

func (s *Schedule) clearOverdueBatch(r *run) {
	switch {
	case len(r.entries) > 1:
		s.stop(r)
		explain(r.entries, "its batch took far longer than the gates usually do")
		s.split(r.entries, r.entries)
	case r.entries[0].slow:
		// It keeps its turn. As a solo run it could pass again and again, each time on a head that has moved.
	default:
		s.remove(r)
		s.solos = append(s.solos, r)
		s.failing = 0
		explain(r.entries, "it takes far longer than the gates usually do, so others go on meanwhile")
	}
}

func (s *Schedule) stop(r *run) {
	s.remove(r)
	s.do(Stop{r.id})
}
