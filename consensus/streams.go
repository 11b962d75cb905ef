package consensus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/internal/notify"
)

// Raft backs off for up to ten seconds from a node that it cannot dial. Trying for a long time
// inside one Dial keeps its count of failures low, so that a node that returns catches up at once.
const (
	redialEvery = 100 * time.Millisecond
	redialFor   = time.Minute
)

var errUnreachable = errors.New("cannot open a connection")

// streamLayer is a Network as Raft's transport wants it. A server's address is its node id.
// It also knows which nodes have a connection open to this one.
type streamLayer struct {
	id       string
	network  Network
	listener net.Listener
	incoming chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc

	mu     sync.Mutex
	open   map[string]int // accepted connections by node
	closed notify.Signal  // one of them has ended
}

func newStreamLayer(ctx context.Context, id string, network Network) (*streamLayer, error) {
	listener, err := network.Listen()
	if err != nil {
		return nil, err
	}
	s := &streamLayer{id: id, network: network, listener: listener, incoming: make(chan net.Conn), open: map[string]int{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	// A node that has failed must stop answering, so that its followers elect another leader.
	context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.offer(conn)
		}
	}()
	return s, nil
}

func (s *streamLayer) offer(conn net.Conn) {
	select {
	case s.incoming <- conn:
	case <-s.ctx.Done():
		_ = conn.Close()
	}
}

func (s *streamLayer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		from := conn.RemoteAddr().String()
		s.count(from, 1)
		return s.track(conn, func() {
			s.count(from, -1)
			s.closed.Raise()
		}), nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *streamLayer) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	if string(address) == s.id { // see campaign
		near, far := net.Pipe()
		s.offer(far)
		return s.track(near, func() {}), nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, redialFor)
	defer cancel()
	for {
		conn, err := s.network.Dial(ctx, string(address))
		if err == nil {
			return s.track(conn, func() {}), nil
		}
		if !notify.Sleep(ctx, redialEvery) {
			return nil, fmt.Errorf("%w: %w", errUnreachable, err)
		}
	}
}

func (s *streamLayer) Close() error {
	s.cancel()
	return s.listener.Close()
}

func (s *streamLayer) Addr() net.Addr { return nodeAddr(s.id) }

func (s *streamLayer) count(from string, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[from] += change
	if s.open[from] == 0 {
		delete(s.open, from)
	}
}

// hears reports whether the node has a connection open to this one.
func (s *streamLayer) hears(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[id] > 0
}

// awaitHandlers returns once Raft has let go of every accepted connection. Heartbeats are handled
// on those connections' goroutines, which Raft's Shutdown does not wait for, and may write to the store.
func (s *streamLayer) awaitHandlers() {
	for {
		closed := s.closed.Next()
		s.mu.Lock()
		open := len(s.open)
		s.mu.Unlock()
		if open == 0 {
			return
		}
		<-closed
	}
}

// track makes conn end with the layer, and calls released when Raft closes it.
func (s *streamLayer) track(conn net.Conn, released func()) net.Conn {
	stop := context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	return &trackedConn{Conn: conn, released: sync.OnceFunc(func() {
		stop()
		released()
	})}
}

type trackedConn struct {
	net.Conn
	released func()
}

func (c *trackedConn) Close() error {
	defer c.released()
	return c.Conn.Close()
}

type nodeAddr string

func (nodeAddr) Network() string  { return "node" }
func (a nodeAddr) String() string { return string(a) }
