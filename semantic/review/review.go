// Package review is the local review of a changeset: what a careful colleague
// would point out without running anything. It is a pure function of two graphs
// and the changed files, and reports only on what the change itself did.
package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
)

// Severity says how much a finding matters.
type Severity string

// The Agent Protocol's severities. An error is sure to be wrong.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

var severities = []Severity{Error, Warning, Info}

// Category names the check that made a finding.
type Category string

// The checks.
const (
	Secret            Category = "secret"
	DanglingReference Category = "dangling-reference"
	PublicAPI         Category = "public-api"
	ImportCycle       Category = "import-cycle"
	TestGap           Category = "test-gap"
	UnusedCode        Category = "unused-code"
	Complexity        Category = "complexity"
	MergedSymbol      Category = "merged-symbol"
)

// Finding is one remark on a place in the changed tree. For something that was
// removed, the place is where it used to be.
type Finding struct {
	Severity            Severity
	Category            Category
	Path                string
	Line, EndLine       int
	Message, Suggestion string
}

// Change is what is reviewed.
type Change struct {
	Before, After *graph.Graph
	// Paths are those that were added, modified or deleted.
	Paths []string
	// Shared holds, by path, the symbols in which the change is merged with another's edits.
	Shared map[string][]string
	// Content reads a file of either tree. It may give nil for what is not a file's text.
	Content func(graph.File) ([]byte, error)
}

// Report is a review's findings, the most severe first, then by place.
type Report []Finding

// Local reviews a change. It fails only if Content does.
func Local(change Change) (Report, error) {
	files, err := readFiles(change)
	if err != nil {
		return nil, err
	}
	edits := symbolEdits(files)
	report := slices.Concat(
		secrets(files),
		references(change),
		cycles(change),
		publicAPI(files, edits),
		testGaps(change.After, edits),
		unused(change.After, files, edits),
		complexity(edits),
		mergedSymbols(change),
	)
	slices.SortStableFunc(report, func(a, b Finding) int {
		return cmp.Or(
			slices.Index(severities, a.Severity)-slices.Index(severities, b.Severity),
			strings.Compare(a.Path, b.Path),
			a.Line-b.Line,
		)
	})
	return report, nil
}

// mergedSymbols points at the code that neither of its two authors has seen as a whole.
func mergedSymbols(change Change) (found []Finding) {
	for _, path := range change.Paths {
		for _, name := range change.Shared[path] {
			f := Finding{
				Severity: Info, Category: MergedSymbol, Path: path, Line: 1, EndLine: 1,
				Message:    name + " is merged with another change's edits to it",
				Suggestion: "Read the merged text: the two may need to know of each other",
			}
			if file, ok := change.After.File(path); ok && file.Facts != nil {
				if symbol, err := file.Facts.Find(name); err == nil {
					f.Line, f.EndLine = symbol.Line, symbol.EndLine
				}
			}
			found = append(found, f)
		}
	}
	return found
}

func (r Report) count(severity Severity) (n int) {
	for _, f := range r {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Score is 5 for no findings, 4 for remarks or one warning, 3 for more
// warnings, 2 for one error and 1 for several.
func (r Report) Score() int {
	switch errors := r.count(Error); {
	case errors > 1:
		return 1
	case errors == 1:
		return 2
	case r.count(Warning) > 1:
		return 3
	case len(r) > 0:
		return 4
	}
	return 5
}

// TopSeverity is that of the worst finding, or empty if there is none.
func (r Report) TopSeverity() Severity {
	if len(r) == 0 {
		return ""
	}
	return r[0].Severity
}

// Summary counts the findings in a sentence.
func (r Report) Summary() string {
	if len(r) == 0 {
		return "No findings."
	}
	var parts []string
	for _, severity := range severities {
		noun := string(severity)
		if severity == Info {
			noun = "remark"
		}
		if n := r.count(severity); n == 1 {
			parts = append(parts, "1 "+noun)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", n, noun))
		}
	}
	return strings.Join(parts, ", ") + "."
}

func references(c Change) []Finding {
	var found []Finding
	type place struct {
		path string
		line int
	}
	reported := map[place]bool{}
	add := func(list []graph.Dangling, severity Severity, category Category, suggestion string) {
		for _, d := range list {
			if !reported[place{d.Path, d.Line}] {
				reported[place{d.Path, d.Line}] = true
				found = append(found, Finding{severity, category, d.Path, d.Line, d.Line, d.Message, suggestion})
			}
		}
	}
	add(graph.Broken(c.Before, c.After, c.Paths), Error, DanglingReference, "Update this use, or keep what it refers to.")
	add(graph.Mismatched(c.Before, c.After, c.Paths), Error, PublicAPI, "Update this use, or keep the declaration compatible with it.")
	add(graph.Unresolved(c.Before, c.After, c.Paths), Warning, DanglingReference,
		"Check the name, its import and its arguments against the current declaration. If a build step generates it, there is nothing to do.")
	return found
}

func cycles(c Change) []Finding {
	var found []Finding
	for _, cycle := range graph.Cycles(c.Before, c.After, c.Paths) {
		f := Finding{
			Severity: Warning, Category: ImportCycle, Path: cycle.Path, Line: cycle.Line, EndLine: cycle.Line,
			Message:    "this import closes a cycle: " + strings.Join(cycle.Chain, " -> "),
			Suggestion: "Move what both sides need into a module of its own.",
		}
		if cycle.Fatal {
			f.Severity = Error
		}
		found = append(found, f)
	}
	return found
}
