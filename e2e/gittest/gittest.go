// Package gittest makes real git repositories for tests.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Repo is a folder that git runs in, with none of the user's settings.
type Repo struct {
	t   testing.TB
	Dir string
}

// At returns a folder, which need not be a repository.
func At(t testing.TB, dir string) Repo { return Repo{t, dir} }

// New makes an empty repository on the branch main. The options go to git init.
func New(t testing.TB, options ...string) Repo {
	t.Helper()
	r := At(t, t.TempDir())
	r.Git(append([]string{"init", "--quiet", "--initial-branch=main"}, options...)...)
	return r
}

// Clone clones a path or URL. The options go to git clone.
func Clone(t testing.TB, source string, options ...string) Repo {
	t.Helper()
	r := At(t, t.TempDir())
	r.Git(append(append([]string{"clone", "--quiet"}, options...), source, ".")...)
	return r
}

// Try runs git, and returns all that it printed.
func (r Repo) Try(args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir = r.Dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// Git is Try for a command that must succeed.
func (r Repo) Git(args ...string) string {
	r.t.Helper()
	output, err := r.Try(args...)
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// Write writes files, and the folders above them.
func (r Repo) Write(files map[string]string) {
	r.t.Helper()
	for path, content := range files {
		name := filepath.Join(r.Dir, path)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			r.t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			r.t.Fatal(err)
		}
	}
}

// Commit writes files, commits every change, and returns the commit's hash.
func (r Repo) Commit(message string, files map[string]string) string {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message", message)
	return r.Git("rev-parse", "HEAD")
}
