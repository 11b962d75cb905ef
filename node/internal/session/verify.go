package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Verify runs the gates on the session's submission, merged onto the head, and
// records the evidence. With nothing to merge it checks the head and records
// nothing. started is called once the call is known to be valid.
//
// A session has one run at a time. A second call joins it if the tree is the same, and otherwise replaces it.
func (m *Manager) Verify(ctx context.Context, id, changeset string, started func(), each func(verify.Step)) error {
	var steps []verify.Step
	err := m.verify(ctx, id, changeset, started, func(step verify.Step) {
		steps = append(steps, step)
		each(step)
	})
	m.publishCall(id, Activity{Kind: ActivityVerify, Err: err, FailedSteps: failedSteps(steps)})
	return err
}

func (m *Manager) verify(ctx context.Context, id, changeset string, started func(), each func(verify.Step)) (err error) {
	var run *verification
	release := func() {}
	defer func() { release() }()
	err = m.with(id, writing, func(s *session) error {
		if err := s.checkChangeset(changeset); err != nil {
			return err
		}
		if err := s.requireSubmitted("Verify"); err != nil {
			return err
		}
		if err := s.refuseStopped(); err != nil {
			return err
		}
		subject, err := s.subject()
		if err != nil {
			return err
		}
		asked := question{baseVersion: subject.BaseVersion, tree: subject.Tree.Hash(), least: subject.Least}
		if s.awaitsMerge() {
			asked.submission = s.changeset.Submission
		}
		if subject.Backing, err = s.backing(subject); err != nil {
			return err
		}
		event, combined := s.event(feed.VerifyStarted, ""), rebase.JoinPlaces(s.work.Combined, s.combinesWithHead)
		s.verifying = s.verifying.joinOrReplace(ctx, asked, func(ctx context.Context, each func(verify.Step)) error {
			if asked.submission == 0 {
				_, err := m.runGates(ctx, subject, each)
				return err
			}
			return m.verifySubmission(ctx, id, subject, asked.submission, event, func(step verify.Step) {
				if step.Blocks() {
					step.Output = m.Queue.DescribeCombined(subject.Codebase, subject.BaseVersion, combined) + step.Output
				}
				each(step)
			})
		})
		run, release = s.verifying, s.hold()
		s.announce()
		return nil
	})
	if err != nil {
		return err
	}
	started()
	return run.follow(ctx, each)
}

func (m *Manager) verifySubmission(ctx context.Context, id string, subject gates.Subject, submission uint64, event feed.Event, each func(verify.Step)) error {
	m.Presence.Broadcast(event)
	evidence, err := m.runGates(ctx, subject, func(step verify.Step) {
		m.Presence.Broadcast(event.Next(feed.VerifyStep, fmt.Sprintf("%s:%s", step.Name, step.Status)))
		each(step)
	})
	if err != nil {
		return err
	}
	err = m.Log.Do(ctx, &record.Command{Codebase: subject.Codebase, Action: &record.Command_RecordEvidence{
		RecordEvidence: &record.RecordEvidence{ChangesetId: subject.Changeset, Submission: submission, Evidence: evidence},
	}})
	if err != nil || evidence.Passed {
		return err
	}
	// The failure may come from what has landed, so let the agent see that.
	return m.with(id, writing, func(s *session) error {
		_, err := s.sync(ctx)
		return err
	})
}

// runGates makes an error of a failure that is the nodes' own, so that it is never recorded.
func (m *Manager) runGates(ctx context.Context, subject gates.Subject, each func(verify.Step)) (*record.Evidence, error) {
	evidence, err := m.Gates.Run(ctx, subject, each)
	if evidence.GetUnavailable() {
		return nil, gates.NoNodeCan(evidence)
	}
	return evidence, err
}

// backing is what an operator has to do with the subject's change, by the token and the grants that hold now.
func (s *session) backing(subject gates.Subject) (oversight.Backing, error) {
	changes, err := subject.Base.Diff(subject.Tree)
	if err != nil || !slices.ContainsFunc(gitobj.Paths(changes), verify.DefinesGates) {
		return oversight.Unbacked, err
	}
	a, err := s.attempt()
	if err != nil {
		return oversight.Unbacked, err
	}
	a.Version, a.Changes, a.Content = subject.BaseVersion, changes, subject.Tree
	ruling, err := s.m.overseer().Judge(a, nil)
	return ruling.Backing, err
}

// requireSubmitted refuses to act on a submission that the session has moved on from.
func (s *session) requireSubmitted(call string) error {
	if s.work.HasConflicts() {
		return fault.New(fault.Precondition, "the session has open conflicts, which PreSubmitCheck lists: settle them and Submit before %s", call)
	}
	edited, err := s.unsubmitted()
	if edited && s.changeset.GetEvidence().GetPassed() {
		return oversight.Stop(policy.StaleEvidence, "the session has edits that were not submitted or verified", "Submit them, then Verify, then Merge")
	}
	if edited {
		return fault.Coded(fault.Precondition, policy.NotReady, "the session has edits that were not submitted: Submit them, then Verify, then Merge")
	}
	return err
}

// subject is what Verify runs on. Its trees are replicated, so they outlive the
// session's lock.
func (s *session) subject() (gates.Subject, error) {
	store := s.m.Store
	codebase, err := store.Codebase(s.Codebase)
	if err != nil {
		return gates.Subject{}, err
	}
	head := store.Head(codebase)
	subject := gates.Subject{Codebase: s.Codebase, Changeset: s.Changeset, BaseVersion: codebase.Version, Base: head, Tree: head}
	if subject.Least, err = s.leastProfile(); err != nil || !s.awaitsMerge() {
		return subject, err
	}
	base, err := store.VersionTree(s.Codebase, s.changeset.BaseVersion)
	if err != nil {
		return subject, err
	}
	ours := store.Tree(s.Codebase, gitobj.HashFrom(s.changeset.Tree))
	plan, err := rebase.NewPlan(s.m.Indexes, s.Codebase, base, ours, head, s.mergeRules(head))
	s.combinesWithHead = plan.Combined
	if subject.Tree = plan.Tree; !plan.Clean() {
		// A conflict is for Merge to report. Until then the change stands alone.
		subject.BaseVersion, subject.Base, subject.Tree = s.changeset.BaseVersion, base, ours
	}
	return subject, err
}

// Approve lets a submission go to Merge, which runs the gates that it has not
// passed yet. It returns the changeset's id.
func (m *Manager) Approve(ctx context.Context, id string) (changeset string, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		changeset = s.Changeset
		if err := s.requireSubmitted("Approve"); err != nil {
			return err
		}
		if err := s.overseeApprove(ctx); err != nil {
			return err
		}
		switch {
		case !s.awaitsMerge():
			return fault.New(fault.Precondition, "there is no submission to approve: Submit first")
		case s.changeset.State == state.Approved:
			return nil
		case s.changeset.State == state.Rejected:
			return landing.Ready(s.changeset)
		}
		return s.leaveGatesToQueue(ctx)
	})
	return changeset, err
}

func (s *session) leaveGatesToQueue(ctx context.Context) error {
	return s.do(ctx, &record.Command{Action: &record.Command_Approve{
		Approve: &record.Approve{ChangesetId: s.Changeset, Submission: s.changeset.Submission},
	}})
}
