package gates

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// A free slot does not make a node idle: agents and other nodes may share its machine.
const (
	// enoughIdleCores is a little under one, since a node that is idle still does some work.
	enoughIdleCores = 0.8
	// Between these two, the time since the last reading tells how busy the machine is now.
	shortestSample, longestSample = 500 * time.Millisecond, 3 * time.Second
)

// cpuMeter tells from the kernel's counters whether this machine has an idle core.
type cpuMeter struct {
	mu          sync.Mutex
	readAt      time.Time
	idleSeconds float64
	hasIdleCore bool
}

// read is false until it has been called twice in a row, and on a system without /proc.
func (m *cpuMeter) read() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	since := time.Since(m.readAt)
	if since < shortestSample {
		return m.hasIdleCore
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	if err != nil {
		return false
	}
	m.hasIdleCore = since <= longestSample && (stat.CPUTotal.Idle-m.idleSeconds)/since.Seconds() >= enoughIdleCores
	m.readAt, m.idleSeconds = time.Now(), stat.CPUTotal.Idle
	return m.hasIdleCore
}

func (l Load) isIdle() bool { return l.Sandbox && l.Free > 0 && l.IdleCore }

// idleSearch is the search for an idle node, which runs in the background.
type idleSearch struct {
	mu      sync.Mutex
	running bool
	began   time.Time
	found   bool
}

// HasIdleNode reports, without waiting, whether some node has lately had a free slot and an idle core.
// One finding is reported once. The caller asks again and again for as long as it has work for such a node.
func (p *Pool) HasIdleNode() bool {
	s := &p.idle
	s.mu.Lock()
	defer s.mu.Unlock()
	age := time.Since(s.began)
	if s.found && age < longestSample {
		s.found, s.began = false, time.Now() // the run that the caller starts must show in the next reading
		return true
	}
	if !s.running && age >= shortestSample {
		s.running, s.began = true, time.Now()
		go func() {
			found := slices.ContainsFunc(p.survey(context.Background(), quickAnswer), Load.isIdle)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.running, s.found = false, found
		}()
	}
	return false
}
