package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Each way of landing in one call must get past an approval, and a folder past
// the end of its token.
func TestOneCallLandingsCanBeFinished(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural + "approval_paths: [auth/**]\n", "auth/a.txt": "old\n", "notes.txt": "1\n2\n3\nlast\n"}))
	withToken := func(dir, token string) func(*exec.Cmd) {
		return func(cmd *exec.Cmd) { cmd.Dir, cmd.Env = dir, append(cmd.Env, "AGENTMESH_TOKEN="+token) }
	}
	newToken := func(args ...string) string {
		return strings.TrimSpace(node.run(append([]string{"token", "create"}, args...)...).ok(t))
	}
	reviewer, oversight := newToken("reviewer", "--role", "reviewer"), node.dial(client.AdminToken).Oversight()
	grant := func(flags ...string) string {
		var open []*agentmeshv1.Escalation
		eventually(t, "an escalation is open", func() bool {
			listed, err := oversight.ListEscalations(t.Context(), &agentmeshv1.ListEscalationsRequest{})
			check(t, err)
			open = listed.Escalations
			return len(open) > 0
		})
		return run(t, withToken("", reviewer), append([]string{"escalations", "grant", open[0].Id, "--data", node.dir}, flags...)...).ok(t)
	}

	claude := stdioAgent(t, node)
	claude.OK("dk_connect", mcpArgs{"intent": "Change auth"})
	claude.OK("dk_file_read", mcpArgs{"path": "auth/a.txt"})
	claude.OK("dk_file_write", mcpArgs{"path": "auth/a.txt", "content": "new\n"})
	claude.Refused("mesh_land", nil, "approval_required")
	grant()
	claude.OK("mesh_land", nil, "Landed as v2")

	revert := command(t.Context(), "revert", "v2", "--await-decision", "--data", node.dir)
	check(t, revert.Start())
	grant()
	check(t, revert.Wait())
	wantText(t, node.run("cat", "auth/a.txt").ok(t), "old")

	f := folder{t, t.TempDir()}
	run(t, withToken("", newToken("writer", "--path", "docs/**")), "work", f.dir, "--intent", "Write", "--data", node.dir).ok(t)
	wantText(t, f.run("orient", "--data", node.dir).ok(t), "docs/**")
	node.run("token", "revoke", "writer").ok(t)
	f.write("docs/new.md", "text\n")
	f.run("land").fails(t, 1, "same identity")
	wantText(t, run(t, withToken(f.dir, newToken("writer")), "land").ok(t), "Landed v4")

	// An edit is shown again. Others' landings keep the request, also where a sync merges them into its files.
	f, other := node.workFolder(t, "approved"), node.agent("other")
	f.write("auth/a.txt", "newer\n")
	first := f.run("land")
	first.fails(t, 1, "approval_required", "is held")
	for _, command := range [][]string{{"escalations", "grant", escalationID.FindString(first.stderr)}, {"approve", "any", "--receipt", "any"}, {"revert", "v2"}} {
		f.run(append(command, "--data", node.dir)...).fails(t, 1, "is for a person")
	}
	f.edit("notes.txt", "1", "ours\n1")
	f.run("land").fails(t, 1, "approval_required")
	node.run("escalations", "grant", escalationID.FindString(first.stderr)).fails(t, 1, "request_changed")
	for range 2 {
		other.edit("notes.txt", "last", "last, and more")
		other.land()
		f.run("sync").fails(t, 0, "waits for a decision")
	}
	wantText(t, grant("--wait"), "has landed as v7")
	wantText(t, f.run("land").ok(t), "Landed v7")
	wantSame(t, "the merged file", node.run("cat", "notes.txt").ok(t), "ours\n1\n2\n3\nlast, and more, and more\n")

	// A revert is held too, and outlives its command.
	wantText(t, node.run("log", "--agent", "other", "--since", "1h").ok(t), "v5", "v6")
	node.run("log", "--agent", "nobody").fails(t, 1, "approved, other")
	wantText(t, node.run("revert", "v5..v7", "--dry-run").ok(t), "revert  v5", "-newer")
	node.run("revert", "v5..v7").fails(t, 1, "is held", "--await-decision")
	wantText(t, grant("--wait"), "has landed as v8")
	wantSame(t, "the reverted file", node.run("cat", "notes.txt").ok(t), "1\n2\n3\nlast\n")
	wantText(t, node.run("show").ok(t), "Revert v5..v7", "This reverts commit")

	f.write("auth/b.txt", "b\n")
	waiting := command(t.Context(), "land", "--wait")
	waiting.Dir = f.dir
	check(t, waiting.Start())
	grant()
	check(t, waiting.Wait())
	wantSame(t, "the awaited file", node.run("cat", "auth/b.txt").ok(t), "b\n")
}

func TestARevertOfSeveralLeavesPullsAlone(t *testing.T) {
	t.Parallel()
	person := gittest.New(t)
	person.Commit("Start", map[string]string{policyPath: structural})
	node := startNode(t, person.Dir)
	node.readyWith("agent.txt").merge()
	person.Commit("By a person", map[string]string{"person.txt": "mine\n"})
	node.run("pull").ok(t)
	node.run("revert", "v2..v3").fails(t, 0, "it is a pull", "Landed v4")
	wantSame(t, "the files", node.run("ls").ok(t), policyPath+"\nperson.txt\n")
	wantText(t, node.run("revert", "v3").ok(t), "Landed v5")
}
