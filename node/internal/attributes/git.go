package attributes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// patience bounds a run of git, which some patterns keep busy without end.
const patience = 30 * time.Second

// askGit runs git check-attr in a scratch repository that holds nothing but the attribute files.
func askGit(files gitobj.Files, sources map[string]gitobj.Hash, paths iter.Seq[string]) (map[string]Values, error) {
	dir, err := os.MkdirTemp("", "agentmesh-attributes-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := layOut(dir, files, sources); err != nil {
		return nil, err
	}
	var input, stderr bytes.Buffer
	for name := range paths {
		input.WriteString(name + "\x00")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", "check-attr", "--all", "--stdin", "-z")
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, &input, &stderr
	// Every node must give the same answer, whatever its user has set.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_FLUSH=0"}
	output, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fault.New(fault.Precondition, "this codebase has a .gitattributes, and git is not on the node's PATH: install git, and start the node again")
	case ctx.Err() != nil:
		return nil, fault.New(fault.Limit, "git could not match .gitattributes against these paths in %v: simplify its patterns", patience)
	case err != nil:
		return nil, fmt.Errorf("git check-attr: %w: %.500s", err, &stderr)
	}
	answers := map[string]Values{}
	// Each answer is a path, an attribute and its value. What follows the last is empty.
	for fields := range slices.Chunk(strings.Split(string(output), "\x00"), 3) {
		if len(fields) < 3 {
			break
		}
		if answers[fields[0]] == nil {
			answers[fields[0]] = Values{}
		}
		answers[fields[0]][strings.Clone(fields[1])] = strings.Clone(fields[2])
	}
	return answers, nil
}

func layOut(dir string, files gitobj.Files, sources map[string]gitobj.Hash) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// This is the least that git takes for a repository, and saves a run of git init.
	err = errors.Join(root.MkdirAll(".git/objects", 0o700), root.Mkdir(".git/refs", 0o700), root.WriteFile(".git/HEAD", []byte("ref: refs/heads/main\n"), 0o600))
	if err != nil {
		return err
	}
	for name, hash := range sources {
		text, err := files.Blob(hash)
		if err != nil {
			return err
		}
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, text, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
