package search

import (
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// builder makes segments, one after another.
type builder struct {
	*segment
	entries []uint64 // a term, then a posting
	tally   tally
	scratch bitset // for trigrams
}

func newBuilder() *builder {
	return &builder{segment: &segment{byPath: make(map[string]uint32)}}
}

// finish returns the segment of the files added so far, and starts another.
func (b *builder) finish() *segment {
	s := b.segment
	slices.Sort(b.entries)
	s.postings = make([]posting, 0, len(b.entries))
	for _, entry := range b.entries {
		s.appendPosting(term(entry>>32), posting(entry))
	}
	b.segment, b.entries = &segment{byPath: make(map[string]uint32)}, b.entries[:0]
	return s
}

func (b *builder) addFile(file graph.File, content []byte) {
	indexed := indexedFile{path: file.Path, blob: file.Blob, traits: pathTraits(file.Path), trigrams: b.trigramsOf(content)}
	before := len(b.entries)
	var symbolsTraits []traits
	if file.Facts != nil {
		src := string(content)
		indexed.traits |= headerTraits(src)
		symbols := file.Facts.Symbols[:min(len(file.Facts.Symbols), maxFileSymbols)]
		place := placeOf(file.Path)
		var known vocabulary
		if indexed.traits&(generated|inTests) == 0 {
			known.text = src
		}
		for i := range symbols {
			symbolsTraits = append(symbolsTraits, indexed.traits|symbolTraits(&symbols[i]))
			b.tally.mark(place, inPath)
			b.tallyDeclaration(&symbols[i], &known)
			b.tallyBody(symbols, i, src)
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

func (b *builder) tallyDeclaration(s *syntax.Symbol, known *vocabulary) {
	b.tally.mark(s.Name, inName)
	previous := ""
	for word := range words(s.Name) {
		if known.text != "" {
			// "host name" and "hostname" find each other, whichever the name has.
			if previous != "" {
				b.tally.markWord(previous+word, inName)
			}
			for _, piece := range known.split(word) {
				b.tally.markWord(piece, inName)
			}
		}
		previous = word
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
func (b *builder) tallyBody(symbols []syntax.Symbol, i int, src string) {
	end := min(symbols[i].End, len(src))
	at := min(symbols[i].Start, end)
	for j := i + 1; j < len(symbols) && symbols[j].Start < end; j++ {
		if member := &symbols[j]; member.Parent == i && member.Start >= at {
			b.tally.count(src[at:member.Start], bodyText)
			b.tally.count(member.Name, bodyText)
			at = min(member.End, end)
		}
	}
	b.tally.count(src[at:end], bodyText)
}

// emit turns the tally into the postings of one symbol.
func (b *builder) emit(symbol int, name string) {
	b.entries = append(b.entries, uint64(nameTerm(name))<<32|uint64(newPosting(symbol, inName)))
	for t, where := range b.tally.drain {
		b.entries = append(b.entries, uint64(t)<<32|uint64(newPosting(symbol, where)))
	}
}

// vocabulary splits names that run their words together, such as "readconfig",
// into words that the same file uses by themselves. A dictionary of the whole
// tree would make one file's postings depend on every other file.
type vocabulary struct {
	text string
	uses map[uint64]int
}

// split returns the pieces of word, or nil if it is not made of known words.
func (v *vocabulary) split(word string) []string {
	const shortestPiece = 3
	if len(word) < 2*shortestPiece {
		return nil
	}
	if v.uses == nil {
		v.uses = make(map[uint64]int)
		for w := range words(v.text) {
			if len(w) >= shortestPiece {
				v.uses[foldedHash(w)]++
			}
		}
	}
	// from[end] is where the last piece begins in the best split of word[:end],
	// which is the one whose pieces are longest.
	var from, quality [longestWord + 1]int
	for end := 1; end <= len(word); end++ {
		from[end], quality[end] = end-1, quality[end-1]
		for start := 0; start+shortestPiece <= end; start++ {
			size := end - start
			if size < len(word) && quality[start]+size*size > quality[end] && v.uses[foldedHash(word[start:end])] > 0 {
				from[end], quality[end] = start, quality[start]+size*size
			}
		}
	}
	var pieces []string
	covered := 0
	for end := len(word); end > 0; end = from[end] {
		if piece := word[from[end]:end]; len(piece) >= shortestPiece {
			pieces = append(pieces, piece)
			covered += len(piece)
		}
	}
	if len(pieces) < 2 || covered < len(word)-1 {
		return nil
	}
	return pieces
}
