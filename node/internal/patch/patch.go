// Package patch has the system's git describe a change, so that it reads, and
// applies, exactly like one of git's own.
package patch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
)

// Git's modes for what is not an ordinary file.
const (
	modeExecutable = 0o100755
	modeSymlink    = 0o120000
)

// File is a path with its git mode and content.
type File struct {
	Path    string
	Mode    uint32
	Content []byte
}

// Write prints the patch from one set of files to another, with renames found.
func Write(ctx context.Context, out io.Writer, before, after []File) error {
	dir, err := os.MkdirTemp("", "agentmesh-patch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := errors.Join(lay(root, "a", before), lay(root, "b", after)); err != nil {
		return err
	}
	var stderr bytes.Buffer
	git := exec.CommandContext(ctx, "git", "-c", "core.quotePath=false", "diff", "--no-index", "--no-prefix", "--no-color",
		"--no-ext-diff", "--no-textconv", "--find-renames", "a", "b")
	git.Dir, git.Stderr = dir, &stderr
	// The user's settings must not change the format, nor convert line ends.
	git.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CEILING_DIRECTORIES=" + path.Dir(dir)}
	text, err := git.Output()
	// Exit code 1 says that there are differences.
	if err != nil && git.ProcessState.ExitCode() != 1 {
		return fmt.Errorf("git diff failed; is git installed? %w: %s", err, stderr.Bytes())
	}
	_, err = out.Write(withoutFolders(text))
	return err
}

func lay(root *os.Root, side string, files []File) error {
	err := root.Mkdir(side, 0o700)
	for _, file := range files {
		name, permissions := path.Join(side, file.Path), fs.FileMode(0o600)
		if err = errors.Join(err, root.MkdirAll(path.Dir(name), 0o700)); err != nil {
			return err
		}
		if file.Mode == modeExecutable {
			permissions = 0o700
		}
		if file.Mode == modeSymlink {
			err = root.Symlink(string(file.Content), name)
		} else {
			err = root.WriteFile(name, file.Content, permissions)
		}
	}
	return err
}

// withoutFolders mends the header lines in which the folders a and b do not pass
// for git's prefixes. No line of content looks like these: each has a marker first.
func withoutFolders(text []byte) []byte {
	var mended []byte
	for line := range bytes.Lines(text) {
		for _, fix := range [][2]string{
			{"rename from a/", "rename from "}, {"rename to b/", "rename to "},
			{`rename from "a/`, `rename from "`}, {`rename to "b/`, `rename to "`},
			{"diff --git b/", "diff --git a/"}, {`diff --git "b/`, `diff --git "a/`},
		} {
			if rest, ok := bytes.CutPrefix(line, []byte(fix[0])); ok {
				line = append([]byte(fix[1]), rest...)
			}
		}
		// A deleted file's header names the same path in a twice.
		if names, ok := bytes.CutPrefix(bytes.TrimSuffix(line, []byte("\n")), []byte("diff --git ")); ok {
			if half := len(names) / 2; len(names)%2 == 1 && bytes.Equal(names[:half], names[half+1:]) {
				line = fmt.Appendf(nil, "diff --git %s %s\n", names[:half], bytes.Replace(names[:half], []byte("a/"), []byte("b/"), 1))
			}
		}
		mended = append(mended, line...)
	}
	return mended
}
