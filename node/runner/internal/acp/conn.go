// Package acp is the client's side of version 1 of the Agent Client Protocol: JSON-RPC 2.0, a message a line.
//
// The protocol's Go SDK closes a connection once 1,024 updates wait, and starts a goroutine for every request.
// Here one goroutine reads and handles each line in turn, so an agent that is too fast only waits.
package acp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
)

// What an agent may send in one turn.
const (
	maxLine = 16 << 20
	maxTurn = 64 << 20
	// maxStray lets a banner or a warning pass.
	maxStray = 100
)

var (
	// ErrClosed is the error once the agent's output has ended.
	ErrClosed = errors.New("the agent closed its output")
	// ErrFlood is wrapped by the error for an agent that sends too much.
	ErrFlood = errors.New("the agent flooded its output")
)

// Error is an agent's refusal of a request.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

const (
	codeNeedsLogin = -32000
	codeNoMethod   = -32601
)

func (e *Error) Error() string {
	if len(e.Data) == 0 {
		return fmt.Sprintf("the agent answered with an error: %.1000s", e.Message)
	}
	return fmt.Sprintf("the agent answered with an error: %.1000s: %.1000s", e.Message, e.Data)
}

// NeedsLogin reports that an error is an agent's for a key that is missing or refused.
func NeedsLogin(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == codeNeedsLogin
}

type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

type object = map[string]any

// Conn is a connection to one agent, with one session. It takes one call at a time.
type Conn struct {
	hear    func(Update)
	session string

	outgoing chan message
	closed   context.Context
	end      context.CancelCauseFunc
	// read is closed once hear will not be called again.
	read chan struct{}

	// The counts since the last prompt.
	received, stray atomic.Int64
	cancelled       atomic.Bool
	greeted         atomic.Bool

	mu     sync.Mutex
	lastID int
	answer chan message
}

// Connect starts to read an agent's output. hear is called for each line, in order, and holds up the next.
func Connect(from io.Reader, to io.Writer, hear func(Update)) *Conn {
	c := &Conn{hear: hear, outgoing: make(chan message, 16), read: make(chan struct{})}
	c.closed, c.end = context.WithCancelCause(context.Background())
	go c.write(to)
	go func() {
		defer close(c.read)
		c.end(c.readAll(from))
	}()
	return c
}

// Close returns once hear has been called for the last time. The caller must have ended the agent's output.
func (c *Conn) Close() {
	c.end(ErrClosed)
	<-c.read
}

func (c *Conn) write(to io.Writer) {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	for {
		select {
		case m := <-c.outgoing:
			m.Version = "2.0"
			_ = encoder.Encode(m) // an agent that has gone shows by the end of its output, after its last words
		case <-c.closed.Done():
			return
		}
	}
}

func (c *Conn) send(ctx context.Context, m message) {
	select {
	case c.outgoing <- m:
	case <-ctx.Done():
	case <-c.closed.Done():
	}
}

func (c *Conn) readAll(from io.Reader) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if c.received.Add(int64(len(lines.Bytes())+1)) > maxTurn {
			return fmt.Errorf("%w, with over %d MiB in one turn", ErrFlood, maxTurn>>20)
		}
		if err := c.handle(bytes.TrimSpace(lines.Bytes())); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%w, with a line of over %d MiB", ErrFlood, maxLine>>20)
	}
	return ErrClosed
}

func (c *Conn) handle(line []byte) error {
	var m message
	switch {
	case len(line) == 0:
	case json.Unmarshal(line, &m) != nil || m.Version != "2.0" || m.Method == "" && m.ID == nil:
		c.hear(Update{Kind: Stray, Text: fmt.Sprintf("%.200q", line)})
		if c.stray.Add(1) > maxStray {
			return fmt.Errorf("the agent printed garbage: over %d lines that are not ACP, such as %.200q", maxStray, line)
		}
	case m.Method == "":
		c.deliver(m)
	case m.ID != nil:
		c.send(c.closed, c.reply(m))
	case m.Method == "session/update":
		c.hear(parseUpdate(m.Params))
	default:
		c.hear(Update{})
	}
	return nil
}

// deliver drops an answer that nobody waits for.
func (c *Conn) deliver(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answer != nil && string(m.ID) == strconv.Itoa(c.lastID) {
		c.answer <- m
		c.answer = nil
	}
}

func (c *Conn) request(ctx context.Context, method string, params object) <-chan message {
	answer := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.answer = answer
	c.mu.Unlock()
	c.send(ctx, message{ID: encode(id), Method: method, Params: encode(params)})
	return answer
}

func (c *Conn) await(ctx context.Context, answer <-chan message, result any) error {
	var m message
	select {
	case m = <-answer:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.closed.Done():
		// An agent may answer and exit.
		if len(answer) == 0 {
			return context.Cause(c.closed)
		}
		m = <-answer
	}
	if m.Error != nil {
		return m.Error
	}
	if result != nil && json.Unmarshal(m.Result, result) != nil {
		return fmt.Errorf("the agent printed garbage: its answer %.200q is not what ACP defines", m.Result)
	}
	return nil
}

func (c *Conn) call(ctx context.Context, method string, params object, result any) error {
	return c.await(ctx, c.request(ctx, method, params), result)
}

func encode(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it is made of JSON's own types
	return text.Bytes()
}
