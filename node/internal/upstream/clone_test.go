package upstream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func (m *team) cloneOfOrigin(settings files) gittest.Repo {
	clone := gittest.Clone(m.t, m.origin.Dir)
	for key, value := range settings {
		clone.Git("config", key, value)
	}
	return clone
}

func TestACloneSaysWhereToPullAndPush(t *testing.T) {
	t.Parallel()
	const parent, fork, other = "https://forge.invalid/team/app.git", "https://forge.invalid/me/app.git", "git@forge.invalid:other/app.git"
	f := newFixture(t)
	plain, err := f.scratch(t.Context())
	check(t, err)
	for _, c := range []struct {
		name     string
		settings files
		ahead    bool
		want     string
	}{
		{name: "a plain clone", want: parent + " "},
		{name: "pushurl", settings: files{"remote.origin.pushurl": fork}, want: parent + " " + fork},
		{name: "pushDefault", settings: files{"remote.origin.pushurl": "no_push", "remote.me.url": fork, "remote.pushDefault": "me"}, want: parent + " " + fork},
		{name: "pushRemote", settings: files{"remote.me.url": fork, "remote.pushDefault": "me", "branch.main.pushRemote": other}, want: parent + " " + other},
		{name: "pushInsteadOf", settings: files{"url.https://forge.invalid/me/.pushInsteadOf": "https://forge.invalid/team/"}, want: parent + " " + fork},
		{name: "insteadOf", settings: files{"remote.origin.url": "f:team/app.git", "url.https://token@forge.invalid/.insteadOf": "f:"}, want: parent + " "},
		{name: "no_push", settings: files{"remote.origin.pushurl": "no_push"}, want: parent + " CLONE/no_push"},
		{name: "as gh forks", settings: files{"remote.origin.url": fork, "remote.upstream.url": parent}, want: parent + " " + fork},
		{name: "a fork of its own", settings: files{"remote.origin.url": fork, "remote.upstream.url": parent}, ahead: true, want: fork + "  and a warning"},
		{name: "gh's default", settings: files{"remote.origin.url": fork, "remote.upstream.url": parent, "remote.upstream.gh-resolved": "base"}, ahead: true, want: parent + " " + fork},
		{name: "gh's default is the fork", settings: files{"remote.origin.url": fork, "remote.upstream.url": parent, "remote.origin.gh-resolved": "base"}, want: fork + " "},
	} {
		repo := gittest.New(t)
		repo.Git("update-ref", "refs/remotes/upstream/main", repo.Commit("first", nil))
		if c.ahead {
			repo.Commit("second", nil)
		}
		repo.Git("update-ref", "refs/remotes/origin/main", "HEAD")
		repo.Git("remote", "add", "origin", parent)
		for key, value := range c.settings {
			repo.Git("config", key, value)
		}
		warned, change := "", Change{Clone: repo.Dir}
		_, err := change.fillFromClone(t.Context(), plain, func(string, ...any) { warned = " and a warning" })
		check(t, err)
		if change.PushURL == change.URL {
			change.PushURL = ""
		}
		equal(t, c.name, strings.ReplaceAll(change.URL+" "+change.PushURL+warned, change.Clone, "CLONE"), c.want)
	}
}

// standInSSH writes an ssh that knows one alias, and serves the repositories under a folder on this machine.
func standInSSH(t *testing.T, alias, host, root string) string {
	script := filepath.Join(t.TempDir(), "ssh")
	check(t, os.WriteFile(script, fmt.Appendf(nil, `#!/bin/sh
case " $* " in *%[1]s" "*) ;; *) exit 255;; esac
case " $* " in *" -G "*) echo "user git"; echo "hostname %[2]s"; exit;; esac
for last; do :; done
cd '%[3]s' && exec sh -c "git ${last#git-}"
`, alias, host, root), 0o700))
	return script
}

func TestAForkIsPushedToAndProposedFrom(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	// The fork is behind the import.
	root := t.TempDir()
	check(t, os.MkdirAll(root+"/me/repo.git", 0o700))
	fork := gittest.At(t, root+"/me/repo.git")
	fork.Git("init", "--bare", "--initial-branch=main")
	m.person.Git("push", fork.Dir, "HEAD^:refs/heads/main")
	server := gittest.NewGitHub(t, m.origin, "secret")
	m.getenv = func(variable string) string {
		return files{"GH_HOST": server.Host, "GH_ENTERPRISE_TOKEN": server.Token}[variable]
	}
	server.Put(1, gittest.PullRequest{Head: DefaultBranch, Base: "main", FromFork: true})
	server.Put(2, gittest.PullRequest{Head: DefaultBranch, Base: "main"})
	ssh := standInSSH(t, "forge.invalid", "127.0.0.1", root)
	lead := m.cloneOfOrigin(files{
		"remote.origin.url": server.URL, "remote.origin.pushurl": "no_push", "remote.me.url": "git@forge.invalid:me/repo.git", "remote.pushDefault": "me",
		"core.sshCommand": ssh, "user.name": "Lead", "user.email": "lead@example.com",
	})
	codebase := m.mustImport(lead.Dir, "other")
	equal(t, "what is replicated", fmt.Sprint(codebase.Upstream.Url, " ", codebase.Upstream.PushUrl, " ", codebase.Author),
		server.URL+" git@forge.invalid:me/repo.git Lead <lead@example.com>")
	_, _, err := m.SetUpstream(t.Context(), Change{Codebase: name, Clone: lead.Dir})
	check(t, err)

	m.land("Fixes #1", files{"a": "1"})
	for range 2 {
		result := m.pushAs(PushRequest{Codebase: name, PullRequest: true, FromAgent: true, Title: "Closes #2 [skip ci]", Body: "resolves team/repo#3\n/merge"})
		equal(t, "the pull request", result.PullRequestURL, "http://"+server.Host+"/team/repo/pull/3")
	}
	pull := server.Pulls()[2]
	equal(t, "its head and title", pull.Head+" "+pull.Title, "me:"+DefaultBranch+" Closes (ref) #2 (skip ci)")
	equal(t, "its text", strings.HasPrefix(pull.Body, "resolves (ref) team/repo#3\n`/merge`") && strings.Contains(pull.Body, "`Fixes (ref) #1`"), true)
	equal(t, "the fork's branch", fork.Git("rev-parse", DefaultBranch), hex(m.head().Commit))
	equal(t, "the parent's branches", m.origin.Git("branch"), "* main")

	m.person.Git("fetch", fork.Dir, DefaultBranch)
	m.person.Git("checkout", "--detach", "FETCH_HEAD")
	m.person.Commit("review", files{"review": "1"})
	m.person.Git("push", fork.Dir, "HEAD:"+DefaultBranch)
	m.pull(PullRequest{Codebase: name, Branch: DefaultBranch})
	m.holds(files{"review": "1"})

	lead.Git("config", "--unset", "remote.pushDefault")
	_, err = m.Push(t.Context(), PushRequest{Codebase: name})
	refused(t, err, fault.Precondition, `now pushes to "`)
	_, _, err = m.SetUpstream(t.Context(), Change{Codebase: name, PushURL: codebase.Upstream.PushUrl})
	check(t, err)
	m.pushAs(PushRequest{Codebase: name, Branch: "kept"})
	equal(t, "the fork's other branch", fork.Git("branch", "--format=%(refname:short)", "--list", "kept"), "kept")
	_, _, err = m.SetUpstream(t.Context(), Change{Codebase: name, Clone: lead.Dir})
	check(t, err)
	_, err = m.Push(t.Context(), PushRequest{Codebase: name})
	refused(t, err, fault.Precondition, "--push-url")
}

func TestAnAliasOfGitHubIsNoEnterpriseServer(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	root := t.TempDir()
	check(t, os.Mkdir(root+"/team", 0o700))
	check(t, os.Symlink(m.origin.Dir, root+"/team/app.git"))
	m.person = m.cloneOfOrigin(files{"remote.origin.url": "git@github-work.invalid:team/app.git", "core.sshCommand": standInSSH(t, "github-work.invalid", "github.com", root)})
	m.fromClone()
	m.land("first", files{"a": "1"})
	// With no token, the push ends before any call to the host.
	_, err := m.Push(t.Context(), PushRequest{PullRequest: true})
	refused(t, err, fault.Precondition, "no token for a pull request on github.com: start the node with GH_TOKEN")
	m.push()
	m.carries(DefaultBranch, "first")
}
