package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	operator.apply(linkTo("linked", "real"))
	operator.land()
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
			a.apply(c.edits...)
			o.escalation(a, a.rejected(), "protected_path", "Submit", c.asks)
			check(t, a.Close(t.Context()))
		})
	}
	o.wantOpen(0)

	// A rejected Submit applies none of its own changes.
	a := o.agent("direct")
	wantStop(t, a.rejected(modify(migration, "", "x")), "protected_path")
	a.land(modify("docs/a.md", "", "b\n"))

	// Resolve submits too.
	a.write(migration, "ours\n")
	operator.write(migration, "theirs\n")
	operator.land()
	o.agent("caught up")
	a.submit(dkodv1.SubmitStatus_CONFLICT)
	_, err := a.Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED})
	o.escalation(a, stopOf(t, err, codes.PermissionDenied), "protected_path", "Submit", migration)
	o.wantHead(migration, "theirs\n")
}

// The session's node has nothing against these submissions when it takes them.
func testLeaderDecidesAgain(t *testing.T, o overseen) {
	const notes = "one\ntwo\nthree\nfour\nfive\nsix\n"
	o = o.fresh(t, map[string]string{"notes.txt": notes})
	late, moved := o.agent("late"), o.agent("moved")
	late.write("docs/a.md", "b\n")
	late.ready()
	moved.edit("notes.txt", "six", "6")
	moved.ready()
	operator := o.session(o.operator, "operator")
	operator.edit(policyPath, "[migrations/**", "[docs/**, migrations/**")
	operator.apply(deletion("notes.txt"), creation("migrations/notes.txt", notes))
	operator.land()
	o.escalation(moved, moved.forced(codes.PermissionDenied), "protected_path", "Merge", "migrations/notes.txt")

	resumed, err := o.leader.client.Connect(t.Context(), client.Options{Codebase: o.name, Resume: late.ID})
	check(t, err)
	late.Session = resumed
	o.grant(late, o.operator, o.escalation(late, late.forced(codes.PermissionDenied), "protected_path", "Merge", "docs/a.md"))
	late.land()
	o.wantHead("docs/a.md", "b\n")
}

func testTokenPaths(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.session(o.holder("writer", "agent", "docs/"), "writer")
	a.write("docs/a.md", "b\n")
	a.land()
	// Work of its own making cannot widen the token.
	work, err := a.Client().Work().CreateWork(t.Context(), &agentmeshv1.CreateWorkRequest{Codebase: o.name, Title: "Everything", Paths: []string{"**"}})
	check(t, err)
	_, err = a.SelectWork(t.Context(), work.Id)
	check(t, err)
	a.write("DOCS/a.md", "c\n")
	e := o.escalation(a, a.rejected(), "scope_expansion", "Submit", "DOCS/a.md")
	wantCode(t, o.tryGrant(o.reviewer, e), codes.PermissionDenied, "operator")
	o.grant(a, o.operator, e)
	a.land()
}

func testCredentialsStayOut(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	token, err := client.ReadToken(o.follower.dir, client.AgentToken)
	check(t, err)
	key := "-----BEGIN PRIVATE " + "KEY-----\n" + strings.Repeat("MIIEvQIBADANBgkq", 4) + "\n"
	a := o.agent("leaky")
	for _, secret := range []string{key, token, a.ID} {
		// The path is protected too, and its escalation would quote the file.
		a.write(migration, "-- note\n"+secret)
		message := a.rejected()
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
	a.write(migration, "create table a;\n")
	a.write("certs/dev/key.pem", key)
	a.land()
}

func testRevocation(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	made := issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "temp"})
	holder := o.follower.withToken(t, made.Secret)
	a := o.session(holder, "temp")
	a.write("docs/a.md", "b\n")
	a.ready()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := a.Watch(ctx, "nothing")
	check(t, err)
	_, err = o.operator.Tokens().RevokeToken(ctx, &agentmeshv1.RevokeTokenRequest{Id: made.Token.Id})
	check(t, err)
	// Whether or not the follower has heard yet, the leader has.
	wantText(t, a.forced(codes.Unauthenticated), "revoked")
	for _, err := range events {
		wantCode(t, err, codes.Unauthenticated, "revoked")
	}
	_, err = o.follower.withToken(t, "").Attach(a.ID).Read(ctx, "docs/a.md")
	wantCode(t, err, codes.Unauthenticated, "revoked")
	wantCode(t, a.Close(ctx), codes.Unauthenticated, "revoked")
	_, err = o.holder("stranger", "agent").Connect(ctx, client.Options{Codebase: o.name, Resume: a.ID})
	wantCode(t, err, codes.PermissionDenied, "another identity")
	a.Session, err = o.holder("temp", "agent").Connect(ctx, client.Options{Codebase: o.name, Resume: a.ID})
	check(t, err)
	a.merge()
	o.wantHead("docs/a.md", "b\n")

	brief := o.follower.withToken(t, issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "brief", TtlSeconds: 1}).Secret)
	eventually(t, "the token has expired", func() bool {
		_, err = brief.Status(ctx)
		return err != nil
	})
	wantCode(t, err, codes.Unauthenticated, "expired")
}

func testOversightCommands(t *testing.T, o overseen) {
	project := writeProject(t, map[string]string{"auth/a.txt": "a\n"})
	run(t, nil, "policy", "init", project).ok(t)
	template, err := os.ReadFile(filepath.Join(project, policyPath))
	check(t, err)
	writeFiles(t, project, map[string]string{policyPath: string(template) + "approval_path: auth\n"})
	run(t, nil, "policy", "check", project).fails(t, 1, fmt.Sprintf("policy.yaml:%d", strings.Count(string(template), "\n")+1), "approval_paths")
	writeFiles(t, project, map[string]string{policyPath: "\ufeffevidence_profile: Structural\r\napproval_paths: auth\r\nprotected_paths: '*.sql'\r\n"})
	run(t, nil, "policy", "check", project).fails(t, 0, `"*.sql" matches no file`, "valid")
	o = o.importing(t, project)
	cli := func(args ...string) result { return o.leader.run(append(args, "--codebase", o.name)...) }

	secret := strings.TrimSpace(cli("token", "create", "scripted").ok(t))
	a := o.session(o.leader.withToken(t, secret), "operator\x1b[2K")
	asSession := func(args ...string) result {
		return run(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "AGENTMESH_SESSION="+a.ID) }, append(args, "--data", o.leader.dir)...)
	}
	item := decodeJSON[struct{ ID string }](t, cli("items", "create", "Tidy", "--path", "auth/", "--json").ok(t)).ID
	wantText(t, asSession("items", "select").ok(t), item, "selected")
	oriented := decodeJSON[map[string]json.RawMessage](t, asSession("orient", "--json").ok(t))
	wantSame(t, "orientation", fmt.Sprintf("%s %s %s", oriented["effectiveAgentMode"], oriented["agentModeSource"], oriented["evidenceProfile"]), `"guided" "default" "structural"`)

	a.write("auth/a.txt", "b\n")
	a.write("other.txt", "\x1b[1Ahidden\n")
	id := escalationID.FindString(asSession("items", "deviate", "It needs a note").ok(t))
	wantText(t, cli("escalations").ok(t), id, `scripted, as "operator\x1b[2K"`)
	wantText(t, cli("escalations", "show", id).ok(t), "It needs a note", `+\x1b[1Ahidden`)
	cli("escalations", "grant", id).ok(t)
	a.ready()
	shown := decodeJSON[struct{ Receipt string }](t, cli("approve", a.Info.ChangesetId, "--json").ok(t))
	wantStop(t, a.forced(codes.FailedPrecondition), "approval_required")
	cli("approve", a.Info.ChangesetId, "--receipt", shown.Receipt).ok(t)
	landed := a.merge()
	cli("items", "accept", item).fails(t, 1, "receipt_required")

	type entry struct {
		Action, Identity, Commit string
		Escalations              []string
		Evidence                 struct{ Passed bool }
	}
	entries := decodeJSON[[]entry](t, cli("audit", "--json").ok(t))
	var told []string
	for _, e := range entries {
		told = append(told, e.Identity+" "+e.Action)
	}
	wantSame(t, "audit", strings.Join(told, ", "),
		"operator work_created, scripted work_selected, scripted escalated, operator granted, scripted escalated, operator approved, scripted landed")
	if last := entries[len(entries)-1]; last.Commit != landed.CommitHash || !last.Evidence.Passed || len(last.Escalations) != 2 || !slices.Contains(last.Escalations, id) {
		t.Errorf("the landing is on record as %+v", last)
	}
	wantText(t, o.leader.run("token", "revoke", "scripted").ok(t), "revoked", o.name)
	wantText(t, o.leader.run("audit", "--cluster").ok(t), "token_revoked", "for scripted")
}
