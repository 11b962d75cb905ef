package query

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

const maxPathFilters = 100

// pathFilter holds the files, folders and globs to search in, and those to leave out.
type pathFilter struct{ include, exclude []string }

func newPathFilter(patterns []string) (pathFilter, error) {
	var f pathFilter
	if len(patterns) > maxPathFilters {
		return f, fault.New(fault.Invalid, "there are %d paths, and can be at most %d: name their folder, or use a glob", len(patterns), maxPathFilters)
	}
	for _, given := range patterns {
		pattern, excluded := strings.CutPrefix(given, "!")
		pattern = path.Clean(pattern)
		if path.IsAbs(pattern) || strings.HasPrefix(pattern+"/", "../") {
			return f, fault.New(fault.Invalid, "%.200q lies outside the codebase: give a path from its root", given)
		}
		if !doublestar.ValidatePattern(pattern) {
			return f, fault.New(fault.Invalid, "%.200q is not a valid glob: close its brackets, or escape them with a backslash", given)
		}
		if excluded {
			f.exclude = append(f.exclude, pattern)
		} else {
			f.include = append(f.include, pattern)
		}
	}
	return f, nil
}

func (f pathFilter) admits(file string) bool {
	matches := func(pattern string) bool {
		if pattern == "." || pattern == file || strings.HasPrefix(file, pattern+"/") {
			return true
		}
		if !strings.ContainsAny(pattern, `*?[{\`) {
			return false
		}
		if !strings.Contains(pattern, "/") {
			return doublestar.MatchUnvalidated(pattern, path.Base(file))
		}
		return doublestar.MatchUnvalidated(pattern, file) || doublestar.MatchUnvalidated(pattern+"/**", file)
	}
	return (len(f.include) == 0 || slices.ContainsFunc(f.include, matches)) && !slices.ContainsFunc(f.exclude, matches)
}
