package nodetest

import (
	"slices"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// AwaitThreeVoters waits until every node knows that the cluster can lose one.
func AwaitThreeVoters(nodes ...Node) {
	nodes[0].T.Helper()
	Eventually(nodes[0].T, "every node sees three voters", func() bool {
		return !slices.ContainsFunc(nodes, func(n Node) bool { return n.Status().FailureTolerance != 1 })
	})
}

// AgreeOn waits until every node has the first codebase at a version,
// and checks that all hold the same commit and graph.
func AgreeOn(version string, nodes ...Node) *agentmeshv1.CodebaseStatus {
	t := nodes[0].T
	t.Helper()
	var first *agentmeshv1.CodebaseStatus
	for _, n := range nodes {
		var head *agentmeshv1.CodebaseStatus
		Eventually(t, "a node is at "+version, func() bool {
			if codebases := n.Status().Codebases; len(codebases) > 0 {
				head = codebases[0]
			}
			return head.GetVersion() == version
		})
		if first == nil {
			first = head
		}
		if head.Commit != first.Commit || head.GraphDigest != first.GraphDigest || head.Symbols != first.Symbols {
			t.Fatalf("nodes differ at %s:\n%v\n%v", version, first, head)
		}
	}
	return first
}
