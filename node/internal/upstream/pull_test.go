package upstream

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

const pushed = "origin/" + DefaultBranch

func TestPullMergesBySymbol(t *testing.T) {
	m := newTeam(t, files{"app.go": program("1", "1"), "old.txt": "old\n"})
	equal(t, "commits with nothing new", m.pull(PullRequest{}).Commits, 0)
	m.land("ours", files{"app.go": program("2", "1")})
	ours := hex(m.head().Commit)
	m.person.Git("rm", "old.txt")
	m.commitUpstream(nil)
	theirs := m.commitUpstream(files{"app.go": program("1", "2")})

	result := m.pull(PullRequest{})
	equal(t, "commits, files, version, returned", [4]int{result.Commits, result.Files, int(result.Version), int(result.Returned)}, [4]int{2, 2, 3, 0})
	m.holds(files{"app.go": program("2", "2"), "old.txt": gone})
	equal(t, "parents", m.soundMirror().Git("log", "-1", "--format=%P"), ours+" "+theirs)
	equal(t, "version after pulling again", m.pull(PullRequest{}).Version, 3)
}

// Each way back meets the same history: after the push, the mesh edits one
// pushed symbol again and takes another pushed change back.
func TestOurWorkIsNotAppliedTwice(t *testing.T) {
	squash := func(m *team, message ...string) {
		m.person.Git("merge", "--squash", pushed)
		m.person.Git(append([]string{"commit", "--all"}, message...)...)
	}
	ways := map[string]func(*team){
		"merged":   func(m *team) { m.person.Git("merge", "--no-ff", pushed) },
		"squashed": func(m *team) { squash(m, "--message", "no trailers") },
		"rebased":  func(m *team) { m.person.Git("cherry-pick", "HEAD.."+pushed) },
	}
	for way, takeIn := range ways {
		for suffix, pullFirst := range map[string]bool{"": false, " after another pull": true} {
			t.Run(way+suffix, func(t *testing.T) {
				m := newTeam(t, files{"app.go": program("1", "1")})
				m.land("first", files{"app.go": program("2", "1")})
				m.land("second", files{"doubtful.txt": "x\n"})
				m.push()
				third := m.land("again", files{"app.go": program("3", "1")})
				m.commitUpstream(files{"before.txt": "x\n"})
				if pullFirst {
					m.pull(PullRequest{})
				}
				fourth := m.land("take back", files{"doubtful.txt": gone})
				takeIn(m)
				m.commitUpstream(files{"app.go": program("2", "9")})

				equal(t, "returned", m.pull(PullRequest{}).Returned, 3)
				m.holds(files{"app.go": program("3", "9"), "doubtful.txt": gone, "before.txt": "x\n"})
				equal(t, "changesets still to push", strings.Join(m.push().Changesets, " "), third+" "+fourth)
			})
		}
	}
	t.Run("squashed, then merged after a pull", func(t *testing.T) {
		m := newTeam(t, files{"keep": ""})
		m.land("first", files{"a": "1"})
		m.push()
		squash(m, "--message", "no trailers")
		m.commitUpstream(nil)
		m.land("second", files{"a": "2"})
		m.push()
		m.land("third", files{"a": "3"})
		m.pull(PullRequest{})
		m.person.Git("merge", "--strategy-option=theirs", pushed)
		m.commitUpstream(nil)
		m.pull(PullRequest{})
		m.holds(files{"a": "3"})
	})
	t.Run("amended by a reviewer", func(t *testing.T) {
		m := newTeam(t, files{"app.go": program("1", "1")})
		m.land("first", files{"app.go": program("2", "1")})
		m.push()
		m.person.Git("merge", "--squash", pushed)
		m.person.Write(files{"app.go": program("20", "1")})
		m.person.Git("commit", "--all", "--no-edit")
		m.commitUpstream(nil)
		m.pull(PullRequest{})
		m.holds(files{"app.go": program("20", "1")})
	})
	t.Run("all taken back in the mesh", func(t *testing.T) {
		m := newTeam(t, files{"app.go": program("1", "1")})
		m.land("first", files{"app.go": program("2", "1")})
		m.push()
		m.land("revert", files{"app.go": program("1", "1")})
		m.commitUpstream(files{"before.txt": "x\n"})
		squash(m, "--message", "no trailers")
		m.commitUpstream(nil)
		m.pull(PullRequest{})
		m.holds(files{"app.go": program("1", "1")})
	})
	t.Run("reverted upstream", func(t *testing.T) {
		m := newTeam(t, files{"app.go": program("1", "1")})
		m.land("first", files{"app.go": program("2", "1")})
		m.push()
		squash(m, "--message", "no trailers")
		m.person.Git("revert", "--no-edit", "HEAD")
		m.commitUpstream(nil)
		m.pull(PullRequest{})
		m.holds(files{"app.go": program("1", "1")})
	})
}

func TestPullConflictWaitsForAPerson(t *testing.T) {
	m := newTeam(t, files{"app.go": program("1", "1"), "notes": "1\n", "logo": "\x001"})
	m.land("ours", files{"app.go": program("2", "1"), "notes": gone, "logo": "\x002"})
	m.commitUpstream(files{"app.go": program("3", "1"), "notes": "3\n", "logo": "\x003", "new": "x"})

	result, err := m.Pull(t.Context(), PullRequest{})
	check(t, err)
	equal(t, "version", m.head().Version, 2)
	if len(result.Conflicts) != 3 {
		t.Fatalf("got %+v", result)
	}
	source, logo, notes := result.Conflicts[0], result.Conflicts[1], result.Conflicts[2]
	equal(t, "conflict", source.Conflicts[0], Conflict{"A", source.Conflicts[0].Reason, "fixer", 2})
	equal(t, "a binary file has text", logo.Text != nil, false)
	equal(t, "text", string(notes.Text), "<<<<<<< mesh\n=======\n3\n>>>>>>> upstream\n")

	request := PullRequest{Version: "v2", Commit: result.Commit, Resolutions: []Resolution{{Path: "app.go", Content: source.Text}}}
	_, err = m.Pull(t.Context(), request)
	refused(t, err, fault.Precondition, "conflict marker on line 3")

	// Both sides go on while the person works.
	m.land("meanwhile", files{"app.go": program("2", "7")})
	m.commitUpstream(files{"later": "x"})
	request.Keep, request.Resolutions = Upstream, []Resolution{{Path: "app.go", Content: []byte(program("5", "1"))}, {Path: "notes", Deleted: true}}
	m.pull(request)
	m.holds(files{"app.go": program("5", "7"), "notes": gone, "logo": "\x003", "new": "x", "later": gone})
	m.pull(PullRequest{})
	m.holds(files{"app.go": program("5", "7"), "later": "x"})
	_, err = m.Pull(t.Context(), request)
	refused(t, err, fault.Precondition, "save them again")
}

func TestPullFindsAClashAcrossFiles(t *testing.T) {
	m := newTeam(t, files{"go.mod": "module app\n", "app.go": program("1", "1")})
	m.land("use B", files{"use.go": "package app\n\nfunc Use() int { return B() }\n"})
	m.commitUpstream(files{"app.go": "package app\n\nfunc A() int { return 1 }\n"})
	result, err := m.Pull(t.Context(), PullRequest{Keep: Upstream})
	check(t, err)
	if len(result.Conflicts) != 1 || result.Conflicts[0].Path != "use.go" {
		t.Fatalf("got %+v", result)
	}
	// Accepting the file as it is does not mend it.
	unchanged := []Resolution{{Path: "use.go", Content: result.Conflicts[0].Text}}
	result, err = m.Pull(t.Context(), PullRequest{Version: "v2", Commit: result.Commit, Resolutions: unchanged})
	check(t, err)
	equal(t, "conflicts after accepting the file", len(result.Conflicts), 1)

	m.land("use A", files{"use.go": "package app\n\nfunc Use() int { return A() }\n"})
	m.pull(PullRequest{})
}

func TestSettlingATextConflictLeavesThoseBetweenFiles(t *testing.T) {
	const moved = "def old():\n    return 1\n"
	m := newTeam(t, files{"notes": "1\n", "db/0001_a.sql": "a\n", "guide/a.md": "a\n", "a.py": moved + "\n\nX = 1\n"})
	m.land("ours", files{"notes": "2\n", "db/0002_mesh.sql": "m\n", "guide/a.md": gone, "manual/a.md": "a\n", "a.py": "X = 1\n"})
	tip := m.commitUpstream(files{"notes": "3\n", "db/0002_up.sql": "u\n", "guide/new.md": "n\n", "a.py": "X = 1\n", "b.py": moved})
	pathsOf := func(request PullRequest) (string, PullResult) {
		result, err := m.Pull(t.Context(), request)
		check(t, err)
		var paths []string
		for _, file := range result.Conflicts {
			paths = append(paths, file.Path)
		}
		return strings.Join(paths, " "), result
	}
	paths, first := pathsOf(PullRequest{})
	equal(t, "the commit", first.Commit.String(), tip)
	equal(t, "conflicts", paths, "b.py notes")
	for _, request := range []PullRequest{
		{Keep: Mesh},
		{Keep: Upstream},
		{Version: "v2", Commit: first.Commit, Resolutions: []Resolution{{Path: "notes", Content: []byte("4\n")}}},
	} {
		paths, result := pathsOf(request)
		if paths != "b.py db/0002_mesh.sql guide/new.md" {
			t.Fatalf("%+v: got %+v", request, result)
		}
		equal(t, "reason", result.Conflicts[2].Conflicts[0].Reason, "they added it, and you renamed guide/ to manual/: move it there")
	}
	equal(t, "version", m.head().Version, 2)
}

func TestPullOfABranchFromBeforeTheImport(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	m.person.Git("checkout", "-b", "old", "HEAD^")
	m.person.Commit("old work", files{"b": "1"})
	m.person.Git("checkout", "main")
	m.person.Git("merge", "old")
	m.commitUpstream(nil)
	m.pull(PullRequest{})
	m.holds(files{"a": "1", "b": "1"})
	equal(t, "cuts", len(m.head().Shallow), 1)
}

func TestALongPastIsCutWhereItJoins(t *testing.T) {
	commit := func(n int) gitobj.Hash { return gitobj.Hash{byte(n >> 8), byte(n)} }
	const imported, side, tip = 5000, maxBackfill + 1, 5001
	a := arrivals{commits: []gitobj.Hash{commit(1)}, parents: map[gitobj.Hash][]gitobj.Hash{commit(1): nil}}
	for n := 2; n <= side; n++ {
		a.commits, a.parents[commit(n)] = append(a.commits, commit(n)), []gitobj.Hash{commit(n - 1)}
	}
	a.commits, a.parents[commit(tip)] = append(a.commits, commit(tip)), []gitobj.Hash{commit(imported), commit(side)}
	if got := a.selections()[0]; !slices.Equal(got, []gitobj.Hash{commit(side), commit(tip)}) {
		t.Errorf("got %d commits", len(got))
	}
}

func TestPullPastALargeFile(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	m.person.Write(files{"dump": ""})
	check(t, os.Truncate(m.person.Dir+"/dump", state.MaxFileSize+1))
	m.commitUpstream(nil)
	_, err := m.Pull(t.Context(), PullRequest{})
	refused(t, err, fault.Limit, `"dump"`)

	m.person.Git("rm", "dump")
	m.commitUpstream(files{"a": "2"})
	m.pull(PullRequest{})
	m.land("ours", files{"b": "1"})
	m.commitUpstream(files{"a": "3"})
	m.pull(PullRequest{})
	m.holds(files{"a": "3", "b": "1"})
	m.push()
}

func TestPullIntoAnEmptyCodebase(t *testing.T) {
	m := newTeam(t, nil)
	result, err := m.Pull(t.Context(), PullRequest{})
	check(t, err)
	equal(t, "commits", result.Commits, 0)
	m.commitUpstream(files{"a": "1"})
	m.pull(PullRequest{})
	m.holds(files{"a": "1"})
}

func TestPullOfUnrelatedHistory(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	other := gittest.New(t)
	other.Commit("other", files{"b": "1"})
	_, _, err := m.SetUpstream(t.Context(), Change{URL: other.Dir})
	check(t, err)
	_, err = m.Pull(t.Context(), PullRequest{})
	refused(t, err, fault.Precondition, "shares no history")
	_, err = m.Pull(t.Context(), PullRequest{Branch: "missing"})
	refused(t, err, fault.NotFound, "no branch")
	m.pull(PullRequest{AllowUnrelated: true})
	m.holds(files{"a": "1", "b": "1"})
}

func TestPullsAtOnceLandOnce(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	m.commitUpstream(files{"a": "2"})
	var pulls sync.WaitGroup
	for range 3 {
		pulls.Go(func() {
			if _, err := m.Pull(t.Context(), PullRequest{}); err != nil {
				t.Error(err)
			}
		})
	}
	pulls.Wait()
	equal(t, "version", m.head().Version, 2)
}

func TestPullNamesTheSymbolsThatItWasMergedWithin(t *testing.T) {
	const source = "def f():\n    a = %d\n    g()\n    b = %d\n"
	m := newTeam(t, files{"a.py": fmt.Sprintf(source, 0, 0), ".agentmesh/policy.yaml": "evidence_profile: structural\nsame_symbol: merge\n"})
	m.land("one edit", files{"a.py": fmt.Sprintf(source, 1, 0)})
	m.commitUpstream(files{"a.py": fmt.Sprintf(source, 0, 1)})
	m.pull(PullRequest{})
	commit, err := m.store.Head(m.head()).Object(gitobj.HashFrom(m.head().Commit))
	check(t, err)
	equal(t, "the symbols", fmt.Sprint(rebase.CombinedIn(commit.Data)), "[a.py::f]")
}
