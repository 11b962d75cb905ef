package agh

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/agentmesh/agentmesh/envelope"
)

// BenchmarkJoin is what a peer adds to opening and closing a session.
func BenchmarkJoin(b *testing.B) {
	n, i := newCluster(b, 1, nil)[0], 0
	for b.Loop() {
		i++
		must(n.Join(forge, envelope.PeerCard{PeerID: fmt.Sprint("agent.", i), DisplayName: "agent"})).Leave()
	}
}

// BenchmarkDirected is the cost of one envelope on both nodes, with many in flight.
func BenchmarkDirected(b *testing.B) {
	_, planner, builder := pair(b, func(c *Config) { c.PeerRate = 1_000_000 })
	const senders = 16
	var sending sync.WaitGroup
	b.ResetTimer()
	for s := range senders {
		sending.Go(func() {
			for i := s; i < b.N; i += senders {
				if err := planner.Send(b.Context(), direct("builder", fmt.Sprint(s), strings.Repeat("x", 250))); err != nil {
					b.Error(err)
				}
			}
		})
	}
	for read := 0; read < b.N; {
		page := must(builder.Await(b.Context(), Cursor{}, 0))
		if err := builder.Acknowledge(page.Next); err != nil {
			b.Fatal(err)
		}
		read += len(page.Deliveries)
	}
	sending.Wait()
}
