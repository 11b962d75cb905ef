package graph

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// FileScope is the qualified name of the symbol that stands for a file's code
// outside any declaration: its imports and top-level statements.
const FileScope = "<file>"

// Symbol is a declaration with its place in the tree.
type Symbol struct {
	ID, Path string
	syntax.Symbol
}

// SymbolID returns a UUID that lasts as long as the symbol keeps its file and
// its qualified name, and is the same on every node.
func SymbolID(path, qualifiedName string) string {
	// The first four bytes are the file's index key, so that finding a symbol
	// by its id needs no table of all symbols.
	var id [16]byte
	binary.BigEndian.PutUint32(id[:], uint32(pathKey(path)))
	sum := sha256.Sum256(append(append(append(make([]byte, 0, 256), path...), 0), qualifiedName...))
	copy(id[4:], sum[:])
	id[6] = id[6]&0x0f | 0x80 // version 8
	id[8] = id[8]&0x3f | 0x80 // RFC 9562 variant
	var text [32]byte
	hex.Encode(text[:], id[:])
	return string(text[:8]) + "-" + string(text[8:12]) + "-" + string(text[12:16]) + "-" + string(text[16:20]) + "-" + string(text[20:])
}

// pathKey is a part of every symbol id, so it must never change.
func pathKey(path string) key {
	sum := sha256.Sum256([]byte(path))
	return key(binary.BigEndian.Uint32(sum[:]))
}

// Symbol finds a symbol by its id.
func (g *Graph) Symbol(id string) (Symbol, bool) {
	if len(id) != 36 {
		return Symbol{}, false
	}
	id = strings.ToLower(id)
	prefix, err := hex.DecodeString(id[:8])
	if err != nil || len(prefix) != 4 {
		return Symbol{}, false
	}
	for f := range g.lookup(key(binary.BigEndian.Uint32(prefix))) {
		for i := -1; f.Facts != nil && i < len(f.Facts.Symbols); i++ {
			if at := (place{f, i}); SymbolID(f.Path, at.qualifiedName()) == id {
				return at.symbol(), true
			}
		}
	}
	return Symbol{}, false
}

// IsImport reports whether a symbol only binds what another module offers, as const { a } = require("b") does.
func (g *Graph) IsImport(s Symbol) bool {
	at, ok := g.placeOf(s)
	return ok && s.Parent < 0 && len(at.decls()) == 0 && slices.ContainsFunc(at.file.named("", s.Name), decl.forwards)
}

// place is a symbol of a file, or with index -1 the file's own scope.
type place struct {
	file  *file
	index int
}

func (p place) outline() *syntax.Symbol {
	if p.index >= 0 {
		return &p.file.Facts.Symbols[p.index]
	}
	return &syntax.Symbol{
		Name: path.Base(p.file.Path), QualifiedName: FileScope, Kind: syntax.Module,
		Visibility: syntax.Public, Parent: -1, Line: 1, EndLine: 1,
	}
}

func (p place) qualifiedName() string {
	if p.index < 0 {
		return FileScope
	}
	return p.outline().QualifiedName
}

func (p place) symbol() Symbol {
	return Symbol{ID: SymbolID(p.file.Path, p.qualifiedName()), Path: p.file.Path, Symbol: *p.outline()}
}

// placeOf finds a symbol in this graph. It may have come from another version of the tree.
func (g *Graph) placeOf(s Symbol) (place, bool) {
	f := g.file(s.Path)
	if f == nil || f.Facts == nil {
		return place{}, false
	}
	for i := range f.Facts.Symbols {
		if f.Facts.Symbols[i].QualifiedName == s.QualifiedName {
			return place{f, i}, true
		}
	}
	return place{f, -1}, s.QualifiedName == FileScope
}

// end returns the index after the symbol's last member.
func (p place) end() int {
	end := p.index + 1
	for p.index >= 0 && end < len(p.file.Facts.Symbols) && p.file.Facts.Symbols[end].Parent >= p.index {
		end++
	}
	return end
}

// decls returns the declarations that the symbol stands for.
func (p place) decls() []decl {
	var out []decl
	for i := range p.file.Decls {
		if p.index >= 0 && int(p.file.Decls[i].Symbol) == p.index {
			out = append(out, decl{p.file, i})
		}
	}
	return out
}
