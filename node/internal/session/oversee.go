package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// The checks here tell an agent early. The leader decides again at the landing.

func (m *Manager) overseer() oversight.Overseer {
	return oversight.Overseer{Store: m.Store, Log: m.Log}
}

// attempt describes the session under the head's policy, with no changes.
func (s *session) attempt() (oversight.Attempt, error) {
	rules, _, err := s.m.overseer().HeadRules(s.Codebase)
	return oversight.Attempt{
		Codebase:  s.Codebase,
		Changeset: s.Changeset,
		Agent:     s.Agent,
		Intent:    s.Intent,
		By:        s.Caller,
		Rules:     rules,
		Version:   s.work.Base,
		Reverts:   s.work.Reverts,
	}, err
}

// attemptAfter describes what some paths would be once an edit is committed.
func (s *session) attemptAfter(e *workspace.Edit, paths []string) (oversight.Attempt, error) {
	a, err := s.attempt()
	if err != nil {
		return a, err
	}
	a.Changes, a.Content, err = e.Changes(paths)
	return a, err
}

// stop escalates the stops that need a person. Every stop of a session's write,
// Submit, Approve and Merge passes here.
func (s *session) stop(ctx context.Context, a oversight.Attempt, action string, stops []policy.Stop) *oversight.Stopped {
	stopped := s.m.overseer().Escalate(ctx, a, action, stops)
	s.publish(Activity{Kind: ActivityStop, Stop: stops[0].Code, NeedsPerson: stopped.NeedsPerson()})
	return stopped
}

// overseeWrite refuses a write to work that is not ready. Any other stop is only
// a warning, so that the write is kept until Submit, when a person is asked.
func (s *session) overseeWrite(e *workspace.Edit) (warnings []Warning, err error) {
	// A write takes no context, and a proposal gives up by itself.
	ctx := context.Background()
	a, err := s.attemptAfter(e, e.Paths())
	if err != nil {
		return nil, err
	}
	notReady := func(stop policy.Stop) bool { return stop.Code == policy.NotReady }
	ruling, err := s.m.overseer().Judge(a, nil)
	if slices.ContainsFunc(ruling.Stops, notReady) {
		s.m.catchUp(ctx)
		ruling, err = s.m.overseer().Judge(a, nil)
	}
	if i := slices.IndexFunc(ruling.Stops, notReady); i >= 0 {
		a.Changes = nil
		return nil, s.stop(ctx, a, "FileWrite", ruling.Stops[i:i+1])
	}
	for _, stop := range ruling.Stops {
		warning := Warning{Symbol: merge.EntireFile, Agent: "policy", Message: stop.String() + ". The write is kept, and Submit will stop on it"}
		if len(stop.Paths) > 0 {
			warning.Path = stop.Paths[0]
		}
		warnings = append(warnings, warning)
	}
	return warnings, err
}

// overseeChanges judges a Submit's own changes before they are applied, since a
// rejected Submit applies none. Those of a Land that can be held are applied.
func (s *session) overseeChanges(ctx context.Context, e *workspace.Edit, land *MergeRequest) error {
	paths := append(e.Paths(), s.work.Modified()...)
	if err := s.admitEdit(e, paths); err != nil {
		return err
	}
	a, err := s.attemptAfter(e, paths)
	if err != nil {
		return err
	}
	if err := oversight.Screen(a, s.m.isSession); err != nil {
		return err
	}
	// The merge is spared where nothing is stopped: the submission makes it anyway.
	if ruling, err := s.m.overseer().Judge(a, nil); err != nil || len(ruling.Stops) == 0 {
		return err
	}
	_, err = s.judgeSubmit(ctx, s.onHead(a), land)
	return err
}

// onHead gives an attempt from the session's version as what it would do to the head, since that is what
// a person must see. One that does not merge stays as it is.
func (s *session) onHead(a oversight.Attempt) oversight.Attempt {
	puts := make([]gitobj.Put, len(a.Changes))
	for i, c := range a.Changes {
		puts[i] = gitobj.Put{Path: c.Path, Entry: c.After}
	}
	h, headErr := s.head()
	ours, err := a.Content.With(puts)
	if headErr != nil || err != nil || h.Version == a.Version {
		return a
	}
	merged, err := rebase.Trees(a.Content, ours, h.Tree, h.Rules)
	if err != nil || len(merged.Conflicted) > 0 {
		return a
	}
	if changes, err := h.Tree.Diff(merged.Tree); err == nil {
		a.Version, a.Changes, a.Content = h.Version, changes, merged.Tree
	}
	return a
}

// admitSubmit checks what would be replicated, and returns what it would do to the head.
func (s *session) admitSubmit(h workspace.Head, plan rebase.Plan) (oversight.Attempt, error) {
	a, err := s.attempt()
	if err != nil {
		return a, err
	}
	base, view, err := s.work.Trees()
	if err != nil {
		return a, err
	}
	a.Content = view
	if a.Changes, err = base.Diff(view); err != nil {
		return a, err
	}
	if err := s.admitPlan(base, view, a.Changes, plan); err != nil {
		return a, err
	}
	if err := oversight.Screen(a, s.m.isSession); err != nil {
		return a, err
	}
	a.Version, a.Changes, a.Content = h.Version, plan.Changes, s.work.WithBlobs(plan.Tree)
	return a, oversight.KeepsPolicyReadable(plan.Changes, plan.Tree)
}

// judgeSubmit returns the stops for which a Land's change is to be held. Any others are the error.
func (s *session) judgeSubmit(ctx context.Context, a oversight.Attempt, land *MergeRequest) ([]policy.Stop, error) {
	ruling, err := s.m.overseer().Judge(a, nil)
	if err != nil || len(ruling.Stops) == 0 {
		return nil, err
	}
	if holdable, err := s.canHold(a, ruling.Stops, land); holdable || err != nil {
		return ruling.Stops, err
	}
	return nil, s.stop(ctx, a, "Submit", ruling.Stops)
}

// rejectionsOf gives a stop, or the refusal of a file, the form of Submit's answer.
func rejectionsOf(err error) []Rejection {
	if refusal, ok := errors.AsType[*attributes.Refusal](err); ok {
		return []Rejection{{Message: refusal.Error(), Path: refusal.Path}}
	}
	stopped, ok := errors.AsType[*oversight.Stopped](err)
	if !ok {
		return nil
	}
	rejections := make([]Rejection, len(stopped.Stops))
	for i, stop := range stopped.Stops {
		if rejections[i].Message = stopped.Message(i); len(stop.Paths) > 0 {
			rejections[i].Path = stop.Paths[0]
		}
	}
	return rejections
}

// escalateLanding files the stops that the leader found. Other errors pass. land is nil unless the call was Land.
func (m *Manager) escalateLanding(ctx context.Context, id string, mergeErr error, land *MergeRequest) error {
	stopped, ok := errors.AsType[*oversight.Stopped](mergeErr)
	if !ok {
		return mergeErr
	}
	return m.with(id, writing, func(s *session) error {
		submitted, err := m.Submission(s.Codebase, s.Changeset)
		if err != nil {
			return stopped
		}
		return s.stopSubmitted(ctx, submitted.Attempt, "Merge", stopped.Stops, land)
	})
}

// overseeForEarlierLeader makes the landing's decision here too, while the leader may be of the first release, whose grants are for any content.
func (s *session) overseeForEarlierLeader(ctx context.Context) error {
	version, versionErr := s.m.Store.ClusterVersion()
	if versionErr != nil || version > state.FirstClusterVersion {
		return versionErr
	}
	s.m.catchUp(ctx)
	// The leader stops what has no grant, and tells of a submission that has landed or conflicts.
	if mandate, err := s.m.Store.Mandate(s.Codebase, s.Changeset); len(mandate.GetEscalations()) == 0 {
		return err
	}
	submitted, err := s.m.Submission(s.Codebase, s.Changeset)
	if fault.KindOf(err) == fault.Precondition || submitted.Conflicts {
		return nil
	} else if err != nil {
		return err
	}
	submitted.By = s.Caller
	ruling, err := s.m.overseer().Judge(submitted.Attempt, submitted.Record)
	return cmp.Or(err, ruling.Err())
}

// overseeApprove keeps an author from approving what needs a reviewer.
func (s *session) overseeApprove(ctx context.Context) error {
	if !s.awaitsMerge() || s.changeset.State == state.Rejected {
		return nil
	}
	submitted, err := s.m.Submission(s.Codebase, s.Changeset)
	if err != nil {
		return err
	}
	stops, err := s.m.overseer().ApprovalStops(submitted)
	if err != nil || len(stops) == 0 {
		return err
	}
	return s.stop(ctx, submitted.Attempt, "Approve", stops)
}

// ApproveAs is a reviewer's approval of a session's submission, if it needs one.
// dkod's Approve has no receipt: the session names the submission.
func (m *Manager) ApproveAs(ctx context.Context, id string, by Caller, note string) error {
	m.catchUp(ctx)
	return m.with(id, writing, func(s *session) error {
		if err := s.requireSubmitted("Approve"); err != nil || !s.awaitsMerge() || by.Identity == s.Caller.Identity {
			return err
		}
		submitted, err := m.Submission(s.Codebase, s.Changeset)
		if err != nil {
			return err
		}
		if stops, err := m.overseer().ApprovalStops(submitted); err != nil || len(stops) == 0 {
			return err
		}
		_, err = m.overseer().Approve(ctx, by, submitted, submitted.Receipt, note)
		return err
	})
}

// NoteOverride puts on record why an agent overrode its own review.
func (m *Manager) NoteOverride(ctx context.Context, id, reason string) error {
	return m.with(id, writing, func(s *session) error { return s.note(ctx, "overrode", reason) })
}

func (s *session) noteResolved(ctx context.Context, conflicts []workspace.Conflict, side rebase.Side) error {
	choices := map[rebase.Side]string{rebase.Ours: "kept its own side of ", rebase.Theirs: "kept the other side of ", rebase.Manual: "rewrote "}
	names := make([]string, len(conflicts))
	for i, c := range conflicts {
		names[i] = c.ID() + " against " + c.Agent
	}
	return s.note(ctx, "resolved", choices[side]+policy.List(names))
}

func (s *session) note(ctx context.Context, action, detail string) error {
	entry := &record.AuditEntry{Action: action, Identity: s.Caller.Identity, Agent: s.Agent, ChangesetId: s.Changeset, Detail: detail}
	return s.m.overseer().Note(ctx, s.Codebase, &record.Note{Entry: entry})
}

// leastProfile is what the selected work asks of Verify.
func (s *session) leastProfile() (policy.Profile, error) {
	work, err := s.m.overseer().SelectedWork(s.Codebase, s.Changeset)
	return work.EvidenceProfile, err
}

// endMandate is best effort: a session that submitted nothing closes without a quorum.
func (s *session) endMandate(ctx context.Context) {
	if err := s.m.overseer().EndMandate(ctx, s.Codebase, s.Changeset); err != nil {
		s.m.Logger.Warn("a closed session's escalations stay open", "changeset", s.Changeset, "error", err)
	}
}

func (m *Manager) isSession(id string) bool {
	hash := hashOf(id)
	return m.Holds(hash[:])
}

// screen refuses a secret in texts that others will see.
func (m *Manager) screen(what string, texts ...string) error {
	for _, text := range texts {
		if oversight.FindSessionID([]byte(text), m.isSession) >= 0 {
			return oversight.Stop(policy.CredentialFound, "the "+what+" holds a session's id", "remove it")
		}
		if err := oversight.ScreenText(what, text); err != nil {
			return err
		}
	}
	return nil
}

func (sub Submission) texts() []string {
	texts := []string{sub.Intent}
	for _, c := range sub.Changes {
		texts = append(texts, c.Rationale)
	}
	return texts
}
