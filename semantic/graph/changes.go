package graph

import (
	"bytes"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Ids within a table differ from one version of a file to the next, so
// versions are compared by hashes of what the ids stand for.

// exprHashes returns a hash for each of the file's expressions.
func (f *file) exprHashes() []uint64 {
	hashes := make([]uint64, len(f.Exprs))
	for i, e := range f.Exprs {
		arg := uint64(e.Arg)
		if e.Op != refs.OpResult {
			arg = hashes[e.Arg]
		}
		hashes[i] = hashNumber(hashNumber(hashText(hashSeed+uint64(e.Op), f.text(e.Name)), hashes[e.Of]), arg)
	}
	return hashes
}

// declHashes returns a hash of what others can see of each declaration.
func (f *file) declHashes() []uint64 {
	exprs := f.exprHashes()
	hashes := make([]uint64, len(f.Decls))
	for i, d := range f.Decls {
		h := hashText(hashText(hashText(hashSeed, f.text(d.Owner)), f.text(d.Name)), f.text(d.Params))
		h = hashNumber(hashNumber(h, exprs[d.Type]), exprs[d.On])
		hashes[i] = hashNumber(h, uint64(d.Kind)<<16|uint64(d.Flags))
	}
	return hashes
}

// useHashes returns a hash of each use, with or without the symbol that it is in.
func (f *file) useHashes(withSymbol bool) []uint64 {
	exprs := f.exprHashes()
	hashes := make([]uint64, len(f.Uses))
	for i, u := range f.Uses {
		h := hashText(exprs[u.Expr], f.text(u.Keywords))
		if withSymbol {
			h = hashText(h, place{f, int(u.From)}.qualifiedName())
		}
		hashes[i] = hashNumber(h, uint64(u.Kind)<<16|uint64(u.Flags)<<8|uint64(u.Args))
	}
	return hashes
}

// positions maps each hash to where it first occurs.
func positions(hashes []uint64) map[uint64]int {
	at := make(map[uint64]int, len(hashes))
	for i := len(hashes) - 1; i >= 0; i-- {
		at[hashes[i]] = i
	}
	return at
}

// declsOnlyIn returns the declarations of a that b lacks, or has in another form. Either may be nil.
func declsOnlyIn(a, b *file) []decl {
	if a == nil || b != nil && a.Table == b.Table {
		return nil
	}
	var kept map[uint64]int
	if b != nil && samePackage(a, b) {
		kept = positions(b.declHashes())
	}
	var only []decl
	for i, h := range a.declHashes() {
		if _, ok := kept[h]; !ok {
			only = append(only, decl{a, i})
		}
	}
	return only
}

// usesOnlyIn returns the indices of the uses of a that b, which may be nil, lacks.
func usesOnlyIn(a, b *file) []int {
	if a == nil || b != nil && a.Table == b.Table {
		return nil
	}
	var had map[uint64]int
	if b != nil {
		had = positions(b.useHashes(true))
	}
	var only []int
	for i, h := range a.useHashes(true) {
		if _, ok := had[h]; !ok {
			only = append(only, i)
		}
	}
	return only
}

// loss is what a change took from one file, or altered in it.
type loss struct {
	path  string
	decls []decl
	whole bool // the file is gone, or is a manifest
}

// losses returns what a change did that could break a reference. Most changes
// only edit bodies and add declarations, and have none.
func losses(before, after *Graph, changed []string) []loss {
	var out []loss
	for _, p := range changed {
		was, now := before.file(p), after.file(p)
		if was == nil {
			continue
		}
		l := loss{path: p, decls: append(declsOnlyIn(was, now), asyncChanged(was, now)...), whole: now == nil || !bytes.Equal(was.Manifest, now.Manifest)}
		if l.whole || len(l.decls) > 0 && was.family.resolved() {
			out = append(out, l)
		}
	}
	return out
}

// counterparts finds the uses of one version of a file in another.
type counterparts struct {
	from, to *file
	hashes   []uint64
	at       map[uint64]int
}

func (c *counterparts) of(index int, withSymbol bool) (refs.Use, bool) {
	if c.to == nil {
		return refs.Use{}, false
	}
	if c.to.Table == c.from.Table {
		return c.to.Uses[index], true
	}
	if c.at == nil {
		c.hashes, c.at = c.from.useHashes(withSymbol), positions(c.to.useHashes(withSymbol))
	}
	i, ok := c.at[c.hashes[index]]
	if !ok {
		return refs.Use{}, false
	}
	return c.to.Uses[i], true
}

// unread reports whether the change left a source file that could not be read,
// so that what it seems to have lost may still be there.
func unread(g *Graph, changed []string) bool {
	for _, p := range changed {
		if f := g.file(p); f != nil && f.Facts == nil && familyOfPath(p).resolved() {
			return true
		}
	}
	return false
}

// describe names the target of a use for a message.
func (c call) describe() string {
	if c.target.state == declared {
		return strings.TrimSuffix(c.target.decls[0].path(), "."+refs.Constructor)
	}
	return strings.TrimPrefix(c.name(), "mod ")
}

// importDropped reports whether a use is of a name that its file imported before, and has no longer.
func importDropped(before, after call) bool {
	e := before.file.Exprs[before.use.Expr]
	if e.Op != refs.OpName {
		return false
	}
	scope := before.file.text(before.file.Exprs[e.Of].Name)
	declarations := func(f *file) []decl { return append(f.named(scope, before.name()), f.named("", before.name())...) }
	was := declarations(before.file)
	return len(was) > 0 && was[0].forwards() && len(declarations(after.file)) == 0
}
