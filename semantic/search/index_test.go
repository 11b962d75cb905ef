package search

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/graph"
)

var sampleWords = strings.Fields("order invoice parse send token cache retry limit queue user price stock")

func randomWords(random *rand.Rand, count int, between string) string {
	picked := make([]string, count)
	for i := range picked {
		picked[i] = sampleWords[random.IntN(len(sampleWords))]
	}
	return strings.Join(picked, between)
}

func randomSource(random *rand.Rand) string {
	var text strings.Builder
	text.WriteString("package p\n")
	for range random.IntN(6) {
		fmt.Fprintf(&text, "\n// %s.\nfunc %s() { %s() }\n", randomWords(random, 4, " "), randomWords(random, 2, "_"), randomWords(random, 2, "_"))
	}
	return text.String()
}

func textFiles(t testing.TB, ix *Index, pattern string) []string {
	t.Helper()
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, file := range ix.TextFiles(parsed) {
		paths = append(paths, file.Path)
	}
	return paths
}

func (tr tree) with(t testing.TB, texts map[string]string, remove []string) tree {
	t.Helper()
	var put []graph.File
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		put = append(put, tr.blobs.file(path, texts[path]))
	}
	index, err := tr.index.With(put, remove, tr.blobs.read)
	if err != nil {
		t.Fatal(err)
	}
	return tree{blobs: tr.blobs, graph: tr.graph.With(put, remove), index: index}
}

// Each step branches off any earlier version, as sessions do, so this also shows
// that deriving an index leaves its parent as it was.
func TestChangedIndexEqualsOneFromScratch(t *testing.T) {
	type version struct {
		tree
		texts map[string]string
	}
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		randomPath := func() string { return fmt.Sprintf("d%d/f%d.go", random.IntN(3), random.IntN(8)) }
		versions := []version{{newTree(t, nil), map[string]string{}}}
		for step := range 80 {
			from := versions[max(0, len(versions)-1-random.IntN(3))]
			texts, put := maps.Clone(from.texts), make(map[string]string)
			var remove []string
			for range random.IntN(2) {
				remove = append(remove, randomPath())
				delete(texts, remove[0])
			}
			for range random.IntN(4) {
				put[randomPath()] = randomSource(random)
			}
			maps.Copy(texts, put)
			versions = append(versions, version{from.with(t, put, remove), texts})

			checked := versions[len(versions)-1-random.IntN(min(4, len(versions)))]
			scratch := newTree(t, checked.texts)
			task := randomWords(random, 12, " ") + "\n" + randomWords(random, 12, "() ") + "\n at " + randomPath() + ":3"
			if got, want := checked.search(task, 20), scratch.search(task, 20); !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d: %q gave\n%q, and from scratch\n%q", seed, step, task, got, want)
			}
			for _, text := range []string{randomWords(random, 3, " "), randomWords(random, 2, "_"), "d1/"} {
				if got, want := checked.search(text, 20), scratch.search(text, 20); !slices.Equal(got, want) {
					t.Fatalf("seed %d, step %d: %q gave\n%q, and from scratch\n%q", seed, step, text, got, want)
				}
				if got, want := textFiles(t, checked.index, text), textFiles(t, scratch.index, text); !slices.Equal(got, want) {
					t.Fatalf("seed %d, step %d: files for %q are %q, and from scratch %q", seed, step, text, got, want)
				}
			}
		}
	}
}

func TestLongChainStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	tr := newTree(t, nil)
	for range 2000 {
		tr = tr.with(t, map[string]string{fmt.Sprintf("f%d.go", random.IntN(200)): randomSource(random)}, nil)
		size, live := 0, 0
		for _, p := range tr.index.parts {
			size, live = size+p.size, live+p.liveSize()
		}
		if len(tr.index.parts) > 16 || size > 2*live+1000 {
			t.Fatalf("%d parts hold %d postings, %d of them live", len(tr.index.parts), size, live)
		}
	}
}

func TestTreeOfSeveralSegments(t *testing.T) {
	var body strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&body, "w%d ", i)
	}
	texts := make(map[string]string)
	for i := range fullSegment/1000 + 10 {
		texts[fmt.Sprintf("f%03d.go", i)] = fmt.Sprintf("package p\n\nfunc F() {\n// only%d %s\n}\n", i, &body)
	}
	tr := newTree(t, texts).with(t, nil, []string{"f001.go"})
	if len(tr.index.parts) < 2 {
		t.Fatal("the tree is too small for this test")
	}
	if got, want := tr.search("only0 only1 only270", 10), []string{"f000.go::F", "f270.go::F"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSessionsShareAHead(t *testing.T) {
	head := newTree(t, shop).with(t, map[string]string{"a.go": "package a\n"}, nil)
	var sessions sync.WaitGroup
	for i := range 8 {
		own := tree{blobs: make(blobs), graph: head.graph, index: head.index}
		sessions.Go(func() {
			name := fmt.Sprintf("refund%d", i)
			own = own.with(t, map[string]string{"new.go": "package p\n\n// A giveback.\nfunc " + name + "() {}\n"}, nil)
			if got := own.search("givebacks", 10); !slices.Equal(got, []string{"new.go::" + name}) {
				t.Errorf("session %d sees %q", i, got)
			}
			if got := head.search("givebacks", 10); len(got) > 0 {
				t.Errorf("the head sees %q", got)
			}
		})
	}
	sessions.Wait()
}

func TestUnreadableContent(t *testing.T) {
	source := make(blobs).file("a.go", "package a\n")
	if _, err := New([]graph.File{source}, blobs{}.read); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a source file with no content gave %v", err)
	}
	ix, err := New([]graph.File{{Path: "submodule"}}, blobs{}.read)
	if err != nil {
		t.Fatal(err)
	}
	if got := textFiles(t, ix, "anything"); !slices.Equal(got, []string{"submodule"}) {
		t.Errorf("an unread file was ruled out: %q", got)
	}
}

func TestTextFilesRulesFilesOut(t *testing.T) {
	tr := newTree(t, shop).with(t, map[string]string{"logo.png": "\x00applyDiscountCodes"}, nil)
	for pattern, want := range map[string][]string{
		`(?i)APPLYdiscount\w+`:         {"web/cart.ts"},
		`InvoiceParser|RemoveCustomer`: {"billing/invoice.py", "db/conn.go"},
		`nowhere to be found`:          nil,
	} {
		if got := textFiles(t, tr.index, pattern); !slices.Equal(got, want) {
			t.Errorf("%s gave %q, want %q", pattern, got, want)
		}
	}
}

func FuzzTextFilesMissesNothing(f *testing.F) {
	f.Add(`(?i)kelvin`, "\u212aelvin")
	f.Add(`(?i)ÄRGER`, "ärger")
	f.Add(`ab\x{fffd}cd`, "ab\xffcd")
	f.Add(`(abc){0,2}(def)+|xyz`, "def")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		re, err := regexp.Compile(pattern)
		if err != nil || len(Text([]byte(text))) == 0 || !re.Match(Text([]byte(text))) {
			return
		}
		if len(textFiles(t, newTree(t, map[string]string{"notes": text}).index, pattern)) == 0 {
			t.Errorf("%q matches %q, which was ruled out", pattern, text)
		}
	})
}
