package syntax

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Problem is the first syntax error of a file.
type Problem struct {
	Line    int
	Message string
	// Fatal is set when the parser is the authority for the format. Other
	// grammars lag their languages, so what they reject may be valid.
	Fatal bool
}

// Check returns nil if a file parses, or if it cannot tell: without a grammar,
// for binary input and past the limits.
func Check(path string, src []byte) *Problem {
	o := outlineOf(path, src)
	if o == nil {
		return nil
	}
	problem, fatal := o.Problem, o.Language.Authority
	switch o.Language.Name {
	case "json":
		if allowsComments(path) {
			fatal = false
		} else {
			problem = outline.JSONProblem(src)
		}
	case "yaml":
		// A template, as in a Helm chart, is YAML only once it has been rendered.
		fatal = !bytes.Contains(src, []byte("{{")) && !bytes.Contains(src, []byte("{%")) && !bytes.Contains(src, []byte("<%"))
	}
	if problem == nil {
		return nil
	}
	return &Problem{Line: problem.Line, Message: problem.Message, Fatal: fatal}
}

// outlineOf parses through Extract: whoever checks or edits a text wants its facts next.
func outlineOf(path string, src []byte) *outline.Outline {
	language := outline.LanguageOf(path)
	if parsed, ok := outline.Recall(language, src); ok {
		return parsed.Outline
	}
	if Extract(path, src) == nil {
		return nil
	}
	return outline.Of(language, src)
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
