package node_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/mcp"
)

type mcpArgs = map[string]any

// mcpIn serves the tools as `agentmesh mcp` does when it is started in dir.
func (n *testNode) mcpIn(t *testing.T, dir string) nodetest.MCPAgent {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	done := make(chan error)
	go func() {
		done <- mcp.Serve(t.Context(), mcp.Config{Client: n.Client, Dir: dir, DataDir: n.Dir}, serverIn, serverOut)
	}()
	t.Cleanup(func() { check(t, <-done) })
	secret, err := client.ReadToken(n.Dir, client.AgentToken)
	check(t, err)
	return nodetest.ConnectMCP(t, &sdk.IOTransport{Reader: clientIn, Writer: clientOut}, secret)
}

func TestMCPAndAnEditorShareAFolder(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{
		policyPath: structural, ".gitignore": "*.log\n", ".gitattributes": "*.bat text eol=crlf\n",
		"price.go": priceSource, "notes.txt": "one\n", "run.bat": "a\nb\n", "old.txt": "old\n",
	})
	f := n.folder(t, "author")
	a := n.mcpIn(t, f.Dir)

	f.write("notes.txt", "by the editor\n")
	f.Git("commit", "--all", "--message", "Note it")
	f.write("extra.go", "package shop\n\nfunc Extra() {}\n")
	f.write(".env", "SECRET=1\n")
	f.write("build.log", "mine\n")
	a.OK("dk_file_read", mcpArgs{"path": filepath.Join(f.Dir, "notes.txt")}, "by the editor")
	a.OK("dk_context", mcpArgs{"query": "Extra"}, "extra.go:3 Extra")
	a.OK("dk_file_write", mcpArgs{"path": "sub/new.txt", "content": "by the tool\n"})
	a.OK("mesh_edit", mcpArgs{"path": "run.bat", "old_text": "b", "new_text": "c"})
	a.OK("mesh_rename", mcpArgs{"from": "old.txt", "to": "moved.txt"})
	wantSame(t, "the files on disk", f.read("sub/new.txt")+f.read("run.bat")+f.read("moved.txt"), "by the tool\na\r\nc\r\nold\n")
	wantSame(t, "the local commit", f.Git("log", "-1", "--format=%s"), "Note it")
	a.Refused("dk_file_write", mcpArgs{"path": "build.log", "content": "x"}, "ignored")
	a.OK("dk_file_write", mcpArgs{"path": "other.log", "content": "x"}, "git add --force")

	// What the agent has read counts until its editor changes the file.
	a.OK("dk_file_read", mcpArgs{"path": "price.go"})
	f.write("notes.txt", "by the editor, twice\n")
	a.OK("dk_file_write", mcpArgs{"path": "price.go", "content": replaced(t, priceSource, "cents / 5", "cents / 4")})
	f.edit("price.go", "cents / 10", "cents / 9")
	a.Refused("dk_file_write", mcpArgs{"path": "price.go", "content": priceSource}, "unread")

	a.OK("mesh_land", nil, "Landed as v2", "added sub/new.txt", "changed notes.txt", "deleted old.txt", "`git add` it: .env")
	wantText(t, n.atHead("notes.txt")+n.atHead("sub/new.txt")+n.atHead("run.bat")+n.atHead("price.go"), "twice\nby the tool\na\nc\n", "cents / 4", "cents / 9")
	f.wantStatus("?? .env")

	// A write from what was read before a sync undoes nothing that the sync brought.
	remembered := a.OK("dk_file_read", mcpArgs{"path": "price.go"})
	other := n.Agent("other")
	other.Replace("price.go", "cents / 9", "cents / 8")
	other.MustLand()
	a.OK("mesh_sync", nil, "v3", "changed on disk: 1")
	a.OK("dk_file_write", mcpArgs{"path": "price.go", "content": replaced(t, remembered, "cents / 4", "cents / 3")})
	wantText(t, f.read("price.go"), "cents / 3", "cents / 8")

	a.OK("dk_connect", mcpArgs{"intent": "As dkod's agents do"}, "would land: 1")
	a.OK("dk_submit", mcpArgs{"intent": "Raise it again"})
	a.OK("dk_verify", nil)
	f.write("late.txt", "never submitted\n")
	a.Refused("dk_merge", nil, "not submitted")
	a.OK("dk_submit", mcpArgs{"intent": "Raise it again"})
	a.OK("dk_merge", nil, "Landed as v4")
	wantSame(t, "the subject", f.Git("log", "-1", "--format=%s"), "Raise it again")
	a.OK("dk_close", nil)
	a.OK("mesh_land", nil, "Nothing to land")
}

func TestMCPInAFolderWarnsOfOverlapsAndSettlesConflicts(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "logo.bin": "\x00a"})
	left, right := n.folder(t, "left"), n.folder(t, "right")
	first, second := n.mcpIn(t, left.Dir), n.mcpIn(t, right.Dir)
	left.edit("price.go", "cents / 5", "cents / 4")
	right.edit("price.go", "cents / 5", "cents / 6")
	left.write("logo.bin", "\x00left")
	right.write("logo.bin", "\x00right")
	// The first agent calls no tool.
	eventually(t, "the second hears of the first", func() bool {
		return strings.Contains(second.OK("mesh_map", nil), "left is also changing Tax")
	})
	if again := second.OK("mesh_map", nil); strings.Contains(again, "also changing") {
		t.Errorf("the warning came twice:\n%s", again)
	}
	first.OK("dk_status", nil, "right is also changing Tax")
	first.OK("mesh_land", nil, "Landed as v2")

	second.Refused("mesh_land", nil, "Conflict in price.go", "Conflict in logo.bin", "call dk_resolve")
	wantText(t, right.read("price.go"), "<<<<<<<", "cents / 4", "cents / 6")
	second.Refused("dk_resolve", mcpArgs{"resolution": "proceed"}, "price.go", "markers")
	second.Refused("mesh_land", nil, "markers")
	right.write("price.go", replaced(t, priceSource, "cents / 5", "cents / 7"))
	second.OK("mesh_land", nil, "Landed as v3")
	wantText(t, n.atHead("price.go")+n.atHead("logo.bin"), "cents / 7", "\x00right")
}

func TestMCPOutsideAFolderTellsOfEditsOnDisk(t *testing.T) {
	t.Parallel()
	files := map[string]string{policyPath: structural, ".gitignore": "*.log\n", "a.txt": "a\n", "b.txt": "b\n"}
	clone := gittest.New(t)
	clone.Commit("Start", files)
	for kind, dir := range map[string]string{"a clone": clone.Dir, "a plain folder": writeProject(t, files)} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n, disk := startProject(t, files), gittest.At(t, dir)
			disk.Write(map[string]string{"dirty.txt": "from before the agent\n"})
			a := n.mcpIn(t, dir)
			a.OK("dk_connect", mcpArgs{"intent": "Edit"})
			a.OK("dk_file_write", mcpArgs{"path": "new.txt", "content": "new\n"})
			disk.Write(map[string]string{"a.txt": "by the editor\n", "test.log": "", ".claude/settings.local.json": "{}"})
			check(t, os.Remove(filepath.Join(dir, "b.txt")))
			a.Refused("mesh_land", nil, "Nothing has landed", ":\n  a.txt\n  b.txt\nNext")
			a.Refused("dk_merge", nil, "Nothing has landed")
			wantSame(t, "the head", n.Status().Codebases[0].Version, "v1")

			a.OK("mesh_edit", mcpArgs{"path": "a.txt", "old_text": "a", "new_text": "by the editor"})
			a.Refused("mesh_land", nil, ":\n  b.txt\nNext")
			a.OK("mesh_land", mcpArgs{"without_disk_edits": true}, "Landed as v2")
			a.OK("mesh_delete", mcpArgs{"path": "new.txt"})
			a.OK("mesh_land", nil, "Landed as v3")
		})
	}
}
