package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// hangingProject has a gate that never ends if there is a folder named hung.
func hangingProject(t *testing.T, timeout string) string {
	needSandbox(t)
	return writeProject(t, map[string]string{policyPath: "verify: {run: test ! -e hung || sleep 3600, timeout: " + timeout + "}\n"})
}

// submittedWith returns an agent that has submitted a new file, and is named after it.
func (p *process) submittedWith(file string) agent {
	p.t.Helper()
	a := p.agent(file)
	a.write(file, "")
	a.submit(dkodv1.SubmitStatus_ACCEPTED)
	return a
}

// approvedWith is submittedWith for a change whose gates are left to the queue.
func (p *process) approvedWith(file string) agent {
	p.t.Helper()
	a := p.submittedWith(file)
	_, err := a.Approve(p.t.Context(), &dkodv1.ApproveRequest{})
	check(p.t, err)
	return a
}

// verifying starts a Verify, and returns once its first step has come. The function waits for its error.
func (a agent) verifying(ctx context.Context) func() error {
	begun, outcome := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		defer close(begun)
		_, err := a.Verify(ctx, func(step *dkodv1.VerifyStepResult) {
			if step.StepOrder == 1 {
				begun <- struct{}{}
			}
		})
		outcome <- err
	}()
	<-begun
	return func() error { return <-outcome }
}

func (p *process) awaitRuns(count int) *agentmeshv1.GetQueueResponse {
	p.t.Helper()
	return p.awaitQueue(fmt.Sprint(count, " runs are in line"), func(q *agentmeshv1.GetQueueResponse) bool { return len(q.Runs) == count })
}

func TestASessionHoldsOneSlotUntilItCloses(t *testing.T) {
	t.Parallel()
	node := startNode(t, hangingProject(t, "1h"))
	greedy := node.submittedWith("hung/first")
	outdated := greedy.verifying(t.Context())
	greedy.write("hung/second", "")
	greedy.submit(dkodv1.SubmitStatus_ACCEPTED)
	var calls []func() error
	for range 6 {
		calls = append(calls, greedy.verifying(t.Context()))
	}
	wantCode(t, outdated(), codes.FailedPrecondition, "a later Verify")
	node.awaitRuns(1)
	node.readyWith("good").merge()

	check(t, greedy.Close(t.Context()))
	for _, call := range calls {
		wantCode(t, call(), codes.NotFound, "the session was closed")
	}
	node.awaitRuns(0)

	// The queue's run for a session ends with it too.
	hasty := node.approvedWith("hung/third")
	outcome := hasty.mergeLater()
	node.awaitRuns(1)
	check(t, hasty.Close(t.Context()))
	if err := outcome(); err == nil {
		t.Error("a closed session's change has landed")
	}
	node.awaitRuns(0)
}

// toolProject has a gate that calls a tool, and a node environment in which that is on the PATH.
func toolProject(t *testing.T, gate, tool string) (project string, equipped []string) {
	needSandbox(t)
	tools := t.TempDir()
	check(t, os.WriteFile(filepath.Join(tools, "rare-tool"), []byte("#!/bin/sh\n"+tool+"\n"), 0o755))
	return writeProject(t, map[string]string{policyPath: "verify: " + gate + "\n"}), []string{"PATH=" + tools + ":" + os.Getenv("PATH")}
}

func TestARunOnAnotherNodeEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	project, env := toolProject(t, "{run: rare-tool, timeout: 1h}", "test ! -e file || sleep 3600")
	lacking := startNode(t, project)
	equipped := startNodeWith(t, env, "--join", lacking.invite())
	a := lacking.submittedWith("file")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	for _, end := range []func(){hangUp, func() { check(t, a.Close(t.Context())) }} {
		outcome := a.verifying(ctx)
		lacking.awaitQueue("the other node runs it", func(q *agentmeshv1.GetQueueResponse) bool {
			return len(q.Runs) == 1 && q.Runs[0].NodeId == equipped.info.NodeID
		})
		if end(); outcome() == nil {
			t.Fatal("Verify gave a verdict")
		}
		lacking.awaitRuns(0)
		ctx = t.Context()
	}
}

func TestANodesFaultIsNotTheChanges(t *testing.T) {
	b := newBrake(t)
	project, env := toolProject(t, fmt.Sprintf("while test -e '%s/held'; do sleep 0.05; done; rare-tool", b.dir), "true")
	lacking := startNode(t, project)
	verifier := lacking.submittedWith("verified")
	steps, err := verifier.Verify(t.Context(), nil)
	wantCode(t, err, codes.Unavailable, "your change is not the cause", "rare-tool", "try again")
	if failed := steps.Failed(); len(failed) > 0 {
		t.Errorf("the agent heard of a failure: %v", failed)
	}
	// A recorded failure would make this validation_failed.
	wantCode(t, verifier.mergeLater()(), codes.FailedPrecondition, "not_ready")

	b.hold()
	var agents []agent
	var outcomes []func() error
	for i := range 5 {
		agents = append(agents, lacking.approvedWith(fmt.Sprint("approved", i)))
		outcomes = append(outcomes, agents[i].mergeLater())
		lacking.awaitMerges(i + 1)
	}
	b.release()
	for _, outcome := range outcomes {
		wantCode(t, outcome(), codes.Unavailable, "your change is not the cause", "rare-tool", "try again")
	}
	lacking.awaitMerges(0)
	wantText(t, lacking.run("queue").ok(t), "2 runs, 0 rejected") // the first alone, and the other four as one

	startNodeWith(t, env, "--join", lacking.invite())
	verifier.land()
	agents[0].merge()
}

// The last hung change starts just before the good one, so it is still undecided unless the good one waited for its timeout.
func TestHungChangesDoNotHoldUpTheQueue(t *testing.T) {
	t.Parallel()
	node := startNode(t, hangingProject(t, "20s"))
	var outcomes []func() error
	for i := range 4 {
		outcomes = append(outcomes, node.approvedWith(fmt.Sprint("hung/", i)).mergeLater())
		node.awaitMerges(i + 1)
	}
	node.approvedWith("good").merge()
	if queue := node.awaitQueue("it answers", func(*agentmeshv1.GetQueueResponse) bool { return true }); !slices.ContainsFunc(queue.Merges,
		func(m *agentmeshv1.QueuedMerge) bool { return m.Agent == "hung/3" }) {
		t.Errorf("the good change waited for every hung one: %v", queue)
	}
	for _, outcome := range outcomes {
		wantCode(t, outcome(), codes.FailedPrecondition, "validation_failed", "timed out after 20s")
	}
}

func TestHungVerifyCallsDoNotHoldUpTheLine(t *testing.T) {
	t.Parallel()
	node := startNode(t, hangingProject(t, "1m"))
	node.readyWith("usual").merge()
	for i := range gateSlots {
		node.submittedWith(fmt.Sprint("hung/", i)).verifying(t.Context())
	}
	node.awaitRuns(gateSlots)
	node.readyWith("good").merge()
	node.awaitRuns(gateSlots) // none of them has timed out
}

func TestASlowChangeLetsOthersPassAndLands(t *testing.T) {
	b := newBrake(t)
	gate := fmt.Sprintf("{run: rare-tool && while test -e slow -a -e '%s/held'; do sleep 0.05; done, timeout: 1m}", b.dir)
	// The leader lacks the tool, so it has to learn from the other node that the run is overdue.
	project, env := toolProject(t, gate, "true")
	leader := startNode(t, project)
	startNodeWith(t, env, "--join", leader.invite(), "--role", "replica")
	leader.readyWith("usual").merge()
	b.hold()
	slow := leader.approvedWith("slow").mergeLater()
	leader.awaitMerges(1)
	wantSame(t, "the quick change's version", leader.approvedWith("quick").merge().MergedVersion, "v3")
	wantText(t, leader.run("queue").ok(t), `"slow"`, "verifying alone", "far longer than the gates usually do")
	b.release()
	check(t, slow())
}
