package checkout

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// gitIndex is a repository that follows a slot's checkout, as one commit with no history.
// Commands can only read it. Their own .git borrows its objects, and is made anew for each run.
type gitIndex struct {
	dir    string
	files  map[string]folder.File // what the index holds; nil if that is not known
	commit string
}

func (g *gitIndex) mount() sandbox.Mount {
	return sandbox.Mount{Source: filepath.Join(g.dir, "objects"), Target: "/git-objects"}
}

// show gives the checkout in dir a .git. written lists the files that are new on disk, and objects is where commands see the mount.
func (g *gitIndex) show(dir string, tree *toolchain.Tree, written []string, objects string) error {
	if _, err := exec.LookPath("git"); err != nil { // then no command can ask for it either
		return os.MkdirAll(g.mount().Source, 0o755)
	}
	if err := g.update(dir, tree, written); err != nil {
		g.files = nil
		return err
	}
	index, err := os.ReadFile(filepath.Join(g.dir, "index"))
	if err != nil {
		return err
	}
	return writeFiles(filepath.Join(dir, ".git"), map[string]string{
		"HEAD": "ref: refs/heads/main\n", "refs/heads/main": g.commit + "\n", "index": string(index),
		"config": "[core]\nrepositoryformatversion = 0\n", "objects/info/alternates": objects + "\n",
	})
}

func (g *gitIndex) update(dir string, tree *toolchain.Tree, written []string) error {
	var err error
	git := func(input string, args ...string) string {
		if err != nil {
			return ""
		}
		cmd := exec.Command("git", append([]string{"-c", "core.safecrlf=false", "-c", "core.looseCompression=1"}, args...)...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
		cmd.Env = []string{"GIT_DIR=" + g.dir, "GIT_WORK_TREE=" + dir, "GIT_CONFIG_NOSYSTEM=1",
			"GIT_AUTHOR_NAME=agentmesh", "GIT_COMMITTER_NAME=agentmesh", "EMAIL=gate@localhost"}
		var output, complaint bytes.Buffer
		cmd.Stdout, cmd.Stderr = &output, &complaint
		if err = cmd.Run(); err != nil {
			err = fmt.Errorf("git %s in a gate's checkout: %w: %s", args[0], err, complaint.String())
		}
		return strings.TrimSpace(output.String())
	}
	fresh := g.files == nil
	if fresh {
		written = tree.Paths
		err = errors.Join(folder.RemoveAll(g.dir), writeFiles(g.dir, map[string]string{
			"HEAD": "ref: refs/heads/main\n", "refs/heads/.keep": "", "objects/info/.keep": "", "info/attributes": "* -working-tree-encoding\n",
		}))
		git("", "read-tree", "--empty")
	}
	var entries, added strings.Builder
	for name := range g.files {
		if !tree.Has(name) {
			fmt.Fprintf(&entries, "0 %040d\t%s\x00", 0, name)
		}
	}
	for name, file := range tree.Files {
		if file.Mode.IsDir() && g.files[name] != file {
			fmt.Fprintf(&entries, "160000 %x\t%s\x00", file.Blob, name)
		}
	}
	for _, name := range written {
		if tree.Has(name) && !tree.Files[name].Mode.IsDir() {
			added.WriteString(name + "\x00")
		}
	}
	if entries.Len() > 0 {
		git(entries.String(), "update-index", "-z", "--index-info")
	}
	if g.files = tree.Files; fresh || entries.Len()+added.Len() > 0 {
		git(added.String(), "update-index", "--add", "--replace", "-z", "--stdin")
		g.commit = git("The tree under test", "commit-tree", git("", "write-tree"))
	}
	return err
}
