package sandbox

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"
)

// modestMemory is what any command may expect. A node that has less to give is at fault itself.
const modestMemory = 2 << 30

// machine is what the node may use: the whole computer, or its container's share.
type machine struct {
	cpus   int
	memory int64
}

func thisMachine() machine {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return machine{cpus: runtime.GOMAXPROCS(0), memory: int64(total)}
}

// spare leaves a quarter to the node and the system.
func (m machine) spare() int64 { return m.memory / 4 * 3 }

// forOne is not a share of spare: most commands are small, which leaves room for a large one.
func (m machine) forOne() int64 { return max(modestMemory, m.memory/2) }

// runs is at least two, so that one hung test does not hold up everybody.
func (m machine) runs() int { return max(2, min(m.cpus/2, int(m.spare()/modestMemory))) }

// DefaultRuns is how many builds this machine can bear at once.
func DefaultRuns() int { return thisMachine().runs() }

// usage is a command's memory at one moment. Mapped files are left out, since the kernel can drop them.
type usage struct {
	pids  []int
	files int64 // in its tmpfs folders
	rough int64 // never too low, but a page counts once for each process that shares it
}

func measure(pids []int, files int64) usage {
	u := usage{pids: pids, files: files}
	u.rough = u.sum(residentPages)
	return u
}

// exact has the kernel walk every page table, so it is asked only when rough is over a limit.
func (u usage) exact() int64 { return u.sum(proportionalPages) }

func (u usage) sum(kibibytes func(pid int) (private, shared int64)) int64 {
	var private, shared int64
	for _, pid := range u.pids {
		p, s := kibibytes(pid)
		private, shared = private+p<<10, shared+s<<10
	}
	return private + max(shared, u.files) // shared memory is mostly those same files, mapped
}

func residentPages(pid int) (private, shared int64) {
	status := readText(procFile(pid, "status"))
	private, _ = numberIn(status, "RssAnon:")
	shared, _ = numberIn(status, "RssShmem:")
	return private, shared
}

func proportionalPages(pid int) (private, shared int64) {
	rollup := readText(procFile(pid, "smaps_rollup"))
	private, ok := numberIn(rollup, "Pss_Anon:")
	if !ok { // before Linux 5.3, or a process that forbids the look
		return residentPages(pid)
	}
	shared, _ = numberIn(rollup, "Pss_Shmem:")
	return private, shared
}

// budget holds each running command to one limit, and all together to another.
type budget struct {
	each, total int64

	mu      sync.Mutex
	running map[*watch]usage
}

// charge records what a command uses now, and returns the reason to stop it, if there is one.
func (b *budget) charge(w *watch, u usage) *stop {
	if u.rough >= b.each && u.exact() >= b.each {
		b.release(w)
		return &stop{
			cause: fmt.Sprintf("used more than %d MiB of memory", b.each>>20),
			advice: fmt.Sprintf("Files in /tmp and the home folder count too. If the command needs more, start the node with --gate-memory-mib %d.",
				2*b.each>>20),
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running[w] = u
	var rough, exact int64
	for _, other := range b.running {
		if other.rough > u.rough {
			return nil // only the largest is stopped, which frees the most
		}
		rough += other.rough
	}
	if rough < b.total {
		return nil
	}
	for _, other := range b.running {
		exact += other.exact()
	}
	if exact < b.total {
		return nil
	}
	s := &stop{nodeFault: true, advice: moreMemory + ".",
		cause: fmt.Sprintf("stopped because the node is out of memory: it can spare %d MiB for all gates together", b.total>>20)}
	if len(b.running) > 1 {
		s.advice = moreMemory + fewerRuns
	}
	delete(b.running, w) // at once, so that no other is stopped while this one dies
	return s
}

func (b *budget) release(w *watch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.running, w)
}

const (
	moreMemory = "Give the node's machine or container more memory (`docker update --memory`, or MemoryMax in its systemd unit) and restart it"
	fewerRuns  = ", or start it with a lower --gate-runs."
)

// oomCounters lists the files that may count the kernel's kills for want of memory, the narrowest first.
func oomCounters(cgroups string) []string {
	var v1, v2 []string
	for line := range strings.Lines(cgroups) {
		// A container may have its own group mounted as the root.
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			v2 = []string{path.Join("/sys/fs/cgroup", fields[2], "memory.events"), "/sys/fs/cgroup/memory.events"}
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			v1 = []string{path.Join("/sys/fs/cgroup/memory", fields[2], "memory.oom_control"), "/sys/fs/cgroup/memory/memory.oom_control"}
		}
	}
	return slices.Concat(v1, v2, []string{"/proc/vmstat"})
}

func oomKills(counters []string) int64 {
	for _, file := range counters {
		if kills, ok := numberIn(readText(file), "oom_kill"); ok {
			return kills
		}
	}
	return 0
}
