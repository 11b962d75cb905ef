package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/policy/strictyaml"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/pipeline"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// BuiltIn runs the checks that need no command: "syntax" and "references". Its cost follows the change.
func BuiltIn(job Job) ([]Step, error) {
	changes, err := job.Base.Diff(job.Tree)
	if err != nil {
		return nil, err
	}
	return builtIn(job, changes)
}

func builtIn(job Job, changes []gitobj.Change) ([]Step, error) {
	broken := graph.Broken(job.BaseGraph, job.Graph, pathsOf(changes))
	var dangling []Finding
	problems := untriedGates(job, changes)
	for _, change := range changes {
		found, err := checkSyntax(job, change)
		if err != nil {
			return nil, fmt.Errorf("check %s: %w", change.Path, err)
		}
		problems = append(problems, found...)
	}
	for _, use := range broken {
		dangling = append(dangling, Finding{
			Severity: findings.Error, Message: use.Message, Path: use.Path, Line: use.Line, Symbol: use.Symbol,
			Suggestion: "Update this use in the same change, or keep what it refers to.",
		})
	}
	return []Step{stepOf("syntax", true, problems), stepOf("references", true, dangling)}, nil
}

// untriedGates warns of a change to the policy's commands, which is judged by the old ones.
func untriedGates(job Job, changes []gitobj.Change) []Finding {
	if !slices.ContainsFunc(pathsOf(changes), declaresGates) {
		return nil
	}
	next, err := policy.Load(job.Tree.Read)
	if err != nil || next.Setup == job.Policy.Setup && (len(next.Verify) == 0 || slices.Equal(next.Verify, job.Policy.Verify)) {
		return nil
	}
	return []Finding{{Severity: findings.Warning, Path: policy.Path, Message: "the new commands hold from the next change on; try them with `agentmesh gates --run` once this has landed"}}
}

func checkSyntax(job Job, change gitobj.Change) ([]Finding, error) {
	if !isRegular(change.After) {
		return nil, nil
	}
	if pipeline.IsPath(change.Path) {
		_, err := loadPipeline(job.Tree)
		return settingsFault(err)
	}
	if job.Parsed {
		return nil, nil
	}
	content, err := job.Tree.Blob(change.After.Hash)
	if err != nil {
		return nil, err
	}
	problem := syntax.Check(change.Path, content)
	if problem == nil {
		return nil, nil
	}
	line, err := addedConflict(job, change, content)
	if err != nil {
		return nil, err
	}
	if line > 0 {
		return []Finding{{Severity: findings.Error, Message: "the markers of a merge conflict are still here", Path: change.Path, Line: line,
			Suggestion: "Settle the conflict, and remove the lines that start with <<<<<<<, ======= and >>>>>>>."}}, nil
	}
	// Only the project's own tools know which dialects it uses, so this never refuses.
	return []Finding{{Severity: findings.Warning, Message: problem.Message, Path: change.Path, Line: problem.Line,
		Suggestion: "Correct the syntax at this line, unless it is a dialect, a template or broken on purpose."}}, nil
}

// addedConflict returns the line of conflict markers in a file that parsed before, or 0. A fixture or a new file may be meant to hold them.
func addedConflict(job Job, change gitobj.Change, content []byte) (int, error) {
	if !isRegular(change.Before) || graph.IsFixture(change.Path) {
		return 0, nil
	}
	line := syntax.ConflictLine(change.Path, content)
	if line == 0 {
		return 0, nil
	}
	before, err := job.Base.Blob(change.Before.Hash)
	if err != nil || syntax.Check(change.Path, before) != nil {
		return 0, err
	}
	return line, nil
}

// settingsFault turns a fault in a settings file into a finding, and passes any other error on.
func settingsFault(err error) ([]Finding, error) {
	var fault *strictyaml.Error
	if !errors.As(err, &fault) {
		return nil, err
	}
	return []Finding{{Severity: findings.Error, Message: fault.Cause, Path: fault.Path, Line: fault.Line,
		Suggestion: "Land a change that corrects " + fault.Path + "."}}, nil
}

func isRegular(e gitobj.Entry) bool {
	return e.Mode == gitobj.ModeFile || e.Mode == gitobj.ModeExecutable
}

func pathsOf(changes []gitobj.Change) []string {
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	return paths
}
