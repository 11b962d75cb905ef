// Package node starts, wires and stops the parts of an agentmesh node. It holds
// no global state, so one process may run several.
package node

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/agentmesh/agentmesh/node/client"
)

// Node is a running node.
type Node struct {
	info   client.NodeInfo
	failed chan error

	closeOnce sync.Once
	closers   []func() error // run last to first
	closeErr  error
}

// Start returns once the node serves and has imported what it was given. ctx
// bounds the start only. If the start fails, all that it opened is closed.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	p := &parts{Node: &Node{failed: make(chan error, 1)}, cfg: cfg}
	for _, step := range []func(context.Context) error{
		p.claim, p.startCluster, p.startWork, p.startServers, p.importSource, p.startBridge, p.tryGates, p.startAlerts, p.publish,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p.Node, nil
}

// Info says who the node is and where it listens.
func (n *Node) Info() client.NodeInfo { return n.info }

// Failed delivers the reason if the node can no longer serve. Close it then.
func (n *Node) Failed() <-chan error { return n.failed }

// Close hands over leadership and stops the node. Sessions are kept.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		for _, closer := range slices.Backward(n.closers) {
			n.closeErr = errors.Join(n.closeErr, closer())
		}
	})
	return n.closeErr
}

func (n *Node) onClose(closer func() error) { n.closers = append(n.closers, closer) }

func (n *Node) fail(err error) {
	if err == nil {
		return
	}
	select {
	case n.failed <- err:
	default:
	}
}

// run starts a task that is stopped in its turn, before all that it was started
// after. If it returns an error earlier, the node has failed.
func (n *Node) run(task func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := task(ctx); ctx.Err() == nil {
			n.fail(err)
		}
	})
	n.onClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

// loop is run for a task that cannot fail.
func (n *Node) loop(task func(context.Context)) {
	n.run(func(ctx context.Context) error {
		task(ctx)
		return nil
	})
}

// watch fails the node when a part reports that it has failed.
func (n *Node) watch(failed <-chan error) {
	n.run(func(ctx context.Context) error {
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	})
}
