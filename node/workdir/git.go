package workdir

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// repo runs git in a work folder, with the user's own settings.
type repo struct {
	// With no gitDir, git looks for the repository around dir.
	dir, gitDir string
	// index, if set, stands in for the user's.
	index string
	// isStandIn says that gitDir is not the folder's own, whose settings must not take effect.
	isStandIn bool
}

func repoAt(dir string) repo { return repo{dir: dir, gitDir: filepath.Join(dir, ".git")} }

func (r repo) withIndex(index string) repo {
	r.index = index
	return r
}

func (r repo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.dir
	cmd.Env = withoutRepository(os.Environ())
	// A node does not have the content behind an LFS pointer.
	cmd.Env = append(cmd.Env, "GIT_LFS_SKIP_SMUDGE=1", "LC_ALL=C")
	// check-ignore takes only plain paths, and refuses to be told so.
	if args[0] != "check-ignore" {
		cmd.Env = append(cmd.Env, "GIT_LITERAL_PATHSPECS=1")
	}
	if r.gitDir != "" {
		cmd.Env = append(cmd.Env, "GIT_DIR="+r.gitDir, "GIT_WORK_TREE="+r.dir)
	}
	if r.index != "" {
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+r.index)
	}
	return cmd
}

// withoutRepository drops the variables by which a hook or a wrapper may have pointed git at another repository.
func withoutRepository(env []string) []string {
	return slices.DeleteFunc(env, func(setting string) bool {
		return strings.HasPrefix(setting, "GIT_") && !strings.HasPrefix(setting, "GIT_CONFIG")
	})
}

// stream returns what git has warned of.
func (r repo) stream(ctx context.Context, in io.Reader, out io.Writer, args ...string) (warnings string, err error) {
	var stderr bytes.Buffer
	cmd := r.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &stderr
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("a work folder is a git checkout, and git is not installed: install it")
	case err != nil:
		return "", fmt.Errorf("git %s: %w: %.2000s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stderr.String(), nil
}

// feed runs git on an input, and returns its output.
func (r repo) feed(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	_, err := r.stream(ctx, strings.NewReader(input), &out, args...)
	return out.String(), err
}

// run returns git's output without its last newline.
func (r repo) run(ctx context.Context, args ...string) (string, error) {
	out, err := r.feed(ctx, "", args...)
	return strings.TrimSuffix(out, "\n"), err
}

// exitCode is that of the git which an error came from, or -1.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

// records splits the output of -z.
func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// listed is the input of -z --stdin.
func listed(names []name) string {
	var list strings.Builder
	for _, n := range names {
		list.WriteString(string(n) + "\x00")
	}
	return list.String()
}

// names runs a command that lists paths with -z.
func (r repo) names(ctx context.Context, args ...string) (names []name, err error) {
	out, err := r.feed(ctx, "", args...)
	for _, path := range records(out) {
		names = append(names, name(path))
	}
	return names, err
}

// emptyTree is git's id of the tree with no files.
const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// diff lists the paths at which two trees or commits differ.
func (r repo) diff(ctx context.Context, from, to string) (changes, error) {
	out, err := r.feed(ctx, "", "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to)
	if err != nil {
		return nil, err
	}
	found := changes{}
	for pair := range slices.Chunk(records(out), 2) {
		fields := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		if len(pair) != 2 || len(fields) != 5 {
			return nil, fmt.Errorf("git diff-tree printed %.200q", pair)
		}
		found[name(pair[1])] = change{from: parseEntry(fields[0], fields[2]), to: parseEntry(fields[1], fields[3])}
	}
	return found, nil
}

func parseEntry(mode, hash string) entry {
	number, _ := strconv.ParseUint(mode, 8, 32) // git prints zeros for no file
	if number == 0 {
		return entry{}
	}
	return entry{uint32(number), hash}
}

// setEntries changes the index alone. Removals go first, so that a file can take a folder's place.
func (r repo) setEntries(ctx context.Context, entries byName[entry]) error {
	if len(entries) == 0 {
		return nil
	}
	var removed, set strings.Builder
	for _, n := range entries.names() {
		if e := entries[n]; e.exists() {
			fmt.Fprintf(&set, "%o %s\t%s\x00", e.Mode, e.Hash, n)
		} else {
			fmt.Fprintf(&removed, "0 %040d\t%s\x00", 0, n)
		}
	}
	_, err := r.feed(ctx, removed.String()+set.String(), "update-index", "-z", "--index-info")
	return err
}

// storeBlob adds content to the repository as it is.
func (r repo) storeBlob(ctx context.Context, content []byte) (string, error) {
	out, err := r.feed(ctx, string(content), "hash-object", "-w", "--no-filters", "--stdin")
	return strings.TrimSpace(out), err
}

// eachBlob reads the files that have content, one at a time.
func (r repo) eachBlob(ctx context.Context, files byName[entry], each func(n name, content []byte) error) error {
	names := slices.DeleteFunc(files.names(), func(n name) bool { return !files[n].isFile() })
	if len(names) == 0 {
		return nil
	}
	var hashes strings.Builder
	for _, n := range names {
		hashes.WriteString(files[n].Hash + "\n")
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		_, err := r.stream(ctx, strings.NewReader(hashes.String()), writer, "cat-file", "--batch", "--buffer")
		writer.CloseWithError(err)
	}()
	blobs := bufio.NewReader(reader)
	for _, n := range names {
		var size int
		if _, err := fmt.Fscanf(blobs, "%s blob %d\n", new(string), &size); err != nil {
			return fmt.Errorf("git cannot read %q: %w", n, err)
		}
		if size > maxFileSize {
			return fmt.Errorf("%q is over the limit of 50 MiB for one file: take it out with `git rm --cached`", n)
		}
		content := make([]byte, size+1)
		if _, err := io.ReadFull(blobs, content); err != nil {
			return fmt.Errorf("git cannot read %q: %w", n, err)
		}
		if err := each(n, content[:size]); err != nil {
			return err
		}
	}
	return nil
}

// copyIndex keeps the time too: git reads a file again if it is as new as the index.
func copyIndex(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, statErr := source.Stat()
	content, readErr := io.ReadAll(source)
	if err := errors.Join(statErr, readErr); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, content, 0o666), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func (r repo) ownIndex() string { return filepath.Join(r.gitDir, "index") }

// foldsCase reports a file system on which two spellings name one file.
func (r repo) foldsCase() bool { return exists(filepath.Join(r.gitDir, "CONFIG")) }
