package landing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// holdsInterval is how often the leader looks at the holds, besides after each change to a token or a grant.
	holdsInterval = 2 * time.Second
	// maxHoldPause bounds the pause between tries of a granted change that the cluster cannot take, such as for want of a toolchain.
	maxHoldPause = 5 * time.Minute

	whilePaused = "Agents are paused, so it lands after `agentmesh resume`"
)

// holder asks the queue for held submissions, as their agents would. It keeps nothing that the next leader needs.
type holder struct {
	*Queue
	overseer oversight.Overseer
	// busy has the submissions that are being landed.
	busy    sync.Map
	working sync.WaitGroup
}

// LandHeld lands each held submission once it has its decisions, whenever this node leads, until ctx ends.
func (q *Queue) LandHeld(ctx context.Context) {
	h := &holder{Queue: q, overseer: oversight.Overseer{Store: q.Store, Log: q.Cluster.Propose}}
	defer h.working.Wait()
	ticker := time.NewTicker(holdsInterval)
	defer ticker.Stop()
	for seen := uint64(0); ; {
		changed := q.Store.Changed()
		cluster, _ := q.Store.Cluster() // the ticker does without it
		if revision := cluster.GetAuthorityRevision(); revision != seen {
			seen = revision
			h.look(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
			h.look(ctx)
		}
	}
}

func (h *holder) look(ctx context.Context) {
	term, err := h.Cluster.Leadership(ctx)
	if err != nil {
		return
	}
	codebases, err := h.Store.Codebases()
	for _, codebase := range codebases {
		held, readErr := h.Store.Held(codebase.Name)
		err = errors.Join(err, readErr)
		for _, c := range held {
			key := Request{Changeset: c.Id, Submission: c.Submission}.key()
			if _, busy := h.busy.LoadOrStore(key, true); !busy {
				h.working.Go(func() {
					defer h.busy.Delete(key)
					h.pursue(ctx, term, codebase.Name, c.Id)
				})
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		h.Logger.Warn("cannot read the held changes", "error", err)
	}
}

// pursue goes on until a hold has ended, or waits for a person.
func (h *holder) pursue(ctx context.Context, term *consensus.Term, codebase, changeset string) {
	for pause := time.Duration(0); ; pause = min(2*pause+100*time.Millisecond, maxHoldPause) {
		select {
		case <-ctx.Done():
			return
		case <-term.Done():
			return
		case <-time.After(pause):
		}
		again, err := h.advance(ctx, codebase, changeset)
		if err != nil && ctx.Err() == nil {
			h.Logger.Warn("a held change will be tried again", "codebase", codebase, "changeset", changeset, "error", err)
			pause = max(pause, holdsInterval)
		} else if !again {
			return
		}
	}
}

// advance takes one step, and reports whether there may be another.
func (h *holder) advance(ctx context.Context, codebase, changeset string) (again bool, err error) {
	held, err := h.overseer.Held(codebase, changeset)
	if held == nil || err != nil || !state.IsHeld(held.Changeset) {
		return false, err
	}
	c := held.Changeset
	_, fence := h.Store.CheckFence(codebase, changeset)
	revoked := h.overseer.CheckNotRevoked(c.Hold)
	switch {
	case fault.KindOf(revoked) == fault.Unauthenticated:
		return false, h.overseer.UpdateHold(ctx, codebase, c, state.HoldStopped, revoked.Error())
	case fault.CodeOf(fence) == state.CodeAttemptOver:
		return false, h.overseer.UpdateHold(ctx, codebase, c, state.HoldStopped, fence.Error())
	case len(held.WaitsFor) > 0:
		return false, nil
	case fault.CodeOf(fence) == state.CodePaused:
		return false, h.explain(ctx, codebase, c, whilePaused)
	case c.Hold.Detail == whilePaused:
		return true, h.explain(ctx, codebase, c, "")
	}
	var request Request
	if err := json.Unmarshal(c.Hold.Request, &request); err != nil {
		return false, h.overseer.UpdateHold(ctx, codebase, c, state.HoldStopped, "its request cannot be read: "+err.Error())
	}
	request.Held = true
	outcome, err := h.Merge(ctx, request)
	if outcome.Version != 0 || ctx.Err() != nil {
		return false, nil
	}
	return h.conclude(ctx, codebase, c, outcome, err)
}

// conclude records why the queue has not landed a held submission.
func (h *holder) conclude(ctx context.Context, codebase string, c *record.Changeset, outcome Outcome, refusal error) (again bool, err error) {
	now, err := h.Store.Changeset(codebase, c.Id)
	if err != nil || !state.IsHeld(now) || now.Submission != c.Submission {
		return true, err
	}
	stopped, isStop := errors.AsType[*oversight.Stopped](refusal)
	switch kind := fault.KindOf(refusal); {
	case outcome.Conflict:
		return false, h.overseer.UpdateHold(ctx, codebase, c, state.HoldConflict, h.describeConflict(codebase, c))
	case isStop:
		return true, h.askAgain(ctx, codebase, c, stopped.Stops)
	case now.State == state.Rejected:
		return false, h.overseer.UpdateHold(ctx, codebase, c, state.HoldGatesFailed, gates.DescribeFailure(now.Evidence)+outcome.Rivals)
	// A pause may have begun meanwhile. The token may be that of the agent's own call, whose place in the queue this one shared.
	case fault.CodeOf(refusal) == state.CodePaused || kind == fault.Unauthenticated:
		return true, nil
	case kind == fault.Unavailable || kind == fault.Limit || kind == fault.Internal:
		return false, errors.Join(refusal, h.explain(ctx, codebase, c, "It will be tried again: "+refusal.Error()))
	}
	return false, h.overseer.UpdateHold(ctx, codebase, c, state.HoldStopped, refusal.Error())
}

// explain says why a granted change has not landed yet, unless its hold says so already.
func (h *holder) explain(ctx context.Context, codebase string, c *record.Changeset, why string) error {
	if c.Hold.Detail == why {
		return nil
	}
	return h.overseer.UpdateHold(ctx, codebase, c, state.HoldWaiting, why)
}

// askAgain escalates what the grants have left: a further stop, or a change that is no longer the one that was shown.
func (h *holder) askAgain(ctx context.Context, codebase string, c *record.Changeset, stops []policy.Stop) error {
	submitted, err := h.Submission(codebase, c.Id)
	if err != nil || submitted.Submission != c.Submission || submitted.Conflicts {
		return err
	}
	stopped := h.overseer.Escalate(ctx, submitted.Attempt, "Merge", stops)
	if outcome, detail, final := stopped.Final(); final {
		return h.overseer.UpdateHold(ctx, codebase, c, outcome, detail)
	}
	awaited, err := stopped.Awaited()
	if fault.KindOf(err) == fault.Invalid {
		return h.overseer.UpdateHold(ctx, codebase, c, state.HoldStopped, stopped.Error())
	} else if err != nil {
		return err
	}
	return h.overseer.UpdateHold(ctx, codebase, c, state.HoldWaiting, "", awaited...)
}

// describeConflict names the files and the landings in the way, as far as it can find them.
func (c Config) describeConflict(codebase string, changeset *record.Changeset) string {
	const plain = "it conflicts with what has landed since"
	stored, headErr := c.Store.Codebase(codebase)
	base, baseErr := c.Store.VersionTree(codebase, changeset.BaseVersion)
	if headErr != nil || baseErr != nil {
		return plain
	}
	head, ours := c.Store.Head(stored), c.Store.Tree(codebase, gitobj.HashFrom(changeset.Tree))
	plan, _ := rebase.NewPlan(c.Indexes, codebase, base, ours, head, c.MergeRules(codebase, head))
	paths := slices.Collect(maps.Keys(plan.Conflicted))
	for _, clash := range plan.Clashes {
		paths = append(paths, clash.OtherPath)
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	for i, path := range paths[:min(len(paths), maxVersionsNamed)] {
		paths[i] = policy.Spell(path)
		if v, _ := c.Store.LastChange(codebase, changeset.BaseVersion, stored.Version, path, ""); v != nil {
			paths[i] += fmt.Sprintf(" (%s by %s)", state.VersionName(v.Number), oneLine(v.Agent))
		}
	}
	if len(paths) == 0 {
		return plain
	}
	return plain + ", in " + policy.List(paths)
}
