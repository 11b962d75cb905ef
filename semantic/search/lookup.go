package search

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Lookup returns up to limit symbols that text names, with no guessing. It takes
//
//	a symbol id
//	a name, alone or after its type, package or module: Close, Conn.Close, net::Conn::Close
//	a file or a folder, or the end of a file's path: net/dial.go, net/, dial.go
//	a place in a file: net/dial.go::Dialer.Dial, net/dial.go:120
func (ix *Index) Lookup(g *graph.Graph, text string, limit int) []graph.Symbol {
	text = strings.Trim(text, "`'\" \t\r\n")
	if text == "" || limit <= 0 {
		return nil
	}
	if s, ok := g.Symbol(strings.ToLower(text)); ok {
		return []graph.Symbol{s}
	}
	hits := ix.atPath(g, text, limit)
	if len(hits) == 0 {
		hits = ix.named(g, text, limit)
	}
	var found []graph.Symbol
	for _, h := range hits[:min(len(hits), limit)] {
		found = append(found, h.result())
	}
	return found
}

func (ix *Index) atPath(g *graph.Graph, text string, limit int) []hit {
	file, within := text, ""
	if _, whole := g.File(text); !whole {
		file, within, _ = strings.Cut(text, ":")
		file = strings.TrimPrefix(strings.ReplaceAll(file, `\`, "/"), "./")
	}
	var hits []hit
	for _, name := range ix.filesCalled(g, file) {
		if f, ok := g.File(name); ok && f.Facts != nil && len(hits) < limit {
			for _, symbol := range symbolsAt(f.Facts.Symbols, strings.TrimPrefix(within, ":")) {
				hits = append(hits, hit{path: name, symbol: symbol, declared: &f.Facts.Symbols[symbol]})
			}
		}
	}
	return hits
}

// filesCalled returns the file at this path, or else those in this folder or
// whose path ends so, the shallowest and most likely first.
func (ix *Index) filesCalled(g *graph.Graph, name string) []string {
	if _, ok := g.File(name); ok {
		return []string{name}
	}
	if !strings.ContainsAny(name, "/.") {
		return nil
	}
	folder, ending := strings.TrimSuffix(name, "/")+"/", "/"+name
	factors := traitFactors(nil)
	var files []hit
	for _, p := range ix.parts {
		for n := range p.files {
			file := &p.files[n]
			if !p.dead.has(uint32(n)) && (strings.HasPrefix(file.path, folder) || strings.HasSuffix(file.path, ending)) {
				files = append(files, hit{path: file.path, score: factors[file.traits] * shallowness(file.path)})
			}
		}
	}
	slices.SortFunc(files, bestFirst)
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path
	}
	return paths
}

func shallowness(file string) float32 { return 1 / (1 + 0.02*float32(strings.Count(file, "/"))) }

// symbolsAt picks a file's symbols by a line or a name; by nothing, it takes all
// but the members of structs and enums, which come with their owners.
func symbolsAt(symbols []syntax.Symbol, within string) []int {
	lineText, _, _ := strings.Cut(within, ":") // a column may follow
	if line, err := strconv.Atoi(lineText); err == nil {
		for i := len(symbols) - 1; i >= 0; i-- {
			if symbols[i].Line <= line && line <= symbols[i].EndLine {
				return []int{i}
			}
		}
		within = ""
	}
	var picked []int
	for i := range symbols {
		s := &symbols[i]
		if s.QualifiedName == within {
			return []int{i}
		}
		if s.Name == within || within == "" && s.Kind != syntax.Field && s.Kind != syntax.Variant {
			picked = append(picked, i)
		}
	}
	return picked
}

// maxRepeats is how many namesakes are read to find the one that "#2" means.
const maxRepeats = 1000

// named finds symbols by name. Those in the same case come first.
func (ix *Index) named(g *graph.Graph, text string, limit int) []hit {
	if strings.Contains(text, " ") && !strings.HasPrefix(text, "impl ") {
		return nil
	}
	// A key, an operator or a Rust impl has more than letters in its name.
	if hits := ix.withName(g, text, nil, limit); len(hits) > 0 {
		return hits
	}
	text, repeat := cutRepeat(text)
	parts := nameParts(text)
	if len(parts) == 0 || strings.HasSuffix(text, "?") {
		return nil
	}
	if repeat != "" {
		limit = max(limit, maxRepeats)
	}
	hits := ix.withName(g, parts[len(parts)-1], parts[:len(parts)-1], limit)
	return slices.DeleteFunc(hits, func(h hit) bool { return !strings.HasSuffix(h.declared.QualifiedName, repeat) })
}

// cutRepeat splits off the "#2" that tells namesakes of one file apart.
func cutRepeat(name string) (rest, repeat string) {
	if i := strings.LastIndexByte(name, '#'); i > 0 {
		if _, err := strconv.Atoi(name[i+1:]); err == nil {
			return name[:i], name[i:]
		}
	}
	return name, ""
}

func nameParts(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !isNameRune(r) })
}

func (ix *Index) withName(g *graph.Graph, name string, qualifiers []string, limit int) []hit {
	factors := traitFactors(nil)
	top := leaders{limit: limit}
	key := nameTerm(name)
	for _, p := range ix.parts {
		for _, post := range p.postingsOf(key) {
			if p.dead.has(p.fileOf[post.symbol()]) {
				continue
			}
			h := p.hit(post.symbol(), factors[p.traits[post.symbol()]])
			if !h.declare(g) || !strings.EqualFold(h.declared.Name, name) {
				continue
			}
			h.score *= fit(qualifiers, h.path, h.declared) * shallowness(h.path)
			if h.declared.Name != name {
				h.score /= 8
			}
			if h.score > 0 && h.score >= top.floor {
				top.offer(h)
			}
		}
	}
	return top.best()
}

// fit says how well the qualifiers describe a symbol's place, or 0 if they do
// not. They must occur in order among its folders, its file and its owners.
func fit(qualifiers []string, file string, s *syntax.Symbol) float32 {
	owners := nameParts(ownerOf(s))
	if len(qualifiers) == 0 {
		return 1 / (1 + 0.2*float32(len(owners)))
	}
	dir, base := path.Split(placeOf(file))
	folders := nameParts(dir)
	place := slices.Concat(folders, nameParts(base), owners)
	score := float32(1)
	for i := len(place) - 1; i >= 0 && len(qualifiers) > 0; i-- {
		last := qualifiers[len(qualifiers)-1]
		inFileName := i >= len(folders) && i < len(place)-len(owners)
		switch {
		case strings.EqualFold(place[i], last):
			qualifiers = qualifiers[:len(qualifiers)-1]
			if place[i] != last {
				score /= 2
			}
		case !inFileName: // many languages leave the file out of a name
			score /= 2
		}
	}
	if len(qualifiers) > 0 {
		return 0
	}
	return score
}
