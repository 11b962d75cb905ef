package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	check(t, err)
	check(t, writer.Close())
	return packed.String()
}

const token = "a-token"

// served is a codebase's git address, with no sessions behind it.
type served struct {
	*httptest.Server
	git  *Git
	head gitobj.Hash
	dir  string
}

func serve(t *testing.T, narrow func(*limits)) served {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "team/app", map[string]string{"a": "1"})
	statetest.Import(t, store, log, "other", map[string]string{"a": "1"})
	hash := sha256.Sum256([]byte(token))
	add := &record.AddToken{Token: &record.Token{Hash: hash[:], Identity: "agent", Role: auth.Agent, Codebases: []string{"team/app"}}}
	check(t, log.Do(t.Context(), &record.Command{Action: &record.Command_AddToken{AddToken: add}}))
	codebase, err := store.Codebase("team/app")
	check(t, err)
	logger := slog.New(slog.DiscardHandler)
	dir := t.TempDir()
	git := NewGit(GitConfig{
		Authority: &auth.Authority{Store: store, Log: log},
		Upstream:  upstream.New(upstream.Config{Store: store, Log: log, Dir: dir, Logger: logger}),
		Logger:    logger,
	})
	narrow(&git.limits)
	server := httptest.NewServer(New(Config{Git: git}))
	t.Cleanup(server.Close)
	return served{server, git, gitobj.HashFrom(codebase.Commit), dir}
}

// The end-to-end tests clone with git itself. These are the requests that it
// sends only for large repositories, or never.
func TestGitRequests(t *testing.T) {
	server := serve(t, func(*limits) {})
	const refs, pack = "/info/refs?service=git-upload-pack", "/git-upload-pack"
	want := fmt.Sprintf("0032want %s\n00000009done\n", server.head)
	for name, c := range map[string]struct {
		path, token, body string
		status            int
		text              string
	}{
		"bearer token":     {"team/app.git" + refs, token, "", http.StatusOK, "refs/heads/main"},
		"short name":       {"app" + refs, token, "", http.StatusOK, "refs/heads/main"},
		"gzipped request":  {"team/app.git" + pack, token, gzipped(t, want), http.StatusOK, "PACK"},
		"no token":         {"team/app.git" + refs, "", "", http.StatusUnauthorized, "agent.token"},
		"another codebase": {"other.git/git-receive-pack", token, gzipped(t, "0000"), http.StatusForbidden, "use another token"},
		"LFS":              {"team/app.git/info/lfs/objects/batch", token, "", http.StatusNotFound, "lfs.url"},
		"dumb protocol":    {"team/app.git/info/refs", token, "", http.StatusBadRequest, "smart HTTP"},
		"a mirror's files": {"team/app.git/config", token, "", http.StatusNotFound, "git clone"},
		"damaged request":  {"team/app.git" + pack, token, "not gzip", http.StatusBadRequest, "damaged"},
		"too large":        {"team/app.git" + pack, token, gzipped(t, strings.Repeat("0", 16<<20+1)), http.StatusRequestEntityTooLarge, "16 MiB"},
	} {
		request, err := http.NewRequest(http.MethodGet, server.URL+"/git/"+c.path, strings.NewReader(c.body))
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+c.token)
		if c.body != "" {
			request.Method = http.MethodPost
			request.Header.Set("Content-Encoding", "gzip")
		}
		response, err := server.Client().Do(request)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, err)
		check(t, response.Body.Close())
		if response.StatusCode != c.status || !bytes.Contains(body, []byte(c.text)) {
			t.Errorf("%s: got %s %q, want %d with %q", name, response.Status, body, c.status, c.text)
		}
	}
}
