package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// diagnosis holds what `doctor` found wrong, by check and severity, such as "disk problem".
type diagnosis map[string]string

// diagnose also checks what every run must hold to: the exit code, and a next step for each fault.
func diagnose(t testing.TB, prepare func(*exec.Cmd), args ...string) diagnosis {
	t.Helper()
	r := run(t, prepare, slices.Concat([]string{"doctor", "--json"}, freePorts, args)...)
	var report struct {
		Sound    bool
		Findings []struct {
			Check, Severity, Message string
			NextStep                 string `json:"next_step"`
		}
	}
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		t.Fatalf("doctor: %v\n%s%s", err, r.stdout, r.stderr)
	}
	found, wantExit := diagnosis{}, 0
	for _, f := range report.Findings {
		if (f.Severity == "ok") != (f.NextStep == "") {
			t.Errorf("the finding %+v", f)
		}
		if f.Severity == "problem" {
			wantExit = 1
		}
		if f.Severity != "ok" {
			found[f.Check+" "+f.Severity] += f.Message + ": " + f.NextStep + "\n"
		}
	}
	if r.code != wantExit || report.Sound != (wantExit == 0) {
		t.Errorf("doctor exited with %d:\n%s", r.code, r.stdout)
	}
	return found
}

func (p *process) doctor() diagnosis {
	p.t.Helper()
	return diagnose(p.t, nil, "--data", p.dir)
}

func (d diagnosis) want(t testing.TB, finding string, phrases ...string) {
	t.Helper()
	if d[finding] == "" {
		t.Fatalf("doctor has no %s: %v", finding, d)
	}
	wantText(t, d[finding], phrases...)
}

// wantOnly allows for what depends on the machine that runs the tests.
func (d diagnosis) wantOnly(t testing.TB, findings ...string) {
	t.Helper()
	for finding, text := range d {
		ofTheMachine := finding == "sandbox warning" || finding == "disk warning" || strings.Contains(text, "tmpfs") || strings.Contains(text, "the disk of")
		if !ofTheMachine && !slices.Contains(findings, finding) {
			t.Errorf("doctor has a %s: %s", finding, text)
		}
	}
}

func TestDoctorNamesEachFaultAndItsNextStep(t *testing.T) {
	t.Parallel()
	fresh := filepath.Join(t.TempDir(), "new", "data")
	diagnose(t, nil, "--data", fresh, notesProject(t)).wantOnly(t)
	if _, err := os.Stat(filepath.Dir(fresh)); !os.IsNotExist(err) {
		t.Errorf("doctor made the data folder: %v", err)
	}

	// The node's own PATH counts, not that of the shell which asks.
	tools := t.TempDir()
	git, err := exec.LookPath("git")
	check(t, err)
	check(t, os.Symlink(git, filepath.Join(tools, "git")))
	certFile, keyFile, _ := selfSigned(t)
	p := startNodeWith(t, []string{"PATH=" + tools}, writeProject(t, map[string]string{"go.mod": "module shop\n", "shop.go": "package shop\n"}), "--tls-cert", certFile, "--tls-key", keyFile)
	broken := writeProject(t, map[string]string{policyPath: "\nevidence_profil: strict\n"})
	p.run("import", broken, "--name", "broken").ok(t)
	check(t, os.Chmod(filepath.Join(p.dir, "admin.token"), 0o644))
	running := p.doctor()
	running.want(t, "sandbox problem", "bubblewrap")
	running.want(t, "gates problem", "cannot run the gates of project")
	running.want(t, "policy problem", "broken", "policy.yaml:2", "evidence_profile")
	running.want(t, "tls warning", "expires", "renew")
	running.want(t, "data warning", "chmod 600", "admin.token")
	running.want(t, "quorum warning", "one disk", "agentmesh backup")
	p.run("doctor").fails(t, 1, "problem  policy", "next: land a mended file", "ok       git")

	bare := func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "PATH="+t.TempDir()) }
	stopped := diagnose(t, bare, "--data", writeProject(t, map[string]string{"FORMAT": "99\n"}), "--http", p.info.HTTP,
		"--tls-cert", keyFile, "--tls-key", keyFile, "--min-free-mib", "4000000000", broken)
	stopped.want(t, "git problem", "install git")
	stopped.want(t, "sandbox warning", "install bubblewrap")
	stopped.want(t, "data problem", "format version 99")
	stopped.want(t, "ports problem", "--http", "in use")
	stopped.want(t, "tls problem", "PEM")
	stopped.want(t, "disk problem", "below the floor")
	stopped.want(t, "policy problem", "policy.yaml:2")
	diagnose(t, nil, "--data", fresh, "--role", "boss").want(t, "settings problem", "--role")

	// A killed node leaves its node.json behind.
	p.kill()
	p.doctor().wantOnly(t, "data warning")
}
