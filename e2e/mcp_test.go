package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/client"
)

// mcpAgent drives the tools with the SDK's own client.
type mcpAgent struct {
	t *testing.T
	*sdk.ClientSession
	secret string
	// met holds the tools that have succeeded, and "patience" once one asked to be called again.
	met map[string]bool
}

type mcpArgs = map[string]any

func connectMCP(t *testing.T, transport sdk.Transport, secret string) mcpAgent {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return mcpAgent{t, session, secret, map[string]bool{}}
}

// call asks again for as long as a tool says so, and checks how it ends.
func (a mcpAgent) call(wantError bool, tool string, args mcpArgs, phrases ...string) (text string) {
	a.t.Helper()
	var result *sdk.CallToolResult
	eventually(a.t, tool+" finishes", func() bool {
		var err error
		result, err = a.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
		check(a.t, err)
		text = result.Content[0].(*sdk.TextContent).Text
		waiting := strings.HasPrefix(text, "Not finished yet")
		a.met["patience"] = a.met["patience"] || waiting
		return !waiting
	})
	if result.IsError != wantError || strings.Contains(text, a.secret) {
		a.t.Fatalf("%s gave (error: %t):\n%s", tool, result.IsError, text)
	}
	a.met[tool] = a.met[tool] || !wantError
	wantText(a.t, text, phrases...)
	return text
}

func (a mcpAgent) ok(tool string, args mcpArgs, phrases ...string) string {
	a.t.Helper()
	return a.call(false, tool, args, phrases...)
}

func (a mcpAgent) refused(tool string, args mcpArgs, phrases ...string) string {
	a.t.Helper()
	return a.call(true, tool, args, phrases...)
}

type bearerTransport string

func (token bearerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

// stdioAgent sets Claude Code up, and starts what its settings say.
func stdioAgent(t *testing.T, node *process) mcpAgent {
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
	return connectMCP(t, &sdk.CommandTransport{Command: command(t.Context(), args...)}, secret)
}

func httpAgent(t *testing.T, node *process) mcpAgent {
	token, err := client.ReadToken(node.dir, client.AgentToken)
	check(t, err)
	transport := &sdk.StreamableClientTransport{Endpoint: "http://" + node.info.HTTP + "/mcp", HTTPClient: &http.Client{Transport: bearerTransport(token)}}
	return connectMCP(t, transport, token)
}

func captured(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("there is no %s in:\n%s", pattern, text)
	}
	return match[1]
}

func TestMCPAgentsOnTwoNodes(t *testing.T) {
	t.Parallel()
	first := startNode(t)
	second := startNode(t, "--join", first.invite())
	for _, wrong := range []bearerTransport{"", "amt_wrong"} {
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
	id := captured(t, `session_id: (\S+)`, gone.ok("dk_connect", mcpArgs{"repo": "one", "intent": "Leave work behind"}))
	gone.ok("dk_file_write", mcpArgs{"path": "left.txt", "content": "x"})
	check(t, gone.Close())
	lapsed := []string{id, second.agentOn(t, "one", "gone").ID}
	for _, node := range []*process{second, first} {
		node.stop()
		node.start()
	}

	stdio, web := stdioAgent(t, first), httpAgent(t, second)
	stdio.refused("dk_status", nil, "dk_connect")
	conflictAndRecover(t, "one", stdio, web)
	conflictAndRecover(t, "two", web, stdio)
	for i, a := range []mcpAgent{stdio, web} {
		a.ok("dk_abandon", mcpArgs{"session_id": lapsed[i]})
		for tool, err := range a.Tools(t.Context(), nil) {
			if check(t, err); !a.met[tool.Name] {
				t.Errorf("%s never succeeded over transport %d", tool.Name, i)
			}
		}
	}
	if !stdio.met["patience"] {
		t.Error("no call returned before its gates had ended")
	}
}

// conflictAndRecover has the two agents use every tool but dk_abandon between them.
func conflictAndRecover(t *testing.T, codebase string, raiser, cutter mcpAgent) {
	raiser.ok("dk_connect", mcpArgs{"repo": codebase, "intent": "Raise the tax", "agent_name": "raiser"}, "v1")
	cutter.ok("dk_connect", mcpArgs{"repo": codebase, "intent": "Lower the tax", "agent_name": "cutter"})
	raiser.ok("mesh_orient", nil, "with the role agent", "evidenceProfile: standard", ".agentmesh/**")
	raiser.ok("dk_context", mcpArgs{"query": "a fifth of the price", "depth": "full"}, "price.go:8 Tax", "cents / 5")
	raiser.ok("mesh_search", mcpArgs{"pattern": "/ 10"}, "price.go:15")
	raiser.ok("mesh_map", nil, "price.go")
	raiser.ok("dk_file_read", mcpArgs{"path": "notes/long.txt"}, "1-2986 of 5000. This is not the whole file", "first_line 2987")
	raiser.refused("dk_file_write", mcpArgs{"path": "notes/long.txt", "content": "short\n"}, "unread")
	raiser.ok("dk_file_read", mcpArgs{"path": "notes/long.txt", "first_line": 2987}, "now read the whole file")
	raiser.ok("dk_file_write", mcpArgs{"path": "notes/long.txt", "content": "short\n"})
	raiser.refused("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents", "new_text": "x"}, "times")
	raiser.ok("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 5", "new_text": "cents / 4"}, "modified Tax")
	raiser.ok("mesh_edit", mcpArgs{"path": "notes/crlf.txt", "old_text": "one\ntwo", "new_text": "one\nFORBIDDEN\ntwo"})
	raiser.ok("mesh_impact", nil, "changed: price.go:8 Tax")
	log := captured(t, `mesh_gate_log with the id (\w+)`, raiser.refused("mesh_land", nil, "slow failed", "FORBIDDEN"))
	raiser.ok("mesh_gate_log", mcpArgs{"id": log}, "$ sleep 0.2", "FORBIDDEN")
	raiser.ok("mesh_edit", mcpArgs{"path": "notes/crlf.txt", "old_text": "FORBIDDEN", "new_text": "and"})
	raiser.ok("mesh_rename", mcpArgs{"from": "notes/crlf.txt", "to": "notes/moved.txt"})
	raiser.ok("mesh_delete", mcpArgs{"path": "notes/long.txt"})
	raiser.ok("mesh_land", mcpArgs{"message": "Raise the tax"}, "Landed as v2")

	// The other agent meets that change, looks at it, and lands with dkod's own steps.
	cutter.ok("dk_watch", mcpArgs{"filter": "*.merged", "wait": true}, "changeset.merged by raiser", "Tax")
	cutter.ok("dk_watch", mcpArgs{"filter": "dependencies"}, "No new events")
	cutter.ok("dk_file_read", mcpArgs{"path": "price.go"}, "cents / 5")
	cutter.ok("dk_file_write", mcpArgs{"path": "price.go", "content": replaced(t, priceSource, "cents / 5", "cents / 6")})
	cutter.ok("dk_status", nil, "conflict price.go::Tax")
	cutter.refused("dk_submit", mcpArgs{"intent": "Lower the tax"}, "Conflict with raiser", "cents / 4", "dk_file_read")
	cutter.ok("dk_file_read", mcpArgs{"path": "price.go"}, "cents / 4")
	cutter.ok("mesh_edit_symbol", mcpArgs{"path": "price.go", "symbol": "Tax", "source": "func Tax(cents int) int {\n\treturn cents / 7\n}"})
	cutter.ok("dk_submit", mcpArgs{"intent": "Lower the tax"}, "Accepted")
	cutter.ok("dk_verify", nil, "slow: passed")
	cutter.ok("dk_review", nil, "local review")
	cutter.ok("dk_approve", nil)
	cutter.ok("dk_merge", nil, "Landed as v3")
	wantSame(t, "the edited file", cutter.ok("dk_file_read", mcpArgs{"path": "notes/moved.txt"}), "one\r\nand\r\ntwo\r\n")
	cutter.refused("dk_push", mcpArgs{"mode": "branch", "branch_name": "main"}, "external_action")
	cutter.ok("dk_push", mcpArgs{"mode": "branch", "branch_name": "tax"}, "Pushed commit")

	raiser.ok("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 4", "new_text": "cents / 3"})
	raiser.refused("mesh_land", nil, "Conflict with cutter")
	raiser.ok("dk_resolve", mcpArgs{"resolution": "keep_yours", "conflict_id": "price.go::Tax"}, "dk_merge")
	raiser.ok("dk_merge", nil, "Landed as v4")
	raiser.ok("dk_file_write", mcpArgs{"path": ".agentmesh/more.txt", "content": "x"}, "this is a new one", "protected_path")
	raiser.refused("mesh_land", nil, "protected_path")
	raiser.ok("mesh_escalate", nil, "is open: protected_path")

	var peers, inbox string
	eventually(t, "the other agent answers", func() bool {
		peers = cutter.ok("mesh_peers", nil)
		return strings.Contains(peers, "raiser.")
	})
	cutter.ok("mesh_send", mcpArgs{"to": captured(t, `(raiser\.\w+)`, peers), "text": strings.Repeat("At length. ", 600) + "Please round the tip"}, "interaction_id")
	eventually(t, "the message arrives", func() bool {
		inbox = raiser.ok("mesh_inbox", mcpArgs{"wait": true})
		return strings.Contains(inbox, "round the tip")
	})
	raiser.ok("mesh_inbox", nil, "No new messages")
	raiser.ok("mesh_take", mcpArgs{"interaction_id": captured(t, `interaction_id "(\S+)"\).*round the tip`, inbox)}, "Taken from cutter")
	raiser.ok("dk_close", nil)

	// A session that has merged makes way for the next, as dkod's agents expect. What
	// the agent remembers of the earlier one would undo v4.
	id := captured(t, `session_id: (\S+)`, cutter.ok("dk_connect", mcpArgs{"repo": codebase, "intent": "More"}))
	remembered := replaced(t, priceSource, "cents / 5", "cents / 7")
	tax := mcpArgs{"path": "price.go", "symbol": "Tax", "source": "func Tax(cents int) int { return cents/7 + 1 }"}
	cutter.ok("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 10", "new_text": "cents / 9"})
	cutter.refused("mesh_edit_symbol", tax, "unread", "Tax in")
	cutter.ok("dk_context", mcpArgs{"query": "Tax", "depth": "full"}, "cents / 3")
	cutter.ok("mesh_edit_symbol", tax)
	cutter.ok("mesh_edit_symbol", tax)
	cutter.refused("dk_file_write", mcpArgs{"path": "price.go", "content": remembered}, "unread", "dk_file_read")
	cutter.refused("mesh_edit_symbol", mcpArgs{"path": "price.go", "symbol": "Tax", "source": remembered}, "unread")
	cutter.ok("dk_file_list", mcpArgs{"prefix": "notes/"}, "notes/moved.txt")
	cutter.refused("dk_abandon", mcpArgs{"session_id": id}, "stranded")
	cutter.ok("dk_close", nil)
}

func TestMCPLetsGoOfASessionThatEndedElsewhere(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural}))
	a := httpAgent(t, node)
	id := captured(t, `session_id: (\S+)`, a.ok("dk_connect", mcpArgs{"intent": "Be taken over"}))
	_, err := node.dial(client.AgentToken).Connect(t.Context(), client.Options{Agent: "heir", Intent: "Take over", Resume: id})
	check(t, err)
	a.ok("dk_close", nil)
	a.refused("dk_status", nil, "dk_connect")
}

func TestMCPOverHTTPReturnsBeforeAClientGivesUp(t *testing.T) {
	longTest(t)
	t.Parallel()
	a := httpAgent(t, startNode(t, writeProject(t, map[string]string{policyPath: "verify:\n  - name: slow\n    run: sleep 27\n"})))
	a.ok("dk_connect", mcpArgs{"intent": "Wait"})
	a.ok("dk_file_write", mcpArgs{"path": "a.txt", "content": "a\n"})
	if a.ok("mesh_land", nil, "Landed as v2"); !a.met["patience"] {
		t.Error("the call waited for the gates")
	}
}
