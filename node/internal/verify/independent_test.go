package verify

import (
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// reachIn returns the reach within the last of the trees, from a runner that has seen them all.
func reachIn(t *testing.T, trees ...files) (reach Reach) {
	r, err := NewRunner(Config{Dir: t.TempDir()})
	for _, tree := range trees {
		if err == nil {
			reach, err = r.Reach("shop", gitobj.MemoryTree(tree), graphOf(tree))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return reach
}

func TestATestThatStartsProgramsIsCommonToItsLanguage(t *testing.T) {
	withGo := goShop.with(files{"e2e/whole_test.go": "package e2e\n\nimport \"os/exec\"\n\nvar build = exec.Command(\"go\", \"build\")\n"})
	withPython := goShop.with(files{"tools/test_cli.py": "import subprocess\n"})
	withHelper := func(program string) files {
		return goShop.with(files{"internal/testutil/run.go": "package testutil\n\nimport \"os/exec\"\n\nvar Run = exec.Command(\"" + program + "\")\n"})
	}
	for name, c := range map[string]struct {
		trees []files
		want  bool
	}{
		"from the start":               {[]files{withGo}, false},
		"added":                        {[]files{goShop, withGo}, false},
		"left as it was":               {[]files{withGo, withGo.with(priceOf("3"))}, false},
		"removed":                      {[]files{withGo, goShop}, true},
		"through a helper":             {[]files{withHelper("go")}, false},
		"a helper that builds nothing": {[]files{withHelper("git")}, true},
		"in a file of no project":      {[]files{withPython}, true},
	} {
		if got := reachIn(t, c.trees...).Independent([]string{"price/price.go"}, []string{"other/other.go"}); got != c.want {
			t.Errorf("%s: independent is %v", name, got)
		}
	}
}

func TestIndependent(t *testing.T) {
	r := reachIn(t, goShop.with(files{
		"tax/tax.go":        "package tax\n\nfunc Rate() int { return 1 }\n",
		"e2e/whole_test.go": "package e2e\n\nimport (\n\t\"example.test/shop/cart\"\n\t\"example.test/shop/tax\"\n)\n\nvar _ = cart.Total() + tax.Rate()\n",
		"other/rates.csv":   "",
	}))
	for other, want := range map[string]bool{
		"other/other.go":  true,
		"cart/cart.go":    false, // it uses price
		"tax/tax.go":      false, // a common test
		"other/rates.csv": false,
		"go.mod":          false,
		"cart/gone.go":    false,
	} {
		a, b := []string{"price/price.go"}, []string{other}
		if r.Independent(a, b) != want || r.Independent(b, a) != want {
			t.Errorf("price/price.go and %s: want %v", other, want)
		}
	}
}

func TestSuspects(t *testing.T) {
	g := graphOf(goShop)
	failure := Report{Steps: []Step{{Status: Failed, Required: true, Findings: []Finding{{Severity: "error", Path: "cart/cart_test.go", Line: 6}}}}}
	// From the least likely cause to the most.
	changes := [][]string{{"other/other.go"}, {"other/testdata/a.csv"}, {"price/unused.go"}, {"go.mod"}, {"cart/testdata/a.csv"}, {"price/price.go"}}
	if got := Suspects(g, changes[:1], failure); len(got) != 0 {
		t.Errorf("an unrelated change is suspected: %v", got)
	}
	for n := 2; n <= len(changes); n++ {
		if got := Suspects(g, changes[:n], failure); len(got) != 1 || !slices.Equal(got[0], []int{n - 1}) {
			t.Errorf("among %v: got %v", changes[:n], got)
		}
	}
	if got := Rivals(g, changes[:5], failure); !slices.Equal(got, []int{4, 3, 2, 1}) {
		t.Errorf("with no change that the test uses, the rivals are %v", got)
	}
	if got := Rivals(g, changes, failure); !slices.Equal(got, []int{5}) {
		t.Errorf("the rivals are %v", got)
	}
}

func TestAFailureOutlivesOnlyDifferencesThatCannotReachIt(t *testing.T) {
	r := reachIn(t, goShop)
	total := Finding{Severity: "error", Path: "cart/cart_test.go", Line: 6, Symbol: "TestTotal"}
	name := Finding{Severity: "error", Path: "other/other_test.go", Line: 6, Symbol: "TestName"}
	noise := Finding{Severity: "error", Path: "cart/cart.go", Line: 1}
	failure := Report{Steps: []Step{{Name: "tests", Status: Failed, Required: true, Findings: []Finding{total, name, noise}}}}
	for _, c := range []struct {
		change, difference string
		want               []Finding
	}{
		{"price/price.go", "other/other.go", []Finding{total}},
		{"other/other.go", "price/price.go", []Finding{name}},
		{"go.mod", "other/other.go", []Finding{total}},
		{"price/price.go", "cart/cart.go", nil}, // either may be the cause
		{"price/price.go", "other/testdata/a.csv", nil},
		{"tax/tax.go", "other/other.go", nil}, // it reaches no failure
	} {
		var got []Finding
		if kept, stands := r.StillFails(failure, []string{c.change}, []string{c.difference}); stands {
			got = kept.Steps[0].Findings
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s, with %s different: got %v, want %v", c.change, c.difference, got, c.want)
		}
	}
	failure.HeadRed = true
	if _, stands := r.StillFails(failure, []string{"price/price.go"}, []string{"other/other.go"}); stands {
		t.Error("a change is blamed for a red head")
	}
}
