package attributes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pick(random *rand.Rand, count int, separator string, from ...string) string {
	picked := make([]string, count)
	for i := range picked {
		picked[i] = from[random.IntN(len(from))]
	}
	return strings.Join(picked, separator)
}

func randomAttributes(random *rand.Rand) string {
	text := "[attr]dos text eol=crlf\n"
	for range 4 {
		text += pick(random, 1, "", "*", "*.bat", "/*.txt", "a/**", "**/b/*", "[0-4]*", `"*\040*"`) + " " +
			pick(random, 2, " ", "text", "-text", "!text", "text=auto", "text=auto", "text=auto", "eol=lf", "eol=crlf", "binary", "dos", "crlf", "-crlf", "crlf=input", "diff") + "\n"
	}
	return text
}

func randomContent(random *rand.Rand) string {
	line := strings.Repeat("x", 64)
	return pick(random, random.IntN(6), "", "\r\n", "\r\n", "\r\n", "\r\n", "\n", line, line, line+line, "\r", "\x00", "\x01", "\x1a", "\x1b", "\x7f", "é")
}

func TestNormalizeStoresWhatGitAddDoes(t *testing.T) {
	t.Parallel()
	random, reader, converted := rand.New(rand.NewPCG(1, 2)), NewReader(), 0
	for range 8 {
		before, after := map[string]string{}, map[string]string{}
		for i := range 120 {
			name := pick(random, 1, "", "", "a/", "a/b/", "c d/") + fmt.Sprint(i) + pick(random, 1, "", ".bat", ".txt", " x")
			after[name] = randomContent(random)
			if i%2 == 0 {
				// git must see that the file has changed.
				before[name] = randomContent(random) + strings.Repeat("y", 1000)
			}
		}
		repo := gittest.New(t)
		repo.Write(before)
		repo.Git("add", "--all")
		rules := map[string]string{FileName: randomAttributes(random), "a/" + FileName: randomAttributes(random)}
		maps.Copy(before, rules)
		repo.Write(rules)
		repo.Write(after)
		repo.Git("add", "--all")
		staged, tree := repo.Git("ls-files", "--stage"), gitobj.MemoryTree(before)
		// One run of git answers for them all.
		_, err := reader.Lookup(tree, LineEnds, slices.Collect(maps.Keys(after))...)
		check(t, err)
		for name, content := range after {
			stored, err := tree.File(name)
			check(t, err)
			got, err := reader.Normalize(tree, name, []byte(content), stored)
			check(t, err)
			if !strings.Contains(staged, fmt.Sprintf("%s 0\t%s", gitobj.BlobHash(got), name)) {
				t.Errorf("%s: %q over %.200q became %q, unlike in git, under %q", name, content, before[name], got, rules)
			}
			if string(got) != content {
				converted++
			}
		}
	}
	if converted < 50 {
		t.Errorf("only %d files were converted, which proves little", converted)
	}
}

func TestLookup(t *testing.T) {
	t.Parallel()
	tree := gitobj.MemoryTree(map[string]string{FileName: "*.png binary\n", "doc/" + FileName: "NEWS merge=union\n*.lock -merge\nkept.png !merge\n"})
	want := map[string]string{"a.png": Unset, "NEWS": "", "doc/NEWS": "union", "doc/-a\n:b.lock": Unset, "doc/kept.png": "", "doc": ""}
	found, err := NewReader().Lookup(tree, []string{"merge"}, slices.Collect(maps.Keys(want))...)
	check(t, err)
	for path, value := range want {
		if got := found[path]["merge"]; got != value {
			t.Errorf("%q has merge %q, want %q", path, got, value)
		}
	}
}

func TestGitIsNotRunUnlessAnAttributeCouldMatter(t *testing.T) {
	t.Setenv("PATH", "")
	reader, tree := NewReader(), gitobj.MemoryTree(map[string]string{FileName: "* text=auto\n", "big/" + FileName: "* filter=lfs\n"})
	_, err := reader.Normalize(tree, "a/b.go", []byte("a\n"), gitobj.Entry{})
	check(t, err)
	_, err = reader.Lookup(tree, rewriting, "a/b.go")
	check(t, err)
	if _, err := reader.Lookup(tree, rewriting, "big/b"); err == nil || !strings.Contains(err.Error(), "install git") {
		t.Errorf("with no git, a path that may be filtered gave %v", err)
	}
}

// BenchmarkLookup asks about a new path each time.
func BenchmarkLookup(b *testing.B) {
	for name, rules := range map[string]string{"text": "* text=auto\n", "lfs": "*.png filter=lfs\n"} {
		tree := gitobj.MemoryTree(map[string]string{"a/b/c.go": "", FileName: rules})
		b.Run(name, func(b *testing.B) {
			reader := NewReader()
			for i := 0; b.Loop(); i++ {
				_, err := reader.Lookup(tree, rewriting, fmt.Sprint("a/b/", i))
				check(b, err)
			}
		})
	}
}
