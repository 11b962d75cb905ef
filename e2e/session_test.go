package e2e

import (
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func (p *process) resume(t testing.TB, old agent) agent {
	t.Helper()
	s, err := p.client.Connect(t.Context(), client.Options{Resume: old.ID})
	check(t, err)
	if s.ID == old.ID || s.Info.ChangesetId != old.Info.ChangesetId || s.Info.WorkspaceId != old.Info.WorkspaceId {
		t.Fatalf("resuming %v gave %v", old.Info, s.Info)
	}
	return agent{s, t}
}

func wantTrailer(t *testing.T, trailer metadata.MD, key, want string) {
	t.Helper()
	if got := trailer.Get(key); len(got) != 1 || got[0] != want {
		t.Errorf("the trailer %s is %v, want %q", key, got, want)
	}
}

func testResumeTakesOver(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	old := s.agentOn(t, "", "crashed")
	old.edit(path, "cents / 5", "cents / 4")
	old.ready()
	_, err := s.dial(client.AdminToken).Connect(ctx, client.Options{Resume: old.ID})
	wantCode(t, err, codes.PermissionDenied, "identity")
	_, err = s.client.Connect(ctx, client.Options{Resume: "never-issued"})
	wantCode(t, err, codes.NotFound)

	resumed := s.resume(t, old)
	_, err = old.Merge(ctx, "")
	wantCode(t, err, codes.FailedPrecondition, "resumed")
	var trailer metadata.MD
	_, err = s.raw().Connect(ctx, &dkodv1.ConnectRequest{WorkspaceConfig: &dkodv1.WorkspaceConfig{ResumeSessionId: &old.ID}}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.AlreadyExists)
	wantTrailer(t, trailer, "dk-new-session-id", resumed.ID)
	resumed.merge()
}

func testCloseDropsWork(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	left.edit(path, "cents / 5", "cents / 4")
	left.ready()
	_, err := s.raw().Abandon(ctx, &dkodv1.AbandonRequest{SessionId: left.ID})
	wantCode(t, err, codes.FailedPrecondition, "Close")
	check(t, left.Close(ctx))
	_, err = left.Merge(ctx, "")
	wantCode(t, err, codes.NotFound)
	_, err = s.client.Connect(ctx, client.Options{Resume: left.ID})
	wantCode(t, err, codes.NotFound)
	if warnings := right.write(path, replaced(t, priceSource, "cents / 5", "cents / 6")).ConflictWarnings; len(warnings) > 0 {
		t.Errorf("a closed session still causes %v", warnings)
	}
}

func TestSessionsOutliveTheirNode(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	landed := left.edit(path, "cents / 5", "cents / 4")
	first := left.land()
	right.edit(path, "cents / 5", "cents / 6")
	right.submit(conflicted)
	writer, quitter := s.pair(t)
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
	wantText(t, right.submit(conflicted).ConflictBlock.ConflictingSymbols[0].YourChange.Body, "cents / 6")
	s.wantHead(t, path, landed)
	for range 2 {
		reply, err := s.raw().Abandon(ctx, &dkodv1.AbandonRequest{SessionId: quitter.ID})
		if err != nil || reply.AbandonedReason != "explicit" || reply.ChangesetId != quitter.Info.ChangesetId {
			t.Errorf("Abandon gave %v, %v", reply, err)
		}
	}
	var trailer metadata.MD
	_, err := s.raw().FileRead(ctx, &dkodv1.FileReadRequest{SessionId: quitter.ID, Path: "scrap.txt"}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.FailedPrecondition)
	wantTrailer(t, trailer, "dk-error", "SESSION_ABANDONED")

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
	_, err = s.raw().FileRead(ctx, &dkodv1.FileReadRequest{SessionId: writer.ID, Path: "draft.txt"}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.FailedPrecondition, "resume_session_id")
	wantTrailer(t, trailer, "dk-error", "SESSION_STRANDED")
	wantTrailer(t, trailer, "dk-stranded-reason", "idle_ttl")
	s.resume(t, writer).land()
	s.wantHead(t, "draft.txt", "never submitted")
}
