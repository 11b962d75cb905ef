package nodetest

import (
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentmesh/agentmesh/node/client"
)

// MCPAgent drives the tools with the SDK's own client.
type MCPAgent struct {
	t testing.TB
	*sdk.ClientSession
	secret string
	// Met holds the tools that have succeeded, and "patience" once one asked to be called again.
	Met map[string]bool
}

// ConnectMCP starts a client. No result may repeat the secret.
func ConnectMCP(t testing.TB, transport sdk.Transport, secret string) MCPAgent {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	Check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return MCPAgent{t, session, secret, map[string]bool{}}
}

// call asks again for as long as a tool says so, and checks how it ends.
func (a MCPAgent) call(wantError bool, tool string, args map[string]any, phrases ...string) (text string) {
	a.t.Helper()
	var result *sdk.CallToolResult
	Eventually(a.t, tool+" finishes", func() bool {
		var err error
		result, err = a.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
		Check(a.t, err)
		text = ""
		for _, part := range result.Content {
			text += part.(*sdk.TextContent).Text
		}
		waiting := strings.HasPrefix(text, "Not finished yet")
		a.Met["patience"] = a.Met["patience"] || waiting
		return !waiting
	})
	if result.IsError != wantError || strings.Contains(text, a.secret) {
		a.t.Fatalf("%s gave (error: %t):\n%s", tool, result.IsError, text)
	}
	a.Met[tool] = a.Met[tool] || !wantError
	WantText(a.t, text, phrases...)
	return text
}

// OK calls a tool that must succeed and say each of the phrases.
func (a MCPAgent) OK(tool string, args map[string]any, phrases ...string) string {
	a.t.Helper()
	return a.call(false, tool, args, phrases...)
}

// Refused calls a tool that must fail and say each of the phrases.
func (a MCPAgent) Refused(tool string, args map[string]any, phrases ...string) string {
	a.t.Helper()
	return a.call(true, tool, args, phrases...)
}

// Bearer is an HTTP transport that sends a token.
type Bearer string

// RoundTrip implements http.RoundTripper.
func (token Bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

// MCP connects to the node's tools over HTTP.
func (n Node) MCP(t testing.TB) MCPAgent {
	token, err := client.ReadToken(n.Dir, client.AgentToken)
	Check(t, err)
	return n.MCPWith(t, token)
}

// MCPWith is MCP with another token than the node's own.
func (n Node) MCPWith(t testing.TB, token string) MCPAgent {
	transport := &sdk.StreamableClientTransport{Endpoint: "http://" + n.Info.HTTP + "/mcp", HTTPClient: &http.Client{Transport: Bearer(token)}}
	return ConnectMCP(t, transport, token)
}
