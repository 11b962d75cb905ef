package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

type gatesJSON struct {
	Gates []struct {
		Name, Run, From string
		Required        bool
	}
	LastResult struct{ Outcome string } `json:"last_result"`
}

func (p *process) gates(args ...string) gatesJSON {
	p.t.Helper()
	return decodeJSON[gatesJSON](p.t, p.run(append([]string{"gates", "--json"}, args...)...).ok(p.t))
}

func TestGatesAreListedRunAndPrintedAsPolicy(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	files := map[string]string{"Makefile": "test:\n\ttest ! -e bug\n"}
	node := startNode(t, writeProject(t, files))
	wantText(t, node.log(), "the head passes its gates: ")
	node.run("import", writeProject(t, map[string]string{policyPath: structural}), "--name", "other").ok(t)
	node.run("gates").fails(t, 2, "several codebases")
	f := node.workFolder(t, "reader", "--codebase", "project")
	wantText(t, f.run("gates").ok(t), "project at v1", "from Makefile", "make test", "v1: the head passes its gates")
	ran := f.run("gates", "--run")
	wantText(t, ran.ok(t), "v1: the head passes its gates")
	wantText(t, ran.stderr, "syntax: passed")
	wantText(t, node.run("gates", "--codebase", "other").ok(t), "structural", "landings are unverified")

	// The printed policy runs the same commands, and they refuse the same bug.
	files[policyPath], files["bug"] = f.run("gates", "--init").ok(t), ""
	node.run("import", writeProject(t, files), "--name", "written").ok(t)
	detected, written := node.gates("--codebase", "project").Gates, node.gates("--codebase", "written").Gates
	if len(detected) != 1 || len(written) != 1 || written[0].Run != detected[0].Run || written[0].From != policyPath || !written[0].Required {
		t.Errorf("%+v became %+v by:\n%s", detected, written, files[policyPath])
	}
	node.run("gates", "--run", "--codebase", "written").fails(t, 1, "the head fails its own gates", "agentmesh gates --log")
	node.run("gates", "--run", "--json", "--codebase", "written").fails(t, 1, `"outcome": "failed"`, `"status": "failed"`)
	node.run("gates", "--run", "--init").fails(t, 2, "init run")
}

func TestAnOptionalGateDoesNotFailARunAndItsTextIsHarmless(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t, writeProject(t, map[string]string{policyPath: "verify:\n  - 'true'\n  - {name: style, required: false, run: \"echo '\\e[2J'; false\"}\n"}))
	for _, args := range [][]string{{"gates"}, {"gates", "--run"}} {
		text := node.run(args...).ok(t)
		if wantText(t, text, "passes its gates: gate-1", "style failed"); strings.Contains(text+node.log(), "\x1b") {
			t.Errorf("an escape reached the terminal: %q", text)
		}
	}
}

func TestUpAndImportSayWhatTheGatesDoOnTheHead(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t, writeProject(t, map[string]string{policyPath: noisyGate, "tax_test.go": "package tax\n", "bug": ""}))
	const red = "the head fails its own gates: tests (TestTax, TestTip)"
	wantText(t, node.log(), red, "agentmesh gates --log")
	node.doctor().want(t, "gates warning", "project at v1", red)

	imported := node.run("import", writeProject(t, map[string]string{"notes.txt": ""}), "--name", "notes")
	wantText(t, imported.stderr, "begun to try the gates", "agentmesh gates --codebase notes")
	node.run("import", writeProject(t, map[string]string{policyPath: "verify: no-such-program\n"}), "--name", "toolless").ok(t)
	if quiet := node.run("import", writeProject(t, map[string]string{policyPath: structural + "verify: 'false'\n"}), "--name", "quiet"); strings.Contains(quiet.stderr, "gates") {
		t.Errorf("a structural import says: %s", quiet.stderr)
	}
	node.awaitTries()
	wantText(t, node.log(), "there is nothing to run, so landings are unverified", "the gates cannot run")
	for codebase, want := range map[string]string{"project": "failed", "notes": "unverified", "toolless": "cannot_run", "quiet": ""} {
		if got := node.gates("--codebase", codebase).LastResult.Outcome; got != want {
			t.Errorf("the outcome for %s is %q, want %q", codebase, got, want)
		}
	}
	node.doctor().want(t, "gates problem", "toolless", "no-such-program")

	// Only what a restart may have mended is tried again, but the red head is still told of.
	node.stop()
	check(t, os.Remove(node.dir+".log"))
	node.start()
	const trying = `trying the gates on the head, in the background" codebase=`
	if wantText(t, node.log(), red, trying+"toolless"); strings.Contains(node.log(), trying+"project") {
		t.Error("the restart ran the same gates on the same head")
	}

	fixer := node.workFolder(t, "fixer", "--codebase", "project")
	check(t, os.Remove(fixer.path("bug")))
	fixer.run("land").ok(t)
	if warning := node.doctor()["gates warning"]; warning != "" {
		t.Errorf("the head is mended, and doctor says: %s", warning)
	}
}

func TestATryDelaysNothingAndARunEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	// A gate sees the folders on the node's PATH.
	dir := t.TempDir()
	hold := filepath.Join(dir, "hold")
	check(t, os.WriteFile(hold, nil, 0o600))
	project := writeProject(t, map[string]string{policyPath: "verify: while test -e '" + hold + "'; do sleep 0.05; done; false\n"})
	node := newProcess(t, []string{"PATH=" + dir + ":" + os.Getenv("PATH")}, project)
	runs := func() int {
		queue, err := node.client.Queue(t.Context(), "project")
		check(t, err)
		return len(queue.Runs)
	}
	node.launch()
	node.awaitServing()
	eventually(t, "the try runs", func() bool { return runs() == 1 })
	wantText(t, node.run("queue").ok(t), "the head")
	wantText(t, node.run("gates").ok(t), "being tried")
	node.run("import", project, "--name", "second").ok(t)
	node.stop()

	check(t, os.Remove(hold))
	node.start()
	if outcome := node.gates("--codebase", "project").LastResult.Outcome; outcome != "failed" {
		t.Fatalf("a try that was cut short gave %q after a restart", outcome)
	}
	check(t, os.WriteFile(hold, nil, 0o600))
	running := command(t.Context(), "gates", "--run", "--codebase", "project", "--data", node.dir)
	check(t, running.Start())
	eventually(t, "the gates run", func() bool { return runs() == 1 })
	check(t, running.Process.Signal(syscall.SIGINT))
	if _ = running.Wait(); running.ProcessState.ExitCode() != 2 {
		t.Errorf("an interrupted run ended with %v", running.ProcessState)
	}
	eventually(t, "the run is cancelled", func() bool { return runs() == 0 })
}
