package syntax

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Problem is the first place where our parser cannot read a file. The file may
// be valid all the same: a dialect, a template, or syntax newer than the grammar.
type Problem struct {
	Line    int
	Message string
}

// Check returns nil if a file parses, or if it cannot tell: without a grammar,
// for binary input and past the limits.
func Check(path string, src []byte) *Problem {
	o := outlineOf(path, src)
	if o == nil {
		return nil
	}
	problem := o.Problem
	if o.Language.Name == "json" && !allowsComments(path) {
		problem = outline.JSONProblem(src)
	}
	if problem == nil {
		return nil
	}
	return &Problem{Line: problem.Line, Message: problem.Message}
}

// ConflictLine returns the line of the first merge conflict that is left in a file, or 0. Markers count only
// if they are what keeps the file from parsing, so those in a string or in a page about git do not.
func ConflictLine(path string, src []byte) int {
	line, ours, theirs := splitConflicts(src)
	if line == 0 || Check(path, src) == nil || Check(path, ours) != nil && Check(path, theirs) != nil {
		return 0
	}
	return line
}

// splitConflicts returns the line where the first whole conflict starts, and the text as each side has it.
func splitConflicts(src []byte) (first int, ours, theirs []byte) {
	if !bytes.Contains(src, []byte("<<<<<<<")) {
		return 0, nil, nil
	}
	var marker byte // the last one of an open conflict
	number, start := 0, 0
	for line := range bytes.Lines(src) {
		number++
		word, _, _ := bytes.Cut(bytes.TrimRight(line, "\r\n"), []byte(" "))
		switch word := string(word); {
		case word == "<<<<<<<" && marker == 0:
			marker, start = '<', number
		case word == "|||||||" && marker == '<', word == "=======" && marker != 0:
			marker = word[0]
		case word == ">>>>>>>" && marker == '=':
			marker, first = 0, cmp.Or(first, start)
		case marker == 0:
			ours, theirs = append(ours, line...), append(theirs, line...)
		case marker == '<':
			ours = append(ours, line...)
		case marker == '=':
			theirs = append(theirs, line...)
		}
	}
	return first, ours, theirs
}

// outlineOf parses through Extract: whoever checks or edits a text wants its facts next.
func outlineOf(path string, src []byte) *outline.Outline {
	if parsed, ok := outline.Recall(outline.LanguageOf(path), src); ok && parsed.Outline.Errors == 0 {
		return parsed.Outline
	}
	o, _ := read(path, src)
	return o
}

// allowsComments recognises the .json files that their own tools read as JSON with comments.
func allowsComments(file string) bool {
	name := strings.ToLower(path.Base(file))
	prefixes := []string{".", "tsconfig", "jsconfig", "devcontainer", "deno", "biome", "tslint", "turbo", "appsettings", "launchsettings", "api-extractor", "rush"}
	folders := []string{".vscode", ".devcontainer", ".zed"}
	return strings.HasSuffix(name, ".jsonc") ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		slices.Contains(folders, path.Base(path.Dir(file)))
}
