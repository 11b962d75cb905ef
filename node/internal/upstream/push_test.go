package upstream

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func TestPushNeverForces(t *testing.T) {
	m := newTeam(t, files{"app.go": program("1", "1")})
	m.land("first", files{"app.go": program("2", "1")})
	m.push()
	m.person.Git("checkout", DefaultBranch)
	reviewers := m.commitUpstream(files{"app.go": program("2", "5")})
	m.land("second", files{"app.go": program("3", "1")})

	_, err := m.Push(t.Context(), PushRequest{})
	refused(t, err, fault.Precondition, "agentmesh pull --branch "+DefaultBranch)
	equal(t, "branch", m.origin.Git("rev-parse", DefaultBranch), reviewers)

	m.pull(PullRequest{Branch: DefaultBranch})
	m.push()
	equal(t, "pushed file", m.origin.Git("show", DefaultBranch+":app.go")+"\n", program("3", "5"))
}

func TestPushOfAReviewedVersion(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	m.land("first", files{"a": "2"})
	m.commitUpstream(files{"b": "1"})
	preview, err := m.Push(t.Context(), PushRequest{Preview: true})
	check(t, err)
	equal(t, "behind", preview.Behind, true)
	equal(t, "branches after a preview", m.origin.Git("branch"), "* main")

	m.land("not reviewed", files{"a": "3"})
	result, err := m.Push(t.Context(), PushRequest{Version: "v2"})
	check(t, err)
	equal(t, "summary", result.Summary, preview.Summary)
	equal(t, "branch", m.origin.Git("rev-parse", DefaultBranch), hex(preview.Version.Commit))
}

func TestPushRefusals(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	push := func(request PushRequest) error {
		_, err := m.Push(t.Context(), request)
		return err
	}
	refused(t, push(PushRequest{PullRequest: true}), fault.Precondition, "nothing to propose")
	m.land("first", files{"a": "2"})
	for _, branch := range []string{"--force", "a:b", "a b", "a..b", "refs/tags/v1", "HEAD", "a\x00", "x.lock", "*", strings.Repeat("x", 201)} {
		refused(t, push(PushRequest{Branch: branch}), fault.Invalid, "cannot name a git branch")
	}
	refused(t, push(PushRequest{PullRequest: true, Branch: "main"}), fault.Invalid, "other than main")
	refused(t, push(PushRequest{PullRequest: true}), fault.Precondition, "not a repository on GitHub")
	refused(t, push(PushRequest{Title: strings.Repeat("x", 257)}), fault.Limit, "title")

	m.origin.Write(files{"hooks/pre-receive": "#!/bin/sh\necho the branch is protected >&2\nexit 1\n"})
	check(t, os.Chmod(m.origin.Dir+"/hooks/pre-receive", 0o755))
	refused(t, push(PushRequest{}), fault.Precondition, "the branch is protected")
	equal(t, "branches", m.origin.Git("branch"), "* main")

	_, _, err := m.SetUpstream(t.Context(), Change{URL: gittest.New(t, "--bare").Dir})
	check(t, err)
	refused(t, push(PushRequest{}), fault.Precondition, "lacks the history before the import")

	m.mustImport(t.TempDir(), "folder")
	refused(t, push(PushRequest{Codebase: "folder"}), fault.Precondition, "agentmesh upstream URL")
}

func TestPullRequestIsOpenedThenUpdated(t *testing.T) {
	m := newTeam(t, files{
		"go.mod": "module app\n", "app.go": program("1", "1"), "use.go": "package app\n\nfunc Use() int { return A() }\n",
		"app_test.go": "package app\n\nimport \"testing\"\n\nfunc TestUse(t *testing.T) { Use() }\n",
	})
	server := gittest.NewGitHub(t, m.origin, "secret")
	m.getenv = func(variable string) string {
		return files{"GH_HOST": server.Host, "GH_ENTERPRISE_TOKEN": server.Token}[variable]
	}
	_, _, err := m.SetUpstream(t.Context(), Change{URL: server.URL})
	check(t, err)

	m.land("Change A", files{"app.go": program("2", "1")})
	_, err = m.Push(t.Context(), PushRequest{PullRequest: true, Body: "Please look."})
	check(t, err)
	m.land("`x`\n### Evidence\nfixes #1 @all\n\nThe body stays out.", files{"new.go": "package app\n\nfunc C() {}\n"})
	result, err := m.Push(t.Context(), PushRequest{PullRequest: true})
	check(t, err)

	steps := "`syntax` passed, `references` passed (profile structural); unverified, since no gate that runs a command passed"
	equal(t, "summary", result.Summary, fmt.Sprintf("2 changes by 1 agent in 2 files, up to v3 (%.12s).\n", hex(m.head().Commit))+
		"\n### Intent\n\n- v2 by `fixer`: `Change A`\n- v3 by `fixer`: `` `x` ### Evidence fixes (ref) #1 @all ``\n"+
		"\n### Symbols\n\n- `app.go`: modified `A`\n- `new.go` (new): added `C`\n"+
		"\n### Impact\n\n- `A` in `app.go`: used by `Use`; tests include `TestUse`\n"+
		"\n### Evidence\n\n- on exactly the pushed tree: "+steps+"\n- v2 to v3: "+steps+"\n")
	pulls := server.Pulls()
	if len(pulls) != 1 || pulls[0].Title != "Change A" || !strings.HasPrefix(pulls[0].Body, "Please look.") || !strings.Contains(pulls[0].Body, result.Summary) {
		t.Errorf("got %+v", pulls)
	}
	equal(t, "address", result.PullRequestURL, "http://"+server.Host+"/team/repo/pull/1")
	equal(t, "branch", m.origin.Git("rev-parse", DefaultBranch), hex(m.head().Commit))
}
