package node_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func TestATokenPastItsCallRateHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	p := startNode(t, node.Config{Import: notes(t), CallRate: 2})
	operator := p.Open(client.AdminToken)
	runaway := p.WithToken(t, issue(t, operator, &agentmeshv1.CreateTokenRequest{Identity: "runaway"}).Secret)
	s, err := runaway.Connect(t.Context(), client.Options{})
	check(t, err)
	a := agent{Session: s, T: t}
	a.MustWrite("draft.txt", "kept\n")

	// With only the session's id, as dkod's clients call; in a stream; and with the token.
	tokenless := p.WithToken(t, "").Attach(s.ID)
	for name, call := range map[string]func() error{
		"a read": func() error { _, err := tokenless.Read(t.Context(), "draft.txt"); return err },
		"a watch": func() error {
			_, err := tokenless.Watch(t.Context(), "")
			return err
		},
		"a new session": func() error { _, err := runaway.Connect(t.Context(), client.Options{}); return err },
	} {
		var err error
		for i := 0; i < 1000 && err == nil; i++ {
			err = call()
		}
		t.Run(name, func(t *testing.T) {
			wantCode(t, err, codes.ResourceExhausted, "runaway", "2 calls a second", "--call-rate")
		})
	}
	p.LandNote("other")
	eventually(t, "the token may call again", func() bool {
		content, err := a.Read(t.Context(), "draft.txt")
		if status.Code(err) != codes.ResourceExhausted && string(content) != "kept\n" {
			t.Fatalf("read %q, %v", content, err)
		}
		return err == nil
	})
}

func TestLimitsOnSessionsAndTheirFilesLoseNoWork(t *testing.T) {
	t.Parallel()
	p := startNode(t, node.Config{Import: notes(t), MaxSessions: 2})
	a, _ := p.Agent("generator"), p.Agent("never closes")
	connect := func() error { _, err := p.Client.Connect(t.Context(), client.Options{}); return err }
	wantCode(t, connect(), codes.ResourceExhausted, "2 sessions", "--max-sessions")

	a.MustWrite("first.txt", "kept\n")
	edits := make([]*agentmeshv1.FileEdit, 5000)
	for i := range edits {
		edits[i] = &agentmeshv1.FileEdit{Path: fmt.Appendf(nil, "generated/%d.txt", i), Content: []byte("more\n")}
	}
	_, err := a.Edit(t.Context(), edits...)
	wantCode(t, err, codes.ResourceExhausted, "5000 changed files")
	if files, err := a.List(t.Context(), "generated"); err != nil || len(files) > 0 || a.MustRead("first.txt") != "kept\n" {
		t.Errorf("the refused edit left %d files: %v", len(files), err)
	}

	// On a full node, an idle session with no work makes room, and one with work stays.
	p.config.SessionTimeout = time.Second
	p.restart()
	p.WantMetrics(map[string]float64{`sessions{state="active"}`: 0, `sessions{state="stranded"}`: 1})
	p.config.SessionTimeout = 30 * time.Minute
	p.restart()
	check(t, connect())
	if got := p.Resume(t, a).MustRead("first.txt"); got != "kept\n" {
		t.Errorf("the session with work has %q", got)
	}
}

func TestTenThousandWatchedSessionsAreWithinTheLimits(t *testing.T) {
	longTest(t)
	p := startNode(t, node.Config{Import: notes(t)})
	for range 10_000 {
		_, err := p.Agent("idle").Watch(t.Context(), "changeset.merged")
		check(t, err)
	}
	p.WantMetrics(map[string]float64{`sessions{state="active"}`: 10_000, "watchers": 10_000})
	p.LandNote("watched")
	_, err := p.Open(client.AdminToken).Tokens().RevokeToken(t.Context(), &agentmeshv1.RevokeTokenRequest{Id: "agent"})
	check(t, err)
	p.WantMetrics(map[string]float64{"watchers": 0})
}

func notes(t *testing.T) node.Import { return node.Import{Source: nodetest.NotesProject(t)} }
