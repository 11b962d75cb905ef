package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
)

// measureFolders times the commands of a work folder and git's own, in turns. Half of the rounds begin with each.
func (r *rig) measureFolders(b *testing.B) {
	const folders, landings = 6, 20
	node, clone, took := startNode(b, r.origin.Dir), gittest.Clone(b, r.origin.Dir, "--bare"), timings{}
	awaitIndexes(b, node)
	inTurn := func(round int, calls ...func()) {
		calls[round%2]()
		calls[1-round%2]()
	}
	var ours, theirs string
	for round := range folders {
		check(b, os.RemoveAll(ours))
		check(b, os.RemoveAll(theirs))
		ours, theirs = filepath.Join(b.TempDir(), "work"), filepath.Join(b.TempDir(), fmt.Sprint("tree", round))
		inTurn(round,
			func() { took.measure("work", func() { node.run("work", ours, "--intent", "Measure").ok(b) }) },
			func() { took.measure("worktree", func() { clone.Git("worktree", "add", "--quiet", theirs) }) })
	}
	w, worktree := &writer{rig: r, files: r.files}, gittest.At(b, theirs)
	for round := range landings {
		name, content := w.nextEdit()
		writeFiles(b, ours, map[string]string{name: content})
		worktree.Write(map[string]string{name: content})
		inTurn(round,
			func() { took.measure("land", func() { run(b, inDir(ours), "land").ok(b) }) },
			func() {
				took.measure("commit", func() { worktree.Git("commit", "--quiet", "--all", "--message", "Change a function") })
			})
	}
	r.table.slowerAtMost("work p50, against git worktree add", took.percentile("work", 50), took.percentile("worktree", 50), 1.2)
	r.table.slowerAtMost("land of one file p50, against git commit -a", took.percentile("land", 50), took.percentile("commit", 50), 3)
}
