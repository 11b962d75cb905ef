package query

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

const (
	maxPathFilters = 100
	// maxAlternatives bounds the match of one path, which tries every combination and cannot be interrupted.
	maxAlternatives = 1024
)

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
		if err := checkGlob(pattern); err != nil {
			return f, err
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

func checkGlob(pattern string) error {
	switch {
	case len(pattern) > maxPatternBytes:
		return fault.New(fault.Invalid, "%.200q has %d bytes, and a glob can have at most %d", pattern, len(pattern), maxPatternBytes)
	case !doublestar.ValidatePattern(pattern):
		return fault.New(fault.Invalid, "%.200q is not a valid glob: close its brackets, or escape them with a backslash", pattern)
	case alternatives(pattern) > maxAlternatives:
		return fault.New(fault.Invalid, "the braces of %.200q make over %d alternatives: use * for some of them", pattern, maxAlternatives)
	}
	return nil
}

// alternatives is at least the number of globs that a glob's braces stand for.
func alternatives(pattern string) float64 {
	// Each stretch from one opening brace to the next multiplies them by no more than its commas and one.
	count := 1.0
	for _, stretch := range strings.Split(pattern, "{")[1:] {
		count *= float64(1 + strings.Count(stretch, ","))
	}
	return count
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
