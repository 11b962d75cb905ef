package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// storedFacts is a file's symbol facts behind a header that Apply can read
// without decoding them. Every ordinary file has one, even with no symbols, so
// that a build with more grammars cannot change what a digest was made of.
type storedFacts struct {
	symbols  uint64
	language string
	encoded  []byte
}

func (f storedFacts) object() Object {
	data := binary.AppendUvarint(nil, f.symbols)
	data = append(binary.AppendUvarint(data, uint64(len(f.language))), f.language...)
	return Object{factsType, append(data, f.encoded...)}
}

func storedFactsOf(facts *syntax.Facts) storedFacts {
	if facts == nil {
		return storedFacts{}
	}
	return storedFacts{uint64(len(facts.Symbols)), string(facts.Language), facts.Encode()}
}

func (t Tree) storedFacts(key partKey) (storedFacts, error) {
	if t.stored == nil {
		return storedFacts{}, errMissing
	}
	o, err := t.parts().read(key, 0)
	if err != nil {
		return storedFacts{}, err
	}
	symbols, n := binary.Uvarint(o.Data)
	rest := o.Data[max(n, 0):]
	length, m := binary.Uvarint(rest)
	if n <= 0 || m <= 0 || length > uint64(len(rest)-m) {
		return storedFacts{}, errors.New("has a damaged header")
	}
	rest = rest[m:]
	return storedFacts{symbols, string(rest[:length]), rest[length:]}, nil
}

// Facts returns the symbol facts of an entry at a path, or nil if it has none.
// They are read if stored and extracted if not. The caller must not change them.
func (t Tree) Facts(path string, e Entry) (*syntax.Facts, error) {
	return t.FactsOf(path, e, nil)
}

// FactsOf is Facts for a caller that may hold content which the tree does not.
func (t Tree) FactsOf(path string, e Entry, content []byte) (*syntax.Facts, error) {
	if !e.Mode.IsRegular() || syntax.LanguageOf(path) == "" {
		return nil, nil
	}
	key := factsKey(path, e.Hash, syntax.ExtractorVersion)
	if facts, ok := t.caches.facts.Get(key); ok {
		return facts, nil
	}
	var facts *syntax.Facts
	stored, err := t.storedFacts(key)
	weight := 4 * len(stored.encoded)
	switch {
	case errors.Is(err, errMissing):
		if err = nil; content == nil {
			content, err = t.Blob(e.Hash)
		}
		facts, weight = syntax.Extract(path, content), 2*len(content)
	case err == nil && len(stored.encoded) > 0:
		facts, err = syntax.DecodeFacts(stored.encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("symbols of %q: %w", path, err)
	}
	t.caches.facts.Set(key, facts, weight)
	return facts, nil
}

// GraphFile gathers what the graph needs to know of one file.
func (t Tree) GraphFile(path string, e Entry) (graph.File, error) {
	facts, err := t.Facts(path, e)
	file := graph.File{Path: path, Blob: e.Hash, Facts: facts}
	if err == nil && e.Mode.IsRegular() && graph.IsManifest(path) {
		file.Manifest, err = t.Blob(e.Hash)
	}
	return file, err
}
