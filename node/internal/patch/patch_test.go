package patch_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/patch"
)

func TestGitAppliesThePatch(t *testing.T) {
	file := func(path, content string) patch.File {
		return patch.File{Path: path, Mode: 0o100644, Content: []byte(content)}
	}
	before := []patch.File{file("a/kept", "rename from a/x\r\n"), file("gone \"b\"", "gone\n"), file("b/old name", "moved\n")}
	after := []patch.File{file("a/kept", "diff --git b/x b/x"), file("b/né", "new\n"), file("a/new name", "moved\n")}
	var text bytes.Buffer
	if err := patch.Write(t.Context(), &text, before, after); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, f := range before {
		name := filepath.Join(dir, f.Path)
		if os.MkdirAll(filepath.Dir(name), 0o755) != nil || os.WriteFile(name, f.Content, 0o644) != nil {
			t.Fatal("cannot write", name)
		}
	}
	git := exec.Command("git", "apply")
	git.Dir, git.Stdin = dir, bytes.NewReader(text.Bytes())
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, out, &text)
	}
	for _, f := range after {
		if got, err := os.ReadFile(filepath.Join(dir, f.Path)); !bytes.Equal(got, f.Content) {
			t.Errorf("%s is %q, %v\n%s", f.Path, got, err, &text)
		}
	}
	for _, f := range before[1:] {
		if _, err := os.Stat(filepath.Join(dir, f.Path)); err == nil {
			t.Errorf("%s is still there\n%s", f.Path, &text)
		}
	}
}
