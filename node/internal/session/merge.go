package session

import (
	"context"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// MergeRequest is a call of Merge. Every field is optional.
type MergeRequest struct {
	Changeset, Message, AuthorName, AuthorEmail string
	// Pushed is set for edits that came by git push.
	Pushed landing.Pushed
	// Combined lists the symbols in which the edits were merged with others' before the session got them.
	Combined []rebase.Place
}

// Merged is the outcome of Merge: a version, or conflicts.
type Merged struct {
	Changeset string
	Agent     string
	Version   *record.Version
	Conflicts []workspace.Conflict
	// Steps and Rivals are as in the queue's outcome.
	Steps  []verify.Step
	Rivals string

	stopped bool // by the leader, under the policy
}

func (m *Manager) checkMergeRequest(req MergeRequest) error {
	return errors.Join(
		checkText("commit message", req.Message, MaxMessage),
		checkText("author's name", req.AuthorName, maxAgentName),
		checkText("author's email", req.AuthorEmail, maxAgentName),
		m.screen("commit message or author", req.Message, req.AuthorName, req.AuthorEmail))
}

// Merge lands the session's submission. Asked again, it gives the same version.
func (m *Manager) Merge(ctx context.Context, id string, req MergeRequest) (result Merged, err error) {
	if err = m.checkMergeRequest(req); err == nil {
		result, err = m.merge(ctx, id, req)
	}
	return result, m.reportMerge(ctx, id, result, err, nil)
}

// reportMerge tells people of the leader's stops, and the observer of the outcome.
func (m *Manager) reportMerge(ctx context.Context, id string, result Merged, err error, land *MergeRequest) error {
	if result.stopped {
		err = m.escalateLanding(ctx, id, err, land)
	}
	m.publishCall(id, Activity{Kind: ActivityMerge, Err: err, Conflicts: result.Conflicts})
	return err
}

func (m *Manager) merge(ctx context.Context, id string, req MergeRequest) (result Merged, err error) {
	// A second round is needed only if a conflict that the leader saw has gone
	// by the time that this node looks.
	const rounds = 5
	for round := 0; err == nil && result.Version == nil && len(result.Conflicts) == 0; round++ {
		if round == rounds {
			return result, fault.New(fault.Precondition, "the leader finds a conflict that this node does not: run the same version of agentmesh on both, then Merge again")
		}
		var request *landing.Request
		var release func()
		err = m.with(id, writing, func(s *session) (err error) {
			result = Merged{Changeset: s.Changeset, Agent: s.Agent}
			if request, err = s.prepareMerge(ctx, req, &result); request != nil {
				release = s.hold()
			}
			return err
		})
		if request != nil {
			// The session stays usable while the queue runs the gates.
			outcome, mergeErr := m.Queue.Merge(ctx, *request)
			release()
			result.Steps, result.Rivals = outcome.Steps, outcome.Rivals
			_, result.stopped = errors.AsType[*oversight.Stopped](mergeErr)
			err = m.concludeMerge(id, *request, outcome, mergeErr, &result)
		}
	}
	return result, err
}

// prepareMerge returns what to ask of the leader, or fills in the result.
func (s *session) prepareMerge(ctx context.Context, req MergeRequest, result *Merged) (_ *landing.Request, err error) {
	if err := s.checkChangeset(req.Changeset); err != nil {
		return nil, err
	}
	if s.work.HasConflicts() {
		result.Conflicts, err = s.tellConflicts()
		return nil, err
	}
	if err := s.requireSubmitted("Merge"); err != nil {
		return nil, err
	}
	c := s.changeset
	switch {
	case c == nil:
		return nil, fault.Coded(fault.Precondition, policy.NotReady, "nothing was submitted: Submit, then Verify, then Merge")
	case c.State == state.Merged:
		s.show(resting)
		result.Version, err = s.m.Store.Version(s.Codebase, c.LandedVersion)
		return nil, err
	}
	if err := errors.Join(landing.Ready(c), s.claimChangeset(ctx)); err != nil {
		return nil, err
	}
	if err := s.overseeForEarlierLeader(ctx); err != nil {
		_, result.stopped = errors.AsType[*oversight.Stopped](err)
		return nil, err
	}
	return s.landingRequest(req), nil
}

func (s *session) landingRequest(req MergeRequest) *landing.Request {
	c := s.changeset
	return &landing.Request{
		Codebase:    s.Codebase,
		Changeset:   s.Changeset,
		Submission:  c.Submission,
		By:          s.Caller,
		Message:     req.Message,
		AuthorName:  req.AuthorName,
		AuthorEmail: req.AuthorEmail,
		Pushed:      req.Pushed,
		Combined:    rebase.JoinPlaces(s.work.Combined, req.Combined),
		Parses:      !c.Evidence.GetPassed() && s.submissionParses(),
	}
}

// submissionParses reports that no file of the submission has a syntax error. In doubt, the leader looks for itself.
func (s *session) submissionParses() bool {
	base, err := s.m.Store.VersionTree(s.Codebase, s.changeset.BaseVersion)
	if err != nil {
		return false
	}
	submitted := s.work.WithBlobs(s.m.Store.Tree(s.Codebase, gitobj.HashFrom(s.changeset.Tree)))
	changes, err := base.Diff(submitted)
	return err == nil && !slices.ContainsFunc(changes, func(c gitobj.Change) bool {
		if !c.After.Mode.IsRegular() {
			return false
		}
		content, err := submitted.Blob(c.After.Hash)
		return err != nil || syntax.Check(c.Path, content) != nil
	})
}

func (m *Manager) concludeMerge(id string, request landing.Request, outcome landing.Outcome, mergeErr error, result *Merged) (err error) {
	if outcome.Version != 0 {
		// It has landed, whatever became of the session meanwhile.
		err := m.with(id, writing, func(s *session) error {
			if len(s.work.Modified()) == 0 {
				s.show(resting)
			}
			return nil
		})
		if err != nil && fault.KindOf(err) == fault.Internal {
			m.Logger.Error("cannot move a session to the head", "changeset", request.Changeset, "error", err)
		}
		result.Version, err = m.Store.Version(request.Codebase, outcome.Version)
		return err
	}
	if mergeErr != nil && fault.KindOf(mergeErr) != fault.Precondition {
		return mergeErr
	}
	err = m.with(id, writing, func(s *session) (err error) {
		if mergeErr != nil && s.changeset.GetState() != state.Rejected {
			return nil
		}
		if result.Conflicts, err = s.sync(context.Background()); err != nil || mergeErr != nil || len(result.Conflicts) > 0 {
			return err
		}
		return s.refuseIfBehind()
	})
	return errors.Join(mergeErr, err)
}

// refuseIfBehind covers a submission that conflicts with the head although
// the session, having moved there step by step, does not.
func (s *session) refuseIfBehind() error {
	subject, err := s.subject()
	if err != nil || subject.BaseVersion >= s.work.Base {
		return err
	}
	return fault.Coded(fault.Precondition, policy.NotReady, "the session has moved to %s since its submission: Submit and Verify again", state.VersionName(s.work.Base))
}
