package gittest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// GitHub stands in for a GitHub Enterprise Server on loopback. It has one
// repository, team/repo, with git over HTTP and the calls for pull requests, and can have a fork.
type GitHub struct {
	// Host is HOST:PORT, and URL is the repository's.
	Host, URL string
	Token     string

	t      testing.TB
	mux    *http.ServeMux
	mu     sync.Mutex
	pulls  []*PullRequest
	faults []Fault
}

// PullRequest is one that the stand-in holds.
type PullRequest struct {
	Title, Body, Head, Base string
	// FromFork means a stranger's. A Head of the form OWNER:BRANCH is in that owner's fork.
	Closed, FromFork bool
}

// Fault is a reply to give in place of the next one to a method.
type Fault struct {
	Method  string
	Status  int
	Headers map[string]string
	Message string
	// Late lets the call take effect first.
	Late bool
}

// NewGitHub serves a bare repository until the test ends.
func NewGitHub(t testing.TB, repo Repo, token string) *GitHub {
	t.Helper()
	mux := http.NewServeMux()
	g := &GitHub{Token: token, t: t, mux: mux}
	mux.Handle("GET /api/v3/repos/team/repo/pulls", g.api(g.list))
	mux.Handle("POST /api/v3/repos/team/repo/pulls", g.api(g.create))
	mux.Handle("PATCH /api/v3/repos/team/repo/pulls/{number}", g.api(g.update))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	g.Host = strings.TrimPrefix(server.URL, "http://")
	g.URL = g.Serve("team", repo)
	return g
}

// Serve offers a bare repository as OWNER/repo, and returns its URL.
func (g *GitHub) Serve(owner string, repo Repo) string {
	g.t.Helper()
	program, err := exec.LookPath("git")
	if err != nil {
		g.t.Fatal(err)
	}
	root := "/" + owner + "/repo.git"
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Root: root,
		Env: []string{"GIT_PROJECT_ROOT=" + repo.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=tester"}}
	g.mux.HandleFunc(root+"/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != g.Token {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	return "http://" + g.Host + root
}

// Pulls returns copies of the pull requests. The first has number 1.
func (g *GitHub) Pulls() (pulls []PullRequest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, pull := range g.pulls {
		pulls = append(pulls, *pull)
	}
	return pulls
}

// Put replaces a pull request, or adds the next one.
func (g *GitHub) Put(number int, pull PullRequest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if number > len(g.pulls) {
		g.pulls = append(g.pulls, nil)
	}
	g.pulls[number-1] = &pull
}

// Fail queues faults, each for one call.
func (g *GitHub) Fail(faults ...Fault) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.faults = append(g.faults, faults...)
}

type object = map[string]any

func (g *GitHub) api(call func(http.Header, *http.Request) (int, any)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		var status int
		var reply any
		switch {
		case r.Header.Get("Authorization") != "Bearer "+g.Token:
			status, reply = http.StatusUnauthorized, object{"message": "Bad credentials"}
		case len(g.faults) > 0 && g.faults[0].Method == r.Method:
			fault := g.faults[0]
			if g.faults = g.faults[1:]; fault.Late {
				call(w.Header(), r)
			}
			for name, value := range fault.Headers {
				w.Header().Set(name, value)
			}
			status, reply = fault.Status, object{"message": fault.Message}
		default:
			status, reply = call(w.Header(), r)
		}
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(reply) // fails only if the client has gone
	}
}

// list ignores the head filter and has short pages, so that a client must page.
func (g *GitHub) list(header http.Header, r *http.Request) (int, any) {
	const perPage = 2
	open := []object{}
	for i, pull := range g.pulls {
		if !pull.Closed {
			open = append(open, g.describe(i+1))
		}
	}
	page, _ := strconv.Atoi(r.URL.Query().Get("page"))
	page = max(page, 1)
	if page*perPage < len(open) {
		header.Set("Link", fmt.Sprintf(`<http://%s%s?page=%d>; rel="next"`, g.Host, r.URL.Path, page+1))
	}
	return http.StatusOK, open[min(len(open), (page-1)*perPage):min(len(open), page*perPage)]
}

func (g *GitHub) create(_ http.Header, r *http.Request) (int, any) {
	var pull PullRequest
	if err := json.NewDecoder(r.Body).Decode(&pull); err != nil || pull.Title == "" || pull.Head == "" || pull.Base == "" {
		return invalid("A field is missing")
	}
	for _, other := range g.pulls {
		if !other.Closed && !other.FromFork && other.Head == pull.Head && other.Base == pull.Base {
			return invalid("A pull request already exists for team:" + pull.Head + ".")
		}
	}
	g.pulls = append(g.pulls, &pull)
	return http.StatusCreated, g.describe(len(g.pulls))
}

func (g *GitHub) update(_ http.Header, r *http.Request) (int, any) {
	number, _ := strconv.Atoi(r.PathValue("number"))
	if number < 1 || number > len(g.pulls) {
		return http.StatusNotFound, object{"message": "Not Found"}
	}
	if err := json.NewDecoder(r.Body).Decode(g.pulls[number-1]); err != nil {
		return invalid(err.Error())
	}
	return http.StatusOK, g.describe(number)
}

func invalid(reason string) (int, any) {
	return http.StatusUnprocessableEntity, object{"message": "Validation Failed", "errors": []object{{"resource": "PullRequest", "code": "custom", "message": reason}}}
}

func (g *GitHub) describe(number int) object {
	pull := g.pulls[number-1]
	branch, repo := pull.Head, object{"id": 1, "full_name": "team/repo"}
	if owner, inFork, found := strings.Cut(pull.Head, ":"); found {
		branch, repo = inFork, object{"id": 3, "full_name": owner + "/repo"}
	} else if pull.FromFork {
		repo = object{"id": 2, "full_name": "stranger/repo"}
	}
	return object{
		"number": number, "title": pull.Title, "body": pull.Body, "html_url": fmt.Sprintf("http://%s/team/repo/pull/%d", g.Host, number),
		"head": object{"ref": branch, "repo": repo},
		"base": object{"ref": pull.Base, "repo": object{"id": 1}},
	}
}
