package state

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// blameDepth bounds how many versions LastChange reads.
const blameDepth = 10_000

// LastChange finds the latest version in (after, upTo] that changed a symbol
// or, failing that, its file. It returns nil if there is none.
func (s *Store) LastChange(codebase string, after, upTo uint64, path, symbol string) (*record.Version, error) {
	if upTo > blameDepth {
		after = max(after, upTo-blameDepth)
	}
	var changedFile *record.Version
	for number := upTo; number > max(after, 1); number-- {
		version, err := s.Version(codebase, number)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(version.Symbols, func(c *record.SymbolChange) bool { return c.Name == symbol && string(c.Path) == path }) {
			return version, nil
		}
		if changedFile != nil {
			continue
		}
		if changed, err := s.changesFile(codebase, version, path); err != nil {
			return nil, err
		} else if changed {
			changedFile = version
		}
	}
	return changedFile, nil
}

// changesFile asks the trees, since a version's list of edits may be cut.
func (s *Store) changesFile(codebase string, version *record.Version, path string) (bool, error) {
	previous, err := s.VersionTree(codebase, version.Number-1)
	if err != nil {
		return false, err
	}
	before, err := previous.Entry(path)
	if err != nil {
		return false, err
	}
	after, err := s.Tree(codebase, HashFrom(version.Tree)).Entry(path)
	return before != after, err
}
