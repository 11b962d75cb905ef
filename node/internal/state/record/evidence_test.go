package record

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestEvidenceWithoutTheFlagIsJudgedByItsSteps(t *testing.T) {
	const sandbox, none = "linux/amd64, bubblewrap", "built-in checks"
	for _, c := range []struct {
		environment, steps string
		want               bool
	}{
		{none, "", false},
		{none, "gates=skipped", false},
		{none, "checks:api=passed", false},
		{sandbox, "dependencies=passed typecheck=skipped lint=skipped affected_tests=skipped", false},
		{sandbox, "optional=failed", false},
		{sandbox, "checks:api=passed checks:optional=failed", false},
		{sandbox, "checks:test=passed review:human=skipped", true},
		{sandbox, "typecheck=passed lint=skipped affected_tests=skipped", true},
		{sandbox, "gate-1=passed optional=failed", true},
	} {
		evidence := &Evidence{Passed: true, Environment: c.environment}
		for step := range strings.FieldsSeq("syntax=passed references=passed " + c.steps) {
			name, status, _ := strings.Cut(step, "=")
			evidence.Steps = append(evidence.Steps, &Step{Name: name, Status: status})
		}
		if got := evidence.Verified(); got != c.want {
			t.Errorf("%q under %q: verified is %t", c.steps, c.environment, got)
		}
		if evidence.CommandPassed = new(!c.want); evidence.Verified() == c.want {
			t.Errorf("%q: the steps outweigh the flag", c.steps)
		}
	}
}

func TestAVersionIsVerifiedOnlyByAPassOnItsOwnTree(t *testing.T) {
	on := func(tree string, passed bool) *Version {
		return &Version{Tree: []byte("landed"), Evidence: &Evidence{Tree: []byte(tree), Passed: passed, CommandPassed: new(true)}}
	}
	for version, want := range map[*Version]bool{on("landed", true): true, on("other", true): false, on("landed", false): false, {}: false} {
		if version.Verified() != want {
			t.Errorf("verified should be %t for %v", want, version)
		}
	}
}

// Replicas compare digests of their stored bytes. An earlier build holds the fields that it does
// not know as raw bytes, and writes them last, so they must also be this build's last.
func TestAnEarlierBuildStoresEvidenceAsTheSameBytes(t *testing.T) {
	encode := func(m proto.Message) []byte {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for _, flag := range []bool{false, true} {
		step := &Step{Name: "tests", Status: "failed", Required: true, Output: "no"}
		earlier := &Evidence{BaseVersion: 1, Tree: []byte("t"), Passed: true, Steps: []*Step{step}, Profile: "strict", NodeId: "n", Environment: "e", Time: 2}
		present := proto.CloneOf(earlier)
		present.CommandPassed, present.Unavailable, present.Stands, present.Steps[0].Log = &flag, true, true, "id"
		earlier.ProtoReflect().SetUnknown(encode(&Evidence{CommandPassed: &flag, Unavailable: true, Stands: true}))
		step.ProtoReflect().SetUnknown(encode(&Step{Log: "id"}))
		if a, b := encode(&Version{Evidence: earlier}), encode(&Version{Evidence: present}); !bytes.Equal(a, b) {
			t.Errorf("the builds would diverge:\n%x\n%x", a, b)
		}
	}
}
