package node_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func TestMCPLetsGoOfASessionThatEndedElsewhere(t *testing.T) {
	t.Parallel()
	node := startProject(t, map[string]string{policyPath: structural})
	a := node.MCP(t)
	id := nodetest.Captured(t, `session_id: (\S+)`, a.OK("dk_connect", map[string]any{"intent": "Be taken over"}))
	_, err := node.Open(client.AgentToken).Connect(t.Context(), client.Options{Agent: "heir", Intent: "Take over", Resume: id})
	check(t, err)
	a.OK("dk_close", nil)
	a.Refused("dk_status", nil, "dk_connect")
}

func TestMCPOverHTTPReturnsBeforeAClientGivesUp(t *testing.T) {
	longTest(t)
	t.Parallel()
	a := startProject(t, map[string]string{policyPath: "verify:\n  - name: slow\n    run: sleep 27\n"}).MCP(t)
	a.OK("dk_connect", map[string]any{"intent": "Wait"})
	a.OK("dk_file_write", map[string]any{"path": "a.txt", "content": "a\n"})
	if a.OK("mesh_land", nil, "Landed as v2"); !a.Met["patience"] {
		t.Error("the call waited for the gates")
	}
}

func TestARestartedAgentIsOfferedItsWork(t *testing.T) {
	t.Parallel()
	node := startProject(t, map[string]string{policyPath: structural})
	stranger := node.MCPWith(t, node.tokenFor("stranger"))
	token := node.tokenFor("claude")
	before, alive := node.MCPWith(t, token), node.MCPWith(t, token)
	opened := before.OK("dk_connect", mcpArgs{"intent": "Write a note"})
	before.OK("dk_file_write", mcpArgs{"path": "note.txt", "content": "kept\n"})
	before.OK("dk_submit", mcpArgs{"intent": "Write a note"})
	changeset := nodetest.Captured(t, `changeset_id: (\S+)`, opened)
	if text := alive.OK("dk_connect", mcpArgs{"intent": "Stay"}, "Also at work: claude-"); strings.Contains(text, changeset) {
		t.Fatalf("a running agent's work was offered:\n%s", text)
	}
	alive.Refused("dk_connect", mcpArgs{"intent": "Take it", "resume_session_id": changeset}, "no session to resume", "or dk_connect without")
	check(t, before.Close())

	var after nodetest.MCPAgent
	var offer string
	eventually(t, "the work is offered", func() bool {
		after = node.MCPWith(t, token)
		offer = after.OK("dk_connect", mcpArgs{"intent": "Start again"})
		return strings.Contains(offer, `"Write a note", in note.txt. To go on with it, call dk_connect with the resume_session_id `+changeset)
	})
	if strings.Count(offer, "Write a note") != 1 {
		t.Errorf("the work also looks like another's:\n%s", offer)
	}
	stranger.Refused("dk_connect", mcpArgs{"intent": "Take it", "resume_session_id": changeset}, "no session to resume")
	after.OK("dk_connect", mcpArgs{"intent": "Go on", "resume_session_id": changeset}, "not landed: note.txt")
	_, err := node.Client.Attach(nodetest.Captured(t, `session_id: (\S+)`, opened)).Status(t.Context())
	wantText(t, fmt.Sprint(err), "resumed under a new id")
	after.OK("mesh_land", nil, "Landed as v2")
	wantSame(t, "the note", node.atHead("note.txt"), "kept\n")
}

func (n *testNode) tokenFor(identity string) string {
	made, err := n.Open(client.AdminToken).Tokens().CreateToken(n.T.Context(), &agentmeshv1.CreateTokenRequest{Identity: identity})
	check(n.T, err)
	return made.Secret
}

func TestMCPEditsOfSymbolsLoseNothingInSilence(t *testing.T) {
	t.Parallel()
	const latin = "def greet():\n    return 'ol\xe9'\n\n\ndef count():\n    return 1\n"
	node := startProject(t, map[string]string{
		policyPath: structural, "latin.py": latin, "views.py": "@route('/a')\n@login_required\ndef view():\n    return 1\n",
	})
	a := node.MCP(t)
	a.OK("dk_connect", mcpArgs{"intent": "Edit"})
	a.OK("dk_context", mcpArgs{"query": "latin.py", "depth": "full"}, "greet", "count")
	a.Refused("mesh_edit_symbol", mcpArgs{"path": "latin.py", "symbol": "greet", "source": "def greet():\n    return 'ol\ufffd!'"}, "not UTF-8")
	a.Refused("mesh_edit", mcpArgs{"path": "latin.py", "old_text": "return 1", "new_text": "return 'é'"}, "not UTF-8")
	a.OK("mesh_edit_symbol", mcpArgs{"path": "latin.py", "symbol": "count", "source": "def count():\n    return 2"})

	a.OK("dk_file_read", mcpArgs{"path": "views.py"})
	text := a.OK("mesh_edit_symbol", mcpArgs{"path": "views.py", "symbol": "view", "source": "@route('/b')\ndef view():\n    return 2"}, "lacks `@login_required`")
	if strings.Contains(text, "@route") {
		t.Errorf("a decorator that only changed was reported:\n%s", text)
	}
	a.OK("mesh_land", nil)
	wantSame(t, "the Latin-1 file", node.atHead("latin.py"), replaced(t, latin, "return 1", "return 2"))
}

func TestMCPToolsSuitHeadlessClients(t *testing.T) {
	t.Parallel()
	a := startProject(t, map[string]string{policyPath: structural, "quotes.txt": strings.Repeat("\t\"\\\"\n", 7000)}).MCP(t)
	for tool, err := range a.Tools(t.Context(), nil) {
		check(t, err)
		needsConsent := *tool.Annotations.DestructiveHint || *tool.Annotations.OpenWorldHint
		if needsConsent != slices.Contains([]string{"dk_close", "dk_abandon", "dk_push"}, tool.Name) {
			t.Errorf("%s has %+v", tool.Name, tool.Annotations)
		}
	}
	a.OK("dk_connect", mcpArgs{"intent": "Read"})
	escaped, err := json.Marshal(a.OK("dk_file_read", mcpArgs{"path": "quotes.txt"}, "not the whole file"))
	if check(t, err); len(escaped) > 36<<10 {
		t.Errorf("a result takes %d bytes of JSON", len(escaped))
	}
	a.OK("mesh_orient", nil, "Wait on dk_watch", "call mesh_escalate")
}
