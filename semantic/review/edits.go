package review

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/internal/refs"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// version is one side of a changed file. It is zero where the file does not exist.
type version struct {
	graph.File
	content []byte
}

type changedFile struct {
	path          string
	before, after version
}

func readFiles(c Change) ([]changedFile, error) {
	read := func(g *graph.Graph, path string) (v version, err error) {
		var exists bool
		if v.File, exists = g.File(path); exists {
			if v.content, err = c.Content(v.File); err != nil {
				return v, fmt.Errorf("read %s for review: %w", path, err)
			}
		}
		return v, nil
	}
	files := make([]changedFile, len(c.Paths))
	for i, path := range slices.Sorted(slices.Values(c.Paths)) {
		before, err := read(c.Before, path)
		if err != nil {
			return nil, err
		}
		after, err := read(c.After, path)
		if err != nil {
			return nil, err
		}
		files[i] = changedFile{path, before, after}
	}
	return files, nil
}

// symbol is a symbol of one version of a file, with the declaration that the graph has for it.
type symbol struct {
	syntax.Symbol
	in   *version
	decl refs.Decl
}

// symbols lists those that the version declares. It is empty for a file that
// nobody wrote by hand for this project.
func (v *version) symbols() []*symbol {
	if v.Facts == nil || v.Facts.Refs.Generated || graph.IsFixture(v.Path) {
		return nil
	}
	byIndex := make([]*symbol, len(v.Facts.Symbols))
	for _, d := range v.Facts.Refs.Decls {
		if d.Symbol < 0 {
			continue
		}
		// A type's own declaration wins over the constructor that is implied for it.
		if byIndex[d.Symbol] == nil || d.Kind != refs.Func {
			byIndex[d.Symbol] = &symbol{v.Facts.Symbols[d.Symbol], v, d}
		}
	}
	return slices.DeleteFunc(byIndex, func(s *symbol) bool { return s == nil })
}

// name is the qualified name without the number that tells overloads apart.
func (s *symbol) name() string {
	if at := strings.LastIndexByte(s.QualifiedName, '#'); at > 0 && strings.Trim(s.QualifiedName[at+1:], "0123456789") == "" {
		return s.QualifiedName[:at]
	}
	return s.QualifiedName
}

func (s *symbol) params() string { return s.in.Facts.Refs.Names.At(s.decl.Params) }

func (s *symbol) text() []byte {
	return s.in.content[min(s.Start, len(s.in.content)):min(s.End, len(s.in.content))]
}

// code is the symbol's words from its signature on, so that neither its doc comment nor its layout counts.
func (s *symbol) code() [][]byte {
	text := s.text()
	return bytes.Fields(text[max(0, bytes.Index(text, []byte(s.Signature))):])
}

func (s *symbol) inGraph() graph.Symbol {
	return graph.Symbol{ID: graph.SymbolID(s.in.Path, s.QualifiedName), Path: s.in.Path, Symbol: s.Symbol}
}

func (s *symbol) finding(severity Severity, category Category, suggestion, format string, args ...any) Finding {
	return Finding{severity, category, s.in.Path, s.Line, s.EndLine, fmt.Sprintf(format, args...), suggestion}
}

// edit is a symbol that differs. before is nil if it was added and after if it
// was removed; they are in different files if it was moved.
type edit struct{ before, after *symbol }

// rewritten reports whether the symbol is new, or its code is.
func (e edit) rewritten() bool {
	return e.after != nil && (e.before == nil || !slices.EqualFunc(e.before.code(), e.after.code(), bytes.Equal))
}

// withoutUnchanged drops the symbols that begin and end both lists alike, which are nearly all.
func withoutUnchanged(old, current []*symbol) (was, now []*symbol) {
	same := func(a, b *symbol) bool {
		return a.Hash == b.Hash && a.QualifiedName == b.QualifiedName && a.Visibility == b.Visibility
	}
	for len(old) > 0 && len(current) > 0 && same(old[0], current[0]) {
		old, current = old[1:], current[1:]
	}
	for len(old) > 0 && len(current) > 0 && same(old[len(old)-1], current[len(current)-1]) {
		old, current = old[:len(old)-1], current[:len(current)-1]
	}
	return old, current
}

// symbolEdits pairs the symbols of the two sides, by the closest likeness first.
func symbolEdits(files []changedFile) []edit {
	var old, current []*symbol
	for i := range files {
		if f := &files[i]; f.after.Path == "" || f.after.Facts != nil && !f.after.Facts.Refs.Unreliable() {
			was, now := withoutUnchanged(f.before.symbols(), f.after.symbols())
			// What a file seems to have lost may be in a part that does not parse.
			was = slices.DeleteFunc(was, func(s *symbol) bool { return f.after.Facts != nil && f.after.Facts.Refs.MayHide(s.Name) })
			now = slices.DeleteFunc(now, func(s *symbol) bool { return f.after.Facts.Refs.MayHide(s.Name) })
			old, current = append(old, was...), append(current, now...)
		}
	}
	type likeness struct {
		path, name, params string
		hash               uint64
	}
	var edits []edit
	for _, likenessOf := range []func(*symbol) likeness{
		func(s *symbol) likeness { return likeness{path: s.in.Path, name: s.name(), hash: s.Hash} },
		func(s *symbol) likeness { return likeness{path: s.in.Path, name: s.name(), params: s.params()} },
		func(s *symbol) likeness { return likeness{path: s.in.Path, name: s.name()} },
		func(s *symbol) likeness { return likeness{name: s.name(), hash: s.Hash} },
		func(s *symbol) likeness { return likeness{name: s.name(), params: string(s.in.Facts.Language)} },
	} {
		waiting := map[likeness][]*symbol{}
		for _, s := range old {
			waiting[likenessOf(s)] = append(waiting[likenessOf(s)], s)
		}
		paired := map[*symbol]bool{}
		for _, s := range current {
			if candidates := waiting[likenessOf(s)]; len(candidates) > 0 {
				was := candidates[0]
				waiting[likenessOf(s)], paired[was], paired[s] = candidates[1:], true, true
				if was.Hash != s.Hash || was.in.Path != s.in.Path || was.Visibility != s.Visibility {
					edits = append(edits, edit{was, s})
				}
			}
		}
		isPaired := func(s *symbol) bool { return paired[s] }
		old, current = slices.DeleteFunc(old, isPaired), slices.DeleteFunc(current, isPaired)
	}
	for _, s := range old {
		edits = append(edits, edit{before: s})
	}
	for _, s := range current {
		edits = append(edits, edit{after: s})
	}
	return edits
}
