package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func TestReview(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{
		policyPath:     structural,
		"go.mod":       "module example.com/sums\n",
		"sums.go":      "package sums\n\nfunc Add(a, b int) int { return a + b }\n",
		"sums_test.go": "package sums\n\nfunc TestAdd() { Add(1, 2) }\n",
	}))
	author, reviewer := node.agent("author"), node.agent("reviewer")
	changeset := author.Info.ChangesetId
	reviews := func(a agent, changeset string) []*dkodv1.ReviewResultProto {
		t.Helper()
		found, err := a.Reviews(t.Context(), changeset)
		check(t, err)
		return found
	}
	record := func(req *dkodv1.RecordReviewRequest) (string, error) {
		req.ChangesetId = changeset
		return reviewer.RecordReview(t.Context(), req)
	}

	if found := reviews(author, ""); len(found) > 0 {
		t.Errorf("a draft has reviews: %v", found)
	}
	_, err := author.RecordReview(t.Context(), &dkodv1.RecordReviewRequest{})
	wantCode(t, err, codes.FailedPrecondition, "Submit first")
	_, err = author.Reviews(t.Context(), "nonsense")
	wantCode(t, err, codes.NotFound, changeset)

	author.write("extra.go", "package sums\n\nfunc spare() { Add(1) }\n")
	summary := author.submit(dkodv1.SubmitStatus_ACCEPTED).ReviewSummary
	if want := (&dkodv1.ReviewSummary{Tier: "local", Score: new(int32(3)), FindingsCount: 3, TopSeverity: "warning"}); !proto.Equal(summary, want) {
		t.Errorf("got %v, want %v", summary, want)
	}
	var findings []string
	for _, f := range reviews(author, "")[0].Findings {
		findings = append(findings, fmt.Sprintf("%s %s:%d", f.Category, f.FilePath, f.GetLineStart()))
		if f.Id == "" || f.GetSuggestion() == "" {
			t.Errorf("incomplete finding %v", f)
		}
	}
	if want := []string{"dangling-reference extra.go:3", "test-gap extra.go:3", "unused-code extra.go:3"}; !slices.Equal(findings, want) {
		t.Errorf("got %v, want %v", findings, want)
	}

	events, err := author.Watch(t.Context(), "changeset.review.completed")
	check(t, err)
	failed, err := record(&dkodv1.RecordReviewRequest{Tier: "deep", Provider: "p"})
	check(t, err)
	finding := &dkodv1.ReviewFindingProto{Id: "1", FilePath: "extra.go", LineStart: new(int32(3)), Severity: "info", Message: "<b>naming</b>", Confidence: 0.5}
	scored, err := record(&dkodv1.RecordReviewRequest{Tier: "deep", Score: new(int32(4)), Findings: []*dkodv1.ReviewFindingProto{finding}})
	check(t, err)
	for event, err := range events {
		if check(t, err); event.ChangesetId != changeset {
			t.Errorf("got %v", event)
		}
		break
	}
	for phrase, bad := range map[string]*dkodv1.RecordReviewRequest{"tier": {Tier: "local"}, "1 to 5": {Score: new(int32(0))}} {
		_, err = record(bad)
		wantCode(t, err, codes.InvalidArgument, phrase)
	}
	_, err = record(&dkodv1.RecordReviewRequest{Summary: new(strings.Repeat("a", 300<<10))})
	wantCode(t, err, codes.ResourceExhausted, "limit")

	before := reviews(reviewer, changeset)
	if len(before) != 3 || before[0].Id != scored || before[1].Id != failed || before[1].Score != nil || before[2].Tier != "local" ||
		!proto.Equal(before[0].Findings[0], finding) {
		t.Fatalf("got %v", before)
	}
	node.kill()
	node.start()
	author.Session = node.client.Attach(author.ID)
	if after := reviews(author, ""); !slices.EqualFunc(before, after, func(a, b *dkodv1.ReviewResultProto) bool { return proto.Equal(a, b) }) {
		t.Errorf("after a crash the reviews are %v, and were %v", after, before)
	}

	// A new submission leaves the old reviews behind.
	author.write("extra.go", "package sums\n")
	author.edit("sums.go", "a + b", "b + a")
	author.land()
	if found := reviews(author, ""); len(found) != 1 || found[0].GetScore() != 5 || len(found[0].Findings) > 0 {
		t.Errorf("got %v", found)
	}
}
