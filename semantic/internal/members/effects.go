package members

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// effects is what some statements may do, as far as their tokens tell. A path is a name with its members: a.b["c"].
type effects struct {
	reads, writes []string
	// touches holds the paths whose methods are called.
	touches []string
	// acts says that they do more than assign, test and leave the block.
	acts          bool
	raises, jumps bool
	// setsField says that a plain name which they assign may outlive the function.
	setsField bool
	// opens says that they have a bare string, which is a docstring or a directive, and onlyOpens that they have no more.
	opens, onlyOpens bool
	// gated says that each statement runs only if an option is set that the other side does not know.
	gated bool
	// isNew reports whether the other side does not know a path.
	isNew func(path string) bool
	// parameters are those of the function that they are in.
	parameters []string
}

// maxRun is the most tokens that are weighed against each other.
const maxRun = 1000

func (run Run) effects(other Run) (effects, bool) {
	r := run.File.lists()
	first, last := run.Nodes[0], run.Nodes[len(run.Nodes)-1]
	if all := r.tokensIn(outline.Span{Start: first.Start, End: last.End}); !r.dialect.code || all.end-all.start > maxRun {
		return effects{}, false
	}
	w := weigher{reader: r, effects: effects{gated: true, onlyOpens: true}}
	w.isNew = func(path string) bool { return !other.knows(path) }
	if run.Symbol.End-run.Symbol.Start < len(run.File.Source) {
		w.parameters = run.File.Parameters(run.Symbol)
	}
	for _, n := range run.Nodes {
		if n.Role == outline.Note {
			continue
		}
		e := run.entryOf(n)
		if e == nil || e.in.place != block || e.in.list.Opener == "(" || r.isArm(e) {
			return effects{}, false
		}
		if r.isBareString(e) {
			w.opens = true
			continue
		}
		w.onlyOpens = false
		reads, acts := len(w.reads), w.acts
		w.acts = false
		w.statement(e)
		isSetUp := w.isPlain() && !slices.ContainsFunc(w.reads[reads:], func(path string) bool { return !w.isOwn(path) }) && w.writesOnlyNew()
		w.gated, w.acts = w.gated && (isSetUp || w.isGated(e)), w.acts || acts
	}
	return w.effects, true
}

// isArm reports whether an entry is one of a series of which the first that fits is taken.
func (r *reader) isArm(e *entry) bool {
	arrow := map[string]string{"rust": "=>", "kotlin": "->"}[r.file.Language.Name]
	for i := e.tokens.start; arrow != "" && i < e.tokens.end; i = r.after(i) {
		if r.is(i, arrow) {
			return true
		}
	}
	return r.is(e.tokens.start, "case", "default", "when", "in")
}

func (r *reader) isBareString(e *entry) bool {
	all := e.tokens
	if r.is(all.end-1, ";") {
		all.end--
	}
	if r.is(all.start, "r") && r.joined(all.start+1) {
		all.start++
	}
	return r.file.Language.Script && all.end-all.start == 1 && r.tokens[all.start].kind == literal && e.in.list.Nodes[0] == e.Node
}

// knows reports whether a side's code has a path's last name: a member anywhere in the file, and a plain name
// in the symbol or as one of the file's own.
func (run Run) knows(path string) bool {
	if at := strings.LastIndexAny(path, ".["); at >= 0 {
		return run.File.namesIn(outline.Body(run.File.Source)).members[strings.TrimSuffix(path[at+1:], "]")]
	}
	return run.File.namesIn(run.Symbol).plain[path]
}

type names struct{ plain, members map[string]bool }

// namesIn gathers the names that a part of the file mentions, and those that the file declares for it.
func (f *File) namesIn(span outline.Span) names {
	r := f.lists()
	found, ok := r.names[span]
	if ok {
		return found
	}
	found = names{map[string]bool{}, map[string]bool{}}
	all := r.tokensIn(span)
	for at := all.start; at < all.end; at++ {
		switch {
		case r.is(at-1, ".", "->"), r.is(at-1, "[") && r.tokens[at].kind == literal:
			found.members[string(r.text(at))] = true
		case r.is(at+1, "=") && r.is(at-1, "(", ",") && r.joined(at+1): // names an argument
		case r.isWord(at):
			found.plain[string(r.text(at))] = true
		}
	}
	f.Root.Walk(func(n, parent *outline.Node) {
		// Outside scripts, a method reaches its fields without naming the object.
		if n.Kind != "function" && (parent == f.Root || parent.Role == outline.Group || !f.Language.Script) {
			found.plain[n.Name] = true
		}
	})
	r.names[span] = found
	return found
}

// weigher gathers the effects of statements.
type weigher struct {
	*reader
	effects
}

var (
	// inertWords are neither variables nor actions.
	inertWords = strings.Fields(`if elif else unless end not and or in is as then let const var val mut final new
		true false True False None nil null undefined typeof instanceof Some`)
	// pureFunctions only look at their arguments, in the languages that have them.
	pureFunctions = strings.Fields(`len isinstance callable bool int float str list dict set tuple frozenset min max abs
		Boolean Number String Map Set make useState useRef`)
	jumpWords   = strings.Fields("return break continue goto yield defer fallthrough")
	errorReturn = regexp.MustCompile(`\Areturn\b[^\n]*(?:\bErr\(|\berrors\.New\(|\bfmt\.Errorf\(|\bErr[A-Z]\w*\z)`)
	constantish = regexp.MustCompile(`\A(?:\d|[A-Z][A-Z\d_]+\z)`)
)

func (w *weigher) statement(e *entry) {
	all := e.tokens
	switch {
	case w.is(all.start, "raise", "throw", "panic") || errorReturn.Match(w.code(e)):
		w.raises = true
	case w.is(all.start, "return", "break", "continue"):
		w.jumps = true
		w.expression(extent{all.start + 1, all.end}, true)
	case e.rule != nil && e.rule.what == "import":
		for i := all.start; i < all.end; i++ {
			if w.isWord(i) && (i+1 == all.end || w.is(i+1, ",", ";", ")", "}")) {
				w.writes = append(w.writes, string(w.text(i)))
			}
		}
	case w.is(all.start, "if", "unless"):
		w.branches(e)
	default:
		at := all.start
		for at < all.end && !w.is(at, "=", ":=") && !w.isCompound(at) {
			at = w.after(at)
		}
		if at >= all.end || w.is(all.start, "for", "while", "with", "try", "switch", "match") || len(w.blocksOf(e)) > 0 {
			w.acts = true
			w.expression(all, true)
			return
		}
		isLocal := w.is(at, ":=") || w.is(all.start, "let", "const", "var", "val") || w.file.Language.Name == "python"
		w.setsField = w.setsField || !isLocal
		w.target(extent{all.start, at})
		w.expression(extent{at + 1, all.end}, false)
	}
}

// isCompound reports whether a token is an assignment such as +=.
func (w *weigher) isCompound(i int) bool {
	return w.is(i, "+=", "-=", "*=", "/=", "%=", "|=", "&=", "^=")
}

func (w *weigher) blocksOf(e *entry) []*outline.List {
	return slices.DeleteFunc(slices.Clone(e.Inner), func(list *outline.List) bool {
		return !slices.ContainsFunc(list.Nodes, func(n *outline.Node) bool { return w.entries[n] != nil && w.entries[n].in.place == block })
	})
}

// branches weighs the conditions of an if statement, and the statements that they lead to.
func (w *weigher) branches(e *entry) {
	blocks := w.blocksOf(e)
	at := e.tokens.start
	for _, list := range blocks {
		inside := w.tokensIn(outline.Span{Start: list.Open, End: list.Close})
		w.expression(extent{at, inside.start}, true)
		for _, n := range list.Nodes {
			if inner := w.entries[n]; inner != nil {
				w.statement(inner)
			}
		}
		at = inside.end
	}
	if len(blocks) == 0 { // all on one line
		for end := at; end < e.tokens.end; end = w.after(end) {
			if w.is(end, "raise", "throw") {
				w.raises = true
				w.expression(extent{at, end}, true)
				return
			}
		}
		w.acts = true
	}
	w.expression(extent{at, e.tokens.end}, true)
}

// isGated reports whether a statement is an if without an else, whose condition reads only new names.
func (w *weigher) isGated(e *entry) bool {
	blocks := w.blocksOf(e)
	if !w.is(e.tokens.start, "if") || len(blocks) != 1 {
		return false
	}
	all := extent{e.tokens.start, w.tokensIn(outline.Span{Start: blocks[0].Open}).start}
	condition := weigher{reader: w.reader}
	condition.expression(all, true)
	for i := all.start; i < all.end; i++ {
		// Such a branch runs when the option is not set, which is what every existing caller gets.
		if w.is(i, "!", "==", "or", "||", "not", "is") && !w.is(i-1, "is") && !w.is(i+1, "not") {
			return false
		}
	}
	return !condition.acts && slices.ContainsFunc(condition.reads, w.isNew)
}

// target weighs what stands before the sign of an assignment.
func (w *weigher) target(all extent) {
	for i := all.start; i < all.end; {
		switch {
		case w.is(i, ":"): // a type follows
			return
		case w.is(i, "@") || !w.isWord(i) || slices.Contains(inertWords, string(w.text(i))):
			w.acts = w.acts || w.is(i, "*")
			i++
		default:
			path, end := w.path(i, all.end)
			if w.acts = w.acts || w.is(end, "("); !w.isWord(end) || end == all.end { // or else it is a type
				w.writes = append(w.writes, path)
			}
			i = end
		}
	}
}

// expression weighs tokens that are evaluated. With assigning, they may hold whole statements.
func (w *weigher) expression(all extent, assigning bool) {
	for i := all.start; i < all.end; {
		if w.tokens[i].kind == literal && strings.ContainsAny(string(w.text(i)), "{`") {
			w.acts = true // it may hold code
		}
		name := string(w.text(i))
		if !w.isWord(i) || slices.Contains(inertWords, name) {
			w.acts = w.acts || w.is(i, "++", "--") || w.is(i, "?") && w.file.Language.Name == "rust" || w.is(i, "-") && w.is(i-1, "<") && w.joined(i)
			i++
			continue
		}
		path, end := w.path(i, all.end)
		switch isCall := w.is(end, "(") || w.is(end, "!") && w.joined(end); {
		case slices.Contains(jumpWords, name):
			w.acts, w.jumps = true, true
		case name == "await":
			w.acts = true
		case isCall && slices.Contains(pureFunctions, path):
		case isCall:
			w.acts = true
			if at := strings.LastIndexByte(path, '.'); at > 0 && path[:at] != "self" && path[:at] != "this" {
				path = path[:at]
			}
			w.touches = append(w.touches, path)
		case assigning && end < all.end && (w.is(end, "=", ":=", "++", "--") || w.isCompound(end)) && !w.is(i-1, "(", ","):
			w.writes = append(w.writes, path)
		case !constantish.MatchString(path) && !slices.Contains(pureFunctions, path):
			// Ruby calls a method without parentheses.
			w.acts = w.acts || w.dialect.endsWithEnd && !w.is(i-1, "@") && (end > i+1 || w.isWord(end) && end < all.end)
			w.reads = append(w.reads, path)
		}
		i = end
	}
}

// path reads a name with its members and its constant subscripts.
func (w *weigher) path(i, end int) (string, int) {
	path := string(w.text(i))
	for i++; i+1 < end; {
		switch {
		case w.is(i, ".", "->", "::") && w.isWord(i+1):
			path, i = path+"."+string(w.text(i+1)), i+2
		case w.is(i, "[") && w.tokens[i].closer == i+2 && w.tokens[i+1].kind == literal:
			path, i = path+"["+string(w.text(i+1))+"]", i+3
		default:
			return path, i
		}
	}
	return path, i
}
