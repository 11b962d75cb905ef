package node_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func (n *testNode) sessions(t *testing.T) *agentmeshv1.ListSessionsResponse {
	t.Helper()
	listed, err := n.Client.Activity().ListSessions(t.Context(), &agentmeshv1.ListSessionsRequest{})
	check(t, err)
	return listed
}

// awaitState waits until an agent's "STATE: DETAIL [CHANGING]" has each of the phrases.
func (n *testNode) awaitState(t *testing.T, agent string, phrases ...string) *agentmeshv1.SessionInfo {
	t.Helper()
	var got string
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		for _, s := range n.sessions(t).Sessions {
			if s.Agent != agent {
				continue
			}
			got = fmt.Sprintf("%s: %s %v", s.State, s.Detail, s.Changing)
			if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(got, phrase) }) {
				return s
			}
		}
	}
	t.Fatalf("%s stands as %q, want %q", agent, got, phrases)
	return nil
}

// gatedShop's one gate waits while a file exists, and fails on the word BROKEN.
func gatedShop(t *testing.T) (files map[string]string, held string) {
	held = filepath.Join(t.TempDir(), "held")
	return map[string]string{"price.go": priceSource, policyPath: fmt.Sprintf(`protected_paths: [db/**]
verify: [{name: tests, run: "while test -e '%s'; do sleep 0.05; done; ! grep -rh BROKEN *"}]
`, held)}, held
}

func TestEverySessionShowsItsStateOnAnotherNodeAndIsToldOnce(t *testing.T) {
	t.Parallel()
	files, held := gatedShop(t)
	events := filepath.Join(t.TempDir(), "events")
	config := node.Config{Sandbox: node.SandboxNone, NotifyCommand: "cat >>" + events, NotifyAfter: time.Second}
	far := config
	config.Import = project(t, files)
	near := startNode(t, config)
	far.Join, far.Role = near.invite(), node.Replica
	lead := startNode(t, far)
	operator, shop := lead.Open(client.AdminToken), near.Status().Codebases[0].Name

	first, second, loser := near.Agent("first"), near.Agent("second"), near.Agent("loser")
	first.Replace("price.go", "cents / 5", "cents / 4")
	loser.Replace("price.go", "cents / 5", "cents / 6")
	second.MustWrite("notes.txt", "more\n")
	lead.awaitState(t, "loser", "working: 1 changed file [price.go::Tax]")
	check(t, os.WriteFile(held, nil, 0o600))
	var landing sync.WaitGroup
	land := func(a agent) {
		landing.Go(func() {
			if _, err := a.Land(t.Context(), ""); err != nil {
				t.Error(err)
			}
		})
	}
	land(first)
	lead.awaitState(t, "first", "verifying: ")
	land(second)
	lead.awaitState(t, "second", "queued: ")
	check(t, os.Remove(held))
	landing.Wait()
	lead.awaitState(t, "first", "idle: landed v2 []")
	lead.awaitState(t, "second", "idle: landed v3 []")

	refused := func(a agent) {
		t.Helper()
		if _, err := a.Land(t.Context(), ""); err == nil {
			t.Fatal("the change has landed")
		}
	}
	breaker, asker, leaker := near.Agent("breaker"), near.Agent("asker"), near.Agent("leaker")
	breaker.MustWrite("broken.txt", "BROKEN by a secret plan\n")
	asker.MustWrite("db/1.sql", "BROKEN by a secret plan\n")
	leaker.MustWrite("id.txt", leaker.ID)
	for _, a := range []agent{loser, breaker, asker, leaker} {
		refused(a)
	}
	inConflict := lead.awaitState(t, "loser", "conflict: a conflict in price.go::Tax, with first")
	failed := lead.awaitState(t, "breaker", "failed: the gate \"tests\" failed")
	waiting := lead.awaitState(t, "asker", "waiting: ", "db/1.sql")
	lead.awaitState(t, "leaker", "failed: credential_found")
	log, err := lead.Client.GateLog(t.Context(), "", failed.Log)
	check(t, err)
	wantText(t, string(log), "BROKEN by a secret plan")
	if active, err := time.Parse(time.RFC3339, failed.LastActive); err != nil || time.Since(active).Abs() > patience {
		t.Errorf("it was last active at %q", failed.LastActive)
	}
	listed, order := lead.sessions(t), ""
	for _, s := range listed.Sessions {
		order += s.State + " "
	}
	wantSame(t, "the order", order, "waiting conflict failed failed idle idle ")
	if o := listed.Overlaps; len(o) != 1 || !o[0].Conflict || len(o[0].Sides) != 2 || o[0].Sides[1].Agent != "first" || !o[0].Sides[1].Landed || o[0].Sides[1].Intent == "" {
		t.Errorf("the overlaps are %v", o)
	}

	// An operator reads both sides of the conflict. That is no read by its agent, which would let a rewrite settle it.
	file, err := operator.Activity().ReadSessionFile(t.Context(), &agentmeshv1.ReadSessionFileRequest{Alias: inConflict.Alias, Path: []byte("price.go")})
	check(t, err)
	wantText(t, string(file.Content), "<<<<<<<", "cents / 6", "cents / 4", ">>>>>>> first")
	diff, err := operator.Activity().GetSessionDiff(t.Context(), &agentmeshv1.GetSessionDiffRequest{Alias: "breaker"})
	check(t, err)
	wantText(t, string(diff.Patch), "+++ b/broken.txt", "+BROKEN")
	page, err := operator.Activity().ListSessionFiles(t.Context(), &agentmeshv1.ListSessionFilesRequest{Alias: failed.Alias, After: []byte(policyPath), Limit: 1})
	if err != nil || len(page.Files) != 1 || string(page.Files[0].Path) != "broken.txt" || !page.Files[0].Modified || !page.More {
		t.Errorf("a page of its files is %v: %v", page, err)
	}
	_, err = operator.Activity().ReadSessionFile(t.Context(), &agentmeshv1.ReadSessionFileRequest{Alias: failed.Alias, Path: []byte("missing")})
	wantCode(t, err, codes.NotFound, "no file")
	_, err = operator.Activity().GetSessionDiff(t.Context(), &agentmeshv1.GetSessionDiffRequest{Alias: "0123456789ab"})
	wantCode(t, err, codes.NotFound, "agentmesh sessions")
	_, err = operator.Import(t.Context(), &agentmeshv1.ImportRequest{Source: []byte(writeProject(t, map[string]string{policyPath: files[policyPath], "a": "BROKEN"})), Name: "red"}, nil)
	check(t, err)
	_, err = lead.WithToken(t, issue(t, operator, &agentmeshv1.CreateTokenRequest{Identity: "theirs", Role: "operator", Codebases: []string{"red"}}).Secret).
		Activity().GetSessionDiff(t.Context(), &agentmeshv1.GetSessionDiffRequest{Alias: failed.Alias})
	wantCode(t, err, codes.NotFound, "no node has a session")

	_, err = operator.Work().CreateWork(t.Context(), &agentmeshv1.CreateWorkRequest{Codebase: "red", Title: "Mend it"})
	check(t, err)
	lease, _, err := lead.Client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Codebase: "red", Agent: "worker"})
	check(t, err)
	_, err = lease.Release(t.Context(), client.OutcomeWaiting, "which key?\nsecret plan", nil)
	check(t, err)

	want := []string{"escalation asker", "item_waiting ", "red_head ", "session_conflict loser", "session_failed breaker", "session_failed leaker"}
	var text []byte
	told := func() (kinds []string) {
		text, _ = os.ReadFile(events)
		for line := range strings.Lines(string(text)) {
			var event struct{ Kind, Agent string }
			if json.Unmarshal([]byte(line), &event) == nil {
				kinds = append(kinds, event.Kind+" "+event.Agent)
			}
		}
		return slices.Sorted(slices.Values(kinds))
	}
	eventually(t, "each need is told", func() bool { return len(told()) >= len(want) })
	// Whatever a restart would tell again comes before what arises after it.
	near.restart()
	_, err = operator.Oversight().Decide(t.Context(), &agentmeshv1.DecideRequest{Codebase: shop, Id: waiting.Escalation, Grant: true})
	check(t, err)
	want = slices.Insert(want, 2, "not_landed asker")
	eventually(t, "the granted change's failure is told", func() bool { return slices.Contains(told(), want[2]) })
	wantSame(t, "what was told", fmt.Sprint(told()), fmt.Sprint(want))
	wantText(t, string(text), "agentmesh gates --log "+failed.Log, "page=escalations", waiting.Escalation, "which key?")
	if strings.Contains(string(text), "secret plan") || strings.Contains(string(text), leaker.ID) {
		t.Errorf("the command has read too much: %s", text)
	}
}

func TestTroubleOutlastsALapseAndARestartUntilItIsSettled(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{"price.go": priceSource, policyPath: structural})
	winner, loser, idler := n.Agent("winner"), n.Agent("loser"), n.Agent("idler")
	winner.Replace("price.go", "cents / 5", "cents / 4")
	loser.Replace("price.go", "cents / 5", "cents / 6")
	idler.MustWrite("draft.txt", "half done\n")
	winner.MustLand()
	loser.WantSubmit(dkodv1.SubmitStatus_CONFLICT)
	idle := n.awaitState(t, "idler", "working")

	n.config.SessionTimeout = time.Second
	n.restart()
	eventually(t, "only the conflict is left in sight", func() bool { return n.Metrics()[`sessions{state="active"}`] == 0 && n.sessions(t).Total == 1 })
	n.config.SessionTimeout = 0
	n.restart()
	n.awaitState(t, "loser", "conflict: ", "[price.go::Tax]")
	if active := n.Agent("newcomer").Info.Concurrency.ActiveSessions; active != 1 {
		t.Errorf("an agent is told of %d sessions at work", active)
	}
	file, err := n.Open(client.AdminToken).Activity().ReadSessionFile(t.Context(), &agentmeshv1.ReadSessionFileRequest{Alias: idle.Alias, Path: []byte("draft.txt"), Offset: 5})
	check(t, err)
	wantSame(t, "a lapsed session's file", string(file.Content), "done\n")

	_, err = n.Resume(t, loser).Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED})
	check(t, err)
	n.awaitState(t, "loser", "working")
	if overlaps := n.sessions(t).Overlaps; len(overlaps) > 0 {
		t.Errorf("these are left: %v", overlaps)
	}
}

// startFollower runs the folder's follower until the test ends.
func (f folder) startFollower() {
	place, err := workdir.Locate(f.Dir)
	check(f.t, err)
	follower := workdir.Follower{Client: f.node.Client, Session: place.Session, Where: func() (string, error) { return f.Dir, nil }}
	f.open(func(opened *workdir.Folder) {
		if follower.Claim = opened.ClaimFollowing(); opened.ClaimFollowing() != nil {
			f.t.Error("a folder can have two followers")
		}
	})
	ctx, stop := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { follower.Run(ctx) })
	f.t.Cleanup(func() {
		stop()
		running.Wait()
		follower.Claim.Close()
	})
}

func TestAFollowerOutlastsALapseAndRunsNothingThatTheFolderNames(t *testing.T) {
	t.Parallel()
	n := startNode(t, node.Config{SessionTimeout: time.Second, Import: project(t, map[string]string{"price.go": priceSource, policyPath: structural})})
	f := n.folder(t, "contained")
	ran := filepath.Join(t.TempDir(), "ran")
	program := filepath.Join(f.Dir, ".git", "hooks", "post-index-change")
	// A submodule has settings of its own.
	inner := filepath.Join(f.Dir, "inner")
	f.Git("init", "--quiet", inner)
	check(t, os.WriteFile(filepath.Join(inner, "a"), nil, 0o644))
	f.Git("-C", inner, "add", "a")
	f.Git("-C", inner, "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "--quiet", "-m", "a")
	f.Git("add", "inner")
	f.Git("-C", inner, "config", "core.fsmonitor", program)
	f.Git("config", "core.fsmonitor", program)
	f.Git("config", "core.hooksPath", filepath.Dir(program))
	check(t, os.MkdirAll(filepath.Dir(program), 0o777))
	check(t, os.WriteFile(program, []byte("#!/bin/sh\ntouch '"+ran+"'\n"), 0o755))
	eventually(t, "the session lapses", func() bool { return n.sessions(t).Total == 0 })

	objects := func() string {
		found, _ := filepath.Glob(filepath.Join(f.Dir, ".git", "objects", "*", "*"))
		return fmt.Sprint(found)
	}
	before := objects()
	check(t, os.WriteFile(filepath.Join(f.Dir, "price.go"), []byte(replaced(t, priceSource, "cents / 5", "cents / 4")), 0o644))
	f.startFollower()
	n.awaitState(t, "contained", "[price.go::Tax]")
	if _, err := os.Stat(ran); err == nil {
		t.Fatal("the follower has run the folder's program")
	}
	wantSame(t, "the folder's objects", objects(), before)
	f.Git("status")
	if _, err := os.Stat(ran); err != nil {
		t.Error("git itself does not run the program, so this shows nothing")
	}
}
