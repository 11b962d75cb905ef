package e2e

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func (p *process) awaitLog(phrase string) {
	p.t.Helper()
	eventually(p.t, "the log says "+phrase, func() bool { return strings.Contains(p.log(), phrase) })
}

func TestOnlyWorkThatNobodyHoldsExpiresAndNeverSilently(t *testing.T) {
	t.Parallel()
	server := startNode(t, notesProject(t), "--retention", "1s")
	laptop := startNode(t, "--join", server.invite(), "--role", "replica")
	brief := server.invite("--ttl", "1s")
	submit := func(p *process, name string) agent {
		a := p.agent(name)
		a.write(name+".txt", name+"\n")
		a.ready()
		return a
	}
	slow, lost, rescued := submit(server, "slow"), submit(laptop, "lost"), submit(laptop, "rescued")

	// A member that is away may come back with its sessions.
	laptop.kill()
	server.awaitLog("expiry is put off")
	rescued = server.resume(t, rescued)
	if log := server.log(); strings.Contains(log, "whose session is gone") {
		t.Fatalf("work expired while its node was a member:\n%s", log)
	}

	server.run("remove", laptop.info.NodeID).ok(t)
	server.awaitLog("closed a submission")
	wantText(t, server.log(), "will be closed, unless it is resumed")
	if audit := server.run("audit").ok(t); strings.Count(audit, "expired") != 1 {
		t.Errorf("the audit record has not one expiry:\n%s", audit)
	}
	wantText(t, server.run("audit", "--json").ok(t), lost.Info.ChangesetId, "the work of lost")
	_, err := server.client.Connect(t.Context(), client.Options{Resume: lost.ID})
	wantCode(t, err, codes.NotFound)
	slow.merge()
	rescued.merge()

	eventually(t, "the invite is forgotten", func() bool {
		joining := run(t, nil, slices.Concat([]string{"up", "--data", t.TempDir(), "--join", brief}, freePorts)...)
		return strings.Contains(joining.stderr, "did not issue")
	})
}

func TestStrandedWorkIsShownAndWarnedOfBeforeItGoes(t *testing.T) {
	t.Parallel()
	p := startNode(t, notesProject(t))
	s, err := p.client.Connect(t.Context(), client.Options{Agent: "forgetful"})
	check(t, err)
	agent{s, t}.write("draft.txt", "a day's work\n")
	p.stop()
	p.args = append(p.args, "--session-timeout", "1s")
	p.start()
	p.wantMetrics(map[string]float64{"sessions_stranded_with_work": 1, "session_bytes": 13})
	p.doctor().want(t, "work warning", s.Info.ChangesetId, "forgetful", "kept until")

	p.stop()
	p.args = append(p.args, "--retention", "1s")
	p.start()
	p.awaitLog("discarded a stranded session's work")
	wantText(t, p.log(), "will be discarded, unless it is resumed")
	p.wantMetrics(map[string]float64{"session_bytes": 0, `sessions{state="stranded"}`: 0, `sessions{state="abandoned"}`: 0})
}

func TestDiskUseStaysBounded(t *testing.T) {
	longTest(t)
	const size, mib = 20 << 20, 1 << 20
	p := startNode(t, notesProject(t))
	a, content, random := p.agent("generator"), make([]byte, size), rand.NewChaCha8([32]byte{})
	for range 25 {
		_, _ = random.Read(content)
		a.write("large.bin", string(content))
	}
	eventually(t, "the earlier contents are gone", func() bool { return diskUsed(filepath.Join(p.dir, "local")) < 256*mib })
	a.land()
	eventually(t, "a snapshot has replaced the log", func() bool {
		return p.metrics()["agentmesh_raft_snapshot_index"] > 0 && diskUsed(filepath.Join(p.dir, "raft", "log")) < size*3/4
	})
	t.Logf("of %d MiB written, the sessions' store holds %d MiB", 25*size/mib, diskUsed(filepath.Join(p.dir, "local"))/mib)
	if p.agent("reader").read("large.bin") != string(content) {
		t.Error("the file has changed")
	}
}

// mergesAfter reads the merges that follow a cursor, up to a version, and returns their versions and the last cursor.
func (p *process) mergesAfter(cursor uint64, last string) (versions []string, end uint64) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	request := &agentmeshv1.EventsRequest{SessionId: p.agent("watcher").ID, Filter: "changeset.merged", After: &cursor}
	stream, err := agentmeshv1.NewSessionServiceClient(p.client.Conn()).Events(ctx, request)
	check(p.t, err)
	for !slices.Contains(versions, last) {
		event, err := stream.Recv()
		// The first message has only the cursor.
		if check(p.t, err); event.Event != nil {
			versions, end = append(versions, event.Version), event.Cursor
		}
	}
	return versions, end
}

func TestWatchAndSubmissionCarryOnWhenTheirNodeIsGone(t *testing.T) {
	t.Parallel()
	server := startNode(t, notesProject(t))
	laptop := startNode(t, "--join", server.invite(), "--role", "replica")
	server.landNote("seen")
	before, cursor := laptop.mergesAfter(0, "v2")
	a := laptop.agent("traveller")
	a.write("submitted.txt", "safe\n")
	a.ready()
	moved := laptop.agent("moved")
	moved.write("moved.txt", "submitted\n")
	moved.ready()
	moved.write("moved.txt", "only on the laptop\n")
	server.doctor().wantOnly(t, "quorum warning")
	laptop.kill()

	// What was written after the submission can still be fetched where it is, however late.
	server.resume(t, moved)
	laptop.args = append(laptop.args, "--session-timeout", "1s")
	laptop.start()
	laptop.wantMetrics(map[string]float64{`sessions{state="active"}`: 0})
	eventually(t, "the edit can be read", func() bool {
		content, _ := laptop.client.Attach(moved.ID).Read(t.Context(), "moved.txt")
		return string(content) == "only on the laptop\n"
	})
	listed, err := laptop.client.Activity().ListSessions(t.Context(), &agentmeshv1.ListSessionsRequest{})
	check(t, err)
	if slices.ContainsFunc(listed.Sessions, func(s *agentmeshv1.SessionInfo) bool { return s.Agent == "moved" && s.NodeId == laptop.info.NodeID }) {
		t.Errorf("the read brought a session back that goes on elsewhere: %v", listed)
	}

	laptop.kill()
	server.run("remove", laptop.info.NodeID).ok(t)
	server.doctor().want(t, "work warning", a.Info.ChangesetId, "on no member", "kept until")
	wantText(t, server.run("approve", a.Info.ChangesetId).ok(t), "+safe")

	server.landNote("missed")
	server.resume(t, a).merge()
	after, cursor := server.mergesAfter(cursor, "v4")
	beyond := &agentmeshv1.EventsRequest{SessionId: server.agent("restored").ID, After: new(cursor + 1)}
	stream, err := agentmeshv1.NewSessionServiceClient(server.client.Conn()).Events(t.Context(), beyond)
	check(t, err)
	_, err = stream.Recv()
	wantCode(t, err, codes.FailedPrecondition, "beyond the last event")
	if got := slices.Concat(before, after); !slices.Equal(got, []string{"v2", "v3", "v4"}) {
		t.Errorf("the watch saw %v", got)
	}
	if got := server.agent("reader").read("submitted.txt"); got != "safe\n" {
		t.Errorf("the resumed submission landed %q", got)
	}
}
