package verify

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
)

// cluster stands in for the replicated state.
type cluster struct{ verdicts sync.Map }

func (c *cluster) Get(key []byte) *record.Verdict {
	held, _ := c.verdicts.Load(string(key))
	verdict, _ := held.(*record.Verdict)
	return verdict
}

func (c *cluster) Share(_ context.Context, verdicts []*record.Verdict) {
	for _, verdict := range verdicts {
		c.verdicts.Store(string(verdict.Key), verdict)
	}
}

// run has a runner that remembers nothing of its own judge a change.
func (c *cluster) run(t *testing.T, r *Runner, head, edits files, passes bool, texts ...string) {
	t.Helper()
	r.verdicts.Purge()
	job := jobFor(t, head, edits)
	job.Shared = c
	report, err := r.Run(t.Context(), job, nil)
	if err != nil || report.Passed != passes || report.Verified != passes || report.HeadRed {
		t.Fatalf("error %v, passed %v, verified %v, red head %v\n%s", err, report.Passed, report.Verified, report.HeadRed, describe(report))
	}
	mentions(t, report, texts...)
}

const (
	cartKnown  = "shop/cart\t(it has passed"
	otherKnown = "shop/other\t(it has passed"
)

func TestARunExecutesOnlyTheUnitsWithNewInputs(t *testing.T) {
	t.Parallel()
	r, nodes := newRunner(t, Config{}, "go"), &cluster{}
	renamed := files{"other/other.go": strings.Replace(goShop["other/other.go"], `"other"`, `"another"`, 1)}

	nodes.run(t, r, goShop, priceOf("3").with(renamed), false, "total is 9", "!did not run again")
	// The failure is known too, and what passed beside it stays known.
	nodes.run(t, r, goShop, priceOf("3"), false, "error cart/cart_test.go:6 TestTotal: total is 9", "failed twice with the same inputs")
	nodes.run(t, r, goShop, priceOf("1 + 1").with(renamed), true, otherKnown, "!"+cartKnown, "same inputs, and did not run again: 1")
	// Any file that is not a source is an input of every unit.
	nodes.run(t, r, goShop.with(files{"notes.txt": ""}), priceOf("1 + 1").with(renamed), true, "!"+otherKnown, "!"+cartKnown)
}

func TestATestCannotForgeAnotherUnitsVerdict(t *testing.T) {
	t.Parallel()
	r, nodes := newRunner(t, Config{}, "go"), &cluster{}
	const cartTest = `package cart

import (
	"os"
	"testing"
	"time"
)

func TestTotal(t *testing.T) {
	for start := time.Now(); Total() != 6 && time.Since(start) < 300*time.Millisecond; time.Sleep(time.Millisecond) {
		if _, err := os.Stat("excused"); err == nil {
			return
		}
	}
	if Total() != 6 {
		t.Error("the total is wrong")
	}
}
`
	head := goShop.with(files{"cart/cart_test.go": cartTest})
	forger := func(body string) files {
		return files{"a/a_test.go": "package a\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestA(*testing.T) { " + body + " }\n"}
	}

	prints := forger(`os.Stdout.WriteString("ok  \texample.test/shop/cart\t0.001s\n")`)
	nodes.run(t, r, head, priceOf("3").with(prints), false, "the total is wrong")
	nodes.run(t, r, head, priceOf("3"), false, "the total is wrong")

	// This pair passes by hand too. But the pass holds only while the file that brought it about is there.
	writes := forger(`os.WriteFile("../cart/excused", nil, 0o644)`)
	nodes.run(t, r, head, priceOf("4").with(writes), true)
	nodes.run(t, r, head.with(writes), priceOf("4"), true, cartKnown)
	nodes.run(t, r, head, priceOf("4"), false, "the total is wrong")
}

func TestPytestFilesThatPassedApartDoNotRunAgainTogether(t *testing.T) {
	t.Parallel()
	r, nodes := newRunner(t, Config{}, "pytest"), &cluster{}
	head := pythonShop.with(valued("tax", "2")).with(files{"tests/test_tax.py": pythonTest("tax", "2"), "tests/test_fee.py": pythonTest("fee", "2")}).with(valued("fee", "2"))
	tax, fee := valued("tax", "1 + 1"), valued("fee", "1 + 1")
	nodes.run(t, r, head, tax, true, "1 passed")
	nodes.run(t, r, head, tax.with(fee), true, "1 passed", "did not run again: 1")
	// test_fee.py shared its process with the change to tax, so it is not known without that.
	nodes.run(t, r, head, fee, true, "1 passed", "!did not run again")
}

// A change that a narrowed run would test must also change the key, or a verdict could outlive it.
func TestAUnitsKeyChangesWithAllThatCanAffectIt(t *testing.T) {
	t.Parallel()
	for name, p := range pools {
		r, err := NewRunner(Config{Dir: t.TempDir()})
		if err != nil {
			t.Fatal(err)
		}
		changes := append([]files{{"README.md": "new"}}, p.others...)
		for _, source := range p.sources {
			changes = append(changes, files{source: p.give(source, "7")}, files{source: deleted})
		}
		kept := 0
		for _, edits := range changes {
			job := jobFor(t, p.head, edits)
			e := &execution{runner: r, job: job}
			if e.changes, err = job.Base.Diff(job.Tree); err == nil {
				e.plan, err = r.plan(job, e.changes)
			}
			if err != nil {
				t.Fatal(err)
			}
			before, after := e.keysFor(job.Base, job.BaseGraph), e.keysFor(job.Tree, job.Graph)
			for _, file := range e.plan.tree.Paths {
				unit := checkout.Unit{Path: file}
				if dir, _, _ := strings.Cut(file, "/"); strings.HasSuffix(file, "_test.go") {
					unit.Path = dir
				} else if !strings.Contains(file, "/test_") {
					continue
				}
				old, _ := before.of(unit)
				if key, ok := after.of(unit); ok && key == old {
					kept++
					if e.plan.selected.Has(file) {
						t.Errorf("%s: %q can affect %s, and leaves its key as it was", name, edits, unit.Path)
					}
				}
			}
		}
		if kept == 0 {
			t.Errorf("%s: every change alters every key", name)
		}
	}
}
