// Package runner works through a codebase's plan with coding agents that speak the Agent Client Protocol.
// It is an ordinary client of its node, and holds nothing that the plan needs.
//
// An agent can write anything into its folder, git's settings and hooks too. So once an agent has had a folder,
// the runner neither reads it nor runs git in it. Steps do that, inside the agent's sandbox, and the node says what has landed.
package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Config describes a run.
type Config struct {
	// Find says where the node is. It is asked again and again, so the node may restart.
	Find     func() (client.Config, error)
	Codebase string
	Agent    Agent
	Workers  int
	// Capabilities are offered to the items that need one.
	Capabilities []string
	// UntilDone ends the run once nothing is left that a worker could do.
	UntilDone bool
	Limits    Limits

	// Dir holds the attempts' folders.
	Dir string
	// Binary is agentmesh, whose StepCommand calls Step.
	Binary string
	// Show and Hide are paths that agents may read, and may not even if they lie in such a path.
	Show, Hide []string
	// NoSandbox runs agents with all the user's rights.
	NoSandbox bool

	// Report hears of progress. It is called from several goroutines, and must not block for long.
	Report func(Event)
}

// EventKind says how much an event matters.
type EventKind int

// The kinds.
const (
	Activity EventKind = iota // what an agent is doing just now
	Progress                  // a step of an attempt
	Ended                     // an attempt's end
	Notice                    // about the run; it has no item
)

// Event is news of an attempt. Its text may be an agent's.
type Event struct {
	Kind        EventKind
	Worker      string
	Item, Title string
	Attempt     uint32
	Turns       uint32
	Cost        float64
	Text        string
	// Stage is the item's, after an end.
	Stage string
}

// Summary is how a run has ended.
type Summary struct {
	Landed, Attempts int
	Cost             float64
	// Stopped is why the run ended before it was done, if it did.
	Stopped string
	// Left counts the plan's items that have yet to land.
	Left int
	// Unlanded has the first of those.
	Unlanded []*agentmeshv1.Work
}

type runner struct {
	Config
	node    *client.Client
	machine *machine
	budget  *budget
	pause   pause

	mu sync.Mutex
	// leases are the running attempts', by item.
	leases map[string]*lease
	// trouble is the last notice of a node that does not answer, so that fifty workers give one.
	trouble string
}

// Run returns when ctx ends, a limit of the run is passed, or with UntilDone, when nothing is left to do.
// No agent is running then. An error means that the run could not go on, and has the next step.
func Run(ctx context.Context, cfg Config) (Summary, error) {
	r := &runner{Config: cfg, node: client.Follow(cfg.Find), leases: map[string]*lease{}}
	defer r.node.Close()
	// Named now, the codebase stays the same when the cluster gets another.
	head, err := r.node.Activity().ListVersions(ctx, &agentmeshv1.ListVersionsRequest{Codebase: cfg.Codebase, Limit: 1})
	if err != nil {
		return Summary{}, err
	}
	r.Codebase = head.Codebase
	if r.machine, err = newMachine(cfg); err != nil {
		return Summary{}, err
	}
	for _, kept := range r.machine.shelveOrphans(ctx) {
		r.notice("An earlier run was killed, and its unlanded work is kept in %s", kept)
	}
	r.budget = newBudget(cfg.Limits)
	defer r.budget.close()

	watching, stopWatching := context.WithCancel(ctx)
	var watcher, workers sync.WaitGroup
	watcher.Go(func() { r.watchPlan(watching) })
	r.notice("Working on %s with %s. Workers: %d", r.Codebase, cfg.Agent.Name, cfg.Workers)
	for number := 1; number <= cfg.Workers; number++ {
		workers.Go(func() { r.work(ctx, fmt.Sprintf("%s-%d", cfg.Agent.Name, number)) })
	}
	workers.Wait()
	stopWatching()
	watcher.Wait()
	return r.summarize(ctx)
}

func (r *runner) notice(format string, args ...any) {
	r.Report(Event{Kind: Notice, Text: fmt.Sprintf(format, args...)})
}

// work is one worker.
func (r *runner) work(ctx context.Context, name string) {
	claiming, stopClaiming := context.WithCancel(ctx)
	defer stopClaiming()
	defer context.AfterFunc(r.budget.closed, stopClaiming)()
	request := &agentmeshv1.ClaimWorkRequest{
		Codebase: r.Codebase, Agent: name, Capabilities: r.Capabilities, UntilIdle: r.UntilDone,
		DefaultLimits: &agentmeshv1.WorkLimits{MaxAttempts: r.Limits.Attempts, MaxCost: r.Limits.Cost},
	}
	for claiming.Err() == nil && r.budget.reserve() {
		var claimed *client.Lease
		err := r.persist(claiming, func() (err error) {
			claimed, _, err = r.node.Claim(claiming, request)
			return err
		})
		if claimed == nil {
			if claiming.Err() == nil && err != nil {
				r.budget.fail(err)
			}
			return
		}
		r.attempt(ctx, name, claimed)
	}
}

// isPassing reports an error that may be gone at the next call.
func isPassing(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Aborted || code == codes.Canceled
}

// persist repeats a call while the node or its leader is away.
func (r *runner) persist(ctx context.Context, call func() error) error {
	for tries := 0; ; tries++ {
		err := call()
		if !isPassing(err) || ctx.Err() != nil {
			return err
		}
		if tries == 0 {
			r.noteTrouble(err)
		}
		notify.Sleep(ctx, min(50*time.Millisecond<<min(tries, 5), time.Second))
	}
}

func (r *runner) noteTrouble(err error) {
	text := messageOf(err)
	r.mu.Lock()
	isNew := r.trouble != text
	r.trouble = text
	r.mu.Unlock()
	if isNew {
		r.notice("Waiting for the node: %s", text)
	}
}

// watchPlan stops agents at once when they are paused or their items are cancelled. Renewals would tell the same, later.
func (r *runner) watchPlan(ctx context.Context) {
	for ; ctx.Err() == nil; notify.Sleep(ctx, 250*time.Millisecond) {
		stream, err := r.node.Plan().WatchPlan(ctx, &agentmeshv1.WatchPlanRequest{Codebase: r.Codebase})
		for err == nil {
			var plan *agentmeshv1.PlanStatus
			if plan, err = stream.Recv(); err == nil {
				r.hearPlan(plan)
			}
		}
	}
}

func (r *runner) hearPlan(plan *agentmeshv1.PlanStatus) {
	switch pause := plan.Pause; {
	case !r.pause.set(pause != nil):
	case pause != nil:
		r.notice("Agents are paused by %s. %s", pause.By, pause.Reason)
	default:
		r.notice("Agents go on")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for item, l := range r.leases {
		l.heard(plan.Leases[item] == l.Attempt)
	}
}

func (r *runner) summarize(ctx context.Context) (Summary, error) {
	summary, failure := r.budget.summary()
	if ctx.Err() != nil {
		summary.Stopped = "it was interrupted"
		return summary, failure
	}
	ctx, cancel := context.WithTimeout(ctx, releasePatience)
	defer cancel()
	var board *agentmeshv1.Board
	err := r.persist(ctx, func() (err error) {
		board, err = r.node.Plan().GetBoard(ctx, &agentmeshv1.GetBoardRequest{Codebase: r.Codebase})
		return err
	})
	plan := board.GetStatus()
	summary.Left = int(plan.GetReady() + plan.GetBlocked() + plan.GetWorking() + plan.GetWaiting())
	for _, item := range board.GetItems() {
		if item.Stage != stageLanded && item.Stage != "cancelled" {
			summary.Unlanded = append(summary.Unlanded, item)
		}
	}
	if failure != nil {
		return summary, failure
	}
	return summary, err
}

const stageLanded = "landed"

// messageOf drops gRPC's wrapping.
func messageOf(err error) string {
	answer, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err.Error()
	}
	return strings.Replace(err.Error(), answer.Error(), answer.GRPCStatus().Message(), 1)
}
