package node_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/workdir"
)

// follow runs the git command that a refused landing advises, the one that starts so.
func (f folder) follow(start string) {
	f.t.Helper()
	_, err := f.tryLand(f.t.Context(), workdir.Landing{})
	if _, refused := errors.AsType[*workdir.Refused](err); !refused {
		f.t.Fatalf("land gave %v", err)
	}
	f.Git(strings.Fields(nodetest.Captured(f.t, "`git ("+start+"[^`]*)`", err.Error()))...)
}

func TestAStackedBranchLandsItsFirstCommitOnce(t *testing.T) {
	t.Parallel()
	for _, syncFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("sync first: ", syncFirst), func(t *testing.T) {
			n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource})
			f, other := n.folder(t, "author"), n.Agent("other")
			f.Commit("Part 1", map[string]string{"price.go": priceSource + "\nfunc One() int { return 1 }\n"})
			f.Git("checkout", "--quiet", "-b", "part2")
			f.Commit("Part 2", map[string]string{"two.txt": "two\n"})
			f.Git("checkout", "--quiet", "work")
			if syncFirst {
				other.Replace("price.go", "cents / 5", "cents / 4")
				other.MustLand()
				f.sync()
			}
			f.land()
			renamer := n.Agent("renamer")
			renamer.Replace("price.go", "func One", "func Uno")
			renamer.MustLand()

			f.Git("checkout", "--quiet", "part2")
			f.follow("rebase")
			f.land()
			if head := n.atHead("price.go") + n.atHead("two.txt"); strings.Contains(head, "One") || !strings.HasSuffix(head, "Uno() int { return 1 }\ntwo\n") {
				t.Errorf("the head has:\n%s", head)
			}
			wantSame(t, "the subject", f.Git("log", "-1", "--format=%s"), "Part 2")
		})
	}
}

func TestRewritingWhatHasLandedLosesNoEdit(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural})
	f := n.folder(t, "author")
	f.Write(map[string]string{"a.txt": "a\n", "b.txt": "b\n", "c.txt": "c\n"})
	f.land()

	f.Git("rm", "--quiet", "a.txt")
	f.write("b.txt", "b\nmore\n")
	f.Git("commit", "--all", "--amend", "--no-edit")
	f.land()
	wantSame(t, "the head", n.headPaths()+" "+n.atHead("b.txt"), policyPath+" b.txt c.txt b\nmore\n")
	if message := f.Git("log", "-1", "--format=%B"); strings.Count(message, "Changeset:") != 1 {
		t.Errorf("the message is:\n%s", message)
	}

	f.Git("reset", "--soft", "HEAD~2")
	f.Git("rm", "--quiet", "--force", "b.txt")
	f.follow("reset")
	f.land()
	wantSame(t, "the head", n.headPaths(), policyPath+" c.txt")

	f.Git("reset", "--hard", "HEAD~1")
	f.write("d.txt", "d\n")
	f.follow("rebase")
	f.land()
	wantSame(t, "the head", n.headPaths(), policyPath+" c.txt d.txt")
	f.wantStatus()
}

func TestAStashKeepsItsMessageAndItsConflictCanBeDiscarded(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "notes.txt": "one\n", "price.go": priceSource})
	f, other := n.folder(t, "author"), n.Agent("other")
	f.Commit("A careful message", map[string]string{"notes.txt": "two\n"})
	other.Replace("price.go", "cents / 5", "cents / 4")
	other.MustLand()
	f.sync()
	f.Git("stash")
	f.land()
	f.Git("stash", "pop")
	f.land()
	wantSame(t, "the subject", f.Git("log", "-1", "--format=%s"), "A careful message")

	f.edit("price.go", "cents / 4", "cents / 3")
	f.Git("stash")
	other.Replace("price.go", "cents / 4", "cents / 2")
	other.MustLand()
	f.sync()
	if exec.Command("git", "-C", f.Dir, "stash", "pop").Run() == nil {
		t.Fatal("the stash has no conflict")
	}
	wantText(t, f.look().Obstacle, "a conflict of its own")
	f.open(func(opened *workdir.Folder) {
		_, _, err := opened.Discard(t.Context(), n.Client)
		check(t, err)
	})
	f.wantStatus()
}

func TestANewFileLandsBesideOnesThatWereIgnored(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, ".gitignore": "build/\n# end\n"})
	f, other := n.folder(t, "author"), n.Agent("other")
	f.write("build/out", "made\n")
	other.Replace(".gitignore", "build/\n", "")
	other.MustLand()
	wantText(t, fmt.Sprint(f.sync().KeptOut), "build/out")
	f.Write(map[string]string{"build/new.go": "package build\n", ".git-credentials": "x", "#new.go#": "x"})
	f.land()
	wantSame(t, "the head", n.headPaths(), policyPath+" .gitignore build/new.go")
}
