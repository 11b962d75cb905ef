package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// The main job: agents on three nodes edit one real file, across the loss of
// the leader, and every node ends with the same commit and graph.
func TestAgentsOnThreeNodesLandAcrossALeadersDeath(t *testing.T) {
	t.Parallel()
	const file = "hex/hex.go"
	nodes := startCluster(t, goSource(t, "encoding"), "--name", "go/encoding")
	imported := nodes.agreeOn("v1")
	if imported.Files < 100 || imported.Symbols < 1000 {
		t.Fatalf("the import holds too little: %v", imported)
	}

	followers := nodes.followers()
	first, second, third := nodes.leader().agent("first"), followers[0].agent("second"), followers[1].agent("third")
	want := first.read(file)
	edit := func(a agent, old, replacement string) {
		a.edit(file, old, replacement)
		want = replaced(t, want, old, replacement)
	}
	edit(first, "{ return n * 2 }", "{ return n << 1 }")
	edit(second, "{ return x / 2 }", "{ return x >> 1 }")
	edit(third, "return &decoder{r: r}", "return &decoder{r: r, err: nil}")
	second.ready()
	third.ready()
	if landed := first.land(); landed.AutoRebased || landed.MergedVersion != "v2" {
		t.Errorf("the first landing is %v", landed)
	}
	if landed := second.merge(); !landed.AutoRebased || !slices.Equal(landed.AutoRebasedFiles, []string{file}) {
		t.Errorf("the second landing is %v", landed)
	}

	dead := nodes.leader()
	dead.kill()
	// Agents on the survivors see no error: their calls wait out the election.
	if dead == followers[1] {
		// Leadership had moved, so the third agent has lost its node too.
		resumed, err := followers[0].client.Connect(t.Context(), client.Options{Resume: third.ID})
		check(t, err)
		third.Session = resumed
	}
	landed := third.merge()
	if again := third.merge(); again.CommitHash != landed.CommitHash || landed.MergedVersion != "v4" {
		t.Errorf("Merge gave %v, and then %v", landed, again)
	}
	survivor := nodes.running()[0].agent("fourth")
	edit(survivor, "return &encoder{w: w}", "return &encoder{w: w, err: nil}")
	last := survivor.land()

	dead.start()
	if head := nodes.agreeOn("v5"); head.Commit != last.CommitHash || head.GraphDigest == imported.GraphDigest {
		t.Errorf("the head is %v after landing %v", head, last)
	}
	for _, node := range nodes {
		if got := node.agent("reader").read(file); got != want {
			t.Errorf("a node holds:\n%s", got)
		}
	}

	var status struct {
		Members []struct {
			Role string
		}
		Codebases []struct {
			Commit string
		}
	}
	check(t, json.Unmarshal([]byte(dead.run("status", "--json").ok(t)), &status))
	if len(status.Members) != 3 || status.Members[0].Role != "voter" || status.Codebases[0].Commit != last.CommitHash {
		t.Errorf("status --json gave %+v", status)
	}
}

func TestMembersThatAllMoveFindEachOtherThroughPeer(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, writeProject(t, map[string]string{policyPath: structural}))
	nodes.agreeOn("v1")
	for _, node := range nodes {
		node.kill()
	}
	// Another loopback address, on which each tries its last port first.
	moved := strings.Replace(nodes[0].info.P2P, "127.0.0.1", "127.0.0.2", 1)
	nodes[0].args = append(nodes[0].args, "--p2p", moved)
	nodes[0].launch()
	for _, node := range nodes[1:] {
		node.args = append(node.args, "--p2p", "127.0.0.2:0", "--member", moved)
		node.launch()
	}
	for _, node := range nodes {
		node.awaitServing()
	}
	eventually(t, "every node reaches the others", func() bool {
		return !slices.ContainsFunc(nodes, func(p *process) bool { return p.status().FailureTolerance != 1 })
	})

	watch := command(t.Context(), "watch", "changeset.merged", "--data", nodes[1].dir)
	output, err := watch.StdoutPipe()
	check(t, err)
	watch.Stderr = watch.Stdout
	check(t, watch.Start())
	lines := bufio.NewScanner(output)
	lines.Scan()
	wantText(t, lines.Text(), "Watching from v1")

	mover := nodes[2].agent("mover")
	mover.write("moved.txt", "here\n")
	mover.land()
	nodes.agreeOn("v2")
	lines.Scan()
	wantText(t, lines.Text(), "changeset.merged\tmover\tmerged as v2")
	check(t, watch.Process.Signal(os.Interrupt))
	check(t, watch.Wait())
}

func TestWorkGoesOnWithoutAQuorum(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, writeProject(t, map[string]string{policyPath: structural, "price.go": priceSource}))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	alone := nodes.followers()[0]
	others := slices.DeleteFunc(slices.Clone(nodes), func(p *process) bool { return p == alone })
	verified := alone.agentOn(t, "", "verified")
	verified.write("verified.txt", "waits for a quorum")
	verified.ready()
	for _, node := range others {
		node.signal(syscall.SIGSTOP)
	}

	a := alone.agentOn(t, "", "offline")
	edited := a.edit("price.go", "return cents\n", "return +cents\n")
	if found, err := a.Context(ctx, &dkodv1.ContextRequest{Query: "Tax"}); len(found.GetSymbols()) == 0 {
		t.Errorf("Context gave %v, %v", found, err)
	}
	merged := make(chan error)
	go func() {
		_, err := verified.Merge(ctx, "")
		merged <- err
	}()
	_, err := a.Submit(ctx, "")
	wantCode(t, err, codes.Unavailable, "quorum")
	wantCode(t, <-merged, codes.Unavailable, "quorum")

	for _, node := range others {
		node.signal(syscall.SIGCONT)
	}
	verified.merge()
	nodes.agreeOn(a.land().MergedVersion)
	if others[0].agentOn(t, "", "reader").read("price.go") != edited {
		t.Error("the edit made without a quorum did not land")
	}
}
