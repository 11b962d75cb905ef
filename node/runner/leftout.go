package runner

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/workdir"
)

const (
	// leftOutLine starts the lines, before a patch, that name the files which it lacks.
	leftOutLine = "Left out: "
	// setUpMark is newer than all that the folder's first set-up has made.
	setUpMark = ".git/agentmesh-set-up"
	// maxNamed is more files than a prompt has room for.
	maxNamed = 1000
)

var (
	// installed paths are nobody's work. Nor are built ones, if git ignores them.
	installed = regexp.MustCompile(`(^|/)(node_modules|\.venv|__pycache__|\.(pytest|mypy|ruff)_cache)/`)
	built     = regexp.MustCompile(`(^|/)(vendor|venv|target|build|_build|dist|out|obj|coverage|htmlcov|[^/]+\.egg-info|\.(cache|gradle|next|nuxt|turbo|tox|nox|hypothesis|yarn|nyc_output))/` +
		`|\.(pyc|o|a|so|class|test|out|log|coverage|tsbuildinfo|eslintcache)$`)
)

// git runs in a step's folder, and so in the sandbox.
func git(ctx context.Context, args ...string) ([]byte, error) {
	return exec.CommandContext(ctx, "git", args...).Output()
}

// worthKeeping returns those of the files that a landing leaves out which may be work.
func worthKeeping(leftOut []workdir.Note) []workdir.Note {
	return slices.DeleteFunc(slices.Clone(leftOut), func(note workdir.Note) bool { return installed.MatchString(note.Path) })
}

// ignoredWork lists the ignored files that the agent may have written, and take for a part of its change.
func ignoredWork(ctx context.Context) (notes []workdir.Note, err error) {
	listed, err := git(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-per-directory=.gitignore")
	if err != nil {
		return nil, fmt.Errorf("git cannot list the ignored files: %w", err)
	}
	setUp, noSetUp := os.Stat(setUpMark)
	for path := range strings.SplitSeq(string(listed), "\x00") {
		if installed.MatchString(path) || built.MatchString(path) {
			continue
		}
		if info, err := os.Lstat(path); err == nil && (noSetUp != nil || info.ModTime().After(setUp.ModTime())) {
			notes = append(notes, workdir.Note{Path: path, Text: "git ignores it"})
		}
	}
	return notes, nil
}

// askAbout is the reply for files that would stay out, unless the agent has been told of them all.
func askAbout(notes []workdir.Note, told []string) (reply stepReply) {
	notes = notes[:min(len(notes), maxNamed)]
	for _, note := range notes {
		reply.LeftOut = append(reply.LeftOut, note.Path)
		if !slices.Contains(told, note.Path) {
			reply.Verdict = incomplete
		}
	}
	reply.Detail = describeLeftOut(notes)
	return reply
}

func describeLeftOut(notes []workdir.Note) string {
	var text strings.Builder
	for _, note := range notes {
		fmt.Fprintf(&text, "%s%q (%s)\n", leftOutLine, note.Path, note.Text)
	}
	return text.String()
}

// leftOutOf names in one line the files that only a shelved folder has, and not its patch.
func leftOutOf(shelved string) string {
	if shelved == "" {
		return ""
	}
	file, err := os.Open((&attemptDir{path: shelved}).patch())
	if err != nil {
		return ""
	}
	defer file.Close()
	var names []string
	for lines := bufio.NewScanner(file); len(names) < maxNamed && lines.Scan() && strings.HasPrefix(lines.Text(), leftOutLine); {
		names = append(names, strings.TrimPrefix(lines.Text(), leftOutLine))
	}
	return clip(strings.Join(names, ", "), 240)
}
