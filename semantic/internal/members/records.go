package members

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// The fields of a dataclass or a named tuple are the parameters of its constructor, and merge as those do.

var (
	recordHead  = regexp.MustCompile(`@(?:[\w.]*dataclass|attrs?\.(?:s|define|frozen|mutable)|define|frozen)\b|\bclass\s+\w+[^:]*\b(?:NamedTuple|Struct)\b`)
	keywordOnly = regexp.MustCompile(`\bkw_only\s*=\s*True`)
	className   = regexp.MustCompile(`\bclass\s+(\w+)`)
)

// recordNamed is the name of the record whose class starts with a text, or "" for any other statement.
func recordNamed(head []byte) string {
	name := className.FindSubmatch(head)
	if name == nil || !recordHead.Match(head) || keywordOnly.Match(head) {
		return ""
	}
	return string(name[1])
}

func isRecordField(r *reader, e *entry) bool {
	code := r.code(e)
	return e.in.callee != "" && !bytes.Contains(code, []byte("ClassVar")) && !keywordOnly.Match(code) && !r.is(e.tokens.start, "else", "try")
}

// fieldsOf is the part of a record's body that callers fill in.
func (r *reader) fieldsOf(body *outline.List) *outline.List {
	fields := &outline.List{}
	for _, n := range body.Nodes {
		if bytes.HasSuffix(r.src[n.Decl:n.CodeEnd], []byte("KW_ONLY")) {
			break
		}
		if e := r.entries[n]; e != nil && e.rule != nil && e.rule.what == "field" {
			fields.Nodes = append(fields.Nodes, n)
		}
	}
	return fields
}

func (run Run) allRequiredFields() bool {
	return !slices.ContainsFunc(run.Nodes, func(n *outline.Node) bool {
		e := run.File.entryOf(n)
		return e == nil || e.in.callee == "" || e.in.place != block || e.rule == nil || e.rule.what != "field" || e.Family != ""
	})
}

// HasRecords reports whether a file has a class whose fields callers may pass by position.
func (f *File) HasRecords() bool { return f.hasRecords }

// readRecords prepares Python. It gives the fields of records an order.
func (f *File) readRecords() {
	f.Root.Walk(func(n, _ *outline.Node) {
		f.hasRecords = f.hasRecords || n.Kind == "class" && n.Members != nil && recordNamed(f.Source[n.Decl:n.Members.Open]) != ""
	})
	if !f.hasRecords {
		return
	}
	r := f.lists()
	fields := map[int]*outline.Node{}
	for _, lists := range r.signatures {
		for _, list := range lists {
			for _, n := range list.Nodes {
				if e := r.entries[n]; e != nil && e.in.place == block {
					fields[n.Decl] = n
				}
			}
		}
	}
	f.edited(func(n, _ *outline.Node) {
		if field := fields[n.Decl]; field != nil && n.Role == outline.Definition {
			n.Ordered, n.Family = true, field.Family
		}
	})
}
