package agh

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/mesh/agh/internal/stream"
)

const (
	exchangeTimeout   = 30 * time.Second
	maxStreamsPerNode = 8
)

// links holds one outgoing stream to each node, and counts the incoming ones.
type links struct {
	mu      sync.Mutex
	open    map[string]*link
	serving map[string]int
}

type link struct {
	mu      sync.Mutex // held for one batch and its results
	conn    net.Conn
	reader  *bufio.Reader
	release func()
}

func (l *links) to(node string) *link {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[node] == nil {
		l.open[node] = &link{}
	}
	return l.open[node]
}

// count adds to a node's incoming streams, and returns how many it has.
func (l *links) count(node string, change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	streams := l.serving[node] + change
	if l.serving[node] = streams; streams == 0 {
		delete(l.serving, node)
	}
	return streams
}

// exchange sends a batch to a node and returns its results; nil if it did not answer.
func (n *Node) exchange(node string, batch stream.Batch) []stream.Result {
	if !n.config.Host.IsMember(node) {
		batch.Origins, batch.Destination = nil, ""
	} else if batch.Destination == node {
		batch.Destination = ""
	}
	l := n.links.to(node)
	l.mu.Lock()
	defer l.mu.Unlock()
	reused := l.conn != nil
	results, err := n.exchangeOn(l, node, batch)
	if err != nil && reused {
		results, err = n.exchangeOn(l, node, batch) // the node may have restarted since the last batch
	}
	if err != nil {
		n.config.Logger.Debug("cannot deliver to a node", "node", node, "error", err)
	}
	return results
}

func (n *Node) exchangeOn(l *link, node string, batch stream.Batch) (results []stream.Result, err error) {
	if l.conn == nil {
		ctx, cancel := context.WithTimeout(n.ctx, exchangeTimeout)
		defer cancel()
		conn, err := n.config.Streams.Dial(ctx, node)
		if err != nil {
			return nil, err
		}
		l.conn, l.reader, l.release = conn, bufio.NewReader(conn), n.guard(conn)
	}
	err = l.conn.SetDeadline(time.Now().Add(exchangeTimeout))
	if err == nil {
		err = stream.WriteBatch(l.conn, batch)
	}
	if err == nil {
		results, err = stream.ReadResults(l.reader, len(batch.Envelopes))
	}
	if err != nil {
		l.release()
		l.conn = nil
	}
	return results, err
}

// guard closes conn when the node closes, or when the result is called.
func (n *Node) guard(conn net.Conn) (release func()) {
	end := func() {
		_ = conn.SetDeadline(time.Now()) // ends a write that is blocked
		conn.Close()
	}
	stop := context.AfterFunc(n.ctx, end)
	return func() {
		if stop() {
			end()
		}
	}
}

func (n *Node) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		release, node := n.guard(conn), conn.RemoteAddr().String()
		n.spawn(func() {
			defer release()
			defer n.links.count(node, -1)
			if n.links.count(node, 1) > maxStreamsPerNode {
				return
			}
			if err := n.serve(conn, node); !errors.Is(err, io.EOF) && n.ctx.Err() == nil {
				n.config.Logger.Debug("an AGH stream ended", "node", node, "error", err)
			}
		})
	}
}

func (n *Node) serve(conn net.Conn, node string) error {
	reader := bufio.NewReader(conn)
	for {
		batch, err := stream.ReadBatch(reader)
		if err != nil {
			return err
		}
		// Members limit their own peers. A guest is one sender, whatever names it uses.
		if !n.config.Host.IsMember(node) {
			batch.Origins, batch.Destination = nil, ""
			for _, data := range batch.Envelopes {
				if err := throttle(n.ctx, n.limiter.bucket(node), cost(data)); err != nil {
					return err
				}
			}
		}
		results := n.receiveBatch(node, batch)
		if err := conn.SetWriteDeadline(time.Now().Add(exchangeTimeout)); err != nil {
			return err
		}
		if err := stream.WriteResults(conn, results); err != nil {
			return err
		}
	}
}

func (n *Node) receiveBatch(node string, batch stream.Batch) []stream.Result {
	arrivals := make([]*arrival, len(batch.Envelopes))
	for i, data := range batch.Envelopes {
		source := route{Owner: node, Hop: node}
		if len(batch.Origins) > 0 && batch.Origins[i] != "" {
			source.Owner = batch.Origins[i]
		}
		arrivals[i] = n.inspect(data, source, byStream)
		arrivals[i].destination = batch.Destination
	}
	return n.receive(arrivals)
}
