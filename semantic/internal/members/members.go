// Package members tells a merge which things in a file have an identity, and where their order has a meaning:
// parameters, keys, cases, props, routes, dependencies and the like.
//
// One reader cuts any text into nested lists, by its brackets, separators and indentation. Each language has a
// table of rules that says what the entries of those lists are. Nothing here reaches a file's facts, so a rule
// can change from one release to the next.
package members

import (
	"regexp"
	"sort"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// maxSize is the largest file, in bytes, whose lists are read.
const maxSize = 2 << 20

// File is one version of a file as a merge sees it.
type File struct {
	// Outline has the file's symbols or, for a format that has none, its entries.
	*outline.Outline

	dialect    *dialect
	isTest     bool
	hasRecords bool
	literals   []outline.Span // where the outline's own will not do
	regions    []outline.Span // the parts that are read, each as a list
	claims     []claim        // those that the reader cannot see
	// documents is nil for anything but YAML.
	documents []*outline.Node

	once    sync.Once
	reading *reader
}

var testFile = regexp.MustCompile(`(^|[/_.])(tests?|spec)[/_.]|Tests?\.\w+$`)

// Read returns nil for a kind of file that it does not know, for binary input and past the limits of an outline.
func Read(name string, src []byte) *File {
	d := dialectOf(name)
	if d == nil || outline.IsBinary(src) {
		return nil
	}
	f := &File{dialect: d, isTest: testFile.MatchString(name), regions: []outline.Span{outline.Body(src)}}
	language := outline.LanguageOf(name)
	if d.like != "" {
		language = outline.LanguageOf(d.like)
	}
	switch {
	case d.component:
		f.readComponent(src)
	case language != nil:
		f.Outline = outline.Of(language, src)
	case len(src) <= maxSize:
		f.Outline = outline.Compose(d.language, src, d.scan(src))
	}
	if f.Outline == nil {
		return nil
	}
	if d.prepare != nil && f.Errors == 0 {
		d.prepare(f)
	}
	return f
}

// HasSymbols reports whether a kind of file has definitions to which a policy about symbols applies.
func HasSymbols(name string) bool {
	d := dialectOf(name)
	return outline.LanguageOf(name) != nil || d != nil && d.component
}

// lists reads the file's lists, once.
func (f *File) lists() *reader {
	f.once.Do(func() { f.reading = f.read(f.regions) })
	return f.reading
}

// Within returns the outermost lists that lie in a span.
func (f *File) Within(span outline.Span) []*outline.List {
	var found []*outline.List
	var search func(lists []*outline.List)
	search = func(lists []*outline.List) {
		lists = lists[sort.Search(len(lists), func(i int) bool { return lists[i].Close > span.Start }):]
		for _, list := range lists {
			switch {
			case list.Open >= span.End:
				return
			case list.Open >= span.Start && list.Close <= span.End && (list.Opener != "" || f.dialect.prose):
				found = append(found, list)
			default:
				for _, n := range overlapping(list.Nodes, span) {
					search(n.Inner)
				}
			}
		}
	}
	search(f.lists().roots)
	return found
}

func overlapping(nodes []*outline.Node, span outline.Span) []*outline.Node {
	nodes = nodes[sort.Search(len(nodes), func(i int) bool { return nodes[i].End > span.Start }):]
	return nodes[:sort.Search(len(nodes), func(i int) bool { return nodes[i].Start >= span.End })]
}

// entryOf finds what the reader made of a node of the outline. It is nil if the two disagree on its extent.
func (f *File) entryOf(n *outline.Node) *entry {
	if e := f.lists().entries[n]; e != nil {
		return e
	}
	lists := f.lists().roots
	for len(lists) > 0 {
		at := sort.Search(len(lists), func(i int) bool { return lists[i].Close > n.Decl })
		if at == len(lists) {
			break
		}
		around := overlapping(lists[at].Nodes, outline.Span{Start: n.Decl, End: n.Decl + 1})
		if len(around) == 0 {
			break
		}
		if around[0].Decl == n.Decl && around[0].CodeEnd == n.CodeEnd {
			return f.lists().entries[around[0]]
		}
		lists = around[0].Inner
	}
	return nil
}

// withoutGrammar makes the entries of a file its outline.
func (f *File) withoutGrammar() {
	r := f.lists()
	composed := outline.Compose(f.Language, f.Source, f.Literals())
	composed.Errors, composed.Problem = f.Errors, f.Problem
	if f.Outline = composed; len(r.roots) == 1 && r.balanced {
		r.define(r.roots[0])
		composed.SetMembers(r.roots[0])
	}
}

// define makes definitions of the entries that have a name, and containers of those that a rule calls so.
func (r *reader) define(list *outline.List) {
	for _, n := range list.Nodes {
		e := r.entries[n]
		if e == nil || e.rule == nil || n.Name == "" {
			continue
		}
		n.Role, n.Kind = outline.Definition, e.rule.kind()
		if last := len(n.Inner) - 1; e.rule.container != leaf && last >= 0 {
			n.Members = n.Inner[last]
			n.Members.Extensible = e.rule.container == joinable
			r.define(n.Members)
		}
	}
}

// ByBrackets outlines code that its grammar cannot read, such as newer syntax. It is nil if the brackets do not match.
func (f *File) ByBrackets() *File {
	if !f.dialect.code || f.dialect.component {
		return nil
	}
	plain := &File{Outline: f.Outline, dialect: f.dialect, isTest: f.isTest, regions: f.regions}
	if plain.withoutGrammar(); plain.Root.Members == nil {
		return nil
	}
	return plain
}

// edited gives a file an outline of its own, in which change may alter each node. A parsed outline is shared.
func (f *File) edited(change func(n, parent *outline.Node)) {
	var clone func(n *outline.Node) *outline.Node
	clone = func(n *outline.Node) *outline.Node {
		own := *n
		if n.Members != nil {
			list := *n.Members
			own.Members, list.Nodes = &list, make([]*outline.Node, len(list.Nodes))
			for i, member := range n.Children() {
				list.Nodes[i] = clone(member)
			}
		}
		return &own
	}
	o := *f.Outline
	o.Root = clone(o.Root)
	o.Root.Walk(change)
	f.Outline = &o
}
