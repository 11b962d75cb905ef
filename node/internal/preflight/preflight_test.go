package preflight

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

type runFunc = func(context.Context, gates.Subject, func(verify.Step)) (*record.Evidence, error)

var (
	passing = verify.Step{Name: "tests", Status: verify.Passed, Required: true, Log: "aaaaaaaaaaaa"}
	failing = verify.Step{Name: "tests", Status: verify.Failed, Required: true, Log: "bbbbbbbbbbbb", Findings: []verify.Finding{
		{Severity: "error", Symbol: "TestTax", Message: "wrong"},
	}}
)

func ending(evidence *record.Evidence, err error, steps ...verify.Step) runFunc {
	return func(_ context.Context, _ gates.Subject, each func(verify.Step)) (*record.Evidence, error) {
		for _, step := range steps {
			each(step)
		}
		return evidence, err
	}
}

func verified() *record.Evidence { return &record.Evidence{Passed: true, CommandPassed: new(true)} }

func storeOf(t *testing.T, files map[string]string) *state.Store {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "shop", files)
	return store
}

func listing(tests string) func(verify.Job) (verify.Listing, error) {
	return func(verify.Job) (verify.Listing, error) {
		return verify.Listing{Setup: []verify.Listed{{Name: "install", Run: "make deps"}}, Gates: []verify.Listed{{Name: "tests", Run: tests}}}, nil
	}
}

func configOf(t *testing.T, run runFunc) Config {
	return Config{
		Store: storeOf(t, map[string]string{"a": "1"}), List: listing("make test"), Run: run,
		File: filepath.Join(t.TempDir(), "heads.json"), Logger: slog.New(slog.DiscardHandler),
	}
}

func begin(t *testing.T, s *Service) {
	t.Helper()
	codebase, err := s.config.Store.Codebase("shop")
	if err != nil {
		t.Fatal(err)
	}
	s.Begin(codebase)
}

// startOnce is a node's life: it returns the number of runs, and the head as it then stands.
func startOnce(t *testing.T, config Config) (runs int, h Head) {
	t.Helper()
	run := config.Run
	config.Run = func(ctx context.Context, subject gates.Subject, each func(verify.Step)) (*record.Evidence, error) {
		runs++
		return run(ctx, subject, each)
	}
	s := Open(config)
	defer s.Close()
	begin(t, s)
	s.running.Wait()
	h, err := s.Head("shop")
	if err != nil || h.Trying {
		t.Fatalf("the try has not ended well: %v", err)
	}
	return runs, h
}

func TestEachOutcomeAndWhatARestartRepeats(t *testing.T) {
	install := verify.Step{Name: "install", Status: verify.Failed, Required: true, Output: "no route to the registry\n"}
	for name, c := range map[string]struct {
		run               runFunc
		outcome           Outcome
		says              string
		again, onNextHead int
	}{
		"a pass":     {ending(verified(), nil, passing), Passed, "passes its gates: tests, in ", 0, 0},
		"no command": {ending(&record.Evidence{Passed: true, CommandPassed: new(false)}, nil), Unverified, "landings are unverified", 0, 0},
		"a red head": {ending(&record.Evidence{}, nil, failing), Failed, "its own gates: tests (TestTax)\ntests failed:\nTestTax: wrong\nThe whole log", 0, 1},
		"the set-up": {ending(&record.Evidence{}, nil, install), CannotRun, "no route to the registry", 1, 1},
		"the node":   {ending(&record.Evidence{Unavailable: true}, nil, failing), CannotRun, "cannot run", 1, 1},
		"no sandbox": {ending(nil, errors.New("install bubblewrap")), CannotRun, "install bubblewrap", 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			config := configOf(t, c.run)
			runs, h := startOnce(t, config)
			if runs != 1 || h.Last.Outcome != c.outcome || h.Outdated() || !strings.Contains(h.Last.Summary+"\n"+h.Last.Detail, c.says) {
				t.Fatalf("%d runs gave %+v", runs, h.Last)
			}
			if runs, h = startOnce(t, config); runs != c.again || h.Last.Outcome != c.outcome {
				t.Errorf("a restart made %d runs, and has %+v", runs, h.Last)
			}
			config.Store = storeOf(t, map[string]string{"a": "2"})
			if runs, _ = startOnce(t, config); runs != c.onNextHead {
				t.Errorf("a restart on another head made %d runs", runs)
			}
			config.List = listing("make check")
			if h, err := Open(config).Head("shop"); err != nil || !h.Outdated() {
				t.Errorf("the result outlives its gates: %v", err)
			}
			if runs, _ = startOnce(t, config); runs != 1 {
				t.Errorf("a restart with other gates made %d runs", runs)
			}
			if runs, _ = startOnce(t, config); runs != c.again {
				t.Errorf("a second restart with those gates made %d runs", runs)
			}
		})
	}
}

func TestNothingIsTriedUnderStructural(t *testing.T) {
	config := configOf(t, ending(verified(), nil))
	config.Store = storeOf(t, map[string]string{policy.Path: "evidence_profile: structural\n"})
	if runs, h := startOnce(t, config); runs != 0 || h.Last != nil {
		t.Errorf("%d runs gave %+v", runs, h.Last)
	}
}

func TestADamagedFileOnlyCostsATry(t *testing.T) {
	config := configOf(t, ending(verified(), nil, passing))
	for _, text := range []string{"{", "null"} {
		if err := os.WriteFile(config.File, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if runs, h := startOnce(t, config); runs != 1 || h.Last.Outcome != Passed {
			t.Errorf("after %q, %d runs gave %+v", text, runs, h.Last)
		}
	}
}

// held is gates that report one step, and then wait to be released or cancelled.
type held struct {
	runs                      atomic.Int32
	began, release, cancelled chan struct{}
}

func newHeld() *held {
	return &held{began: make(chan struct{}, 9), release: make(chan struct{}), cancelled: make(chan struct{}, 9)}
}

func (g *held) run(ctx context.Context, _ gates.Subject, each func(verify.Step)) (*record.Evidence, error) {
	g.runs.Add(1)
	each(passing)
	g.began <- struct{}{}
	select {
	case <-g.release:
		return verified(), nil
	case <-ctx.Done():
		g.cancelled <- struct{}{}
		return nil, ctx.Err()
	}
}

func TestCallersShareTheRunThatIsUnderWay(t *testing.T) {
	runner := newHeld()
	s := Open(configOf(t, runner.run))
	defer s.Close()
	begin(t, s)
	<-runner.began

	impatient, leave := context.WithCancel(t.Context())
	defer leave()
	if _, err := s.Run(impatient, "shop", func(verify.Step) { leave() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("a caller that left got %v", err)
	}
	result, err := s.Run(t.Context(), "shop", func(verify.Step) { close(runner.release) })
	if err != nil || result.Outcome != Passed || runner.runs.Load() != 1 {
		t.Errorf("%d runs gave %+v, %v", runner.runs.Load(), result, err)
	}
}

func TestARunEndsWithItsLastCallerOrTheNodeAndLeavesNoResult(t *testing.T) {
	runner := newHeld()
	config := configOf(t, runner.run)
	s := Open(config)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	if _, err := s.Run(ctx, "shop", func(verify.Step) { leave() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("a caller that left got %v", err)
	}
	<-runner.began
	<-runner.cancelled

	begin(t, s)
	<-runner.began
	s.Close()
	if len(runner.cancelled) != 1 {
		t.Error("Close returned before the run had ended")
	}
	if h, err := Open(config).Head("shop"); err != nil || h.Last != nil {
		t.Errorf("a cancelled run left %+v, %v", h.Last, err)
	}
}
