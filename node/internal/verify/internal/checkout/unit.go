package checkout

import (
	"context"
	"fmt"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Unit is the least part of a command's work that has a result of its own.
type Unit struct {
	Command string
	// Path is a Go package's folder, or a test file.
	Path string
}

func unitOf(c toolchain.Command, path string) Unit { return Unit{c.Dir + " " + c.Script, path} }

// UnitResult is how a unit ended. That is always taken from the exit status of
// a process which the node started, and never from what was printed.
type UnitResult struct {
	Unit
	Passed bool
	// Alone says that no other unit's code can have had a hand in it.
	Alone bool
	// These are set for a failure.
	Output   string
	Findings []findings.Finding
}

// Known returns a unit's result from an earlier run with the same inputs, if there is one.
type Known func(Unit) (UnitResult, bool)

func (k Known) passed(unit Unit) bool {
	result, ok := k(unit)
	return ok && result.Passed
}

// passedBefore is the outcome of units that need not run.
func passedBefore(count int, what string) Outcome {
	if count == 0 {
		return Outcome{}
	}
	return Outcome{Ran: true, Output: fmt.Sprintf("%s that have passed with the same inputs, and did not run again: %d\n", what, count)}
}

// runPython leaves out the test files that are known to pass. The others share one process, so none of them is alone.
func (w *Workspace) runPython(ctx context.Context, p *toolchain.Project, c toolchain.Command, selected toolchain.Selection, known Known) Outcome {
	var fresh []string
	skipped := 0
	if c.Narrow == toolchain.PytestFiles {
		for _, file := range c.PythonTests(w.Tree) {
			switch {
			case !selected.Has(file):
			case known.passed(unitOf(c, file)):
				skipped++
			default:
				fresh = append(fresh, file)
			}
		}
	}
	if skipped > 0 {
		selected = toolchain.Selection{Files: fresh}
	}
	args, some := c.PythonArguments(w.Head, w.Tree, selected)
	if !some {
		return Outcome{}
	}
	outcome := w.run(ctx, p, c, args, Timeout)
	if outcome.OK() && outcome.Ran {
		for _, file := range fresh {
			outcome.Units = append(outcome.Units, UnitResult{Unit: unitOf(c, file), Passed: true})
		}
	}
	return outcome.and(passedBefore(skipped, "Test files"))
}
