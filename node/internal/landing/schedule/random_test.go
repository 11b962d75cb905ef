package schedule

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// world is a project whose faults are known, with agents, gates and nodes that act in a random order.
type world struct {
	*fakeLane
	random       *rand.Rand
	names        []string
	joined       int
	broken, slow map[string]bool
	rival        map[string]string // the two pass alone and fail together
	// unlucky changes were in a run that judged nothing.
	unlucky map[string]bool
}

func TestRandomRuns(t *testing.T) {
	for seed := range uint64(500) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for w.joined < len(w.names) || len(w.runs) > 0 || w.awaiting {
				w.act()
				w.checkPlaces()
				w.require(!w.fails(w.head), "the head is red")
				w.require(int(w.schedule.lastRun) <= 8*len(w.names), "the runs do not end")
			}
			w.checkAnswers()
			w.require(!w.schedule.Exclusive(), "an empty schedule holds changes back")
		})
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		fakeLane: newFakeLane(t), random: rand.New(rand.NewPCG(seed, 0)),
		broken: map[string]bool{}, slow: map[string]bool{}, rival: map[string]string{}, unlucky: map[string]bool{},
	}
	for i := range 1 + w.random.IntN(40) {
		name := fmt.Sprint("c", i)
		if w.oneIn(15) {
			name = fmt.Sprint("policy", i)
		}
		w.broken[name] = w.oneIn(8)
		w.verified[name] = w.oneIn(2)
		w.slow[name] = w.oneIn(10)
		if i > 0 && w.oneIn(4) {
			if other := w.names[w.random.IntN(i)]; w.rival[other] == "" {
				w.rival[name], w.rival[other] = other, name
			}
		}
		w.names = append(w.names, name)
	}
	strict := w.oneIn(2)
	w.interact = func(a, b string) bool { return strict || w.rival[a] == b }
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) fails(tree []string) bool {
	return slices.ContainsFunc(tree, func(name string) bool { return w.failsIn(tree, name) })
}

func (w *world) failsIn(tree []string, name string) bool {
	return w.broken[name] || slices.Contains(tree, w.rival[name])
}

func (w *world) act() {
	w.now.Time = w.now.Time.Add(time.Duration(w.random.IntN(5000)) * time.Millisecond)
	w.now.FreeSlot = w.oneIn(2)
	running := slices.Sorted(maps.Keys(w.runs))
	switch choice := w.random.IntN(20); {
	case choice < 4 && w.joined < len(w.names):
		w.arrive()
	case choice < 12 && len(running) > 0:
		w.endRun(running[w.random.IntN(len(running))])
	case choice < 16:
		w.check(running)
	case choice < 19 && w.awaiting:
		w.endWait()
	case choice == 19 && w.joined > 0:
		if name := w.names[w.random.IntN(w.joined)]; w.answers[name] == "" {
			w.unmergeable[name] = []string{"withdrawn", "conflict"}[w.random.IntN(2)]
		}
	}
}

func (w *world) arrive() {
	next := w.names[w.joined:]
	if w.oneIn(3) && !w.failsIn(w.head, next[0]) {
		w.joined++
		w.overtake(next[0])
		return
	}
	count := 1 + w.random.IntN(len(next))
	w.joined += count
	w.join(next[:count]...)
}

func (w *world) isSlow(r *fakeRun) bool {
	return slices.ContainsFunc(r.changes, func(name string) bool { return w.slow[name] })
}

func (w *world) check(running []RunID) {
	checked := Checked{IdleNode: w.oneIn(2)}
	for _, id := range running {
		if w.isSlow(w.runs[id]) {
			checked.Overdue = append(checked.Overdue, id)
		}
		for _, name := range w.runs[id].changes {
			if w.unmergeable[name] == "withdrawn" {
				checked.Withdrawn = append(checked.Withdrawn, Ticket{Changeset: name})
			}
		}
	}
	w.step(checked)
}

// endRun gives a run its true result, with hints that may be right, wrong or missing.
func (w *world) endRun(id RunID) {
	r := w.runs[id]
	tree := slices.Concat(r.base, r.changes)
	e := Finished{Run: id, Result: Passed, Overdue: w.isSlow(r)}
	switch {
	case w.oneIn(40):
		e.Result = []Result{Unavailable, Errored}[w.random.IntN(2)]
		for _, name := range r.changes {
			w.unlucky[name] = true
		}
	case w.fails(tree):
		e.Result = Failed
		e.Failure.TimedOut = e.Overdue && w.oneIn(2)
		for i, name := range r.changes {
			if w.failsIn(tree, name) && w.oneIn(2) || w.oneIn(20) {
				e.Failure.Nearest = append(e.Failure.Nearest, []int{i})
			}
		}
	}
	w.say("run %d ends: %+v", id, e)
	w.finish(e)
}

// checkPlaces wants each ticket that has no answer in exactly one place, and no other.
func (w *world) checkPlaces() {
	var placed, open []string
	for _, place := range w.schedule.Places() {
		placed = append(placed, place.Changeset)
	}
	for _, name := range w.names[:w.joined] {
		if w.answers[name] == "" {
			open = append(open, name)
		}
	}
	slices.Sort(placed)
	slices.Sort(open)
	w.require(slices.Equal(placed, open), "the schedule holds %v, and %v have no answer", placed, open)
}

func (w *world) checkAnswers() {
	for _, name := range w.names {
		switch w.answers[name] {
		case "":
			w.require(false, "%s never ends", name)
		case "rejected":
			w.require(w.failsIn(w.head, name), "%s is blamed, but passes on the head", name)
		case "not judged":
			w.require(w.unlucky[name], "%s is turned away for another's run", name)
		}
	}
}
