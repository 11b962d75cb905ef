package policy

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// Folder holds the policy file.
const Folder = ".agentmesh"

// AlwaysProtected lists the paths that define the rules and the gates.
func AlwaysProtected() []string { return []string{Folder + "/**", ".dkod/**"} }

// agentSettings are the files from which coding agents run commands, unasked. What one lands there, the next would run.
var agentSettings = []string{".mcp.json", ".claude", ".codex", ".gemini", ".opencode", "opencode.json", "opencode.jsonc", ".cursor/mcp.json", ".cursor/hooks.json"}

// RootSettings lists the agents' settings that are protected, as they are named at the root.
func (p Policy) RootSettings() []string {
	if p.AgentSettingsOpen {
		return nil
	}
	return agentSettings
}

// AgentSettings is RootSettings at any depth, since an agent may be started in any folder.
func (p Policy) AgentSettings() []string {
	if p.AgentSettingsOpen {
		return nil
	}
	var patterns []string
	for _, name := range agentSettings {
		patterns = append(patterns, "**/"+name)
	}
	return patterns
}

// CleanPattern gives a path pattern its one spelling. It refuses those that
// would match nothing, and so protect nothing, in silence.
func CleanPattern(text string) (string, error) {
	pattern := strings.TrimPrefix(path.Clean(text), "/")
	switch {
	case strings.Contains(text, `\`):
		return "", fmt.Errorf("the path %q has a backslash; separate folders with /", text)
	case isSeveralPatterns(text):
		return "", fmt.Errorf("%q looks like several paths; write a list, as in [\"a/**\", \"b/**\"]", text)
	case strings.HasPrefix(text, "!"):
		return "", fmt.Errorf("the path %q is a negation, which is not supported; list the paths to include", text)
	case pattern == "" || pattern == "." || slices.Contains(strings.Split(text, "/"), ".."):
		return "", fmt.Errorf("%q is not a path inside the codebase; \"**\" means every file", text)
	case !doublestar.ValidatePattern(pattern):
		return "", fmt.Errorf("the path %q has an unclosed bracket or brace", text)
	}
	if strings.HasSuffix(text, "/") {
		pattern += "/**"
	}
	return pattern, nil
}

// CleanPatterns is CleanPattern for a list that a caller gave.
func CleanPatterns(texts []string) ([]string, error) {
	const maxPatterns, maxLength = 200, 512
	if len(texts) > maxPatterns {
		return nil, fmt.Errorf("there are %d paths, and the limit is %d; use patterns, such as src/**", len(texts), maxPatterns)
	}
	var patterns []string
	for _, text := range texts {
		if len(text) > maxLength {
			return nil, fmt.Errorf("the path %.60q is over %d bytes long", text, maxLength)
		}
		pattern, err := CleanPattern(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func isSeveralPatterns(text string) bool {
	separated := strings.ContainsAny(text, ",;") && !strings.Contains(text, "{")
	return separated || strings.Contains(text, "\n") || strings.Contains(text, "* ") || strings.Contains(text, "/ ")
}

// Matches reports whether a pattern names a file, or a folder above it, in
// exactly that spelling. It is the test for lists that allow.
func Matches(patterns []string, file string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, file) })
}

func matches(pattern, file string) bool {
	for {
		// A name such as app/[id] is also a pattern, which would not match itself.
		if file == strings.TrimSuffix(pattern, "/**") || doublestar.MatchUnvalidated(pattern, file) {
			return true
		}
		end := strings.LastIndexByte(file, '/')
		if end < 0 {
			return false
		}
		file = file[:end]
	}
}

// Within reports whether a list of patterns leaves a file in scope. An empty
// list narrows nothing.
func Within(scope []string, file string) bool { return len(scope) == 0 || Matches(scope, file) }

// Fence is a list of patterns that forbid. It matches every spelling that some
// file system would take for the same file.
type Fence []string

// NewFence joins lists of patterns into a fence.
func NewFence(lists ...[]string) Fence {
	var fence Fence
	for _, pattern := range slices.Concat(lists...) {
		fence = append(fence, fold(pattern))
	}
	return fence
}

// shortNames are what NTFS also calls the folders that are always protected.
var shortNames = []string{"agentm~[0-9]", "dkod~[0-9]"}

// Protected is the fence around the policy's protected paths.
func (p Policy) Protected() Fence {
	fence := NewFence(AlwaysProtected(), shortNames, p.ProtectedPaths)
	if !p.AgentSettingsOpen {
		fence = append(fence, settingsFence...)
	}
	return fence
}

// settingsFence has the settings' short names on NTFS too.
var settingsFence = NewFence(Policy{}.AgentSettings(), []string{"**/{claude,codex,gemini,openco,cursor}~[0-9]", "**/{mcp,openco}~[0-9].jso"})

// Holds reports whether a file is inside the fence.
func (f Fence) Holds(file string) bool { return len(f) > 0 && Matches(f, fold(file)) }

// crossedBy reports whether a change alters what is found inside the fence. A
// link does so from outside, if it points in or stands for a folder on the way.
func (f Fence) crossedBy(c Change) bool {
	if f.Holds(c.Path) || c.Target != "" && f.Holds(c.Target) {
		return true
	}
	return c.Link && slices.ContainsFunc(f, func(pattern string) bool { return leadsTo(fold(c.Path), pattern) })
}

// leadsTo reports whether a pattern's leading segments name a folder. A "**"
// does not count, or no link could be made anywhere.
func leadsTo(folder, pattern string) bool {
	names, segments := strings.Split(folder, "/"), strings.Split(pattern, "/")
	if len(segments) <= len(names) || slices.Contains(segments[:len(names)], "**") {
		return false
	}
	matched, err := doublestar.Match(strings.Join(segments[:len(names)], "/"), folder)
	return matched || err != nil
}

// fold drops what NTFS, APFS or HFS+ ignore in a name: letter case, the form of
// accents, invisible marks, a stream's name, and dots and spaces at the end.
func fold(file string) string {
	file = strings.Map(func(r rune) rune {
		switch {
		case r == '\\':
			return '/'
		case r >= 0x200c && r <= 0x200f, r >= 0x202a && r <= 0x202e, r >= 0x206a && r <= 0x206f, r == 0xfeff:
			return -1
		}
		return r
	}, file)
	if strings.IndexFunc(file, func(r rune) bool { return r >= utf8.RuneSelf }) >= 0 {
		// Upper case first, since several small letters share one capital.
		file = norm.NFC.String(strings.ToUpper(file))
	}
	var names []string
	for name := range strings.SplitSeq(strings.ToLower(file), "/") {
		name, _, _ = strings.Cut(name, ":")
		if name = strings.TrimRight(name, ". "); name != "" {
			names = append(names, name)
		}
	}
	return strings.Join(names, "/")
}

// Root is the folder or file that a pattern names before its first wildcard.
func Root(pattern string) string {
	wild := strings.IndexAny(pattern, "*?[{")
	if wild < 0 {
		return pattern
	}
	return pattern[:max(0, strings.LastIndexByte(pattern[:wild], '/'))]
}

// Spell gives a path as text that is safe to store, compare and show. git does
// not require a path to be UTF-8, or printable.
func Spell(file string) string {
	if quoted := strconv.Quote(file); quoted[1:len(quoted)-1] != file {
		return quoted
	}
	return file
}
