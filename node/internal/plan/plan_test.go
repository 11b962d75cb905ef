package plan

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

const codebase = "shop"

var worker = Worker{By: oversight.Actor{Identity: "worker"}}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// alone is a cluster of one, which always leads.
type alone struct {
	Cluster
	term consensus.Term
}

func (*alone) Handle(string, consensus.Handler)                      {}
func (a *alone) Leadership(context.Context) (*consensus.Term, error) { return &a.term, nil }

type rig struct {
	*Service
	t    testing.TB
	made int
}

func newRig(t testing.TB) *rig {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, codebase, map[string]string{"a.txt": "a\n"})
	return &rig{t: t, Service: New(Config{
		Store: store, Log: log, Cluster: &alone{}, Indexes: index.New(store), Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
		BeingEdited: func(string, string) bool { return false },
	})}
}

func (r *rig) tryAdd(items ...*record.Work) error {
	for _, work := range items {
		r.made++
		work.Id, work.Title = fmt.Sprint("w-", r.made), fmt.Sprint("Item ", r.made)
	}
	return r.do(r.t.Context(), codebase, &record.Command{Action: &record.Command_AddWork{AddWork: &record.AddWork{Items: items}}})
}

func (r *rig) add(items ...*record.Work) (first string) {
	check(r.t, r.tryAdd(items...))
	return items[0].Id
}

func (r *rig) claim() *Claim {
	claim, err := r.Claim(r.t.Context(), codebase, worker)
	check(r.t, err)
	return claim
}

func (r *rig) stage(id string) state.Stage {
	work, err := r.Store.Work(codebase, id)
	check(r.t, err)
	standing, err := r.Store.Items(codebase).Standing(work)
	check(r.t, err)
	return standing.Stage
}

// storedCounts reads every item afresh.
func (r *rig) storedCounts() map[state.Stage]int {
	all, err := r.Store.WorkItems(codebase)
	check(r.t, err)
	counts := map[state.Stage]int{}
	for _, work := range all {
		counts[r.stage(work.Id)]++
	}
	return counts
}

func (r *rig) wantBoardAsStored() map[state.Stage]int {
	r.t.Helper()
	status, err := r.Status(codebase)
	check(r.t, err)
	if stored := r.storedCounts(); !maps.Equal(status.Counts, stored) {
		r.t.Fatalf("the board has %v, and the state %v", status.Counts, stored)
	}
	return status.Counts
}

func TestThePlanNeverLocksUpWhateverIsDoneToIt(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			r.add(&record.Work{})
			var held []*Claim
			for range 150 {
				// Recent items are the likeliest to be open.
				some := func() string { return fmt.Sprint("w-", max(1, r.made-random.IntN(8))) }
				var err error
				switch step := random.IntN(10); {
				case step == 0:
					err = r.tryAdd(&record.Work{Priority: random.Int32N(3), MaxCost: 3})
				case step == 1:
					err = r.tryAdd(&record.Work{After: []string{some()}, Parent: some()})
				case step == 2:
					err = r.tryAdd(&record.Work{Parent: some()})
				case step == 3:
					err = r.Edit(t.Context(), codebase, worker.By, &record.EditWork{WorkId: some(), AddAfter: []string{some()}})
				case step == 4:
					err = r.Retry(t.Context(), codebase, worker.By, some(), "")
				case step == 5 && random.IntN(3) == 0:
					err = r.Cancel(t.Context(), codebase, worker.By, some())
				case step > 7 && len(held) > 0:
					release := Release{Outcome: []string{"failed", "waiting", "split", "split"}[random.IntN(4)], Progress: &record.Progress{Cost: 1}}
					err, held = r.Release(t.Context(), Lease{codebase, held[0].Work, held[0].Attempt}, worker.By, release), held[1:]
				case r.storedCounts()[state.StageReady] > 0:
					held = append(held, r.claim())
				}
				if err != nil && fault.KindOf(err) == fault.Internal {
					t.Fatal(err)
				}
				counts := r.wantBoardAsStored()
				if counts[state.StageBlocked] > 0 && counts[state.StageReady]+counts[state.StageWorking]+counts[state.StageWaiting] == 0 {
					t.Fatalf("items are blocked, and nothing can free them: %v", counts)
				}
			}
		})
	}
}

func TestABoardThatFallsBehindTheJournalReadsAllAgain(t *testing.T) {
	r := newRig(t)
	r.add(&record.Work{})
	r.wantBoardAsStored()
	for part := range 3 {
		_, err := r.Import(t.Context(), codebase, worker.By, Import{Checklist: fmt.Appendf(nil, "# Part %d\n%s", part, strings.Repeat("- [ ] Again\n", maxTasks))})
		check(t, err)
	}
	if status, err := r.Status(codebase); err != nil || status.Counts[state.StageReady] != 1+3*maxTasks {
		t.Errorf("the board has %v, %v", status.Counts, err)
	}
}

// BenchmarkClaim takes and frees one of 1,000 open items. The baseline is a plan with none that are finished.
func BenchmarkClaim(b *testing.B) {
	for _, finished := range []int{0, 100_000} {
		r := newRig(b)
		for done := 0; done <= finished; done += 1000 {
			items := make([]*record.Work, 1000)
			for i := range items {
				if items[i] = (&record.Work{}); done < finished {
					items[i].Landings = []uint64{1}
				}
			}
			r.add(items...)
		}
		_, err := r.Status(codebase)
		check(b, err)
		b.Run(fmt.Sprint("finished=", finished), func(b *testing.B) {
			for b.Loop() {
				claim := r.claim()
				check(b, r.Release(b.Context(), Lease{codebase, claim.Work, claim.Attempt}, worker.By, Release{Outcome: "interrupted"}))
			}
		})
	}
}
