package node_test

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func testResumeTakesOver(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	old := s.AgentOn(t, "", "crashed")
	old.Replace(path, "cents / 5", "cents / 4")
	old.Ready()
	_, err := s.Open(client.AdminToken).Connect(ctx, client.Options{Resume: old.ID})
	wantCode(t, err, codes.PermissionDenied, "identity")
	_, err = s.Client.Connect(ctx, client.Options{Resume: "never-issued"})
	wantCode(t, err, codes.NotFound)

	resumed := s.Resume(t, old)
	_, err = old.Merge(ctx, "")
	wantCode(t, err, codes.FailedPrecondition, "resumed")
	var trailer metadata.MD
	_, err = s.raw().Connect(ctx, &dkodv1.ConnectRequest{WorkspaceConfig: &dkodv1.WorkspaceConfig{ResumeSessionId: &old.ID}}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.AlreadyExists)
	nodetest.WantTrailer(t, trailer, "dk-new-session-id", resumed.ID)
	resumed.MustMerge()
}

func testCloseDropsWork(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	left.Replace(path, "cents / 5", "cents / 4")
	left.Ready()
	_, err := s.raw().Abandon(ctx, &dkodv1.AbandonRequest{SessionId: left.ID})
	wantCode(t, err, codes.FailedPrecondition, "Close")
	check(t, left.Close(ctx))
	_, err = left.Merge(ctx, "")
	wantCode(t, err, codes.NotFound)
	_, err = s.Client.Connect(ctx, client.Options{Resume: left.ID})
	wantCode(t, err, codes.NotFound)
	if warnings := right.MustWrite(path, replaced(t, priceSource, "cents / 5", "cents / 6")).ConflictWarnings; len(warnings) > 0 {
		t.Errorf("a closed session still causes %v", warnings)
	}
}
