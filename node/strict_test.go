package node_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func TestUnderStrictAFailureStandsAgainstALuckyRun(t *testing.T) {
	t.Parallel()
	// The gate fails a tree with flaky.txt until its luck turns.
	luck := t.TempDir()
	policy := "evidence_profile: strict\nverify: test ! -e flaky.txt -o -e '" + luck + "/lucky'\n"
	p := startNode(t, node.Config{Import: project(t, map[string]string{policyPath: policy}), Sandbox: node.SandboxNone})
	author := p.Agent("author")
	author.MustWrite("flaky.txt", "one\n")
	author.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	steps, err := author.Verify(t.Context(), nil)
	if check(t, err); len(steps.Failed()) == 0 {
		t.Fatal("the gate passed")
	}

	// A node that has just started remembers no run of its own, like any other node.
	nodetest.WriteFiles(t, luck, map[string]string{"lucky": ""})
	p.restart()
	author.Session = p.Client.Attach(author.ID)
	other := p.Agent("other")
	other.MustWrite("flaky.txt", "one\n")
	for _, a := range []agent{author, other} {
		a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
		steps, err = a.Verify(t.Context(), nil)
		if check(t, err); len(steps.Failed()) == 0 {
			t.Fatal("the same tree passed by luck")
		}
		_, err = a.Merge(t.Context(), "")
		wantCode(t, err, codes.FailedPrecondition, "validation_failed")
	}

	author.MustWrite("flaky.txt", "two\n")
	author.MustLand()
}
