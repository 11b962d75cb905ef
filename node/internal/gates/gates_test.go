package gates

import (
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

func TestWhoMayRepairTheGates(t *testing.T) {
	failed := []verify.Step{{Name: "tests", Status: verify.Failed, Required: true}}
	var (
		passes  = verify.Report{Passed: true, Verified: true}
		none    = verify.Report{Passed: true}
		fails   = verify.Report{Steps: failed}
		red     = verify.Report{Steps: failed, HeadRed: true}
		stalled = verify.Report{Steps: failed, Unavailable: true}
		noDeps  = verify.Report{Steps: []verify.Step{{Name: "dependencies", Status: verify.Failed, Required: true}}}
	)
	const rules, withRider = policy.Path, policy.Path + " main.go"
	for name, c := range map[string]struct {
		backing   oversight.Backing
		paths     string
		head, own verify.Report
		want      string
	}{
		"gates that work bind an operator":       {oversight.Authored, rules, fails, passes, "failed"},
		"an operator mends a red gate":           {oversight.Authored, rules, red, passes, "verified"},
		"and brings other files":                 {oversight.Authored, withRider, red, passes, "failed"},
		"a pull mends it, with other files":      {oversight.Pulled, withRider, red, passes, "verified"},
		"a pull brings what cannot be installed": {oversight.Pulled, rules + " go.mod", noDeps, noDeps, "unverified"},
		"an agent brings that":                   {oversight.Unbacked, "package.json", noDeps, passes, "failed"},
		"a pull of other files alone":            {oversight.Pulled, "main.go", stalled, passes, "unavailable"},
		"an operator turns the gates off":        {oversight.Authored, rules, stalled, none, "unverified"},
		"an operator's setup cannot run either":  {oversight.Authored, policy.Path + " setup.sh", stalled, stalled, "unverified"},
		"an operator's new gates fail":           {oversight.Authored, rules, stalled, fails, "failed"},
		"an operator changes only code":          {oversight.Authored, "main.go", stalled, passes, "unavailable"},
		"a granted repair cannot run either":     {oversight.Granted, rules, stalled, stalled, "unverified"},
		"a grant does not cover the manifest":    {oversight.Granted, rules + " package.json", stalled, stalled, "unavailable"},
		"a grant does not cover code":            {oversight.Granted, withRider, stalled, none, "unavailable"},
		"an agent mends a manifest":              {oversight.Unbacked, "package.json", stalled, passes, "verified"},
		"an agent's manifest cannot run either":  {oversight.Unbacked, "package.json", red, stalled, "failed"},
		"an agent's manifest leaves no gate":     {oversight.Unbacked, "package.json", stalled, none, "unavailable"},
		"an agent's policy, with no grant to it": {oversight.Unbacked, rules, stalled, stalled, "unavailable"},
	} {
		r, report := repairOf(strings.Fields(c.paths), c.backing), c.head
		if r.overrules(c.head) {
			report = r.conclude(c.head, c.own)
		}
		got := "failed"
		switch {
		case report.Unavailable:
			got = "unavailable"
		case report.Verified:
			got = "verified"
		case report.Passed:
			got = "unverified"
			if last := report.Steps[len(report.Steps)-1]; !strings.HasPrefix(last.Output, "Unverified") {
				t.Errorf("%s: the report does not say so: %v", name, report.Steps)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestProposedSettingsRunOnlyWithAnOperatorBehindThem(t *testing.T) {
	const working, broken = "setup: landed\n", "no such key: 1\n"
	tree := gitobj.MemoryTree(map[string]string{policy.Path: "setup: proposed\n", ".npmrc": "registry=http://127.0.0.1:1\n"})
	for name, c := range map[string]struct {
		head           string
		backing        oversight.Backing
		proposed       bool
		setup          string
		headRegistries bool
	}{
		"the head's gates":          {working, oversight.Authored, false, "landed", false},
		"an agent's":                {working, oversight.Unbacked, true, "landed", true},
		"an agent's on a bad head":  {broken, oversight.Unbacked, false, "", true},
		"a granted one":             {working, oversight.Granted, true, "proposed", true},
		"an operator's":             {working, oversight.Authored, true, "proposed", false},
		"an operator's on bad head": {broken, oversight.Authored, false, "proposed", false},
	} {
		s := Subject{Base: gitobj.MemoryTree(map[string]string{policy.Path: c.head}), Tree: tree, Backing: c.backing, proposed: c.proposed}
		rules, err := s.policy()
		if err != nil || rules.Setup != c.setup {
			t.Errorf("%s: setup is %q, %v", name, rules.Setup, err)
		}
		job := s.withAuthority(verify.Job{Base: s.Base, Tree: s.Tree})
		registries := job.Base
		if job.Trusted != nil {
			registries = *job.Trusted
		}
		if got := registries.Hash() == s.Base.Hash(); got != c.headRegistries {
			t.Errorf("%s: that the head chooses the registries is %v", name, got)
		}
	}
}

func TestAFailureThatAnotherNodeOverrulesIsNeverTold(t *testing.T) {
	step := func(name string, status verify.Status) verify.Step { return verify.Step{Name: name, Status: status} }
	var told []string
	out := progress{each: func(s verify.Step) { told = append(told, s.Name+":"+string(s.Status)) }}
	want := func(steps string) {
		t.Helper()
		if got := strings.Join(told, " "); got != steps {
			t.Fatalf("told %q, want %q", got, steps)
		}
	}
	for _, s := range []verify.Step{step("syntax", verify.Passed), step("build", verify.Passed), step("lint", verify.Failed), step("tests", verify.Skipped)} {
		out.step(s)
	}
	want("syntax:passed build:passed")
	out.finish(verify.Report{Steps: []verify.Step{step("syntax", verify.Passed), step("build", verify.Failed), step("lint", verify.Passed)}})
	want("syntax:passed build:passed build:failed lint:passed")
}
