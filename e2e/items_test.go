package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func TestItemCommands(t *testing.T) {
	t.Parallel()
	node := startNode(t, notesProject(t))
	fed := func(input string, args ...string) result {
		return run(t, func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(input) }, append(args, "--data", node.dir)...)
	}
	first := decodeJSON[struct{ ID string }](t, fed("\ufeffIn \x1b[2Jcents.\r\n", "items", "create", "Round", "--body", "-", "--priority", "2", "--json").ok(t)).ID
	second := decodeJSON[struct{ ID string }](t, node.run("items", "create", "Explain", "--after", first, "--needs", "docs", "--json").ok(t)).ID
	node.run("items", "create", "Lost", "--after", "w-0").fails(t, 2, `no work item "w-0"`)
	node.run("items", "edit", first, "--after", second).fails(t, 2, "circle", "Round", "Explain")
	const checklist = "- [ ] Ship\n- [ ] Rest\n  after: Ship\n"
	wantText(t, fed(checklist, "items", "import", "-", "--dry-run").ok(t), "#1", "Would add 2")
	wantText(t, fed(checklist, "items", "import", "-").ok(t), "Added 2")
	wantText(t, fed(checklist, "items", "import", "-").ok(t), "Added 0. Already in the plan: 2")

	lease, _, err := node.client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Agent: "scripted"})
	check(t, err)
	check(t, lease.AppendTranscript(t.Context(), []byte("I give up\x1b[2J\n")))
	node.run("items", "retry", first).fails(t, 1, "is working")
	_, err = lease.ReleaseWithPatch(t.Context(), client.OutcomeWaiting, "it gave up", &agentmeshv1.AttemptProgress{Turns: 3, Cost: 0.5, Folder: "/agents/round"}, []byte("+\xff\r\n"))
	check(t, err)
	wantText(t, node.run("items").ok(t), first+" waits for a person: it gave up", "blocked")
	wantText(t, node.run("items", "show", first).ok(t), `In \x1b[2Jcents.`, "turns: 3, cost: $0.50", "/agents/round", "items patch "+first)
	wantSame(t, "the transcript", node.run("items", "transcript", first).ok(t), "I give up\\x1b[2J\n")
	wantSame(t, "the patch", node.run("items", "patch", first).ok(t), "+\xff\r\n")
	wantText(t, node.run("items", "retry", first).ok(t), "ready")
	later, _, err := node.client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Agent: "scripted"})
	check(t, err)
	_, err = later.Renew(t.Context(), &agentmeshv1.AttemptProgress{Folder: "/agents/later"})
	check(t, err)
	patchAs := func(token string) result {
		return run(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "AGENTMESH_TOKEN="+token) }, "items", "patch", first, "--data", node.dir)
	}
	stale := patchAs(later.Token)
	wantSame(t, "the patch, for the item's next attempt", stale.ok(t), "+\xff\r\n")
	wantText(t, stale.stderr, "This patch is from attempt 1. Attempt 2", "/agents/later")
	other, _, err := node.client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Agent: "scripted"})
	check(t, err)
	refused := patchAs(other.Token)
	wantSame(t, "the patch, for another item's attempt", refused.stdout, "")
	wantText(t, refused.stderr, "only its own item's patches")
	wantText(t, node.run("items", "cancel", first).ok(t), "cancelled")
	wantText(t, node.run("items", "edit", second, "--not-after", first).ok(t), "ready")

	node.run("pause", "--reason", "the bill").ok(t)
	node.stop()
	node.start()
	wantText(t, node.run("items").stderr, "paused", "the bill")
	wantText(t, node.run("resume").ok(t), "may work")
}

// BenchmarkReadyToClaimed has 50 workers on three nodes work through 1,000 items in 20 chains, so that some are always free.
// An item's time runs from the call of Merge that frees it to the reply that gives it to a worker. So it includes that
// landing, whose own time is the baseline.
func BenchmarkReadyToClaimed(b *testing.B) {
	const items, chains, workers = 1000, 20, 50
	c := startCluster(b, notesProject(b))
	var claims, merges []time.Duration
	for round := range b.N {
		var checklist strings.Builder
		for i := range items {
			if fmt.Fprintf(&checklist, "- [ ] Note %d.%d\n", round, i); i >= chains {
				fmt.Fprintf(&checklist, "  after: Note %d.%d\n", round, i-chains)
			}
		}
		_, err := c[0].client.Plan().ImportWork(b.Context(), &agentmeshv1.ImportWorkRequest{Checklist: []byte(checklist.String())})
		check(b, err)
		var mu sync.Mutex
		merging := map[string]time.Time{}
		work := func(node *process, lease *client.Lease) {
			mu.Lock()
			for _, before := range lease.Work.After {
				claims = append(claims, time.Since(merging[before]))
			}
			mu.Unlock()
			own, err := client.Dial(node.info.Config(lease.Token))
			check(b, err)
			defer own.Close()
			session, err := own.Connect(b.Context(), client.Options{Intent: lease.Work.Title})
			check(b, err)
			a := agent{session, b}
			a.write("notes/"+lease.Work.Id, lease.Work.Title)
			a.ready()
			time.Sleep(250 * time.Millisecond) // an agent thinks, and leaves the cores to the nodes
			began := time.Now()
			mu.Lock()
			merging[lease.Work.Id] = began
			mu.Unlock()
			a.merge()
			took := time.Since(began)
			mu.Lock()
			merges = append(merges, took)
			mu.Unlock()
			check(b, a.Close(b.Context()))
			_, err = lease.Release(b.Context(), "", "", nil)
			check(b, err)
		}
		var crew sync.WaitGroup
		for i := range workers {
			crew.Go(func() {
				for node := c[i%len(c)]; ; {
					lease, _, err := node.client.Claim(b.Context(), &agentmeshv1.ClaimWorkRequest{UntilIdle: true})
					if check(b, err); lease == nil {
						return
					}
					work(node, lease)
				}
			})
		}
		crew.Wait()
	}
	if len(merges) != b.N*items {
		b.Fatalf("%d items landed", len(merges))
	}
	b.ReportMetric(0, "ns/op")
	for name, times := range map[string][]time.Duration{"claim": claims, "merge": merges} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1000, name+"-p99-ms")
	}
}
