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

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"
)

func TestOversightCommands(t *testing.T) {
	t.Parallel()
	project := writeProject(t, map[string]string{"auth/a.txt": "a\n"})
	run(t, nil, "policy", "init", project).ok(t)
	template, err := os.ReadFile(filepath.Join(project, policyPath))
	check(t, err)
	writeFiles(t, project, map[string]string{policyPath: string(template) + "approval_path: auth\n"})
	run(t, nil, "policy", "check", project).fails(t, 1, fmt.Sprintf("policy.yaml:%d", strings.Count(string(template), "\n")+1), "approval_paths")
	writeFiles(t, project, map[string]string{policyPath: "\ufeffevidence_profile: Structural\r\napproval_paths: auth\r\nprotected_paths: '*.sql'\r\n"})
	run(t, nil, "policy", "check", project).fails(t, 0, `"*.sql" matches no file`, "valid")
	const codebase = "overseen"
	node := startNode(t, project, "--name", codebase)
	cli := func(args ...string) result { return node.run(append(args, "--codebase", codebase)...) }

	secret := strings.TrimSpace(cli("token", "create", "scripted").ok(t))
	session, err := node.withToken(t, secret).Connect(t.Context(), client.Options{Agent: "operator\x1b[2K", Intent: "Tidy up"})
	check(t, err)
	a := agent{session, t}
	asSession := func(args ...string) result {
		return run(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "AGENTMESH_SESSION="+a.ID) }, append(args, "--data", node.dir)...)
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
	wantStop(t, a.api().Forced(codes.FailedPrecondition), "approval_required")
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
	wantText(t, node.run("token", "revoke", "scripted").ok(t), "revoked", codebase)
	wantText(t, node.run("audit", "--cluster").ok(t), "token_revoked", "for scripted")
	if log := node.log(); strings.Contains(log, "amt_") {
		t.Errorf("a token is in the log:\n%s", log)
	}
}
