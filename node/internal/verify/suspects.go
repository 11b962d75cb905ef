package verify

import (
	"math"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// Suspects guesses which changes, each given by its paths, lie behind a failure.
// For each file that the report blames, it returns the indexes of the changes nearest to that file.
// It is a guess, good for choosing what to try next and for a hint, and never for a verdict.
func Suspects(g *graph.Graph, changes [][]string, report Report) [][]int {
	reached := make([][]string, len(changes))
	for i, paths := range changes {
		reached[i], _ = g.Dependents(slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !traceable(file) }))
	}
	var groups [][]int
	for _, failing := range failingFiles(report) {
		var nearest []int
		best := 1
		for i, paths := range changes {
			score := math.MaxInt
			if _, ok := slices.BinarySearch(reached[i], failing); !ok {
				score = untracedNearness(paths, failing)
			}
			if score > best {
				best, nearest = score, nil
			}
			if score == best {
				nearest = append(nearest, i)
			}
		}
		if nearest != nil {
			groups = append(groups, nearest)
		}
	}
	return groups
}

func failingFiles(report Report) []string {
	var files []string
	for _, step := range report.Steps {
		for _, f := range step.Findings {
			if step.Blocks() && f.Severity == findings.Error && f.Path != "" && !slices.Contains(files, f.Path) {
				files = append(files, f.Path)
			}
		}
	}
	return files
}

// untracedNearness scores the paths that the graph cannot follow: 0 if there are none,
// 1 for one elsewhere in the tree, and more the nearer one lies above the failing file.
func untracedNearness(paths []string, failing string) int {
	score := 0
	for _, file := range paths {
		if traceable(file) {
			continue
		}
		for toolchain.IsFixture(file) {
			file = path.Dir(file)
		}
		switch owner := path.Dir(file); {
		case owner == ".":
			score = max(score, 2)
		case strings.HasPrefix(failing, owner+"/"):
			score = max(score, 3+strings.Count(owner, "/"))
		default:
			score = max(score, 1)
		}
	}
	return score
}
