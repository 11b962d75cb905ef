package schedule

import (
	"slices"
	"time"
)

// longWait is the least wait for a batch that is worth a run of a change by itself.
// Below it, the next batch is about to test that change with the others, for far less work.
const longWait = 5 * time.Second

// WantsIdleNode reports whether an early run would start if a node were idle.
func (s *Schedule) WantsIdleNode(now time.Time) bool {
	if s.batch == nil || !slices.ContainsFunc(s.waiting, isUntested) {
		return false
	}
	// A batch that has outlasted the last one may well take as long again.
	ran := now.Sub(s.batch.started)
	return max(s.lastBatchTook-ran, ran-s.lastBatchTook) >= longWait
}

func isUntested(e *entry) bool { return e.untested }

func (s *Schedule) pickEarly() {
	i := slices.IndexFunc(s.waiting, isUntested)
	picked := s.waiting[i]
	picked.reason = "the batch ahead takes long, and a node was idle"
	s.waiting = slices.Delete(s.waiting, i, i+1)
	s.early = []*entry{picked}
}
