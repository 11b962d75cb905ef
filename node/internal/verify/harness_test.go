package verify

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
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
		if entry, err := gitobj.MemoryTree(files{path: text}).Entry(path); err == nil {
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
	job := Job{Codebase: "shop", Changeset: "c1", Base: gitobj.MemoryTree(head), Tree: gitobj.MemoryTree(tree), BaseGraph: graphOf(head), Graph: graphOf(tree)}
	var err error
	if job.Policy, err = policy.Load(job.Base.Read); err != nil {
		t.Fatal(err)
	}
	return job
}

// toolsFolder is where .ci/tools has put the tools. Where it is set, no test may skip.
var toolsFolder = os.Getenv("AGENTMESH_TEST_TOOLS")

func skip(t testing.TB, why string) {
	t.Helper()
	if toolsFolder != "" {
		t.Fatal(why)
	}
	t.Skipf("skipped: %s; .ci/test installs what the tests need", why)
}

func needs(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			skip(t, tool+" is not installed")
		}
	}
}

// newRunner skips the test unless the sandbox and the tools are there.
func newRunner(t testing.TB, config Config, tools ...string) *Runner {
	t.Helper()
	needs(t, tools...)
	config.Dir = t.TempDir()
	r, err := NewRunner(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	if err := r.Ready(); err != nil && exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run() != nil {
		skip(t, err.Error())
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

// judged runs a job, and checks whether it passes and what its report mentions.
func judged(t testing.TB, r *Runner, head, edits files, passes bool, texts ...string) Report {
	t.Helper()
	report, err := r.Run(t.Context(), jobFor(t, head, edits), nil)
	if err != nil {
		t.Fatal(err)
	}
	if report.Passed != passes {
		t.Fatalf("passed is %v\n%s", report.Passed, describe(report))
	}
	mentions(t, report, texts...)
	return report
}

func lands(t testing.TB, r *Runner, head, edits files, texts ...string) {
	t.Helper()
	if report := judged(t, r, head, edits, true, texts...); !report.Verified {
		t.Errorf("it passed unverified\n%s", describe(report))
	}
}

// refused also checks that the change gets the blame, and neither the head nor the node.
func refused(t testing.TB, r *Runner, head, edits files, texts ...string) {
	t.Helper()
	if report := judged(t, r, head, edits, false, texts...); report.HeadRed || report.Unavailable {
		t.Errorf("the head is red: %v; the node is at fault: %v\n%s", report.HeadRed, report.Unavailable, describe(report))
	}
}

// byHand runs a script on the files as their author would, and returns them with the named files as it leaves them.
func byHand(t testing.TB, tree files, script string, made ...string) files {
	t.Helper()
	dir := t.TempDir()
	for name, text := range tree {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "npm_config_update_notifier=false", "npm_config_audit=false",
		"YARN_ENABLE_TELEMETRY=0", "RUSTUP_HOME=" + cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup")}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	tree = maps.Clone(tree)
	for _, name := range made {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		tree[name] = string(text)
	}
	return tree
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
