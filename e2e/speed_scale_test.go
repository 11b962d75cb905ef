package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentmesh/agentmesh/node/client"
)

var openSessions = flag.Int("sessions", 1000, "how many sessions BenchmarkBesideGit keeps open")

// measureSessions opens sessions that each have a connection, hold an edit and read
// a watch, and then measures the latencies of one more.
func (r *rig) measureSessions(b *testing.B) {
	nodes := r.cluster()
	// The watchers share this process with the agent that is timed.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	before := nodes.settledMemory()
	sessions := make([]*client.Session, *openSessions)
	connections := make([]*client.Client, len(sessions))
	for i := range connections {
		var err error
		connections[i], err = client.Open(nodes[i%len(nodes)].dir, client.AgentToken)
		check(b, err)
		b.Cleanup(func() { _ = connections[i].Close() })
	}
	each := func(do func(i int) error) {
		var group errgroup.Group
		group.SetLimit(loadAgents)
		for i := range sessions {
			group.Go(func() error { return do(i) })
		}
		check(b, group.Wait())
	}
	each(func(i int) (err error) {
		if sessions[i], err = connections[i].Connect(b.Context(), client.Options{Agent: "idle", Intent: "Wait"}); err != nil {
			return err
		}
		file := r.files[i%len(r.files)]
		_, err = sessions[i].Write(b.Context(), file.path, []byte(file.with(fmt.Sprintf("\n\t_ = -%d\n", i), 0)))
		return err
	})
	var watching sync.WaitGroup
	var heard, merges, ended atomic.Int64
	each(func(i int) error {
		events, err := sessions[i].Watch(b.Context(), "*")
		if err == nil {
			watching.Go(func() {
				for event := range events {
					if heard.Add(1); event.GetEventType() == "changeset.merged" {
						merges.Add(1)
					}
				}
				ended.Add(1)
			})
		}
		return err
	})
	r.table.bytes(fmt.Sprintf("Memory for each of %d sessions, on three nodes together", len(sessions)), (nodes.settledMemory()-before)/int64(len(sessions)), 200e3)

	var profiling sync.WaitGroup
	profiling.Go(func() { nodes.profile(b, "sessions", *loadFor) })
	first := nodes.headVersion()
	took := timed(func() { r.reportLatencies(b, "  while all watch every event:", rounds/2) })
	landed := nodes.headVersion() - first
	behind := timed(func() {
		eventually(b, "every watcher has heard of every merge", func() bool {
			if ended.Load() > 0 {
				b.Fatalf("%d watches were ended", ended.Load())
			}
			return merges.Load() == int64(landed*len(sessions))
		})
	})
	profiling.Wait()
	r.table.note("  landings a second; events delivered; the last was late by", "%.0f; %d; %s", float64(landed)/took.Seconds(), heard.Load(), brief(behind))
	each(func(i int) error { return sessions[i].Close(b.Context()) })
	watching.Wait()
}

// settledMemory waits until no snapshot, compaction or indexing holds memory of its own.
func (c cluster) settledMemory() (total int64) {
	const tolerance, readings = 3e6, 3
	steady := 0
	eventually(c[0].t, "the nodes' memory is steady", func() bool {
		time.Sleep(time.Second)
		previous := total
		total = 0
		for _, node := range c {
			total += node.liveMemory()
		}
		if steady++; max(total-previous, previous-total) > tolerance {
			steady = 0
		}
		return steady == readings
	})
	return total
}

// measureHistory keeps 16 agents landing, and shows what the nodes hold as it goes on.
func (r *rig) measureHistory(b *testing.B) {
	const versions, step = 20_000, time.Minute
	nodes, writers := r.cluster(), r.spreadWriters(b)
	r.table.note("Under load, the largest node:", "landings/s; live heap; anonymous memory; with mapped files; goroutines; disk")
	for spent := time.Duration(0); spent < *soakFor || nodes.headVersion() < versions; spent += step {
		rate := r.landFor(b, "history", nodes, writers, step, (*writer).landAtOnce).perSecond()
		var live, anonymous, resident, disk int64
		var goroutines float64
		for _, node := range nodes {
			anonymous, resident, disk = max(anonymous, node.memory("RssAnon")), max(resident, node.memory("VmRSS")), max(disk, diskUsed(node.dir))
			live, goroutines = max(live, node.liveMemory()), max(goroutines, node.gauge("go_goroutines"))
		}
		r.table.note(fmt.Sprintf("  after %s, at v%d", spent+step, nodes.headVersion()),
			"%.0f; %d MB; %d MB; %d MB; %.0f; %d MB", rate, live/1e6, anonymous/1e6, resident/1e6, goroutines, disk/1e6)
	}
	name := fmt.Sprintf("One landing after %d versions, against the first 100", nodes.headVersion())
	r.table.slowerAtMost(name, r.hundredLandings(b, nodes), r.firstHundred, 1.5)
}

// diskUsed counts blocks, since Badger's logs are sparse. Files come and go meanwhile.
func diskUsed(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(name, &stat) == nil {
			bytes += stat.Blocks * 512
		}
		return nil
	})
	return bytes
}
