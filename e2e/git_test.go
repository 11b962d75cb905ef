package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// gitURL is where git clones a codebase from a node.
func (p *process) gitURL(codebase string) string {
	token, err := client.ReadToken(p.dir, client.AgentToken)
	check(p.t, err)
	return fmt.Sprintf("http://agent:%s@%s/git/%s.git", token, p.info.HTTP, codebase)
}

// counters is a Go file in which the agents' and the people's functions touch.
func counters(agents, people int) string {
	return fmt.Sprintf("package app\n\nfunc Agents() int { return %d }\nfunc People() int { return %d }\n", agents, people)
}

// newUpstream makes a bare repository with some history, and a person's clone.
func newUpstream(t *testing.T) (origin, person gittest.Repo) {
	person = gittest.New(t)
	person.Commit("Start", map[string]string{policyPath: structural})
	person.Commit("Count", map[string]string{"app.go": counters(0, 0)})
	origin = gittest.Clone(t, person.Dir, "--bare")
	person.Git("remote", "add", "origin", origin.Dir)
	return origin, person
}

func TestGit(t *testing.T) {
	t.Parallel()
	origin, person := newUpstream(t)
	github := gittest.NewGitHub(t, origin, "a-secret-token")
	withToken := []string{"GH_HOST=" + github.Host, "GH_ENTERPRISE_TOKEN=" + github.Token}
	first := startNodeWith(t, withToken, github.URL, "--name", "team/repo")
	second := startNodeWith(t, withToken, "--join", first.invite())

	t.Run("three rounds with a squash merge", func(t *testing.T) {
		clone := gittest.Clone(t, second.gitURL("team/repo"))
		wantSame(t, "imported commit", clone.Git("rev-parse", "HEAD"), origin.Git("rev-parse", "main"))
		for round := 1; round <= 3; round++ {
			a := first.agentOn(t, "repo", "counter")
			a.write("app.go", counters(10*round, round-1))
			a.land()
			wantText(t, second.run("push", "--preview").ok(t), "`app.go`: modified `Agents`", "`the work of counter`")
			wantText(t, second.run("push", "--pr").ok(t), fmt.Sprintf("/pull/%d", round))

			// An agent adds to the same pull request, through the other node.
			a.write(fmt.Sprintf("round%d.txt", round), "done\n")
			a.land()
			pushed, err := a.Push(t.Context(), "agentmesh/work", "Count higher", "")
			if err != nil { // An operator made the branch, so the agent needs a grant.
				wantCode(t, err, codes.PermissionDenied, "external_action")
				stopped, _ := a.Orient(t.Context(), "")
				_, err = first.dial(client.AdminToken).Oversight().Decide(t.Context(),
					&agentmeshv1.DecideRequest{Codebase: stopped.Codebase, Id: stopped.Escalations[0].Id, Grant: true})
				check(t, err)
				pushed, err = a.Push(t.Context(), "agentmesh/work", "Count higher", "")
			}
			check(t, err)
			pull := github.Pulls()[round-1]
			wantSame(t, "pull requests and title", fmt.Sprint(len(github.Pulls()), pull.Title), fmt.Sprint(round, "Count higher"))
			wantSame(t, "pushed commit", origin.Git("rev-parse", "agentmesh/work"), pushed.CommitHash)
			wantSame(t, "pushed changesets", fmt.Sprint(len(pushed.ChangesetIds)), fmt.Sprint(min(round+1, 3)))
			wantText(t, pull.Body, fmt.Sprintf("`round%d.txt` (new)", round))

			// The mesh moves on in the very function that is under review.
			a.write("app.go", counters(10*round+1, round-1))
			a.land()
			person.Git("fetch", "origin")
			person.Git("merge", "--squash", "origin/agentmesh/work")
			person.Commit("Count higher", nil)
			outside := person.Commit("Count people", map[string]string{"app.go": counters(10*round, round)})
			person.Git("push", "origin", "main")
			pull.Closed = true
			github.Put(round, pull)

			wantText(t, []*process{first, second}[round%2].run("pull").ok(t), "Merged 2 commits", "1 file changed", "taken the mesh's work")
			clone.Git("pull", "--ff-only")
			clone.Git("merge-base", "--is-ancestor", outside, "HEAD")
			wantSame(t, "merged file", clone.Git("show", "HEAD:app.go")+"\n", counters(10*round+1, round))
			wantSame(t, "fsck", clone.Git("fsck", "--strict"), "")
		}
		wantSame(t, "clone", clone.Git("rev-parse", "HEAD"), cluster{first, second}.agreeOn("v13").Commit)
		wantText(t, first.run("pull").ok(t), "Up to date")
	})

	t.Run("GitHub's pages, limits and errors", func(t *testing.T) {
		for number := 4; number <= 6; number++ {
			github.Put(number, gittest.PullRequest{Head: "agentmesh/work", Base: "main", FromFork: true})
		}
		github.Fail(gittest.Fault{Method: "GET", Status: 403, Headers: map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "99999999999"}})
		second.run("push", "--pr").fails(t, 2, "is pushed", "rate limit")
		github.Fail(gittest.Fault{Method: "POST", Status: 403, Message: "Resource not accessible"})
		second.run("push", "--pr").fails(t, 2, "Resource not accessible", "allowed to write")
		// The reply to the call that opens it is lost, and it is then on the second page.
		github.Fail(gittest.Fault{Method: "GET", Status: 429, Headers: map[string]string{"Retry-After": "0"}}, gittest.Fault{Method: "POST", Status: 502, Late: true})
		wantText(t, second.run("push", "--pr").ok(t), "/pull/7")
		wantSame(t, "pull requests", fmt.Sprint(len(github.Pulls())), "7")
	})

	t.Run("a person settles a conflict", func(t *testing.T) {
		person.Commit("Disagree", map[string]string{"app.go": counters(99, 3)})
		person.Git("push", "origin", "main")
		dir := filepath.Join(t.TempDir(), "conflicts")
		second.run("pull", "--save-conflicts", dir).fails(t, 1, `"app.go", "Agents"`, `v12 by "counter"`, "--resolved")
		second.run("pull", "--resolved", dir).fails(t, 1, "still has a conflict marker")
		writeFiles(t, dir, map[string]string{"app.go": counters(50, 3)})
		wantText(t, second.run("pull", "--resolved", dir).ok(t), "as v14")
		wantSame(t, "settled file", second.agentOn(t, "repo", "reader").read("app.go"), counters(50, 3))
	})

	t.Run("pull at an interval", func(t *testing.T) {
		var output bytes.Buffer
		puller := command(t.Context(), "pull", "--every", "1s", "--data", first.dir)
		puller.Stdout = &output
		check(t, puller.Start())
		for _, version := range []string{"v15", "v16"} {
			person.Commit("More", map[string]string{"notes.txt": version})
			person.Git("push", "origin", "main")
			cluster{first, second}.agreeOn(version)
		}
		check(t, puller.Process.Signal(os.Interrupt))
		check(t, puller.Wait())
		wantText(t, output.String(), "as v15")
	})

	t.Run("a pull brings files that we cannot parse", func(t *testing.T) {
		person.Commit("Configure", map[string]string{"nx.json": "{ // cache\n}", "templates/main.go": "package {{.Name}}\n", "rate.go": "package app\n"})
		person.Git("push", "origin", "main")
		second.run("pull").ok(t)
		cluster{first, second}.agreeOn("v17")
	})

	t.Run("a pull that fails its checks lands nothing", func(t *testing.T) {
		person.Commit("Break", map[string]string{"rate.go": "package app\n" + nodetest.Unsettled})
		person.Git("push", "origin", "main")
		second.run("pull").fails(t, 1, "agentmesh: validation_failed", "rate.go")
		cluster{first, second}.agreeOn("v17")
	})

	t.Run("import and export keep every byte", func(t *testing.T) {
		source := gittest.At(t, writeProject(t, map[string]string{
			"empty": "", "crlf.txt": "a\r\nb", "caf\xe9/日本語": "\xff\x00", "run.sh": "#!/bin/sh\n", ".gitignore": "*.log\n", "x.log": "",
			"large": strings.Repeat("more than one chunk ", 150_000),
		}))
		check(t, os.Chmod(filepath.Join(source.Dir, "run.sh"), 0o755))
		check(t, os.Symlink("../../outside", filepath.Join(source.Dir, "link")))
		imported := run(t, func(cmd *exec.Cmd) { cmd.Dir = source.Dir }, "import", ".", "--data", second.dir)
		wantText(t, imported.ok(t)+imported.stderr, "Imported project as v1", "7 of 7 files: 100%")

		exported := gittest.At(t, filepath.Join(t.TempDir(), "new"))
		first.run("export", exported.Dir, "--codebase", "project").ok(t)
		first.run("export", exported.Dir, "--codebase", "project").fails(t, 2, "not an empty folder")
		cloned := gittest.Clone(t, first.gitURL("project"), "--config", "protocol.version=0")
		for _, folder := range []gittest.Repo{source, exported} {
			folder.Git("init")
			folder.Git("add", "--all")
			wantSame(t, "tree", folder.Git("write-tree"), cloned.Git("rev-parse", "HEAD^{tree}"))
		}

		first.run("import", source.Dir, "--name", "project").fails(t, 2, "exists", "--name")
		first.run("push", "--codebase", "project").fails(t, 2, "no upstream")
		bare := gittest.New(t, "--bare")
		first.run("upstream", bare.Dir, "--codebase", "project").ok(t)
		var pushed struct{ Commit string }
		check(t, json.Unmarshal([]byte(second.run("push", "--codebase", "project", "--branch", "main", "--json").ok(t)), &pushed))
		wantSame(t, "seeded branch", bare.Git("rev-parse", "main"), pushed.Commit)
	})

	t.Run("work comes back merged or rebased, and nothing is forced", func(t *testing.T) {
		origin, person := newUpstream(t)
		first.run("import", origin.Dir, "--name", "ways").ok(t)
		on := func(args ...string) result { return first.run(append(args, "--codebase", "ways")...) }
		a := first.agentOn(t, "ways", "counter")
		for i, takeIn := range [][]string{{"merge", "--no-ff", "origin/agentmesh/work"}, {"cherry-pick", "origin/agentmesh/work"}} {
			a.read("app.go")
			a.write("app.go", counters(10*i+10, i))
			a.land()
			on("push").ok(t)
			a.write("app.go", counters(10*i+11, i))
			a.land()
			person.Git("fetch", "origin")
			person.Commit("Before", map[string]string{"before.txt": fmt.Sprint(i)})
			person.Git(takeIn...)
			person.Commit("Count people", map[string]string{"app.go": counters(10*i+10, i+1)})
			person.Git("push", "origin", "main")
			wantText(t, on("pull").ok(t), "taken the mesh's work")
			wantSame(t, "merged file", on("cat", "app.go").ok(t), counters(10*i+11, i+1))
			if i == 0 {
				// The next round's one commit must apply by itself.
				on("push", "--branch", "main").ok(t)
				person.Git("pull", "origin", "main")
			}
			_, err := a.Sync(t.Context())
			check(t, err)
		}

		person.Git("checkout", "agentmesh/work")
		review := person.Commit("Review", map[string]string{"review.txt": "x\n"})
		person.Git("push", "origin", "HEAD")
		on("push").fails(t, 1, "never forces", "pull --branch agentmesh/work")
		wantSame(t, "the branch", origin.Git("rev-parse", "agentmesh/work"), review)
		on("pull", "--branch", "agentmesh/work").ok(t)
		on("push").ok(t)
		origin.Git("merge-base", "--is-ancestor", review, "agentmesh/work")
	})

	t.Run("a clash behind a conflict, and a push that needs a grant", func(t *testing.T) {
		l, person := nodetest.Libraries[0].In("lib"), gittest.New(t)
		person.Commit("Start", map[string]string{policyPath: structural + "agent_push: grant\n", l.Manifest: l.ManifestText, l.Path: l.Text, "notes": "0\n"})
		first.run("import", person.Dir, "--name", "clash").ok(t)
		a := first.agentOn(t, "clash", "user")
		a.write(l.User, l.UserText)
		a.write("notes", "1\n")
		a.land()
		person.Commit("Re-sign", map[string]string{l.Path: l.Changed("re-signed"), "notes": "2\n"})
		first.run("pull", "--codebase", "clash", "--keep", "mesh").fails(t, 1, l.User, "changed its signature")
		dir := filepath.Join(t.TempDir(), "conflicts")
		first.run("pull", "--codebase", "clash", "--save-conflicts", dir).fails(t, 1, "notes")
		writeFiles(t, dir, map[string]string{"notes": "3\n"})
		for range 2 {
			first.run("pull", "--resolved", dir).fails(t, 1, l.User, "changed its signature")
		}
		writeFiles(t, dir, map[string]string{l.User: l.AdaptedUser("re-signed")})
		wantText(t, first.run("pull", "--resolved", dir).ok(t), "as v3")

		_, err := a.Push(t.Context(), "new", "", "")
		wantCode(t, err, codes.PermissionDenied, "without a grant")
		stopped, err := a.Orient(t.Context(), "")
		check(t, err)
		first.run("escalations", "grant", stopped.Escalations[0].Id, "--codebase", "clash").ok(t)
		_, err = a.Push(t.Context(), "new", "", "")
		check(t, err)
		wantSame(t, "the pushed files", person.Git("show", "new:notes", "new:"+l.User)+"\n", "3\n"+l.AdaptedUser("re-signed"))
		_, err = a.Push(t.Context(), "new", "", "")
		wantCode(t, err, codes.PermissionDenied, "without a grant")
	})

	t.Run("refusals", func(t *testing.T) {
		_, err := first.client.Import(t.Context(), &agentmeshv1.ImportRequest{Source: []byte(person.Dir)}, nil)
		wantCode(t, err, codes.PermissionDenied, "operator")
		_, err = first.client.Pull(t.Context(), &agentmeshv1.PullRequest{Codebase: "repo"})
		wantCode(t, err, codes.PermissionDenied, "operator")
		_, err = first.agentOn(t, "repo", "pusher").Push(t.Context(), "a..b", "", "")
		wantCode(t, err, codes.InvalidArgument, "git branch")

		for _, c := range []struct{ command, address, want string }{
			{"ls-remote", "http://agent:wrong@" + first.info.HTTP + "/git/repo.git", "agent.token"},
			{"ls-remote", first.gitURL("unknown"), "there is no codebase"},
			{"push", first.gitURL("repo"), "refs/for/main"},
		} {
			if output, err := person.Try(c.command, c.address, "main"); err == nil || !strings.Contains(output, c.want) {
				t.Errorf("git %s gave %v, want a refusal with %q:\n%s", c.command, err, c.want, output)
			}
		}
		if log := first.log() + second.log(); strings.Contains(log, github.Token) {
			t.Errorf("the token is in a log:\n%s", log)
		}
	})

	t.Run("readiness follows the quorum", func(t *testing.T) {
		readiness := func() string {
			response, err := http.Get("http://" + second.info.HTTP + "/readyz")
			check(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			check(t, err)
			return fmt.Sprint(response.StatusCode, " ", string(body))
		}
		wantSame(t, "readiness", readiness(), "200 start: ok\nleader: ok\nstate: ok\n")
		first.kill()
		eventually(t, "the node is not ready", func() bool { return strings.HasPrefix(readiness(), "503 start: ok\nleader: there is none") })
		// The work can still be got out.
		gittest.Clone(t, second.gitURL("repo"), "--depth=1")
	})
}
