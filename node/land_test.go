package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// countedGate is a node whose one gate notes each run, waits while it is held, and fails on bad.txt.
type countedGate struct {
	*testNode
	dir string
}

func startCountedGate(t *testing.T, morePolicy string) countedGate {
	dir := t.TempDir()
	script := fmt.Sprintf("echo >>'%[1]s/runs'\nwhile test -e '%[1]s/held'; do sleep 0.02; done\ntest ! -e bad.txt\n", dir)
	files := map[string]string{policyPath: "verify: sh gate.sh\n" + morePolicy, "gate.sh": script, "price.go": priceSource}
	g := countedGate{startNode(t, node.Config{Import: project(t, files), Sandbox: node.SandboxNone}), dir}
	check(t, os.Remove(filepath.Join(dir, "runs"))) // the try of the head
	return g
}

func (g countedGate) runs() int {
	text, _ := os.ReadFile(filepath.Join(g.dir, "runs"))
	return len(text)
}

func (g countedGate) hold() (release func()) {
	nodetest.WriteFiles(g.T, g.dir, map[string]string{"held": ""})
	return func() { check(g.T, os.Remove(filepath.Join(g.dir, "held"))) }
}

func (g countedGate) awaitQueued(count int) {
	eventually(g.T, "the changes are queued", func() bool {
		queue, err := g.Client.Queue(g.T.Context(), "")
		return err == nil && len(queue.Merges) == count
	})
}

func adding(name string) *agentmeshv1.LandRequest {
	return &agentmeshv1.LandRequest{Edits: []*agentmeshv1.FileEdit{{Path: []byte(name), Content: []byte(name)}}}
}

func TestChangesThatLandTogetherShareOneRun(t *testing.T) {
	t.Parallel()
	g := startCountedGate(t, "")
	release := g.hold()
	var landing sync.WaitGroup
	for i := range 5 {
		a := g.Agent(fmt.Sprint("agent", i))
		landing.Go(func() {
			result, err := a.LandWith(t.Context(), adding(fmt.Sprint(i, ".txt")), nil)
			if err != nil || result.LandedEarlier || len(result.Steps) != 3 {
				t.Errorf("Land gave %v, %v", result, err)
			}
		})
		g.awaitQueued(i + 1)
	}
	release()
	landing.Wait()
	if version := g.Status().Codebases[0].Version; version != "v6" || g.runs() != 2 {
		t.Errorf("the head is %s after %d runs", version, g.runs())
	}
}

func TestLandGoesOnWithoutItsCallerAndLandsOnce(t *testing.T) {
	t.Parallel()
	g := startCountedGate(t, "")
	a, release := g.Agent("author"), g.hold()
	ctx, hangUp := context.WithCancel(t.Context())
	_, err := a.LandWith(ctx, adding("new.txt"), func(place string) {
		wantSame(t, "the place", place, "verifying: its gates have not run yet")
		hangUp()
	})
	wantCode(t, err, codes.Canceled)
	release()
	nodetest.AgreeOn("v2", g.Node)
	result, err := a.LandWith(t.Context(), adding("new.txt"), nil)
	if err != nil || result.GetLanded().MergedVersion != "v2" || !result.LandedEarlier || result.WhyUnverified != "" || g.runs() != 1 {
		t.Errorf("after %d runs, Land gave %v, %v", g.runs(), result, err)
	}
}

func TestLandSaysWhyNot(t *testing.T) {
	t.Parallel()
	g := startCountedGate(t, "approval_paths: [reviewed/**]\n")
	refusal := func(_ *agentmeshv1.LandResult, err error) *client.NotLanded {
		t.Helper()
		no, ok := errors.AsType[*client.NotLanded](err)
		if !ok {
			t.Fatalf("Land gave %v", err)
		}
		return no
	}
	land := func(a agent) (*agentmeshv1.LandResult, error) {
		return a.LandWith(t.Context(), &agentmeshv1.LandRequest{}, nil)
	}

	a := g.Agent("a")
	wantText(t, refusal(land(a)).Error(), "No changes")
	a.MustWrite("price.go", priceSource+unsettled)
	if failed := refusal(land(a)).Failed; failed[0].StepName != "syntax" || g.runs() != 0 {
		t.Errorf("%v failed after %d runs", failed, g.runs())
	}

	// A submission that was made by Submit lands too, and one that conflicts does not.
	b, c := g.Agent("b"), g.Agent("c")
	b.Replace("price.go", "cents / 5", "cents / 4")
	c.Replace("price.go", "cents / 5", "cents / 3")
	b.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	_, err := b.Merge(t.Context(), "")
	wantSame(t, "Merge's code", string(client.CodeOf(err)), string(client.NotReady))
	_, err = land(b)
	check(t, err)
	wantSame(t, "the status", refusal(land(c)).Submit.GetStatus().String(), "CONFLICT")

	// Nobody is asked to approve a change until it has passed.
	d := g.Agent("d")
	d.MustWrite("reviewed/plan.txt", "")
	d.MustWrite("bad.txt", "")
	wantSame(t, "the failed step", refusal(land(d)).Failed[0].StepName, "gate-1")
	orientation, err := d.Orient(t.Context(), "")
	if check(t, err); len(orientation.Escalations) > 0 {
		t.Errorf("a failing change was escalated: %v", orientation.Escalations)
	}
	d.Apply(&agentmeshv1.FileEdit{Path: []byte("bad.txt"), Delete: true})
	_, err = land(d)
	if client.CodeOf(err) != "approval_required" || !strings.Contains(err.Error(), "is open") {
		t.Errorf("Land gave %v", err)
	}
}
