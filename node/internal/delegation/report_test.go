package delegation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

func TestWhatIsReportedInEachMode(t *testing.T) {
	const source = "func Secret() {}"
	conflicts := []workspace.Conflict{{Path: "a.go", Symbol: "F", Ours: workspace.Text{Body: []byte(source)}}}
	const guided, all = "[guided interactive] ", "[autonomous guided interactive] "
	for _, c := range []struct {
		activity session.Activity
		want     string
	}{
		{session.Activity{Kind: session.ActivityWrite, Written: []session.Written{{Path: "b.go"}}}, `[interactive] working {"step":"write","paths":["b.go"]}`},
		{session.Activity{Kind: session.ActivityWrite, Err: errors.New("there is no file")}, ""},
		{session.Activity{Kind: session.ActivitySubmit}, guided + `working {"step":"submit","paths":["a.go"]}`},
		{session.Activity{Kind: session.ActivitySubmit, Rejected: true}, ""},
		{session.Activity{Kind: session.ActivitySubmit, Conflicts: conflicts}, guided + `working {"step":"submit","conflicts":["a.go::F"]}`},
		{session.Activity{Kind: session.ActivityMerge, Conflicts: conflicts}, guided + `working {"step":"merge","conflicts":["a.go::F"]}`},
		{session.Activity{Kind: session.ActivityVerify}, guided + `working {"step":"verify","passed":true,"verified":true}`},
		{session.Activity{Kind: session.ActivityVerify, FailedSteps: []string{"test"}}, guided + `working {"step":"verify","passed":false,"verified":false,"failed":["test"]}`},
		{session.Activity{Kind: session.ActivityMerge, Err: fault.Coded(fault.Precondition, policy.NotReady, "%s", source)}, guided + `working {"step":"stop","stop":"not_ready"}`},
		{session.Activity{Kind: session.ActivityMerge, Err: oversight.Stop(policy.NotReady, source, "wait")}, ""},
		{session.Activity{Kind: session.ActivityStop, Stop: policy.NotReady, NeedsPerson: true}, all + `needs_input {"step":"stop","stop":"not_ready"}`},
		{session.Activity{Kind: session.ActivityLapse}, all + `needs_input {"step":"lapse"}`},
	} {
		got := ""
		if rep, ok := reportOn(c.activity, []string{"a.go"}, true); ok {
			due := slices.DeleteFunc(slices.Clone(modes), func(mode policy.Mode) bool { return !rep.isDue(func() policy.Mode { return mode }) })
			trace := rep.trace("shop", "id")
			got = fmt.Sprintf("%s %s %s", due, trace.State, strings.Replace(string(trace.Result), `,"codebase":"shop","changeset":"id"`, "", 1))
			if strings.Contains(trace.Message, source) {
				t.Errorf("the message %q quotes source code", trace.Message)
			}
		}
		if got != c.want {
			t.Errorf("%+v\n got %s\nwant %s", c.activity, got, c.want)
		}
	}
}
