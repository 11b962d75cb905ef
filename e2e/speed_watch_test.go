package e2e

import (
	"context"
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentmesh/agentmesh/node/client"
)

var watchFor = flag.Duration("watch", 5*time.Minute, "how long BenchmarkBesideGit lands under its watchers")

const (
	watchedRate   = 20 // landings a second
	latenessLimit = 2 * time.Second
	// catchUpLimit is how long after the last landing a watcher may take to hear of it.
	catchUpLimit = time.Minute
)

// audience is many sessions, each with its own connection and a watch on every event.
type audience struct {
	start time.Time
	// heard has, for each watcher, when it heard of each merge. All hear them in the order of their versions.
	heard                  [][]time.Duration
	events, merges, cutOff atomic.Int64
	leave                  func()
}

// measureWatchers times each merge from the reply to its agent until each watcher
// has the event. A stream keeps its order, so a backlog of any events shows in that.
func (r *rig) measureWatchers(b *testing.B) {
	nodes, writers := r.cluster(), r.spreadWriters(b)
	// The watchers share one heap, whose every collection would stall them all.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	a := newAudience(b, nodes, *openSessions)
	nodesBefore, clientsBefore := nodes.cpuTime(), ownCPUTime(b)
	var profiling sync.WaitGroup
	profiling.Go(func() { nodes.profile(b, "watchers", min(*loadFor, *watchFor)) })
	var landed []time.Duration
	took := timed(func() { landed = landSteadily(b, writers, nodes.headVersion(), a.start) })
	a.awaitMerges(len(landed))
	ofNodes, ofClients := nodes.cpuTime()-nodesBefore, ownCPUTime(b)-clientsBefore
	a.leave()
	profiling.Wait()

	late := timings{"merge": a.lateness(landed)}
	cutOff, events, rate := a.cutOff.Load(), a.events.Load(), float64(len(landed))/took.Seconds()
	r.table.note(fmt.Sprintf("%d watchers of every event, for %s:", len(a.heard), *watchFor), "%d events", events)
	r.table.rate("  landings a second, against those offered", rate, watchedRate, 0.99)
	r.table.add(speedRow{measure: "  cut off", ours: fmt.Sprint(cutOff), target: "0", met: cutOff == 0}, true)
	r.table.latency("  a merge is heard late by, p50 / p99", late.percentile("merge", 50), late.percentile("merge", 99), latenessLimit)
	r.table.note("  CPU for each landing: three nodes; clients", "%s; %s", brief(ofNodes/time.Duration(len(landed))), brief(ofClients/time.Duration(len(landed))))
}

func newAudience(b *testing.B, nodes cluster, size int) *audience {
	a := &audience{start: time.Now(), heard: make([][]time.Duration, size)}
	ctx, cancel := context.WithCancel(b.Context())
	var watching sync.WaitGroup
	a.leave = func() {
		cancel()
		watching.Wait()
	}
	var opening errgroup.Group
	opening.SetLimit(loadAgents)
	for i := range size {
		node := nodes[i%len(nodes)]
		connection, err := client.Open(node.dir, client.AgentToken)
		check(b, err)
		b.Cleanup(func() { _ = connection.Close() })
		opening.Go(func() error {
			session, err := connection.Connect(ctx, client.Options{Agent: "watcher", Intent: "Watch"})
			if err != nil {
				return err
			}
			b.Cleanup(func() { _ = session.Close(node.t.Context()) })
			events, err := session.Watch(ctx, "*")
			if err != nil {
				return err
			}
			watching.Go(func() {
				for event := range events {
					a.hear(i, event.GetEventType())
				}
				if ctx.Err() == nil {
					a.cutOff.Add(1)
				}
			})
			return nil
		})
	}
	check(b, opening.Wait())
	return a
}

func (a *audience) hear(watcher int, eventType string) {
	a.events.Add(1)
	if eventType == "changeset.merged" {
		a.heard[watcher] = append(a.heard[watcher], time.Since(a.start))
		a.merges.Add(1)
	}
}

// awaitMerges returns once all have heard of so many merges, or have had the time to.
func (a *audience) awaitMerges(count int) {
	deadline := time.Now().Add(catchUpLimit)
	for a.merges.Load() < int64(count*len(a.heard)) && time.Now().Before(deadline) {
		time.Sleep(50 * time.Millisecond)
	}
}

// lateness counts a merge that a watcher never heard of as heard now.
func (a *audience) lateness(landed []time.Duration) (all []time.Duration) {
	never := slices.Repeat([]time.Duration{time.Since(a.start)}, len(landed))
	for _, heard := range a.heard {
		heard = slices.Concat(heard, never)
		for i, at := range landed {
			all = append(all, max(heard[i]-at, 0))
		}
	}
	return all
}

// landSteadily offers the writers landings at a fixed rate. It returns when each
// version after head was acknowledged, counted from start.
func landSteadily(b *testing.B, writers []*writer, head int, start time.Time) []time.Duration {
	offered := int64(watchFor.Seconds() * watchedRate)
	landed, first := make([]time.Duration, offered), time.Now()
	var taken, done atomic.Int64
	var landing errgroup.Group
	for _, w := range writers {
		landing.Go(func() error {
			for turn := taken.Add(1); turn <= offered && time.Since(first) < *watchFor; turn = taken.Add(1) {
				time.Sleep(time.Until(first.Add(time.Duration(turn) * time.Second / watchedRate)))
				version, err := w.landNext(b.Context())
				if err != nil {
					return err
				}
				landed[version-head-1] = time.Since(start)
				done.Add(1)
			}
			return nil
		})
	}
	check(b, landing.Wait())
	return landed[:done.Load()]
}

func (w *writer) landNext(ctx context.Context) (version int, err error) {
	path, content := w.nextEdit()
	if _, err := w.Write(ctx, path, []byte(content)); err != nil {
		return 0, err
	}
	landed, err := w.Land(ctx, "Change a function")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimPrefix(landed.MergedVersion, "v"))
}

func ownCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
