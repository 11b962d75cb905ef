package findings

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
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

type transcript struct{ name, output, want string }

func readTranscripts(t testing.TB) (Source, []transcript) {
	archive, err := txtar.ParseFile("testdata/samples.txtar")
	if err != nil {
		t.Fatal(err)
	}
	tree := Source{Root: "/workspace", Dir: ".", Paths: slices.Sorted(strings.FieldsSeq(string(archive.Files[0].Data)))}
	var all []transcript
	for pair := range slices.Chunk(archive.Files[1:], 2) {
		all = append(all, transcript{pair[0].Name, string(pair[0].Data), string(pair[1].Data)})
	}
	return tree, all
}

func describe(found []Finding) string {
	var text strings.Builder
	for _, f := range found {
		fmt.Fprintf(&text, "%s %s:%d %s: %s\n", f.Severity, f.Path, f.Line, f.Symbol, f.Message)
	}
	return text.String()
}

func TestTranscripts(t *testing.T) {
	tree, transcripts := readTranscripts(t)
	for _, sample := range transcripts {
		if got := describe(tree.Parse(sample.output)); got != sample.want {
			t.Errorf("%s: got\n%swant\n%s", sample.name, got, sample.want)
		}
	}
}

func TestEveryFormatIsReadUnderEveryPrefix(t *testing.T) {
	tree, transcripts := readTranscripts(t)
	for prefix, first := range map[string]string{
		". test:unit: ": ". test:unit$ check\n", "shop:test: ": "shop:test: cache miss, executing 49\n", "shop: ": "shop: > shop@1.0.0 test\n", "[shop]: ": "",
	} {
		for _, sample := range transcripts {
			if len(tree.streams(strings.Split(sample.output, "\n"))) > 1 {
				continue // it has prefixes of its own
			}
			output := first
			for line := range strings.Lines(sample.output) {
				output += prefix + line + "[other]: noise\n"
			}
			if got := describe(tree.Parse(output)); got != sample.want {
				t.Errorf("%s under %q: got\n%swant\n%s", sample.name, prefix, got, sample.want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	tree, transcripts := readTranscripts(f)
	for _, sample := range transcripts {
		f.Add(sample.output)
	}
	for _, sample := range samples {
		f.Add(sample.output)
	}
	f.Add(`<testcase name="a" file="src/cart.ts" line="2"><error>at src/cart.ts:3</error></testcase>`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, s := range []Source{source, tree} {
			for _, found := range append(s.Parse(output), s.JUnit([]byte(output))...) {
				known := slices.Contains([]string{Error, Warning, Info}, found.Severity)
				if !known || found.Line < 0 || found.Path != "" && !slices.Contains(s.Paths, found.Path) {
					t.Errorf("%+v", found)
				}
			}
		}
	})
}
