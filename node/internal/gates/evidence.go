package gates

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Evidence is replicated, so it keeps only this much of what the failed steps had to say.
const (
	keptOutputPerStep = 3 << 10
	keptOutput        = 8 << 10
)

// Evidence is the verdict as it is replicated.
func (v Verdict) Evidence() *record.Evidence {
	report := v.Report
	evidence := &record.Evidence{
		BaseVersion:   v.BaseVersion,
		Tree:          v.Tree,
		Passed:        report.Passed,
		CommandPassed: new(report.Verified),
		Unavailable:   report.Unavailable && !report.Passed,
		Stands:        report.Stands,
		Profile:       string(v.Profile),
		NodeId:        v.NodeID,
		Environment:   report.Environment,
		Time:          v.Time,
	}
	room := keptOutput
	for _, step := range report.Steps {
		kept := &record.Step{Name: excerpt.Printable(step.Name), Status: string(step.Status), Required: step.Required, Log: step.Log}
		flaky := step.Status != verify.Failed && slices.Contains(report.Flaky, step.Name)
		// Optional steps must not use up the room of the one that says why the tree was refused.
		if step.Status == verify.Failed && room > 0 || flaky && room > 0 || step.Blocks() && !slices.ContainsFunc(evidence.Steps, blocks) {
			kept.Output = Excerpt(step)
			if flaky {
				kept.Output = "flaky: " + kept.Output
			}
			room -= len(kept.Output)
		}
		evidence.Steps = append(evidence.Steps, kept)
	}
	return evidence
}

func blocks(step *record.Step) bool { return step.Required && step.Status != string(verify.Passed) }

// Excerpt tells in a few printable lines why a step failed.
func Excerpt(step verify.Step) string {
	found := make([]excerpt.Finding, len(step.Findings))
	for i, f := range step.Findings {
		found[i] = excerpt.Finding{Severity: f.Severity, Message: f.Message, Path: f.Path, Line: f.Line, Symbol: f.Symbol, Suggestion: f.Suggestion}
	}
	text := excerpt.Failure(found, step.Output)
	if len(text) > keptOutputPerStep { // the end has the next step
		text = text[:keptOutputPerStep/2] + "…\n…" + text[len(text)-keptOutputPerStep/2:]
	}
	return excerpt.Printable(text)
}

// DescribeFailure names the required steps that failed, with the first's cause and its log.
func DescribeFailure(evidence *record.Evidence) string {
	var names []string
	cause := ""
	for _, step := range evidence.GetSteps() {
		if !blocks(step) {
			continue
		}
		if len(names) == 0 {
			cause = excerpt.WithLog(step.Output, step.Log)
		}
		names = append(names, step.Name)
	}
	failed := strings.Join(names, ", ")
	if evidence.GetUnavailable() {
		return fmt.Sprintf("%s could not run on node %s, which is the node's fault and not the code's:\n%s\n", failed, evidence.NodeId, cause)
	}
	return fmt.Sprintf("%s failed on top of %s:\n%s\n", failed, state.VersionName(evidence.GetBaseVersion()), cause)
}
