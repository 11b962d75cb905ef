package node_test

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	guardedPolicy = structural + "protected_paths: [migrations/**, vendor/lock/**, linked/**]\napproval_paths: auth/**\ncredential_paths: certs/dev/**\n"
	migration     = "migrations/001.sql"
	twoFunctions  = "package app\n\nfunc One() int { return 1 }\n\nfunc Two() int { return 2 }\n"
)

// overseen is one codebase under guardedPolicy. Its agents work on a follower,
// and people decide on the leader.
type overseen struct {
	t                  *testing.T
	name, mode         string
	leader, follower   *testNode
	operator, reviewer *client.Client
}

var overseenCodebases atomic.Int32

// fresh gives a test a new codebase, with more files than the usual ones.
func (o overseen) fresh(t *testing.T, more map[string]string) overseen {
	files := map[string]string{
		policyPath:      "agent_mode: " + o.mode + "\n" + guardedPolicy,
		migration:       "create table a;\n",
		"auth/login.go": "package auth\n\nfunc Allowed() bool { return false }\n",
		"app/app.go":    twoFunctions,
		"docs/a.md":     "a\n",
	}
	maps.Copy(files, more)
	return o.importing(t, writeProject(t, files))
}

func (o overseen) importing(t *testing.T, source string) overseen {
	o.t, o.name = t, fmt.Sprint("overseen", overseenCodebases.Add(1))
	_, err := o.operator.Import(t.Context(), &agentmeshv1.ImportRequest{Source: []byte(source), Name: o.name}, nil)
	check(t, err)
	eventually(t, "the follower has the codebase", func() bool {
		_, err := o.follower.Client.Upstream(t.Context(), o.name)
		return err == nil
	})
	return o
}

// holder is a client of the follower with a new token.
func (o overseen) holder(identity, role string, paths ...string) *client.Client {
	return o.follower.WithToken(o.t, issue(o.t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: identity, Role: role, Paths: paths}).Secret)
}

func (o overseen) agent(name string) agent { return o.session(o.follower.Client, name) }

func (o overseen) session(c *client.Client, name string) agent {
	o.t.Helper()
	var s *client.Session
	eventually(o.t, "the session is on the head", func() bool {
		var err error
		s, err = c.Connect(o.t.Context(), client.Options{Codebase: o.name, Agent: name, Intent: "the work of " + name})
		check(o.t, err)
		return s.Info.CodebaseVersion == o.head()
	})
	return agent{Session: s, T: o.t}
}

func (o overseen) head() string {
	oriented, err := o.operator.Oversight().GetOrientation(o.t.Context(), &agentmeshv1.GetOrientationRequest{Codebase: o.name})
	check(o.t, err)
	return oriented.Head
}

func (o overseen) wantHead(path, want string) {
	o.t.Helper()
	wantSame(o.t, path+" at the head", o.agent("reader").MustRead(path), want)
}

func (o overseen) item(req *agentmeshv1.CreateWorkRequest) *agentmeshv1.Work {
	o.t.Helper()
	req.Codebase, req.Title = o.name, "An item"
	work, err := o.operator.Work().CreateWork(o.t.Context(), req)
	check(o.t, err)
	return work
}

// working is an agent that has selected a new work item.
func (o overseen) working(req *agentmeshv1.CreateWorkRequest) (agent, *agentmeshv1.Work) {
	o.t.Helper()
	a := o.agent("worker")
	oriented, err := a.SelectWork(o.t.Context(), o.item(req).Id)
	check(o.t, err)
	return a, oriented.Work
}

// escalation checks that a stop's message names an open record with all that a
// person needs, and that it asks for exactly these paths.
func (o overseen) escalation(a agent, message, code, action string, paths ...string) *agentmeshv1.Escalation {
	t := o.t
	t.Helper()
	wantStop(t, message, code)
	e, err := o.reviewer.Oversight().GetEscalation(t.Context(), &agentmeshv1.GetEscalationRequest{Codebase: o.name, Id: nodetest.EscalationID.FindString(message)})
	check(t, err)
	wantSame(t, "escalation", fmt.Sprint(e.State, e.Code, e.BlockedAction, e.ChangesetId, e.Paths), fmt.Sprint("open", code, action, a.Info.ChangesetId, paths))
	for _, field := range []string{e.Agent, e.Identity, e.Intent, e.Revision, e.Conflict, e.SafeWork, e.Needed, e.Decider, e.CreatedAt} {
		if field == "" {
			t.Errorf("the escalation is not complete: %v", e)
		}
	}
	return e
}

func (o overseen) wantOpen(count int) {
	o.t.Helper()
	open, err := o.reviewer.Oversight().ListEscalations(o.t.Context(), &agentmeshv1.ListEscalationsRequest{Codebase: o.name})
	check(o.t, err)
	if len(open.Escalations) != count {
		o.t.Errorf("want %d open escalations: %v", count, open)
	}
}

func (o overseen) tryGrant(by *client.Client, e *agentmeshv1.Escalation) error {
	_, err := by.Oversight().Decide(o.t.Context(), &agentmeshv1.DecideRequest{Codebase: o.name, Id: e.Id, Grant: true})
	return err
}

// decide waits, as an agent would, until the agent's own Watch tells the decision.
func (o overseen) decide(a agent, by *client.Client, req *agentmeshv1.DecideRequest) {
	t := o.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := a.Watch(ctx, map[bool]string{true: "escalation.granted", false: "escalation.denied"}[req.Grant])
	check(t, err)
	req.Codebase = o.name
	_, err = by.Oversight().Decide(ctx, req)
	check(t, err)
	for event, err := range events {
		check(t, err)
		wantText(t, event.Details, req.Id)
		wantSame(t, "the event's changeset", event.ChangesetId, a.Info.ChangesetId)
		return
	}
}

func (o overseen) grant(a agent, by *client.Client, e *agentmeshv1.Escalation) {
	o.t.Helper()
	o.decide(a, by, &agentmeshv1.DecideRequest{Id: e.Id, Grant: true})
}

func creation(path, content string) *agentmeshv1.FileEdit {
	return &agentmeshv1.FileEdit{Path: []byte(path), Content: []byte(content)}
}

func linkTo(path, target string) *agentmeshv1.FileEdit {
	return &agentmeshv1.FileEdit{Path: []byte(path), Content: []byte(target), Mode: agentmeshv1.FileMode_FILE_MODE_SYMLINK}
}
