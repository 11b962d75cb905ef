package query

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

const maxPathFilters = 100

// pathFilter holds the files, folders and globs to search in, and those to leave out.
type pathFilter struct{ include, exclude []string }

func (v View) pathFilter(patterns []string) (pathFilter, error) {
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
			continue
		}
		// A mistyped path must not read as "no matches".
		if pattern != "." && !isGlob(pattern) {
			entry, err := v.Tree.Entry(pattern)
			if err != nil {
				return f, err
			}
			if entry == (gitobj.Entry{}) {
				return f, fault.New(fault.NotFound, "there is no file or folder %.200q: paths start at the codebase's root", given)
			}
		}
		f.include = append(f.include, pattern)
	}
	return f, nil
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, `*?[{\`) }

func (f pathFilter) admits(file string) bool {
	matches := func(pattern string) bool {
		if pattern == "." || pattern == file || strings.HasPrefix(file, pattern+"/") {
			return true
		}
		if !isGlob(pattern) {
			return false
		}
		if !strings.Contains(pattern, "/") {
			return doublestar.MatchUnvalidated(pattern, path.Base(file))
		}
		return doublestar.MatchUnvalidated(pattern, file) || doublestar.MatchUnvalidated(pattern+"/**", file)
	}
	return (len(f.include) == 0 || slices.ContainsFunc(f.include, matches)) && !slices.ContainsFunc(f.exclude, matches)
}
