package policy

import (
	"slices"
	"strings"
)

// Encloses is true only if a scope holds every file that a pattern matches. An empty scope holds all.
func Encloses(scope []string, pattern string) bool {
	return len(scope) == 0 || slices.Contains(scope, "**") || slices.Contains(scope, pattern) || Root(pattern) != "" && Matches(scope, Root(pattern))
}

// Intersect gives a scope that lies inside two others. It is not ok if it finds no file in both.
func Intersect(a, b []string) (both []string, ok bool) {
	if len(a) == 0 || len(b) == 0 {
		return slices.Concat(a, b), true
	}
	for _, pattern := range slices.Concat(a, b) {
		if Encloses(a, pattern) && Encloses(b, pattern) && !slices.Contains(both, pattern) {
			both = append(both, pattern)
		}
	}
	return both, len(both) > 0
}

// Outside lists those targets of a part that reach beyond its parent's.
func (w Work) Outside(part Work) (outside []string) {
	if len(w.Paths)+len(w.Symbols) == 0 {
		return nil
	}
	for _, pattern := range part.Paths {
		if len(w.Paths) == 0 || !Encloses(w.Paths, pattern) {
			outside = append(outside, pattern)
		}
	}
	for _, target := range part.Symbols {
		file, name, inFile := strings.Cut(target, "::")
		if !slices.Contains(w.Symbols, target) && (!inFile || !Matches(w.Paths, file) && !slices.Contains(w.Symbols, name)) {
			outside = append(outside, target)
		}
	}
	return outside
}
