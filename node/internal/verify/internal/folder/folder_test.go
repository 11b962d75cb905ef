package folder

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A file's blob is its content, so that the tests need no store.
func file(mode fs.FileMode, text string) File {
	f := File{Mode: mode}
	copy(f.Blob[:], text)
	return f
}

func readBlob(blob [20]byte) ([]byte, error) {
	return []byte(strings.TrimRight(string(blob[:]), "\x00")), nil
}

func contents(t *testing.T, f *Folder) map[string]File {
	t.Helper()
	found := map[string]File{}
	err := f.walk(func(name string, entry fs.DirEntry) error {
		full := filepath.Join(f.Dir, name)
		if target, err := os.Readlink(full); err == nil {
			found[name] = file(fs.ModeSymlink, target)
		} else if entry.IsDir() {
			if inside, _ := os.ReadDir(full); len(inside) == 0 {
				found[name] = File{Mode: fs.ModeDir}
			}
		} else if info, err := entry.Info(); err == nil {
			text, _ := os.ReadFile(full)
			found[name] = file(0o644, string(text))
			if info.Mode()&0o100 != 0 {
				found[name] = file(0o755, string(text))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func script(t *testing.T, dir, text string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", text)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", text, err, output)
	}
}

func TestSyncUndoesWhateverACommandDid(t *testing.T) {
	files := map[string]File{
		"a/one": file(0o644, "1"), "a/b/two": file(0o644, "2"), "run": file(0o755, "3"),
		"link": file(fs.ModeSymlink, "a/one"), "submodule": {Mode: fs.ModeDir},
	}
	outside := t.TempDir()
	f := New(filepath.Join(t.TempDir(), "tree"))
	if _, err := f.Sync(files, readBlob); err != nil {
		t.Fatal(err)
	}
	for damage, rewrites := range map[string]int{
		"true": 0,
		"mkdir -p x/y; touch x/y/z submodule/f; chmod 0 x/y x a": 0,
		"cp -p a/one t; printf 9 > a/one; touch -r t a/one":      1,
		"chmod -x run; ln -sf run link":                          2,
		"rm run; mkdir run":                                      1,
		"rm -r a; ln -s " + outside + " a":                       2,
	} {
		script(t, f.Dir, damage)
		written, err := f.Sync(files, readBlob)
		if got := contents(t, f); err != nil || len(written) != rewrites || !maps.Equal(got, files) {
			t.Errorf("%s: wrote %d, want %d; error %v; holds %v", damage, len(written), rewrites, err, got)
		}
	}
	if escaped, _ := os.ReadDir(outside); len(escaped) > 0 {
		t.Errorf("wrote through a link: %v", escaped)
	}

	next := map[string]File{"a/one": files["a/one"], "a/b": file(0o644, "was a folder"), "run/x": file(0o644, "was a file")}
	if written, err := f.Sync(next, readBlob); err != nil || len(written) != 2 || !maps.Equal(contents(t, f), next) {
		t.Errorf("another tree: wrote %d; error %v; holds %v", len(written), err, contents(t, f))
	}
}

func TestCopiesAreRestoredFromTheirSource(t *testing.T) {
	source := t.TempDir()
	script(t, source, "mkdir -p bin empty; printf 1 > bin/run; chmod +x bin/run; touch -d 2001-01-01 bin/run; ln -s bin/run link")
	files, err := List(source)
	if err != nil {
		t.Fatal(err)
	}
	f := New(t.TempDir())
	for _, damage := range []string{"true", "printf 2 > bin/run; rmdir empty; touch planted"} {
		script(t, f.Dir, damage)
		if _, err := f.Sync(files, nil); err != nil || !maps.Equal(contents(t, f), contents(t, New(source))) {
			t.Errorf("%s: error %v; holds %v", damage, err, contents(t, f))
		}
		script(t, f.Dir, "test $(date -r bin/run +%Y) = 2001")
	}
}

func TestRepairLeavesWhatWasAdded(t *testing.T) {
	f, files := New(t.TempDir()), map[string]File{"fixed": file(0o644, "1"), "a/gone": file(0o644, "2")}
	if _, err := f.Sync(files, readBlob); err != nil {
		t.Fatal(err)
	}
	script(t, f.Dir, "printf 3 > fixed; rm -r a; printf 4 > built")
	err := f.Repair(files, readBlob)
	if files["built"] = file(0o644, "4"); err != nil || !maps.Equal(contents(t, f), files) {
		t.Errorf("error %v; holds %v", err, contents(t, f))
	}
}
