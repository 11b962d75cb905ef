package agh

import (
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// abandonAfter is how long a node keeps the inbox of a peer that came by Join
// and has not come back since the node started.
const abandonAfter = 24 * time.Hour

// sweep keeps the node's tables to what is in use.
func (n *Node) sweep() {
	nextDiskSweep := n.started.Add(abandonAfter)
	for n.pause(n.config.greetInterval/3, nil) {
		n.directory.expire(n.config.now())
		n.unfollowIdle()
		if time.Now().Before(nextDiskSweep) {
			continue
		}
		nextDiskSweep = time.Now().Add(abandonAfter)
		if err := n.store.Update(n.dropAbandoned); err != nil && !errors.Is(err, ErrClosed) {
			n.config.Logger.Warn("cannot remove abandoned inboxes", "error", err)
		}
	}
}

func (n *Node) unfollowIdle() {
	wanted := map[string]bool{}
	for member, heard := range n.roster.snapshot() {
		for _, name := range heard.Channels {
			wanted[name] = wanted[name] || n.config.Host.IsMember(member)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, c := range n.channels {
		if !c.pinned && len(c.peers) == 0 && !wanted[name] {
			c.stop()
			delete(n.channels, name)
		}
	}
}

func (n *Node) dropAbandoned(tx *store.Tx) {
	read := map[string]bool{} // channels that still have a reader
	for _, key := range tx.Keys(markKeys) {
		name := parseAddress(key)
		if n.peer(name) != nil || tx.Load(registrationKeys+key, new(Registration)) {
			read[name.channel] = true
			continue
		}
		dropMailbox(tx, name)
		tx.Checkpoint()
	}
	for _, q := range tx.Queues(broadcastQueues) {
		if !read[q.Name] && len(n.peersIn(q.Name)) == 0 {
			tx.Drop(q)
			tx.Checkpoint()
		}
	}
}
