package verify

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

const (
	policyFile   = ".agentmesh/policy.yaml"
	pipelineFile = ".dkod/pipeline.yaml"
)

func TestGatesComeFromTheHead(t *testing.T) {
	t.Parallel()
	head := files{"a.txt": "good", policyFile: `verify:
  - {name: build, run: cp a.txt built}
  - {name: advice, run: exit 1, required: false}
  - {name: check, run: grep -q good built}
`}
	for _, sandbox := range []Sandbox{SandboxAuto, SandboxNone} {
		r := newRunner(t, Config{Sandbox: sandbox})
		if report := expect(t, r, head, files{"a.txt": "still good"}, "build:passed advice:failed check:passed"); !report.Passed {
			t.Error("an optional gate blocked the change")
		}
		report := expect(t, r, head, files{"a.txt": "bad", policyFile: "verify: []"}, "build:passed advice:failed check:failed")
		if report.Passed || report.HeadRed {
			t.Errorf("report: %+v", report)
		}
	}
}

func TestNewGatesAreSaidToBeUntried(t *testing.T) {
	t.Parallel()
	r, head := newRunner(t, Config{}), files{policyFile: "verify: exit 0"}
	lands(t, r, head, files{policyFile: "verify: exit 0\nsetup: exit 1"}, "warning "+policyFile, "gates --run")
	lands(t, r, head, files{policyFile: "verify: exit 0\nagent_mode: autonomous"}, "!warning")
}

func TestTimeoutFails(t *testing.T) {
	t.Parallel()
	head := files{policyFile: "verify: {name: hangs, run: touch litter; sleep 300, timeout: 200ms}"}
	r := newRunner(t, Config{})
	mentions(t, expect(t, r, head, nil, "hangs:failed"), "timed out after 200ms")
	if left, _ := filepath.Glob(r.config.Dir + "/*/slot-*/tree/[^.]*"); len(left) != 0 {
		t.Errorf("the checkout holds %q", left)
	}
}

func TestOnlyStandardRetries(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{Sandbox: SandboxNone}) // the gate counts its runs in a folder of the test
	failsOnce := func(profile, marker string) files {
		return files{policyFile: fmt.Sprintf("evidence_profile: %s\nverify: test -e %[2]s || { touch %[2]s; exit 1; }", profile, marker)}
	}
	report := expect(t, r, failsOnce("standard", filepath.Join(t.TempDir(), "ran")), nil, "gate-1:passed")
	if mentions(t, report, "Flaky", "* warning"); !slices.Equal(report.Flaky, []string{"gate-1"}) {
		t.Errorf("flaky gates: %q", report.Flaky)
	}
	if expect(t, r, failsOnce("standard", "left-in-the-tree"), nil, "gate-1:failed").Stands {
		t.Error("a failure stands under standard")
	}

	strict := failsOnce("strict", filepath.Join(t.TempDir(), "ran"))
	for range 2 {
		if !expect(t, r, strict, files{"notes.txt": "changed"}, "gate-1:failed").Stands {
			t.Error("a failure does not stand under strict")
		}
	}
}

func TestPipeline(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{})
	head := files{"lib.rs": "pub fn kept() {}\npub fn gone() {}\n", pipelineFile: `pipeline: {name: ci}
stages:
  - name: first
    steps:
      - {name: api, type: semantic, check: [no-public-removal]}
      - {name: never, run: "true"}
  - name: second
    steps:
      - {name: id, run: test "$DKOD_CHANGESET_ID $DKOD_REPO_ID" = "c1 shop"}
      - {name: review, type: agent-review, required: false}
`}
	report := expect(t, r, head, files{"lib.rs": "pub fn kept() {}\n"}, "first:api:failed first:never:skipped second:id:passed second:review:skipped")
	mentions(t, report, "the public function gone was removed")

	// Each step waits for the other, so they pass only side by side.
	head[pipelineFile] = `pipeline: {name: ci}
stages:
  name: both
  parallel: true
  steps:
    - {name: meet, run: "touch a; until test -e b; do sleep 0.02; done"}
    - {name: meet, run: "touch b; until test -e a; do sleep 0.02; done"}
`
	expect(t, r, head, nil, "both:meet:passed both:meet:passed")

	broken := head.with(files{pipelineFile: "pipeline: {name: ci}\nstage: []\n"})
	mentions(t, expect(t, r, broken, files{"a.txt": ""}, "pipeline:failed"), ".dkod/pipeline.yaml:2", `"stages"`)
	expect(t, r, broken, head, "both:meet:passed both:meet:passed")
	expect(t, r, head, broken, "syntax:failed references:passed")
}

func TestJUnitReportGivesFindings(t *testing.T) {
	t.Parallel()
	head := files{policyFile: "verify: cp result report.xml; exit 1", "spec/cart.rb": "",
		"result": `<testsuite><testcase name="adds" file="spec/cart.rb" line="7"><failure message="1 is not 2"/></testcase><testcase name="fine"/></testsuite>`}
	mentions(t, expect(t, newRunner(t, Config{}), head, nil, "gate-1:failed"), "error spec/cart.rb:7 adds: 1 is not 2", "!fine")
}

func TestWithoutASandbox(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r, err := NewRunner(Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	_, err = r.Run(t.Context(), jobFor(t, goShop, priceOf("3")), func(s Step) { t.Errorf("got the step %s", s.Name) })
	if !errors.Is(err, ErrNoSandbox) {
		t.Errorf("got %v", err)
	}
	expect(t, r, files{"notes.txt": ""}, files{"notes.txt": "more"}, "gates:skipped")

	head := goShop.with(files{policyFile: "evidence_profile: structural"})
	mentions(t, expect(t, r, head, files{"price/price.go": "package price\n"}, "syntax:passed references:failed"), "error cart/cart.go:5")
}

func TestLineIsFairAndBounded(t *testing.T) {
	l := newLine(1)
	_, leave, err := l.enter(t.Context(), Job{Changeset: "first"})
	if err != nil {
		t.Fatal(err)
	}
	await := func(want ...Run) {
		t.Helper()
		deadline := time.Now().Add(time.Minute)
		for runs, _ := l.snapshot(); !slices.Equal(runs, want); runs, _ = l.snapshot() {
			if time.Sleep(time.Millisecond); time.Now().After(deadline) {
				t.Fatalf("the line is %v, want %v", runs, want)
			}
		}
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	join := func(ctx context.Context, name string) { _, _, _ = l.enter(ctx, Job{Changeset: name}) }
	first, second := Run{Changeset: "first"}, Run{Changeset: "second", Place: 1}
	go join(t.Context(), "second")
	await(first, second)
	go join(ctx, "third")
	await(first, second, Run{Changeset: "third", Place: 2})
	leave()
	await(Run{Changeset: "second"}, Run{Changeset: "third", Place: 1})
	giveUp()
	await(Run{Changeset: "second"})
}

func BenchmarkStructural(b *testing.B) {
	r, err := NewRunner(Config{Dir: b.TempDir()})
	if err != nil {
		b.Fatal(err)
	}
	job := jobFor(b, goShop.with(files{policyFile: "evidence_profile: structural"}), priceOf("3"))
	for b.Loop() {
		if report, err := r.Run(b.Context(), job, nil); err != nil || !report.Passed {
			b.Fatal(report, err)
		}
	}
}
