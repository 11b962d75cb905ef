package outline

import (
	"path"
	"strings"
	"sync"

	sitter "github.com/smacker/go-tree-sitter"
	"github.com/smacker/go-tree-sitter/bash"
	"github.com/smacker/go-tree-sitter/c"
	"github.com/smacker/go-tree-sitter/cpp"
	"github.com/smacker/go-tree-sitter/csharp"
	"github.com/smacker/go-tree-sitter/java"
	"github.com/smacker/go-tree-sitter/javascript"
	"github.com/smacker/go-tree-sitter/kotlin"
	"github.com/smacker/go-tree-sitter/php"
	"github.com/smacker/go-tree-sitter/python"
	"github.com/smacker/go-tree-sitter/ruby"
	"github.com/smacker/go-tree-sitter/rust"
	"github.com/smacker/go-tree-sitter/scala"
	"github.com/smacker/go-tree-sitter/swift"
	"github.com/smacker/go-tree-sitter/typescript/tsx"
	"github.com/smacker/go-tree-sitter/typescript/typescript"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

// Language is one row of the language table.
type Language struct {
	Name string
	// Indented says that indentation is syntax.
	Indented bool
	// Verbatim says that all whitespace may be content, so a line is never taken apart.
	Verbatim bool
	// FileIsModule says that no other file can declare a name in this one's scope.
	FileIsModule bool
	// Shorthand says that a lone name in braces is a field, never a value in a sequence.
	Shorthand bool
	// Script says that a file runs from top to bottom, and that no compiler checks it first.
	Script bool
	// Self is how a method reaches the members of its own class, in a script.
	Self string
	// Data marks a format of keys or headings, rather than code.
	Data bool
	// LineComment starts a comment. With "//", so does "/*".
	LineComment string

	files              string // extensions, and whole names
	overloads          bool   // a function and a field may share a name
	opensWithClause    bool   // nothing parses without the first line of code
	macros             bool   // a preprocessor makes much valid code fail to parse
	optionalSemicolons bool   // a line break may end a statement or a member

	read    func(*Outline, Trees) bool // readTree, if there is a grammar
	binding func() *sitter.Language
	grammar func() *cst.Grammar
	queries string // files under queries/; the language's name by default
	query   func() *query
}

func table() []*Language {
	return []*Language{
		{Name: "go", files: ".go", read: readGo, LineComment: "//", opensWithClause: true},
		{Name: "python", files: ".py .pyi .pyw", binding: python.GetLanguage, LineComment: "#", Indented: true, FileIsModule: true, Script: true, Self: "self."},
		{Name: "typescript", files: ".ts .mts .cts", binding: typescript.GetLanguage, LineComment: "//", queries: "ecmascript typescript", FileIsModule: true, Shorthand: true, Script: true, Self: "this.", optionalSemicolons: true},
		{Name: "tsx", files: ".tsx", binding: tsx.GetLanguage, LineComment: "//", queries: "ecmascript typescript jsx", FileIsModule: true, Shorthand: true, Script: true, Self: "this.", optionalSemicolons: true},
		{Name: "javascript", files: ".js .jsx .mjs .cjs", binding: javascript.GetLanguage, LineComment: "//", queries: "ecmascript javascript jsx", FileIsModule: true, Shorthand: true, Script: true, Self: "this.", optionalSemicolons: true},
		{Name: "rust", files: ".rs", binding: rust.GetLanguage, LineComment: "//", FileIsModule: true, Shorthand: true},
		{Name: "java", files: ".java", binding: java.GetLanguage, LineComment: "//", overloads: true},
		{Name: "c", files: ".c", binding: c.GetLanguage, macros: true, LineComment: "//"},
		// A header may be either language, and the grammar of C++ reads both.
		{Name: "cpp", files: ".cc .cpp .cxx .h .hh .hpp .hxx", binding: cpp.GetLanguage, macros: true, LineComment: "//", queries: "c cpp", overloads: true},
		{Name: "csharp", files: ".cs", binding: csharp.GetLanguage, LineComment: "//"},
		{Name: "ruby", files: ".rb .rake .gemspec gemfile rakefile", binding: ruby.GetLanguage, LineComment: "#", Script: true},
		{Name: "php", files: ".php", binding: php.GetLanguage, LineComment: "//", overloads: true, opensWithClause: true},
		{Name: "kotlin", files: ".kt .kts", binding: kotlin.GetLanguage, LineComment: "//", overloads: true},
		{Name: "swift", files: ".swift", binding: swift.GetLanguage, LineComment: "//", overloads: true},
		{Name: "scala", files: ".scala .sc", binding: scala.GetLanguage, LineComment: "//", Indented: true},
		{Name: "bash", files: ".sh .bash", binding: bash.GetLanguage, LineComment: "#", Verbatim: true, Script: true},
		{Name: "json", files: ".json .jsonc", read: readJSON, LineComment: "//", Data: true},
		{Name: "yaml", files: ".yaml .yml", read: readYAML, LineComment: "#", Data: true, Indented: true, Verbatim: true},
		{Name: "toml", files: ".toml cargo.lock", read: readTOML, LineComment: "#", Data: true},
		{Name: "markdown", files: ".md .markdown", read: readMarkdown, Data: true, Verbatim: true},
		{Name: "gomod", files: "go.mod go.work", read: readGoMod, LineComment: "//", Data: true, Verbatim: true},
		{Name: "gosum", files: "go.sum go.work.sum", read: readGoSum, Data: true, Verbatim: true},
	}
}

var languagesByFile = sync.OnceValue(func() map[string]*Language {
	byFile := map[string]*Language{}
	for _, l := range table() {
		if l.binding != nil {
			files := strings.Fields(l.queries)
			if len(files) == 0 {
				files = []string{l.Name}
			}
			l.read = readTree
			l.grammar = sync.OnceValue(func() *cst.Grammar { return cst.NewGrammar(l.binding()) })
			l.query = sync.OnceValue(func() *query { return compileQuery(l.grammar(), files) })
		}
		for _, file := range strings.Fields(l.files) {
			byFile[file] = l
		}
	}
	return byFile
})

// LanguageOf finds the language of a path, or nil.
func LanguageOf(file string) *Language {
	name := strings.ToLower(path.Base(file))
	if l := languagesByFile()[name]; l != nil {
		return l
	}
	return languagesByFile()[path.Ext(name)]
}
