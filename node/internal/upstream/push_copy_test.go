package upstream

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// carries checks the subjects of a branch's commits that the upstream's own branch lacks, oldest first.
func (m *team) carries(branch string, want ...string) {
	m.t.Helper()
	equal(m.t, "commits on "+branch, m.origin.Git("log", "--reverse", "--topo-order", "--format=%s", "main.."+branch), strings.Join(want, "\n"))
}

// rebases checks that git moves the pushed branch onto the upstream's own, and that it then has these files.
func (m *team) rebases(want files) {
	m.t.Helper()
	m.person.Git("checkout", "--detach", pushed)
	m.person.Git("rebase", "origin/main")
	for path, content := range want {
		equal(m.t, path, m.person.Git("show", "HEAD:"+path), strings.TrimSpace(content))
	}
	m.person.Git("checkout", "main")
}

func (m *team) squashUpstream() {
	m.person.Git("merge", "--squash", pushed)
	m.commitUpstream(nil)
}

func (m *team) review(edits files) string {
	m.person.Git("checkout", "-B", DefaultBranch, pushed)
	defer m.person.Git("checkout", "main")
	return m.commitUpstream(edits)
}

func TestTheNextBranchHasOnlyNewWork(t *testing.T) {
	for way, takeIn := range map[string]func(*team){
		"squashed": (*team).squashUpstream,
		"rebased":  func(m *team) { m.person.Git("cherry-pick", "HEAD.."+pushed) },
		"merged":   func(m *team) { m.person.Git("merge", "--no-ff", pushed) },
	} {
		t.Run(way, func(t *testing.T) {
			m := newTeam(t, files{"a": "start"})
			for round := range 4 {
				first, second := fmt.Sprint("first ", round), fmt.Sprint("second ", round)
				m.land(first, files{"a": first})
				if round == 2 {
					m.pull(PullRequest{})
				}
				m.land(second, files{"a": second})
				result := m.push()
				equal(t, "changes", len(result.Changesets), 2)
				equal(t, "commits", m.origin.Git("log", "--reverse", "--no-merges", "--format=%s", "main.."+DefaultBranch), first+"\n"+second)
				equal(t, "the commit of the same push again", m.push().Commit, result.Commit)
				m.rebases(files{"a": second})
				m.commitUpstream(files{"before": first})
				takeIn(m)
				m.commitUpstream(files{"after": first})
			}
			m.pull(PullRequest{})
			m.holds(files{"a": "second 3", "before": "first 3", "after": "first 3"})
		})
	}
}

func TestASquashGetsPastARefusedCommit(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.origin.Git("config", "receive.fsckObjects", "true")
	m.land("good", files{"a": "1"})
	m.push()
	m.land("bad", files{".gitmodules": "[submodule \"x\"]\n\tpath = x\n\turl = --bad\n"})
	m.land("mend", files{".gitmodules": gone, "a": "2"})
	_, err := m.Push(t.Context(), PushRequest{})
	refused(t, err, fault.Precondition, `v3 by "fixer", "bad"`)
	refused(t, err, fault.Precondition, "agentmesh push --squash")

	tip := m.commitUpstream(files{"colleague": "1"})
	squash := m.pushAs(PushRequest{Squash: true})
	equal(t, "the squash", m.origin.Git("log", "--format=%P %s %(trailers:key=Agent)", "main.."+DefaultBranch), tip+" good, and 2 more changes Agent: fixer")
	equal(t, "its change", m.origin.Git("diff", "--name-only", "main", DefaultBranch), "a")
	equal(t, "it passes for tested", strings.Contains(squash.Summary, "no run of the gates was on exactly the pushed tree"), true)
	equal(t, "the commit of the same push again", m.pushAs(PushRequest{Squash: true}).Commit, squash.Commit)

	m.land("later", files{"a": "3"})
	m.push()
	m.carries(DefaultBranch, "good, and 2 more changes", "later")
	m.person.Git("merge", pushed)
	m.commitUpstream(nil)
	m.land("after the merge", files{"a": "4"})
	_, err = m.Pull(t.Context(), PullRequest{})
	check(t, err)
	m.pushAs(PushRequest{Branch: "main"})
	equal(t, "the upstream's files", m.origin.Git("rev-parse", "main^{tree}"), hex(m.head().Tree))
}

func TestARefusedCommitStaysOutOnceItsSquashIsSquashed(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("good", files{"a": "1"})
	m.land("bad", files{"bad": "1"})
	m.land("mend", files{"bad": gone})
	m.pushAs(PushRequest{Squash: true})
	m.squashUpstream()
	m.origin.Git("branch", "-D", DefaultBranch)
	m.land("later", files{"a": "2"})
	m.push()
	m.carries(DefaultBranch, "later")
	m.pull(PullRequest{})
	m.pushAs(PushRequest{Branch: "next"})
	m.carries("next", "later")
}

func TestASquashThatEndsInAPullIsTakenToo(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("first", files{"a": "1"})
	m.commitUpstream(files{"b": "1"})
	m.pull(PullRequest{})
	m.pushAs(PushRequest{Squash: true})
	m.squashUpstream()
	m.land("second", files{"a": "2"})
	m.push()
	m.carries(DefaultBranch, "second")
}

func TestCopiesKeepWhatPeopleAdd(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("first", files{"a": "1"})
	m.land("second", files{"a": "2"})
	m.push()
	m.commitUpstream(files{"colleague": "1"})
	m.squashUpstream()
	m.land("third", files{"a": "3"})
	equal(t, "replaced", m.push().Replaced, true)

	m.person.Git("checkout", "-B", DefaultBranch, pushed)
	m.person.Write(files{"amended": "1"})
	m.person.Git("add", "amended")
	m.person.Git("commit", "--amend", "--no-edit")
	m.person.Git("push", "--force", "origin", "HEAD")
	reviewed := m.review(files{"review": "1"})
	m.land("fourth", files{"a": "4"})
	for _, request := range []PushRequest{{}, {Squash: true}} {
		_, err := m.Push(t.Context(), request)
		refused(t, err, fault.Precondition, "pull --branch "+DefaultBranch)
	}
	m.pull(PullRequest{Branch: DefaultBranch})
	m.push()
	m.carries(DefaultBranch, "third", "a person's commit", "fourth")
	m.origin.Git("merge-base", "--is-ancestor", reviewed, DefaultBranch)
	equal(t, "the files", m.origin.Git("rev-parse", DefaultBranch+"^{tree}"), hex(m.head().Tree))
	_, err := m.Push(t.Context(), PushRequest{Version: "v3"})
	refused(t, err, fault.Precondition, "commits that v3 lacks")

	m.squashUpstream()
	m.land("fifth", files{"a": "5"})
	m.push()
	m.carries(DefaultBranch, "fifth")
	m.rebases(files{"a": "5", "amended": "1", "review": "1", "colleague": "1"})
}

func TestAReviewedBranchStartsAnewOnceItIsSquashed(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("first", files{"a": "1"})
	m.push()
	m.review(files{"review": "1"})
	m.squashUpstream()
	m.land("second", files{"a": "2"})
	m.pull(PullRequest{Branch: DefaultBranch})
	m.push()
	m.carries(DefaultBranch, "second")
	m.rebases(files{"a": "2", "review": "1"})
}

func TestAnAmendedCopyIsAPersons(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("first", files{"a": "1"})
	m.pushAs(PushRequest{Squash: true})
	m.person.Git("checkout", DefaultBranch)
	m.person.Write(files{"a": "amended"})
	m.person.Git("commit", "--all", "--amend", "--no-edit")
	m.person.Git("push", "--force", "origin", "HEAD")
	_, err := m.Push(t.Context(), PushRequest{Squash: true})
	refused(t, err, fault.Precondition, "pull --branch")
}

func TestAPushMergesNothingInDoubt(t *testing.T) {
	m := newTeam(t, files{"go.mod": "module app\n", "app.go": program("1", "1")})
	m.land("first", files{"a": "1"})
	m.push()
	m.squashUpstream()
	m.commitUpstream(files{"app.go": program("7", "1")})
	m.land("clashing", files{"app.go": program("2", "1")})
	m.land("apart", files{"a": "2"})
	_, err := m.Push(t.Context(), PushRequest{Squash: true})
	refused(t, err, fault.Precondition, `conflict with v4 in "app.go": run `+"`agentmesh pull`")

	// What needs the pull's settlement goes in one commit with it.
	m.pull(PullRequest{Keep: Mesh})
	m.land("last", files{"a": "3"})
	m.push()
	m.carries(DefaultBranch, "clashing, and 1 more change", "last")
	equal(t, "the files", m.origin.Git("rev-parse", DefaultBranch+"^{tree}"), hex(m.head().Tree))

	m.land("use B", files{"use.go": "package app\n\nfunc Use() int { return B() }\n"})
	m.commitUpstream(files{"app.go": "package app\n\nfunc A() int { return 7 }\n"})
	_, err = m.Push(t.Context(), PushRequest{Squash: true})
	refused(t, err, fault.Precondition, "agentmesh pull")
}

func TestABranchThatCannotStartAnewGrows(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.origin.Git("config", "receive.denyNonFastForwards", "true")
	m.land("first", files{"a": "1"})
	m.push()
	m.squashUpstream()
	m.land("second", files{"a": "2"})
	result := m.push()
	equal(t, "the warning", strings.Contains(fmt.Sprint(result.Warnings), "keeps its earlier commits"), true)
	m.carries(DefaultBranch, "first", "second")
	m.pushAs(PushRequest{Branch: "next"})
	m.carries("next", "second")
}

func TestAPeoplesBranchIsNeverReplaced(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.person.Git("checkout", "-b", "develop")
	theirs := m.commitUpstream(files{"b": "1"})
	m.pull(PullRequest{Branch: "develop"})
	m.land("first", files{"a": "1"})
	m.land("second", files{"a": "2"})
	m.pushAs(PushRequest{Branch: "develop", Squash: true, Title: "Count", Body: "Fixes #1"})
	equal(t, "the squash", m.origin.Git("log", "-1", "--format=%P %s", "develop"), theirs+" Count")
	equal(t, "an operator's text", strings.HasPrefix(m.origin.Git("log", "-1", "--format=%b", "develop"), "Fixes #1\n"), true)
}

func TestCopiesFromBeforeAPurgeAreNotBuiltOn(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("first", files{"a": "1"})
	m.push()
	m.squashUpstream()
	m.land("leak", files{"key": "secret", "a": "2"})
	m.push()
	m.purge("key")
	for _, request := range []PushRequest{{}, {Squash: true}} {
		_, err := m.Push(t.Context(), request)
		refused(t, err, fault.Precondition, "delete that branch")
	}
	m.origin.Git("branch", "-D", DefaultBranch)
	m.push()
	m.carries(DefaultBranch, "leak")
	equal(t, "commits with the file", m.origin.Git("log", "--all", "--format=%H", "--", "key"), "")
}

// fromClone gives the codebase the settings and remotes of the person's clone.
func (m *team) fromClone() {
	m.t.Helper()
	_, _, err := m.SetUpstream(m.t.Context(), Change{Clone: m.person.Dir})
	check(m.t, err)
}

func TestCommitsGetTheTeamsIdentity(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	m.land("unnamed", files{"a": "1"})
	equal(t, "the warning", strings.Contains(fmt.Sprint(m.pushAs(PushRequest{Preview: true}).Warnings), "agentmesh upstream --author"), true)
	for _, author := range []string{"Team", "<a@b>", "Team <>", "Team <a@b> 1", strings.Repeat("x", 400) + " <a@b>"} {
		_, _, err := m.SetUpstream(t.Context(), Change{Author: author})
		refused(t, err, fault.Invalid, "is not an identity")
	}
	_, _, err := m.SetUpstream(t.Context(), Change{Author: "Team <team@example.com>"})
	check(t, err)
	m.land("named", files{"a": "2"})
	equal(t, "warnings", len(m.push().Warnings), 0)
	const format, want = "--format=%an <%ae>, %cn <%ce>, %(trailers:key=Agent,separator=%x2C)", "Team <team@example.com>, Team <team@example.com>, Agent: fixer"
	equal(t, "pushed", m.origin.Git("log", format, "main.."+DefaultBranch), want+"\n"+want)
	equal(t, "the version", m.soundMirror().Git("log", "-1", format), want)
}

func TestCommitsAreSignedAsGitWouldSignThem(t *testing.T) {
	m := newTeam(t, files{"a": "0"})
	key := filepath.Join(t.TempDir(), "key")
	check(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	public, err := os.ReadFile(key + ".pub")
	check(t, err)
	check(t, os.WriteFile(key+".allowed", append([]byte("lead@example.com "), public...), 0o600))
	m.origin.Git("config", "gpg.ssh.allowedSignersFile", key+".allowed")
	colleague := m.person
	m.person = m.cloneOfOrigin(files{"user.name": "Lead", "user.email": "lead@example.com", "commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": key + ".lost"})
	m.fromClone()
	m.land("first", files{"a": "1"})
	_, err = m.Push(t.Context(), PushRequest{})
	refused(t, err, fault.Precondition, "could not sign")
	m.person.Git("config", "user.signingkey", key)
	m.push()

	// Signing outlives the clone, and a pull becomes a signed merge.
	check(t, os.RemoveAll(m.person.Dir))
	m.person = colleague
	m.commitUpstream(files{"b": "1"})
	m.pull(PullRequest{})
	m.land("second", files{"a": "2"})
	m.push()
	equal(t, "signatures", m.origin.Git("log", "--format=%G? %ce", "main.."+DefaultBranch), strings.TrimSpace(strings.Repeat("G lead@example.com\n", 3)))
	m.origin.Git("verify-commit", DefaultBranch)
	m.origin.Git("merge-base", "--is-ancestor", "main", DefaultBranch)

	settings := m.settingsFile(name)
	check(t, os.Rename(settings, settings+".away"))
	equal(t, "another node's warning", strings.Contains(fmt.Sprint(m.pushAs(PushRequest{Preview: true}).Warnings), "not set to sign"), true)
	check(t, os.Rename(settings+".away", settings))

	for _, content := range []string{"3", "4"} {
		m.land("to main", files{"a": content})
		equal(t, "behind", m.pushAs(PushRequest{Branch: "main"}).Behind, false)
		m.origin.Git("verify-commit", "main")
	}
	equal(t, "subjects", m.origin.Git("log", "-5", "--format=%s", "main"), "to main\nto main\nsecond\nfirst\na person's commit")
	m.pull(PullRequest{})
	equal(t, "the files", m.origin.Git("rev-parse", "main^{tree}"), hex(m.head().Tree))
}
