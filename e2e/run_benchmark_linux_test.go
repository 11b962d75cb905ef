package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var (
	runItems = flag.Int("run-items", 1000, "how many items BenchmarkRun lands")
	runBusy  = flag.Int("run-busy", 4, "how many of BenchmarkRun's 50 workers have an item at a time")
)

// moments records when something happened to each item.
type moments struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (m *moments) mark(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.at[key] = time.Now()
}

func (m *moments) of(key string) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.at[key]
}

// BenchmarkRun first has all 50 agents at work together. Then it adds pairs of items, of which the second waits for the first,
// as fast as they land. An item counts as ready from before the call that adds it, or from the event of the landing that frees it,
// and as claimed once the runner has printed that. The baseline is the call that adds an item: one entry of Raft's log, as a claim is.
func BenchmarkRun(b *testing.B) {
	needSandbox(b)
	const workers = 50
	node := startNode(b, notesProject(b))
	seen := &moments{at: map[string]time.Time{}}
	events, err := node.agent("watcher").Watch(b.Context(), "changeset.merged")
	check(b, err)
	go func() {
		for event := range events {
			for _, file := range event.GetAffectedFiles() {
				seen.mark("landed " + file.Path)
			}
		}
	}()
	runner := command(b.Context(), scriptedRun(node, "--workers", fmt.Sprint(workers))...)
	progress, err := runner.StderrPipe()
	check(b, err)
	check(b, runner.Start())
	go func() {
		for lines := bufio.NewScanner(progress); lines.Scan(); {
			if id, _, _ := strings.Cut(lines.Text(), " "); strings.Contains(lines.Text(), " begins attempt 1 ") {
				seen.mark("claimed " + id)
			}
		}
	}()

	var held []string
	for i := range workers {
		held = append(held, node.addItem(fmt.Sprint("held", i), nil, fmt.Sprintf("touch held%d; until test -f go; do sleep 0.5; done; rm go", i)))
	}
	for i, id := range held {
		node.awaitFile(id, fmt.Sprint("held", i))
	}
	for i, id := range held {
		writeFiles(b, filepath.Dir(node.awaitFile(id, fmt.Sprint("held", i))), map[string]string{"go": ""})
		eventually(b, "a first item has landed", func() bool { return node.item(id).Attempts[0].Outcome != "" })
		if attempt := node.item(id).Attempts[0]; attempt.Outcome != "landed" {
			b.Fatalf("an attempt ended as %s: %s", attempt.Outcome, attempt.Reason)
		}
	}

	var mu sync.Mutex
	var adding sync.WaitGroup
	took, start := timings{}, time.Now()
	for lane := range *runBusy {
		adding.Go(func() {
			for pair := lane; pair < (*runItems-workers)/2; pair += *runBusy {
				one, two, before := fmt.Sprintf("d%d/%d-1", pair%32, pair), fmt.Sprintf("d%d/%d-2", pair%32, pair), time.Now()
				first := node.addItem(one, nil, fmt.Sprintf("mkdir -p d%d; touch %s", pair%32, one))
				added := time.Since(before)
				second := node.addItem(two, []string{first}, "touch "+two)
				eventually(b, "a pair has landed", func() bool { return !seen.of("landed " + two).IsZero() })
				mu.Lock()
				took["add"] = append(took["add"], added)
				took["added"] = append(took["added"], seen.of("claimed "+first).Sub(before))
				took["freed"] = append(took["freed"], seen.of("claimed "+second).Sub(seen.of("landed "+one)))
				mu.Unlock()
			}
		})
	}
	adding.Wait()
	elapsed := time.Since(start)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", runner.Process.Pid))
	check(b, err)
	peak, _ := strconv.ParseFloat(captured(b, `VmHWM:\s*(\d+) kB`, string(status)), 64)
	check(b, runner.Process.Signal(syscall.SIGINT))
	check(b, runner.Wait())
	took["claim"] = append(took["claim"], append(took["added"], took["freed"]...)...)
	milliseconds := func(name string, p int) float64 { return took.percentile(name, p).Seconds() * 1000 }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds("claim", 50), "claim-p50-ms")
	b.ReportMetric(milliseconds("claim", 99), "claim-p99-ms")
	b.ReportMetric(milliseconds("added", 99), "claim-added-p99-ms")
	b.ReportMetric(milliseconds("freed", 99), "claim-freed-p99-ms")
	b.ReportMetric(milliseconds("add", 99), "baseline-add-p99-ms")
	b.ReportMetric(peak*1024/1e6/workers, "runner-peak-MB/agent")
	b.ReportMetric(float64(len(took["claim"]))/elapsed.Seconds(), "items/s")
}
