package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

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
	// The batch of one, the failed batch of four, its first half, the clash alone, and the last change.
	if runs := node.awaitMerges(0).TotalRuns; runs != 5 {
		t.Errorf("the queue ran the gates %d times", runs)
	}
	cluster{node}.agreeOn("v6")
}

func TestIndependentChangePassesARunningBatch(t *testing.T) {
	b := newBrake(t)
	// Only detected gates are narrowed. This test passes at once unless both changes are there.
	braked := fmt.Sprintf(`package shared

import (
	"os"
	"testing"
	"time"
)

func TestBraked(*testing.T) {
	for _, err := os.Stat(%q); err == nil && A+B == 20; _, err = os.Stat(%[1]q) {
		time.Sleep(50 * time.Millisecond)
	}
}
`, filepath.Join(b.dir, "held"))
	node := startNode(t, writeProject(t, map[string]string{
		"go.mod": "module shop\n\ngo 1.22\n", "shared/shared_test.go": braked,
		"shared/shared.go": "package shared\n\nvar A = 1\n\nvar B = 1\n", "apart/apart.go": "package apart\n\nvar C = 1\n",
	}))
	editor := func(path, old string) agent {
		a := node.agent(old[:1])
		a.edit(path, old, old+"0")
		a.ready()
		return a
	}
	first, second, apart := editor("shared/shared.go", "A = 1"), editor("shared/shared.go", "B = 1"), editor("apart/apart.go", "C = 1")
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

func TestAScriptRunsOnEveryMergedTree(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	origin, person := newUpstream(t)
	person.Commit("One plugin at most", map[string]string{policyPath: "verify: test $(ls plugins | wc -l) -le 2\n", "plugins/base.py": "BASE = 1\n"})
	person.Git("push", "origin", "HEAD")
	node := startNode(t, origin.Dir)
	first, second := node.readyWith("plugins/one.py"), node.readyWith("plugins/two.py")
	first.merge()
	wantCode(t, second.mergeLater()(), codes.FailedPrecondition, "validation_failed", "by plugins/one.py")

	person.Commit("Add a plugin", map[string]string{"plugins/three.py": ""})
	person.Git("push", "origin", "HEAD")
	node.run("pull").fails(t, 1, "validation_failed")

	// Taking a removal back fails too, once another plugin has taken the room.
	node.agent("remover").land(&dkodv1.Change{Type: dkodv1.ChangeType_DELETE_FUNCTION, FilePath: "plugins/base.py"})
	node.readyWith("plugins/four.py").merge()
	node.run("revert", "v3").fails(t, 1, "gate-1")
	cluster{node}.agreeOn("v4")
}

// gateSlots is how many runs a node of this machine has at once.
var gateSlots = max(2, runtime.NumCPU()/2)

// verifyLater submits a new file and starts Verify. It returns a function that waits for the steps that failed.
func (p *process) verifyLater(file string) func() client.Steps {
	a := p.agent(path.Base(file))
	a.write(file, "")
	a.submit(dkodv1.SubmitStatus_ACCEPTED)
	var steps client.Steps
	done := make(chan error, 1)
	go func() {
		var err error
		steps, err = a.Verify(a.t.Context(), nil)
		done <- err
	}()
	return func() client.Steps {
		check(p.t, <-done)
		return steps.Failed()
	}
}

func TestQueueUsesAllNodesAndSurvivesTheLeader(t *testing.T) {
	b := newBrake(t)
	nodes := startCluster(t, writeProject(t, map[string]string{policyPath: fmt.Sprintf(
		"evidence_profile: strict\nverify: while test -e slow -a -e '%s/held'; do sleep 0.05; done\n", b.dir)}))
	nodes.agreeOn("v1")
	leader, follower := nodes.leader(), nodes.followers()[0]
	first, second, last := follower.readyWith("first"), follower.readyWith("second"), follower.readyWith("slow/last")
	first.merge()

	// The leader's slots are all taken, and one more Verify stands in line.
	b.hold()
	for i := range gateSlots + 1 {
		leader.verifyLater(fmt.Sprint("slow/busy", i))
		follower.awaitQueue("it is in line", func(q *agentmeshv1.GetQueueResponse) bool { return len(q.Runs) == i+1 })
	}
	line := strings.Join(strings.Fields(follower.run("queue").ok(t)), " ")
	wantText(t, line, leader.info.NodeID+` "busy0" running`, fmt.Sprintf(`%s "busy%d" 1`, leader.info.NodeID, gateSlots))
	second.merge()

	outcome := last.mergeLater()
	follower.awaitMerges(1)
	leader.kill()
	b.release()
	check(t, outcome())
	nodes.agreeOn("v4")
}

func TestFlakeInTheQueueIsRetriedAndCounted(t *testing.T) {
	b := newBrake(t)
	// The gate fails if it finds the pipe, which lets the test know when it has.
	pipe := filepath.Join(b.dir, "flake")
	node := startNode(t, writeProject(t, map[string]string{policyPath: fmt.Sprintf("verify: test ! -p '%s' || { cat '%[1]s'; exit 1; }\n", pipe)}))
	first, second := node.readyWith("first"), node.readyWith("second")
	first.merge()
	check(t, syscall.Mkfifo(pipe, 0o600))
	outcome := second.mergeLater()
	var writer *os.File
	eventually(t, "the gate reads the pipe", func() bool {
		writer, _ = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return writer != nil
	})
	check(t, errors.Join(os.Remove(pipe), writer.Close()))
	check(t, outcome())
	node.awaitMerges(0)
	wantText(t, node.run("queue").ok(t), "1 runs, 0 rejected, 1 flaky")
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
	wantCode(t, err, codes.Unavailable, "not the cause", "bubblewrap is not installed", "--sandbox none")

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
