package landing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Evidence is replicated, so it keeps only this much of the failed steps' output.
const (
	keptOutputPerStep = 2 << 10
	keptOutput        = 8 << 10
)

func (v verdict) evidence() *record.Evidence {
	report := v.Report
	evidence := &record.Evidence{
		BaseVersion: v.BaseVersion,
		Tree:        v.Tree,
		Passed:      report.Passed,
		Profile:     string(v.Profile),
		NodeId:      v.NodeID,
		Environment: report.Environment,
		Time:        v.Time,
	}
	room := keptOutput
	for _, step := range report.Steps {
		kept := &record.Step{Name: printable(step.Name), Status: string(step.Status), Required: step.Required}
		if room > 0 && (step.Status == verify.Failed || slices.Contains(report.Flaky, step.Name)) {
			kept.Output = printable(step.Summary(keptOutputPerStep))
			room -= len(kept.Output)
		}
		evidence.Steps = append(evidence.Steps, kept)
	}
	return evidence
}

// DescribeFailure names the required steps that failed, with the first's output.
func DescribeFailure(evidence *record.Evidence) string {
	var names []string
	output := ""
	for _, step := range evidence.GetSteps() {
		if step.Required && step.Status != string(verify.Passed) {
			if names = append(names, step.Name); len(names) == 1 {
				output = step.Output
			}
		}
	}
	return fmt.Sprintf("%s failed on top of %s:\n%s\n", strings.Join(names, ", "), state.VersionName(evidence.GetBaseVersion()), output)
}
