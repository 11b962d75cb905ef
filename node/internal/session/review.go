package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/review"
)

// The tiers of review: the one that the node computes, and the one that clients record.
const (
	LocalTier = "local"
	DeepTier  = "deep"
)

// LocalReview is the node's own review of one submission. It follows from the
// submission's trees and the head, so it is never stored.
type LocalReview struct {
	ID        uuid.UUID
	Submitted time.Time
	Report    review.Report
}

// Reviews are those of a changeset's latest submission.
type Reviews struct {
	// Recorded has the newest first.
	Recorded []*record.Review
	// Local is nil before the first Submit.
	Local *LocalReview
}

// Reviews returns the reviews of a changeset of the session's codebase; of its own if changeset is empty.
func (m *Manager) Reviews(ctx context.Context, id, changeset string) (result Reviews, err error) {
	m.catchUp(ctx)
	err = m.with(id, reading, func(s *session) error {
		c, err := s.reviewed(changeset)
		if err != nil || c == nil {
			return err
		}
		if result.Recorded, err = m.Store.Reviews(s.Codebase, c); err != nil {
			return err
		}
		combined, err := s.combinedIn(ctx, c)
		if err != nil {
			return err
		}
		result.Local, err = s.localReview(c, combined)
		return err
	})
	return result, err
}

// reviewed finds a changeset by its id. It is nil for the session's own before the first Submit.
func (s *session) reviewed(id string) (*record.Changeset, error) {
	if id = cmp.Or(id, s.Changeset); id == s.Changeset {
		return s.m.Store.Changeset(s.Codebase, id)
	}
	var c *record.Changeset
	var err error
	if uuid.Validate(id) == nil {
		c, err = s.m.Store.Changeset(s.Codebase, id)
	}
	if err == nil && c == nil {
		err = fault.New(fault.NotFound, "this codebase has no submitted changeset %.80q: this session's is %s", id, s.Changeset)
	}
	return c, err
}

// reviewSubmitted reviews what the session has just submitted. The submission
// is kept already, so a failure here must not fail the call.
func (s *session) reviewSubmitted() *LocalReview {
	var local *LocalReview
	c, err := s.reviewed("")
	if err == nil && c != nil {
		local, err = s.localReview(c, rebase.JoinPlaces(s.work.Combined, s.combinesWithHead))
	}
	if err != nil {
		s.m.Logger.Warn("cannot review a submission", "changeset", s.Changeset, "error", err)
	}
	return local
}

// combinedIn lists the symbols in which a submission was merged with other changes, or would be on the head.
func (s *session) combinedIn(ctx context.Context, c *record.Changeset) ([]rebase.Place, error) {
	store := s.m.Store
	if c.State == state.Merged {
		version, err := store.Version(s.Codebase, c.LandedVersion)
		if err != nil {
			return nil, err
		}
		commit, err := store.EmptyTree(s.Codebase).Object(gitobj.HashFrom(version.Commit))
		return rebase.CombinedIn(commit.Data), err
	}
	h, headErr := s.head()
	base, baseErr := store.VersionTree(s.Codebase, c.BaseVersion)
	if err := errors.Join(headErr, baseErr); err != nil {
		return nil, err
	}
	result, err := rebase.Trees(base, store.Tree(s.Codebase, gitobj.HashFrom(c.Tree)), h.Tree, h.Rules.Until(ctx))
	if c.Id != s.Changeset {
		return result.Combined, err
	}
	return rebase.JoinPlaces(s.work.Combined, result.Combined), err
}

func (s *session) localReview(c *record.Changeset, combined []rebase.Place) (*LocalReview, error) {
	base, err := s.m.Store.VersionTree(s.Codebase, c.BaseVersion)
	if err != nil {
		return nil, err
	}
	tree := s.m.Store.Tree(s.Codebase, gitobj.HashFrom(c.Tree))
	changes, diffErr := base.Diff(tree)
	before, beforeErr := s.m.Indexes.Graph(s.Codebase, base)
	after, afterErr := s.m.Indexes.GraphFrom(s.Codebase, base, tree)
	if err := errors.Join(diffErr, beforeErr, afterErr); err != nil {
		return nil, err
	}
	isText := map[gitobj.Hash]bool{} // not a submodule's commit or a link's target
	for _, change := range changes {
		for _, e := range []gitobj.Entry{change.Before, change.After} {
			isText[e.Hash] = isText[e.Hash] || e.Mode.IsRegular()
		}
	}
	shared := map[string][]string{}
	for _, place := range combined {
		shared[place.Path] = append(shared[place.Path], place.Symbol)
	}
	report, err := review.Local(review.Change{
		Before: before, After: after, Paths: gitobj.Paths(changes), Shared: shared,
		Content: func(f graph.File) ([]byte, error) {
			if !isText[f.Blob] {
				return nil, nil
			}
			return tree.Blob(f.Blob)
		},
	})
	if err != nil {
		return nil, err
	}
	id := uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "review %s %d", c.Id, c.Submission))
	return &LocalReview{id, time.UnixMilli(c.SubmittedAt), report}, nil
}

// RecordReview stores a client's review of a changeset's latest submission, and returns its id.
func (m *Manager) RecordReview(ctx context.Context, id, changeset string, r *record.Review) (string, error) {
	r.Id, r.Tier = uuid.NewString(), cmp.Or(r.Tier, DeepTier)
	for _, f := range r.Findings {
		f.Id = cmp.Or(f.Id, uuid.NewString())
	}
	if err := checkReview(r); err != nil {
		return "", err
	}
	if err := m.screen("review", r.String()); err != nil {
		return "", err
	}
	m.catchUp(ctx)
	return r.Id, m.with(id, writing, func(s *session) error {
		c, err := s.reviewed(changeset)
		if err != nil {
			return err
		}
		if c == nil {
			return fault.New(fault.Precondition, "changeset %s has no submission to review: Submit first", s.Changeset)
		}
		r.Agent, r.Identity = s.Agent, s.Caller.Identity
		return s.do(ctx, &record.Command{Action: &record.Command_RecordReview{
			RecordReview: &record.RecordReview{ChangesetId: c.Id, Submission: c.Submission, Review: r},
		}})
	})
}

func checkReview(r *record.Review) error {
	switch size := proto.Size(r); {
	case r.Tier != DeepTier:
		return fault.New(fault.Invalid, "a recorded review has the tier %q, not %.40q: the node makes the %s one itself", DeepTier, r.Tier, LocalTier)
	case r.Score != nil && (*r.Score < 1 || *r.Score > 5):
		return fault.New(fault.Invalid, "the score is %d: give 1 to 5, or leave it unset if the review failed", *r.Score)
	case size > state.MaxReviewSize:
		return fault.New(fault.Limit, "the review is %d bytes long, and the limit is %d: keep its most severe findings", size, state.MaxReviewSize)
	}
	return nil
}
