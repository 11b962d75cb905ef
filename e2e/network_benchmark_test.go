package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	benchSenders   = 16
	benchEnvelopes = 10_000
)

// benchText makes an envelope of about 500 bytes, and starts with its number.
func benchText(number int) string {
	return fmt.Sprintf("%08d %s", number, strings.Repeat("x", 250))
}

func (p *process) joined(name string) *client.Peer {
	p.t.Helper()
	peer := p.client.Peer("project", name)
	_, err := peer.Join(p.t.Context(), nil)
	check(p.t, err)
	return peer
}

func sendNumbered(ctx context.Context, from *client.Peer, interaction string, number int) error {
	request := &agentmeshv1.SendEnvelopeRequest{Kind: "direct", To: "reader", InteractionId: interaction}
	_, err := from.Send(ctx, request, map[string]string{"text": benchText(number)})
	return err
}

// BenchmarkDirectedEnvelopes sends between agents on two nodes, beside two
// clients of NATS Core, which stores nothing and runs inside this process.
//
//	go test ./e2e -run '^$' -bench DirectedEnvelopes -benchtime 1x
func BenchmarkDirectedEnvelopes(b *testing.B) {
	near := startNode(b, writeProject(b, map[string]string{policyPath: structural}))
	far := startNode(b, "--join", near.invite(), "--role", "replica")
	reader, writer := far.joined("reader"), near.joined("writer")
	near.awaitPeer("reader")
	broker := startBroker(b)
	publisher, subscriber := dialBroker(b, broker), dialBroker(b, broker)
	subscription, err := subscriber.SubscribeSync("bench")
	check(b, errors.Join(err, subscriber.Flush()))
	takeFromNATS := func() {
		_, err := subscription.NextMsg(patience)
		check(b, err)
	}

	for round := 0; b.Loop(); round++ {
		took, cursor := timings{}, ""
		var sample []byte
		for i := range 1000 {
			took.measure("agentmesh", func() {
				check(b, sendNumbered(b.Context(), writer, "one at a time", i))
				page, err := reader.Inbox(b.Context(), cursor, time.Minute)
				check(b, err)
				cursor, sample = page.Next, []byte(page.Entries[0].Envelope)
			})
			took.measure("NATS Core", func() {
				check(b, publisher.Publish("bench", sample))
				takeFromNATS()
			})
		}
		check(b, reader.Acknowledge(b.Context(), cursor))

		elapsed := map[string]time.Duration{"agentmesh": flood(b, near, far, fmt.Sprint("steady", round), false)}
		start := time.Now()
		for range benchEnvelopes {
			check(b, publisher.Publish("bench", sample))
		}
		for range benchEnvelopes {
			takeFromNATS()
		}
		elapsed["NATS Core"] = time.Since(start)
		for _, name := range []string{"agentmesh", "NATS Core"} {
			fmt.Printf("%-9s  %d bytes, one at a time: p50 %s, p99 %s; %d at once: %.0f a second\n", name, len(sample),
				took.percentile(name, 50), took.percentile(name, 99), benchEnvelopes, benchEnvelopes/elapsed[name].Seconds())
		}
		withRestart := flood(b, near, far, fmt.Sprint("restart", round), true)
		fmt.Printf("with the reader's node killed halfway, all %d arrived once and in order, in %s\n", benchEnvelopes, withRestart.Round(time.Millisecond))
		reader = far.client.Peer("project", "reader")
	}
}

// flood sends from many peers to one reader, and fails unless each sender's
// envelopes arrive exactly once and in order.
func flood(b *testing.B, near, far *process, name string, restart bool) time.Duration {
	const each = benchEnvelopes / benchSenders
	var senders []*client.Peer
	for s := range benchSenders {
		senders = append(senders, near.joined(fmt.Sprint(name, "-", s)))
	}
	var sending sync.WaitGroup
	start := time.Now()
	for s, sender := range senders {
		sending.Go(func() {
			for i := range each {
				if err := sendNumbered(b.Context(), sender, fmt.Sprint(name, "-", s), i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	counts, total := map[string]int{}, 0
	read := func(wait time.Duration) int {
		reader := far.client.Peer("project", "reader")
		page, err := reader.Inbox(b.Context(), "", wait)
		check(b, err)
		for _, entry := range page.Entries {
			m := decodeJSON[aghMessage](b, entry.Envelope)
			if number, _ := strconv.Atoi(m.Body.Text[:8]); number != counts[m.From] {
				b.Fatalf("got number %d from %s, want %d", number, m.From, counts[m.From])
			}
			counts[m.From]++
		}
		check(b, reader.Acknowledge(b.Context(), page.Next))
		total += len(page.Entries)
		return len(page.Entries)
	}
	for total < benchEnvelopes {
		if read(time.Minute) == 0 {
			b.Fatalf("only %d of %d arrived", total, benchEnvelopes)
		}
		if restart && total >= benchEnvelopes/2 {
			restart = false
			far.kill()
			far.start()
		}
	}
	elapsed := time.Since(start)
	sending.Wait()
	read(time.Second) // a repeat would be out of order
	return elapsed
}

// BenchmarkPeerVisibility times a new peer from the start of its join until the
// last of 20 nodes has its card, beside a message to 20 clients of NATS Core.
//
//	go test ./e2e -run '^$' -bench PeerVisibility -benchtime 100x
func BenchmarkPeerVisibility(b *testing.B) {
	const size = 20
	nodes := cluster{startNode(b, writeProject(b, map[string]string{policyPath: structural}))}
	for len(nodes) < size {
		nodes = append(nodes, startNode(b, "--join", nodes[0].invite(), "--role", "replica"))
	}
	broker, heard := startBroker(b), make(chan *nats.Msg, size)
	for i, node := range nodes {
		conn := dialBroker(b, broker)
		_, err := conn.ChanSubscribe("bench", heard)
		check(b, errors.Join(err, conn.Flush()))
		node.joined(fmt.Sprint("resident-", i, "."))
	}
	for _, node := range nodes {
		for i := range nodes {
			node.awaitPeer(fmt.Sprint("resident-", i, "."))
		}
	}

	publisher, took := dialBroker(b, broker), timings{}
	for round := 0; b.Loop(); round++ {
		name, start := fmt.Sprint("new-", round), time.Now()
		nodes[round%size].joined(name)
		var last time.Time
		for _, node := range nodes {
			// Each node says when it heard, so the time to ask it does not count.
			eventually(b, name+" is in sight", func() bool {
				peers, err := node.client.Peers(b.Context(), "")
				check(b, err)
				i := slices.IndexFunc(peers, func(p *agentmeshv1.PeerInfo) bool { return p.PeerId == name })
				if i >= 0 && !peers[i].Local && time.UnixMilli(peers[i].LastSeen).After(last) {
					last = time.UnixMilli(peers[i].LastSeen)
				}
				return i >= 0
			})
		}
		took["agentmesh"] = append(took["agentmesh"], last.Sub(start))
		took.measure("NATS Core", func() {
			check(b, publisher.Publish("bench", []byte(benchText(round))))
			for range size {
				<-heard
			}
		})
	}
	for _, name := range []string{"agentmesh", "NATS Core"} {
		fmt.Printf("%-9s  seen by all %d: p50 %s, slowest of %d %s\n", name, size, took.percentile(name, 50), len(took[name]), took.percentile(name, 100))
	}
}

// BenchmarkNoisyPeer times Merge on a node, in turns with and without a NATS
// client that broadcasts at up to ten times its limit.
//
//	go test ./e2e -run '^$' -bench NoisyPeer -benchtime 3x
func BenchmarkNoisyPeer(b *testing.B) {
	broker := startBroker(b)
	node := startNode(b, writeProject(b, map[string]string{policyPath: structural}), "--nats", broker.ClientURL())
	worker, noisy, took := node.agent("worker"), dialBroker(b, broker), timings{}
	mergeFor := func(name string, d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); {
			worker.write("count.txt", time.Now().String())
			worker.ready()
			took.measure(name, func() { worker.merge() })
		}
	}
	for b.Loop() {
		mergeFor("quiet", 3*time.Second)
		ctx, stop := context.WithTimeout(b.Context(), time.Minute)
		var shouting sync.WaitGroup
		shouting.Go(func() { shout(ctx, noisy) })
		mergeFor("noisy", 3*time.Second)
		stop()
		shouting.Wait()
		// The node has worked off its backlog once a later message from another peer is through.
		_ = noisy.Publish(projectBroadcasts, rawSay("calm", "done"))
		for cursor, done := "", false; !done; {
			page, err := worker.Peer().Inbox(b.Context(), cursor, time.Minute)
			check(b, errors.Join(err, worker.Peer().Acknowledge(b.Context(), page.GetNext())))
			cursor, done = page.Next, len(page.Entries) == 0 || strings.Contains(page.Entries[len(page.Entries)-1].Envelope, `"calm"`)
		}
	}
	for _, name := range []string{"quiet", "noisy"} {
		fmt.Printf("%s  %d merges: p50 %s, p99 %s\n", name, len(took[name]), took.percentile(name, 50), took.percentile(name, 99))
	}
}

const projectBroadcasts = "agh.network.v0.project.broadcast"

func rawSay(from, text string) []byte {
	const format = `{"protocol":"agh-network/v0","id":%q,"kind":"say","channel":"project","from":%q,"ts":%d,"body":{"text":%q}}`
	return fmt.Appendf(nil, format, rand.Text(), from, time.Now().Unix(), text)
}

// shout publishes up to 10,000 says a second until ctx ends.
func shout(ctx context.Context, conn *nats.Conn) {
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		for i := range 100 {
			_ = conn.Publish(projectBroadcasts, rawSay("noisy", benchText(i)))
		}
	}
}
