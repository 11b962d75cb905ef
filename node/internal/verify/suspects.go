package verify

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// How near a change is to a failure, from the farthest.
const (
	unrelated         = iota
	untracedElsewhere // a file that the graph cannot follow, in another part of the tree
	imported          // the failing file depends on it
	untracedAbove     // such a file in a folder above the failing one; one more for each level down
	used              = math.MaxInt
)

// maxUses bounds the walk from a failing test through what it uses.
const maxUses = 2000

// Suspects guesses which changes, each given by its paths, lie behind a failure.
// For each place that the report blames, it returns the indexes of the changes nearest to it.
// It is a guess, good for choosing what to try next and for a hint, and never for a verdict.
func Suspects(g *graph.Graph, changes [][]string, report Report) [][]int {
	var groups [][]int
	for _, scores := range nearness(g, changes, report) {
		if nearest := atLeast(scores, max(slices.Max(scores), untracedElsewhere)); nearest != nil {
			groups = append(groups, nearest)
		}
	}
	return groups
}

// Rivals is Suspects for a hint to an author, the likeliest first. Unless what failed uses
// some change's code, nothing tells the candidates well apart, so it returns all that could be the cause.
func Rivals(g *graph.Graph, changes [][]string, report Report) []int {
	best := make([]int, len(changes))
	for _, scores := range nearness(g, changes, report) {
		for i, score := range scores {
			best[i] = max(best[i], score)
		}
	}
	rivals := atLeast(best, used)
	if rivals == nil {
		rivals = atLeast(best, untracedElsewhere)
	}
	slices.SortStableFunc(rivals, func(a, b int) int { return cmp.Compare(best[b], best[a]) })
	return rivals
}

func atLeast(scores []int, least int) []int {
	var indexes []int
	for i, score := range scores {
		if score >= least {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// nearness scores every change, for each place that the report blames.
func nearness(g *graph.Graph, changes [][]string, report Report) [][]int {
	if len(changes) == 0 {
		return nil
	}
	reached := make([][]string, len(changes))
	for i, paths := range changes {
		reached[i], _ = g.Dependents(slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !traceable(file) }))
	}
	var all [][]int
	for _, failure := range placedErrors(report) {
		uses, scores := filesUsedAt(g, failure), make([]int, len(changes))
		for i, paths := range changes {
			scores[i] = untracedNearness(paths, failure.Path)
			if _, ok := slices.BinarySearch(reached[i], failure.Path); ok {
				scores[i] = max(scores[i], imported)
			}
			if slices.ContainsFunc(paths, func(file string) bool { return uses[file] }) {
				scores[i] = used
			}
		}
		all = append(all, scores)
	}
	return all
}

func placedErrors(report Report) []Finding {
	var placed []Finding
	for _, step := range report.Steps {
		for _, f := range step.Findings {
			if step.Blocks() && f.Severity == findings.Error && f.Path != "" {
				placed = append(placed, f)
			}
		}
	}
	return placed
}

// filesUsedAt returns the failure's file, and those that declare what the code at its line uses, directly or not.
func filesUsedAt(g *graph.Graph, failure Finding) map[string]bool {
	files, seen := map[string]bool{failure.Path: true}, map[string]bool{}
	var queue []graph.Symbol
	if file, ok := g.File(failure.Path); ok && file.Facts != nil {
		for _, s := range file.Facts.Symbols {
			if s.Line <= failure.Line && failure.Line <= s.EndLine {
				queue = append(queue, graph.Symbol{ID: graph.SymbolID(file.Path, s.QualifiedName), Path: file.Path, Symbol: s})
			}
		}
	}
	for ; len(queue) > 0 && len(seen) < maxUses; queue = queue[1:] {
		for _, edge := range g.Outgoing(queue[0]) {
			if !seen[edge.To.ID] {
				seen[edge.To.ID], files[edge.To.Path] = true, true
				queue = append(queue, edge.To)
			}
		}
	}
	return files
}

// traceable reports whether the graph records what uses a file.
func traceable(file string) bool {
	switch path.Ext(file) {
	case ".go", ".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".rs", ".java":
		return !toolchain.IsFixture(file) && !toolchain.LoadedByAll(file)
	}
	return false
}

func untracedNearness(paths []string, failing string) int {
	score := unrelated
	for _, file := range paths {
		if traceable(file) {
			continue
		}
		for toolchain.IsFixture(file) {
			file = path.Dir(file)
		}
		switch owner := path.Dir(file); {
		case owner == ".":
			score = max(score, untracedAbove)
		case strings.HasPrefix(failing, owner+"/"):
			score = max(score, untracedAbove+1+strings.Count(owner, "/"))
		default:
			score = max(score, untracedElsewhere)
		}
	}
	return score
}
