package verify

import (
	"slices"
	"sync"
	"time"
)

// passesKept is how many of a gate's passes are remembered. Most runs are narrowed, so
// there must be enough of them to include a run of all tests.
const passesKept = 100

// paces learns how long each codebase's gates take to pass.
type paces struct {
	mu     sync.Mutex
	passes map[paceKey][]time.Duration
}

type paceKey struct{ codebase, gate string }

func (p *paces) learn(key paceKey, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.passes == nil {
		p.passes = map[paceKey][]time.Duration{}
	}
	passes := append(p.passes[key], took)
	p.passes[key] = passes[max(0, len(passes)-passesKept):]
}

// patience is how long a gate may run before it is overdue: its longest recent pass, and a margin.
//
// The margin is three such passes, since a gate that fails runs twice more, but from a tenth to a quarter of
// the timeout. It is the quarter where nothing is known, or where an install may come first.
func (p *paces) patience(key paceKey, timeout time.Duration, mayInstall bool) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.passes[key]) == 0 {
		return timeout / 4
	}
	longest := slices.Max(p.passes[key])
	if mayInstall {
		return longest + timeout/4
	}
	return longest + min(max(3*longest, timeout/10), timeout/4)
}

type timedGate struct {
	name    string
	timeout time.Duration
}

// stopwatch times the gate that a run waits for. Only the run's goroutine uses it.
type stopwatch struct {
	paces    *paces
	codebase string
	pending  []timedGate // the first is being timed
	since    time.Time
	timer    *time.Timer
	overdue  func()
}

// start times a run of the gates, and calls overdue at most once.
func (p *paces) start(codebase string, gates []timedGate, mayInstall bool, overdue func()) *stopwatch {
	w := &stopwatch{paces: p, codebase: codebase, pending: gates, overdue: sync.OnceFunc(overdue)}
	w.restart(mayInstall)
	return w
}

func (w *stopwatch) restart(mayInstall bool) {
	w.stop()
	if len(w.pending) > 0 {
		next := w.pending[0]
		w.since = time.Now()
		w.timer = time.AfterFunc(w.paces.patience(paceKey{w.codebase, next.name}, next.timeout, mayInstall), w.overdue)
	}
}

// lap takes in a step that has ended. One that is no gate is an install, whose time counts for no gate.
func (w *stopwatch) lap(step Step) {
	i := slices.IndexFunc(w.pending, func(g timedGate) bool { return g.name == step.Name })
	if i == 0 && step.Status == Passed {
		w.paces.learn(paceKey{w.codebase, step.Name}, time.Since(w.since))
	}
	if i >= 0 {
		w.pending = slices.Delete(w.pending, i, i+1)
	}
	// A later gate of a parallel stage may end first, which says nothing of the one being timed.
	if i <= 0 {
		w.restart(false)
	}
}

func (w *stopwatch) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
