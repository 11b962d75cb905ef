package syntax

import (
	"fmt"
	"slices"
	"strings"
)

// Change says what happened to a symbol.
type Change string

// The changes of the Agent Protocol.
const (
	Added    Change = "added"
	Modified Change = "modified"
	Deleted  Change = "deleted"
)

// SymbolChange is one difference between two versions of a file.
type SymbolChange struct {
	QualifiedName string
	Kind          Kind
	Change        Change
}

func (f *Facts) symbols() []Symbol {
	if f == nil {
		return nil
	}
	return f.Symbols
}

// Diff lists the symbols that were added or modified, in the order of after,
// then those that were deleted. A symbol that only moved has not changed, nor
// has a class of which only members did. Either argument may be nil.
func Diff(before, after *Facts) []SymbolChange {
	old := before.symbols()
	// Namesakes are numbered by position, so they are paired by content first.
	left := make(map[string][]int, len(old))
	for i, s := range old {
		name := withoutNumber(s.QualifiedName)
		left[name] = append(left[name], i)
	}
	paired := make([]bool, len(old))
	take := func(s Symbol, accept func(int) bool) bool {
		name := withoutNumber(s.QualifiedName)
		candidates := left[name]
		at := slices.IndexFunc(candidates, accept)
		if at < 0 {
			return false
		}
		paired[candidates[at]] = true
		copy(candidates[1:], candidates[:at])
		left[name] = candidates[1:]
		return true
	}
	var differing []Symbol
	for _, s := range after.symbols() {
		if !take(s, func(i int) bool { return old[i].Hash == s.Hash }) {
			differing = append(differing, s)
		}
	}
	var changes []SymbolChange
	for _, s := range differing {
		change := Added
		if take(s, func(int) bool { return true }) {
			change = Modified
		}
		changes = append(changes, SymbolChange{s.QualifiedName, s.Kind, change})
	}
	for i, s := range old {
		if !paired[i] {
			changes = append(changes, SymbolChange{s.QualifiedName, s.Kind, Deleted})
		}
	}
	return changes
}

func withoutNumber(qualifiedName string) string {
	if name, ok := strings.CutSuffix(strings.TrimRight(qualifiedName, "0123456789"), "#"); ok {
		return name
	}
	return qualifiedName
}

// Find looks a symbol up by its qualified name, or else by a short name or an
// ending of a qualified name that only one symbol has. "::" may stand for ".".
func (f *Facts) Find(name string) (Symbol, error) {
	symbols := f.symbols()
	dotted := strings.ReplaceAll(name, "::", ".")
	var found []Symbol
	for _, s := range symbols {
		if s.QualifiedName == name || s.QualifiedName == dotted {
			return s, nil
		}
		if s.Name == name || strings.HasSuffix(withoutNumber(s.QualifiedName), "."+dotted) {
			found = append(found, s)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return Symbol{}, fmt.Errorf("%q is ambiguous: use one of %s", name, listNames(found))
	case len(symbols) == 0:
		return Symbol{}, fmt.Errorf("no symbol %q: the file has no symbols, so send the whole file", name)
	}
	return Symbol{}, fmt.Errorf("no symbol %q: the file has %s", name, listNames(likeliestFirst(symbols, dotted)))
}

func likeliestFirst(symbols []Symbol, name string) []Symbol {
	short := strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
	likeness := func(s Symbol) int {
		candidate := strings.ToLower(s.Name)
		shared := 0
		for shared < min(len(short), len(candidate)) && short[shared] == candidate[shared] {
			shared++
		}
		return shared
	}
	sorted := slices.Clone(symbols)
	slices.SortStableFunc(sorted, func(a, b Symbol) int { return likeness(b) - likeness(a) })
	return sorted
}

func listNames(symbols []Symbol) string {
	const shown = 10
	var names []string
	for _, s := range symbols[:min(len(symbols), shown)] {
		names = append(names, s.QualifiedName)
	}
	if len(symbols) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(symbols)-shown))
	}
	return strings.Join(names, ", ")
}
