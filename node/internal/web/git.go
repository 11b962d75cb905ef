package web

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
)

const (
	// maxNegotiation bounds a client's list of what it wants and has.
	maxNegotiation = 16 << 20
	// stallLimit frees the place of a client that has stopped reading.
	stallLimit = 2 * time.Minute
)

var (
	gitPath = regexp.MustCompile(`^/git/(.+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)$`)
	// The header reaches git through its environment.
	protocolHeader = regexp.MustCompile(`^[A-Za-z0-9=:._-]{1,200}$`)
)

// gitHandler speaks git's smart HTTP protocol, for clone and fetch.
type gitHandler struct {
	Config
	// places bounds the git processes, so that clones cannot starve the landings.
	places chan struct{}
}

func newGitHandler(cfg Config) gitHandler {
	return gitHandler{cfg, make(chan struct{}, max(4, runtime.GOMAXPROCS(0)))}
}

func (h gitHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := &gitReply{w: w}
	err := h.serve(reply, r)
	if err == nil || r.Context().Err() != nil {
		return
	}
	if fault.KindOf(err) == fault.Internal {
		h.Logger.Warn("a git client was not served", "path", r.URL.Path, "error", err)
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

func (h gitHandler) serve(reply *gitReply, r *http.Request) error {
	principal, err := h.Authority.Authenticate(r.Context(), tokenOf(r))
	if fault.KindOf(err) == fault.Unauthenticated {
		return fault.New(fault.Unauthenticated, "give the content of agent.token, from the node's data folder, as the password; the user's name does not matter")
	} else if err != nil {
		return err
	}
	match := gitPath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return fault.New(fault.NotFound, "this address is for git: run `git clone` on /git/CODEBASE.git")
	}
	codebase, err := h.Authority.Confine(principal, match[1])
	if err != nil {
		return err
	}
	exchange := upstream.Exchange{Codebase: codebase, Protocol: protocolHeader.FindString(r.Header.Get("Git-Protocol")), Reply: reply}
	switch endpoint, service := match[2], r.URL.Query().Get("service"); {
	case endpoint == "git-receive-pack" || service == "git-receive-pack":
		return fault.New(fault.Denied, "a node's git is read-only: land changes with `agentmesh land`, or push them upstream and run `agentmesh pull`")
	case endpoint == "info/refs" && service == "git-upload-pack" && r.Method == http.MethodGet:
		reply.contentType = "application/x-git-upload-pack-advertisement"
		if !strings.Contains(exchange.Protocol, "version=2") {
			reply.preamble = "001e# service=git-upload-pack\n0000"
		}
	case endpoint == "git-upload-pack" && r.Method == http.MethodPost:
		request, err := readNegotiation(reply.w, r)
		if err != nil {
			return err
		}
		reply.contentType, exchange.Request = "application/x-git-upload-pack-result", bytes.NewReader(request)
	default:
		return fault.New(fault.Invalid, "only git's smart HTTP protocol is served here")
	}

	select {
	case h.places <- struct{}{}:
		defer func() { <-h.places }()
	case <-r.Context().Done():
		return r.Context().Err()
	}
	return h.Upstream.UploadPack(r.Context(), exchange)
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

func readNegotiation(w http.ResponseWriter, r *http.Request) (request []byte, err error) {
	body := r.Body
	if strings.Contains(r.Header.Get("Content-Encoding"), "gzip") {
		body, err = gzip.NewReader(body)
	}
	if err == nil {
		request, err = io.ReadAll(http.MaxBytesReader(w, body, maxNegotiation))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, fault.New(fault.Limit, "a git request may have at most %d MiB", maxNegotiation>>20)
	} else if err != nil {
		return nil, fault.New(fault.Invalid, "the git request is damaged: %v", err)
	}
	return request, nil
}

// gitReply sends its headers with git's first bytes, so that an error before
// those can still be an HTTP error.
type gitReply struct {
	w                     http.ResponseWriter
	contentType, preamble string
	started               bool
}

func (g *gitReply) Write(p []byte) (int, error) {
	control := http.NewResponseController(g.w)
	if err := control.SetWriteDeadline(time.Now().Add(stallLimit)); err != nil {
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
