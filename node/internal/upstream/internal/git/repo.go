// Package git runs the system's git, so that the user's SSH keys, credential
// helpers and proxies work, and .gitignore means what it means to git.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// Repo says where and how git runs.
type Repo struct {
	// Dir is the working folder, from which git finds the repository.
	Dir string
	// Options go before git's subcommand.
	Options []string
	// Env is added to the node's environment.
	Env []string
	// WorkDir, if set, takes the place of Dir as the working folder. Options must then name the repository.
	WorkDir string

	settingsAdded []Setting
}

// Init makes a bare repository of the node's own, or opens the one in dir.
func Init(ctx context.Context, dir string) (Repo, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Repo{}, err
	}
	_, err := Repo{Dir: dir}.Run(ctx, "init", "--quiet", "--bare", "--template=", "--object-format=sha1", "--initial-branch=main", ".")
	// The user's hooks are for the user's repositories, and a collection that
	// git starts by itself would outlive the command.
	options := []string{"--git-dir=" + dir, "-c", "core.hooksPath=" + os.DevNull, "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	// A transfer that has stalled for two minutes is given up.
	options = append(options, "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120")
	return Repo{Dir: dir, Options: options}, err
}

// With returns the repository with further options.
func (r Repo) With(options ...string) Repo {
	r.Options = slices.Concat(r.Options, options)
	return r
}

// WithEnv returns the repository with further environment variables.
func (r Repo) WithEnv(env ...string) Repo {
	r.Env = slices.Concat(r.Env, env)
	return r
}

// Error is a run of git that failed.
type Error struct {
	Command  string
	ExitCode int
	Stderr   string
}

func (e *Error) Error() string { return fmt.Sprintf("git %s: %s", e.Command, e.Stderr) }

// Exited reports whether err is git ending with that exit code.
func Exited(err error, code int) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.ExitCode == code
}

// Said reports whether err is git failing with that text in its message.
func Said(err error, text string) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && strings.Contains(failure.Stderr, text)
}

// Run returns what git prints, without the last newline.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	return r.Feed(ctx, "", args...)
}

// Feed is Run with text on git's standard input.
func (r Repo) Feed(ctx context.Context, input string, args ...string) (string, error) {
	var output strings.Builder
	_, err := r.Stream(ctx, strings.NewReader(input), &output, args...)
	return strings.TrimSuffix(output.String(), "\n"), err
}

// Stream runs git between a reader and a writer, and returns its warnings.
func (r Repo) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) (string, error) {
	var stderr tail
	cmd := exec.CommandContext(ctx, "git", slices.Concat(r.Options, args)...)
	cmd.Dir, cmd.Env = cmp.Or(r.WorkDir, r.Dir), slices.Concat(environment(), r.settingsEnv(), r.Env)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	// In a session of its own, ssh has no terminal to wait on for a password,
	// and git's children can be ended with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second

	err := runInto(ctx, cmd, stdout)
	message := strings.ToValidUTF8(string(bytes.TrimSpace(stderr)), "?")
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // a shared ssh connection may keep the pipes open
		return message, nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return "", fault.New(fault.Precondition, "git is not on the node's PATH: install git 2.32 or later, and start the node again")
	case exited:
		return "", &Error{Command: args[0], ExitCode: exit.ExitCode(), Stderr: message}
	}
	return "", fmt.Errorf("git %s: %w", args[0], err)
}

// runInto copies the output itself, since WaitDelay would cut a slow reader short.
func runInto(ctx context.Context, cmd *exec.Cmd, stdout io.Writer) error {
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()
	_, copyErr := io.Copy(stdout, output)
	_ = output.Close() // ends a git that nobody reads any more
	if err := cmd.Wait(); copyErr == nil {
		return err
	}
	return copyErr
}

// redirections would point git at another repository. A node started from a
// git hook inherits them.
var redirections = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_SHALLOW_FILE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_GRAFT_FILE", "GIT_QUARANTINE_PATH", "GIT_PROTOCOL",
}

func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(redirections, name)
	})
	return append(env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0")
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}

// Split cuts output at a separator, and drops empty pieces.
func Split(output string, separator rune) []string {
	return slices.DeleteFunc(strings.Split(output, string(separator)), func(piece string) bool { return piece == "" })
}
