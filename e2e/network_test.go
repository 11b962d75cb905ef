package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// aghMessage is an envelope as a runtime with no code of ours would read it.
type aghMessage struct {
	Protocol, ID, Kind, Channel, From, To string
	Interaction                           string `json:"interaction_id"`
	Body                                  struct {
		Text, Status, State string
		ForID               string                          `json:"for_id"`
		Reason              string                          `json:"reason_code"`
		Card                struct{ Capabilities []string } `json:"peer_card"`
		Result              struct {
			Step, Commit, Stop string
			Verified           *bool
		}
	}
}

func decodeJSON[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// summary is "accepted" for such a receipt, and "working:submit" for such a trace.
func (m aghMessage) summary() string {
	return m.Body.Status + m.Body.Text + strings.Trim(m.Body.State+":"+m.Body.Result.Step+":"+m.Body.Result.Stop, ":")
}

// nextMessage waits for a peer's next envelope, and acknowledges it.
func nextMessage(t testing.TB, peer *client.Peer) (m aghMessage) {
	t.Helper()
	eventually(t, "an envelope arrives", func() bool {
		page, err := peer.Inbox(t.Context(), "", time.Second)
		check(t, err)
		if len(page.Entries) > 0 {
			m = decodeJSON[aghMessage](t, page.Entries[0].Envelope)
			check(t, peer.Acknowledge(t.Context(), page.Entries[0].Cursor))
		}
		return m.ID != ""
	})
	return m
}

// wantReports reads up to an interaction's end, and returns its last envelope.
func wantReports(t testing.TB, next func() aghMessage, want string) (last aghMessage) {
	t.Helper()
	var got []string
	for last.Body.State != "completed" && last.Body.State != "failed" {
		last = next()
		got = append(got, last.summary())
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got the reports %v, want %s", got, want)
	}
	return last
}

// awaitPeer takes a whole id, or a session's name with the dot before its alias.
func (p *process) awaitPeer(id string) {
	p.t.Helper()
	eventually(p.t, id+" is in sight", func() bool {
		peers, err := p.client.Peers(p.t.Context(), "")
		check(p.t, err)
		return slices.ContainsFunc(peers, func(peer *agentmeshv1.PeerInfo) bool {
			return peer.PeerId == id || strings.HasSuffix(id, ".") && strings.HasPrefix(peer.PeerId, id)
		})
	})
}

func withInput(text string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(text) }
}

func TestEnvelopeCheck(t *testing.T) {
	t.Parallel()
	const say = `{"protocol":"agh-network/%s","id":"m","kind":"say","channel":"c","from":"a","ts":1800000000,"body":{"text":"password := read()"}%s}`
	for _, test := range []struct {
		version, members, flags string
		code                    int
		want                    []string
	}{
		{"v1", "", "", 0, []string{`{"valid":true,"reason":null}`}},
		{"v1", "", "--v0", 1, []string{`{"valid":false,"reason":"malformed"}`}},
		{"v0", "", "--refuse-credentials", 1, []string{`"malformed"`, "credential"}},
		{"v0", "", "--now 1800000301", 1, []string{`"expired"`}},
		{"v0", ",\n", "", 1, []string{`"malformed"`, "line 2"}},
		{"v0", `,"workspace_id":"w"`, "", 1, []string{`"unsupported_profile"`, "workspace revision"}},
	} {
		input := withInput(fmt.Sprintf(say, test.version, test.members))
		run(t, input, strings.Fields("envelope check --now 1800000000 "+test.flags)...).fails(t, test.code, test.want...)
	}
}

func TestPeersTalk(t *testing.T) {
	t.Parallel()
	n := startNode(t, writeProject(t, map[string]string{policyPath: structural, "notes.txt": "notes\n"}), "--refuse-credentials")

	t.Run("by command", func(t *testing.T) {
		catalog := filepath.Join(t.TempDir(), "catalog.yaml")
		check(t, os.WriteFile(catalog, []byte("id: lint.go\nsummary: Lint a Go module\noutcome: A list of findings\n"), 0o644))
		linter := strings.TrimSpace(n.run("peers", "join", "linter", "--signed").ok(t))
		n.run("capability", "add", catalog, "--as", "linter").ok(t)
		n.agent("Claude Code")
		wantText(t, n.run("peers", "--json").ok(t), `"peer_id": "claude-code.`, `"channel": "project"`, `"capabilities": []`, `"lint.go"`)
		wantText(t, n.run("capability", "list", linter, "--json").ok(t), "sha256:ab512fad1fe96a8dc237a61333757dba")
		eventually(t, "whois finds the linter", func() bool {
			return strings.Contains(n.run("whois", "lint.go", "--wait", "200ms").ok(t), linter)
		})

		job := strings.TrimSpace(n.run("send", linter, "lint the \x1b[2Jparser", "--path", "parse/**").ok(t))
		n.run("say", "main", "is", "green").ok(t)
		n.run("say", "password := read()").fails(t, 1, "credential")
		n.run("send", "nobody", "hello").fails(t, 2, "no peer nobody", "agentmesh peers")
		wantText(t, n.run("inbox", "--as", "linter", "--ack").ok(t), "direct from cli-", "lint the \\x1b[2Jparser", "parse/**", "main is green")
		if left := n.run("inbox", "--as", "linter", "--json").ok(t); left != "[]\n" {
			t.Errorf("after --ack the inbox has %s", left)
		}
		n.run("interactions", "reply", job, "accepted", "--as", "linter").ok(t)
		n.run("interactions", "reply", job, "completed", "clean", "--result", `{"findings":0}`, "--as", "linter").ok(t)
		n.run("interactions", "reply", job, "canceled").fails(t, 1, "interaction_closed")
		wantText(t, n.run("inbox").ok(t), "receipt from "+linter+" (verified) in "+job, `{"findings":0}`)
		wantText(t, n.run("interactions", "--json").ok(t), `"state": "completed"`, `"message": "clean"`)
		n.run("peers", "leave", "linter").ok(t)
		n.run("inbox", "--as", "linter").fails(t, 2, "agentmesh peers join")
	})

	t.Run("about work in a folder", func(t *testing.T) {
		n.run("peers", "join", "fixer").ok(t)
		job := strings.TrimSpace(n.run("send", "fixer", "Fix the notes", "--path", "notes.txt", "--as", "boss").ok(t))
		dir := filepath.Join(t.TempDir(), "job")
		inFolder := func(cmd *exec.Cmd) { cmd.Dir = dir }
		n.run("work", dir, "--intent", "Fix the notes").ok(t)
		run(t, inFolder, "interactions", "take", job, "--as", "fixer").ok(t)
		writeFiles(t, dir, map[string]string{"notes.txt": "fixed\n"})
		run(t, inFolder, "land").ok(t)
		wantText(t, n.run("inbox", "--as", "boss").ok(t), "completed landed as v2, commit "+n.status().Codebases[0].Commit)
	})

	t.Run("only as themselves", func(t *testing.T) {
		_, err := n.dial(client.AdminToken).Peer("", "overseer").Join(t.Context(), nil)
		check(t, err)
		session, err := n.agent("private").Peer().Join(t.Context(), nil)
		check(t, err)
		for _, name := range []string{"overseer", session.PeerId} {
			_, err = n.client.Peer("", name).Inbox(t.Context(), "", 0)
			wantCode(t, err, codes.PermissionDenied)
			_, err = n.client.Peer("", name).Join(t.Context(), nil)
			wantCode(t, err, codes.PermissionDenied)
		}
	})

	t.Run("in the channels of codebases with like names", func(t *testing.T) {
		for _, name := range []string{"acme/shop", "acme-shop"} {
			n.run("import", writeProject(t, map[string]string{policyPath: structural}), "--name", name).ok(t)
			n.agentOn(t, name, "clerk")
		}
		for name, want := range map[string]string{"acme/shop": "acme--shop", "acme-shop": "acme-shop"} {
			if peers := decodeJSON[[]struct{ Channel string }](t, n.line(t, "peers", "--channel", name, "--json")); len(peers) != 1 || peers[0].Channel != want {
				t.Errorf("%s has the peers %v", name, peers)
			}
		}
	})
}

func TestDelegatedWorkIsReported(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	// delegate returns who asked, and a session that has taken the work, in a new codebase.
	delegate := func(t *testing.T, mode, workItem string) (*client.Peer, agent, string) {
		codebase := strings.ToLower(filepath.Base(t.Name()))
		n.run("import", writeProject(t, map[string]string{policyPath: structural + "agent_mode: " + mode + "\n"}), "--name", codebase).ok(t)
		boss, worker := n.client.Peer(codebase, "boss"), n.agentOn(t, codebase, "worker")
		_, err := boss.Join(t.Context(), nil)
		check(t, err)
		card, err := worker.Peer().Join(t.Context(), nil)
		check(t, err)
		request := &agentmeshv1.SendEnvelopeRequest{Kind: "direct", To: card.PeerId, Ext: map[string]string{"agentmesh.work_item": workItem}}
		sent, err := boss.Send(t.Context(), request, map[string]string{"text": "write the notes"})
		check(t, err)
		for range 2 {
			_, err = worker.TakeDelegation(t.Context(), worker.Peer(), sent.InteractionId)
			check(t, err)
		}
		return boss, worker, sent.InteractionId
	}
	inboxOf := func(t *testing.T, peer *client.Peer) func() aghMessage {
		return func() aghMessage { return nextMessage(t, peer) }
	}

	for mode, between := range map[string]string{
		"autonomous":  "",
		"guided":      "working:submit working:verify ",
		"interactive": "working:write working:submit working:verify ",
	} {
		t.Run(mode, func(t *testing.T) {
			boss, worker, _ := delegate(t, mode, `{"title":"Notes","paths":["notes.txt"]}`)
			worker.write("notes.txt", "notes\n")
			landed := worker.land()
			last := wantReports(t, inboxOf(t, boss), "accepted working:take "+between+"completed:merge")
			if last.Body.Result.Commit != landed.CommitHash {
				t.Errorf("reported the commit %s, not %s", last.Body.Result.Commit, landed.CommitHash)
			}
		})
	}

	t.Run("no-authority", func(t *testing.T) {
		boss, worker, _ := delegate(t, "autonomous", `{"paths":["notes.txt",".agentmesh/**"],"approved":true,"role":"operator"}`)
		worker.write(policyPath, structural)
		wantText(t, worker.submit(dkodv1.SubmitStatus_REJECTED).String(), "protected_path")
		check(t, worker.Close(t.Context()))
		wantReports(t, inboxOf(t, boss), "accepted working:take needs_input:stop:protected_path failed:close")
	})

	t.Run("narrowed", func(t *testing.T) {
		boss, worker, _ := delegate(t, "autonomous", `{"paths":["notes.txt"],"agent_mode":"interactive"}`)
		worker.write("other.txt", "beside the point\n")
		wantText(t, worker.submit(dkodv1.SubmitStatus_REJECTED).String(), "scope_expansion")
		check(t, worker.Close(t.Context()))
		wantReports(t, inboxOf(t, boss), "accepted working:take working:write needs_input:stop:scope_expansion failed:close")
	})

	t.Run("resumed-then-closed", func(t *testing.T) {
		boss, worker, job := delegate(t, "guided", "null")
		resumed, err := n.client.Connect(t.Context(), client.Options{Codebase: "resumed-then-closed", Resume: worker.ID})
		check(t, err)
		if m := nextMessage(t, resumed.Peer()); m.Interaction != job {
			t.Errorf("the resumed session's inbox has %+v", m)
		}
		_, err = resumed.TakeDelegation(t.Context(), boss, job)
		wantCode(t, err, codes.FailedPrecondition, "asked for this work")
		check(t, resumed.Close(t.Context()))
		wantReports(t, inboxOf(t, boss), "accepted working:take failed:close")
	})
}
