package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitpush"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
)

var (
	gitPath = regexp.MustCompile(`^/git/(.+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)$`)
	// The header reaches git through its environment.
	protocolHeader = regexp.MustCompile(`^[A-Za-z0-9=:._-]{1,200}$`)
)

// Git speaks git's smart HTTP protocol, for clone, fetch and push.
type Git struct {
	cfg    GitConfig
	limits limits
	places chan struct{}
	// serving is read-locked by each request.
	serving sync.RWMutex
}

// GitConfig holds the parts that Git calls.
type GitConfig struct {
	Authority *auth.Authority
	Upstream  *upstream.Service
	Pushes    *gitpush.Lander
	Logger    *slog.Logger
}

// NewGit returns the handler for all under /git/.
func NewGit(cfg GitConfig) *Git {
	limits := defaultLimits()
	return &Git{cfg: cfg, limits: limits, places: make(chan struct{}, limits.places)}
}

// Close waits until the requests have cleared up after themselves. Close their server first.
func (h *Git) Close() error {
	h.serving.Lock()
	return nil
}

func (h *Git) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.serving.TryRLock() {
		writeText(w, http.StatusServiceUnavailable, "the node is stopping\n")
		return
	}
	defer h.serving.RUnlock()
	reply := &gitReply{w: w, stall: h.limits.stall}
	err := h.serve(reply, r)
	if err == nil || r.Context().Err() != nil && fault.KindOf(err) == fault.Internal {
		return
	}
	if fault.KindOf(err) == fault.Internal {
		h.cfg.Logger.Warn("a git client was not served", "path", r.URL.Path, "error", err)
	}
	if reply.started {
		return // git has told the client itself
	}
	status := cmp.Or(faultStatuses[fault.KindOf(err)], http.StatusInternalServerError)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="agentmesh"`)
	}
	writeText(w, status, err.Error()+"\n")
}

var faultStatuses = map[fault.Kind]int{
	fault.Invalid:         http.StatusBadRequest,
	fault.NotFound:        http.StatusNotFound,
	fault.Unauthenticated: http.StatusUnauthorized,
	fault.Denied:          http.StatusForbidden,
	fault.Limit:           http.StatusRequestEntityTooLarge,
	fault.Unavailable:     http.StatusServiceUnavailable,
}

func (h *Git) serve(reply *gitReply, r *http.Request) error {
	principal, err := h.cfg.Authority.Authenticate(r.Context(), tokenOf(r))
	if fault.KindOf(err) == fault.Unauthenticated {
		return fault.New(fault.Unauthenticated, "give the content of agent.token, from the node's data folder, as the password; the user's name does not matter")
	} else if err != nil {
		return err
	}
	match := gitPath.FindStringSubmatch(r.URL.Path)
	if match == nil && strings.Contains(r.URL.Path, "/info/lfs/") {
		refuseLFS(reply.w)
		return nil
	}
	if match == nil {
		return fault.New(fault.NotFound, "this address is for git: run `git clone` on /git/CODEBASE.git")
	}
	codebase, err := h.cfg.Authority.Confine(principal, match[1])
	if err != nil {
		return err
	}
	exchange := upstream.Exchange{Codebase: codebase, Protocol: protocolHeader.FindString(r.Header.Get("Git-Protocol")), Reply: reply}
	switch endpoint, service := match[2], r.URL.Query().Get("service"); {
	case endpoint == "info/refs" && service == "git-receive-pack" && r.Method == http.MethodGet:
		return h.advertisePush(reply, r, codebase)
	case endpoint == "git-receive-pack" && r.Method == http.MethodPost:
		return h.receivePush(reply, r, codebase, gitpush.Push{Token: strings.TrimSpace(tokenOf(r)), By: principal})
	case endpoint == "info/refs" && service == "git-upload-pack" && r.Method == http.MethodGet:
		reply.contentType = "application/x-git-upload-pack-advertisement"
		if !strings.Contains(exchange.Protocol, "version=2") {
			reply.preamble = "001e# service=git-upload-pack\n0000"
		}
	case endpoint == "git-upload-pack" && r.Method == http.MethodPost:
		request, err := io.ReadAll(h.body(reply.w, r, h.limits.negotiation))
		if err != nil {
			return err
		}
		reply.contentType, exchange.Request = "application/x-git-upload-pack-result", bytes.NewReader(request)
	default:
		return fault.New(fault.Invalid, "only git's smart HTTP protocol is served here")
	}

	release, err := h.takePlace(r.Context())
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeoutCause(r.Context(), h.limits.total,
		fault.New(fault.Limit, "a fetch may take %v: take less at a time, with --depth or --filter=blob:none", h.limits.total))
	defer cancel()
	return h.cfg.Upstream.UploadPack(ctx, exchange)
}

// refuseLFS answers in the one form whose text git-lfs shows.
func refuseLFS(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	w.WriteHeader(http.StatusNotFound)
	fmt.Fprint(w, `{"message": "a node holds no LFS content: name the project's LFS server, as with git config lfs.url https://HOST/REPO.git/info/lfs"}`)
}

// tokenOf also takes a token given as the user's name, as forges do.
func tokenOf(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return cmp.Or(password, user)
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "bearer") {
		return token
	}
	return ""
}

// gitReply sends its headers with git's first bytes, so that an error before
// those can still be an HTTP error.
type gitReply struct {
	w                     http.ResponseWriter
	contentType, preamble string
	started               bool
	// stall frees the place of a client that has stopped reading.
	stall time.Duration
}

func (g *gitReply) Write(p []byte) (int, error) {
	control := http.NewResponseController(g.w)
	if err := control.SetWriteDeadline(time.Now().Add(g.stall)); err != nil {
		return 0, err
	}
	if !g.started {
		g.started = true
		g.w.Header().Set("Content-Type", g.contentType)
		g.w.Header().Set("Cache-Control", "no-store")
		fmt.Fprint(g.w, g.preamble)
	}
	n, err := g.w.Write(p)
	// The connection may be kept for a later request, which must not meet this deadline.
	return n, errors.Join(err, control.Flush(), control.SetWriteDeadline(time.Time{}))
}
