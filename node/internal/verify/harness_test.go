package verify

import (
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

var long = flag.Bool("long", false, "run the slow tests too")

type files map[string]string

// deleted, as a file's text in an edit, removes the file.
const deleted = "\x00"

func (f files) with(edits files) files {
	next := maps.Clone(f)
	maps.Copy(next, edits)
	maps.DeleteFunc(next, func(_, text string) bool { return text == deleted })
	return next
}

func graphOf(tree files) *graph.Graph {
	var all []graph.File
	for path, text := range tree {
		file := graph.File{Path: path, Facts: syntax.Extract(path, []byte(text))}
		if entry, err := state.MemoryTree(files{path: text}).Entry(path); err == nil {
			file.Blob = entry.Hash
		}
		if graph.IsManifest(path) {
			file.Manifest = []byte(text)
		}
		all = append(all, file)
	}
	return graph.New(all)
}

func jobFor(t testing.TB, head, edits files) Job {
	t.Helper()
	tree := head.with(edits)
	job := Job{Codebase: "shop", Changeset: "c1", Base: state.MemoryTree(head), Tree: state.MemoryTree(tree), BaseGraph: graphOf(head), Graph: graphOf(tree)}
	var err error
	if job.Policy, err = policy.Load(job.Base.Read); err != nil {
		t.Fatal(err)
	}
	return job
}

// newRunner skips the test unless the sandbox and the tools are there.
func newRunner(t testing.TB, config Config, tools ...string) *Runner {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("skipped: %s is not installed", tool)
		}
	}
	config.Dir = t.TempDir()
	r, err := NewRunner(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	if err := r.Ready(); err != nil && exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run() != nil {
		t.Skipf("skipped: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return r
}

// expect runs a job, and compares the steps after the built-in ones with want ("name:status ...").
func expect(t testing.TB, r *Runner, head, edits files, want string) Report {
	t.Helper()
	var streamed []string
	report, err := r.Run(t.Context(), jobFor(t, head, edits), func(s Step) { streamed = append(streamed, s.Name+":"+string(s.Status)) })
	if err != nil {
		t.Fatal(err)
	}
	got := strings.TrimPrefix(strings.Join(streamed, " "), "syntax:passed references:passed ")
	if got != want || len(streamed) != len(report.Steps) {
		t.Fatalf("got steps %q, want %q\n%s", got, want, describe(report))
	}
	return report
}

func describe(report Report) string {
	var text strings.Builder
	for _, step := range report.Steps {
		fmt.Fprintf(&text, "--- %s: %s\n%s", step.Name, step.Status, step.Output)
		for _, f := range step.Findings {
			fmt.Fprintf(&text, "* %s %s:%d %s: %s\n", f.Severity, f.Path, f.Line, f.Symbol, f.Message)
		}
	}
	return text.String()
}

// mentions checks the report as describe prints it. A text that starts with ! must be absent.
func mentions(t testing.TB, report Report, texts ...string) {
	t.Helper()
	described := describe(report)
	for _, text := range texts {
		text, absent := strings.CutPrefix(text, "!")
		if strings.Contains(described, text) == absent {
			t.Errorf("absent should be %v for %q in:\n%s", absent, text, described)
		}
	}
}
