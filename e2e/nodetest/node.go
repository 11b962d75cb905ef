package nodetest

import (
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Node is a running node, as its clients see it.
type Node struct {
	T    testing.TB
	Dir  string
	Info client.NodeInfo
	// Client calls with the node's agent token.
	Client *client.Client
}

// Open dials the node with a token from its data folder.
func (n Node) Open(token client.TokenFile) *client.Client {
	n.T.Helper()
	c, err := client.Open(n.Dir, token)
	Check(n.T, err)
	n.T.Cleanup(func() { _ = c.Close() })
	return c
}

// WithToken dials a node with any token.
func (n Node) WithToken(t testing.TB, secret string) *client.Client {
	c, err := client.Dial(n.Info.Config(secret))
	Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Issue creates a token.
func Issue(t testing.TB, operator *client.Client, req *agentmeshv1.CreateTokenRequest) *agentmeshv1.CreateTokenResponse {
	t.Helper()
	reply, err := operator.Tokens().CreateToken(t.Context(), req)
	Check(t, err)
	return reply
}

// Status returns the node's view of itself and its cluster.
func (n Node) Status() *agentmeshv1.StatusResponse {
	n.T.Helper()
	status, err := n.Client.Status(n.T.Context())
	Check(n.T, err)
	return status
}

// AwaitTries waits until the node has tried the gates on every head, so that
// a test which counts runs, or holds a gate back, meets only its own.
func (n Node) AwaitTries() {
	n.T.Helper()
	Eventually(n.T, "the gates have been tried on the heads", func() bool { return !n.IsTrying() })
}

// IsTrying reports whether the gates are being tried on some head.
func (n Node) IsTrying() bool {
	// A node that cannot answer, such as a guest or one that has just been removed, tries nothing.
	status, _ := n.Client.Status(n.T.Context())
	return slices.ContainsFunc(status.GetCodebases(), func(codebase *agentmeshv1.CodebaseStatus) bool {
		gates, _ := n.Client.Gates(n.T.Context(), codebase.Name)
		return gates.GetTrying()
	})
}

// Agent opens a session on the node's only codebase.
func (n Node) Agent(name string) Agent {
	n.T.Helper()
	return n.AgentOn(n.T, "", name)
}

// AgentOn opens a session on a codebase.
func (n Node) AgentOn(t testing.TB, codebase, name string) Agent {
	t.Helper()
	s, err := n.Client.Connect(t.Context(), client.Options{Codebase: codebase, Agent: name, Intent: "the work of " + name})
	Check(t, err)
	return Agent{s, t}
}

// Resume takes over a session, and checks that its changeset comes along.
func (n Node) Resume(t testing.TB, old Agent) Agent {
	t.Helper()
	s, err := n.Client.Connect(t.Context(), client.Options{Resume: old.ID})
	Check(t, err)
	if s.ID == old.ID || s.Info.ChangesetId != old.Info.ChangesetId || s.Info.WorkspaceId != old.Info.WorkspaceId {
		t.Fatalf("resuming %v gave %v", old.Info, s.Info)
	}
	return Agent{s, t}
}

// LandNote lands one new file through a node.
func (n Node) LandNote(name string) {
	n.T.Helper()
	a := n.Agent(name)
	a.MustWrite(name+".txt", name+"\n")
	a.MustLand()
}
