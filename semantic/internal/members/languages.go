package members

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// languages describes code. The top level of these files has an outline of its own, from a grammar.
func languages() []*dialect {
	script := func(names string, markup bool) *dialect {
		return &dialect{
			names: names, code: true, generics: true, bareFunctions: true, markup: markup, attribute: "@",
			unionHead: `(?:export\s+)?(?:declare\s+)?type\s+NAME(?:<[^=]*>)?\s*=`, describe: scriptRules,
		}
	}
	component := script("", true)
	component.files, component.component = "*.vue *.svelte", true
	return []*dialect{
		{names: "go", code: true, groups: true, describe: goRules},
		{names: "python", code: true, braces: literalsOnly, attribute: "@", prepare: (*File).readRecords, describe: pythonRules},
		script("typescript", false),
		script("tsx javascript", true),
		component,
		{names: "rust", code: true, generics: true, attribute: "#", arms: "match", describe: rustRules},
		{names: "java", code: true, generics: true, bareFunctions: true, attribute: "@", describe: func() []rule {
			return with(typeFirst, namedWith("="), typedLocals, methods, annotations)
		}},
		{names: "c cpp", code: true, generics: true, bareFunctions: true, describe: func() []rule {
			return with(typeFirst, typedLocals, []rule{{what: "field", in: braces, entry: `\.(NAME)\s*=`}})
		}},
		{names: "csharp", code: true, generics: true, bareFunctions: true, attribute: "[", describe: func() []rule {
			return with(optional(`[^=]*?(NAME)\s*=`), typeFirst, namedWith(":"), typedLocals, methods,
				[]rule{{what: "key", in: braces, entry: `(NAME|\[STRING\])\s*=[^=>]`, order: free}})
		}},
		{names: "php", code: true, attribute: "#", describe: func() []rule {
			return with(optional(`[^=]*?(\$\w+)\s*=`), typeFirst, namedWith(":"),
				[]rule{{what: "key", in: brackets | arguments, entry: `(STRING|\d+|[\w\\]+::\w+)\s*=>`, order: free}})
		}},
		{names: "kotlin scala", code: true, generics: true, attribute: "@", describe: func() []rule {
			return with(optional(modifiers+`(NAME)\s*:[^=]*=[^>]`), nameFirst, namedWith("="), locals, annotations,
				[]rule{{what: "case", in: block, head: `when\s*\(.*\)`, entry: `(` + constants + `)\s*->`, each: constant, order: free}})
		}},
		// Swift's arguments have names, and still must keep their order.
		{names: "swift", code: true, generics: true, attribute: "@", describe: func() []rule {
			return with(locals, []rule{
				{what: "parameter", in: parameters, entry: `(?:NAME\s+)?(NAME)\s*:`},
				{what: "argument", in: arguments, entry: `(NAME):`},
				{what: "key", in: brackets, entry: `(STRING|[\w.]+)\s*:`, order: free},
			})
		}},
		{names: "ruby", code: true, nests: true, endsWithEnd: true, describe: func() []rule {
			return with([]rule{
				{what: "parameter", family: "keyword", in: parameters, entry: `(NAME):`, order: free},
				{what: "key", in: arguments | braces, entry: `:?(NAME|STRING)(?::\s|\s*=>)`, order: free},
				{what: "case", in: block, entry: `when\s+((?:(?::\w+|` + aConstant + `),?[ \t]*)+)`, each: `(:\w+|` + aConstant + `)`},
				{what: "route", in: block, entry: `(get|post|put|patch|delete) (QUOTE[\w/-]+QUOTE)(?:, to:| =>| do)`, order: free, when: outsideTests},
			}, nameFirst)
		}},
		{names: "bash", words: true, nests: true, describe: func() []rule {
			return []rule{{what: "case", in: block, entry: `([\w|-]+)\)`, each: `([\w-]+)`}}
		}},
		{names: "gomod gosum", words: true},
	}
}

// with puts a language's own rules before those that hold in all code.
func with(own ...[]rule) []rule {
	return slices.Concat(claimsInCode, variants, slices.Concat(own...), membersOfCode)
}

const (
	modifiers = `(?:(?:pub(?:\([^)]*\))?|export|default|public|private|protected|internal|readonly|override|open|final|abstract|` +
		`static|sealed|data|async|unsafe|suspend|inline|mut|val|var|vararg)\s+)*`
	// A constant is a literal or a name that, by convention, is no variable and no pattern. A range is none.
	aConstant = `STRING|-?\d\w*(?:\.\w+)?|\w*(?:\.|::)(?:\w+(?:\.|::))*[A-Za-z]\w*|[A-Z]\w*|true|false|null|nil`
	constant  = `(?:case\s+)?(` + aConstant + `|NAME)`
	constants = `(?:` + aConstant + `)(?:\s*[,|]\s*(?:` + aConstant + `))*`

	router    = `((?:\w+\.)*(?:app|api|server|srv|http|mux|[rge]|v\d|\w*[rR]outer|routes|fastify|bp|blueprint))`
	verb      = `(?i:(get|post|put|patch|delete|head|options|all|handle|handlefunc|route|map(?:get|post|put|delete)))`
	fixedPath = `QUOTE((?:[A-Z]+ )?/(?:[\w.-]+/)*[\w.-]*)QUOTE`
	anyPath   = `QUOTE((?:[A-Z]+ )?/[^"'\x60]*)QUOTE`
	addOption = `\.(?:add_argument|add_option|addoption|option|requiredOption)`
)

var (
	// The outline knows which variants have numbers. Of an enum that it has not read, all are taken to.
	variants    = []rule{{what: "variant", in: braces, entry: `(NAME)`, when: inEnum}}
	nameFirst   = []rule{{what: "parameter", in: parameters, entry: modifiers + `[*&.]*(NAME)`}}
	typeFirst   = []rule{{what: "parameter", in: parameters, entry: `[^=]*[\s*&](NAME)(?:\[\])*\s*(?:=|\z)`}}
	locals      = []rule{{what: "name", in: block, entry: `(?:const|let|va[lr])\s+(?:mut\s+)?(NAME)\s*[=:;]`, also: true}}
	typedLocals = []rule{{what: "name", in: block, entry: `(?:final\s+|const\s+)?[\w.:]+(?:<[^=(]*>)?(?:\[\])*[\s*&]+(NAME)\s*=[^=]`, also: true, when: inBlock}}
	methods     = []rule{{what: "declaration", in: block, entry: modifiers + `[\w.]+(?:<[^(]*>)?(?:\[\])*\s+(NAME\([^)]*\))\s*(?:\{|throws)`, order: free, reach: nowhere}}
)

// element is a string of an array. Its position may matter, and two sides do not both mean to add it.
var element = rule{what: "element", in: brackets, entry: `(STRING)\z`, also: true}

var prop = rule{what: "prop", in: props, entry: `([\w:@#.-]+)`, order: free}

// annotations is for languages in which they only describe what they stand on.
var annotations = []rule{{what: "annotation", in: attributes, entry: `@([\w.]+)`, order: free}}

// optional describes a parameter with a default, in a language whose callers can name it.
func optional(entry string) []rule {
	return []rule{{what: "parameter", family: optionalParameter, in: parameters, entry: entry, order: free}}
}

func namedWith(separator string) []rule {
	return []rule{{what: "argument", in: arguments, entry: `(NAME)\s*` + separator + `[^=:>]`, order: free}}
}

// claimsInCode are what a member takes besides its name.
var claimsInCode = []rule{
	{what: "flag", in: arguments, head: `(\w*)\s*` + addOption, entry: `QUOTE(-[^"'\x60]*)`, each: `(?:\A|[\s,|])(--?\w[\w-]*)`, reach: outerList, also: true},
	{what: "command", in: arguments, head: `(\w+)\.add_parser`, entry: `(STRING)`, reach: ownBlock, also: true},
	{what: "key", in: block, entry: `(NAME(?:\.NAME)*\[STRING\])\s*=[^=]`, also: true},
	{what: "branch", in: block, head: `\b(?:elif|else if) \(?([\w.]+ ===? (?:` + aConstant + `))\)?:?`, reach: outerList, also: true, when: isFirst},
	{what: "route", in: attributes, entry: `@([\w.]+)\.` + verb + `\(\s*` + anyPath + `(?:[^)]*?methods\s*=\s*([\[(][^\])]*))?`, spelling: route, reach: outerList, also: true},
	{what: "route", in: attributes, entry: `(?:@|#?\[)(?:Http)?(?i:(get|post|put|patch|delete))(?:Mapping)?\(\s*(?:(?:value|path)\s*=\s*)?(STRING)\s*(?:,\s*name\b[^)]*)?\)`, spelling: route, reach: outerList, also: true},
	{what: "route", in: attributes, entry: `@RequestMapping\(([^)]*)\)`, spelling: route, reach: outerList, also: true, when: inMember},
	{what: "command", in: attributes, entry: `@(\w+)\.command\(\s*(?:name\s*=\s*)?(STRING)`, reach: outerList, also: true},
	{what: "encoded name", in: attributes, entry: `(?:@|\[)(JsonProperty|JsonPropertyName|SerializedName|SerialName|Column|ProtoMember)\(\s*(?:(?:name|value)\s*=\s*)?(STRING|\d+)`, reach: outerList, also: true},
}

var membersOfCode = []rule{
	{what: "key", in: braces, entry: `(STRING|-?\d[\w.]*|NAME(?:(?:\.|::)\w+)*)\??\s*(?::[^:=]|=>)`, order: free},
	{what: "case", in: block, entry: `((?:case\s+` + constants + `\s*(?::|->|=>)\s*)+)`, each: constant, order: free, when: isSeparateCase},
	{what: "case", in: block, entry: `((?:case\s+` + constants + `\s*(?::|->|=>)\s*)+)`, each: constant},
	{what: "flag", in: block | attributes, entry: `@?([\w.]+)` + addOption + `\(\s*QUOTE(-[\w-]+)`, order: free, reach: nowhere},
	{what: "route", in: block, entry: router + `\.` + verb + `\(\s*` + fixedPath + `\s*,`, spelling: route, order: free, when: outsideTests},
	{what: "route", in: block, entry: router + `\.` + verb + `\(\s*` + anyPath + `\s*,`, spelling: route, when: outsideTests},
	{what: "test", in: block, entry: `(?:it|test|describe|context|t\.Run)(?:\.(?:only|skip|todo|concurrent))?[( ]\s*(STRING)`, order: free},
	{what: "test", in: block, entry: `(?:it|test|describe)\.(?:each|for)\b`, order: free},
	{
		what: "row", in: braces | brackets, entry: `[({\[]|pytest\.param\(`, fields: "name id desc description title", order: free, when: inTests,
		head: `\}|(?i:\b(?:tests|\w*cases|tt|tcs))\b[^=\n]*= *(?:\[\]\*?[\w.]+)?|\.each\(|parametrize\(\s*(?:STRING|[(\[][^)\]]*[)\]]),`,
	},
	{what: "entry", in: braces | brackets, entry: `\{`, fields: "id key path name"},
	element,
	{what: "command", in: block, entry: `([\w.]+)\.(?:AddCommand|add_command|addCommand)\(([\w.]+(?:\(\))?)\);?\z`, order: free},
	{what: "import", in: block, entry: `import\s+\w|from\s+[\w.]+\s+import\s|use\s+\w+::`, order: free},
	{what: "declaration", in: block, entry: modifiers + `(?:class|interface|object|trait|struct)\s+(NAME)`, order: free, reach: nowhere, container: closed},
	{what: "declaration", in: block, entry: modifiers + `(?:fn|func|function\*?|fun|def)\s+(NAME)\s*[(<\[]`, order: free, reach: nowhere, when: isUndecorated},
}

func goRules() []rule {
	const flag = `\.(?:Bool|String|U?[iI]nt(?:64)?|Float64|Duration|Func|Text)?(?:Slice|Array)?(?:Var)?P?\((?:&?[\w.]+,\s*)?(STRING),`
	const assigned = `(?:(?:var\s+)?[\w.]+\s*:?=\s*)?`
	return with(nameFirst, []rule{
		{what: "name", in: block, entry: `(NAME)\s*:=`, also: true},
		{what: "short flag", in: block, entry: assigned + `([\w.]+(?:\(\))?)\.\w+P\((?:&[\w.]+,\s*)?STRING,\s*("\w"),`, also: true},
		{what: "flag", in: block, entry: assigned + `(p?flag)` + flag, order: free, reach: anywhere},
		{what: "flag", in: block, entry: assigned + `(fs|[\w.]*(?:[fF]lags|[fF]lagSet)(?:\(\))?)` + flag, order: free},
		{what: "field", in: block, head: `\bstruct`, entry: `(NAME)[\s,]`, order: free},
		// A switch on a value compares it with anything, and a name needs no capital to be a constant.
		{what: "case", in: block, entry: `(case\s+NAME(?:,\s*NAME)*:)`, each: constant, order: free, when: isSeparateCase},
	})
}

func pythonRules() []rule {
	return with(optional(`(NAME)\s*(?::[^=]*)?=`), nameFirst, namedWith("="), []rule{
		{what: "name", in: block, entry: `((?:self\.)?NAME)\s*(?::[^=\n]+)?=[^=]`, reach: ownFunction, also: true, when: inBlock},
		{what: "field", family: optionalParameter, in: block, entry: `(NAME)\s*:[^=\n]*=`, order: free, reach: nowhere, when: isRecordField},
		{what: "field", in: block, entry: `(NAME)\s*:`, reach: nowhere, when: isRecordField},
		{what: "name", in: block, entry: `(?:async\s+)?def\s+(NAME)`, also: true, when: isUndecorated},
		{what: "name", in: brackets | arguments, head: `\b__(?:all|slots)__(?::[^=\n]*)?\s*\+?=`, entry: `(STRING)\z`, order: free},
		{what: "name", in: arguments, head: `\bimport`, entry: `(?:NAME\s+as\s+)?(NAME)`, order: free},
		{what: "element", in: braces, entry: `(STRING|[\w.]+)\z`, order: free},
		{what: "requirement", in: brackets, head: `\b(?:install_requires|tests_require)\s*=`, entry: quotedRequirement, spelling: packageName, order: free},
		{what: "route", in: brackets, head: `\burlpatterns\s*\+?=`, entry: `path\(\s*(QUOTE[\w./-]*QUOTE),\s*[\w.]+(?:\(\))?[,)]`, order: free},
		{what: "route", in: brackets, head: `\burlpatterns\s*\+?=`, entry: `path\(\s*(STRING),\s*[\w.]+(?:\(\))?[,)]`, spelling: route},
	})
}

func scriptRules() []rule {
	return with(nameFirst, locals, []rule{
		{what: "export", in: block, entry: `export\s+(default)\b`, also: true},
		{what: "export", in: block, entry: `export\s+(?:\*\s+as|const|let|class|enum|(?:async\s+)?function\*?)\s+(NAME)`, also: true},
		{what: "export", in: braces, head: `\bexport(?:\s+type)?`, entry: `(?:type\s+)?(?:NAME\s+as\s+)?(NAME)\z`, order: free, reach: outerList},
		{what: "name", in: block, entry: `(?:async\s+)?function\s+(NAME)`, also: true},
		{what: "route", in: props, head: `<Route`, entry: `path=` + anyPath, spelling: route, reach: ownBlock, also: true},
		{what: "name", in: braces | brackets, head: `\b(?:const|let)`, entry: `(?:NAME\s*:\s*)?(NAME)\s*(?:=|\z)`, reach: outerList, also: true},
		{what: "key", in: braces, entry: `(?:async\s+)?(NAME)\s*(?:=[^=>]|\([^)]*\)\s*[:{]|\z)`, order: free},
		{what: "key", in: block, entry: `(?:readonly\s+)?(NAME|STRING)\??: `, order: free, when: isNoLabel},
		prop,
		{what: "alternative", in: alternatives, entry: `(STRING|[\w.]+)\z`, order: free},
		{what: "alternative", in: alternatives, order: free},
	})
}

func rustRules() []rule {
	const variant = `(?:\w+::)*[A-Z]\w*`
	return with(nameFirst, locals, []rule{
		{what: "short flag", in: attributes, entry: `#\[(?:arg|clap|structopt)\([^\]]*\bshort\s*=\s*(STRING)`, reach: outerList, also: true},
		{what: "flag", in: attributes, entry: `#\[(?:arg|clap|structopt)\([^\]]*\blong\s*=\s*(STRING)`, reach: outerList, also: true},
		{what: "short flag", in: block | braces, entry: modifiers + `(\w)\w*\s*:[^:]`, also: true, when: derives("short")},
		{what: "flag", in: block | braces, entry: modifiers + `(NAME)\s*:[^:]`, spelling: dashed, also: true, when: derives("long")},
		{what: "field number", in: attributes, entry: `#\[prost\([^\]]*\btag\s*=\s*(STRING|\d+)`, reach: outerList, also: true},
		{what: "encoded name", in: attributes, entry: `#\[serde\([^\]]*\brename\s*=\s*(STRING)`, reach: outerList, also: true},
		{what: "route", in: arguments, head: `\.route\(\s*(STRING),\s*(get|post|put|patch|delete)`, spelling: route, reach: ownBlock, also: true},
		{what: "name", in: arguments, head: `\b(?:derive|allow|warn|deny)`, entry: `([\w:]+)\z`, order: free},
		{what: "key", in: braces, entry: `([a-z_]\w*)\z`, order: free},
		{what: "case", in: block, entry: `(` + constants + `)\s*=>`, each: constant, order: free},
		// A pattern that only binds names takes the whole variant.
		{what: "case", in: block, entry: `(` + variant + `)\s*[({](?:[\s,.&]|\b[a-z_]\w*)*[)}]\s*=>`, order: free, when: bindsOnly},
	})
}

// derives holds for a field whose attribute has clap make one form of a flag from its name.
func derives(form string) func(*reader, *entry) bool {
	bare := regexp.MustCompile(`#\[(?:arg|clap|structopt)\((?:[^\]]*,)?\s*` + form + `\s*[,)]`)
	return func(r *reader, e *entry) bool { return bare.Match(r.src[e.Decl:r.tokens[e.tokens.start].Start]) }
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

var freeLink = compile(`\A`, `\.route\(`+fixedPath+`,|`+addOption+`\(QUOTE-`, "")

// IsFreeLink reports whether a line continues a chain of calls with one route that has a fixed path, or with one flag.
func IsFreeLink(line []byte) bool { return freeLink.Match(line) && !bytes.Contains(line, []byte(").")) }

var pathParameter = regexp.MustCompile(`\{[^}]*\}|<[^>]*>|:\w+`)

// route makes one route of those that differ only in how they name their parameters.
func route(id string) string { return strings.ToLower(pathParameter.ReplaceAllString(id, "{}")) }

func inTests(r *reader, _ *entry) bool      { return r.file.isTest }
func outsideTests(r *reader, _ *entry) bool { return !r.file.isTest }
func inBlock(_ *reader, e *entry) bool      { return e.in.depth > 0 }
func inMember(_ *reader, e *entry) bool     { return e.in.depth > 1 }

// isFirst holds once for each block.
func isFirst(r *reader, e *entry) bool {
	return e.in.depth > 0 && r.tokens[e.tokens.start-1].End <= e.in.list.Start
}

func inEnum(_ *reader, e *entry) bool { return e.in.isEnum }

// isUndecorated rules out a function that a decorator registers, or makes one of several with its name.
func isUndecorated(r *reader, e *entry) bool {
	return r.tokens[e.tokens.start].Start == e.Decl || !r.file.Language.Script
}

func isNoLabel(r *reader, e *entry) bool {
	return !r.is(e.tokens.start, "default") && !r.is(e.tokens.start+2, "for", "while", "do")
}

func bindsOnly(r *reader, e *entry) bool {
	for i := e.tokens.start; i < e.tokens.end && !r.is(i, "=>"); i++ {
		if r.is(i, "true", "false") {
			return false
		}
	}
	return true
}

// testsInTurn matches the start of a switch whose cases may overlap: one without a value, or on a type.
var testsInTurn = regexp.MustCompile(`(?:\bswitch\s*(?:\(?true\)?)?|;|\.\(type\)|\bselect)\s*\z`)

// isSeparateCase reports whether a case is reached by its own labels alone, and ends with its own statements.
func isSeparateCase(r *reader, e *entry) bool {
	open := e.in.list.Open
	return !testsInTurn.Match(r.src[max(0, open-maxHead):open]) && !r.fallsThrough(e)
}

var (
	leavesAtOnce = regexp.MustCompile(`\A(?:case\s[^\n]*?:\s*)+(?:return|throw)\b|\Acase\s[^:\n]*(?:->|=>)`)
	leavesAtEnd  = regexp.MustCompile(`[;:\n]\s*(?:break|continue);?\s*\}?\z`)
)

// fallsThrough reports whether an entry is a case that may run on into the next.
func (r *reader) fallsThrough(e *entry) bool {
	if !r.dialect.code || !r.is(e.tokens.start, "case", "default") {
		return false
	}
	if slices.Contains([]string{"go", "swift", "python", "scala"}, r.file.Language.Name) {
		return r.is(e.tokens.end-1, "fallthrough")
	}
	end := r.tokens[e.tokens.end-1].End
	if leavesAtOnce.Match(r.code(e)) || leavesAtEnd.Match(r.src[max(e.Decl, end-maxHead):end]) {
		return false
	}
	if len(e.Inner) == 0 || len(e.Inner[len(e.Inner)-1].Nodes) == 0 {
		return true
	}
	body := e.Inner[len(e.Inner)-1].Nodes
	last := r.entries[body[len(body)-1]]
	return last == nil || !r.is(last.tokens.start, "return", "throw")
}
