package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// LandRequest is a call of Land. Every field is optional.
type LandRequest struct {
	MergeRequest
	// These two are as in a Submission.
	Changes []workspace.Change
	Tree    gitobj.Hash
}

// Landed is the outcome of Land: a version, conflicts, a failed step, or a submission that was not accepted.
type Landed struct {
	Merged
	NotSubmitted *Submitted
	// Earlier says that the version had landed before this call.
	Earlier bool
}

// Land is Submit and Merge, with the gates left to the queue, where one run serves many changes.
// Asked again, it goes on with the submission that it made, which keeps any approval.
// A change that needs a grant is held, and lands once it has that.
func (m *Manager) Land(ctx context.Context, id string, req LandRequest) (result Landed, err error) {
	if err := m.checkMergeRequest(req.MergeRequest); err != nil {
		return result, err
	}
	m.catchUp(ctx)
	submission, made := Submission{Changes: req.Changes, Tree: req.Tree, land: &req.MergeRequest}, toLand
	// The policy, or the session, can move on while a submission waits. A new one is then made, but not for ever.
	const tries = 3
	for range tries {
		submitted, submitErr := m.submit(ctx, id, submission, made)
		if submitErr != nil || len(submitted.Rejections)+len(submitted.Conflicts) > 0 {
			return Landed{NotSubmitted: &submitted}, submitErr
		}
		result.Earlier = submitted.landed
		result.Merged, err = m.mergeUntested(ctx, id, req.MergeRequest)
		if !needsNewSubmission(result.Merged, err) {
			break
		}
		submission, made = Submission{Tree: req.Tree, land: submission.land}, toLandAnew
	}
	if failed := failedSteps(result.Steps); len(failed) > 0 {
		m.publishCall(id, Activity{Kind: ActivityVerify, FailedSteps: failed})
		return result, nil
	}
	return result, m.reportMerge(ctx, id, result.Merged, err, submission.land)
}

// keepSubmission reports whether the latest submission has all of the session's edits and has not failed.
// If so, it readies that for the queue.
func (s *session) keepSubmission(ctx context.Context) (bool, error) {
	c := s.changeset
	if c == nil || c.State == state.Rejected || s.work.HasConflicts() {
		return false, nil
	}
	if same, err := s.sameAsSubmitted(); !same || err != nil {
		return false, err
	}
	if s.WrittenFor > c.Submission {
		// A call that is repeated writes its edits again.
		if err := s.editHeader(func(h *header) { h.WrittenFor = c.Submission }); err != nil {
			return false, err
		}
	}
	if c.State == state.Submitted && !c.GatesAtMerge {
		return true, s.leaveGatesToQueue(ctx)
	}
	return true, nil
}

func (s *session) sameAsSubmitted() (bool, error) {
	c := s.changeset
	if c.State == state.Merged {
		return len(s.work.Modified()) == 0, nil
	}
	base, view, err := s.work.Trees()
	if err != nil || c.BaseVersion == s.work.Base {
		return err == nil && view.Hash() == gitobj.HashFrom(c.Tree), err
	}
	// The session has moved since, so the submission moves along.
	submittedOn, err := s.work.Version(c.BaseVersion)
	if err != nil {
		return false, err
	}
	moved, err := rebase.Trees(submittedOn, s.m.Store.Tree(s.Codebase, gitobj.HashFrom(c.Tree)), base, s.mergeRules(base))
	return err == nil && len(moved.Conflicted) == 0 && moved.Tree.Hash() == view.Hash(), err
}

// needsNewSubmission recognises a merge that was refused because its submission is out of date.
func needsNewSubmission(result Merged, err error) bool {
	code := policy.Code(fault.CodeOf(err))
	return code == policy.StaleEvidence || code == policy.NotReady && !result.stopped
}

// mergeUntested is merge, but a change that must wait for a person is verified first,
// so that nobody is asked to approve what would then fail.
func (m *Manager) mergeUntested(ctx context.Context, id string, req MergeRequest) (Merged, error) {
	result, stop := m.merge(ctx, id, req)
	stopped, isStop := errors.AsType[*oversight.Stopped](stop)
	if !isStop || !stopped.NeedsPerson() {
		return result, stop
	}
	verified := false
	err := m.with(id, reading, func(s *session) error {
		verified = s.changeset.GetEvidence().GetPassed()
		return nil
	})
	if verified || err != nil {
		return result, stop
	}
	var steps []verify.Step
	err = m.verify(ctx, id, "", func() {}, func(step verify.Step) { steps = append(steps, step) })
	if err != nil || len(failedSteps(steps)) > 0 {
		return Merged{Steps: steps}, err
	}
	return m.merge(ctx, id, req)
}

func failedSteps(steps []verify.Step) (names []string) {
	for _, step := range steps {
		if step.Blocks() {
			names = append(names, step.Name)
		}
	}
	return names
}

// FollowPlace tells where in the queue the session's changeset is, each time that this changes, until ctx ends.
func (m *Manager) FollowPlace(ctx context.Context, id string, tell func(schedule.Place)) {
	var codebase, changeset string
	err := m.with(id, reading, func(s *session) error {
		codebase, changeset = s.Codebase, s.Changeset
		return nil
	})
	if err != nil {
		return
	}
	var told schedule.Place
	for ctx.Err() == nil {
		status, _ := m.Queue.Status(ctx, codebase) // with no leader there is no place
		i := slices.IndexFunc(status.Entries, func(place schedule.Place) bool { return place.Changeset == changeset })
		if i >= 0 && (status.Entries[i].Stage != told.Stage || status.Entries[i].Reason != told.Reason) {
			told = status.Entries[i]
			tell(told)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
