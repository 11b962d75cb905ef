package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Each item's file names those of the items that it waits for. The gate wants them to be there.
const planGate = "for file in $(cat done/*); do test -f done/$file || { echo no $file; exit 1; }; done\n"

func TestRunWorksThroughAPlanUnderKills(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	size, kills := 5, []string{"agent", "runner", "leader"}
	if *long {
		size, kills = 60, slices.Repeat([]string{"agent", "agent", "runner", "leader"}, 6)
	}
	seed := cmp.Or(*faultSeed, rand.Uint64())
	t.Logf("repeat the plan and the kills with -fault-seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	random.Shuffle(len(kills), func(i, j int) { kills[i], kills[j] = kills[j], kills[i] })

	c := startCluster(t, writeProject(t, map[string]string{policyPath: "verify:\n  - name: tests\n    run: sh gate.sh\n", "gate.sh": planGate, "done/none": ""}))
	var ids []string
	waitsFor := map[string][]string{}
	add := func() {
		name, after := fmt.Sprint("item", len(ids)), []string(nil)
		for _, earlier := range random.Perm(len(ids))[:min(len(ids), random.IntN(3))] {
			after, waitsFor[name] = append(after, ids[earlier]), append(waitsFor[name], fmt.Sprint("item", earlier))
		}
		turns := []string{fmt.Sprintf("sleep 1; echo %s > done/%s", strings.Join(waitsFor[name], " "), name)}
		if len(ids)%2 == 0 {
			turns = []string{"echo mistake > done/" + name, turns[0]}
		}
		ids = append(ids, c.leader().addItem(name, after, turns...))
	}
	for range size {
		add()
	}
	flags := []string{"--workers", "2", "--max-attempts", "100"}
	var runs []*background
	for _, p := range c {
		runs = append(runs, startRun(t, scriptedRun(p, flags...)...))
	}

	for _, kill := range kills {
		time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
		// A new item makes sure that there is work to disturb.
		ids = append(ids, c.leader().addItem(fmt.Sprint("item", len(ids)), nil, fmt.Sprintf("sleep 1; : > done/item%d", len(ids))))
		var at int
		var agents []int
		order := random.Perm(len(runs))
		eventually(t, "an agent is at work", func() bool {
			return slices.ContainsFunc(order, func(i int) bool { at, agents = i, runs[i].agents(); return len(agents) > 0 })
		})
		// Some kills meet the agent, and some its landing.
		switch delay := time.Duration(random.IntN(1500)) * time.Millisecond; kill {
		case "agent":
			_ = syscall.Kill(agents[0], syscall.SIGKILL) // it may just have ended
		case "runner":
			time.Sleep(delay)
			runs[at].end(syscall.SIGKILL)
			runs[at] = startRun(t, scriptedRun(c[at], flags...)...)
			eventually(t, "the new runner works", func() bool { return strings.Contains(runs[at].output(), "Workers: 2") })
		case "leader":
			time.Sleep(delay)
			leader := c.leader()
			leader.kill()
			c.leader()
			leader.start()
			nodetest.AwaitThreeVoters(c.apis()...)
		}
	}
	last := startRun(t, scriptedRun(c.leader(), append(flags, "--until-done")...)...)
	last.wait().ok(t)
	for _, r := range runs {
		r.end(syscall.SIGINT).ok(t)
	}

	c.agreeOn(fmt.Sprint("v", len(ids)+1))
	clone := gittest.Clone(t, c[0].gitURL("project"))
	var landed []string
	for commit := range strings.FieldsSeq(clone.Git("rev-list", "--reverse", "--min-parents=1", "HEAD")) {
		name := strings.TrimPrefix(clone.Git("show", "--name-only", "--format=", commit), "done/")
		if slices.Contains(landed, name) || slices.ContainsFunc(waitsFor[name], func(first string) bool { return !slices.Contains(landed, first) }) {
			t.Errorf("%s, which waits for %v, landed after %v", name, waitsFor[name], landed)
		}
		landed = append(landed, name)
		clone.Git("checkout", "--quiet", commit)
		gate := exec.Command("sh", "gate.sh")
		gate.Dir = clone.Dir
		if output, err := gate.CombinedOutput(); err != nil {
			t.Errorf("the head was red after %s: %s", name, output)
		}
	}
	outcomes := map[string]int{}
	for i, id := range ids {
		var item *agentmeshv1.Work
		if item = c[0].item(id); len(item.Landings) != 1 || !slices.Contains(landed, fmt.Sprint("item", i)) {
			t.Errorf("item%d has the landings %v", i, item.Landings)
		}
		for _, attempt := range item.Attempts {
			outcomes[attempt.Outcome]++
		}
	}
	t.Logf("%d kills; attempts ended as %v", len(kills), outcomes)
}
