package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Reader asks one git for objects as they are needed. It is safe for concurrent use.
type Reader struct {
	mu       sync.Mutex
	requests io.WriteCloser
	replies  *bufio.Reader
	maxSize  int64
	stop     func()
}

// NewReader starts git. A larger object than maxSize ends the reader's use.
func (r Repo) NewReader(ctx context.Context, maxSize int64) (*Reader, error) {
	// With a real pipe, no goroutine waits to copy from it once git has gone.
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	replies, stdout := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, err := r.Stream(ctx, stdin, stdout, "cat-file", "--batch")
		stdin.Close()
		stdout.CloseWithError(err)
	}()
	stop := func() {
		requests.Close()
		replies.Close()
		<-ended
	}
	return &Reader{requests: requests, replies: bufio.NewReader(replies), maxSize: maxSize, stop: stop}, nil
}

// Close ends git. It can be repeated.
func (r *Reader) Close() { r.stop() }

// Object reads one object.
func (r *Reader) Object(h gitobj.Hash) (gitobj.Object, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := fmt.Fprintln(r.requests, h); err != nil {
		return gitobj.Object{}, fmt.Errorf("read object %s: %w", h, err)
	}
	o, err := readObject(r.replies, h, r.maxSize)
	if err != nil {
		r.Close()
	}
	return o, err
}

// readObject reads one reply of `git cat-file --batch`.
func readObject(from *bufio.Reader, h gitobj.Hash, maxSize int64) (gitobj.Object, error) {
	header, err := from.ReadString('\n')
	if err != nil {
		return gitobj.Object{}, fmt.Errorf("read object %s: %w", h, err)
	}
	info, err := parseInfo(header)
	if err != nil {
		return gitobj.Object{}, err
	}
	if info.Size > maxSize {
		return gitobj.Object{}, fault.New(fault.Limit, "a commit holds a file of %d bytes, and a file may have %d: `git log --find-object=%s` finds it", info.Size, maxSize, h)
	}
	data := make([]byte, info.Size+1) // a newline follows
	if _, err := io.ReadFull(from, data); err != nil {
		return gitobj.Object{}, fmt.Errorf("read object %s: %w", h, err)
	}
	return gitobj.Object{Type: info.Type, Data: data[:info.Size]}, nil
}
