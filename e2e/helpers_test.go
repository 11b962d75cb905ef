package e2e

import (
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Short names for what nodetest holds.

const (
	patience    = nodetest.Patience
	policyPath  = nodetest.PolicyPath
	structural  = nodetest.Structural
	priceSource = nodetest.PriceSource
	accepted    = dkodv1.SubmitStatus_ACCEPTED
)

var (
	check        = nodetest.Check
	eventually   = nodetest.Eventually
	wantText     = nodetest.WantText
	wantSame     = nodetest.WantSame
	wantCode     = nodetest.WantCode
	wantStop     = nodetest.WantStop
	replaced     = nodetest.Replaced
	captured     = nodetest.Captured
	escalationID = nodetest.EscalationID
	issue        = nodetest.Issue
	writeProject = nodetest.WriteProject
	writeFiles   = nodetest.WriteFiles
	notesProject = nodetest.NotesProject
)

// api is the node as its clients see it, until its next restart.
func (p *process) api() nodetest.Node {
	return nodetest.Node{T: p.t, Dir: p.dir, Info: p.info, Client: p.client}
}

func (p *process) dial(token client.TokenFile) *client.Client {
	p.t.Helper()
	return p.api().Open(token)
}

func (p *process) withToken(t testing.TB, secret string) *client.Client {
	t.Helper()
	return p.api().WithToken(t, secret)
}

func (p *process) status() *agentmeshv1.StatusResponse {
	p.t.Helper()
	return p.api().Status()
}

func (p *process) awaitTries() {
	p.t.Helper()
	p.api().AwaitTries()
}

func (p *process) isTrying() bool { return p.api().IsTrying() }

func (p *process) landNote(name string) {
	p.t.Helper()
	p.api().LandNote(name)
}

func (p *process) httpGet(path, token string) (int, string) {
	p.t.Helper()
	return p.api().HTTPGet(path, token)
}

func (p *process) metrics() map[string]float64 {
	p.t.Helper()
	return p.api().Metrics()
}

func (p *process) wantMetrics(want map[string]float64) {
	p.t.Helper()
	p.api().WantMetrics(want)
}

func (p *process) agent(name string) agent {
	p.t.Helper()
	return p.agentOn(p.t, "", name)
}

func (p *process) agentOn(t testing.TB, codebase, name string) agent {
	t.Helper()
	return agent{p.api().AgentOn(t, codebase, name).Session, t}
}

func (p *process) resume(t testing.TB, old agent) agent {
	t.Helper()
	return agent{p.api().Resume(t, old.api()).Session, t}
}

// apis are the running nodes.
func (c cluster) apis() (nodes []nodetest.Node) {
	for _, p := range c.running() {
		nodes = append(nodes, p.api())
	}
	return nodes
}

func (c cluster) agreeOn(version string) *agentmeshv1.CodebaseStatus {
	c[0].t.Helper()
	return nodetest.AgreeOn(version, c.apis()...)
}

type agent struct {
	*client.Session
	t testing.TB
}

func (a agent) api() nodetest.Agent { return nodetest.Agent{Session: a.Session, T: a.t} }

func (a agent) read(path string) string {
	a.t.Helper()
	return a.api().MustRead(path)
}

func (a agent) write(path, content string) *dkodv1.FileWriteResponse {
	a.t.Helper()
	return a.api().MustWrite(path, content)
}

func (a agent) edit(path, old, replacement string) string {
	a.t.Helper()
	return a.api().Replace(path, old, replacement)
}

func (a agent) submit(want dkodv1.SubmitStatus, changes ...*dkodv1.Change) *dkodv1.SubmitResponse {
	a.t.Helper()
	return a.api().WantSubmit(want, changes...)
}

func (a agent) rejected() string {
	a.t.Helper()
	return a.api().Rejected()
}

func (a agent) ready(changes ...*dkodv1.Change) {
	a.t.Helper()
	a.api().Ready(changes...)
}

func (a agent) merge() *dkodv1.MergeSuccess {
	a.t.Helper()
	return a.api().MustMerge()
}

func (a agent) land(changes ...*dkodv1.Change) *dkodv1.MergeSuccess {
	a.t.Helper()
	return a.api().MustLand(changes...)
}
