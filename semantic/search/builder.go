package search

import (
	"path"
	"strings"
	"sync"
	"unsafe"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/internal/radix"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// builder makes segments, one after another.
type builder struct {
	*segment
	entries []uint64 // a term, then a posting; in order of symbol
	tally   tally
	file    reading
	// Scratch memory, for trigrams and for sorting.
	scratch bitset
	sorting []uint64
}

var builders = sync.Pool{New: func() any { return &builder{segment: newSegment()} }}

// finish returns the segment of the files added so far, and starts another.
func (b *builder) finish() *segment {
	s := b.segment
	b.sorting = radix.SortByHighHalf(b.entries, b.sorting)
	terms := 0
	for i, entry := range b.entries {
		if i == 0 || entry>>32 != b.entries[i-1]>>32 {
			terms++
		}
	}
	s.reserve(terms, len(b.entries))
	for _, entry := range b.entries {
		s.appendPosting(term(entry>>32), posting(entry))
	}
	b.segment, b.entries = newSegment(), b.entries[:0]
	return s
}

func (b *builder) addFile(file graph.File, content []byte) {
	indexed := indexedFile{path: file.Path, blob: file.Blob, traits: pathTraits(file.Path), trigrams: b.trigramsOf(content)}
	before := len(b.entries)
	var symbolsTraits []traits
	if file.Facts != nil {
		// Only hashes of the text are kept, so it needs no copy.
		src := unsafe.String(unsafe.SliceData(content), len(content))
		indexed.traits |= headerTraits(src)
		symbols := file.Facts.Symbols[:min(len(file.Facts.Symbols), maxFileSymbols)]
		b.file.read(src)
		var placeTerms []term
		for word := range words(placeOf(file.Path)) {
			placeTerms = append(placeTerms, termOf(word))
		}
		symbolsTraits = make([]traits, len(symbols))
		for i := range symbols {
			symbolsTraits[i] = indexed.traits | symbolTraits(&symbols[i])
			for _, t := range placeTerms {
				b.tally.markTerm(t, inPath)
			}
			b.tallyDeclaration(&symbols[i], indexed.traits&(generated|inTests) == 0)
			b.tallyBody(symbols, i)
			b.emit(len(b.traits)+i, symbols[i].Name)
		}
	}
	indexed.size = 1 + len(b.entries) - before
	b.appendFile(indexed, symbolsTraits)
}

func (b *builder) addUnread(file graph.File) {
	b.appendFile(indexedFile{path: file.Path, blob: file.Blob, size: 1, trigrams: anyTrigram}, nil)
}

// placeOf is the part of a path that says what its symbols are about.
func placeOf(file string) string { return strings.TrimSuffix(file, path.Ext(file)) }

func (b *builder) tallyDeclaration(s *syntax.Symbol, withCompounds bool) {
	b.tally.mark(s.Name, inName)
	previous, end := "", 0
	for w := nextWord(s.Name, 0); w.start < len(s.Name); w = nextWord(s.Name, w.end) {
		word := s.Name[w.start:w.end]
		if w.start == end+1 && 'A' <= s.Name[end] && s.Name[end] <= 'Z' {
			b.tally.markTerm(termOf(s.Name[end:w.end]), inName) // the ETag of makeETag
		}
		if withCompounds {
			// "host name" and "hostname" find each other, whichever the name has.
			if previous != "" {
				b.tally.markTerm(termOf(previous+word), inName)
			}
			for _, piece := range b.file.split(word) {
				b.tally.markTerm(termOf(piece), inName)
			}
		}
		previous, end = word, w.end
	}
	b.tally.mark(ownerOf(s), inOwner)
	b.tally.mark(s.Signature, inSignature)
	b.tally.mark(summaryOf(s.Doc), inSummary)
	b.tally.count(s.Doc, docText)
}

// ownerOf is the qualified name without the symbol's own.
func ownerOf(s *syntax.Symbol) string {
	return s.QualifiedName[:max(0, strings.LastIndex(s.QualifiedName, s.Name))]
}

// summaryOf is the first sentence of a doc comment.
func summaryOf(doc string) string {
	doc = strings.TrimSpace(doc)
	doc = doc[:min(len(doc), 240)]
	for _, end := range []string{". ", ".\n", ".\r", "\n\n", "\n\r\n", "\n@"} {
		doc, _, _ = strings.Cut(doc, end)
	}
	return doc
}

// tallyBody counts a symbol's own text. Of its members only the names count, or
// a class would answer every question that one of its methods does.
func (b *builder) tallyBody(symbols []syntax.Symbol, i int) {
	ownText(symbols, i, func(start, end int, next *syntax.Symbol) {
		for _, w := range b.file.between(start, end) {
			b.tally.countTerm(w.term, bodyText)
		}
		if next != nil {
			b.tally.count(next.Name, bodyText)
		}
	})
}

// ownText visits the ranges of a symbol that lie outside its members, each with the member that follows it, if any.
func ownText(symbols []syntax.Symbol, i int, visit func(start, end int, next *syntax.Symbol)) {
	at, end := symbols[i].Start, symbols[i].End
	for j := i + 1; j < len(symbols) && symbols[j].Start < end; j++ {
		if member := &symbols[j]; member.Parent == i && member.Start >= at {
			visit(at, member.Start, member)
			at = min(member.End, end)
		}
	}
	visit(at, end, nil)
}

// emit turns the tally into the postings of one symbol.
func (b *builder) emit(symbol int, name string) {
	b.entries = append(b.entries, uint64(nameTerm(name))<<32|uint64(newPosting(symbol, inName)))
	for t, where := range b.tally.drain {
		b.entries = append(b.entries, uint64(t)<<32|uint64(newPosting(symbol, where)))
	}
}
