package excerpt

import (
	"fmt"
	"strings"
	"testing"
)

func TestFailure(t *testing.T) {
	failed := func(name string) Finding {
		return Finding{Severity: "error", Path: "a_test.go", Line: 7, Symbol: name, Message: "got 1", Suggestion: "Make " + name + " pass."}
	}
	var many []Finding
	for _, name := range strings.Fields("A B C D E F A G") {
		many = append(many, failed(name))
	}
	var counted strings.Builder
	for i := range 1000 {
		fmt.Fprintln(&counted, i)
	}
	for name, c := range map[string]struct {
		found        []Finding
		output, want string
	}{
		"a test, and no warning": {
			[]Finding{failed("A"), {Severity: "warning", Path: "old.go", Message: "old"}}, "noise\n",
			"a_test.go:7: A: got 1\nNext: Make A pass.",
		},
		"many tests": {
			many, "noise\n",
			"a_test.go:7: A: got 1\na_test.go:7: B: got 1\na_test.go:7: C: got 1\na_test.go:7: D: got 1\na_test.go:7: E: got 1\n" +
				"and 3 more: F, G\nNext: Make each test pass.",
		},
		"no findings": {nil, counted.String(), "990\n991\n992\n993\n994\n995\n996\n997\n998\n999"},
		"a cause with no place": {
			[]Finding{{Severity: "error", Message: "timed out", Suggestion: "Look."}}, "$ test\nstuck here\ntimed out. Look.\n",
			"$ test\nstuck here\ntimed out\nNext: Look.",
		},
		"a finding that quotes the output": {[]Finding{{Severity: "error", Message: "exit status 1\nno"}}, "$ test\nno\n", "exit status 1\n    no"},
		"a long message": {
			[]Finding{{Severity: "error", Path: "go.mod", Message: "a" + strings.Repeat("é", 500) + "\n2\n3\n4\n5"}}, "",
			"go.mod: a" + strings.Repeat("é", 119) + "…\n    2\n    3\n    4 …",
		},
	} {
		if got := Failure(c.found, c.output); got != c.want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, c.want)
		}
	}
}
