package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestCopyInKeepsModesAndLinks(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "staged"), filepath.Join(t.TempDir(), "placed")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(from, "bin"), 0o777),
		os.WriteFile(filepath.Join(from, "bin", "run"), []byte("true\n"), 0o755),
		os.Symlink("bin/run", filepath.Join(from, "link")),
		copyIn(from, to),
	); err != nil {
		t.Fatal(err)
	}
	target, _ := os.Readlink(filepath.Join(to, "link"))
	text, _ := os.ReadFile(filepath.Join(to, "link"))
	entries, _ := os.ReadDir(to)
	info, err := os.Stat(filepath.Join(to, "bin", "run"))
	if err != nil || info.Mode()&0o100 == 0 || target != "bin/run" || string(text) != "true\n" || len(entries) != 2 || exists(from) {
		t.Errorf("placed %v, with a link to %q, which has %q and is %v (%v)", entries, target, text, info, err)
	}
}
