package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agentmesh/agentmesh/node/client"
)

// operatorFolder is a work folder whose identity may change the policy.
func (p *process) operatorFolder(t *testing.T) folder {
	token, err := client.ReadToken(p.dir, client.AdminToken)
	check(t, err)
	dir := filepath.Join(t.TempDir(), "repair")
	run(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "AGENTMESH_TOKEN="+token) }, "work", dir, "--intent", "Repair the gate", "--data", p.dir).ok(t)
	return folder{t, dir}
}

func TestAGateThatNothingCanPassDoesNotBlockItsOwnRepair(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	f := startNode(t, writeProject(t, map[string]string{policyPath: "verify: exit 3\n"})).operatorFolder(t)
	f.write(policyPath, "verify: echo still broken; exit 4\n")
	f.run("land").fails(t, 1, "already red", "proposed:", "still broken")
	f.write(policyPath, "verify: exit 0\n")
	f.write("rider.txt", "")
	f.run("land").fails(t, 1, "already red")
	check(t, os.Remove(f.path("rider.txt")))
	wantText(t, f.run("land").ok(t), "Landed v2")
}

func TestAGateIsBrokenOnlyIfNoNodeHasItsTool(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	// The tool passes the head, and refuses a tree that does away with it.
	tools := t.TempDir()
	check(t, os.WriteFile(filepath.Join(tools, "rare-tool"), []byte("#!/bin/sh\necho the tool ran\ngrep -q rare-tool "+policyPath+"\n"), 0o755))
	lacking := startNode(t, writeProject(t, map[string]string{policyPath: "verify: rare-tool\n"}))
	equipped := startNodeWith(t, []string{"PATH=" + tools + ":" + os.Getenv("PATH")}, "--join", lacking.invite())
	f := lacking.operatorFolder(t)
	f.write(policyPath, "verify: exit 0\n")
	f.run("land").fails(t, 1, "the tool ran")
	equipped.run("leave").ok(t)
	wantText(t, f.run("land").ok(t), "Landed v2")
}

func TestAnOperatorsRepairLandsWhenNothingCanBeFetched(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(registry.Close)
	node := startNodeWith(t, []string{"GOPROXY=" + registry.URL, "GOSUMDB=off"})
	operator, err := client.ReadToken(node.dir, client.AdminToken)
	check(t, err)
	for i, repair := range []string{"verify: []\n", structural, "setup: rare-tool\n", "verify: rare-tool\n"} {
		for _, route := range []string{"land", "pull"} {
			name := fmt.Sprint(route, i)
			t.Run(name, func(t *testing.T) {
				origin, person := newUpstream(t)
				person.Commit("Need a library", map[string]string{
					policyPath: "", "go.mod": "module app\n\ngo 1.22\n\nrequire example.test/library v1.0.0\n",
					"library.go": "package app\n\nimport _ \"example.test/library\"\n",
				})
				person.Git("push", "origin", "HEAD")
				node.run("import", origin.Dir, "--name", name).ok(t)
				var done result
				if files := map[string]string{policyPath: repair, "other.txt": ""}; route == "pull" {
					person.Commit("Repair the gates", files)
					person.Git("push", "origin", "HEAD")
					done = node.run("pull", "--codebase", name)
				} else {
					f := folder{t, filepath.Join(t.TempDir(), "repair")}
					run(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "AGENTMESH_TOKEN="+operator) },
						"work", f.dir, "--intent", "Repair the gates", "--codebase", name, "--data", node.dir).ok(t)
					writeFiles(t, f.dir, files)
					done = f.run("land")
				}
				wantText(t, done.ok(t)+done.stderr, "v2 is unverified")
			})
		}
	}
}

func TestAnOperatorsRepairLandsWithoutASandbox(t *testing.T) {
	t.Parallel()
	git, err := exec.LookPath("git")
	check(t, err)
	gitOnly := t.TempDir()
	check(t, os.Symlink(git, filepath.Join(gitOnly, "git")))
	f := startNodeWith(t, []string{"PATH=" + gitOnly}, writeProject(t, map[string]string{policyPath: "verify: exit 0\n"})).operatorFolder(t)
	f.write(policyPath, "verify: []\n")
	wantText(t, f.run("land").ok(t), "Landed v2")
}

func TestAPullMendsAPolicyThatCannotBeRead(t *testing.T) {
	t.Parallel()
	origin, person := newUpstream(t)
	person.Commit("Mistype", map[string]string{policyPath: "verfy: []\n"})
	person.Git("push", "origin", "HEAD")
	node := startNode(t, origin.Dir)
	person.Commit("Correct", map[string]string{policyPath: "verify: []\n", "other.txt": ""})
	person.Git("push", "origin", "HEAD")
	node.run("pull").ok(t)
	cluster{node}.agreeOn("v2")
}

func TestAnAgentsSetupNeedsAGrantOfThatScript(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural}))
	a := node.agent("asker")
	a.read(policyPath)
	askAndGrant := func(policy string, phrases ...string) {
		t.Helper()
		a.write(policyPath, structural+policy)
		stop := a.rejected()
		wantStop(t, stop, "protected_path")
		wantText(t, stop, phrases...)
		node.run("escalations", "grant", escalationID.FindString(stop)).ok(t)
	}
	askAndGrant("agent_mode: autonomous\n", "touches what is protected")
	askAndGrant("agent_mode: autonomous\nsetup: make deps\n", "runs with the network", `"make deps"`)
	askAndGrant("agent_mode: autonomous\nsetup: make other\n", `"make other"`)
	a.land()
	cluster{node}.agreeOn("v2")
}
