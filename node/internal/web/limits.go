package web

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// limits bound what a git client can cost. docs/git.md states them.
type limits struct {
	// negotiation bounds a client's list of what it wants and has, and pack all that a push sends.
	negotiation, pack int64
	// stall is how long a client may send or read nothing.
	stall time.Duration
	// upload is the time for a request to arrive, with git's work on a push. total is for all of it, with the gates or the download.
	upload, total time.Duration
	// places bounds the git processes, so that clients cannot starve the landings. A request waits placeWait for one.
	places    int
	placeWait time.Duration
}

func defaultLimits() limits {
	return limits{
		negotiation: 16 << 20,
		pack:        256 << 20,
		stall:       time.Minute,
		upload:      10 * time.Minute,
		total:       time.Hour,
		places:      max(4, runtime.GOMAXPROCS(0)),
		placeWait:   30 * time.Second,
	}
}

// takePlace waits for a turn to run git. release may be called more than once.
func (h *Git) takePlace(ctx context.Context) (release func(), err error) {
	select {
	case h.places <- struct{}{}:
		return sync.OnceFunc(func() { <-h.places }), nil
	case <-time.After(h.limits.placeWait):
		return nil, fault.New(fault.Unavailable, "this node is serving %d git clients, its limit: try again, or use another node", cap(h.places))
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// requestBody reads a request within the limits of size and time. Its errors are refusals.
type requestBody struct {
	from     io.Reader
	gzipped  bool
	control  *http.ResponseController
	limits   limits
	deadline time.Time
	// size is the limit, and read the bytes so far.
	size, read int64
	// err is kept because git, which reads the body, reports only that its input ended early.
	err error
}

func (h *Git) body(w http.ResponseWriter, r *http.Request, size int64) *requestBody {
	return &requestBody{
		from:     r.Body,
		gzipped:  strings.Contains(r.Header.Get("Content-Encoding"), "gzip"),
		control:  http.NewResponseController(w),
		limits:   h.limits,
		deadline: time.Now().Add(h.limits.upload),
		size:     size,
	}
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.readInTime(p)
	b.read += int64(n)
	switch {
	case b.read > b.size:
		b.err = errTooLarge(b.size)
	case errors.Is(err, os.ErrDeadlineExceeded):
		b.err = fault.New(fault.Limit, "a git request must arrive within %v, with no pause of %v: try again, with fewer commits or on a better connection", b.limits.upload, b.limits.stall)
	case err != nil && !errors.Is(err, io.EOF):
		b.err = fault.New(fault.Invalid, "the git request is damaged: %v", err)
	default:
		b.err = err
	}
	return n, b.err
}

func errTooLarge(limit int64) error {
	return fault.New(fault.Limit, "a git request may have at most %d MiB: send fewer commits at a time, and keep large files out of them", limit>>20)
}

func (b *requestBody) readInTime(p []byte) (int, error) {
	if err := b.control.SetReadDeadline(time.Now().Add(min(b.limits.stall, time.Until(b.deadline)))); err != nil {
		return 0, err
	}
	if b.gzipped {
		unzipped, err := gzip.NewReader(b.from)
		if err != nil {
			return 0, err
		}
		b.from, b.gzipped = unzipped, false
	}
	n, err := b.from.Read(p)
	if errors.Is(err, io.EOF) {
		// The server now reads on, to learn when the client goes. That read must not time out.
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// refusal is why the body could not be read, or nil.
func (b *requestBody) refusal() error {
	if errors.Is(b.err, io.EOF) {
		return nil
	}
	return b.err
}
