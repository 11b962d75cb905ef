package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	policyPath = ".agentmesh/policy.yaml"
	// structural is the policy for tests that are not about gates.
	structural = "evidence_profile: structural\n"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until something holds.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func wantText(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

// wantCode checks a call's status, and that its message has each of the phrases.
func wantCode(t testing.TB, err error, code codes.Code, phrases ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
	wantText(t, status.Convert(err).Message(), phrases...)
}

// writeProject writes files into a new folder named "project".
func writeProject(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "project")
	check(t, os.Mkdir(dir, 0o755))
	writeFiles(t, dir, files)
	return dir
}

func writeFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// goSource copies a folder of the Go toolchain's src ("" for all of it) into a
// new project with the structural policy.
func goSource(t testing.TB, folder string) string {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(t, err)
	dir := writeProject(t, map[string]string{policyPath: structural})
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src", folder))))
	return dir
}

// agent is a session whose helpers fail the test on any error.
type agent struct {
	*client.Session
	t testing.TB
}

// agent opens a session on the node's only codebase.
func (p *process) agent(name string) agent {
	p.t.Helper()
	return p.agentOn(p.t, "", name)
}

func (p *process) agentOn(t testing.TB, codebase, name string) agent {
	t.Helper()
	s, err := p.client.Connect(t.Context(), client.Options{Codebase: codebase, Agent: name, Intent: "the work of " + name})
	check(t, err)
	return agent{s, t}
}

func (a agent) read(path string) string {
	a.t.Helper()
	content, err := a.Read(a.t.Context(), path)
	check(a.t, err)
	return string(content)
}

func (a agent) write(path, content string) *dkodv1.FileWriteResponse {
	a.t.Helper()
	reply, err := a.Write(a.t.Context(), path, []byte(content))
	check(a.t, err)
	return reply
}

// edit reads a file and writes it back with the first old replaced. It returns
// what it wrote.
func (a agent) edit(path, old, replacement string) string {
	a.t.Helper()
	content := replaced(a.t, a.read(path), old, replacement)
	a.write(path, content)
	return content
}

func replaced(t testing.TB, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("there is no %q to replace in:\n%s", old, text)
	}
	return strings.Replace(text, old, replacement, 1)
}

// submit checks that Submit answers with a status.
func (a agent) submit(want dkodv1.SubmitStatus, changes ...*dkodv1.Change) *dkodv1.SubmitResponse {
	a.t.Helper()
	reply, err := a.Submit(a.t.Context(), "", changes...)
	check(a.t, err)
	if reply.Status != want {
		a.t.Fatalf("Submit gave %v, want %v: %v", reply.Status, want, reply)
	}
	return reply
}

// ready submits and verifies.
func (a agent) ready(changes ...*dkodv1.Change) {
	a.t.Helper()
	a.submit(dkodv1.SubmitStatus_ACCEPTED, changes...)
	steps, err := a.Verify(a.t.Context(), nil)
	check(a.t, err)
	if failed := steps.Failed(); len(failed) > 0 {
		a.t.Fatalf("Verify failed: %v", failed)
	}
}

func (a agent) merge() *dkodv1.MergeSuccess {
	a.t.Helper()
	reply, err := a.Merge(a.t.Context(), "")
	check(a.t, err)
	if reply.GetSuccess() == nil {
		a.t.Fatalf("Merge did not land: %v", reply)
	}
	return reply.GetSuccess()
}

func (a agent) land(changes ...*dkodv1.Change) *dkodv1.MergeSuccess {
	a.t.Helper()
	a.ready(changes...)
	return a.merge()
}
