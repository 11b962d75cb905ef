package node_test

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

var long = flag.Bool("long", false, "also run the tests that take minutes")

// longTest skips a test unless -long is given.
func longTest(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("takes minutes: run with -long")
	}
}

// Short names for what nodetest holds.

type agent = nodetest.Agent

const (
	patience    = nodetest.Patience
	policyPath  = nodetest.PolicyPath
	structural  = nodetest.Structural
	priceSource = nodetest.PriceSource
	unsettled   = nodetest.Unsettled
)

var (
	check        = nodetest.Check
	eventually   = nodetest.Eventually
	wantText     = nodetest.WantText
	wantSame     = nodetest.WantSame
	wantCode     = nodetest.WantCode
	wantStop     = nodetest.WantStop
	stopOf       = nodetest.StopOf
	replaced     = nodetest.Replaced
	issue        = nodetest.Issue
	writeProject = nodetest.WriteProject
)

// testNode is a node in the test's own process. It is closed when the test ends,
// and its log is shown if the test failed.
type testNode struct {
	nodetest.Node
	config  node.Config
	running *node.Node
}

// startNode runs a node in a new data folder, on free ports of loopback.
func startNode(t *testing.T, config node.Config) *testNode {
	t.Helper()
	const freePort = "127.0.0.1:0"
	config.GRPC, config.HTTP, config.P2P = freePort, freePort, freePort
	config.DataDir = filepath.Join(t.TempDir(), "data")
	log, err := os.Create(config.DataDir + ".log")
	check(t, err)
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	n := &testNode{Node: nodetest.Node{T: t, Dir: config.DataDir}, config: config}
	t.Cleanup(func() {
		n.stop()
		// A handler's panic is recovered, and shows only in the log.
		if text := n.log(); t.Failed() || strings.Contains(text, "panic") {
			t.Errorf("log of node %s:\n%s", n.Info.NodeID, text)
		}
		check(t, log.Close())
	})
	n.start()
	return n
}

// project is a new folder of files, to import.
func project(t *testing.T, files map[string]string) node.Import {
	t.Helper()
	return node.Import{Source: writeProject(t, files)}
}

// startProject runs a node whose only codebase has the files.
func startProject(t *testing.T, files map[string]string) *testNode {
	t.Helper()
	return startNode(t, node.Config{Import: project(t, files)})
}

// startCluster is startProject on three nodes that all vote.
func startCluster(t *testing.T, files map[string]string) []nodetest.Node {
	t.Helper()
	first := startProject(t, files)
	nodes := []nodetest.Node{first.Node}
	for range 2 {
		nodes = append(nodes, startNode(t, node.Config{Join: first.invite()}).Node)
	}
	nodetest.AwaitThreeVoters(nodes...)
	return nodes
}

func (n *testNode) start() {
	n.T.Helper()
	ctx, cancel := context.WithTimeout(n.T.Context(), patience)
	defer cancel()
	var err error
	n.running, err = node.Start(ctx, n.config)
	check(n.T, err)
	n.Info = n.running.Info()
	n.Client = n.Open(client.AgentToken)
	n.AwaitTries()
}

// stop closes the node, and checks that it had not failed.
func (n *testNode) stop() {
	if n.running == nil {
		return
	}
	select {
	case err := <-n.running.Failed():
		n.T.Errorf("the node failed: %v", err)
	default:
	}
	if err := n.running.Close(); err != nil {
		n.T.Errorf("close the node: %v", err)
	}
}

// restart takes up any change of config, and replaces the client.
func (n *testNode) restart() {
	n.T.Helper()
	n.stop()
	n.start()
}

func (n *testNode) invite() string {
	n.T.Helper()
	invite, err := n.Open(client.AdminToken).Invite(n.T.Context(), &agentmeshv1.InviteRequest{})
	check(n.T, err)
	return invite
}

func (n *testNode) log() string {
	text, _ := os.ReadFile(n.Dir + ".log")
	return string(text)
}
