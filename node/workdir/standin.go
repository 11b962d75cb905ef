package workdir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A follower runs with the rights of whoever made the folder, and the agent there may be in a container or a
// sandbox. So git must not obey the folder's own settings and hooks, which can name programs. It gets a
// stand-in for .git, with the same history and index. That also keeps what git writes out of the folder.

// These settings say only how files are read.
const copiedSettings = `^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|trustctime|checkstat)|extensions\.refstorage)$`

// standInSettings also overrule the user's own, whose hooks may be a path in the folder.
const standInSettings = "[core]\nfsmonitor = false\nhooksPath = " + os.DevNull + "\nuntrackedCache = false\nsplitIndex = false\n"

var plainValue = regexp.MustCompile(`^\w*$`)

// settingsCopy is the harmless part of a folder's settings, as of one stamp.
type settingsCopy struct {
	of   stamp
	text string
}

func (c *settingsCopy) refresh(ctx context.Context, file string) error {
	now := stampOf(file)
	if c.text != "" && now == c.of {
		return nil
	}
	// Away from the folder, git reads that one file and follows none of its includes.
	out, err := repo{dir: "/"}.feed(ctx, "", "config", "--file", file, "--no-includes", "-z", "--get-regexp", copiedSettings)
	if err != nil {
		return err
	}
	c.of, c.text = now, standInSettings
	for _, setting := range records(out) {
		key, value, hasValue := strings.Cut(setting, "\n")
		if section, variable, _ := strings.Cut(key, "."); !hasValue {
			c.text += fmt.Sprintf("[%s]\n%s\n", section, variable)
		} else if plainValue.MatchString(value) {
			c.text += fmt.Sprintf("[%s]\n%s = %s\n", section, variable, value)
		}
	}
	return nil
}

// standIn returns a repository whose gitDir the caller must remove.
func (c *settingsCopy) standIn(ctx context.Context, dir string) (repo, error) {
	theirs := repoAt(dir).gitDir
	if err := c.refresh(ctx, filepath.Join(theirs, "config")); err != nil {
		return repo{}, err
	}
	head, headErr := os.ReadFile(filepath.Join(theirs, "HEAD"))
	entries, listErr := os.ReadDir(theirs)
	if err := errors.Join(headErr, listErr); err != nil {
		return repo{}, err
	}
	own, err := os.MkdirTemp("", "agentmesh-follow-")
	if err != nil {
		return repo{}, err
	}
	write := func(name, text string) error { return os.WriteFile(filepath.Join(own, name), []byte(text), 0o600) }
	err = errors.Join(
		os.MkdirAll(filepath.Join(own, "objects", "info"), 0o700),
		write("objects/info/alternates", filepath.Join(theirs, "objects")+"\n"),
		write("HEAD", string(head)),
		write("config", c.text))
	for _, entry := range entries {
		switch kind, _, _ := strings.Cut(entry.Name(), "."); kind {
		case "index", "sharedindex", "refs", "packed-refs", "reftable", "logs", "info", "shallow":
			err = errors.Join(err, os.Symlink(filepath.Join(theirs, entry.Name()), filepath.Join(own, entry.Name())))
		}
	}
	if err != nil {
		return repo{}, errors.Join(err, os.RemoveAll(own))
	}
	return repo{dir: dir, gitDir: own, isStandIn: true}, nil
}

// passOverSubmodules keeps `git add` from starting a git in each, which would obey the settings there.
func (r repo) passOverSubmodules(ctx context.Context) error {
	out, err := r.feed(ctx, "", "ls-files", "-z", "--stage")
	var submodules []name
	for _, record := range records(out) {
		if _, path, _ := strings.Cut(record, "\t"); strings.HasPrefix(record, "160000 ") {
			submodules = append(submodules, name(path))
		}
	}
	if err == nil && len(submodules) > 0 {
		_, err = r.feed(ctx, listed(submodules), "update-index", "--skip-worktree", "-z", "--stdin")
	}
	return err
}
