package record

import (
	"bytes"
	"slices"
	"strings"
)

// Verified reports that a gate which runs a command passed on the very tree that landed.
func (v *Version) Verified() bool {
	return v.GetEvidence().Verified() && bytes.Equal(v.Evidence.Tree, v.Tree)
}

// Verified reports that the evidence's tree passed, and that a gate which runs a command was among those it passed.
func (e *Evidence) Verified() bool {
	if !e.GetPassed() {
		return false
	}
	if e.CommandPassed != nil {
		return *e.CommandPassed
	}
	return e.stepsShowACommand()
}

// stepsShowACommand reads evidence from before CommandPassed. In doubt it says no.
func (e *Evidence) stepsShowACommand() bool {
	const builtInSteps = 2 // syntax and references
	if e.Environment == "built-in checks" || len(e.Steps) <= builtInSteps {
		return false
	}
	gates := e.Steps[builtInSteps:]
	// A pipeline's commands and its semantic checks have names of one form, so the pass may be a check's.
	inPipeline := func(s *Step) bool { return strings.Contains(s.Name, ":") }
	doubtful := slices.ContainsFunc(gates, func(s *Step) bool { return inPipeline(s) && s.Status == "failed" })
	return slices.ContainsFunc(gates, func(s *Step) bool {
		return s.Status == "passed" && s.Name != "dependencies" && (!doubtful || !inPipeline(s))
	})
}
