package forge

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func TestLocateAndToken(t *testing.T) {
	env := map[string]string{"GITHUB_TOKEN": "public\n", "GH_ENTERPRISE_TOKEN": "private", "GH_HOST": "git.example.com"}
	for remote, want := range map[string]string{
		"https://github.com/team/repo.git":         "https://api.github.com/ team/repo public",
		"http://GitHub.com/team/repo/":             "https://api.github.com/ team/repo public",
		"git@github.com:team/repo.git":             "https://api.github.com/ team/repo public",
		"ssh://git@ssh.github.com:443/team/repo":   "https://api.github.com/ team/repo public",
		"https://acme.ghe.com/team/repo":           "https://api.acme.ghe.com/ team/repo public",
		"ssh://git@git.example.com:2222/team/repo": "https://git.example.com/api/v3/ team/repo private",
		"https://other.example.com:8443/team/repo": "https://other.example.com:8443/api/v3/ team/repo ",
		"https://github.com.example.com/team/repo": "https://github.com.example.com/api/v3/ team/repo ",
		"https://example.com/group/sub/repo":       "",
		"/srv/team/repo.git":                       "",
		"file:///team/repo":                        "",
	} {
		got := ""
		if repo, ok := Locate(remote); ok {
			got = fmt.Sprintf("%s %s/%s %s", repo.API(), repo.Owner, repo.Name, repo.Token(func(name string) string { return env[name] }))
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", remote, got, want)
		}
	}
}

func TestAnSSHAliasNamesItsHost(t *testing.T) {
	hosts := map[string]string{"github-work": "ssh.github.com", "corp": "git.example.com", "github.com": "proxy", "git.example.com": "proxy", "other": "other"}
	for alias, want := range map[string]string{
		"github-work": "https://api.github.com/", "github.com": "https://api.github.com/", "other": "https://other/api/v3/",
		"corp": "https://git.example.com:8443/api/v3/", "git.example.com": "https://git.example.com:8443/api/v3/",
	} {
		repo, _ := Locate("git@" + alias + ":team/app.git")
		if got := repo.Unalias("git.example.com:8443", func(alias string) string { return hosts[alias] }).API(); got != want {
			t.Errorf("%s: got %s, want %s", alias, got, want)
		}
	}
}

// newClient records its waits instead of sleeping.
func newClient(t *testing.T, token string) (*Client, *gittest.GitHub, *[]time.Duration) {
	server := gittest.NewGitHub(t, gittest.At(t, t.TempDir()), "secret")
	repo, _ := Locate(server.URL)
	client, err := NewClient(repo, token)
	if err != nil {
		t.Fatal(err)
	}
	var waits []time.Duration
	client.sleep = func(_ context.Context, d time.Duration) error {
		waits = append(waits, d)
		return nil
	}
	return client, server, &waits
}

func TestPublishUpdatesItsOwnPullRequestAndKeepsPeoplesText(t *testing.T) {
	client, server, _ := newClient(t, "secret")
	for i, other := range []gittest.PullRequest{
		{Head: "work", Base: "main", Closed: true}, {Head: "work", Base: "main", FromFork: true}, {Head: "work", Base: "release"}, {Head: "other", Base: "main"},
	} {
		server.Put(i+1, other)
	}
	publish := func(p Proposal) gittest.PullRequest {
		t.Helper()
		p.Head, p.Base, p.DefaultTitle = "work", "main", "Default"
		address, err := client.Publish(t.Context(), p)
		if err != nil || !strings.HasSuffix(address, "/pull/5") {
			t.Fatalf("got %q, %v", address, err)
		}
		return server.Pulls()[4]
	}
	pull := publish(Proposal{Text: "Why.", Summary: "quotes `" + summaryEnd + "`\n"})
	pull.Title, pull.Body = "Edited", pull.Body+"\r\nA reviewer's note"
	server.Put(5, pull)

	pull = publish(Proposal{Summary: "second\n"})
	if want := "Why.\n\n" + summaryStart + "\nsecond\n" + summaryEnd + "\r\nA reviewer's note"; pull.Body != want || pull.Title != "Edited" {
		t.Errorf("got %+v, want the body %q", pull, want)
	}
}

func TestPublishMeetsFailures(t *testing.T) {
	const second = time.Second
	quota := func(reset int) map[string]string {
		return map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": fmt.Sprint(reset), "Date": time.Unix(1000, 0).UTC().Format(http.TimeFormat)}
	}
	for name, c := range map[string]struct {
		faults []gittest.Fault
		waits  []time.Duration
		kind   fault.Kind
		text   string
	}{
		"retry-after":      {faults: []gittest.Fault{{Method: "POST", Status: 403, Headers: map[string]string{"Retry-After": "7"}}}, waits: []time.Duration{7 * second}},
		"quota soon reset": {faults: []gittest.Fault{{Method: "GET", Status: 429, Headers: quota(1020)}}, waits: []time.Duration{21 * second}},
		"secondary limit":  {faults: []gittest.Fault{{Method: "POST", Status: 403, Message: "You have exceeded a secondary rate limit"}}, waits: []time.Duration{time.Minute}},
		"reply lost":       {faults: []gittest.Fault{{Method: "POST", Status: 502, Late: true}}, waits: []time.Duration{second}},
		"opened meanwhile": {faults: []gittest.Fault{{Method: "POST", Status: 422, Message: "already exists", Late: true}}, waits: []time.Duration{second}},
		"quota used up":    {faults: []gittest.Fault{{Method: "GET", Status: 403, Headers: quota(2799)}}, kind: fault.Limit, text: "again in 30m0s"},
		"forbidden":        {faults: []gittest.Fault{{Method: "POST", Status: 403, Message: "Resource not accessible"}}, kind: fault.Precondition, text: "allowed to write"},
		"invalid":          {faults: []gittest.Fault{{Method: "POST", Status: 422, Message: "No commits between"}}, kind: fault.Precondition, text: "No commits between"},
		"down": {faults: slices.Repeat([]gittest.Fault{{Method: "GET", Status: 503}}, maxAttempts),
			waits: []time.Duration{second, 2 * second, 4 * second}, kind: fault.Unavailable, text: "again later"},
	} {
		t.Run(name, func(t *testing.T) {
			client, server, waits := newClient(t, "secret")
			server.Fail(c.faults...)
			_, err := client.Publish(t.Context(), Proposal{Head: "work", Base: "main", Title: "Title"})
			if c.text == "" && (err != nil || len(server.Pulls()) != 1) {
				t.Errorf("got %v and %d pull requests", err, len(server.Pulls()))
			}
			if c.text != "" && (fault.KindOf(err) != c.kind || !strings.Contains(fmt.Sprint(err), c.text)) {
				t.Errorf("got %v, want kind %d with %q", err, c.kind, c.text)
			}
			if !slices.Equal(*waits, c.waits) {
				t.Errorf("waited %v, want %v", *waits, c.waits)
			}
		})
	}
}

func TestPublishExplainsAWrongToken(t *testing.T) {
	client, _, _ := newClient(t, "hunter2")
	_, err := client.Publish(t.Context(), Proposal{Head: "work", Base: "main", Title: "Title"})
	if text := fmt.Sprint(err); !strings.Contains(text, "GH_ENTERPRISE_TOKEN") || strings.Contains(text, "hunter2") {
		t.Errorf("got %v", err)
	}
}
