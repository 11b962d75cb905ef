package search

import (
	"math/bits"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// trigramFilter is a Bloom filter of a file's three-byte runs, with ASCII case
// ignored. Its length is a power of two, or zero for a file that is not text.
type trigramFilter bitset

var anyTrigram = trigramFilter{^uint64(0)}

func trigramBit(run uint32, filter bitset) uint32 {
	// Setting bit 5 of each byte folds case. That it folds some punctuation too costs little.
	hash := uint64(run&0xffffff|0x202020) * 0x9e3779b97f4a7c15 >> 40
	return uint32(hash) & uint32(len(filter)*64-1)
}

func (b *builder) trigramsOf(content []byte) trigramFilter {
	if content = Text(content); len(content) == 0 {
		return nil
	}
	if FoldsToASCII(content) {
		return anyTrigram
	}
	size := min(1<<bits.Len(uint(len(content)/32)), 1<<12)
	b.scratch = slices.Grow(b.scratch[:0], size)[:size]
	filter := b.scratch
	clear(filter)
	var run uint32
	for _, c := range content {
		run = run<<8 | uint32(c)
		filter.set(trigramBit(run, filter))
	}
	set := 0
	for _, word := range filter {
		set += bits.OnesCount64(word)
	}
	// Fold the filter in half while at most about a third of its bits will be set.
	for len(filter) > 1 && set*5 < len(filter)*64 {
		half := len(filter) / 2
		for i, word := range filter[half:] {
			filter[i] |= word
		}
		filter = filter[:half]
	}
	return trigramFilter(slices.Clone(filter))
}

// requirement is what a file must hold for a pattern to match in it: all these
// trigrams, and one alternative of each choice.
type requirement struct {
	trigrams []uint32
	choices  [][]requirement
}

func (r *requirement) add(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpLiteral:
		var run uint32
		length := 0
		for _, c := range []byte(string(re.Rune)) {
			// Other scripts have other bytes in their other case, and U+FFFD matches any stray byte.
			if c >= utf8.RuneSelf && (re.Flags&syntax.FoldCase != 0 || slices.Contains(re.Rune, utf8.RuneError)) {
				length = 0
				continue
			}
			run = run<<8 | uint32(c)
			if length++; length >= 3 {
				r.trigrams = append(r.trigrams, run)
			}
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range re.Sub {
			r.add(sub)
		}
	case syntax.OpRepeat:
		if re.Min > 0 {
			r.add(re.Sub[0])
		}
	case syntax.OpAlternate:
		choice := make([]requirement, len(re.Sub))
		for i, sub := range re.Sub {
			choice[i].add(sub)
		}
		r.choices = append(r.choices, choice)
	}
}

func (f trigramFilter) meets(r requirement) bool {
	for _, run := range r.trigrams {
		if !bitset(f).has(trigramBit(run, bitset(f))) {
			return false
		}
	}
	for _, choice := range r.choices {
		if !slices.ContainsFunc(choice, f.meets) {
			return false
		}
	}
	return true
}

// TextFile is a file in which a pattern may match.
type TextFile struct {
	Path string
	Blob [20]byte
}

// TextFiles returns, in order of path, every text file in which the pattern
// matches, and some in which it does not.
func (ix *Index) TextFiles(pattern *syntax.Regexp) []TextFile {
	var need requirement
	need.add(pattern)
	var files []TextFile
	for _, p := range ix.parts {
		for n := range p.files {
			file := &p.files[n]
			if len(file.trigrams) > 0 && !p.dead.has(uint32(n)) && file.trigrams.meets(need) {
				files = append(files, TextFile{Path: file.path, Blob: file.blob})
			}
		}
	}
	slices.SortFunc(files, func(a, b TextFile) int { return strings.Compare(a.Path, b.Path) })
	return files
}
