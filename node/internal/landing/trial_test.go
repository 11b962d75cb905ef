package landing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
)

// bench is a queue with no gates behind it. Each ticket changes the file that it is named after.
type bench struct {
	trials
	tickets map[string]*ticket
	stopped int
}

func (b *bench) trial(names ...string) *trial {
	run := &trial{chain: &chain{}, stop: func() { b.stopped++ }}
	for _, name := range names {
		if b.tickets[name] == nil {
			b.tickets[name] = &ticket{Request: Request{Changeset: name}}
		}
		cand := &candidate{ticket: b.tickets[name]}
		cand.plan.Changes = []state.Change{{Path: name}}
		run.links = append(run.links, link{candidate: cand})
	}
	return run
}

func (b *bench) overdue(names ...string) *trial {
	run := b.trial(names...)
	run.overdue.Store(true)
	return run
}

func namesOf(tickets []*ticket) string {
	var names []string
	for _, t := range tickets {
		names = append(names, t.Changeset)
	}
	return strings.Join(names, ",")
}

func (b *bench) String() string {
	var batch, probes []*ticket
	if b.batch != nil {
		batch = b.batch.tickets()
	}
	for _, probe := range b.probes {
		probes = append(probes, probe.tickets()...)
	}
	parts := []string{
		"batch=" + namesOf(batch), "probes=" + namesOf(probes), "rest=" + namesOf(b.rest), "suspects=" + namesOf(b.suspects), "due=" + namesOf(b.due),
		fmt.Sprint("failing=", b.failing), fmt.Sprint("stopped=", b.stopped),
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return strings.HasSuffix(part, "=") || strings.HasSuffix(part, "=0") }), " ")
}

func TestReviewOfRunningTrials(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(b *bench)
		want    string
	}{
		"a batch in good time":      {func(b *bench) { b.batch = b.trial("a", "b") }, "batch=a,b"},
		"an overdue batch":          {func(b *bench) { b.batch = b.overdue("a", "b", "c") }, "suspects=a,b,c stopped=1"},
		"one overdue change":        {func(b *bench) { b.batch, b.failing = b.overdue("a"), 1 }, "probes=a"},
		"an overdue probe":          {func(b *bench) { b.probes = []*trial{b.overdue("a")} }, "probes=a"},
		"a batch with a closed one": {func(b *bench) { b.batch = b.trial("a", "closed") }, "rest=a,closed stopped=1"},
		"a probe of a closed one":   {func(b *bench) { b.probes = []*trial{b.trial("closed"), b.trial("a")} }, "probes=a due=closed stopped=1"},
		"a slow change keeps its turn": {func(b *bench) {
			b.batch = b.overdue("a")
			b.tickets["a"].slow = true
		}, "batch=a"},
		"changes that hang only together are bisected": {func(b *bench) {
			b.batch = b.overdue("a", "b")
			b.tickets["a"].suspected, b.tickets["b"].suspected = true, true
		}, "rest=a,b failing=2 stopped=1"},
	} {
		b := &bench{tickets: map[string]*ticket{}}
		c.arrange(b)
		if b.review(func(t *ticket) bool { return t.Changeset == "closed" }); b.String() != c.want {
			t.Errorf("%s: got %q, want %q", name, b, c.want)
		}
	}
}

func TestOverdueProbesMakeRoomForOthers(t *testing.T) {
	b := &bench{tickets: map[string]*ticket{}}
	b.probes = []*trial{b.overdue("a"), b.trial("b"), b.overdue("c")}
	if got := b.timelyProbes(); got != 1 {
		t.Errorf("%d probes count against the bound", got)
	}
}

func TestABatchThatNoNodeCanRunIsNotBisected(t *testing.T) {
	b := &bench{tickets: map[string]*ticket{}}
	if refused := namesOf(b.spareRepair(b.trial("a", "b"))); refused != "a,b" || b.String() != "" {
		t.Errorf("refused %q, and left %q", refused, b)
	}
	if refused := namesOf(b.spareRepair(b.trial(".agentmesh/policy.yaml"))); refused == "" || b.String() != "" {
		t.Errorf("a repair that was alone already is tried again: %q", b)
	}
	if refused := namesOf(b.spareRepair(b.trial("a", "b", ".agentmesh/policy.yaml"))); refused != "" || b.String() != "rest=.agentmesh/policy.yaml,a,b" {
		t.Errorf("refused %q, and left %q", refused, b)
	}
}
