package graph

import (
	"fmt"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Revivals finds the declarations that one change removed, and that the merge still has because the other moved them
// to another file. Both changes took them out of their old file, so its merge shows nothing. The arguments are those of Clashes.
func Revivals(base, ours, head, merged *Graph, oursPaths, theirsPaths []string) []Clash {
	us, them := side{ours, oursPaths, thisChange}, side{head, theirsPaths, otherChange}
	gone, changedByThem := map[movable]string{}, map[string]bool{}
	for _, p := range theirsPaths {
		changedByThem[p] = true
	}
	for _, p := range oursPaths {
		if old := base.file(p); old != nil && changedByThem[p] && !IsFixture(p) && !unread(ours, []string{p}) && !unread(head, []string{p}) {
			inOurs, inTheirs := declaredIn(ours.file(p)), declaredIn(head.file(p))
			for name := range declaredIn(old) {
				if !inOurs[name] && !inTheirs[name] {
					gone[name] = p
				}
			}
		}
	}
	if len(gone) == 0 {
		return nil
	}
	ourMoves, theirMoves := us.newPlaces(base, gone), them.newPlaces(base, gone)
	var clashes []Clash
	report := func(moves, others []move, mover, remover side) {
		alsoMoved := map[movable]bool{}
		for _, m := range others {
			alsoMoved[m.movable] = true
		}
		for _, m := range moves {
			if alsoMoved[m.movable] || !declaredIn(merged.file(m.path))[m.movable] || len(clashes) >= maxStaleUses {
				continue
			}
			// Whichever side is ours, the new place is where the declaration can be kept or removed.
			c := Clash{Path: m.path, Symbol: m.name, OtherPath: m.path, OtherSymbol: m.name}
			if mover.label == thisChange {
				c.OtherPath = gone[m.movable]
			}
			c.Reason = fmt.Sprintf("%s removed %s from %s, and %s moved it to %s", remover.label, m.name, gone[m.movable], mover.label, m.path)
			clashes = append(clashes, c)
		}
	}
	report(ourMoves, theirMoves, us, them)
	report(theirMoves, ourMoves, them, us)
	return clashes
}

// movable is what a declaration keeps when it moves.
type movable struct {
	name string // qualified
	kind syntax.Kind
}

// move is where a side has a declaration now.
type move struct {
	movable
	path string
}

// mayMove leaves out what many files declare under one name, or what means nothing away from its parent.
func mayMove(s syntax.Symbol) bool {
	switch s.Kind {
	case syntax.Field, syntax.Variant, syntax.Impl, syntax.Module, syntax.Key, syntax.Section, syntax.Test:
		return false
	}
	return s.Name != "init" && s.Name != "main" && s.Name != "_" && s.Name != "default"
}

// declaredIn lists the declarations of a file, which may be nil.
func declaredIn(f *file) map[movable]bool {
	if f == nil || f.Facts == nil {
		return nil
	}
	names := map[movable]bool{}
	for _, s := range f.Facts.Symbols {
		if mayMove(s) {
			names[movable{s.QualifiedName, s.Kind}] = true
		}
	}
	return names
}

// newPlaces finds the files to which a side added some declarations.
func (s side) newPlaces(base *Graph, wanted map[movable]string) []move {
	var moves []move
	for _, p := range s.paths {
		f := s.file(p)
		if f == nil || f.Facts == nil || IsFixture(p) {
			continue
		}
		for _, symbol := range f.Facts.Symbols {
			if id := (movable{symbol.QualifiedName, symbol.Kind}); wanted[id] != "" && !declaredIn(base.file(p))[id] {
				moves = append(moves, move{id, p})
			}
		}
	}
	return moves
}
