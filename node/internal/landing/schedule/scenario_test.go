package schedule

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite the expected lines in testdata")

// TestScenarios plays each file of testdata. A line is a comment (#), a command,
// or, if indented, what the command above it must lead to. The commands:
//
//	reset                      begin with an empty schedule
//	join a b                   changes need a run; a name that starts with "policy" changes the gates
//	overtake a                 a change needs no run
//	conflict a, withdraw a     a change no longer merges, or is closed
//	pass 1 [overdue]           run 1 ends; so too with unavailable 1 and error 1
//	fail 1 [red|timeout|a+b]   a+b are the changes nearest to one place that failed
//	overdue 1                  run 1 takes far longer than usual
//	idle                       some node is idle
//	busy, free                 this node's slots
//	after 5s, wait-ends        time passes; the wait for a slot ends
//	queue                      print the places
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("got this; to see it as a diff, run with -update:\n%s", got)
			}
		})
	}
}

func play(t *testing.T, script string) string {
	var out strings.Builder
	l := newFakeLane(t)
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "reset":
			l = newFakeLane(t)
		default:
			before := len(l.log)
			l.command(words[0], words[1:])
			for _, said := range l.log[before:] {
				out.WriteString("    " + said + "\n")
			}
		}
	}
	return out.String()
}

func (l *fakeLane) command(verb string, args []string) {
	runID := func() RunID {
		id, err := strconv.Atoi(args[0])
		l.require(err == nil, "%s needs a run: %v", verb, err)
		return RunID(id)
	}
	switch verb {
	case "join":
		l.join(args...)
	case "overtake":
		l.overtake(args[0])
	case "conflict":
		l.unmergeable[args[0]] = "conflict"
	case "withdraw":
		l.unmergeable[args[0]] = "withdrawn"
		l.step(Checked{Withdrawn: ticketsOf(args[0])})
	case "pass":
		l.finish(Finished{Run: runID(), Result: Passed, Overdue: slices.Contains(args, "overdue")})
	case "fail":
		l.finish(Finished{Run: runID(), Result: Failed, Failure: l.parseFailure(runID(), args[1:])})
	case "unavailable":
		l.finish(Finished{Run: runID(), Result: Unavailable})
	case "error":
		l.finish(Finished{Run: runID(), Result: Errored})
	case "overdue":
		l.step(Checked{Overdue: []RunID{runID()}})
	case "idle":
		l.step(Checked{IdleNode: true})
	case "busy", "free":
		l.now.FreeSlot = verb == "free"
	case "after":
		passed, err := time.ParseDuration(args[0])
		l.require(err == nil, "%v", err)
		l.now.Time = l.now.Time.Add(passed)
	case "wait-ends":
		l.endWait()
	case "queue":
		for _, place := range l.schedule.Places() {
			l.say("%s, %s: %s", place.Changeset, place.Stage, place.Reason)
		}
	default:
		l.t.Fatalf("unknown command %q", verb)
	}
}

func (l *fakeLane) parseFailure(id RunID, hints []string) Failure {
	failure := Failure{Gates: "tests"}
	for _, hint := range hints {
		switch hint {
		case "red":
			failure.HeadRed = true
		case "timeout":
			failure.TimedOut = true
		default:
			var positions []int
			for name := range strings.SplitSeq(hint, "+") {
				positions = append(positions, slices.Index(l.runs[id].changes, name))
			}
			failure.Nearest = append(failure.Nearest, positions)
		}
	}
	return failure
}
