package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Limits on text that is replicated, in bytes.
const (
	maxAgentName = 200
	maxIntent    = 8 << 10
	// MaxMessage is for a commit's message.
	MaxMessage = 64 << 10
)

// Submission is a call of Submit.
type Submission struct {
	// Changeset, if set, must be the session's.
	Changeset string
	Intent    string
	// Changes are applied first, on top of what was written.
	Changes []workspace.Change
	// Tree, unless zero, is the only one that may be submitted.
	Tree gitobj.Hash

	// land is set for a call of Land.
	land *MergeRequest
}

// Submitted is the outcome of Submit: accepted, unless it holds rejections or
// conflicts.
type Submitted struct {
	Changeset   string
	HeadVersion uint64
	Rejections  []Rejection
	Conflicts   []workspace.Conflict
	// Review is the local review of an accepted submission.
	Review *LocalReview

	// Held says that the rejections are stops, and that the change lands by itself once they are granted.
	Held bool

	landed bool // the submission that was kept has landed already
}

// Rejection is why a submission was turned down with nothing applied.
type Rejection struct {
	Message, Path, SymbolID string
}

// Submit replicates the session's edits as its changeset's next submission.
func (m *Manager) Submit(ctx context.Context, id string, sub Submission) (Submitted, error) {
	m.catchUp(ctx)
	return m.submit(ctx, id, sub, toVerify)
}

// purpose is what a submission is made for.
type purpose int

const (
	toVerify purpose = iota
	// toLand leaves the gates to the queue, and keeps the latest submission if that has the same edits.
	toLand
	toLandAnew
)

func (m *Manager) submit(ctx context.Context, id string, sub Submission, made purpose) (result Submitted, err error) {
	var refused error
	defer func() {
		m.publishCall(id, Activity{Kind: ActivitySubmit, Err: err, Rejected: len(result.Rejections) > 0, Refused: refused, Conflicts: result.Conflicts})
	}()
	if err := checkText("intent", sub.Intent, maxIntent); err != nil {
		return result, err
	}
	err = m.with(id, writing, func(s *session) error {
		result.Changeset = s.Changeset
		if err := s.checkChangeset(sub.Changeset); err != nil {
			return err
		}
		if err := m.screen("intent or a rationale", sub.texts()...); err != nil {
			return err
		}
		if result.Rejections, err = s.applyChanges(ctx, sub); err != nil || len(result.Rejections) > 0 {
			return err
		}
		if made == toLand {
			kept, err := s.keepSubmission(ctx)
			if kept && err == nil {
				err = s.overseeKept(ctx, sub.land)
			}
			if kept || err != nil {
				result.landed = !s.awaitsMerge()
				return err
			}
		}
		if len(s.work.Modified()) == 0 && s.takesNoEmptySubmission(made) {
			result.Rejections = []Rejection{{Message: "No changes to submit"}}
			if err := s.requireTree(sub.Tree); err != nil {
				return err
			}
			return s.withdrawHold(ctx)
		}
		sub.Intent = cmp.Or(sub.Intent, s.Intent)
		result.HeadVersion, result.Conflicts, err = s.submit(ctx, sub, made != toVerify)
		if err == nil && len(result.Conflicts) == 0 && made == toVerify {
			result.Review = s.reviewSubmitted()
		}
		return err
	})
	if rejections := rejectionsOf(err); rejections != nil {
		refused = err
		stopped, isStop := errors.AsType[*oversight.Stopped](err)
		return Submitted{Changeset: result.Changeset, Rejections: rejections, Held: isStop && stopped.Held}, nil
	}
	return result, err
}

// takesNoEmptySubmission is false where one would replace an accepted submission, or carry writes that changed nothing.
func (s *session) takesNoEmptySubmission(made purpose) bool {
	if s.awaitsMerge() {
		return s.changeset.Stopped || s.changeset.Hold != nil
	}
	return made != toVerify || s.WrittenFor <= s.changeset.GetSubmission()
}

func checkText(what, text string, limit int) error {
	if len(text) > limit {
		return fault.New(fault.Invalid, "the %s is %d bytes long, and the limit is %d: shorten it", what, len(text), limit)
	}
	return nil
}

func (s *session) checkChangeset(id string) error {
	if id != "" && id != s.Changeset {
		return fault.New(fault.NotFound, "this session has no changeset %.80q: its changeset is %s", id, s.Changeset)
	}
	return nil
}

func (s *session) awaitsMerge() bool { return s.changeset != nil && s.changeset.State != state.Merged }

// applyChanges applies all of a submission's changes, or says why not.
func (s *session) applyChanges(ctx context.Context, sub Submission) ([]Rejection, error) {
	const enough = 50
	if len(sub.Changes) == 0 {
		return nil, nil
	}
	e, err := s.work.Begin()
	if err != nil {
		return nil, err
	}
	writes := make([]workspace.Write, len(sub.Changes))
	for i, c := range sub.Changes {
		writes[i] = workspace.Write{Path: c.Path, Content: []byte(c.Source)}
	}
	if err := s.lookAhead(e, writes); err != nil {
		return nil, err
	}
	var rejections []Rejection
	reject := func(c workspace.Change, err error) error {
		if err == nil || fault.KindOf(err) == fault.Internal {
			return err
		}
		rejections = append(rejections, Rejection{err.Error(), c.Path, c.SymbolID})
		return nil
	}
	for _, c := range sub.Changes {
		if err := reject(c, e.Change(c)); err != nil || len(rejections) == enough {
			return rejections, err
		}
	}
	if len(rejections) == 0 {
		err = reject(workspace.Change{}, e.CheckRationales())
	}
	if len(rejections) == 0 && err == nil {
		err = s.overseeChanges(ctx, e, sub.land)
	}
	if len(rejections) == 0 && err == nil {
		err = reject(workspace.Change{}, s.commit(e))
	}
	return rejections, err
}

// submit replicates the session's edits, unless they conflict with the head. It
// returns the head's version.
func (s *session) submit(ctx context.Context, sub Submission, gatesAtMerge bool) (uint64, []workspace.Conflict, error) {
	for {
		if err := s.followPurges(); err != nil || s.deleted {
			return 0, nil, cmp.Or(err, errUnknownSession)
		}
		// A landing of ours may have been waiting for conflicts to be settled.
		if err := s.reconcile(); err != nil {
			return 0, nil, err
		}
		s.SubmitIntent = sub.Intent
		if s.work.HasConflicts() {
			conflicts, err := s.tellConflicts()
			return s.work.Base, conflicts, err
		}
		h, plan, err := s.plan(ctx)
		if err != nil {
			return 0, nil, err
		}
		if !plan.Clean() {
			conflicts, err := s.follow(h, plan)
			return h.Version, conflicts, err
		}
		s.combinesWithHead = plan.Combined
		converted, err := s.normalizeAgain(plan)
		if err != nil {
			return 0, nil, err
		}
		if converted {
			continue
		}
		if err := s.requireTree(sub.Tree); err != nil {
			return 0, nil, err
		}
		a, err := s.admitSubmit(h, plan)
		if err != nil {
			return 0, nil, err
		}
		stops, err := s.judgeSubmit(ctx, a, sub.land)
		if err != nil {
			return 0, nil, err
		}
		a.Submission = s.changeset.GetSubmission() + 1
		err = s.replicate(ctx, sub.Intent, gatesAtMerge, len(stops) > 0)
		if err == nil && len(stops) > 0 {
			return 0, nil, s.stopSubmitted(ctx, a, "Submit", stops, sub.land)
		}
		// Stale means that an earlier call, given up on, went through meanwhile, or that content was deleted.
		if !state.Refused(err, record.Refusal_REFUSAL_STALE) {
			return h.Version, nil, err
		}
	}
}

func (s *session) requireTree(only gitobj.Hash) error {
	_, view, err := s.work.Trees()
	if err != nil || only == (gitobj.Hash{}) || view.Hash() == only {
		return err
	}
	return fault.Coded(fault.Precondition, "other_tree", "the session has moved on from the tree %s: look at its edits again", only)
}

func (s *session) replicate(ctx context.Context, intent string, gatesAtMerge, stopped bool) error {
	if err := s.checkQuota(0); err != nil {
		return err
	}
	if err := s.claimChangeset(ctx); err != nil {
		return err
	}
	upload := s.m.Store.NewUpload(s.m.Log, s.Codebase)
	// Apply refuses an upload that began before a purge. This is for trees that were read before one.
	if s.m.Store.Purges(s.Codebase) > s.Purges {
		return &state.Refusal{Reason: record.Refusal_REFUSAL_STALE}
	}
	base, view, err := s.work.Trees()
	if err != nil {
		return err
	}
	changes, err := base.Diff(view)
	if err != nil {
		return err
	}
	if err := upload.AddTree(ctx, base, view); err != nil {
		return err
	}
	parts, err := upload.Finish(ctx)
	if err != nil {
		return err
	}
	tree, number := view.Hash(), s.changeset.GetSubmission()+1
	err = upload.Do(ctx, &record.Command{Action: &record.Command_Submit{Submit: &record.Submit{
		Parts: parts,
		Edits: state.EditRecords(changes),
		Changeset: &record.Changeset{
			Id:            s.Changeset,
			Submission:    number,
			Owner:         s.Owner,
			Identity:      s.Caller.Identity,
			Agent:         s.Agent,
			SessionAlias:  s.Alias,
			Intent:        intent,
			BaseVersion:   s.work.Base,
			OriginVersion: s.work.Origin,
			LandedVersion: s.work.Landed,
			Tree:          tree[:],
			Symbols:       s.work.SymbolRecords(),
			GatesAtMerge:  gatesAtMerge,
			Reverts:       s.work.Reverts,
			Uploaded:      upload.Bytes(),
			Stopped:       stopped,
		},
	}}})
	if err != nil {
		return err
	}
	s.discardSubmission()
	if s.WrittenFor <= number {
		return nil
	}
	// The changeset was closed on another node and then freed, so its numbers have begun again.
	return s.editHeader(func(h *header) { h.WrittenFor = number })
}

// do commits a command of the session's codebase.
func (s *session) do(ctx context.Context, command *record.Command) error {
	command.Codebase = s.Codebase
	return s.m.Log.Do(ctx, command)
}

// claimChangeset tells the cluster of a resume on this node, if it has not heard.
func (s *session) claimChangeset(ctx context.Context) error {
	if s.changeset == nil || bytes.Equal(s.changeset.Owner, s.Owner) {
		return nil
	}
	return s.do(ctx, &record.Command{Action: &record.Command_Reassign{
		Reassign: &record.Reassign{ChangesetId: s.Changeset, FromOwner: s.changeset.Owner, ToOwner: s.Owner, SealedId: s.Resumed[len(s.Resumed)-1].Next},
	}})
}
