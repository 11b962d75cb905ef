package gitobj_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The names sort differently as files and as folders, which is where git's
// order is easy to get wrong.
var trickyNames = []string{"a", "a.b", "a-", "a0", "é", "\xff"}

func randomFiles(r *rand.Rand) map[string]string {
	files := map[string]string{}
	for range r.IntN(12) {
		var segments []string
		for range 1 + r.IntN(3) {
			segments = append(segments, trickyNames[r.IntN(len(trickyNames))])
		}
		path := strings.Join(segments, "/")
		nested := func(other string) bool {
			return strings.HasPrefix(other, path+"/") || strings.HasPrefix(path, other+"/")
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(files)), nested) {
			files[path] = strings.Repeat("x", r.IntN(3))
		}
	}
	return files
}

func TestADiffAppliedGivesTheOtherTree(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		files := randomFiles(r)
		from, to := gitobj.MemoryTree(randomFiles(r)), gitobj.MemoryTree(files)
		changes, err := from.Diff(to)
		check(t, err)
		var puts []gitobj.Put
		for _, c := range changes {
			puts = append(puts, gitobj.Put{Path: c.Path, Entry: c.After})
		}
		got, err := from.With(puts)
		check(t, err)
		var walked []string
		check(t, got.Walk("", func(path string, _ gitobj.Entry) error {
			walked = append(walked, path)
			return nil
		}))
		if got.Hash() != to.Hash() || !slices.Equal(walked, slices.Sorted(maps.Keys(files))) {
			t.Fatalf("seed %d: got %q, want %q", seed, walked, files)
		}
	}
}

func TestTreeHashesAreGits(t *testing.T) {
	files, dir := map[string]string{"a/x": "1", "a.b": "", "a-/é": "2\r\n", "a0": "\x00\xff"}, t.TempDir()
	for path, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, path), []byte(content), 0o644))
	}
	git := exec.Command("sh", "-c", "git init -q && git -c core.autocrlf=false add . && git write-tree")
	git.Dir = dir
	want, err := git.Output()
	check(t, err)
	if got := gitobj.MemoryTree(files).Hash().String(); got != strings.TrimSpace(string(want)) {
		t.Errorf("the tree is %s, and git says %s", got, want)
	}
}

func TestANameIsAFileOrAFolder(t *testing.T) {
	tree := gitobj.MemoryTree(map[string]string{"file": "", "dir/x": ""})
	for path, want := range map[string]string{"file/x": "file", "dir": "dir"} {
		_, err := tree.With([]gitobj.Put{gitobj.PutFile(path, gitobj.ModeFile, nil)})
		if got, ok := errors.AsType[*gitobj.FileAndFolderError](err); !ok || got.Path != want {
			t.Errorf("putting %s gave %v", path, err)
		}
	}
}

func TestCleanPath(t *testing.T) {
	for given, want := range map[string]string{"./a//b/./c/": "a/b/c", ".gitignore": ".gitignore", "a..b/é\xff": "a..b/é\xff", `a\b`: `a\b`} {
		if got, err := gitobj.CleanPath(given); got != want {
			t.Errorf("CleanPath(%q) = %q, %v", given, got, err)
		}
	}
	for _, path := range []string{"", "./", "/a", `\a`, "a/..", `a\..\b`, ".git", "a/.Git/b", ".git./x", "GIT~1/x", ".g\u200cit/x", ".git::$INDEX_ALLOCATION/x", "a\x00", strings.Repeat("a", 256)} {
		if got, err := gitobj.CleanPath(path); fault.KindOf(err) != fault.Invalid {
			t.Errorf("CleanPath(%q) = %q, %v", path, got, err)
		}
	}
}

func FuzzCleanPath(f *testing.F) {
	f.Add("./a//b/../.git")
	f.Fuzz(func(t *testing.T, path string) {
		clean, err := gitobj.CleanPath(path)
		if err != nil {
			return
		}
		if again, err := gitobj.CleanPath(clean); again != clean || !filepath.IsLocal(clean) {
			t.Errorf("%q became %q, and then %q, %v", path, clean, again, err)
		}
	})
}
