package workdir

import (
	"bytes"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// unmeant are the new files that hardly anybody means to land. `git add` overrules them.
var unmeant = []struct {
	paths *regexp.Regexp
	why   string
}{
	{regexp.MustCompile(`(^|/)(\.env(\.[^/]+)?|[^/]+\.env|\.envrc|\.netrc|\.pypirc|\.npmrc|\.pgpass|\.git-credentials|\.?credentials(\.json)?|\.dev\.vars)$`), "it may hold secrets"},
	{regexp.MustCompile(`(^|/)(\.mcp\.json|opencode\.json|\.aider[^/]*|\.DS_Store|[^/]+\.local(\.(json|md|ya?ml|toml))?)$|(^|/)\.(claude|codex|cursor|gemini|idea|vscode)/`), "it is a tool's local setting"},
	{regexp.MustCompile(`(\.orig|\.rej|~|\.sw[op]|_(BACKUP|BASE|LOCAL|REMOTE)_\d+(\.[^/]*)?|(^|/)(\.#[^/]+|#[^/]+#|nohup\.out))$`), "a merge, an editor or a shell has left it"},
	{regexp.MustCompile(`(^|/)(node_modules|\.venv|__pycache__)(/|$)`), "it is installed or generated"},
	{regexp.MustCompile(`/$`), "it is a repository of its own"},
}

var envSample = regexp.MustCompile(`(?i)(^|[/.])(example|sample|template|dist|defaults)(\.env)?$`)

const whyKeptOut = "it was ignored until another agent changed the rules"

// Sizes past which a new file is more likely a dump than work.
const (
	largeBinary = 1 << 20
	largeText   = 5 << 20
)

func whyUnmeant(n name) string {
	for i, kind := range unmeant {
		if kind.paths.MatchString(string(n)) && (i > 0 || !envSample.MatchString(string(n))) {
			return kind.why
		}
	}
	return ""
}

// whyLeftOut returns "" for an untracked file that lands.
func (f *Folder) whyLeftOut(n name) string {
	if why := whyUnmeant(n); why != "" {
		return why
	}
	if isIn(f.state.KeptOut, n) {
		return whyKeptOut
	}
	return whyContentIsUnmeant(f.path(n))
}

// isIn reports whether a set has the path, or a folder above it.
func isIn(set byName[bool], n name) bool {
	for dir := range n.folders {
		if set[dir] {
			return true
		}
	}
	return set[n]
}

// compiledMarks start a program, a library or an object file: ELF, Mach-O and ar.
var compiledMarks = []string{"\x7fELF", "\xcf\xfa\xed\xfe", "!<arch>\n"}

// whyContentIsUnmeant finds dumps, and what a build leaves in a project that does not ignore it.
func whyContentIsUnmeant(name string) string {
	info, err := os.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(name)
	if err != nil {
		return "" // git will say why
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 8000)) // as much as git looks at
	switch {
	case info.Size() > largeText || info.Size() > largeBinary && bytes.IndexByte(start, 0) >= 0:
		return "it is large"
	case slices.ContainsFunc(compiledMarks, func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }):
		return "it is compiled"
	}
	return ""
}

func changesIgnoreRules(steps changes) bool {
	for n := range steps {
		if path.Base(string(n)) == ".gitignore" {
			return true
		}
	}
	return false
}

// ignoredNow lists the ignored files, with a folder in place of all that it holds if a rule names that.
func ignoredNow(ctx context.Context, git repo) (byName[bool], error) {
	out, err := git.feed(ctx, "", "status", "--porcelain=v2", "-z", "--ignored=matching", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
	ignored := byName[bool]{}
	for _, record := range records(out) {
		if n, ok := strings.CutPrefix(record, "! "); ok {
			ignored[name(strings.TrimSuffix(n, "/"))] = true
		}
	}
	return ignored, err
}

var patternSigns = regexp.MustCompile(`[\\*?[ ]`)

// keepOut has what was ignored before an update stay out, under whatever rules that has brought.
func (f *Folder) keepOut(ctx context.Context, before byName[bool]) error {
	if len(before) == 0 {
		return nil
	}
	untracked, err := f.git.names(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	exposed := slices.DeleteFunc(untracked, func(n name) bool { return !isIn(before, name(strings.TrimSuffix(string(n), "/"))) })
	// Files are named one by one, so that one which the agent adds beside them lands. Thousands are a tool's, and stay out by their folders.
	const mostNamed = 1000
	if len(exposed) > mostNamed {
		for i, n := range exposed {
			for dir := range (n + "/").folders {
				if before[dir] {
					exposed[i] = dir
					break
				}
			}
		}
		exposed = slices.Compact(exposed)
	}
	// The state decides, since a .gitignore can overrule git's own list. That list keeps `git add -A` from taking the file.
	for _, n := range exposed {
		put(&f.state.KeptOut, n, true)
	}
	return f.git.exclude(exposed)
}

// ignored returns those of some paths that git ignores.
func (r repo) ignored(ctx context.Context, names []name) (byName[bool], error) {
	// A leading "./" keeps a name that starts with a colon from being read as git's magic.
	asked := make([]name, len(names))
	for i, n := range names {
		asked[i] = "./" + n
	}
	out, err := r.feed(ctx, listed(asked), "check-ignore", "-z", "--stdin")
	if err != nil && exitCode(err) != 1 {
		return nil, err
	}
	ignored := byName[bool]{}
	for _, file := range records(out) {
		ignored[name(strings.TrimPrefix(file, "./"))] = true
	}
	return ignored, nil
}

// exclude has this folder's git ignore some paths.
func (r repo) exclude(names []name) error {
	var patterns []string
	for _, n := range names {
		if !strings.Contains(string(n), "\n") {
			patterns = append(patterns, "/"+patternSigns.ReplaceAllString(string(n), `\$0`))
		}
	}
	return appendLines(filepath.Join(r.gitDir, "info", "exclude"), patterns)
}
