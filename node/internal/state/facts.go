package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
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

func (f storedFacts) object() gitobj.Object {
	data := binary.AppendUvarint(nil, f.symbols)
	data = append(binary.AppendUvarint(data, uint64(len(f.language))), f.language...)
	return gitobj.Object{Type: factsType, Data: append(data, f.encoded...)}
}

func storedFactsOf(facts *syntax.Facts) storedFacts {
	if facts == nil {
		return storedFacts{}
	}
	return storedFacts{uint64(len(facts.Symbols)), string(facts.Language), facts.Encode()}
}

func (c *content) storedFacts(key partKey) (storedFacts, error) {
	o, err := c.parts().read(key, 0)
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

// Facts returns this build's symbol facts of an entry at a path, or nil if it has none. So two versions of
// a file can always be compared. They are read if stored and extracted if not. The caller must not change them.
func Facts(t gitobj.Tree, path string, e gitobj.Entry) (*syntax.Facts, error) {
	return FactsOf(t, path, e, nil)
}

// FactsOf is Facts for a caller that may hold text which the tree does not.
func FactsOf(t gitobj.Tree, path string, e gitobj.Entry, text []byte) (*syntax.Facts, error) {
	if !e.Mode.IsRegular() || syntax.LanguageOf(path) == "" {
		return nil, nil
	}
	facts, err := readOrExtract(t, path, e.Hash, text)
	if err != nil {
		return nil, fmt.Errorf("symbols of %q: %w", path, err)
	}
	return facts, nil
}

func readOrExtract(t gitobj.Tree, path string, blob gitobj.Hash, text []byte) (facts *syntax.Facts, err error) {
	extract := func() (*syntax.Facts, error) {
		if text == nil {
			text, err = t.Blob(blob)
			if err != nil {
				return nil, err
			}
		}
		return syntax.Extract(path, text), nil
	}
	c, isStored := t.Reader().(*content)
	if !isStored {
		return extract()
	}
	key := factsKey(path, blob, syntax.ExtractorVersion)
	if facts, ok := c.caches.facts.Get(key); ok {
		return facts, nil
	}
	stored, err := c.storedFacts(key)
	weight := 4 * len(stored.encoded)
	switch {
	case errors.Is(err, errMissing):
		facts, err = extract()
		weight = 2 * len(text)
	case err == nil && len(stored.encoded) > 0:
		facts, err = syntax.DecodeFacts(stored.encoded)
	}
	if err == nil {
		c.caches.facts.Set(key, facts, weight)
	}
	return facts, err
}

// factsUnder prefers those that are stored under a codebase's extractor, which its digest is made of.
func factsUnder(extractor uint32, t gitobj.Tree, path string, e gitobj.Entry) (facts *syntax.Facts, err error) {
	c, isStored := t.Reader().(*content)
	if !isStored || extractor == syntax.ExtractorVersion || !e.Mode.IsRegular() {
		return Facts(t, path, e)
	}
	stored, err := c.storedFacts(factsKey(path, e.Hash, extractor))
	if errors.Is(err, errMissing) {
		return Facts(t, path, e)
	}
	if err == nil && len(stored.encoded) > 0 {
		facts, err = syntax.DecodeFacts(stored.encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("symbols of %q: %w", path, err)
	}
	return facts, nil
}

// GraphFile gathers what the graph of a codebase with that extractor needs to know of one file.
func GraphFile(extractor uint32, t gitobj.Tree, path string, e gitobj.Entry) (graph.File, error) {
	facts, err := factsUnder(extractor, t, path, e)
	file := graph.File{Path: path, Blob: e.Hash, Facts: facts}
	if err == nil && e.Mode.IsRegular() && graph.IsManifest(path) {
		file.Manifest, err = t.Blob(e.Hash)
	}
	return file, err
}
