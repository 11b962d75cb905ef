package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/agentmesh/agentmesh/node/runner"
)

// runView prints each attempt's end as a result, and its steps as progress.
// On a terminal it also keeps a line for each busy worker below those.
type runView struct {
	out, progress io.Writer
	stop          func()

	mu   sync.Mutex
	busy map[string]busyWorker
	// drawn counts the workers' lines that are on the screen.
	drawn int
}

type busyWorker struct {
	runner.Event
	since time.Time
}

func newRunView(out, progress io.Writer) *runView {
	v := &runView{out: out, progress: progress, busy: map[string]busyWorker{}, stop: func() {}}
	if !isTerminal(progress) || os.Getenv("TERM") == "dumb" {
		return v
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(250 * time.Millisecond):
			}
			if width, height, err := term.GetSize(int(progress.(*os.File).Fd())); err == nil {
				v.draw(width, height)
			}
		}
	})
	v.stop = func() {
		close(done)
		drawing.Wait()
	}
	return v
}

func (v *runView) show(e runner.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if e.Kind == runner.Ended {
		delete(v.busy, e.Worker)
	} else if worker, known := v.busy[e.Worker]; known {
		v.busy[e.Worker] = busyWorker{e, worker.since}
	} else if e.Kind != runner.Notice {
		v.busy[e.Worker] = busyWorker{e, time.Now()}
	}
	if e.Kind == runner.Activity {
		return
	}
	v.erase()
	// Further lines are indented, so that an agent's words cannot pass for ours.
	text := strings.ReplaceAll(harmless(strings.TrimSpace(e.Text)), "\n", "\n    ")
	switch e.Kind {
	case runner.Notice:
		fmt.Fprintln(v.progress, text)
	case runner.Progress:
		fmt.Fprintf(v.progress, "%s  %s %s\n", e.Item, e.Worker, text)
	case runner.Ended:
		next := map[string]string{"waiting": "waits for a person: ", "ready": "is ready again: ", "cancelled": "is cancelled: "}[e.Stage]
		fmt.Fprintf(v.out, "%s  %.60q (%s, %s) %s%s\n", e.Item, harmlessLine(e.Title), e.Worker, usageOf(e), next, text)
	}
}

func usageOf(e runner.Event) string {
	return countOf(uint64(e.Turns), "turn") + costOf(e.Cost)
}

// costOf is empty for an agent that reports none.
func costOf(dollars float64) string {
	switch {
	case dollars == 0:
		return ""
	case dollars < 0.01:
		return ", under $0.01"
	}
	return fmt.Sprintf(", $%.2f", dollars)
}

func (v *runView) erase() {
	if v.drawn > 0 {
		fmt.Fprintf(v.progress, "\r\x1b[%dA\x1b[J", v.drawn)
		v.drawn = 0
	}
}

func (v *runView) draw(width, height int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(v.busy)) {
		w := v.busy[name]
		lines = append(lines, fmt.Sprintf("  %s  %s  %s, %s  %s", name, w.Item, time.Since(w.since).Round(time.Second), usageOf(w.Event), harmlessLine(w.Text)))
	}
	if room := max(1, height/2); len(lines) > room {
		lines = append(lines[:room-1], fmt.Sprintf("  and %d more", len(lines)-room+1))
	}
	v.erase()
	for _, line := range lines {
		// With wrapping off, a line of wide characters still takes one row.
		fmt.Fprintf(v.progress, "\x1b[?7l%.*s\x1b[?7h\n", max(width-1, 20), line)
	}
	v.drawn = len(lines)
}

func (v *runView) close() {
	v.stop()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.erase()
}

func (v *runView) summarize(s runner.Summary) {
	const shown = 20
	fmt.Fprintf(v.out, "This run landed %s in %s%s.\n", countOf(uint64(s.Landed), "item"), countOf(uint64(s.Attempts), "attempt"), costOf(s.Cost))
	if s.Stopped != "" {
		fmt.Fprintf(v.out, "It has stopped: %s.\n", s.Stopped)
	}
	if s.Left == 0 {
		return
	}
	fmt.Fprintf(v.out, "Not landed: %s.\n", countOf(uint64(s.Left), "item"))
	for _, item := range s.Unlanded[:min(len(s.Unlanded), shown)] {
		detail := item.Detail
		if item.Stage == "ready" && item.Needs != "" {
			detail = "it needs a run with --capability " + item.Needs
		}
		firstLine, _, _ := strings.Cut(detail, "\n")
		fmt.Fprintf(v.out, "  %s  %s  %.60q  %.300s\n", item.Id, item.Stage, harmlessLine(item.Title), harmlessLine(firstLine))
	}
	fmt.Fprintln(v.out, "`agentmesh items show ID` says more, and `agentmesh items retry ID` has one that waits tried again.")
}
