// Package findings turns the output of compilers and test runners into
// findings that name a test, a file and a line.
package findings

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The severities of the Agent Protocol.
const (
	Error   = "error"
	Warning = "warning"
	Info    = "info"
)

// Finding is one thing that a check has to say. Symbol holds the test's name for a failed test.
type Finding struct {
	Severity   string `json:"severity,omitempty"`
	Check      string `json:"check,omitempty"`
	Message    string `json:"message,omitempty"`
	Path       string `json:"path,omitempty"`
	Line       int    `json:"line,omitempty"`
	Symbol     string `json:"symbol,omitempty"`
	Suggestion string `json:"suggestion,omitempty"`
}

// Source says where some output came from, so that its file names can be placed in the tree.
type Source struct {
	Root  string   // the tree's root as the command saw it
	Dir   string   // the command's folder, from the root
	Paths []string // every file of the tree, sorted
}

// MaxPerFormat bounds the work that a flood of errors can cause.
const MaxPerFormat = 500

const maxFindings = 4 * MaxPerFormat

var colour = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)

// Parse reads the output of a failed command. It tries every known format, since a gate can run any tool.
func (s Source) Parse(output string) []Finding {
	lines := strings.Split(strings.ReplaceAll(colour.ReplaceAllString(output, ""), "\r\n", "\n"), "\n")
	var all []Finding
	for _, part := range s.streams(lines) {
		if all = Merge(all, part.parse()); len(all) >= maxFindings {
			break
		}
	}
	return all
}

func (s stream) parse() []Finding {
	var found []Finding
	for _, tests := range []func([]string) []Finding{s.goTests, s.pytest, s.pythonTracebacks, s.nodeTests, s.mocha, s.rustTests, s.gradleTests} {
		found = append(found, tests(s.lines)...)
	}
	lines := withoutPytestReports(s.lines)
	for _, problems := range []func([]string) []Finding{s.annotated, s.diagnostics, s.eslint, s.biome, s.formatters} {
		for _, f := range problems(lines) {
			f.Message = steady(f.Message)
			found = append(found, f)
		}
	}
	return found
}

// AsWarnings returns a copy of findings that no longer fail their step.
func AsWarnings(found []Finding) []Finding {
	found = slices.Clone(found)
	for i := range found {
		found[i].Severity = Warning
	}
	return found
}

// Merge adds to known those of more that tell of another test or another problem.
func Merge(known, more []Finding) []Finding {
	for _, f := range more {
		repeated := slices.ContainsFunc(known, func(k Finding) bool {
			samePlace := k.Path == f.Path && k.Line == f.Line
			return samePlace && (k.Symbol == f.Symbol && k.Message == f.Message || k.Symbol != "" && f.Symbol == "")
		})
		if repeated {
			continue
		}
		if f.Severity == "" {
			f.Severity = Error
		}
		if f.Suggestion == "" {
			f.Suggestion = suggest(f)
		}
		known = append(known, f)
	}
	return known
}

// locate returns the tree's path for a file as a tool named it, or "" for one outside the tree.
// Among files of one name it takes the one whose folder ends pkg, an import path.
func (s Source) locate(name, pkg string) string {
	if escaped, ok := strings.CutPrefix(name, "file://"); ok {
		unescaped, _ := url.PathUnescape(escaped) // empty if the tool did not escape it
		name = cmp.Or(unescaped, escaped)
	}
	if inside, ok := strings.CutPrefix(name, s.Root+"/"); ok && s.has(inside) {
		return inside
	}
	if path.IsAbs(name) {
		return ""
	}
	if direct := path.Join(s.Dir, name); pkg == "" && s.has(direct) {
		return direct
	}
	var candidates []string
	suffix := "/" + path.Clean(name)
	for _, p := range s.Paths {
		if p == suffix[1:] || strings.HasSuffix(p, suffix) {
			candidates = append(candidates, p)
		}
	}
	if len(candidates) == 1 {
		return candidates[0]
	}
	best := ""
	for _, p := range candidates {
		dir := path.Dir(strings.TrimPrefix(p, s.Dir+"/"))
		if pkg != "" && (dir == "." || strings.HasSuffix(pkg, "/"+dir)) && len(p) > len(best) {
			best = p
		}
	}
	return best
}

func (s Source) has(name string) bool {
	_, found := slices.BinarySearch(s.Paths, name)
	return found
}

// place sets the finding's file and line, if the file is in the tree.
func (s Source) place(f *Finding, name, line, pkg string) bool {
	located := s.locate(name, pkg)
	if located == "" {
		return false
	}
	f.Path = located
	f.Line, _ = strconv.Atoi(line) // digits, or nothing for a whole file
	return true
}

// section is a heading's submatches and the lines up to the next heading.
type section struct {
	heading []string
	body    []string
}

func sections(lines []string, heading *regexp.Regexp) []section {
	const maxBody = 400
	var found []section
	for _, line := range lines {
		if match := heading.FindStringSubmatch(line); match != nil {
			if len(found) == MaxPerFormat {
				break
			}
			found = append(found, section{heading: match})
		} else if n := len(found) - 1; n >= 0 && len(found[n].body) < maxBody {
			found[n].body = append(found[n].body, line)
		}
	}
	return found
}

var advice = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`imported (as \S+ )?and not used|imported but unused`), "Remove the import, or use it."},
	{regexp.MustCompile(`declared and not used|is declared but .*never`), "Remove the declaration, or use it."},
	{regexp.MustCompile(`missing go.sum entry|updates to go.mod needed|no required module provides`), "Run `go mod tidy`, and submit go.mod and go.sum."},
	{regexp.MustCompile(`^undefined: |Cannot find name|Unresolved reference|NameError|cannot find (function|value|type|symbol)`), "Declare or import this name; if it was renamed, use the new name."},
	{regexp.MustCompile(`redeclared|Duplicate identifier|defined multiple times`), "Rename or remove one of the two declarations."},
	{regexp.MustCompile(`(not enough|too many) arguments|Expected \d+ arguments|positional argument`), "Make the call match the function's present signature."},
	{regexp.MustCompile(`ModuleNotFoundError|Cannot find (module|package)`), "Correct the import, or add the package to the project's manifest."},
	{regexp.MustCompile(`^` + unformatted + `|would be reformatted`), "Run the project's formatter on it."},
	{regexp.MustCompile(`test timed out|all goroutines are asleep`), "Look for a wait that nothing ends."},
}

func suggest(f Finding) string {
	for _, a := range advice {
		if a.pattern.MatchString(f.Message) {
			return a.text
		}
	}
	if f.Symbol != "" {
		return "Make " + f.Symbol + " pass, or update it if the new behaviour is intended."
	}
	return ""
}

func firstMatch(lines []string, pattern *regexp.Regexp) []string {
	for _, line := range lines {
		if match := pattern.FindStringSubmatch(line); match != nil {
			return match
		}
	}
	return nil
}

// joinWhile joins the leading lines that belong, without their indentation.
func joinWhile(lines []string, belongs func(string) bool) string {
	var kept []string
	for _, line := range lines {
		if !belongs(line) {
			break
		}
		kept = append(kept, strings.TrimSpace(line))
	}
	return strings.TrimSpace(strings.Join(kept, "\n"))
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// placeAtFirst puts the finding at the first frame that lies in the tree.
func (s Source) placeAtFirst(f *Finding, lines []string, frame *regexp.Regexp) bool {
	for _, line := range lines {
		if match := frame.FindStringSubmatch(line); match != nil && s.place(f, match[1], match[2], "") {
			return true
		}
	}
	return false
}
