package rebase

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// Place is a symbol of a file. Its JSON names are part of the data folder's format.
type Place struct {
	Path   string `json:"path"`
	Symbol string `json:"symbol"`
}

func (p Place) String() string { return p.Path + "::" + p.Symbol }

// maxPlaces is more than a person reads of such a list.
const maxPlaces = 20

// JoinPlaces gives the first places of some lists, in order and each once.
func JoinPlaces(lists ...[]Place) []Place {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b Place) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Symbol, b.Symbol)) })
	all = slices.Compact(all)
	return slices.Clip(all[:min(len(all), maxPlaces)])
}

// CombinedTrailer starts a line of a commit that names a place in which two changes were merged.
const CombinedTrailer = "Merged-Within: "

// CombinedIn reads from a version's commit the symbols in which it was merged with another change. Only what
// follows its Changeset trailer counts, since no agent's text can be there.
func CombinedIn(commit []byte) (places []Place) {
	start := bytes.LastIndex(commit, []byte("\nChangeset: "))
	if start < 0 {
		return nil
	}
	for line := range strings.Lines(string(commit[start:])) {
		if place, ok := strings.CutPrefix(strings.TrimSpace(line), CombinedTrailer); ok {
			path, symbol, _ := strings.Cut(place, "::")
			places = append(places, Place{Path: path, Symbol: symbol})
		}
	}
	return places
}
