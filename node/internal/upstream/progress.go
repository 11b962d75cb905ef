package upstream

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// The stages of an import, in order. Only a URL is fetched.
const (
	StageFetch = "fetch"
	StageScan  = "scan"
	StageStore = "store"
)

// Progress says how far an import has come.
type Progress struct {
	Stage             string
	Files, TotalFiles int
	Bytes, TotalBytes int64
	// Warning is something that the user should know, and is sent once.
	Warning string
}

// reporter passes progress on, one call at a time and at a pace fit for a screen.
type reporter struct {
	listen func(Progress)
	logger *slog.Logger

	mu       sync.Mutex
	current  Progress
	lastSent time.Time
}

func (r *reporter) begin(stage string, files int, bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = Progress{Stage: stage, TotalFiles: files, TotalBytes: bytes}
	r.send(r.current)
}

func (r *reporter) advance(files int, bytes int64) {
	const interval = 100 * time.Millisecond
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.current
	p.Files, p.Bytes = p.Files+files, p.Bytes+bytes
	if time.Since(r.lastSent) >= interval || p.Files == p.TotalFiles && p.Bytes == p.TotalBytes {
		r.send(*p)
	}
}

// warn tells the listener, or the log if there is none.
func (r *reporter) warn(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.current
	p.Warning = fmt.Sprintf(format, args...)
	if r.listen == nil {
		r.logger.Warn(p.Warning)
	}
	r.send(p)
}

func (r *reporter) send(p Progress) {
	if r.listen != nil {
		r.listen(p)
	}
	r.lastSent = time.Now()
}
