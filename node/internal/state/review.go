package state

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// EventReviewed is the type of the event for a recorded review.
const EventReviewed = "changeset.review.completed"

// MaxReviewSize bounds one recorded review, in bytes.
const MaxReviewSize = 256 << 10

// A submission keeps its newest reviews, up to these bounds.
const (
	keptReviews     = 20
	keptReviewBytes = 2 * MaxReviewSize
)

func (s space) reviews(changeset string) string { return s.tagged(reviewTag, changeset) }

// Reviews returns those recorded for a changeset's latest submission, newest first.
func (s *Store) Reviews(codebase string, changeset *record.Changeset) ([]*record.Review, error) {
	return reviewsOf(s, spaceOf(codebase), changeset)
}

func reviewsOf(from getter, in space, changeset *record.Changeset) ([]*record.Review, error) {
	held, err := load[record.Reviews](from, in.reviews(changeset.Id))
	if held.GetSubmission() != changeset.Submission {
		return nil, err
	}
	return held.GetReviews(), err
}

func (a *applier) recordReview(c *record.RecordReview) error {
	changeset, err := a.changeset(c.GetChangesetId())
	if err != nil {
		return err
	}
	review := c.GetReview()
	switch {
	case review == nil:
		return refuse(record.Refusal_REFUSAL_INVALID, "the review is empty")
	case changeset.State == Closed || changeset.Submission != c.GetSubmission():
		return refuse(record.Refusal_REFUSAL_STALE, "changeset %s was closed or submitted again meanwhile: review what it holds now", changeset.Id)
	}
	reviews, err := reviewsOf(a, a.space, changeset)
	if err != nil || slices.ContainsFunc(reviews, func(held *record.Review) bool { return held.Id == review.Id }) {
		return err
	}
	review.Time = a.command.Time
	kept := &record.Reviews{Submission: changeset.Submission, Reviews: append([]*record.Review{review}, reviews...)}
	for len(kept.Reviews) > keptReviews || len(kept.Reviews) > 1 && proto.Size(kept) > keptReviewBytes {
		kept.Reviews = kept.Reviews[:len(kept.Reviews)-1]
	}
	if err := a.put(a.space.reviews(changeset.Id), kept); err != nil {
		return err
	}
	details := review.Tier + " review"
	if review.Score != nil {
		details += ", score " + strconv.Itoa(int(*review.Score))
	}
	return a.putChangeset(changeset, &record.Event{Type: EventReviewed, Details: details})
}
