package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
)

func TestDemoNarratesAndCleansUp(t *testing.T) {
	t.Parallel()
	// Five runs of Go's gates are most of the demo's cost, and it skips them where Go is missing.
	temp, path, gates := t.TempDir(), os.Getenv("PATH"), "affected_tests passed"
	if !*long {
		git, err := exec.LookPath("git")
		path, gates = t.TempDir(), "only the built-in checks"
		check(t, errors.Join(err, os.Symlink(git, filepath.Join(path, "git"))))
	}
	out := run(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "TMPDIR="+temp, "PATH="+path) }, "demo").ok(t)
	wantText(t, out,
		gates,
		"merged automatically with what had landed in price.go",
		"CONFLICT in Discount with bulk",
		"lands v6",
		"has not landed: the gates failed",
		"landed as v9",
		"max(cents/10000*500, cents/5000*300)",
		"(cents + 2) / 5")
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v, %v", left, err)
	}
	for _, match := range regexp.MustCompile(`process (\d+)`).FindAllStringSubmatch(out, -1) {
		if pid, _ := strconv.Atoi(match[1]); syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d is still running", pid)
		}
	}
}
