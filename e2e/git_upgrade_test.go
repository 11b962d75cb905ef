package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
)

func TestTheFirstReleasesVersionsGoOnBeingPushed(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader(filepath.Join(fixtureDir, "first.zip"))
	check(t, err)
	defer archive.Close()
	root, dir := t.TempDir(), filepath.Join(t.TempDir(), "data")
	check(t, os.CopyFS(root, archive))
	run(t, nil, "restore", filepath.Join(root, fixtureBackup), "--data", dir).ok(t)
	p := startIn(t, dir)

	// That release pushed each version as it was.
	origin, clone := gittest.New(t, "--bare"), gittest.Clone(t, p.gitURL("example/shop"))
	clone.Git("push", origin.Dir, "HEAD^:refs/heads/main", "HEAD:refs/heads/agentmesh/work")
	old := clone.Git("rev-parse", "HEAD")
	wantSame(t, "the old author", clone.Git("log", "-1", "--format=%ae"), "winner@dkod.dev")
	eventually(t, "the cluster version has risen", func() bool {
		return p.run("upstream", origin.Dir, "--author", "Team <team@example.com>").code == 0
	})
	a := p.agentOn(t, "shop", "later")
	a.write("later.txt", "1\n")
	a.land()

	p.run("push").ok(t)
	wantSame(t, "the branch of the earlier push", origin.Git("log", "--format=%H %ae", "main..agentmesh/work"),
		p.status().Codebases[0].Commit+" team@example.com\n"+old+" winner@dkod.dev")
	p.run("push", "--branch", "new").ok(t)
	wantSame(t, "a new branch", origin.Git("log", "--format=%ae %(trailers:key=Agent,separator=%x2C)", "main..new"),
		"team@example.com Agent: later\nteam@example.com Agent: winner")
	p.run("push", "--branch", "new", "--squash", "--title", "Both").ok(t)
	wantSame(t, "a squash", origin.Git("log", "--format=%s %T", "main..new"), "Both "+origin.Git("rev-parse", "agentmesh/work^{tree}"))
}
