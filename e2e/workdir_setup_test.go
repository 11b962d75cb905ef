package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
)

func TestANewFolderIsReadyToUse(t *testing.T) {
	t.Parallel()
	person := gittest.New(t)
	person.Commit("Start", map[string]string{
		policyPath:   structural + "setup: test -f .env && mkdir -p deps && echo installed > deps/made.txt\n",
		".gitignore": "config/local*\n*.key\n", ".worktreeinclude": "\ufeff.env\r\nconfig/\r\nscratch.txt\r\n", "config/shared.txt": "shared\n",
	})
	person.Write(map[string]string{".git/info/exclude": ".env\n", ".env": "SECRET=1\n", "config/local a.txt": "mine\n", "scratch.txt": "not ignored\n", "unnamed.key": "key\n"})
	node := startNode(t, person.Dir)

	// Another project's checkout gives nothing.
	unrelated := gittest.New(t)
	unrelated.Commit("Other", map[string]string{".worktreeinclude": ".env\n"})
	unrelated.Write(map[string]string{".env": "OTHER=1\n"})
	f := folder{t, filepath.Join(t.TempDir(), "ready")}
	run(t, inDir(unrelated.Dir), "work", f.dir, "--intent", "Be ready", "--setup", "--data", node.dir).ok(t)
	wantSame(t, "the folder's files", f.read(".env")+f.read("config/local a.txt")+f.read("deps/made.txt"), "SECRET=1\nmine\ninstalled\n")
	for _, name := range []string{"scratch.txt", "unnamed.key"} {
		if _, copied := f.contents()[name]; copied {
			t.Errorf("%s was copied", name)
		}
	}
	wantSame(t, "git status", gittest.At(t, f.dir).Git("status", "--porcelain"), "")

	// Commands in the folder are about its codebase.
	node.run("import", unrelated.Dir, "--name", "second").ok(t)
	wantText(t, run(t, func(cmd *exec.Cmd) { cmd.Dir, cmd.Env = f.dir, append(cmd.Env, "AGENTMESH_DATA=") }, "ls").ok(t), "config/shared.txt")

	check(t, os.Remove(f.path(".env")))
	f.run("folder", "setup").fails(t, 2, "the set-up stopped at `test -f .env", "agentmesh folder setup")
}

func TestMCPFindsItsNodeAndActsAsItsAgent(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural, "notes.txt": "one\n", ".cursor/mcp.json": "{}\n"}))
	f := node.workFolder(t, "author")
	f.run("mcp", "config", "cursor", "--write").fails(t, 2, "would land")
	wantText(t, f.run("mcp", "config", "claude", "--write").stderr, "--allowedTools mcp__agentmesh")
	operator, err := client.ReadToken(node.dir, client.AdminToken)
	check(t, err)
	node.stop()

	start := func(dir string) nodetest.MCPAgent {
		cmd := command(t.Context(), "mcp", "--data", node.dir, "--agent", "claude")
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "AGENTMESH_TOKEN="+operator)
		return nodetest.ConnectMCP(t, &sdk.CommandTransport{Command: cmd}, operator)
	}
	inFolder, outside := start(f.dir), start(t.TempDir())
	inFolder.Refused("mesh_land", nil, "no node is serving")
	outside.Refused("dk_connect", mcpArgs{"intent": "Look"}, "no node is serving")
	node.start()
	outside.OK("dk_connect", mcpArgs{"intent": "Look"})
	inFolder.OK("dk_status", nil)
	node.kill()
	node.start() // on other ports
	for _, a := range []nodetest.MCPAgent{inFolder, outside} {
		a.OK("mesh_orient", nil, "You are claude, with the role agent")
	}
	f.write("notes.txt", "two\n")
	inFolder.OK("mesh_land", nil, "Landed as v2")
	wantSame(t, "what `git add -A` would take", gittest.At(t, f.dir).Git("status", "--porcelain"), "")
}

func TestAFolderOnAFullDiskIsFinishedByTheNextCommand(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("d/", 1000) + "deep.txt"
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural, "large.txt": strings.Repeat("a line\n", 100_000)}))
	f := folder{t, filepath.Join(t.TempDir(), "cramped")}
	// To git and to us, a limit on a file's size is a disk that fills up halfway.
	cramped := func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `trap "" XFSZ; ulimit -f 200; exec "$@"`, "sh"}, cmd.Args...)
	}
	run(t, cramped, "work", f.dir, "--intent", "Fit", "--data", node.dir).fails(t, 2, "`agentmesh sync` in the folder finishes it")
	other := node.agent("other")
	other.write(deep, "deep\n")
	other.land()
	f.run("sync").ok(t)
	if len(f.read("large.txt")) != 700_000 || f.read(deep) != "deep\n" {
		t.Error("the folder is not whole")
	}
	wantText(t, f.run("land").ok(t), "Nothing to land")
}
