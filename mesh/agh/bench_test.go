package agh

import (
	"fmt"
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
