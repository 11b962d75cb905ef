package e2e

import (
	"testing"

	"google.golang.org/grpc/codes"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func TestUnderStrictAFailureStandsAgainstALuckyRun(t *testing.T) {
	t.Parallel()
	// The gate fails a tree with flaky.txt until its luck turns.
	luck := t.TempDir()
	policy := "evidence_profile: strict\nverify: test ! -e flaky.txt -o -e '" + luck + "/lucky'\n"
	node := startNode(t, writeProject(t, map[string]string{policyPath: policy}), "--sandbox", "none")
	author := node.agent("author")
	author.write("flaky.txt", "one\n")
	author.submit(dkodv1.SubmitStatus_ACCEPTED)
	steps, err := author.Verify(t.Context(), nil)
	if check(t, err); len(steps.Failed()) == 0 {
		t.Fatal("the gate passed")
	}

	// A node that has just started remembers no run, like any other node.
	writeFiles(t, luck, map[string]string{"lucky": ""})
	node.stop()
	node.start()
	author = agent{node.client.Attach(author.ID), t}
	author.submit(dkodv1.SubmitStatus_ACCEPTED)
	_, err = author.Verify(t.Context(), nil)
	wantCode(t, err, codes.FailedPrecondition, "a failure stands")
	_, err = author.Merge(t.Context(), "")
	wantCode(t, err, codes.FailedPrecondition, "validation_failed")

	author.write("flaky.txt", "two\n")
	author.land()
}
