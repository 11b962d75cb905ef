package verify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Sandbox says how gates are isolated.
type Sandbox string

// The choices of sandbox.
const (
	SandboxAuto Sandbox = "auto" // bubblewrap; without it the node runs no gates
	SandboxNone Sandbox = "none" // gates run with all the rights of the node's user
)

// ErrNoSandbox is returned by Run for a job that has commands to run, on a node that cannot isolate them.
var ErrNoSandbox = errors.New("this node cannot run gates")

// SandboxError comes with ErrNoSandbox, and holds the cause and its remedy.
type SandboxError = sandbox.Error

// Config sets up a Runner.
type Config struct {
	Dir     string   // for checkouts and caches, all of which can be rebuilt
	Sandbox Sandbox  // default SandboxAuto
	Hide    []string // folders that gates must never see, such as the data folder
	Logger  *slog.Logger

	// Zero is a default that fits the machine, or the container that the node runs in.
	Slots       int   // jobs that run commands at once
	Memory      int64 // bytes for one command
	MinFreeDisk int64 // bytes that commands must leave free
}

// Runner runs jobs. It is safe for concurrent use.
type Runner struct {
	config Config
	host   func() (*checkout.Host, error) // found on first use: a structural codebase never needs it
	line   *line
	paces  paces
	logs   logLedger

	listings listings
	verdicts *cache.Cache[verdictKey, *record.Verdict] // this node's own, which need no quorum
	onHead   *cache.Cache[resultKey, headOutcome]
	reaches  *cache.Cache[string, Reach] // by codebase

	closed context.Context
	close  context.CancelFunc
	active sync.WaitGroup

	mu     sync.Mutex
	slots  map[slotKey]*checkout.Slot
	sites  map[string]*site
	totals Totals
}

// Totals counts the jobs with gates that a runner has finished.
type Totals struct {
	Passed, Failed, Reused uint64
	Busy                   time.Duration // spent running them, and not in line
}

type slotKey struct {
	codebase string
	number   int
}

type resultKey struct {
	tree  gitobj.Hash
	gates [sha256.Size]byte
}

func keyOf(tree gitobj.Tree, gates string) resultKey {
	return resultKey{tree: tree.Hash(), gates: sha256.Sum256([]byte(gates))}
}

// NewRunner starts no process, and succeeds on a machine that has no sandbox.
func NewRunner(config Config) (*Runner, error) {
	config.Sandbox = cmp.Or(config.Sandbox, SandboxAuto)
	if config.Sandbox != SandboxAuto && config.Sandbox != SandboxNone {
		return nil, fmt.Errorf("unknown sandbox %q; use %s or %s", config.Sandbox, SandboxAuto, SandboxNone)
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Slots = cmp.Or(config.Slots, sandbox.DefaultRuns())
	var err error
	if config.Dir, err = realDir(config.Dir); err != nil {
		return nil, fmt.Errorf("create the verify folder: %w", err)
	}
	r := &Runner{config: config, line: newLine(config.Slots), slots: map[slotKey]*checkout.Slot{}, sites: map[string]*site{}}
	r.verdicts = cache.New[verdictKey, *record.Verdict](8 << 20)
	r.onHead = cache.NewCounted[resultKey, headOutcome](256)
	r.reaches = cache.NewCounted[string, Reach](64)
	r.listings.recent = cache.NewCounted[gitobj.Hash, toolchain.Tree](8)
	r.listings.last = cache.NewCounted[string, gitobj.Tree](64)
	r.closed, r.close = context.WithCancel(context.Background())
	r.host = sync.OnceValues(r.findHost)
	return r, nil
}

// realDir creates a folder, and returns the path by which tools will name it.
func realDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func (r *Runner) findHost() (*checkout.Host, error) {
	shared, err := os.UserCacheDir()
	if err == nil {
		shared, err = realDir(filepath.Join(shared, "agentmesh"))
	}
	if err != nil {
		shared = filepath.Join(r.config.Dir, "shared")
	}
	host, err := checkout.NewHost(sandbox.Config{
		Bare: r.config.Sandbox == SandboxNone, Memory: r.config.Memory, MinFreeDisk: r.config.MinFreeDisk,
		Hide: append([]string{r.config.Dir}, r.config.Hide...),
	}, shared)
	if err != nil {
		r.config.Logger.Warn("no sandbox: other nodes will have to run this node's gates", "cause", err)
		return nil, fmt.Errorf("%w: %w; or add a node that has a sandbox, or start this one with --sandbox none", ErrNoSandbox, err)
	}
	r.config.Logger.Info("ready to run gates", "environment", host.Environment)
	return host, nil
}

// Close ends every running job, and waits for its processes to be gone.
func (r *Runner) Close() error {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.active.Wait()
	return nil
}

// Ready returns an ErrNoSandbox unless this node can run commands.
func (r *Runner) Ready() error {
	_, err := r.host()
	return err
}

// Isolated reports whether this node runs commands in a sandbox, and so may be given other nodes' jobs.
func (r *Runner) Isolated() bool { return r.config.Sandbox != SandboxNone && r.Ready() == nil }

// Line returns the jobs that run or wait here, and the number of free slots, which is negative when jobs wait.
func (r *Runner) Line() (runs []Run, free int) { return r.line.snapshot() }

// Totals returns the counts since the runner was made.
func (r *Runner) Totals() Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}

func (r *Runner) count(report Report, busy time.Duration) Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch r.totals.Busy += busy; {
	case report.Reused:
		r.totals.Reused++
	case report.Passed:
		r.totals.Passed++
	default:
		r.totals.Failed++
	}
	return report
}

// Run runs the built-in checks and then the gates that the evidence profile asks for, and
// hands each step to each (which may be nil) as it ends. A failed gate is not an error:
// an error means that ctx ended or that the node failed. ErrNoSandbox comes before any step.
func (r *Runner) Run(ctx context.Context, job Job, each func(Step)) (Report, error) {
	changes, err := job.Base.Diff(job.Tree)
	if err != nil {
		return Report{}, err
	}
	steps, err := builtIn(job, changes)
	if err != nil {
		return Report{}, err
	}
	run := &execution{runner: r, job: job, changes: changes, each: each, report: Report{Environment: "built-in checks"}}
	if job.Policy.EvidenceProfile == policy.Structural || slices.ContainsFunc(steps, Step.Blocks) {
		return run.finishWith(steps...), nil
	}
	if run.plan, err = r.plan(job, changes); err != nil {
		fault, err := settingsFault(err)
		if err != nil {
			return Report{}, err
		}
		return run.finishWith(append(steps, stepOf("pipeline", true, fault))...), nil
	}
	if refusal := run.plan.unrunnable; refusal != nil {
		refused := checkout.Refused(*refusal)
		return run.finishWith(append(steps, newStep("gates", Failed, true, refused.Output, refused.Findings))...), nil
	}
	if len(run.plan.stages) == 0 {
		const note = "There are no gates: " + policy.Path + " sets none, and no project has any to run. The change is not verified.\n"
		return run.finishWith(append(steps, newStep("gates", Skipped, false, note, nil))...), nil
	}
	if run.plan.needsSandbox() {
		if run.host, err = r.host(); err != nil {
			return Report{}, err
		}
		run.report.Environment = run.host.Environment
	}
	run.units = map[checkout.Unit]unitRuns{}
	run.treeKeys = sync.OnceValue(func() *unitKeys { return run.keysFor(job.Tree, job.Graph) })
	run.headKeys = sync.OnceValue(func() *unitKeys { return run.keysFor(job.Base, job.BaseGraph) })
	run.emit(steps...)
	return r.runGates(ctx, run)
}

func (r *Runner) slot(host *checkout.Host, key slotKey) *checkout.Slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots[key] == nil {
		r.slots[key] = host.NewSlot(r.config.Dir, key.codebase, key.number)
	}
	return r.slots[key]
}
