package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Info describes an object without its content.
type Info struct {
	Hash gitobj.Hash
	Type gitobj.ObjectType
	Size int64
}

// File is a file, symlink or submodule of a tree.
type File struct {
	Path string
	gitobj.Entry
	Size int64
}

// ParseHash reads a hash as git prints it.
func ParseHash(text string) (gitobj.Hash, error) {
	var h gitobj.Hash
	err := h.UnmarshalText([]byte(text))
	return h, err
}

// Hash runs a command that prints one hash.
func (r Repo) Hash(ctx context.Context, args ...string) (gitobj.Hash, error) {
	output, err := r.Run(ctx, args...)
	if err != nil {
		return gitobj.Hash{}, err
	}
	return ParseHash(output)
}

// Hashes runs a command that prints a hash on each line.
func (r Repo) Hashes(ctx context.Context, input string, args ...string) ([]gitobj.Hash, error) {
	output, err := r.Feed(ctx, input, args...)
	if err != nil {
		return nil, err
	}
	return ParseHashes(output)
}

// ParseHashes reads hashes with white space between them.
func ParseHashes(text string) (hashes []gitobj.Hash, err error) {
	words := strings.Fields(text)
	hashes = make([]gitobj.Hash, len(words))
	for i, word := range words {
		if hashes[i], err = ParseHash(word); err != nil {
			return nil, err
		}
	}
	return hashes, nil
}

// Lookup resolves a name, and reports whether the repository has it.
func (r Repo) Lookup(ctx context.Context, name string) (gitobj.Hash, bool, error) {
	h, err := r.Hash(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}")
	if Exited(err, 1) {
		return gitobj.Hash{}, false, nil
	}
	return h, err == nil, err
}

// IsAncestor reports whether a commit is in the history of tip, or is tip.
func (r Repo) IsAncestor(ctx context.Context, commit, tip gitobj.Hash) (bool, error) {
	_, err := r.Run(ctx, "merge-base", "--is-ancestor", commit.String(), tip.String())
	if Exited(err, 1) {
		return false, nil
	}
	return err == nil, err
}

// Lines spells hashes one on a line, each between a prefix and a suffix.
func Lines(prefix string, hashes []gitobj.Hash, suffix string) string {
	var text strings.Builder
	for _, h := range hashes {
		text.WriteString(prefix + h.String() + suffix + "\n")
	}
	return text.String()
}

// Files lists all that a commit's tree holds, apart from its folders.
func (r Repo) Files(ctx context.Context, commit gitobj.Hash) ([]File, error) {
	output, err := r.Run(ctx, "ls-tree", "-r", "-l", "-z", "--full-tree", commit.String())
	if err != nil {
		return nil, err
	}
	var files []File
	for _, line := range Split(output, 0) {
		header, path, _ := strings.Cut(line, "\t")
		fields := strings.Fields(header)
		if len(fields) != 4 {
			return nil, fmt.Errorf("git ls-tree printed %q", line)
		}
		file := File{Path: path}
		if file.Entry, err = ParseEntry(fields[0], fields[2]); err != nil {
			return nil, err
		}
		if file.HasBlob() {
			if file.Size, err = strconv.ParseInt(fields[3], 10, 64); err != nil {
				return nil, fmt.Errorf("the repository lacks the content of %q: check it with `git fsck`", path)
			}
		}
		files = append(files, file)
	}
	return files, nil
}

// ParseEntry reads a mode and a hash as git prints them.
func ParseEntry(mode, hash string) (gitobj.Entry, error) {
	bits, err := strconv.ParseUint(mode, 8, 32)
	if err != nil {
		return gitobj.Entry{}, err
	}
	h, err := ParseHash(hash)
	return gitobj.Entry{Mode: gitobj.Mode(bits), Hash: h}, err
}

// Describe gives the type and size of each object.
func (r Repo) Describe(ctx context.Context, hashes []gitobj.Hash) ([]Info, error) {
	output, err := r.Feed(ctx, Lines("", hashes, ""), "cat-file", "--batch-check", "--buffer")
	if err != nil {
		return nil, err
	}
	infos := make([]Info, 0, len(hashes))
	for _, line := range Split(output, '\n') {
		info, err := parseInfo(line)
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func parseInfo(line string) (Info, error) {
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return Info{}, fmt.Errorf("the repository lacks an object (%s): check it with `git fsck`", strings.TrimSpace(line))
	}
	h, err := ParseHash(fields[0])
	if err != nil {
		return Info{}, err
	}
	kind, err := plumbing.ParseObjectType(fields[1])
	if err != nil {
		return Info{}, err
	}
	size, err := strconv.ParseInt(fields[2], 10, 64)
	return Info{h, gitobj.ObjectType(kind), size}, err
}

// Read visits objects in order, one in memory at a time. The visitor may keep
// the content. The caller has checked the sizes.
func (r Repo) Read(ctx context.Context, hashes []gitobj.Hash, visit func(gitobj.Hash, gitobj.Object) error) error {
	ctx, cancel := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, err := r.Stream(ctx, strings.NewReader(Lines("", hashes, "")), writer, "cat-file", "--batch", "--buffer")
		writer.CloseWithError(err)
	}()
	defer func() {
		cancel()
		reader.Close()
		<-ended
	}()

	output := bufio.NewReaderSize(reader, 256<<10)
	for _, h := range hashes {
		o, err := readObject(output, h, math.MaxInt64)
		if err == nil {
			err = visit(h, o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
