package members

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// formats describes all that is not code. Most have no parser, and their entries are their outline.
func formats() []*dialect {
	plain := func(name, comment string) *outline.Language {
		return &outline.Language{Name: name, LineComment: comment, Data: true, Verbatim: true}
	}
	entries := (*File).withoutGrammar
	lines := func(files string, ending ending, rules ...rule) *dialect {
		return &dialect{files: files, language: plain("lines", "#"), prepare: entries, words: true, nests: true, ending: ending, describe: func() []rule { return rules }}
	}
	blocks := func(files, comment string, rules ...rule) *dialect {
		return &dialect{files: files, language: plain("blocks", comment), prepare: entries, braces: blocksOnly, describe: func() []rule { return rules }}
	}
	makefile := lines("makefile gnumakefile *.mk", atIndent,
		rule{what: "target", in: block, entry: `\.PHONY\s*:`, order: free, when: atTop},
		rule{what: "variable", in: block, entry: `(?:export\s+)?([\w.-]+)\s*[:?]?=`, when: atTop},
		rule{what: "target", in: block, entry: `([\w./-]+)\s*:(?:[^:=][^=]*?)?\n\t`, order: free, when: atTop},
		rule{what: "name", in: alternatives, entry: `(\S+)`, order: free})
	makefile.unionHead = `\.PHONY:\s`
	ini := lines("*.ini *.cfg .editorconfig .flake8 .coveragerc", atIndent,
		// The patterns of an .editorconfig override those above them.
		rule{what: "section", in: block, entry: `\[([^\]*]*\*.*)\]`, container: joinable},
		rule{what: "section", in: block, entry: `\[(.*)\]`, order: unordered, container: joinable},
		rule{what: "requirement", in: block, head: `\b(?:\w*requires?|deps)\s*=`, entry: requirement, spelling: packageName, order: free},
		rule{what: "key", in: block, entry: `([\w.-]+)\s*[=:]`, order: unordered, lead: 1, when: notInValue})
	ini.sections = true
	proto := blocks("*.proto", "//",
		rule{what: "field number", in: block, entry: `(?:[\w.<>, ]+\s)\w+\s*=\s*(\d+)`, also: true, when: isNoOption},
		rule{what: "field number", in: block, entry: `reserved\s+([\d,\s]+);`, each: `(\d+)`, also: true},
		rule{what: "value", in: block, entry: `\w+\s*=\s*(-?\d+)`, also: true},
		rule{what: "import", family: "name", in: block, entry: `import\s+(?:public\s+)?(STRING)`, order: free, lead: 2},
		rule{what: "option", family: "name", in: block, entry: `option\s+([\w.()]+)`, order: free, lead: 1},
		rule{what: "name", in: block, entry: `(?:message|enum|service|oneof)\s+(\w+)`, order: free, container: closed},
		rule{what: "name", in: block, entry: `rpc\s+(\w+)|(?:[\w.<>, ]+\s)?(\w+)\s*=\s*-?\d`, order: free})
	proto.sameScope = "oneof"
	sql := blocks("*.sql", "--",
		rule{what: "column", in: block, entry: `(?i:alter\s+table\s+(\S+)\s+add\s+column\s+(?:if\s+not\s+exists\s+)?(\S+))`, spelling: strings.ToLower},
		rule{what: "constraint", in: arguments, entry: `(?i:constraint|primary|foreign|unique|check|key|index|like|exclude)\b`},
		rule{what: "column", in: arguments, head: `(?i:create\s[\w\s]*table\s[\w\s."\x60]+)`, entry: `(STRING|\w+)\s`, spelling: strings.ToLower, order: free},
		rule{what: "name", in: block, entry: `(?i:create\s+(?:unique\s+)?(?:table|index|view|type)\s+(?:if\s+not\s+exists\s+)?)([\w."\x60]+)`, spelling: strings.ToLower, order: free})
	sql.ending = atSemicolon
	const coordinates = `>\s*<groupId>([^<]*)</groupId>\s*<artifactId>([^<]*)<`
	pom := lines("pom.xml", atIndent,
		rule{what: "dependency", in: block, entry: `<(?:dependency|exclusion)` + coordinates, order: free},
		rule{what: "plugin", in: block, entry: `<plugin` + coordinates},
		rule{what: "module", in: block, entry: `<module>([^<]*)<`, order: free},
		rule{what: "property", in: block, head: `<properties>`, entry: `<([\w.-]+)>`, order: free},
		rule{what: "element", in: block, entry: `<(project|dependencies|dependencyManagement|properties|modules|build|plugins)[\s>]`, order: unordered, container: closed})
	pom.endsWithTag = true
	return []*dialect{
		{names: "json", braces: literalsOnly, describe: jsonRules},
		{files: "*.ipynb *.webmanifest composer.lock pipfile.lock flake.lock deno.lock bun.lock .babelrc .eslintrc", like: "a.json", braces: literalsOnly, describe: jsonRules},
		{names: "toml", prepare: entries, ending: atLine, braces: literalsOnly, sections: true, describe: tomlRules},
		{files: "uv.lock poetry.lock pdm.lock pipfile", like: "a.toml", prepare: entries, ending: atLine, braces: literalsOnly, sections: true, describe: tomlRules},
		{names: "yaml", prepare: (*File).readDocuments, braces: literalsOnly, nests: true, dashes: true, describe: yamlRules},
		{names: "markdown", prepare: (*File).readParagraphs, words: true, nests: true, prose: true, describe: markdownRules},
		lines(".env .env.* *.env", atLine, rule{what: "variable", in: block, entry: `(?:export\s+)?(\w+)\s*=`, order: free}),
		lines("*.properties", atLine, rule{what: "key", in: block, entry: `([^\s=:!]+)\s*[=:]`, order: free}),
		lines("*requirements*.txt *requirements*.in constraints*.txt requirements/*.txt requirements/*.in", atIndent,
			rule{what: "requirement", in: block, entry: requirement, spelling: packageName, order: free, when: atTop}),
		// A pattern that takes another back holds only after it.
		lines(".*ignore", atLine, rule{what: "pattern", in: block, entry: `([^!].*)`, order: free}),
		lines("yarn.lock", atIndent,
			rule{what: "package", in: block, entry: `([^\n]*):\r?\n`, each: `([^\s,"][^,"]*)`, order: sorted, container: closed, when: atTop},
			rule{what: "key", in: block, entry: `(STRING|[^\s:]+)`, order: free}),
		lines("changes changes.rst changes.txt changelog changelog.rst changelog.txt history.rst news news.rst", atIndent,
			rule{what: "bullet", in: block, entry: `[-*]\s`, order: free}),
		makefile, ini, proto, sql, pom,
		lines("dockerfile dockerfile.* *.dockerfile", atIndent, rule{what: "variable", in: block, entry: `((?:ENV|ARG)\s+\w+)`, also: true}),
		lines("codeowners", atLine, rule{what: "pattern", in: block, entry: `(\S+)`}),
		lines("gemfile.lock", atIndent, rule{what: "package", in: block, entry: `([\w.-]+ \([^)]*\)|[a-z][\w.-]*)`, each: `\A(\S+)`, order: sorted}),
		{files: "*.html *.htm *.xml *.csproj", language: &outline.Language{Name: "markup", Data: true}, ending: atSemicolon, markup: true, describe: func() []rule { return []rule{prop} }},
		blocks("*.prisma", "//",
			rule{what: "name", in: block, entry: `(?:model|enum|type)\s+(\w+)`, order: free, container: closed, when: atTop},
			rule{what: "name", in: block, entry: `(\w+)`, order: free, when: inBlock}),
		blocks("*.css *.scss *.less", "//",
			rule{what: "rule", family: cascade, in: block, entry: `([^{};]+?)\s*\{`, order: free, container: closed},
			rule{what: "property", family: cascade, in: block, entry: `([\w$@-]+)\s*:`, order: free}),
		blocks("*.graphql *.graphqls *.gql", "#",
			rule{what: "name", in: block, entry: `(?:type|input|enum|interface|query|mutation|fragment)\s+(\w+)`, order: free, container: closed, when: atTop},
			rule{what: "name", in: block | arguments, entry: `(\w+)\s*(?:[:(]|\z)`, order: free}),
		blocks("*.tf *.tfvars", "#",
			rule{what: "name", in: block, entry: `(\w+(?:\s+STRING)+)\s*\{`, order: free, container: closed, when: atTop},
			rule{what: "name", in: block, entry: `([\w-]+)\s*=`, order: free}),
	}
}

const (
	// requirement is a Python package and the environments that need it.
	requirement       = `([A-Za-z0-9][\w.-]*)(?:[\s\[<>=!~@][^;#\n]*)?(;[^#\\\n]*)?(?:[#\\\r\n]|\z)`
	quotedRequirement = `["']([A-Za-z0-9][\w./:-]*)[^;\n]*(;.*)?["']\z`
	recordFields      = "id idx name key"
)

var nameSeparators = regexp.MustCompile(`[-_.]+`)

func packageName(id string) string { return nameSeparators.ReplaceAllString(strings.ToLower(id), "-") }

func atTop(_ *reader, e *entry) bool      { return e.in.depth == 0 }
func notInValue(_ *reader, e *entry) bool { return e.in.list.Opener != ":" }
func isNoOption(r *reader, e *entry) bool { return !r.is(e.tokens.start, "option") }

// notInSource leaves out the lines of a notebook's cells and outputs, which may well repeat.
func notInSource(r *reader, e *entry) bool { return !bytes.HasSuffix(r.code(e), []byte(`\n"`)) }

func jsonRules() []rule {
	const sets = `"(?:files|keywords|required|enum|include|exclude|lib|types|workspaces|recommendations|words|permissions|allow|deny|tags)"\s*:`
	return []rule{
		{what: "key", in: braces, entry: `("(?:[^"\\]|\\.)*")`, order: free},
		{what: "element", in: brackets, head: sets, entry: `("[^!].*")\z`, order: free},
		{what: "element", in: brackets, entry: `(STRING)\z`, also: true, when: notInSource},
		{what: "package", in: brackets, head: `"packages(?:-dev)?"\s*:`, entry: `\{`, fields: "name", order: sorted},
		{what: "entry", in: brackets, entry: `\{`, fields: recordFields + " label"},
	}
}

func tomlRules() []rule {
	const (
		dependencies = `\A\[(?:dependency-groups|project\.optional-dependencies)\](?s:.*)|\b(?:dependencies|requires)\s*=`
		sets         = `\A\[features\](?s:.*)|\b(?:features|members|exclude|include|keywords|categories|classifiers|select|ignore|extras)\s*=`
	)
	return []rule{
		{what: "package", in: block, entry: `\[\[(package)\]\]`, fields: "name", order: sorted, container: closed},
		{what: "table", in: block, entry: `\[\[(bin|test|bench|example)\]\]`, fields: "name", order: free, container: closed},
		{what: "table", in: block, entry: `\[\[([^\]]*)\]\]`, fields: recordFields + " module", container: closed},
		{what: "table", in: block, entry: `\[([^\]]*)\]`, order: unordered, container: joinable},
		{what: "key", in: block | braces, entry: `((?:STRING|[^="'])+)=`, order: unordered, lead: 1},
		{what: "dependency", in: brackets, head: `\A\[+package\b(?s:.*)=`, entry: `(STRING)\z`, order: sorted},
		{what: "dependency", in: brackets, head: `\A\[+package\b(?s:.*)=`, entry: `\{ name\b`, fields: "name", order: sorted},
		{what: "dependency", in: brackets, head: dependencies, entry: quotedRequirement, spelling: packageName, order: free},
		{what: "element", in: brackets, head: sets, entry: `(["'][^!].*)\z`, order: free},
		{what: "entry", in: brackets, entry: `\{`, fields: recordFields},
		element,
	}
}

func yamlRules() []rule {
	const sets = `\b(?:needs|branches|tags|labels|depends_on|networks|ports|volumes|volumeMounts|required|enum|dependencies|packages|` +
		`resources|verbs|os|[\w-]+-version|env|environment):`
	return []rule{
		{what: "host port", in: block | brackets, head: `\bports:`, entry: `(?:-\s+)?["']?(?:[\d.]+:)?(\d+|\$\{[^}]*\}):\d+(?:/tcp|(/udp))?["']?\z`, reach: anywhere, also: true},
		{what: "host port", in: block | braces, entry: `published:\s*["']?(\d+)["']?\z`, reach: anywhere, also: true},
		{what: "container name", in: block, entry: `container_name:\s*(\S+)`, reach: anywhere, also: true},
		{what: "entry", in: block, head: sets, entry: `-\s+[\w-]+:\s`, fields: recordFields, order: free},
		{what: "entry", in: block, head: sets, entry: `-\s+([^\s!=]+)(?:=.*)?\z`, order: free},
		{what: "entry", in: block, entry: `-\s`, fields: recordFields},
		{what: "entry", in: brackets, head: sets, entry: `([^\s!{]+)\z`, order: free},
		{what: "key", in: block | braces, entry: `(STRING|[^\s"'\[{][^\n]*?):(?:\s|\z)`, order: free},
	}
}

func markdownRules() []rule {
	return []rule{
		{what: "reference", in: block, entry: `(\[[^\]]+\]):`, spelling: strings.ToLower, order: free, reach: anywhere},
		{what: "row", in: block, entry: `\|\s*([^|]*[^|\s:-][^|]*)\|`, order: free},
		{what: "row", in: block, entry: `\|\s*\|`},
		{what: "bullet", in: block, entry: `[-*+]\s`, order: free},
	}
}
