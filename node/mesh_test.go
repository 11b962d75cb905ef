package node_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const counterCount = 12

func TestSessionsAcrossNodes(t *testing.T) {
	t.Parallel()
	source := "package count\n"
	for i := range counterCount {
		source += fmt.Sprintf("\nfunc Count%d() string { return \"%d:0\" }\n", i, i)
	}
	nodes := startCluster(t, map[string]string{policyPath: structural, "price.go": priceSource, "count/count.go": source})
	t.Run("sessions see each other", func(t *testing.T) { testPresence(t, nodes) })
	t.Run("watchers see one order", func(t *testing.T) { testOneOrder(t, nodes) })
	t.Run("a submission resumes elsewhere", func(t *testing.T) { testResumeElsewhere(t, nodes) })
}

func testPresence(t *testing.T, nodes []nodetest.Node) {
	near, far := nodes[1].AgentOn(t, "", "near"), nodes[2].AgentOn(t, "", "far")
	writes, err := near.Watch(t.Context(), "file.*")
	check(t, err)
	far.Replace("price.go", "cents / 5", "cents / 4")
	ours := replaced(t, priceSource, "cents / 5", "cents / 6")
	eventually(t, "a write warns of the other node's session", func() bool {
		warnings := near.MustWrite("price.go", ours).ConflictWarnings
		return len(warnings) == 1 && warnings[0].ConflictingAgent == "far" && warnings[0].SymbolName == "Tax"
	})
	// Gossip is flowing now, so this write is heard.
	far.Replace("price.go", "cents / 4", "cents / 3")
	for event, err := range writes {
		if err != nil || event.AgentId != "far" || event.SymbolChanges[0].SymbolName != "Tax" {
			t.Errorf("the watch gave %v, %v", event, err)
		}
		break
	}
	othersSeen := func() []*dkodv1.ActiveSessionSummary {
		newcomer := nodes[0].AgentOn(t, "", "newcomer")
		check(t, newcomer.Close(t.Context()))
		return newcomer.Info.Concurrency.OtherSessions
	}
	eventually(t, "Connect lists the other nodes' sessions", func() bool {
		others := othersSeen()
		return len(others) == 2 && slices.ContainsFunc(others, func(o *dkodv1.ActiveSessionSummary) bool {
			return o.AgentId == "far" && o.Intent == "the work of far" && slices.Equal(o.ActiveFiles, []string{"price.go"})
		})
	})
	check(t, near.Close(t.Context()))
	check(t, far.Close(t.Context()))
	eventually(t, "closed sessions are gone", func() bool { return len(othersSeen()) == 0 })
}

func testOneOrder(t *testing.T, nodes []nodetest.Node) {
	const rounds, path = 3, "count/count.go"
	ctx := t.Context()
	var orders []func() []string
	for _, node := range nodes {
		events, err := node.AgentOn(t, "", "watcher").Watch(ctx, "changeset.merged")
		check(t, err)
		orders = append(orders, func() (ids []string) {
			for event, err := range events {
				check(t, err)
				if ids = append(ids, event.EventId); len(ids) == counterCount*rounds {
					break
				}
			}
			return ids
		})
	}

	// Every agent keeps writing the whole file from its first reading of it.
	var agents sync.WaitGroup
	for i := range counterCount {
		a := nodes[i%len(nodes)].AgentOn(t, "", fmt.Sprint("agent-", i))
		memory := a.MustRead(path)
		agents.Go(func() {
			for round := range rounds {
				memory = strings.Replace(memory, fmt.Sprintf(`"%d:%d"`, i, round), fmt.Sprintf(`"%d:%d"`, i, round+1), 1)
				_, err := a.Write(ctx, path, []byte(memory))
				if err == nil {
					_, err = a.Land(ctx, "")
				}
				if err != nil {
					t.Errorf("agent %d, round %d: %v", i, round, err)
					return
				}
			}
		})
	}
	if agents.Wait(); t.Failed() {
		return
	}
	nodetest.AgreeOn(fmt.Sprint("v", 1+counterCount*rounds), nodes...)
	if head := nodes[2].AgentOn(t, "", "reader").MustRead(path); strings.Count(head, fmt.Sprintf(`:%d"`, rounds)) != counterCount {
		t.Errorf("an edit was lost:\n%s", head)
	}
	first := orders[0]()
	for _, order := range orders[1:] {
		if got := order(); !slices.Equal(got, first) {
			t.Errorf("two nodes deliver different orders:\n%v\n%v", first, got)
		}
	}

	replay, err := agentmeshv1.NewSessionServiceClient(nodes[1].Client.Conn()).Events(ctx,
		&agentmeshv1.EventsRequest{SessionId: nodes[1].AgentOn(t, "", "latecomer").ID, Filter: "changeset.merged", After: new(uint64(0))})
	check(t, err)
	for _, want := range append([]string{""}, first...) {
		if got, err := replay.Recv(); err != nil || got.Event.GetEventId() != want {
			t.Fatalf("the replay gave %v, %v; want %q", got, err, want)
		}
	}
}

func testResumeElsewhere(t *testing.T, nodes []nodetest.Node) {
	ctx, old := t.Context(), nodes[1].AgentOn(t, "", "traveller")
	landed := old.Replace("price.go", "cents / 5", "cents / 2")
	old.MustLand()
	submitted := old.Replace("price.go", "cents / 10", "cents / 9")
	old.Ready()
	old.MustWrite("late.txt", "never submitted")

	resumed := nodes[2].Resume(t, old)
	// This node cannot tell that the write takes an edit back, so it must not guess.
	_, err := resumed.Write(ctx, "price.go", []byte(landed))
	wantCode(t, err, codes.FailedPrecondition, "read it")
	if resumed.MustRead("price.go") != submitted {
		t.Error("the resumed session lacks the submitted edit")
	}
	_, err = old.Submit(ctx, "")
	wantCode(t, err, codes.FailedPrecondition, "resumed")
	if old.MustRead("late.txt") != "never submitted" {
		t.Error("the fenced session lost its last edit")
	}
	_, err = nodes[0].Client.Connect(ctx, client.Options{Resume: old.ID})
	wantCode(t, err, codes.AlreadyExists)
	resumed.MustMerge()
}
