package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// fakeLane carries out a schedule's actions on a head that is only a list of names,
// and fails the test on any action that a real lane could not carry out.
type fakeLane struct {
	t        *testing.T
	schedule Schedule
	now      Now
	head     []string
	runs     map[RunID]*fakeRun
	awaiting bool
	// unmergeable holds the answer for each change that can no longer be merged.
	unmergeable map[string]string
	// interact says whether a pass of one change is void once the other has landed.
	interact func(a, b string) bool
	answers  map[string]string
	verified map[string]bool // by its author, or by an early run
	returned []string        // by the schedule, and about to join again
	log      []string
}

type fakeRun struct {
	base, changes []string
	ended         bool
	result        Result
}

func newFakeLane(t *testing.T) *fakeLane {
	return &fakeLane{
		t: t, now: Now{Time: time.Unix(0, 0), FreeSlot: true},
		runs: map[RunID]*fakeRun{}, unmergeable: map[string]string{}, answers: map[string]string{}, verified: map[string]bool{},
		interact: func(string, string) bool { return true },
	}
}

func ticketsOf(names ...string) (tickets []Ticket) {
	for _, name := range names {
		tickets = append(tickets, Ticket{Changeset: name})
	}
	return tickets
}

func changesGates(name string) bool { return strings.HasPrefix(name, "policy") }

func (l *fakeLane) say(format string, args ...any) {
	l.log = append(l.log, fmt.Sprintf(format, args...))
}

func (l *fakeLane) require(ok bool, format string, args ...any) {
	l.t.Helper()
	if !ok {
		l.t.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(l.log, "\n"))
	}
}

func (l *fakeLane) answer(answer string, names ...string) {
	for _, name := range names {
		l.require(l.answers[name] == "", "%s is answered twice", name)
		l.answers[name] = answer
	}
	l.say("%s: %s", answer, strings.Join(names, " "))
}

func (l *fakeLane) join(names ...string) {
	var joined Joined
	for _, ticket := range ticketsOf(names...) {
		joined.Arrivals = append(joined.Arrivals, Arrival{Ticket: ticket, Reason: "new", Untested: !l.verified[ticket.Changeset]})
	}
	l.step(joined)
}

// overtake lands a change that needs no run, if the schedule lets it.
func (l *fakeLane) overtake(name string) {
	if l.schedule.Exclusive() {
		l.say("may not overtake: %s", name)
		l.join(name)
		return
	}
	l.head = append(l.head, name)
	l.answer("landed", name)
}

func (l *fakeLane) finish(e Finished) {
	if r := l.runs[e.Run]; r != nil {
		r.ended, r.result = true, e.Result
	}
	l.step(e)
	delete(l.runs, e.Run)
	if returned := l.returned; len(returned) > 0 {
		l.returned = nil
		l.join(returned...)
	}
}

func (l *fakeLane) endWait() {
	l.require(l.awaiting, "there is no wait to end")
	l.awaiting = false
	l.step(WaitEnded{})
}

func (l *fakeLane) step(event Event) {
	for event != nil {
		actions := l.schedule.Step(l.now, event)
		event = nil
		for _, action := range actions {
			l.require(event == nil, "%T follows an action that has an answer", action)
			event = l.perform(action)
		}
	}
}

func (l *fakeLane) perform(action Action) Event {
	switch a := action.(type) {
	case Start:
		return l.start(a)
	case Land:
		return l.land(l.endedRun(a.Run, Passed))
	case Return:
		l.returned = l.endedRun(a.Run, Passed).changes
		l.require(len(l.returned) == 1 && !l.verified[l.returned[0]], "%v have had an early run for nothing", l.returned)
		l.verified[l.returned[0]] = true
		l.say("verified: %s", l.returned[0])
	case Stop:
		l.require(l.runs[a.Run] != nil, "run %d is stopped, but does not run", a.Run)
		delete(l.runs, a.Run)
		l.say("stop run %d", a.Run)
	case Reject:
		r := l.endedRun(a.Run, Failed)
		l.require(len(r.changes) == 1, "%v are rejected together", r.changes)
		l.answer("rejected", r.changes...)
	case GiveUp:
		l.answer("not judged", l.endedRun(a.Run, Unavailable, Errored).changes...)
	case AwaitSlot:
		l.require(!l.awaiting, "a second wait begins")
		l.awaiting = true
		l.say("wait up to %s for a slot", a.Timeout)
	case StopWaiting:
		l.require(l.awaiting, "there is no wait to stop")
		l.awaiting = false
		l.say("stop waiting")
	}
	return nil
}

func (l *fakeLane) endedRun(id RunID, allowed ...Result) *fakeRun {
	r := l.runs[id]
	l.require(r != nil && r.ended && slices.Contains(allowed, r.result), "the action does not fit run %d: %+v", id, r)
	return r
}

// merge is a lane's way with a change that does not merge: it is answered only if it is first.
func (l *fakeLane) merge(merged, later *[]string, name string) {
	switch why := l.unmergeable[name]; {
	case why == "":
		*merged = append(*merged, name)
	case len(*merged) > 0:
		*later = append(*later, name)
	default:
		l.answer(why, name)
	}
}

func (l *fakeLane) start(a Start) Started {
	l.require(len(a.Tickets) > 0 && a.Limit > 0, "nothing can start from %+v", a)
	var merged, later []string
	for _, ticket := range a.Tickets {
		if len(merged) == a.Limit || slices.ContainsFunc(merged, changesGates) {
			later = append(later, ticket.Changeset)
		} else {
			l.merge(&merged, &later, ticket.Changeset)
		}
	}
	if len(merged) > 0 {
		l.runs[a.Run] = &fakeRun{base: slices.Clone(l.head), changes: merged}
		l.say("run %d: %s", a.Run, strings.Join(merged, " "))
	}
	return Started{Running: ticketsOf(merged...), Later: ticketsOf(later...), ChangesGates: slices.ContainsFunc(merged, changesGates)}
}

func (l *fakeLane) land(r *fakeRun) Landed {
	_, batchRuns := l.schedule.Batch()
	l.require(!batchRuns, "%v land under a running batch", r.changes)
	var merged, later []string
	for _, name := range r.changes {
		l.merge(&merged, &later, name)
	}
	if len(merged) < len(r.changes) {
		return Landed{Again: ticketsOf(slices.Concat(merged, later)...)}
	}
	for _, ahead := range l.head[len(r.base):] {
		if slices.ContainsFunc(merged, func(name string) bool { return l.interact(ahead, name) }) {
			l.say("overtaken: %s", strings.Join(merged, " "))
			return Landed{Again: ticketsOf(merged...), Overtaken: true}
		}
	}
	l.head = append(l.head, merged...)
	l.answer("landed", merged...)
	return Landed{}
}
