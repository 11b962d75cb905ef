package merge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

func files(path, baseText, ourText, theirText string, opt Options) Result {
	return Files(path, []byte(baseText), []byte(ourText), []byte(theirText), opt)
}

func wantText(t *testing.T, got []byte, want string) {
	t.Helper()
	if string(got) != want {
		t.Errorf("got\n%q\nwant\n%q", got, want)
	}
}

func chooseOurs(c Conflict) []byte   { return c.Ours }
func chooseTheirs(c Conflict) []byte { return c.Theirs }

func TestConflictCarriesAllVersionsAndAProposal(t *testing.T) {
	const file = "package a\n\n// F is f.\nfunc F() (int, int) {\n\tx := %d\n\tlog()\n\treturn x, %d\n}\n\nvar V = %d\n"
	result := files("a.go", fmt.Sprintf(file, 1, 1, 1), fmt.Sprintf(file, 2, 1, 1), fmt.Sprintf(file, 1, 3, 4), Options{})
	if len(result.Conflicts) != 1 || result.Conflicts[0].Symbol != "F" || result.Conflicts[0].Kind != syntax.Function {
		t.Fatalf("conflicts: %+v", result.Conflicts)
	}
	wantText(t, result.Conflicts[0].Base, "// F is f.\nfunc F() (int, int) {\n\tx := 1\n\tlog()\n\treturn x, 1\n}")
	wantText(t, result.Render(chooseOurs), fmt.Sprintf(file, 2, 1, 4))
	wantText(t, result.Render(chooseTheirs), fmt.Sprintf(file, 1, 3, 4))
	wantText(t, result.Render(func(c Conflict) []byte { return c.Proposal }), fmt.Sprintf(file, 2, 3, 4))
	wantText(t, result.Render(func(Conflict) []byte { return []byte("func F() {}\n") }), "package a\n\nfunc F() {}\n\nvar V = 4\n")
}

func TestNewTextForAMethodIsIndented(t *testing.T) {
	const file = "class A:\r\n    def f(self):\r\n        return %d\r\n"
	result := files("a.py", fmt.Sprintf(file, 1), fmt.Sprintf(file, 2), fmt.Sprintf(file, 3), Options{})
	wantText(t, result.Render(func(Conflict) []byte { return []byte("def f(self):\n    return 5\n") }), fmt.Sprintf(file, 5))
}

func TestChoosingARemovalTakesTheCommaAndComment(t *testing.T) {
	result := files("a.jsonc", "{\n  \"a\": 1,\n  \"b\": 1 // bee\n}\n", "{\n  \"a\": 2\n}\n", "{\n  \"a\": 1,\n  \"b\": 3 // bee\n}\n", Options{})
	if len(result.Conflicts) != 1 || result.Conflicts[0].Ours != nil {
		t.Fatalf("conflicts: %+v", result.Conflicts)
	}
	wantText(t, result.Render(chooseOurs), "{\n  \"a\": 2\n}\n")
	wantText(t, result.Render(chooseTheirs), "{\n  \"a\": 2,\n  \"b\": 3 // bee\n}\n")
}

func TestAConflictOverADeclarationKeepsCleanChangesToMembers(t *testing.T) {
	result := files("A.java", "class A {\n  int a;\n}\n", "class A extends B {\n  int a;\n}\n", "class A extends C {\n  int a;\n  int b;\n}\n", Options{})
	wantText(t, result.Render(chooseOurs), "class A extends B {\n  int a;\n  int b;\n}\n")
}

func TestEitherChoiceIsWellFormed(t *testing.T) {
	for _, s := range stories(t) {
		if syntax.Check(s.path, s.texts[ours]) != nil || syntax.Check(s.path, s.texts[theirs]) != nil {
			continue
		}
		result := Files(s.path, s.texts[base], s.texts[ours], s.texts[theirs], Options{})
		for _, text := range [][]byte{result.Render(chooseOurs), result.Render(chooseTheirs)} {
			if problem := syntax.Check(s.path, text); problem != nil {
				t.Errorf("%s: %+v\n%s", s.title, problem, text)
			}
		}
	}
}

func TestMarkersEncloseOnlyTheLinesInConflict(t *testing.T) {
	const file = "def f():\r\n    a = %d\r\n    log()\r\n    b = %d"
	result := files("a.py", fmt.Sprintf(file, 1, 1), fmt.Sprintf(file, 2, 2), fmt.Sprintf(file, 1, 3), Options{WithinSymbols: true})
	wantText(t, result.Markers("mine", "yours"),
		"def f():\r\n    a = 2\r\n    log()\r\n<<<<<<< mine\r\n    b = 2\r\n=======\r\n    b = 3\r\n>>>>>>> yours\r\n")
}

func TestOneSidesNewLineEndingsApplyToTheOthersLines(t *testing.T) {
	result := files("a.py", "a = 1\nb = 1\n", "a = 2\r\nb = 1\r\n", "a = 1\nb = 1\nc = 1\n", Options{})
	wantText(t, result.Markers("", ""), "a = 2\r\nb = 1\r\nc = 1\r\n")
}

func TestWholeFileConflicts(t *testing.T) {
	long := strings.Repeat("\n", maxLines+1)
	for reason, result := range map[string]Result{
		"added the file": Files("a.go", nil, []byte("package a\n"), []byte("package a\n\nvar V int\n"), Options{}),
		"binary":         files("a.png", "\x00a\n\n\nb\n", "\x00A\n\n\nb\n", "\x00a\n\n\nB\n", Options{}),
		"lines":          files("a.txt", long, "a"+long, long+"b", Options{}),
	} {
		if len(result.Conflicts) != 1 || result.Conflicts[0].Symbol != EntireFile || !strings.Contains(result.Conflicts[0].Reason, reason) {
			t.Errorf("%s: conflicts %q", reason, symbolsIn(result))
		}
	}
}

func TestAFileThatWasEmptyMerges(t *testing.T) {
	result := Files("__init__.py", []byte{}, []byte("from .b import B\n"), []byte("from .a import A\n"), Options{})
	wantText(t, result.Markers("", ""), "from .a import A\nfrom .b import B\n")
}

func TestInputPastTheLimitsGetsALineMerge(t *testing.T) {
	for name, middle := range map[string]string{
		"deep.js":   "x = " + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + ";\n",
		"deep.json": strings.Repeat(`{"a":`, 50_000) + "1" + strings.Repeat("}", 50_000) + "\n",
		"deep.rb":   strings.Repeat("if x\n", 5000) + strings.Repeat("end\n", 5000),
		"huge.py":   strings.Repeat("value = compute(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)\n", 35_000),
	} {
		if syntax.Extract(name, []byte(middle)) != nil {
			t.Errorf("%s is within the limits", name)
		}
		result := files(name, "a\n"+middle+"z\n", "A\n"+middle+"z\n", "a\n"+middle+"Z\n", Options{})
		if !result.Clean() || string(result.Render(nil)) != "A\n"+middle+"Z\n" {
			t.Errorf("%s: conflicts %q, or another text", name, symbolsIn(result))
		}
	}
}

func TestDiffTurnsOneSequenceIntoTheOther(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		size, alphabet := 30, 4
		if seed%100 == 0 {
			size, alphabet = 8000, 6000 // too different for Myers' search alone
		}
		var a, b []int
		for range random.IntN(size) {
			a = append(a, random.IntN(alphabet))
		}
		for range random.IntN(size) {
			b = append(b, random.IntN(alphabet))
		}
		var patched []int
		at, removed := 0, 0
		for _, h := range diff(a, b) {
			patched = slices.Concat(patched, a[at:h.base.start], b[h.side.start:h.side.end])
			at, removed = h.base.end, removed+h.base.size()
		}
		if !slices.Equal(append(patched, a[at:]...), b) {
			t.Fatalf("seed %d: the hunks do not give the second sequence", seed)
		}
		if size == 30 && len(a)-removed != longestCommon(a, b) {
			t.Fatalf("seed %d: kept %d elements, of %d in common", seed, len(a)-removed, longestCommon(a, b))
		}
	}
}

func longestCommon(a, b []int) int {
	row := make([]int, len(b)+1)
	for _, x := range a {
		previous := slices.Clone(row)
		for j, y := range b {
			if row[j+1] = max(row[j], previous[j+1]); x == y {
				row[j+1] = previous[j] + 1
			}
		}
	}
	return row[len(b)]
}

func TestSimilarity(t *testing.T) {
	text := []byte("aaaa\nbbbb\ncccc\ndddd\n")
	for other, want := range map[string]float64{
		string(text): 1, "  dddd\r\ncccc\nbbbb\naaaa": 1, "aaaa\nbbbb\nxxxx\nyyyy\n": 0.5, "other\n": 0, "": 0,
	} {
		if got := Similarity(text, []byte(other)); got != want {
			t.Errorf("similarity to %q is %v, want %v", other, got, want)
		}
	}
}

// BenchmarkLanding does what one landing does to one file: a merge whose inputs
// were read before and whose result is new, then that result's check and facts.
// The baseline is a line merge of the same texts, with no parsing.
func BenchmarkLanding(b *testing.B) {
	for path, form := range map[string]string{
		"a.go": "\n// F%[1]d is one of many.\nfunc F%[1]d(n int) int {\n\tif n < 0 {\n\t\treturn helper(n, %[1]d)\n\t}\n\treturn n + 1000000\n}\n",
		"a.py": "\n\ndef f%[1]d(n):\n    \"\"\"One of many.\"\"\"\n    if n < 0:\n        return helper(n, %[1]d)\n    return n + 1000000\n",
	} {
		var old []byte
		if path == "a.go" {
			old = []byte("package a\n")
		}
		for i := range 50 {
			old = fmt.Appendf(old, form, i)
		}
		last := bytes.LastIndex(old, []byte("1000000"))
		theirText := bytes.Replace(old, []byte("1000000"), []byte("1"), 1)
		for _, name := range []string{path, path + ".txt"} {
			b.Run(name, func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					b.StopTimer()
					ourText := fmt.Appendf(slices.Clone(old[:last]), "%d%s", i, old[last+7:])
					syntax.Extract(name, ourText)
					b.StartTimer()
					merged := Files(name, old, ourText, theirText, Options{}).Render(nil)
					syntax.Extract(name, merged)
					if problem := syntax.Check(name, merged); problem != nil {
						b.Fatal(problem)
					}
				}
			})
		}
	}
}

// accepted is a text with markers as an editor leaves it when told to take one side of each.
func accepted(marked []byte, side version) []byte {
	var out []byte
	in := base
	for line := range bytes.Lines(marked) {
		switch {
		case bytes.HasPrefix(line, []byte("<<<<<<< ")):
			in = ours
		case bytes.HasPrefix(line, []byte("=======")) && in == ours:
			in = theirs
		case bytes.HasPrefix(line, []byte(">>>>>>> ")):
			in = base
		case in == base || in == side:
			out = append(out, line...)
		}
	}
	return out
}

func TestMarkersAroundAProposalLoseNothing(t *testing.T) {
	file := "LIMITS = {\n%s" + strings.Repeat("    # more\n", 40) + "%s}\n"
	const a, b = "    'a': 1,\n", "    'b': 2,\n"
	result := files("a.py", fmt.Sprintf(file, "", ""), fmt.Sprintf(file, a, ""), fmt.Sprintf(file, "", b), Options{})
	marked := result.Markers("ours", "theirs")
	if result.Clean() || bytes.Count(marked, []byte("<<<<<<< ")) != 2 {
		t.Fatalf("each new line should stand between markers:\n%s", marked)
	}
	for _, side := range sides {
		wantText(t, accepted(marked, side), fmt.Sprintf(file, a, b))
	}
}

func TestMarkersInAFunctionKeepWhatMerges(t *testing.T) {
	const file = "def f(a%s):\n    log()\n    return %d\n"
	result := files("a.py", fmt.Sprintf(file, "", 1), fmt.Sprintf(file, ", b=1", 2), fmt.Sprintf(file, ", c=1", 3), Options{WithinSymbols: true})
	wantText(t, result.Markers("ours", "theirs"), "def f(a, c=1, b=1):\n    log()\n<<<<<<< ours\n    return 2\n=======\n    return 3\n>>>>>>> theirs\n")
}

func TestMarkersOfChangesThatAreWrongTogetherKeepTheOthers(t *testing.T) {
	const file = "package a\n\nconst (\n\tA = %d\n\tM = 0\n%s)\n\nfunc F() { g(%d) }\n\nfunc G() {}\n%s"
	const inGroup, alone = "\tB = 2\n", "\nconst B = 3\n"
	result := files("a.go", fmt.Sprintf(file, 1, "", 1, ""), fmt.Sprintf(file, 7, inGroup, 1, ""), fmt.Sprintf(file, 1, "", 8, alone), Options{})
	marked := result.Markers("ours", "theirs")
	wantText(t, accepted(marked, ours), fmt.Sprintf(file, 7, inGroup, 8, ""))
	wantText(t, accepted(marked, theirs), fmt.Sprintf(file, 7, "", 8, alone))
}

func TestAProposalThatIsWrongIsNotOffered(t *testing.T) {
	const file = "%sdef f():\n    a(%s)\n    b()\n    c(%s)\n"
	result := files("a.py", fmt.Sprintf(file, "import os\n\n\n", "os", ""), fmt.Sprintf(file, "", "", ""), fmt.Sprintf(file, "import os\n\n\n", "os", "os"), Options{})
	if len(result.Conflicts) != 1 || result.Conflicts[0].Proposal != nil || !strings.Contains(result.Conflicts[0].Reason, "removed os") {
		t.Errorf("conflicts: %+v", result.Conflicts)
	}
}

func TestRivalsAreFoundBesideAnotherConflict(t *testing.T) {
	const file = "N = %d\n\nKEYS = {\n%s    'a': 1,\n    'b': 1,\n%s}\n"
	result := files("a.py", fmt.Sprintf(file, 1, "", ""), fmt.Sprintf(file, 2, "    'x': 2,\n", ""), fmt.Sprintf(file, 3, "", "    'x': 3,\n"), Options{WithinSymbols: true})
	if !slices.Equal(symbolsIn(result), []string{"N", "KEYS"}) || !strings.Contains(result.Conflicts[1].Reason, "key x") {
		t.Errorf("conflicts: %+v", result.Conflicts)
	}
}

func TestAMergeStopsWhenItsCallerHasGone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	merge := func() (Result, error) {
		return FilesContext(ctx, "a.txt", []byte("a\nb\nc\n"), []byte("A\nb\nc\n"), []byte("a\nb\nC\n"), Options{})
	}
	if result, err := merge(); err != nil || !result.Clean() {
		t.Fatalf("conflicts %q, error %v", symbolsIn(result), err)
	}
	cancel()
	if result, err := merge(); !errors.Is(err, context.Canceled) || result.Clean() {
		t.Errorf("conflicts %q, error %v", symbolsIn(result), err)
	}
}

// BenchmarkRepeatingLines has one side write a file of short lines anew, and the other append to it. The time for
// each line should not grow with their number.
func BenchmarkRepeatingLines(b *testing.B) {
	digits := func(seed uint64, count int) (text []byte) {
		random := rand.New(rand.NewPCG(seed, 2))
		for range count {
			text = fmt.Appendf(text, "%d\n", random.IntN(10))
		}
		return text
	}
	for _, count := range []int{2000, 20_000, 200_000} {
		old, anew := digits(1, count), digits(2, count)
		longer := slices.Concat(old, []byte("end\n"))
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				Files("a.txt", old, anew, longer, Options{})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/line")
		})
	}
}

func TestUnionKeepsTheLinesOfBothSides(t *testing.T) {
	for _, c := range [][4]string{
		{"a\nz\n", "a\nb\nz\n", "a\nc\nz\n", "a\nb\nc\nz\n"},
		{"a\n", "a\nhead\nb\nfoot\n", "a\nhead\nc\nfoot\n", "a\nhead\nb\nc\nfoot\n"},
		{"a\r\nz", "a\r\nz\r\nb", "a\r\nz\r\nc", "a\r\nz\r\nb\r\nc"},
		{"a\nb\n", "a\n", "a\nc\n", "a\nc\n"},
	} {
		wantText(t, files("NEWS.md", c[0], c[1], c[2], Options{Union: true}).Markers("ours", "theirs"), c[3])
	}
}
