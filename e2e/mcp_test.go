package e2e

import (
	"encoding/json"
	"net/http"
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

type mcpArgs = map[string]any

// stdioAgent sets Claude Code up, and starts what its settings say.
func stdioAgent(t *testing.T, node *process) nodetest.MCPAgent {
	project := t.TempDir()
	run(t, func(cmd *exec.Cmd) { cmd.Dir = project }, "mcp", "config", "claude", "--write", "--data", node.dir).ok(t)
	text, err := os.ReadFile(filepath.Join(project, ".mcp.json"))
	check(t, err)
	var settings struct {
		MCPServers map[string]struct{ Args []string }
	}
	check(t, json.Unmarshal(text, &settings))
	secret, err := client.ReadToken(node.dir, "agents/claude.token")
	if err != nil || strings.Contains(string(text), secret) {
		t.Fatalf("the settings are %s, %v", text, err)
	}
	args := append(settings.MCPServers["agentmesh"].Args, "--patience", "20ms")
	cmd := command(t.Context(), args...)
	cmd.Dir = project
	return nodetest.ConnectMCP(t, &sdk.CommandTransport{Command: cmd}, secret)
}

func TestMCPAgentsOnTwoNodes(t *testing.T) {
	t.Parallel()
	first := startNode(t)
	second := startNode(t, "--join", first.invite())
	for _, wrong := range []nodetest.Bearer{"", "amt_wrong"} {
		response, err := (&http.Client{Transport: wrong}).Post("http://"+second.info.HTTP+"/mcp", "application/json", strings.NewReader("{}"))
		check(t, err)
		if check(t, response.Body.Close()); response.StatusCode != http.StatusUnauthorized {
			t.Errorf("the token %q gave %s", wrong, response.Status)
		}
	}
	person := gittest.New(t)
	person.Commit("Start", map[string]string{
		policyPath: "verify:\n  - name: slow\n    run: sleep 0.2 && ! grep -r FORBIDDEN notes\n",
		"price.go": priceSource, "notes/crlf.txt": "one\r\ntwo\r\n", "notes/long.txt": strings.Repeat("a long file\n", 5000),
	})
	for _, codebase := range []string{"one", "two"} {
		first.run("import", gittest.Clone(t, person.Dir, "--bare").Dir, "--name", codebase).ok(t)
	}
	// A session that is unused since its node started can be abandoned.
	gone := stdioAgent(t, first)
	id := captured(t, `session_id: (\S+)`, gone.OK("dk_connect", mcpArgs{"repo": "one", "intent": "Leave work behind"}))
	gone.OK("dk_file_write", mcpArgs{"path": "left.txt", "content": "x"})
	check(t, gone.Close())
	lapsed := []string{id, second.agentOn(t, "one", "gone").ID}
	for _, node := range []*process{second, first} {
		node.stop()
		node.start()
	}

	stdio, web := stdioAgent(t, first), second.api().MCP(t)
	stdio.Refused("dk_status", nil, "dk_connect")
	conflictAndRecover(t, "one", stdio, web)
	conflictAndRecover(t, "two", web, stdio)
	for i, a := range []nodetest.MCPAgent{stdio, web} {
		a.OK("dk_abandon", mcpArgs{"session_id": lapsed[i]})
		for tool, err := range a.Tools(t.Context(), nil) {
			if check(t, err); !a.Met[tool.Name] {
				t.Errorf("%s never succeeded over transport %d", tool.Name, i)
			}
		}
	}
	if !stdio.Met["patience"] {
		t.Error("no call returned before its gates had ended")
	}
}

// conflictAndRecover has the two agents use every tool but dk_abandon between them.
func conflictAndRecover(t *testing.T, codebase string, raiser, cutter nodetest.MCPAgent) {
	raiser.OK("dk_connect", mcpArgs{"repo": codebase, "intent": "Raise the tax", "agent_name": "raiser"}, "v1")
	cutter.OK("dk_connect", mcpArgs{"repo": codebase, "intent": "Lower the tax", "agent_name": "cutter"})
	raiser.OK("mesh_orient", nil, "with the role agent", "evidenceProfile: standard", ".agentmesh/**")
	raiser.OK("dk_context", mcpArgs{"query": "a fifth of the price", "depth": "full"}, "price.go:8 Tax", "cents / 5")
	raiser.OK("mesh_search", mcpArgs{"pattern": "/ 10"}, "price.go:15")
	raiser.OK("mesh_map", nil, "price.go")
	raiser.OK("dk_file_read", mcpArgs{"path": "notes/long.txt"}, "1-2756 of 5000. This is not the whole file", "first_line 2757")
	raiser.Refused("dk_file_write", mcpArgs{"path": "notes/long.txt", "content": "short\n"}, "unread")
	raiser.OK("dk_file_read", mcpArgs{"path": "notes/long.txt", "first_line": 2757}, "now read the whole file")
	raiser.OK("dk_file_write", mcpArgs{"path": "notes/long.txt", "content": "short\n"})
	raiser.Refused("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents", "new_text": "x"}, "times")
	raiser.OK("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 5", "new_text": "cents / 4"}, "modified Tax")
	raiser.OK("mesh_edit", mcpArgs{"path": "notes/crlf.txt", "old_text": "one\ntwo", "new_text": "one\nFORBIDDEN\ntwo"})
	raiser.OK("mesh_impact", nil, "changed: price.go:8 Tax")
	log := captured(t, `mesh_gate_log with the id (\w+)`, raiser.Refused("mesh_land", nil, "slow failed", "FORBIDDEN"))
	raiser.OK("mesh_gate_log", mcpArgs{"id": log}, "$ sleep 0.2", "FORBIDDEN")
	raiser.OK("mesh_edit", mcpArgs{"path": "notes/crlf.txt", "old_text": "FORBIDDEN", "new_text": "and"})
	raiser.OK("mesh_rename", mcpArgs{"from": "notes/crlf.txt", "to": "notes/moved.txt"})
	raiser.OK("mesh_delete", mcpArgs{"path": "notes/long.txt"})
	raiser.OK("mesh_land", mcpArgs{"message": "Raise the tax"}, "Landed as v2")

	// The other agent meets that change, looks at it, and lands with dkod's own steps.
	cutter.OK("dk_watch", mcpArgs{"filter": "*.merged", "wait": true}, "changeset.merged by raiser", "Tax")
	cutter.OK("dk_watch", mcpArgs{"filter": "dependencies"}, "No new events")
	cutter.OK("dk_file_read", mcpArgs{"path": "price.go"}, "cents / 5")
	cutter.OK("dk_file_write", mcpArgs{"path": "price.go", "content": replaced(t, priceSource, "cents / 5", "cents / 6")})
	cutter.OK("dk_status", nil, "conflict price.go::Tax")
	cutter.Refused("dk_submit", mcpArgs{"intent": "Lower the tax"}, "Conflict with raiser", "cents / 4", "dk_file_read")
	cutter.OK("dk_file_read", mcpArgs{"path": "price.go"}, "cents / 4")
	cutter.OK("mesh_edit_symbol", mcpArgs{"path": "price.go", "symbol": "Tax", "source": "func Tax(cents int) int {\n\treturn cents / 7\n}"})
	cutter.OK("dk_submit", mcpArgs{"intent": "Lower the tax"}, "Accepted")
	cutter.OK("dk_verify", nil, "slow: passed")
	cutter.OK("dk_review", nil, "local review")
	cutter.OK("dk_approve", nil)
	cutter.OK("dk_merge", nil, "Landed as v3")
	wantSame(t, "the edited file", cutter.OK("dk_file_read", mcpArgs{"path": "notes/moved.txt"}), "one\r\nand\r\ntwo\r\n")
	cutter.Refused("dk_push", mcpArgs{"mode": "branch", "branch_name": "main"}, "external_action")
	cutter.OK("dk_push", mcpArgs{"mode": "branch", "branch_name": "tax"}, "Pushed commit")

	raiser.OK("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 4", "new_text": "cents / 3"})
	raiser.Refused("mesh_land", nil, "Conflict with cutter")
	raiser.OK("dk_resolve", mcpArgs{"resolution": "keep_yours", "conflict_id": "price.go::Tax"}, "dk_merge")
	raiser.OK("dk_merge", nil, "Landed as v4")
	raiser.OK("dk_file_write", mcpArgs{"path": ".agentmesh/more.txt", "content": "x"}, "this is a new one", "protected_path")
	raiser.Refused("mesh_land", nil, "protected_path")
	raiser.OK("mesh_escalate", nil, "is open: protected_path")
	cutter.OK("mesh_add_item", mcpArgs{"title": "Explain the tax"}, "which is ready")
	cutter.OK("mesh_items", nil, "Explain the tax")

	var peers, inbox string
	eventually(t, "the other agent answers", func() bool {
		peers = cutter.OK("mesh_peers", nil)
		return strings.Contains(peers, "raiser.")
	})
	cutter.OK("mesh_send", mcpArgs{"to": captured(t, `(raiser\.\w+)`, peers), "text": strings.Repeat("At length. ", 600) + "Please round the tip"}, "interaction_id")
	eventually(t, "the message arrives", func() bool {
		inbox = raiser.OK("mesh_inbox", mcpArgs{"wait": true})
		return strings.Contains(inbox, "round the tip")
	})
	raiser.OK("mesh_inbox", nil, "No new messages")
	raiser.OK("mesh_take", mcpArgs{"interaction_id": captured(t, `interaction_id "(\S+)"\).*round the tip`, inbox)}, "Taken from cutter")
	raiser.OK("dk_close", nil)

	// A session that has merged makes way for the next, as dkod's agents expect. What
	// the agent remembers of the earlier one would undo v4.
	id := captured(t, `session_id: (\S+)`, cutter.OK("dk_connect", mcpArgs{"repo": codebase, "intent": "More"}))
	remembered := replaced(t, priceSource, "cents / 5", "cents / 7")
	tax := mcpArgs{"path": "price.go", "symbol": "Tax", "source": "func Tax(cents int) int { return cents/7 + 1 }"}
	cutter.OK("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 10", "new_text": "cents / 9"})
	cutter.Refused("mesh_edit_symbol", tax, "unread", "Tax in")
	cutter.OK("dk_context", mcpArgs{"query": "Tax", "depth": "full"}, "cents / 3")
	cutter.OK("mesh_edit_symbol", tax)
	cutter.OK("mesh_edit_symbol", tax)
	cutter.Refused("dk_file_write", mcpArgs{"path": "price.go", "content": remembered}, "unread", "dk_file_read")
	cutter.Refused("mesh_edit_symbol", mcpArgs{"path": "price.go", "symbol": "Tax", "source": remembered}, "unread")
	cutter.OK("mesh_sync", nil, "is at v4")
	cutter.OK("dk_file_list", mcpArgs{"prefix": "notes/"}, "notes/moved.txt")
	cutter.Refused("dk_abandon", mcpArgs{"session_id": id}, "stranded")
	cutter.OK("dk_close", nil)
}
