package calls

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const dialTimeout = 3 * time.Second

// Dial opens a connection to a node.
type Dial func(ctx context.Context, id string) (net.Conn, error)

// Client calls other nodes. It is safe for concurrent use.
type Client struct {
	ctx      context.Context
	dial     Dial
	lastCall atomic.Uint64

	mu          sync.Mutex
	connections map[string]*connection
}

// connection is the only one to a node, from the start of its dial.
type connection struct {
	dialled chan struct{} // link or err is set
	link    *link
	err     error
	waiting sync.Map // call number to chan []byte
}

// NewClient returns a client whose connections end with ctx.
func NewClient(ctx context.Context, dial Dial) *Client {
	return &Client{ctx: ctx, dial: dial, connections: map[string]*connection{}}
}

// Call sends a request of at most MaxMessage bytes and waits for the reply.
// After ErrBroken the handler may or may not have run.
func (c *Client) Call(ctx context.Context, id string, request []byte) ([]byte, error) {
	s := c.connection(id)
	select {
	case <-s.dialled:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUndelivered, s.err)
	}

	call, replied := c.lastCall.Add(1), make(chan []byte, 1)
	s.waiting.Store(call, replied)
	defer s.waiting.Delete(call)
	err := s.link.send(ctx, call, request)
	if err == nil {
		select {
		case reply := <-replied:
			return reply, nil
		case <-s.link.ctx.Done():
			if len(replied) > 0 {
				return <-replied, nil
			}
			return nil, ErrBroken
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	go func() { _ = s.link.sendFrame(s.link.ctx, cancelCall, call, nil) }()
	return nil, err
}

func (c *Client) connection(id string) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.connections[id]
	if s == nil {
		s = &connection{dialled: make(chan struct{})}
		c.connections[id] = s
		go c.run(id, s)
	}
	return s
}

func (c *Client) run(id string, s *connection) {
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	conn, err := c.dial(ctx, id)
	cancel()
	if err != nil {
		c.forget(id)
		s.err = err
		close(s.dialled)
		return
	}
	s.link = newLink(c.ctx, conn)
	close(s.dialled)
	_ = readMessages(conn, func(call uint64, reply []byte) {
		if replied, ok := s.waiting.LoadAndDelete(call); ok {
			replied.(chan []byte) <- reply
		}
	}, func(uint64) {})
	c.forget(id)
	s.link.close()
}

func (c *Client) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.connections, id)
}
