package schedule

import "slices"

func (s *Schedule) finished(now Now, e Finished) {
	runs := s.runs()
	i := slices.IndexFunc(runs, func(r *run) bool { return r.id == e.Run })
	if i < 0 {
		return
	}
	r := runs[i]
	wasBatch := r == s.batch
	s.remove(r)
	if wasBatch {
		s.lastBatchTook = now.Time.Sub(r.started)
		s.failing = max(0, s.failing-len(r.entries))
	}
	switch {
	case e.Result == Passed:
		s.passed(r, e.Overdue)
	case e.Result == Unavailable && r.changesGates && len(r.entries) > 1:
		// The change to the gates may be the cause or the cure. First in line, it ends its batch, and so runs alone.
		last := len(r.entries) - 1
		s.retry = slices.Concat(r.entries[last:], r.entries[:last], s.retry)
		s.failing = 0
	case e.Result != Failed:
		s.do(GiveUp{r.id})
	case len(r.entries) == 1:
		s.do(Reject{r.id})
		if wasBatch {
			s.failing = 0
		}
	default:
		s.blame(r, e.Failure)
	}
}

func (s *Schedule) passed(r *run, overdue bool) {
	for _, e := range r.entries {
		e.slow = e.slow || overdue
	}
	if s.batch != nil && r.early && !overdue {
		s.do(Return{r.id})
		return
	}
	if s.batch != nil {
		// Landing a solo run now would move the head under the batch, and could void its result.
		explain(r.entries, "it passes alone, and will be tried with the next batch")
		s.waiting = slices.Concat(r.entries, s.waiting)
		return
	}
	s.landing = r
	s.do(Land{r.id})
}

// blame picks the suspects of a batch that failed.
func (s *Schedule) blame(r *run, failure Failure) {
	explain(r.entries, "one of the changes in its batch failed "+failure.Gates)
	// On a red head both halves would fail, and after a timeout each could cost another, so neither is bisected.
	if failure.HeadRed || failure.TimedOut {
		s.split(r.entries, r.entries)
		return
	}
	var suspects []*entry
	for _, positions := range failure.Nearest {
		suspects = append(suspects, r.entries[slices.Max(positions)]) // of two that clash, the earlier one lands
	}
	s.split(r.entries, suspects)
}

// split sets the suspects of a batch aside, and has the others run again. If that would
// be the same batch, it is bisected. A ticket is set aside only once, so the search ends.
func (s *Schedule) split(batch, suspects []*entry) {
	var others []*entry
	for _, e := range batch {
		if slices.Contains(suspects, e) && !e.setAside {
			e.setAside = true
			s.suspects = append(s.suspects, e)
		} else {
			others = append(others, e)
		}
	}
	s.retry = slices.Concat(others, s.retry)
	s.failing = 0
	if len(others) == len(batch) {
		s.failing = len(batch)
	}
}
