package members

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// dialect is how a language writes its lists, and what their entries are.
type dialect struct {
	// names are languages of package outline, and files are patterns for the names of other files.
	names, files string
	// like is a file whose parser reads this kind too. Without a parser, language is how a merge treats the text.
	like     string
	language *outline.Language
	// prepare fits a parsed outline to merging, or makes one.
	prepare func(*File)

	ending ending
	braces braceUse
	// code says that a line can end or start with an operator, and that parentheses can hold parameters.
	code bool
	// words says that only spaces separate tokens, and brackets mean nothing.
	words bool
	// nests says that deeper lines are a block after any line, and not only after a colon.
	nests bool
	// prose says that the regions are paragraphs, each a list of its lines.
	prose bool
	// component says that the code is in script tags.
	component bool

	sections      bool // headers in square brackets
	dashes        bool // the sequences of YAML
	generics      bool // type arguments in angle brackets
	markup        bool // tags, of JSX or HTML
	groups        bool // Go's var (...), receivers and literals
	bareFunctions bool // no keyword need precede a function
	endsWithEnd   bool
	endsWithTag   bool
	attribute     string // what starts a decorator or an annotation
	arms          string // the word before a block whose entries may end in commas
	sameScope     string // the word before a block whose entries share the scope around it
	// unionHead matches the start of a statement whose rest is alternatives.
	unionHead string
	union     *regexp.Regexp

	// describe gives the rules, which are compiled when a file first needs them.
	describe func() []rule
	rules    []*rule
	once     sync.Once
}

// ending says where a statement ends.
type ending uint8

const (
	atIndent ending = iota // before a line that is no deeper
	atLine
	atSemicolon
)

type braceUse uint8

const (
	either braceUse = iota
	literalsOnly
	blocksOnly
)

var dialects = sync.OnceValue(func() []*dialect { return slices.Concat(formats(), languages()) })

func dialectOf(file string) *dialect {
	name, language := strings.ToLower(path.Base(file)), outline.LanguageOf(file)
	var found *dialect
	for _, d := range dialects() {
		if language != nil && slices.Contains(strings.Fields(d.names), language.Name) || language == nil && d.matches(name, file) {
			found = d
			break
		}
	}
	if found != nil {
		found.once.Do(found.compile)
	}
	return found
}

// matches tries a pattern with a slash on the file's folder and name.
func (d *dialect) matches(name, file string) bool {
	for pattern := range strings.FieldsSeq(d.files) {
		subject := name
		if strings.Contains(pattern, "/") {
			subject = path.Base(path.Dir(file)) + "/" + name
		}
		if ok, _ := path.Match(pattern, subject); ok {
			return true
		}
	}
	return false
}

func (d *dialect) compile() {
	d.union = compile(`\A`, d.unionHead, "")
	if d.describe == nil {
		return
	}
	for _, rule := range d.describe() {
		rule.compile()
		d.rules = append(d.rules, &rule)
	}
}
