package gates

import (
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/verify"
)

func TestAFailureNamesItsCauseItsLogAndWhoseFaultItIs(t *testing.T) {
	noisy := verify.Step{Name: "optional", Status: verify.Failed, Output: strings.Repeat(strings.Repeat("x", 300)+"\n", 50)}
	failed := verify.Step{Name: "tests", Status: verify.Failed, Required: true, Output: "noise\n", Log: "0123456789ab",
		Findings: []verify.Finding{{Severity: "error", Symbol: "TestTax", Message: "got \x1b2", Suggestion: "Mend it."}}}
	v := Verdict{BaseVersion: 3, NodeID: "n1", Report: verify.Report{Steps: []verify.Step{noisy, noisy, noisy, noisy, noisy, failed}}}
	const cause = ":\nTestTax: got 2\nNext: Mend it.\nThe whole log: agentmesh gates --log 0123456789ab\n"
	for unavailable, want := range map[bool]string{
		false: "tests failed on top of v3" + cause,
		true:  "tests could not run on node n1, which is the node's fault and not the code's" + cause,
	} {
		v.Report.Unavailable = unavailable
		if got := DescribeFailure(v.Evidence()); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
