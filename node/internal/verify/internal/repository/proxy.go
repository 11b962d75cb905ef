// Package repository is a read-only, caching proxy of Maven repositories. Maven and Gradle
// cannot resolve without running the project's code, so they run with no network but this.
package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// memory is how long a miss, or an upstream that does not answer, is remembered.
	memory        = time.Minute
	maxRemembered = 1 << 16
)

// Proxy serves its sources as one repository. It is safe for concurrent use.
type Proxy struct {
	Cache     string   // a folder, which proxies that trust the same upstreams may share
	Local     string   // optional: a local repository such as ~/.m2/repository, which is read first
	Upstreams []string // http, https or file URLs, in order; they may carry a login

	now func() time.Time // nil for the clock

	mu          sync.Mutex
	failures    map[attempt]failure
	unreachable error
}

// attempt is a question to an upstream. With no file, it stands for every question.
type attempt struct {
	upstream int
	file     file
}

type failure struct {
	err error
	at  time.Time
}

// Unreachable returns why a file could be neither served nor said to be missing, if that has
// happened since the proxy was made. A build that failed then may have nothing wrong with it.
func (p *Proxy) Unreachable() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unreachable
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this repository is read-only", http.StatusMethodNotAllowed)
		return
	}
	f := file(strings.TrimPrefix(r.URL.Path, "/"))
	content, err := p.open(r.Context(), f)
	switch {
	case errors.Is(err, errMissing):
		http.NotFound(w, r)
	case err != nil:
		err = fmt.Errorf("fetch %s: %w", f, err)
		if r.Context().Err() == nil {
			p.mu.Lock()
			p.unreachable = cmp.Or(p.unreachable, err)
			p.mu.Unlock()
		}
		http.Error(w, err.Error(), http.StatusBadGateway)
	default:
		defer content.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, content)
	}
}

var errMissing = errors.New("not in the repository")

func (p *Proxy) open(ctx context.Context, f file) (io.ReadSeekCloser, error) {
	if !f.valid() {
		return nil, errMissing
	}
	if p.Local != "" {
		if content, err := openLocal(p.Local, f); err == nil {
			return content, nil
		}
	}
	cached := f.cachedIn(p.Cache)
	if !f.changes() {
		if content, err := os.Open(cached); err == nil {
			return content, nil
		}
	}
	fetched := p.fetch(ctx, f, cached)
	if errors.Is(fetched, errMissing) {
		return nil, fetched
	}
	content, err := os.Open(cached) // the last copy, if the fetch failed
	if err != nil {
		return nil, cmp.Or(fetched, err)
	}
	return content, nil
}

// fetch saves the first upstream's copy. A file is missing only if every upstream says so.
func (p *Proxy) fetch(ctx context.Context, f file, target string) error {
	var failed error
	for i, upstream := range p.Upstreams {
		err := p.recall(attempt{upstream: i}, attempt{i, f})
		if err == nil {
			err = download(ctx, upstream, f, target)
			switch {
			case err == nil || ctx.Err() != nil:
				return err
			case errors.Is(err, errMissing):
				p.remember(attempt{i, f}, err)
			case errors.Is(err, errSilent): // or each file would wait for it in turn
				p.remember(attempt{upstream: i}, err)
			}
		}
		if !errors.Is(err, errMissing) {
			failed = cmp.Or(failed, err)
		}
	}
	return cmp.Or(failed, errMissing)
}

func (p *Proxy) time() time.Time {
	if p.now == nil {
		return time.Now()
	}
	return p.now()
}

func (p *Proxy) recall(attempts ...attempt) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range attempts {
		if last, ok := p.failures[a]; ok && p.time().Sub(last.at) < memory {
			return last.err
		}
	}
	return nil
}

func (p *Proxy) remember(a attempt, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures == nil || len(p.failures) >= maxRemembered {
		p.failures = map[attempt]failure{}
	}
	p.failures[a] = failure{err: err, at: p.time()}
}

// openRegular follows links: the folder is the operator's, and Debian's repository is made of them.
func openRegular(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fs.ErrPermission
	}
	if err != nil || !info.Mode().IsRegular() {
		return nil, errMissing
	}
	return os.Open(path)
}
