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

	"github.com/agentmesh/agentmesh/node/client"
)

// mcpAgent drives the tools with the SDK's own client.
type mcpAgent struct {
	t *testing.T
	*sdk.ClientSession
	secret string
}

type mcpArgs = map[string]any

func connectMCP(t *testing.T, transport sdk.Transport, secret string) mcpAgent {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return mcpAgent{t, session, secret}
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
		return !strings.HasPrefix(text, "Not finished yet")
	})
	if result.IsError != wantError || strings.Contains(text, a.secret) {
		a.t.Fatalf("%s gave (error: %t):\n%s", tool, result.IsError, text)
	}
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

func TestMCPAgentsOnTwoNodes(t *testing.T) {
	t.Parallel()
	first := startNode(t, writeProject(t, map[string]string{
		policyPath: "verify:\n  - name: slow\n    run: sleep 0.2 && ! grep -r FORBIDDEN notes\n",
		"price.go": priceSource, "notes/crlf.txt": "one\r\ntwo\r\n", "notes/long.txt": strings.Repeat("a long file\n", 20_000),
	}))
	second := startNode(t, "--join", first.invite())
	token, err := client.ReadToken(second.dir, client.AgentToken)
	check(t, err)
	endpoint := "http://" + second.info.HTTP + "/mcp"
	for _, wrong := range []bearerTransport{"", "amt_wrong"} {
		response, err := (&http.Client{Transport: wrong}).Post(endpoint, "application/json", strings.NewReader("{}"))
		check(t, err)
		if check(t, response.Body.Close()); response.StatusCode != http.StatusUnauthorized {
			t.Errorf("the token %q gave %s", wrong, response.Status)
		}
	}
	claude := stdioAgent(t, first)
	web := connectMCP(t, &sdk.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: bearerTransport(token)}}, token)

	claude.refused("dk_status", nil, "dk_connect")
	claude.ok("dk_connect", mcpArgs{"repo": "project", "intent": "Raise the tax"}, "v1")
	web.ok("dk_connect", mcpArgs{"intent": "Lower the tax", "agent_name": "web"})
	claude.ok("mesh_orient", nil, "You are claude", "evidenceProfile: standard", ".agentmesh/**")
	claude.ok("dk_context", mcpArgs{"query": "a fifth of the price", "depth": "full"}, "price.go:8 Tax", "cents / 5")
	claude.ok("mesh_search", mcpArgs{"pattern": "/ 10"}, "price.go:15")
	claude.ok("mesh_map", nil, "price.go")
	claude.ok("dk_file_read", mcpArgs{"path": "notes/long.txt"}, "of 20000. This is not the whole file")
	claude.refused("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents", "new_text": "x"}, "times")
	claude.ok("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 5", "new_text": "cents / 4"}, "modified Tax")
	claude.ok("mesh_edit", mcpArgs{"path": "notes/crlf.txt", "old_text": "one\ntwo", "new_text": "one\nFORBIDDEN\ntwo"})
	claude.ok("mesh_impact", nil, "changed: price.go:8 Tax")
	claude.refused("mesh_land", nil, "slow failed", "FORBIDDEN")
	claude.ok("mesh_edit", mcpArgs{"path": "notes/crlf.txt", "old_text": "FORBIDDEN", "new_text": "and"})
	claude.ok("mesh_rename", mcpArgs{"from": "notes/crlf.txt", "to": "notes/moved.txt"})
	claude.ok("mesh_delete", mcpArgs{"path": "notes/long.txt"})
	claude.ok("mesh_land", mcpArgs{"message": "Raise the tax"}, "Landed as v2")

	// The other agent meets that change, looks at it, and lands with dkod's own steps.
	web.ok("dk_watch", mcpArgs{"filter": "*.merged", "wait": true}, "changeset.merged by claude", "Tax")
	web.ok("dk_file_write", mcpArgs{"path": "price.go", "content": replaced(t, priceSource, "cents / 5", "cents / 6")})
	web.ok("dk_status", nil, "conflict price.go::Tax")
	web.refused("dk_submit", mcpArgs{"intent": "Lower the tax"}, "Conflict with claude", "cents / 4", "dk_file_read")
	web.ok("dk_file_read", mcpArgs{"path": "price.go"}, "cents / 4")
	web.ok("mesh_edit_symbol", mcpArgs{"path": "price.go", "symbol": "Tax", "source": "func Tax(cents int) int {\n\treturn cents / 7\n}"})
	web.ok("dk_submit", mcpArgs{"intent": "Lower the tax"}, "Accepted")
	web.ok("dk_verify", nil, "slow: passed")
	web.ok("dk_review", nil, "local review")
	web.ok("dk_approve", nil)
	web.ok("dk_merge", nil, "Landed as v3")
	if got := web.ok("dk_file_read", mcpArgs{"path": "notes/moved.txt"}); got != "one\r\nand\r\ntwo\r\n" {
		t.Errorf("the edited file is %q", got)
	}
	web.refused("dk_push", mcpArgs{"mode": "branch", "branch_name": "tax"}, "upstream")

	claude.ok("mesh_edit", mcpArgs{"path": "price.go", "old_text": "cents / 4", "new_text": "cents / 3"})
	claude.refused("mesh_land", nil, "Conflict with web")
	claude.ok("dk_resolve", mcpArgs{"resolution": "keep_yours", "conflict_id": "price.go::Tax"}, "dk_merge")
	claude.ok("dk_merge", nil, "Landed as v4")
	claude.ok("dk_file_write", mcpArgs{"path": policyPath, "content": structural}, "protected_path")
	claude.refused("mesh_land", nil, "protected_path")
	claude.ok("mesh_escalate", nil, "is open: protected_path")

	var peer string
	eventually(t, "the other agent answers", func() bool {
		peer = regexp.MustCompile(`claude\.\w+`).FindString(web.ok("mesh_peers", nil))
		return peer != ""
	})
	web.ok("mesh_send", mcpArgs{"to": peer, "text": "Please round the tip"}, "interaction_id")
	eventually(t, "the message arrives", func() bool { return strings.Contains(claude.ok("mesh_inbox", mcpArgs{"wait": true}), "round the tip") })
	claude.ok("mesh_inbox", nil, "No new messages")

	// A session that has merged makes way for the next, as dkod's agents expect.
	id := regexp.MustCompile(`session_id: (\S+)`).FindStringSubmatch(web.ok("dk_connect", mcpArgs{"intent": "More"}))[1]
	web.ok("dk_file_list", mcpArgs{"prefix": "notes/"}, "notes/moved.txt")
	web.refused("dk_abandon", mcpArgs{"session_id": id}, "stranded")
	web.ok("dk_close", nil)
}
