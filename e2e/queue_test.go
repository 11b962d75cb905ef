package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func needSandbox(t testing.TB) {
	t.Helper()
	if err := exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run(); err != nil {
		t.Skipf("skipped: bubblewrap does not work here: %v", err)
	}
}

// brake holds gates back. Its folder is on the nodes' PATH, which is how a gate can see it.
type brake struct {
	t   testing.TB
	dir string
}

func newBrake(t testing.TB) brake {
	needSandbox(t)
	b := brake{t, t.TempDir()}
	t.Setenv("PATH", b.dir+":"+os.Getenv("PATH"))
	return b
}

func (b brake) hold()    { writeFiles(b.t, b.dir, map[string]string{"held": ""}) }
func (b brake) release() { check(b.t, os.Remove(filepath.Join(b.dir, "held"))) }

// project has a gate that names no file, and fails when the files left and right both exist.
func (b brake) project(profile string) string {
	return writeProject(b.t, map[string]string{policyPath: fmt.Sprintf(
		"evidence_profile: %s\nverify: while test -e '%s/held'; do sleep 0.05; done; test ! -e left || test ! -e right\n", profile, b.dir)})
}

// readyWith returns an agent that has added and verified a file, and is named after it.
func (p *process) readyWith(file string) agent {
	p.t.Helper()
	a := p.agent(file)
	a.write(file, "")
	a.ready()
	return a
}

// mergeLater starts a Merge, and returns a function that waits for its outcome.
func (a agent) mergeLater() func() error {
	outcome := make(chan error, 1)
	go func() {
		reply, err := a.Merge(a.t.Context(), "")
		if err == nil && reply.GetSuccess() == nil {
			err = fmt.Errorf("did not land: %v", reply)
		}
		outcome <- err
	}()
	return func() error { return <-outcome }
}

func (p *process) awaitQueue(what string, holds func(*agentmeshv1.GetQueueResponse) bool) (queue *agentmeshv1.GetQueueResponse) {
	p.t.Helper()
	eventually(p.t, what, func() bool {
		var err error
		queue, err = p.client.Queue(p.t.Context(), "")
		return err == nil && holds(queue)
	})
	return queue
}

func (p *process) awaitMerges(count int) *agentmeshv1.GetQueueResponse {
	p.t.Helper()
	return p.awaitQueue(fmt.Sprint(count, " merges are queued"), func(q *agentmeshv1.GetQueueResponse) bool { return len(q.Merges) == count })
}

func TestQueueBisectsAFailedBatch(t *testing.T) {
	b := newBrake(t)
	node := startNode(t, b.project("strict"))
	var agents []agent
	for _, file := range []string{"first", "second", "left", "third", "right", "fourth"} {
		agents = append(agents, node.readyWith(file))
	}
	agents[0].merge()
	b.hold()
	var outcomes []func() error
	for i, a := range agents[1:] {
		outcomes = append(outcomes, a.mergeLater())
		node.awaitMerges(i + 1)
	}
	wantText(t, node.run("queue").ok(t), `"second"`, "verifying", `"fourth"`, "waiting", "the evidence profile is strict")
	wantText(t, node.run("queue", "--json").ok(t), `"stage": "waiting"`)
	node.run("queue", "--codebase", "absent").fails(t, 2, "absent")

	b.release()
	for i, outcome := range outcomes {
		if err := outcome(); i == 3 {
			wantCode(t, err, codes.FailedPrecondition, "validation_failed", "by left")
		} else {
			check(t, err)
		}
	}
	cluster{node}.agreeOn("v6")
}

func TestIndependentChangePassesARunningBatch(t *testing.T) {
	b := newBrake(t)
	project := b.project("standard")
	writeFiles(t, project, map[string]string{"shared.py": "A = 1\n\nB = 1\n", "apart.py": "C = 1\n"})
	node := startNode(t, project)
	editor := func(path, old string) agent {
		a := node.agent(old[:1])
		a.edit(path, old, old+"0")
		a.ready()
		return a
	}
	first, second, apart := editor("shared.py", "A = 1"), editor("shared.py", "B = 1"), editor("apart.py", "C = 1")
	first.merge()
	b.hold()
	outcome := second.mergeLater()
	node.awaitMerges(1)
	if landed := apart.merge(); landed.MergedVersion != "v3" {
		t.Errorf("the independent change landed as %s", landed.MergedVersion)
	}
	b.release()
	check(t, outcome())
	if runs := node.awaitMerges(0).TotalRuns; runs != 1 {
		t.Errorf("the queue ran the gates %d times", runs)
	}
}

func TestQueueSurvivesTheLossOfTheLeader(t *testing.T) {
	b := newBrake(t)
	nodes := startCluster(t, b.project("strict"))
	nodes.agreeOn("v1")
	follower := nodes.followers()[0]
	first, second := follower.readyWith("first"), follower.readyWith("second")
	first.merge()
	b.hold()
	outcome := second.mergeLater()
	follower.awaitMerges(1)
	nodes.leader().kill()
	b.release()
	check(t, outcome())
	nodes.agreeOn("v3")
}

func TestNodeWithoutASandboxUsesTheOthers(t *testing.T) {
	b := newBrake(t)
	path, gitOnly := os.Getenv("PATH"), t.TempDir()
	git, err := exec.LookPath("git")
	check(t, err)
	check(t, os.Symlink(git, filepath.Join(gitOnly, "git")))
	project := b.project("strict")
	writeFiles(t, project, map[string]string{"both.txt": "a\n\n\n\nb\n"})
	t.Setenv("PATH", gitOnly)
	bare := startNode(t, project)
	_, err = bare.agent("alone").Verify(t.Context(), nil)
	wantCode(t, err, codes.Unavailable, "bubblewrap is not installed", "--sandbox none")

	t.Setenv("PATH", path)
	nodes := cluster{bare, startNode(t, "--join", bare.invite()), startNode(t, "--join", bare.invite())}
	eventually(t, "all three vote", func() bool { return bare.status().FailureTolerance == 1 })
	// Their merged file exists only on the leader, so it has to travel with the job.
	first, second := bare.agent("first"), bare.agent("second")
	first.edit("both.txt", "a", "A")
	second.edit("both.txt", "b", "B")
	first.ready()
	second.submit(dkodv1.SubmitStatus_ACCEPTED)
	var steps []string
	_, err = second.Verify(t.Context(), func(step *dkodv1.VerifyStepResult) { steps = append(steps, step.StepName+":"+step.Status) })
	check(t, err)
	wantText(t, strings.Join(steps, " "), "syntax:passed references:passed gate-1:passed")
	first.merge()

	b.hold()
	outcome := second.mergeLater()
	running := bare.awaitQueue("a node runs the batch", func(q *agentmeshv1.GetQueueResponse) bool { return len(q.Runs) == 1 })
	verifier := nodes[slices.IndexFunc(nodes, func(p *process) bool { return p.info.NodeID == running.Runs[0].NodeId })]
	if *long {
		verifier.signal(syscall.SIGSTOP) // a frozen node takes ten seconds to notice
	} else {
		verifier.kill()
	}
	b.release()
	check(t, outcome())
	verifier.kill()
	nodes.agreeOn("v3")
}

func TestRedHeadIsNamedAndCanBeFixed(t *testing.T) {
	project := newBrake(t).project("standard")
	writeFiles(t, project, map[string]string{"left": "", "right": ""})
	node := startNode(t, project)
	bystander := node.agent("bystander")
	bystander.write("other", "")
	bystander.submit(dkodv1.SubmitStatus_ACCEPTED)
	steps, err := bystander.Verify(t.Context(), nil)
	check(t, err)
	wantText(t, fmt.Sprint(steps.Failed()), "the head is already red")

	node.agent("fixer").land(&dkodv1.Change{Type: dkodv1.ChangeType_DELETE_FUNCTION, FilePath: "left"})
	bystander.ready()
	bystander.merge()
}
