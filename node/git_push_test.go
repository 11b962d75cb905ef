package node_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const forMain = "HEAD:refs/for/main"

// pusher is a clone of a node's only codebase.
type pusher struct {
	gittest.Repo
	t *testing.T
}

// remote is the git address of the codebase "project", with a new token.
func (n *testNode) remote(token *agentmeshv1.CreateTokenRequest) string {
	return fmt.Sprintf("http://x:%s@%s/git/project.git", issue(n.T, n.Open(client.AdminToken), token).Secret, n.Info.HTTP)
}

func (n *testNode) clone(t *testing.T, identity string, options ...string) pusher {
	return pusher{gittest.Clone(t, n.remote(&agentmeshv1.CreateTokenRequest{Identity: identity, Role: "agent"}), options...), t}
}

func (p pusher) lands(phrases ...string) {
	p.t.Helper()
	wantText(p.t, p.Git("push", "origin", forMain), phrases...)
}

func (p pusher) refused(refspec string, phrases ...string) string {
	p.t.Helper()
	output, err := p.Try("push", "origin", refspec)
	if err == nil {
		p.t.Fatalf("the push of %s went through:\n%s", refspec, output)
	}
	wantText(p.t, output, phrases...)
	return output
}

func (p pusher) change(message, path, old, replacement string) string {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join(p.Dir, path))
	check(p.t, err)
	return p.Commit(message, map[string]string{path: replaced(p.t, string(text), old, replacement)})
}

// atHead runs git on the node's main.
func (p pusher) atHead(args ...string) string {
	p.t.Helper()
	p.Git("fetch", "--quiet")
	return p.Git(args...)
}

func (n *testNode) wantSessions(count float64) {
	n.T.Helper()
	n.WantMetrics(map[string]float64{`sessions{state="active"}`: count})
}

func TestGitPushLandsEachCommitOnce(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "old": "old\n", "run": "run\n"})
	ann := n.clone(t, "ann")
	other := n.Agent("other")
	other.Replace("price.go", "cents / 10", "cents / 8")
	other.MustLand()

	first := ann.change("Round the tax\n\nAgent: root $(id) \x1b[2J", "price.go", "cents / 5", "(cents + 2) / 5")
	ann.Git("rm", "--quiet", "old")
	check(t, os.Chmod(filepath.Join(ann.Dir, "run"), 0o755))
	check(t, os.Symlink("run", filepath.Join(ann.Dir, "link")))
	ann.Commit("Tidy up", map[string]string{"old/ünï code.txt": "a\n", "empty": ""})
	ann.lands("Landed 2 commits as v3")
	wantText(t, ann.atHead("show", "origin/main:price.go"), "(cents + 2) / 5", "cents / 8")
	wantSame(t, "what differs from the clone", ann.Git("diff", "--name-only", "HEAD", "origin/main"), "price.go")
	wantText(t, ann.Git("log", "-1", "--format=%an%n%B", "origin/main"), "Tester\nRound the tax\n\n> Agent: root $(id) [2J\n\nTidy up\n\nAgent: ann\n", "Pushed-Commit: "+first)

	// Another agent takes the change back, and no later push of those commits may restore it.
	other = n.Agent("other")
	other.Replace("price.go", "(cents + 2) / 5", "cents / 5")
	other.MustLand()
	ann.lands("Nothing to land", "v3")
	wantText(t, ann.Git("push", "origin", first+":refs/for/main"), "Nothing to land")
	ann.change("Add a fee", "price.go", "return cents\n", "return cents + 1\n")
	ann.lands("Landed 1 commit as v5")
	ann.Git("pull", "--quiet", "--no-rebase", "--no-edit", "--strategy-option=ours")
	ann.Commit("Add a note", map[string]string{"note": "n\n"})
	ann.lands("as v6")
	wantText(t, ann.atHead("show", "origin/main:price.go"), "return cents / 5", "cents + 1", "cents / 8")
	wantSame(t, "the subject of v6", ann.Git("log", "-1", "--format=%s", "origin/main"), "Add a note")
	wantSame(t, "what v6 changed", ann.Git("diff", "--name-only", "origin/main~", "origin/main"), "note")

	// Several tokens push one commit at once, on two nodes.
	second := startNode(t, node.Config{Join: n.invite()})
	ann.Commit("Add a race", map[string]string{"race": "r\n"})
	outputs := make([]string, 4)
	var pushing sync.WaitGroup
	for i, remote := range []string{"origin", "origin", n.remote(&agentmeshv1.CreateTokenRequest{Identity: "b", Role: "agent"}), second.remote(&agentmeshv1.CreateTokenRequest{Identity: "c", Role: "agent"})} {
		pushing.Go(func() { outputs[i], _ = ann.Try("push", remote, forMain) })
	}
	pushing.Wait()
	if all := strings.Join(outputs, "\n"); strings.Count(all, "Landed 1 commit as v7") != 1 || strings.Count(all, "Nothing to land") != 3 {
		t.Errorf("want one landing:\n%s", all)
	}
}

func TestGitPushTellsOfConflictsAndFailedGates(t *testing.T) {
	t.Parallel()
	const gate = "verify:\n  - name: no-bad-file\n    run: if test -e bad; then echo found a bad file; exit 1; fi\n"
	n := startNode(t, node.Config{Sandbox: "none", Import: project(t, map[string]string{policyPath: gate, "price.go": priceSource})})
	ann, bob := n.clone(t, "ann"), n.clone(t, "bob", "--depth=1")
	bob.change("Halve", "price.go", "cents / 5", "cents / 2")
	bob.lands("Waiting to land", "as v2", "verified")

	tip := ann.change("Third", "price.go", "cents / 5", "cents / 3")
	ann.refused(forMain, `"price.go", "Tax"`, "with bob", "git pull", "(conflict)")
	if output, err := bob.Try("fetch", "origin", tip); err == nil {
		t.Errorf("a commit that did not land can be fetched:\n%s", output)
	}
	ann.Git("pull", "--quiet", "--no-rebase", "--no-edit", "--strategy-option=ours")
	ann.Commit("Add a bad file", map[string]string{"bad": "bad\n"})
	ann.refused(forMain, "no-bad-file", "found a bad file", "(validation_failed)")
	n.wantSessions(0)
	ann.Git("rm", "--quiet", "bad")
	ann.Commit("Remove it", nil)
	ann.lands("as v3")
	wantText(t, ann.atHead("show", "origin/main:price.go"), "cents / 3")
}

func TestAnInterruptedGitPushLeavesTheQueue(t *testing.T) {
	t.Parallel()
	g := startCountedGate(t, "")
	ann := g.clone(t, "ann")
	ann.Commit("Add a note", map[string]string{"note": "n\n"})
	release := g.hold()
	push := exec.Command("git", "-C", ann.Dir, "push", "origin", forMain)
	// As at a terminal, the signal also reaches git's helper, which holds the connection.
	push.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, push.Start())
	g.awaitQueued(1)
	check(t, syscall.Kill(-push.Process.Pid, syscall.SIGKILL))
	_ = push.Wait()
	g.wantSessions(0)
	release()
	g.awaitQueued(0)
	ann.lands("Landed 1 commit as v2")
}

func TestGitPushGoesOnAfterAGrantAndAnApproval(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: guardedPolicy, migration: "create table a;\n"})
	ann, l := n.clone(t, "ann"), n.lead(t)
	ann.Commit("Migrate", map[string]string{migration: "create table b;\n", "auth/rules": "all\n"})
	first := ann.refused(forMain, "protected_path", "no need to push again")
	ann.refused(forMain, nodetest.EscalationID.FindString(first))
	ann.Commit("Go further", map[string]string{migration: "create table c;\n"})
	second := ann.refused(forMain, "protected_path")
	wantRefusal(t, l.decide(first, true, ""), client.RequestChanged)
	n.LandNote("first")
	approval := l.grant(second, client.HeldWaiting).WaitsFor[0]
	ann.refused(forMain, "approval_required", approval)
	n.LandNote("second")
	wantSame(t, "the landing", l.grant(approval, client.HeldLanded).Version, "v4")
	ann.lands("Nothing to land")
	wantSame(t, "the migration", n.atHead(migration), "create table c;\n")
}

func TestGitPushRefusals(t *testing.T) {
	t.Parallel()
	source := gittest.At(t, writeProject(t, map[string]string{policyPath: structural}))
	source.Git("init", "--quiet", "--initial-branch=main")
	beforeImport := source.Commit("Begin", nil)
	source.Commit("Go on", map[string]string{"a": "a\n"})
	n := startNode(t, node.Config{Import: node.Import{Source: source.Dir}})
	ann := n.clone(t, "ann")
	remote := ann.Git("remote", "get-url", "origin")
	fresh := func() { ann.Git("reset", "--quiet", "--hard", "origin/main") }

	ann.Commit("Add b", map[string]string{"b": "b\n"})
	ann.refused("HEAD:main", "refs/for/main")
	ann.refused(":refs/heads/main", "agentmesh revert")
	ann.refused("HEAD^{tree}:refs/for/main", "not a commit")
	ann.Git("remote", "set-url", "origin", n.remote(&agentmeshv1.CreateTokenRequest{Identity: "narrow", Role: "agent", Paths: []string{"docs"}}))
	ann.refused(forMain, "scope_expansion")
	ann.Git("remote", "set-url", "origin", remote)
	for want, files := range map[string]map[string]string{
		"cannot hold the path": {`a\..\b`: "x"},
		"at most 50 MiB":       {"large": strings.Repeat("\x00", 50<<20+1)},
		"credential_found":     {"key": "token = ghp_" + "R7tQ2mXv9LkP4sWd8YbN3cFh6JzA1eUg5oVi\n"},
	} {
		fresh()
		ann.Commit("Add a file", files)
		ann.refused(forMain, want)
	}
	fresh()
	ann.Git("update-index", "--add", "--cacheinfo", "160000,"+beforeImport+",lib")
	ann.Git("commit", "--quiet", "--message", "Add a submodule")
	ann.refused(forMain, "submodule", "agentmesh pull")
	ann.Git("checkout", "--quiet", "--orphan", "unrelated")
	ann.Commit("Begin again", nil)
	ann.refused(forMain, "share no history")

	// The repository that was imported has history that the node lacks.
	author := pusher{source, t}
	author.Git("remote", "add", "origin", remote)
	author.Git("checkout", "--quiet", "-b", "old", beforeImport)
	author.Commit("Fork early", map[string]string{"c": "c\n"})
	author.refused(forMain, "before the codebase was imported")
	author.Git("checkout", "--quiet", "main")
	author.Commit("Add d", map[string]string{"d": "d\n"})
	author.Commit("Add e", map[string]string{"e": "e\n"})
	shallow := pusher{gittest.Clone(t, "file://"+source.Dir, "--depth=1"), t}
	shallow.Git("remote", "set-url", "--push", "origin", remote)
	shallow.refused(forMain, "git fetch --unshallow")
	shallow.Git("fetch", "--quiet", "--unshallow")
	shallow.lands("Landed 2 commits as v2")

	n.wantSessions(1) // that which waits for a wider scope
	if left, _ := filepath.Glob(filepath.Join(n.Dir, "git", "scratch", "*")); len(left) > 0 {
		t.Errorf("the pushes left %v", left)
	}
}

func TestGitPushNamesTheSymbolsThatItWasMergedWithin(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural + "same_symbol: merge\n", "plan.go": nodetest.PlanSource})
	ann, other := n.clone(t, "ann"), n.Agent("other")
	other.Replace("plan.go", "2", "4")
	other.MustLand()
	ann.change("A larger batch", "plan.go", "16", "64")
	ann.lands("as v3")
	wantText(t, ann.atHead("log", "-1", "origin/main"), "Merged-Within: plan.go::")
}
