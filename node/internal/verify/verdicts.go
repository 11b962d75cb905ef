package verify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
)

// How long a verdict holds.
const (
	passHolds = time.Hour // a test can turn red with the calendar
	// failureHolds is long enough to find whose failure it is, and short enough for one that was bad luck twice.
	failureHolds       = 5 * time.Minute
	strictFailureHolds = 24 * time.Hour
)

// maxCompanions bounds a verdict's size. One that has more is not kept.
const maxCompanions = 64

// SharedVerdicts is where the nodes keep one codebase's verdicts.
type SharedVerdicts interface {
	// Get returns nil if there is none.
	Get(key []byte) *record.Verdict
	Share(context.Context, []*record.Verdict)
}

// verdictKey is the hash of all that a verdict can depend on.
type verdictKey = [sha256.Size]byte

// unitFailure is the detail of a unit's verdict, if it failed.
type unitFailure struct {
	Output   string    `json:"output"`
	Findings []Finding `json:"findings"`
}

// unitRuns is what one job has seen of a unit.
type unitRuns struct {
	last     checkout.UnitResult
	failures int
	shared   bool // some run was not alone
}

// checksHead is true of a job that is there to show how the head fares now, on this node.
func (e *execution) checksHead() bool { return len(e.changes) == 0 && e.job.Trusted == nil }

// recall returns the verdict under a key, if there is one that holds for the tree.
func (e *execution) recall(key verdictKey, tree gitobj.Tree) *record.Verdict {
	if e.checksHead() {
		return nil
	}
	differs := func(c *record.Companion) bool {
		entry, err := tree.File(string(c.Path))
		return err != nil || entry.Hash != gitobj.HashFrom(c.Hash)
	}
	holds := func(v *record.Verdict) bool {
		return time.Now().UnixMilli() < v.GetExpires() && !slices.ContainsFunc(v.Companions, differs)
	}
	if e.job.Shared != nil {
		if shared := e.job.Shared.Get(key[:]); holds(shared) {
			return shared
		}
	}
	if own, _ := e.runner.verdicts.Get(key); holds(own) {
		return own
	}
	return nil
}

// wholeKey is the key of the job's whole run.
func (e *execution) wholeKey() verdictKey {
	return sha256.Sum256(fmt.Appendf(nil, "run %s %q %s", e.job.Tree.Hash(), e.report.Environment, e.plan.identity(e.job)))
}

// recallWhole returns the gates' part of the report, if some node has made this very run.
func (e *execution) recallWhole() (earlier Report, ok bool) {
	verdict := e.recall(e.wholeKey(), e.job.Tree)
	return earlier, verdict != nil && json.Unmarshal(verdict.Detail, &earlier) == nil
}

// recallUnit is a checkout.Known for the tree that the workspace holds.
func (e *execution) recallUnit(unit checkout.Unit) (checkout.UnitResult, bool) {
	keys, onHead := e.treeKeys, e.workspace.Tree != e.plan.tree
	if onHead {
		keys = e.headKeys
	}
	key, ok := keys().of(unit)
	if !ok {
		return checkout.UnitResult{}, false
	}
	verdict := e.recall(key, keys().tree)
	if verdict.GetPassed() {
		return checkout.UnitResult{Unit: unit, Passed: true}, true
	}
	// To call the head red takes runs of its own.
	var failure unitFailure
	if verdict == nil || onHead || json.Unmarshal(verdict.Detail, &failure) != nil {
		return checkout.UnitResult{}, false
	}
	return checkout.UnitResult{Unit: unit, Output: failure.Output, Findings: failure.Findings}, true
}

// noteUnits takes in the units that have just run on the job's tree.
func (e *execution) noteUnits(results []checkout.UnitResult) {
	for _, result := range results {
		runs := e.units[result.Unit]
		runs.last = result
		runs.shared = runs.shared || !result.Alone
		if !result.Passed {
			runs.failures++
		}
		e.units[result.Unit] = runs
	}
}

// keepVerdicts records what the job has shown: of each unit, and of the whole run, whose gates' part is in whole.
func (e *execution) keepVerdicts(ctx context.Context, whole Report, final bool) {
	var verdicts []*record.Verdict
	for unit, runs := range e.units {
		if verdict := e.unitVerdict(unit, runs); verdict != nil {
			verdicts = append(verdicts, verdict)
		}
	}
	if whole.Passed || final && !e.checksHead() {
		holds := strictFailureHolds
		if whole.Passed {
			holds = passHolds
		}
		whole.Steps = whole.Brief()
		verdict := newVerdict(e.wholeKey(), whole.Passed, holds, whole)
		verdict.Stands = whole.Stands
		verdicts = append(verdicts, verdict)
	}
	for _, verdict := range verdicts {
		e.runner.verdicts.Set(verdictKey(verdict.Key), verdict, len(verdict.Detail)+100*len(verdict.Companions))
	}
	if e.job.Shared != nil {
		e.job.Shared.Share(ctx, verdicts)
	}
}

// unitVerdict returns nil if the unit's runs say nothing that would hold elsewhere.
func (e *execution) unitVerdict(unit checkout.Unit, runs unitRuns) *record.Verdict {
	key, ok := e.treeKeys().of(unit)
	if !ok || runs.shared && len(e.changes) > maxCompanions {
		return nil
	}
	var verdict *record.Verdict
	switch last := runs.last; {
	case last.Passed:
		verdict = newVerdict(key, true, passHolds, nil)
	case runs.failures > 1 && !e.inconclusive && !e.checksHead():
		step := newStep(unit.Path, Failed, true, shorten(last.Output, maxOutput/4), last.Findings)
		for i := range step.Findings {
			step.Findings[i].Check = ""
		}
		verdict = newVerdict(key, false, failureHolds, unitFailure{step.Output, step.Findings})
	default:
		return nil
	}
	if runs.shared {
		for _, change := range e.changes {
			verdict.Companions = append(verdict.Companions, &record.Companion{Path: []byte(change.Path), Hash: change.After.Hash[:]})
		}
	}
	return verdict
}

func newVerdict(key verdictKey, passed bool, holds time.Duration, detail any) *record.Verdict {
	verdict := &record.Verdict{Key: key[:], Passed: passed, Expires: time.Now().Add(holds).UnixMilli()}
	if detail != nil {
		verdict.Detail, _ = json.Marshal(detail) // texts and numbers always encode
	}
	return verdict
}
