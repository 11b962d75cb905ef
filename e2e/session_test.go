package e2e

import (
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/agentmesh/agentmesh/e2e/nodetest"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func TestSessionsOutliveTheirNode(t *testing.T) {
	t.Parallel()
	const path = "price.go"
	s := startNode(t, writeProject(t, map[string]string{policyPath: structural, path: priceSource}))
	raw := func() dkodv1.AgentServiceClient { return dkodv1.NewAgentServiceClient(s.client.Conn()) }
	ctx, left, right := t.Context(), s.agent("left"), s.agent("right")
	landed := left.edit(path, "cents / 5", "cents / 4")
	first := left.land()
	right.edit(path, "cents / 5", "cents / 6")
	right.submit(dkodv1.SubmitStatus_CONFLICT)
	writer, quitter := s.agent("writer"), s.agent("quitter")
	writer.write("draft.txt", "never submitted")
	quitter.write("scrap.txt", "not wanted")

	s.kill()
	// Badger empties a log before it deletes it, and a kill can fall in between.
	for _, store := range []string{"raft/log", "state/1", "local"} {
		writeFiles(t, filepath.Join(s.dir, store), map[string]string{"00099.mem": "", "000099.vlog": ""})
	}
	s.start()
	left.Session, right.Session = s.client.Attach(left.ID), s.client.Attach(right.ID)
	if again := left.merge(); again.CommitHash != first.CommitHash || s.status().Codebases[0].Version != first.MergedVersion {
		t.Errorf("after a crash, Merge gave %v for %v", again, first)
	}
	wantText(t, right.submit(dkodv1.SubmitStatus_CONFLICT).ConflictBlock.ConflictingSymbols[0].YourChange.Body, "cents / 6")
	wantSame(t, "the head", s.agent("reader").read(path), landed)
	for range 2 {
		reply, err := raw().Abandon(ctx, &dkodv1.AbandonRequest{SessionId: quitter.ID})
		if err != nil || reply.AbandonedReason != "explicit" || reply.ChangesetId != quitter.Info.ChangesetId {
			t.Errorf("Abandon gave %v, %v", reply, err)
		}
	}
	var trailer metadata.MD
	_, err := raw().FileRead(ctx, &dkodv1.FileReadRequest{SessionId: quitter.ID, Path: "scrap.txt"}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.FailedPrecondition)
	nodetest.WantTrailer(t, trailer, "dk-error", "SESSION_ABANDONED")

	// Left alone, a session lapses, and keeps its work.
	s.stop()
	s.args = append(s.args, "--session-timeout", "1s")
	s.start()
	eventually(t, "the sessions have lapsed", func() bool {
		probe := s.agent("probe")
		_ = probe.Close(ctx)
		return probe.Info.Concurrency.ActiveSessions == 1
	})
	s.stop()
	s.args = s.args[:len(s.args)-2]
	s.start()
	_, err = raw().FileRead(ctx, &dkodv1.FileReadRequest{SessionId: writer.ID, Path: "draft.txt"}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.FailedPrecondition, "resume_session_id")
	nodetest.WantTrailer(t, trailer, "dk-error", "SESSION_STRANDED")
	nodetest.WantTrailer(t, trailer, "dk-stranded-reason", "idle_ttl")
	s.resume(t, writer).land()
	wantSame(t, "the landed draft", s.agent("reader").read("draft.txt"), "never submitted")
}
