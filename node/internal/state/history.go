package state

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// blameDepth bounds how many versions LastChange looks through.
const blameDepth = 10_000

// LastChange finds the latest version in (after, upTo] that changed a symbol
// or, failing that, its file. It returns nil if there is none.
func (s *Store) LastChange(codebase string, after, upTo uint64, path, symbol string) (*record.Version, error) {
	if upTo > blameDepth {
		after = max(after, upTo-blameDepth)
	}
	after = max(after, 1)
	if symbol != "" && symbol != merge.EntireFile {
		version, err := s.lastVersion(codebase, after, upTo, subject{path, symbol}, func(version *record.Version) (bool, error) {
			return slices.ContainsFunc(version.Symbols, func(c *record.SymbolChange) bool { return c.Name == symbol && string(c.Path) == path }), nil
		})
		if version != nil || err != nil {
			return version, err
		}
	}
	return s.lastVersion(codebase, after, upTo, subject{path: path}, func(version *record.Version) (bool, error) {
		return s.changesFile(codebase, version, path)
	})
}

// lastVersion finds the latest version in (after, upTo] that changed the subject, as changed judges it.
func (s *Store) lastVersion(codebase string, after, upTo uint64, about subject, changed func(*record.Version) (bool, error)) (*record.Version, error) {
	const all = ^uint64(0)
	candidates := all
	for number := upTo; number > after; number-- {
		if number%spanLength == spanLength-1 {
			candidates = all
			// A span is worth making only if the search may cover all of it.
			if first := number - (spanLength - 1); first > after {
				span, err := s.span(spanKey{codebase, first, about.symbol != ""})
				if err != nil {
					return nil, err
				}
				candidates = *span.bucket(about)
			}
		}
		if candidates&(1<<(number%spanLength)) == 0 {
			continue
		}
		version, err := s.Version(codebase, number)
		if err != nil {
			return nil, err
		}
		if found, err := changed(version); err != nil {
			return nil, err
		} else if found {
			return version, nil
		}
	}
	return nil, nil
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
	after, err := s.Tree(codebase, gitobj.HashFrom(version.Tree)).Entry(path)
	return before != after, err
}

// subject is a symbol of a file or, with no symbol, a file or a folder.
type subject struct{ path, symbol string }

const spanLength = 64

// span tells which of spanLength versions may have changed a subject: a bit for each version, in the bucket of the
// subject's hash. So its size is fixed, however much they changed.
type span [1024]uint64

// spanKey names the span of the files, or of the symbols, that were changed from the first version on.
type spanKey struct {
	codebase string
	first    uint64
	symbols  bool
}

var spanSeed = maphash.MakeSeed()

func (s *span) bucket(about subject) *uint64 {
	return &s[maphash.Comparable(spanSeed, about)%uint64(len(s))]
}

func (s *Store) span(key spanKey) (*span, error) {
	if known, ok := s.caches.spans.Get(key); ok {
		return known, nil
	}
	made := &span{}
	for i := range uint64(spanLength) {
		subjects, err := s.subjectsChanged(key.codebase, key.first+i, key.symbols)
		if err != nil {
			return nil, err
		}
		for _, about := range subjects {
			*made.bucket(about) |= 1 << i
		}
	}
	s.caches.spans.Set(key, made, 8*len(made))
	return made, nil
}

func (s *Store) subjectsChanged(codebase string, number uint64, symbols bool) (subjects []subject, err error) {
	version, err := s.Version(codebase, number)
	if err != nil {
		return nil, err
	}
	if symbols {
		for _, c := range version.Symbols {
			subjects = append(subjects, subject{string(c.Path), c.Name})
		}
		return subjects, nil
	}
	previous, err := s.VersionTree(codebase, number-1)
	if err != nil {
		return nil, err
	}
	changes, err := previous.Diff(s.Tree(codebase, gitobj.HashFrom(version.Tree)))
	for _, c := range changes {
		for end := len(c.Path); end > 0; end = strings.LastIndexByte(c.Path[:end], '/') {
			subjects = append(subjects, subject{path: c.Path[:end]})
		}
	}
	return subjects, err
}
