package verify

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// lapAfter is a step, and how long after the one before it ends.
type lapAfter struct {
	name   string
	status Status
	after  time.Duration
}

func TestWhenARunIsOverdue(t *testing.T) {
	pass := func(name string, after time.Duration) lapAfter { return lapAfter{name, Passed, after} }
	tests := func(after time.Duration) []lapAfter { return []lapAfter{pass("tests", after), pass("lint", 0)} }
	const second, minute = time.Second, time.Minute
	for name, c := range map[string]struct {
		earlier    [][]lapAfter
		run        []lapAfter
		mayInstall bool
		overdue    bool
	}{
		"nothing is known, and it is slow":  {run: tests(2 * minute)},
		"nothing is known, and it hangs":    {run: tests(3 * minute), overdue: true},
		"a quick gate is a little slow":     {earlier: [][]lapAfter{tests(second)}, run: tests(50 * second)},
		"a quick gate hangs":                {earlier: [][]lapAfter{tests(second)}, run: tests(70 * second), overdue: true},
		"a slow gate is as slow as ever":    {earlier: [][]lapAfter{tests(6 * minute)}, run: tests(7 * minute)},
		"narrowed runs follow a whole one":  {earlier: [][]lapAfter{tests(4 * minute), tests(second), tests(second)}, run: tests(4 * minute)},
		"a failure is retried, and on head": {earlier: [][]lapAfter{tests(40 * second)}, run: []lapAfter{{"tests", Failed, 2 * minute}}},
		"a timeout teaches nothing":         {earlier: [][]lapAfter{{{"tests", Failed, 10 * minute}}}, run: tests(3 * minute), overdue: true},
		"an install teaches nothing": {
			earlier: [][]lapAfter{{pass("dependencies", 5*minute), pass("tests", second)}}, run: tests(70 * second), overdue: true},
		"a new manifest is installed": {
			earlier: [][]lapAfter{tests(second)}, mayInstall: true, run: []lapAfter{pass("dependencies", 2*minute), pass("tests", 50*second)}},
		"a later gate has a shorter timeout": {run: []lapAfter{pass("tests", second), pass("lint", 20*second)}, overdue: true},
		"a parallel gate ends just before": {
			earlier: [][]lapAfter{{pass("lint", 4*minute), pass("tests", second)}}, run: []lapAfter{pass("lint", 4*minute), pass("tests", second)}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var p paces
				play := func(laps []lapAfter, mayInstall bool) bool {
					var overdue atomic.Bool
					watch := p.start("shop", []timedGate{{"tests", 10 * minute}, {"lint", minute}}, mayInstall, func() { overdue.Store(true) })
					for _, lap := range laps {
						time.Sleep(lap.after)
						watch.lap(Step{Name: lap.name, Status: lap.status})
					}
					watch.stop()
					time.Sleep(time.Hour)
					return overdue.Load()
				}
				for _, laps := range c.earlier {
					play(laps, false)
				}
				if got := play(c.run, c.mayInstall); got != c.overdue {
					t.Errorf("overdue is %v", got)
				}
			})
		})
	}
}

func TestOverdueRunsStepAsideWithinABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, started := newLine(2), make(chan *Run, 8)
		for i := range cap(started) {
			go func() {
				if run, _, err := l.enter(t.Context(), Job{Changeset: fmt.Sprint(i)}); err == nil {
					started <- run
				}
			}()
			synctest.Wait()
		}
		var running []*Run
		want := func(count int, after string) {
			t.Helper()
			for synctest.Wait(); len(started) > 0; {
				running = append(running, <-started)
			}
			slots := map[int]bool{}
			for _, run := range running {
				slots[run.slot] = true
			}
			if len(running) != count || len(slots) != count {
				t.Fatalf("after %s, %d run in %d folders; want %d", after, len(running), len(slots), count)
			}
		}
		want(2, "the start")
		for i, count := range []int{3, 4, 5, 6, 6, 6} {
			l.markOverdue(running[i])
			want(count, fmt.Sprint(i+1, " are overdue"))
		}
		if _, free := l.snapshot(); free != -2 {
			t.Errorf("%d slots are free while two runs wait", free)
		}
		l.leave(running[0])
		running = running[1:]
		if want(6, "one has ended"); running[5].Changeset != "6" {
			t.Errorf("run %s went out of turn", running[5].Changeset)
		}
	})
}
