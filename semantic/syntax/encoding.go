package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
	"github.com/agentmesh/agentmesh/semantic/internal/wire"
)

// factsFormat is the first byte of encoded facts.
const factsFormat = 1

// Encode gives the stored form of the facts. Equal facts give equal bytes.
func (f *Facts) Encode() []byte {
	w := wire.Writer{Bytes: []byte{factsFormat}}
	w.Text(string(f.Language))

	// Kinds and visibilities are written once, and all other text as one
	// string, which the decoded symbols share.
	var words []string
	var text strings.Builder
	var symbols wire.Writer
	word := func(s string) {
		if !slices.Contains(words, s) {
			words = append(words, s)
		}
		symbols.Len(slices.Index(words, s))
	}
	// within writes s as a part of the text from earliest on, appending it if it is not there.
	within := func(s string, earliest int) {
		at := strings.Index(text.String()[earliest:], s)
		if at < 0 {
			at = text.Len() - earliest
			text.WriteString(s)
		}
		symbols.Len(at)
		symbols.Len(len(s))
	}
	var previous Symbol
	for i, s := range f.Symbols {
		first := text.Len()
		for _, part := range []string{s.Doc, s.Signature, s.QualifiedName, s.Name} {
			within(part, first)
		}
		symbols.Len(text.Len() - first)
		word(string(s.Kind))
		word(string(s.Visibility))
		symbols.Int(i - s.Parent)
		symbols.Int(s.Start - previous.Start)
		symbols.Int(s.End - s.Start)
		symbols.Int(s.Line - previous.Line)
		symbols.Int(s.EndLine - s.Line)
		symbols.Fixed(s.Hash)
		previous = s
	}
	w.Len(len(words))
	for _, s := range words {
		w.Text(s)
	}
	w.Text(text.String())
	w.Len(len(f.Symbols))
	w.Bytes = append(w.Bytes, symbols.Bytes...)
	f.Refs.Write(&w)
	return w.Bytes
}

// DecodeFacts reads what Encode wrote. The result keeps no reference to data.
func DecodeFacts(data []byte) (*Facts, error) {
	if len(data) == 0 {
		return nil, errors.New("symbol facts: no data")
	}
	if data[0] != factsFormat {
		return nil, fmt.Errorf("symbol facts have format version %d and this build reads version %d: upgrade agentmesh", data[0], factsFormat)
	}
	r := wire.NewReader(data[1:])
	f := &Facts{Language: Language(r.Text())}
	f.Symbols = decodeSymbols(r)
	f.Refs = refs.Read(r, len(f.Symbols))
	if err := r.Close(); err != nil {
		return nil, fmt.Errorf("symbol facts: %w", err)
	}
	return f, nil
}

func decodeSymbols(r *wire.Reader) []Symbol {
	words := wire.List[string](r)
	for i := range words {
		words[i] = r.Text()
	}
	text := r.Text()
	part := func() string {
		rest := text[r.Below(len(text)+1):]
		return rest[:r.Below(len(rest)+1)]
	}
	symbols := wire.List[Symbol](r)
	if !r.Require(len(symbols) == 0 || len(words) > 0) {
		return nil
	}
	var previous Symbol
	for i := range symbols {
		s := Symbol{Doc: part(), Signature: part(), QualifiedName: part(), Name: part()}
		text = text[r.Below(len(text)+1):]
		s.Kind = Kind(words[r.Below(len(words))])
		s.Visibility = Visibility(words[r.Below(len(words))])
		s.Parent = i - r.Int()
		s.Start = previous.Start + r.Int()
		s.End = s.Start + r.Int()
		s.Line = previous.Line + r.Int()
		s.EndLine = s.Line + r.Int()
		s.Hash = r.Fixed()
		r.Require(-1 <= s.Parent && s.Parent < i && 0 <= s.Start && s.Start <= s.End)
		symbols[i], previous = s, s
	}
	return symbols
}
