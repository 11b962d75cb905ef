package e2e

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
)

// nemesis does one thing after another to a fleet, and undoes each.
type nemesis struct {
	*fleet
	load   *workload
	random *rand.Rand
	counts map[string]int
	// outage is how long the present fault lasts, at least.
	outage time.Duration
	// longIsDue makes the next fault that leaves a majority last until connections time out, and a spare takes over a vote.
	longIsDue bool
	// settled is whether the cluster was whole when the fault began. If so, a majority must go on merging through it.
	settled bool

	drafts *drafts
	// A suspect node may report damage. A latent one has some that it need not have found yet.
	suspect, latent map[*process]bool
	logRead         map[*process]int64
	// secrets have been purged, and must not come back.
	secrets []string
}

func newNemesis(f *fleet, load *workload) *nemesis {
	n := &nemesis{
		fleet: f, load: load, counts: map[string]int{}, drafts: &drafts{load: load, open: map[*process]*draft{}},
		suspect: map[*process]bool{}, latent: map[*process]bool{}, logRead: map[*process]int64{},
	}
	f.served = n.drafts.check
	n.recover()
	return n
}

var clusterFaults = map[string]func(*nemesis){
	"kill":              func(n *nemesis) { n.kill(n.anyNode()) },
	"kill the leader":   func(n *nemesis) { n.kill(n.leader()) },
	"kill during start": (*nemesis).killDuringStart,
	"kill a majority":   func(n *nemesis) { n.killMany(n.nodes.without(n.anyNode())) },
	"full restart":      func(n *nemesis) { n.killMany(n.nodes) },
	"SIGTERM":           (*nemesis).terminate,
	"pause":             func(n *nemesis) { n.pause(n.anyNode()) },
	"pause the leader":  func(n *nemesis) { n.pause(n.leader()) },
	"partition":         func(n *nemesis) { n.partition(true, true) },
	"one-way partition": func(n *nemesis) { out := n.coin(); n.partition(out, !out) },
	"cut one link":      (*nemesis).cutOneLink,
	"snapshot":          (*nemesis).forceSnapshot,
	"transfer-leader":   func(n *nemesis) { n.insist(n.anyNode(), "transfer-leader") },
	"join":              (*nemesis).grow,
	"leave":             (*nemesis).leave,
	"remove":            (*nemesis).remove,
	"new address":       (*nemesis).move,
}

// schedule starts with the kinds given, and then deals all kinds from a shuffled deck, again and again.
func schedule(random *rand.Rand, first, all []string, length int) []string {
	kinds := slices.Clone(first)
	for len(kinds) < length {
		deck := slices.Clone(all)
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		kinds = append(kinds, deck...)
	}
	return kinds[:length]
}

// strike does one fault. One in three comes while the cluster may still be recovering from the last.
func (n *nemesis) strike(fault func(*nemesis), outage time.Duration) {
	n.outage, n.settled = outage, false
	if n.random.IntN(3) > 0 {
		n.recover()
	}
	fault(n)
	n.wantNoOtherDamage()
}

func (n *nemesis) recover() {
	if !n.settled {
		merged := n.load.merges()
		n.settle()
		n.load.awaitMerge(merged)
		for _, p := range n.nodes {
			n.drafts.ensure(p)
		}
		n.settled = true
	}
}

// hold lets a fault last that leaves a majority.
func (n *nemesis) hold() {
	if n.longIsDue {
		n.outage, n.longIsDue = 17*time.Second, false
		n.load.note("outages of 17 s")
	}
	time.Sleep(n.outage / 2) // for the replies that were on their way
	merged := n.load.merges()
	time.Sleep(n.outage / 2)
	if n.settled {
		n.load.awaitMerge(merged)
	}
}

func (n *nemesis) coin() bool { return n.random.IntN(2) == 0 }

func (n *nemesis) oneOf(nodes cluster) *process { return nodes[n.random.IntN(len(nodes))] }

func (n *nemesis) anyNode() *process { return n.oneOf(n.nodes) }

func (n *nemesis) leader() *process { return n.nodes.leader() }

// target is the leader half of the time, and never the laptop.
func (n *nemesis) target() *process {
	if other := n.oneOf(n.nodes.without(n.laptop)); n.coin() {
		return other
	}
	return n.leader()
}

func (n *nemesis) kill(p *process) {
	p.kill()
	n.hold()
	n.start(p)
}

func (n *nemesis) killDuringStart() {
	p := n.target()
	for range 3 {
		p.kill()
		n.launch(p)
		time.Sleep(time.Duration(n.random.Int64N(int64(300 * time.Millisecond))))
	}
	n.kill(p)
}

func (n *nemesis) killMany(victims cluster) {
	for _, p := range victims {
		p.signal(syscall.SIGKILL)
	}
	for _, p := range victims {
		<-p.exited
	}
	time.Sleep(n.outage)
	n.start(victims...)
}

func (n *nemesis) terminate() {
	p := n.target()
	p.stop()
	n.hold()
	n.start(p)
}

func (n *nemesis) pause(p *process) {
	p.signal(syscall.SIGSTOP)
	n.hold()
	p.signal(syscall.SIGCONT)
}

// partition cuts off what a minority sends, what it is sent, or both. The laptop may be on either side.
func (n *nemesis) partition(outbound, inbound bool) {
	minority := cluster{n.target()}
	if others := n.nodes.without(n.laptop, minority[0]); len(others) >= 4 && n.coin() {
		minority = append(minority, n.oneOf(others))
	}
	if n.coin() {
		minority = append(minority, n.laptop)
	}
	n.isolate(minority, outbound, inbound)
	n.hold()
	n.wiring.heal()
}

func (f *fleet) isolate(minority cluster, outbound, inbound bool) {
	for _, inside := range minority {
		for _, outside := range f.nodes.without(minority...) {
			if outbound {
				f.wiring.cut(inside, outside)
			}
			if inbound {
				f.wiring.cut(outside, inside)
			}
		}
	}
}

// cutOneLink leaves nodes that both the leader and one other can still reach.
func (n *nemesis) cutOneLink() {
	leader := n.leader()
	other := n.oneOf(n.nodes.without(leader))
	n.wiring.cut(leader, other)
	n.wiring.cut(other, leader)
	n.hold()
	n.wiring.heal()
}

// forceSnapshot keeps a node away until the log is cut past it, and again until it has caught up by a snapshot.
func (n *nemesis) forceSnapshot() {
	n.recover()
	p, how := n.anyNode(), n.random.IntN(3)
	for before, tries := p.snapshotsInstalled(), 0; p.snapshotsInstalled() == before; tries++ {
		if tries == 5 {
			n.t.Fatalf("node %s never needed a snapshot", p.info.NodeID)
		}
		var back func()
		switch how {
		case 0:
			p.kill()
			back = func() { n.start(p) }
		case 1:
			p.signal(syscall.SIGSTOP)
			back = func() { p.signal(syscall.SIGCONT) }
		default:
			n.isolate(cluster{p}, true, true)
			back = n.wiring.heal
		}
		applied := n.nodes.without(p).outgrow()
		back()
		p.awaitApplied(applied)
	}
}

// insist repeats an operator's command, which on a busy machine may answer "try again".
func (n *nemesis) insist(p *process, args ...string) {
	n.t.Helper()
	eventually(n.t, "the cluster takes "+args[0], func() bool {
		r := p.run(args...)
		if r.code != 0 {
			n.t.Logf("%s: %s", args[0], r.stderr)
		}
		return r.code == 0 || !p.running()
	})
}

// grow and the two ways to shrink keep between three and five nodes that may vote.
func (n *nemesis) grow() {
	if len(n.nodes.without(n.laptop)) == 5 {
		n.remove()
		n.counts["remove"]++
	}
	n.settle()
	n.join()
}

func (n *nemesis) spare() *process {
	if len(n.nodes.without(n.laptop)) == 3 {
		n.grow()
		n.counts["join"]++
	}
	n.settle()
	p := n.target()
	n.nodes = n.nodes.without(p)
	return p
}

func (n *nemesis) leave() {
	p := n.spare()
	n.insist(p, "leave", "--discard-sessions")
	p.awaitExit(0)
	n.retire(p)
}

// remove takes out a node that runs, or one that has died and then tries to return.
func (n *nemesis) remove() {
	p, dead := n.spare(), n.coin()
	if dead {
		p.kill()
	}
	asked := n.anyNode()
	eventually(n.t, "the node is removed", func() bool {
		if r := asked.run("remove", p.info.NodeID); r.code != 0 {
			n.t.Logf("remove: %s", r.stderr)
		}
		return len(asked.status().Members) == len(n.nodes)
	})
	if dead {
		n.launch(p)
	}
	eventually(n.t, "the removed node has stopped", func() bool { return !p.running() })
	wantText(n.t, p.log(), "was removed")
	n.retire(p)
}

func (n *nemesis) move() {
	n.recover() // a node must know where one other is
	p := n.target()
	p.kill()
	p.args = slices.Concat(n.args, n.wiring.place(p, false))
	n.hold()
	n.start(p)
}
