package landing

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const maxTrialSize = 16

// trials verifies, as one batch, the changesets whose evidence does not cover
// the head, and bisects a batch that fails. Only the lane's goroutine uses it.
type trials struct {
	waiting []*ticket
	// size bounds the next batch. It is halved by a failure.
	size     int
	running  *chain
	finished chan trialResult
	runs     *sync.WaitGroup
}

type trialResult struct {
	evidence *record.Evidence
	err      error
}

func newTrials() trials {
	return trials{size: maxTrialSize, finished: make(chan trialResult, 1), runs: &sync.WaitGroup{}}
}

func (t *trials) runningPaths() []string {
	if t.running == nil {
		return nil
	}
	var paths []string
	for _, link := range t.running.links {
		paths = append(paths, state.Paths(link.plan.Changes)...)
	}
	return paths
}

// startTrial starts the gates on the next batch, unless one is running.
func (l *lane) startTrial(ctx context.Context) {
	if l.trials.running != nil || len(l.trials.waiting) == 0 {
		return
	}
	tickets := l.trials.waiting
	l.trials.waiting = nil
	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return
	}
	for _, t := range tickets {
		if len(c.links) >= l.trials.size || c.full() || endsBatch(c) || l.addToBatch(c, t, nil) {
			l.trials.waiting = append(l.trials.waiting, t)
		}
	}
	if len(c.links) == 0 {
		return
	}
	l.trials.running = c
	subject := Subject{l.codebase, c.links[len(c.links)-1].changeset.Id, c.head.number, c.head.tree, c.tip.tree}
	l.trials.runs.Go(func() {
		evidence, err := l.Gates.Run(ctx, subject, nil)
		l.trials.finished <- trialResult{evidence, err}
	})
}

// endsBatch reports that the last link changes the gates: what follows it must
// pass the new ones.
func endsBatch(c *chain) bool {
	return len(c.links) > 0 && slices.ContainsFunc(state.Paths(c.links[len(c.links)-1].plan.Changes), definesGates)
}

// addToBatch adds a ticket to the chain, answers it, or reports that it must
// wait for a later batch.
func (l *lane) addToBatch(c *chain, t *ticket, evidence *record.Evidence) (again bool) {
	cand, again := l.prepare(c, t)
	if cand == nil {
		return again
	}
	if err := c.add(cand, evidence); err != nil {
		l.answer(t, Outcome{}, err)
	}
	return false
}

func (l *lane) finishTrial(ctx context.Context, result trialResult) {
	tried := l.trials.running
	l.trials.running, l.trials.size = nil, maxTrialSize
	var again []*ticket
	switch {
	case result.err != nil:
		l.failAll(tried.tickets(), result.err)
	case result.evidence.Passed:
		again = l.landBatch(ctx, tried.tickets(), result.evidence)
	case len(tried.links) == 1:
		l.reject(ctx, tried.links[0].candidate, result.evidence)
	default:
		again, l.trials.size = tried.tickets(), len(tried.links)/2
	}
	l.trials.waiting = slices.Concat(again, l.trials.waiting)
}

// landBatch lands all of a batch that passed, or none: a part of it was never
// verified. It is merged anew, since independent changes may have passed it.
func (l *lane) landBatch(ctx context.Context, tickets []*ticket, evidence *record.Evidence) (again []*ticket) {
	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return nil
	}
	for _, t := range tickets {
		if l.addToBatch(c, t, evidence) {
			again = append(again, t)
		}
	}
	if len(c.links) < len(tickets) {
		return slices.Concat(c.tickets(), again)
	}
	return l.commit(ctx, c)
}

// reject records that a candidate failed on the head, and tells its author
// what has landed since its own evidence.
func (l *lane) reject(ctx context.Context, cand *candidate, evidence *record.Evidence) {
	changeset := cand.changeset
	err := l.log.Do(ctx, &record.Command{Codebase: l.codebase, Action: &record.Command_RecordEvidence{
		RecordEvidence: &record.RecordEvidence{ChangesetId: changeset.Id, Submission: changeset.Submission, Evidence: evidence},
	}})
	if err == nil {
		since := max(changeset.BaseVersion, changeset.Evidence.GetBaseVersion())
		err = fault.New(fault.Precondition, "validation_failed: %s%sYour session is now on that version: fix it, then Submit and Verify again",
			DescribeFailure(evidence), l.describeLanded(since, cand.onto.number))
	}
	l.answer(cand.ticket, Outcome{}, err)
}

func (l *lane) describeLanded(after, upTo uint64) string {
	const shown = 10
	var lines strings.Builder
	for number := upTo; number > after && number+shown > upTo; number-- {
		if version, err := l.Store.Version(l.codebase, number); err == nil {
			fmt.Fprintf(&lines, "Landed meanwhile: %s by %s (%.100s)\n", state.VersionName(number), version.Agent, oneLine(version.Intent))
		}
	}
	return lines.String()
}
