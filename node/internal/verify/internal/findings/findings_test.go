package findings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var source = Source{Root: "/workspace", Dir: "app", Paths: []string{
	"app/a/x_test.go", "app/b/x_test.go", "app/src/cart.test.js", "app/src/cart.ts",
}}

// The verify package's tests cover the formats of the tools that they can run. These are the rest.
var samples = map[string]struct{ output, want string }{
	"go test, one file name in two packages": {
		"--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/empty (0.00s)\n        x_test.go:9: got 1\n            want 2\nFAIL\nFAIL\tm/b\t0.1s\n",
		"app/b/x_test.go:9 TestA/empty: got 1\nwant 2",
	},
	"go test, a panic": {
		"--- FAIL: TestA (0.00s)\npanic: boom [recovered]\n\ngoroutine 7 [running]:\n\t/usr/lib/go/src/testing/testing.go:1 +0x1\n\t/workspace/app/a/x_test.go:4 +0x2\nFAIL\tm/a\t0.1s\n",
		"app/a/x_test.go:4 TestA: panic: boom [recovered]",
	},
	"go test, a hang": {
		"panic: test timed out after 1s\n\trunning tests:\n\t\tTestWait (1s)\n\ngoroutine 7 [sleep]:\n\t/workspace/app/a/x_test.go:5 +0x2\n",
		"app/a/x_test.go:5 TestWait: test timed out after 1s",
	},
	"tsc": {
		"src/cart.ts(3,7): error TS2304: Cannot find name 'x'.\r\n",
		"app/src/cart.ts:3 : error TS2304: Cannot find name 'x'.",
	},
	"tsc in colour": {
		"\x1b[96msrc/cart.ts\x1b[0m:\x1b[93m3\x1b[0m:\x1b[93m7\x1b[0m - \x1b[91merror\x1b[0m\x1b[90m TS2304: \x1b[0mCannot find name 'x'.\n",
		"app/src/cart.ts:3 : error TS2304: Cannot find name 'x'.",
	},
	"node's spec reporter": {
		"✖ adds (1.2ms)\nℹ fail 1\n\n✖ failing tests:\n\ntest at src/cart.test.js:4:1\n✖ adds (1.2ms)\n  AssertionError [ERR_ASSERTION]: 5 == 1\n      at TestContext.<anonymous> (file:///workspace/app/src/cart.test.js:5:10)\n",
		"app/src/cart.test.js:5 adds: AssertionError [ERR_ASSERTION]: 5 == 1",
	},
	"mocha": {
		"  1 failing\n\n  1) cart\n       adds:\n     Error: expected 1\n      at Context.<anonymous> (src/cart.test.js:5:10)\n",
		"app/src/cart.test.js:5 cart adds: Error: expected 1",
	},
	"vitest": {
		" FAIL  src/cart.test.js > cart > adds\nAssertionError: expected 5 to be 1\n ❯ src/cart.test.js:5:19\n",
		"app/src/cart.test.js:5 cart > adds: AssertionError: expected 5 to be 1",
	},
	"a file outside the tree": {"/usr/include/x.h:3:1: error: no\n../../y.go:1:1: no\n", ""},
}

func TestParse(t *testing.T) {
	for name, sample := range samples {
		var got []string
		for _, f := range source.Parse(sample.output) {
			got = append(got, fmt.Sprintf("%s:%d %s: %s", f.Path, f.Line, f.Symbol, f.Message))
		}
		if strings.Join(got, "|") != sample.want {
			t.Errorf("%s: got %q, want %q", name, got, sample.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.output)
	}
	f.Add(`<testcase name="a" file="src/cart.ts" line="2"><error>at src/cart.ts:3</error></testcase>`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, found := range append(source.Parse(output), source.JUnit([]byte(output))...) {
			if found.Severity == "" || found.Line < 0 || found.Path != "" && !slices.Contains(source.Paths, found.Path) {
				t.Errorf("%+v", found)
			}
		}
	})
}
