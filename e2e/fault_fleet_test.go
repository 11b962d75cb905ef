package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// fleet is a cluster whose nodes come and go. Only doors may be called beside the test's own goroutine.
type fleet struct {
	t      testing.TB
	wiring wiring
	// args go to every node.
	args []string
	// nodes are the members now. The laptop, if there is one, is a replica that only dials out.
	nodes  cluster
	laptop *process
	ever   cluster
	// newDrive, if set, gives each node a disk of its own.
	newDrive func(*process) drive
	drives   map[*process]drive
	// served, if set, is called each time that a node has started.
	served func(*process)

	mu   sync.Mutex
	open []*door
}

// door is how agents reach one run of a node.
type door struct {
	*client.Client
	info   client.NodeInfo
	exited <-chan struct{}
}

// frequentSnapshots cuts the log every few dozen merges.
var frequentSnapshots = []string{fmt.Sprint(snapshotBytesVariable, "=", 256<<10)}

// shortPath has the folders of what a node and the test's gate run. At each start, a node asks every toolchain that it finds for its version.
func shortPath() string {
	var folders []string
	for _, program := range []string{"git", "bwrap", "sh", "grep"} {
		if path, err := exec.LookPath(program); err == nil && !slices.Contains(folders, filepath.Dir(path)) {
			folders = append(folders, filepath.Dir(path))
		}
	}
	return "PATH=" + strings.Join(folders, ":")
}

// startFleet runs so many nodes that may vote. The first imports the project.
func startFleet(t testing.TB, w wiring, size int, project string, args ...string) *fleet {
	f := &fleet{t: t, wiring: w, args: args}
	f.found(size, project)
	return f
}

func (f *fleet) found(size int, project string) {
	f.drives = map[*process]drive{}
	f.add(false, project)
	for len(f.nodes) < size {
		f.join()
	}
}

func (f *fleet) add(hidden bool, first ...string) *process {
	p := newProcess(f.t, slices.Concat(frequentSnapshots, []string{shortPath()}))
	if f.newDrive != nil {
		f.drives[p] = f.newDrive(p)
	}
	args := slices.Concat(f.args, f.wiring.place(p, hidden))
	p.args = slices.Concat(args, first)
	f.start(p)
	p.args = args
	f.nodes, f.ever = append(f.nodes, p), append(f.ever, p)
	return p
}

func (f *fleet) join() *process { return f.add(false, "--join", f.nodes[0].invite()) }

func (f *fleet) joinLaptop() {
	f.laptop = f.add(true, "--join", f.nodes[0].invite(), "--role", "replica")
}

func (f *fleet) launch(p *process) {
	p.launch()
	f.wiring.started(p)
}

// start runs stopped nodes side by side, and opens them to agents.
func (f *fleet) start(stopped ...*process) {
	for _, p := range stopped {
		f.launch(p)
	}
	for _, p := range stopped {
		f.admit(p)
	}
	for _, p := range stopped {
		if f.served != nil {
			f.served(p)
		}
	}
}

// tryStart is start for a node that may refuse to. It returns what the node has said then.
func (f *fleet) tryStart(p *process) (refusal string) {
	before, err := os.Stat(p.dir + ".log")
	check(f.t, err)
	f.launch(p)
	eventually(f.t, "the node serves or exits", func() bool {
		info, _ := client.ReadNodeInfo(p.dir)
		return info.PID == p.cmd.Process.Pid || !p.running()
	})
	if !p.running() {
		return fmt.Sprintln(p.cmd.ProcessState) + p.logFrom(before.Size())
	}
	f.admit(p)
	f.served(p)
	return ""
}

func (f *fleet) admit(p *process) {
	p.awaitServing()
	f.wiring.serving(p)
	d := &door{p.dial(client.AgentToken), p.info, p.exited}
	f.mu.Lock()
	f.open = append(f.open, d)
	f.mu.Unlock()
	go func() { // its ports may soon be another program's
		<-d.exited
		_ = d.Close()
	}()
}

// retire frees the disk of a node that is gone for good.
func (f *fleet) retire(p *process) {
	if d := f.drives[p]; d != nil {
		d.remove()
	}
}

// doors are those of the running nodes, paused and partitioned ones too.
func (f *fleet) doors() []*door {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open = slices.DeleteFunc(f.open, func(d *door) bool { return closed(d.exited) })
	return slices.Clone(f.open)
}

func (c cluster) without(others ...*process) cluster {
	return slices.DeleteFunc(slices.Clone(c), func(p *process) bool { return slices.Contains(others, p) })
}

// settle waits until all nodes follow one leader, know each other's addresses, and have the right number of voters.
func (f *fleet) settle() {
	f.t.Helper()
	able := len(f.nodes.without(f.laptop))
	voters := min(5, able-1+able%2)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		var statuses []*agentmeshv1.StatusResponse
		settled := true
		for _, p := range f.nodes {
			if !p.running() {
				f.t.Fatalf("node %s has stopped by itself: %v", p.info.NodeID, p.cmd.ProcessState)
			}
			status := p.status()
			statuses = append(statuses, status)
			settled = settled && status.LeaderId != "" && status.LeaderId == statuses[0].LeaderId && f.knowsAll(status, voters) && !p.hasLostItsLog()
		}
		if settled {
			return
		}
		if time.Now().After(deadline) {
			f.t.Fatalf("the cluster does not settle on %d voters: %v", voters, statuses)
		}
	}
}

// hasLostItsLog reports a voter that will not vote yet.
func (p *process) hasLostItsLog() bool {
	_, err := os.Stat(filepath.Join(p.dir, "raft", "damaged"))
	return err == nil
}

func (f *fleet) knowsAll(status *agentmeshv1.StatusResponse, voters int) bool {
	for _, m := range status.Members {
		if !m.Reachable || !slices.ContainsFunc(f.nodes, func(p *process) bool { return p.info.NodeID == m.NodeId && p.info.P2P == m.Address }) {
			return false
		}
		if m.Role == "voter" {
			voters--
		}
	}
	return voters == 0 && len(status.Members) == len(f.nodes)
}

// awaitApplied waits until a node's state is past an index.
func (p *process) awaitApplied(index uint64) {
	p.t.Helper()
	eventually(p.t, "a node has caught up", func() bool { return p.status().AppliedIndex > index })
}

func (p *process) snapshotsInstalled() int {
	return strings.Count(p.log(), "caught up from a snapshot")
}

var logStart = regexp.MustCompile(`(?:log_starts_at|caught up from a snapshot" .*index)=(\d+)`)

// logStartsAt is where the last snapshot that the node took or was sent has cut its log.
func (p *process) logStartsAt() (index uint64) {
	if found := logStart.FindAllStringSubmatch(p.log(), -1); found != nil {
		index, _ = strconv.ParseUint(found[len(found)-1][1], 10, 64)
	}
	return index
}

// outgrow fills the log until the nodes have cut it past all that it holds now, and returns an index that they hold then.
func (c cluster) outgrow() (applied uint64) {
	t := c[0].t
	t.Helper()
	newest := func() (index uint64) {
		for _, p := range c {
			index = max(index, p.status().AppliedIndex)
		}
		return index
	}
	const inFlight = 8 // entries that may have been on their way already
	past := newest() + inFlight
	eventually(t, "the log is cut", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		// A submission that never lands. One that fails is made up for by the next.
		if s, err := c[0].client.Connect(ctx, client.Options{Agent: "filler"}); err == nil {
			_, _ = s.Write(ctx, "filler.bin", noise(48<<10))
			_, _ = s.Submit(ctx, "Fill the log")
			_ = s.Close(ctx)
		}
		time.Sleep(100 * time.Millisecond)
		return !slices.ContainsFunc(c, func(p *process) bool { return p.logStartsAt() <= past })
	})
	return newest()
}
