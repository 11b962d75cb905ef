package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Outcome is what a run on the head has shown.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "passed"
	// Unverified means that changes land with no command having passed.
	Unverified Outcome = "unverified"
	// Failed is the fault of the head's code, and CannotRun that of the node or the set-up.
	Failed    Outcome = "failed"
	CannotRun Outcome = "cannot_run"
)

const (
	maxDescribed = 3 // failed steps
	maxNamed     = 5 // tests of one step
)

// Result is one run on a head. It is stored as JSON.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Summary is one line. Detail has the causes and the next steps.
	Summary string        `json:"summary"`
	Detail  string        `json:"detail,omitempty"`
	Version uint64        `json:"version"`
	Time    time.Time     `json:"time"`
	Took    time.Duration `json:"took"`

	Tree     string `json:"tree"`
	Identity string `json:"identity"`
	// Logs tell a run from the runner's memory of it, which names the same ones.
	Logs []string `json:"logs,omitempty"`
}

// attempt is what came of asking for a run.
type attempt struct {
	steps    []verify.Step
	evidence *record.Evidence
	err      error
	began    time.Time
	took     time.Duration
	askedOn  string // this node
}

func judge(h Head, a attempt) Result {
	r := Result{Version: h.Version, Time: a.began.UTC().Truncate(time.Second), Took: a.took, Tree: h.tree.Hash().String(), Identity: h.identity}
	var passed, blocking, details []string
	for _, step := range a.steps {
		if step.Log != "" {
			r.Logs = append(r.Logs, step.Log)
		}
		if step.Status == verify.Passed && step.Log != "" {
			passed = append(passed, step.Name)
		}
		if step.Blocks() {
			blocking = append(blocking, step.Name+testsOf(step))
		}
		// An optional step's failure would only hide the one that matters.
		if (step.Blocks() || step.Status == verify.Failed && a.evidence.GetPassed()) && len(details) < maxDescribed {
			details = append(details, step.Name+" failed:\n"+excerpt.WithLog(gates.Excerpt(step), step.Log))
		}
	}
	switch {
	case a.err != nil:
		r.Outcome, r.Summary, details = CannotRun, "the gates cannot run, so no change can land", []string{a.err.Error()}
	case a.evidence.Verified():
		r.Outcome, r.Summary = Passed, fmt.Sprintf("the head passes its gates: %s, in %s", strings.Join(passed, ", "), a.took.Round(100*time.Millisecond))
	case a.evidence.Passed && h.Profile == policy.Structural:
		r.Outcome, r.Summary = Unverified, "the evidence profile is structural, which runs no command, so landings are unverified"
	case a.evidence.Passed && h.RunsCommands():
		r.Outcome, r.Summary = Unverified, "no gate that runs a command passes on the head, so landings are unverified"
	case a.evidence.Passed:
		r.Outcome, r.Summary = Unverified, "there is nothing to run, so landings are unverified"
		details = append(details, "Next: name the commands that test this project under verify: in "+policy.Path+".")
	case a.neverReachedTheCode(h):
		r.Outcome, r.Summary = CannotRun, "the gates cannot run: they stop at "+strings.Join(blocking, ", ")
	default:
		r.Outcome, r.Summary = Failed, "the head fails its own gates: "+strings.Join(blocking, ", ")
		details = append(details, "A change that meets this failure is refused, until one mends it.")
	}
	r.Detail = strings.Join(details, "\n")
	return r
}

// neverReachedTheCode reports a failure of the node or of the set-up.
func (a attempt) neverReachedTheCode(h Head) bool {
	inSetup := func(step verify.Step) bool {
		return step.Blocks() && slices.ContainsFunc(h.Setup, func(l verify.Listed) bool { return l.Name == step.Name })
	}
	return a.evidence.Unavailable || len(h.Problems) > 0 && a.evidence.NodeId == a.askedOn || slices.ContainsFunc(a.steps, inSetup)
}

func testsOf(step verify.Step) string {
	var tests []string
	for _, f := range step.Findings {
		if name := fmt.Sprintf("%.100s", f.Symbol); name != "" && !slices.Contains(tests, name) {
			tests = append(tests, name)
		}
	}
	if len(tests) == 0 {
		return ""
	}
	if more := len(tests) - maxNamed; more > 0 {
		tests = append(tests[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return " (" + strings.Join(tests, ", ") + ")"
}

func (r Result) log(logger *slog.Logger) {
	level := slog.LevelWarn
	if r.Outcome == Passed {
		level = slog.LevelInfo
	}
	logger = logger.With("version", state.VersionName(r.Version), "outcome", r.Outcome)
	if r.Detail != "" {
		logger = logger.With("detail", r.Detail)
	}
	logger.Log(context.Background(), level, r.Summary)
}

// keep records a result and returns the one to show. The caller holds the lock.
func (s *Service) keep(codebase string, r Result) Result {
	last := s.results[codebase]
	if len(r.Logs) > 0 && slices.Equal(r.Logs, last.Logs) && r.Tree == last.Tree && r.Identity == last.Identity {
		return last // nothing ran, and the earlier one knows how long the gates take
	}
	if r.Version < last.Version && r.Time.Before(last.Time) {
		return r // a run on a later head has overtaken it
	}
	s.results[codebase] = r
	if err := s.save(); err != nil {
		s.config.Logger.Warn("cannot keep the gates' result, so a restart will try them again", "codebase", codebase, "error", err)
	}
	return r
}

func (s *Service) save() error {
	encoded, err := json.Marshal(s.results)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.config.File, encoded, 0o600)
}

// Forget ends a codebase's runs and drops its last result, which may quote any file.
func (s *Service) Forget(codebase string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, r := range s.runs {
		if key.codebase == codebase {
			r.cancel()
		}
	}
	delete(s.results, codebase)
	return s.save()
}

// load gives no results for a file that cannot be read: they can all be had again.
func (s *Service) load() map[string]Result {
	var results map[string]Result
	encoded, err := os.ReadFile(s.config.File)
	if err == nil {
		err = json.Unmarshal(encoded, &results)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.config.Logger.Warn("cannot read the gates' last results, so they will be tried again", "error", err)
	}
	if err != nil || results == nil {
		return map[string]Result{}
	}
	return results
}
