package gitpush

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
	"github.com/agentmesh/agentmesh/node/internal/verify"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Codes of the refusals that have none of their own. git shows them beside the ref.
const (
	codeConflict = "conflict"
	codeFailed   = "validation_failed"
)

// afterStop names the node and the token because the session, which holds any grant, goes by those.
const afterStop = "Then push again, to this node and with this token"

func adviceAfterStop(held bool) string {
	if held {
		return "There is no need to push again. A push of the same commits, to this node and with this token, tells the outcome"
	}
	return afterStop
}

// describe puts a landing's outcome in the words of git's user, who has no session to act on.
func describe(landed session.Landed, commits int) (string, error) {
	switch submitted := landed.NotSubmitted; {
	case landed.Version != nil:
		return describeVersion(landed, commits), nil
	case submitted != nil && len(submitted.Rejections) > 0:
		return "", errRejected(submitted)
	case submitted != nil:
		return "", errConflicts(submitted.Conflicts)
	case slices.ContainsFunc(landed.Steps, verify.Step.Blocks):
		return "", errFailed(landed)
	}
	return "", errConflicts(landed.Conflicts)
}

func describeVersion(landed session.Landed, commits int) string {
	version, evidence := landed.Version, "verified"
	if !version.Verified() {
		evidence = "not verified as this very tree"
	}
	return fmt.Sprintf("Landed %s as %s (%.12s), %s.\nGo on committing here, or move to it: git fetch, then git reset --keep REMOTE/main",
		plural(commits, "commit"), state.VersionName(version.Number), gitobj.HashFrom(version.Commit), evidence)
}

func describeNothing(change upstream.NetChange) string {
	if len(change.Commits) == 0 {
		return fmt.Sprintf("Nothing to land: these commits landed by %s.", state.VersionName(change.Version))
	}
	return fmt.Sprintf("Nothing to land: together these commits add nothing to what had landed by %s.", state.VersionName(change.Version))
}

func errRejected(submitted *session.Submitted) error {
	lines := make([]string, len(submitted.Rejections))
	for i, rejection := range submitted.Rejections {
		lines[i] = rejection.Message
	}
	return fault.New(fault.Precondition, "%s\n%s", strings.Join(lines, "\n"), adviceAfterStop(submitted.Held))
}

func errFailed(landed session.Landed) error {
	var text strings.Builder
	for _, step := range landed.Steps {
		if !step.Blocks() {
			continue
		}
		found := make([]excerpt.Finding, len(step.Findings))
		for i, f := range step.Findings {
			found[i] = excerpt.Finding{Severity: f.Severity, Message: f.Message, Path: f.Path, Symbol: f.Symbol, Suggestion: f.Suggestion, Line: f.Line}
		}
		fmt.Fprintf(&text, "The gate %s did not pass:\n%s\n", step.Name, excerpt.WithLog(excerpt.Failure(found, step.Output), step.Log))
	}
	return fault.Coded(fault.Precondition, codeFailed, "the gates ran on these commits merged with the head.\n%s%sCommit a fix, and push again", &text, landed.Rivals)
}

func errConflicts(conflicts []workspace.Conflict) error {
	const shown = 20
	var text strings.Builder
	for _, c := range conflicts[:min(len(conflicts), shown)] {
		fmt.Fprintf(&text, "  %q, %.200q: %s", c.Path, c.Symbol, c.Reason)
		if c.Agent != "" {
			fmt.Fprintf(&text, " (with %s: %.200q)", c.Agent, c.Intent)
		}
		text.WriteString("\n")
	}
	if len(conflicts) > shown {
		fmt.Fprintf(&text, "  and %d more\n", len(conflicts)-shown)
	}
	return fault.Coded(fault.Precondition, codeConflict,
		"these commits clash with what has landed.\n%sRun `git pull --no-rebase REMOTE main`, settle these places, commit, and push again", &text)
}

// conflictsOf lists the conflicts with what was merged into the client's earlier commits when they landed.
func conflictsOf(plan rebase.Plan) (conflicts []workspace.Conflict) {
	for _, path := range slices.Sorted(maps.Keys(plan.Conflicted)) {
		for _, c := range plan.Conflicted[path].Conflicts {
			conflicts = append(conflicts, workspace.Conflict{Path: path, Symbol: c.Symbol, Reason: c.Reason})
		}
	}
	for _, c := range plan.Clashes {
		conflicts = append(conflicts, workspace.Conflict{Path: c.Path, Symbol: c.Symbol, Reason: c.Reason})
	}
	return conflicts
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
