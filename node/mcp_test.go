package node_test

import (
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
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
