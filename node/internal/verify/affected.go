package verify

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// runnerSettings matches code that a tool loads by its name, so that no import leads to it.
var runnerSettings = regexp.MustCompile(`^(conftest\.py|setup\.py|sitecustomize\.py|build\.rs|.*\.(config|setup)\.[cm]?[jt]s|setupTests\.\w+|\..*rc\.c?js)$`)

// traceable reports whether a file can affect others only in ways that the graph records.
func traceable(file string) bool {
	switch path.Ext(file) {
	case ".go", ".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".rs", ".java":
		return !toolchain.IsFixture(file) && !runnerSettings.MatchString(path.Base(file))
	}
	return false
}

// reach returns paths and every file that can depend on them, sorted, or else why that may be any file.
func reach(g *graph.Graph, paths []string) (files []string, whyAll string) {
	files, certain := g.Dependents(paths)
	if !certain || slices.ContainsFunc(paths, func(file string) bool { return !traceable(file) }) {
		return nil, "the graph cannot tell what depends on this change"
	}
	for _, file := range files {
		if runnerSettings.MatchString(path.Base(file)) {
			return nil, "the change reaches " + file + ", which any test may load"
		}
	}
	return files, ""
}

// selectAffected returns what the changes can affect, and why that is everything when it is.
func selectAffected(job Job, changes []state.Change, within Reach, projects []toolchain.Project) (toolchain.Selection, string) {
	everything := toolchain.Selection{All: true}
	if job.Policy.EvidenceProfile == policy.Strict {
		return everything, "the evidence profile is strict"
	}
	if len(changes) == 0 {
		return everything, "there is no change to narrow them by"
	}
	var before, after []string
	for _, change := range changes {
		isLink := change.Before.Mode == state.ModeSymlink || change.After.Mode == state.ModeSymlink
		if isLink || !traceable(change.Path) || !toolchain.Covers(projects, change.Path) {
			return everything, "any test may read " + change.Path
		}
		if isRegular(change.Before) {
			before = append(before, change.Path)
		}
		if isRegular(change.After) {
			after = append(after, change.Path)
		}
	}
	// The old graph knows who used what the change removes.
	old, whyOld := reach(job.BaseGraph, before)
	current, whyCurrent := reach(job.Graph, append(after, within.helpers.like(pathsOf(changes))...))
	if why := cmp.Or(whyOld, whyCurrent); why != "" {
		return everything, why
	}
	files := slices.Concat(old, current)
	slices.Sort(files)
	return toolchain.Selection{Files: slices.Compact(files)}, ""
}
