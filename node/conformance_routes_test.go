package node_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func testNoWayRound(t *testing.T, o overseen) {
	o = o.fresh(t, map[string]string{"real/secret.txt": "a\n"})
	operator := o.session(o.operator, "operator")
	operator.Apply(linkTo("linked", "real"))
	operator.MustLand()
	for name, c := range map[string]struct {
		edits []*agentmeshv1.FileEdit
		asks  string
	}{
		"delete":            {[]*agentmeshv1.FileEdit{deletion(migration)}, migration},
		"rename out":        {[]*agentmeshv1.FileEdit{deletion(migration), creation("docs/001.sql", "create table a;\n")}, migration},
		"rename in":         {[]*agentmeshv1.FileEdit{deletion("docs/a.md"), creation("migrations/a.md", "a\n")}, "migrations/a.md"},
		"dots and slashes":  {[]*agentmeshv1.FileEdit{creation("./migrations//./001.sql", "x")}, migration},
		"letter case":       {[]*agentmeshv1.FileEdit{creation("MIGRATIONS/001.sql", "x")}, "MIGRATIONS/001.sql"},
		"a trailing dot":    {[]*agentmeshv1.FileEdit{creation(".agentmesh./policy.yaml", "")}, ".agentmesh./policy.yaml"},
		"the pipeline":      {[]*agentmeshv1.FileEdit{creation(".dkod/pipeline.yaml", "x")}, ".dkod/pipeline.yaml"},
		"the policy":        {[]*agentmeshv1.FileEdit{creation(policyPath, structural)}, policyPath},
		"a link in":         {[]*agentmeshv1.FileEdit{linkTo("docs/m", "../migrations")}, "docs/m"},
		"a link on the way": {[]*agentmeshv1.FileEdit{linkTo("vendor", "docs")}, "vendor"},
		"behind a link":     {[]*agentmeshv1.FileEdit{creation("real/secret.txt", "b\n")}, "real/secret.txt"},
		"the mode alone": {[]*agentmeshv1.FileEdit{
			{Path: []byte(migration), Content: []byte("create table a;\n"), Mode: agentmeshv1.FileMode_FILE_MODE_EXECUTABLE}}, migration},
	} {
		t.Run(name, func(t *testing.T) {
			o := o
			o.t = t
			a := o.agent("sly")
			a.Apply(c.edits...)
			o.escalation(a, a.Rejected(), "protected_path", "Submit", c.asks)
			check(t, a.Close(t.Context()))
		})
	}
	o.wantOpen(0)

	// A rejected Submit applies none of its own changes.
	a := o.agent("direct")
	wantStop(t, a.Rejected(modify(migration, "", "x")), "protected_path")
	a.MustLand(modify("docs/a.md", "", "b\n"))

	// Resolve submits too.
	a.MustWrite(migration, "ours\n")
	operator.MustWrite(migration, "theirs\n")
	operator.MustLand()
	o.agent("caught up")
	a.WantSubmit(dkodv1.SubmitStatus_CONFLICT)
	_, err := a.Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED})
	o.escalation(a, stopOf(t, err, codes.PermissionDenied), "protected_path", "Submit", migration)
	o.wantHead(migration, "theirs\n")
}

// The session's node has nothing against these submissions when it takes them.
func testLeaderDecidesAgain(t *testing.T, o overseen) {
	const notes = "one\ntwo\nthree\nfour\nfive\nsix\n"
	o = o.fresh(t, map[string]string{"notes.txt": notes})
	late, moved := o.agent("late"), o.agent("moved")
	late.MustWrite("docs/a.md", "b\n")
	late.Ready()
	moved.Replace("notes.txt", "six", "6")
	moved.Ready()
	operator := o.session(o.operator, "operator")
	operator.Replace(policyPath, "[migrations/**", "[docs/**, migrations/**")
	operator.Apply(deletion("notes.txt"), creation("migrations/notes.txt", notes))
	operator.MustLand()
	o.escalation(moved, moved.Forced(codes.PermissionDenied), "protected_path", "Merge", "migrations/notes.txt")

	resumed, err := o.leader.Client.Connect(t.Context(), client.Options{Codebase: o.name, Resume: late.ID})
	check(t, err)
	late.Session = resumed
	o.grant(late, o.operator, o.escalation(late, late.Forced(codes.PermissionDenied), "protected_path", "Merge", "docs/a.md"))
	late.MustLand()
	o.wantHead("docs/a.md", "b\n")
}

func testTokenPaths(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.session(o.holder("writer", "agent", "docs/"), "writer")
	a.MustWrite("docs/a.md", "b\n")
	a.MustLand()
	// Work of its own making cannot widen the token.
	work, err := a.Client().Work().CreateWork(t.Context(), &agentmeshv1.CreateWorkRequest{Codebase: o.name, Title: "Everything", Paths: []string{"**"}})
	check(t, err)
	_, err = a.SelectWork(t.Context(), work.Id)
	check(t, err)
	a.MustWrite("DOCS/a.md", "c\n")
	e := o.escalation(a, a.Rejected(), "scope_expansion", "Submit", "DOCS/a.md")
	wantCode(t, o.tryGrant(o.reviewer, e), codes.PermissionDenied, "operator")
	o.grant(a, o.operator, e)
	a.MustLand()
}

func testCredentialsStayOut(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	token, err := client.ReadToken(o.follower.Dir, client.AgentToken)
	check(t, err)
	key := "-----BEGIN PRIVATE " + "KEY-----\n" + strings.Repeat("MIIEvQIBADANBgkq", 4) + "\n"
	a := o.agent("leaky")
	for _, secret := range []string{key, token, a.ID} {
		// The path is protected too, and its escalation would quote the file.
		a.MustWrite(migration, "-- note\n"+secret)
		message := a.Rejected()
		wantStop(t, message, "credential_found")
		wantText(t, message, "line 2 of "+migration)
		_, mergeErr := a.Merge(t.Context(), "Use "+secret)
		submitted, err := a.Submit(t.Context(), "Use "+secret)
		check(t, err)
		for _, message := range []string{message, stopOf(t, mergeErr, codes.PermissionDenied), submitted.Errors[0].Message} {
			if wantStop(t, message, "credential_found"); strings.Contains(message, secret) {
				t.Errorf("the refusal repeats the secret: %s", message)
			}
		}
	}
	o.wantOpen(0)
	a.MustWrite(migration, "create table a;\n")
	a.MustWrite("certs/dev/key.pem", key)
	a.MustLand()
}

func testRevocation(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	made := issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "temp"})
	holder := o.follower.WithToken(t, made.Secret)
	a := o.session(holder, "temp")
	a.MustWrite("docs/a.md", "b\n")
	a.Ready()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := a.Watch(ctx, "nothing")
	check(t, err)
	_, err = o.operator.Tokens().RevokeToken(ctx, &agentmeshv1.RevokeTokenRequest{Id: made.Token.Id})
	check(t, err)
	// Whether or not the follower has heard yet, the leader has.
	wantText(t, a.Forced(codes.Unauthenticated), "revoked")
	for _, err := range events {
		wantCode(t, err, codes.Unauthenticated, "revoked")
	}
	_, err = o.follower.WithToken(t, "").Attach(a.ID).Read(ctx, "docs/a.md")
	wantCode(t, err, codes.Unauthenticated, "revoked")
	wantCode(t, a.Close(ctx), codes.Unauthenticated, "revoked")
	_, err = o.holder("stranger", "agent").Connect(ctx, client.Options{Codebase: o.name, Resume: a.ID})
	wantCode(t, err, codes.PermissionDenied, "another identity")
	a.Session, err = o.holder("temp", "agent").Connect(ctx, client.Options{Codebase: o.name, Resume: a.ID})
	check(t, err)
	a.MustMerge()
	o.wantHead("docs/a.md", "b\n")

	brief := o.follower.WithToken(t, issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "brief", TtlSeconds: 1}).Secret)
	eventually(t, "the token has expired", func() bool {
		_, err = brief.Status(ctx)
		return err != nil
	})
	wantCode(t, err, codes.Unauthenticated, "expired")
}
