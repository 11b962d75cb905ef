package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"
)

func mergeFile(t *testing.T, base, ours, theirs string, flags ...string) result {
	t.Helper()
	dir := writeProject(t, map[string]string{"base": base, "ours": ours, "theirs": theirs})
	args := append([]string{"merge-file"}, flags...)
	return run(t, nil, append(args, filepath.Join(dir, "base"), filepath.Join(dir, "ours"), filepath.Join(dir, "theirs"))...)
}

func TestMergeFile(t *testing.T) {
	t.Parallel()
	ours, theirs := replaced(t, nodetest.PlanSource, "2", "4"), replaced(t, nodetest.PlanSource, "16", "64")
	if got := mergeFile(t, nodetest.PlanSource, ours, theirs, "--path", "plan.go").ok(t); got != replaced(t, ours, "16", "64") {
		t.Errorf("merged:\n%s", got)
	}
	mergeFile(t, nodetest.PlanSource, ours, theirs, "--strict", "--path", "plan.go").fails(t, 1, "<<<<<<< ours\n\tworkers := 4\n", "conflict in plan.go: Plan")
	mergeFile(t, "", ours, theirs, "--path", "plan.go").fails(t, 1, "both sides added the file")
	if r := mergeFile(t, "\x00a", "\x00b", "\x00c", "--path", "logo.png"); r.code != 1 || r.stdout != "\x00b" || !strings.Contains(r.stderr, "binary") {
		t.Errorf("a binary file gave %+v", r)
	}
	run(t, nil, "merge-file", "--path", "a.go", "missing", "b", "c").fails(t, 2, "missing")
	run(t, nil, "merge-file", "a.go").fails(t, 2, "BASE OURS THEIRS")
}

func TestMergeFileEndsOnInterrupt(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "merge-file", "/dev/stdin", "ours", "theirs")
	input, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = input.Write(make([]byte, 1<<20)) // more than a pipe holds, so the command is reading
	check(t, err)
	check(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "interrupt") {
		t.Errorf("the command ended with %v", err)
	}
}

func TestMergeFileAsGitsDriver(t *testing.T) {
	t.Parallel()
	const name = "it's a plan.go"
	repo := gittest.New(t)
	repo.Git("config", "merge.agentmesh.driver", "'"+binary+"' merge-file --path %P --output %A %O %A %B")
	repo.Commit("Plan", map[string]string{".gitattributes": "*.go merge=agentmesh\n", name: nodetest.PlanSource})
	for branch, workers := range map[string]string{"four": "4", "eight": "8"} {
		repo.Git("checkout", "-b", branch)
		repo.Commit("Add workers", map[string]string{name: replaced(t, nodetest.PlanSource, "2", workers)})
		repo.Git("checkout", "-")
	}
	repo.Commit("Batch more", map[string]string{name: replaced(t, nodetest.PlanSource, "16", "64")})
	repo.Git("merge", "--no-edit", "four")
	wantText(t, repo.Git("show", "HEAD:"+name), "workers := 4\n\tbatch := 64\n")

	if out, err := repo.Try("merge", "--no-edit", "eight"); err == nil {
		t.Errorf("git took a conflict for a merge: %s", out)
	}
	left, err := os.ReadFile(filepath.Join(repo.Dir, name))
	check(t, err)
	wantText(t, string(left), "<<<<<<< ours\n\tworkers := 4\n", "=======\n\tworkers := 8\n")
}
