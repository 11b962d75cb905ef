package consensus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/consensus/internal/calls"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// retryPause separates tries while leadership settles. News of a leader cuts it short.
const retryPause = 20 * time.Millisecond

// Handle makes this node answer calls of the method. Names that start with "consensus." are taken.
func (n *Node) Handle(method string, handler Handler) { n.handlers.Store(method, handler) }

// Call runs the method's handler once on the given member, which may be this node.
func (n *Node) Call(ctx context.Context, id, method string, body []byte) ([]byte, error) {
	answer, err := n.ask(ctx, id, request{method: method, body: body})
	if err != nil {
		return nil, err
	}
	return answer.body, answer.err
}

// CallLeader runs the method's handler on the leader, and returns once this node's state includes all
// that the leader's did when it replied. The handler may take as long as it needs; its context ends
// with the leader's term. It runs again on the next leader if this one dies or is deposed, or if it
// returns ErrNotLeader. After eight seconds without a working leader the error is ErrNoQuorum.
func (n *Node) CallLeader(ctx context.Context, method string, body []byte) ([]byte, error) {
	giveUp := time.Now().Add(quorumPatience)
	for {
		changed := n.leaderChanged.Next()
		err := ErrNoQuorum
		if leader := n.currentLeader(); leader != nil {
			began := time.Now()
			var answer reply
			answer, err = n.askLeader(ctx, leader, request{method: method, leaderOnly: true, body: body})
			if err == nil {
				if err := n.awaitApplied(ctx, answer.position); err != nil {
					return nil, err
				}
				return answer.body, answer.err
			}
			if !worthRetrying(err) {
				return nil, err
			}
			// A try that lasted this long had a working leader, so the wait for the next one starts afresh.
			if time.Since(began) > max(quorumPatience/2, 8*n.config.Timeout) {
				giveUp = time.Now().Add(quorumPatience)
			}
		}
		switch {
		case !notify.Wait(ctx, retryPause, changed):
			return nil, ctx.Err()
		case n.ctx.Err() != nil:
			return nil, ErrClosed
		case time.Now().Before(giveUp):
		case errors.Is(err, errNoHandler):
			return nil, err
		default:
			return nil, ErrNoQuorum
		}
	}
}

// askLeader makes one try. An answer that only says to try again comes back as the error.
func (n *Node) askLeader(ctx context.Context, leader *knownLeader, r request) (reply, error) {
	try, cancel := within(ctx, leader.ctx)
	defer cancel()
	answer, err := n.ask(try, leader.id, r)
	switch {
	case err == nil && answer.err == nil:
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case try.Err() != nil:
		return reply{}, ErrNotLeader
	case err != nil:
		return reply{}, err
	case errors.Is(answer.err, ErrNotLeader), errors.Is(answer.err, errNoHandler), errors.Is(answer.err, ErrClosed):
		return reply{}, answer.err
	}
	if leader.id != n.config.ID {
		n.applier.learn(answer.position)
	}
	return answer, nil
}

func worthRetrying(err error) bool {
	for _, passing := range []error{ErrNotLeader, ErrClosed, errNoHandler, calls.ErrUndelivered, calls.ErrBroken} {
		if errors.Is(err, passing) {
			return true
		}
	}
	return false
}

// ask returns an error if no reply came. The handler's own error is inside the reply.
func (n *Node) ask(ctx context.Context, id string, r request) (reply, error) {
	if len(r.method) > maxMethodSize || len(r.body) > MaxCallSize {
		return reply{}, fmt.Errorf("call %.40s of %d bytes is over the limit of %d", r.method, len(r.body), MaxCallSize)
	}
	if err := ctx.Err(); err != nil {
		return reply{}, err
	}
	if id == n.config.ID {
		return n.answer(ctx, id, r), nil
	}
	message, err := n.client.Call(ctx, id, r.encode())
	if err != nil {
		return reply{}, fmt.Errorf("call %s on node %s: %w", r.method, id, err)
	}
	return decodeReply(message)
}

func (n *Node) serve(ctx context.Context, from string, message []byte) []byte {
	r, err := decodeRequest(message)
	if err != nil {
		return reply{err: err}.encode()
	}
	return n.answer(ctx, from, r).encode()
}

func (n *Node) answer(ctx context.Context, from string, r request) reply {
	body, err := n.runHandler(ctx, from, r)
	if len(body) > MaxCallSize {
		body, err = nil, fmt.Errorf("the reply to %s has %d bytes, over the limit of %d", r.method, len(body), MaxCallSize)
	}
	return reply{position: n.applier.position(), body: body, err: err}
}

func (n *Node) runHandler(ctx context.Context, from string, r request) ([]byte, error) {
	found, ok := n.handlers.Load(r.method)
	if !ok {
		return nil, fmt.Errorf("%s: %w", r.method, errNoHandler)
	}
	handle := found.(Handler)
	if !r.leaderOnly {
		return handle(ctx, from, r.body)
	}
	term, err := n.Leadership(ctx)
	if err != nil {
		return nil, err
	}
	return term.run(ctx, func(ctx context.Context) ([]byte, error) { return handle(ctx, from, r.body) })
}
