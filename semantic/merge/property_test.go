package merge

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

var long = flag.Bool("long", false, "run many more random merges")

// samples maps a file name to realistic code, for every language.
func samples(t testing.TB) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob("../internal/outline/testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	texts := map[string][]byte{}
	for _, path := range paths {
		if texts[strings.TrimSuffix(filepath.Base(path), ".txt")], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

// author changes a file at random, and puts a mark of its own in all that it writes.
type author struct {
	*rand.Rand
	path, mark string
	marks      int
}

func (a *author) nextMark() string {
	a.marks++
	return fmt.Sprintf("%s%dq", a.mark, a.marks)
}

// change makes a few edits, each of which leaves the file valid.
func (a *author) change(src []byte) []byte {
	for range 1 + a.IntN(3) {
		before := outline.Of(outline.LanguageOf(a.path), src)
		edited := a.edit(before)
		if after := outline.Of(before.Language, edited); after.Errors == 0 && after.Redeclared(before) == "" {
			src = edited
		}
	}
	return src
}

func (a *author) edit(o *outline.Outline) []byte {
	var containers []*outline.Node
	o.Root.Walk(func(_, parent *outline.Node) { containers = append(containers, parent) })
	if len(containers) == 0 {
		return o.Source
	}
	nodes, src := containers[a.IntN(len(containers))].Children(), o.Source
	i, j := a.IntN(len(nodes)), a.IntN(len(nodes))
	n, gap := nodes[i], []byte(outline.Newline(src))
	if i > 0 {
		gap = src[nodes[i-1].End:n.Start]
	}
	if n.Listed {
		gap = append([]byte{','}, gap...)
	}
	switch action := a.IntN(6); {
	case action <= 1 && n.Name != "":
		// A new member, made from this one by marking its name and its long lines.
		return slices.Concat(src[:n.Start], a.copyOf(o, n), gap, src[n.Start:])
	case action == 2 && i+1 < len(nodes):
		return slices.Concat(src[:n.Start], src[nodes[i+1].Start:])
	case action == 3 && i < j:
		other := nodes[j]
		return slices.Concat(src[:n.Start], o.Code(other), src[n.CodeEnd:other.Start], o.Code(n), src[other.CodeEnd:])
	}
	at := n.Start + a.IntN(n.CodeEnd-n.Start)
	for at < n.CodeEnd && (!outline.IsWord(src[at]) || at+1 < len(src) && outline.IsWord(src[at+1])) {
		at++
	}
	if at == n.CodeEnd {
		return src
	}
	return slices.Concat(src[:at+1], []byte(a.nextMark()), src[at+1:])
}

func (a *author) copyOf(o *outline.Outline, n *outline.Node) []byte {
	return bytes.ReplaceAll(o.Source[n.Decl:n.CodeEnd], []byte(n.Name), []byte(n.Name+a.nextMark()))
}

// saved gives a sample as some editors would save it.
func saved(src []byte, random *rand.Rand, path string) []byte {
	if random.IntN(4) == 0 {
		src = bytes.ReplaceAll(src, []byte("\n"), []byte("\r\n"))
	}
	if trimmed := bytes.TrimRight(src, "\r\n"); random.IntN(4) == 0 && syntax.Check(path, trimmed) == nil {
		src = trimmed
	}
	if random.IntN(4) == 0 {
		src = append([]byte("\ufeff"), src...)
	}
	return src
}

func TestRandomMerges(t *testing.T) {
	rounds := uint64(12)
	if *long {
		rounds = 300
	}
	for path, sample := range samples(t) {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			merged := uint64(0)
			for seed := range rounds {
				random := rand.New(rand.NewPCG(seed, 0))
				var texts trio[[]byte]
				texts[base] = saved(sample, random, path)
				texts[ours] = (&author{Rand: random, path: path, mark: "Zo"}).change(texts[base])
				texts[theirs] = (&author{Rand: random, path: path, mark: "Zt"}).change(texts[base])
				opt := Options{WithinSymbols: seed%2 == 0}
				result, err := lawful(path, texts, opt)
				if err == nil {
					err = faithful(path, texts, opt, result)
				}
				if err != nil {
					t.Fatalf("seed %d, %+v: %v\n%s", seed, opt, err, describe(texts, result))
				}
				if result.Clean() {
					merged++
				}
			}
			// The laws about clean results must not hold for want of any.
			if merged < rounds/4 {
				t.Errorf("only %d of %d merges were clean", merged, rounds)
			}
		})
	}
}

func describe(texts trio[[]byte], result Result) string {
	var out strings.Builder
	for name, text := range map[string][]byte{"ours": texts[ours], "theirs": texts[theirs], "merged": result.Markers("ours", "theirs")} {
		old, changed, ids := splitLines(texts[base]), splitLines(text), numbering{}
		for _, h := range diff(old.number(ids), changed.number(ids)) {
			fmt.Fprintf(&out, "%s, line %d: %q to %q\n", name, h.base.start+1, old.text(h.base), changed.text(h.side))
		}
	}
	return out.String()
}

// lawful checks what must hold for any input at all.
func lawful(path string, texts trio[[]byte], opt Options) (Result, error) {
	b, x := append([]byte{}, texts[base]...), texts[ours]
	for _, trivial := range []trio[[]byte]{{b, x, b}, {b, b, x}, {b, x, x}} {
		if r := Files(path, trivial[base], trivial[ours], trivial[theirs], opt); !r.Clean() || !bytes.Equal(r.Render(nil), x) {
			return r, fmt.Errorf("one change alone does not give that change")
		}
		// Files answers these without parsing, so the engine is asked too.
		m := newMerger(nil, path, trivial, opt)
		if !m.structured() || m.files[base].Errors+m.files[ours].Errors+m.files[theirs].Errors > 0 {
			continue
		}
		if tree := m.mergeRoot(); tree != nil {
			if conflicts, text := survey(tree); len(conflicts) == 0 && !bytes.Equal(text, x) {
				return clean(text), fmt.Errorf("member by member, one change alone gives\n%q, not\n%q", text, x)
			}
		}
	}
	result := mergeFile(nil, path, trio[[]byte]{b, texts[ours], texts[theirs]}, opt) // which lets a panic through
	if symbols := symbolsIn(result); len(slices.Compact(slices.Sorted(slices.Values(symbols)))) != len(symbols) || slices.Contains(symbols, "") {
		return result, fmt.Errorf("the conflicts %q have no unique names", symbols)
	}
	if !result.Clean() {
		isText := !bytes.Contains(slices.Concat(texts[ours], texts[theirs]), []byte{0})
		if isText && !bytes.Contains(result.Markers("a", "b"), []byte("<<<<<<< a")) {
			return result, fmt.Errorf("a conflict has no markers")
		}
		return result, nil
	}
	if syntax.Check(path, texts[ours]) == nil && syntax.Check(path, texts[theirs]) == nil && syntax.Extract(path, texts[ours]) != nil && syntax.Extract(path, texts[theirs]) != nil {
		if problem := syntax.Check(path, result.Render(nil)); problem != nil {
			return result, fmt.Errorf("the result does not parse: %+v", problem)
		}
	}
	return result, nil
}

// faithful checks what must hold for the changes of an author.
func faithful(path string, texts trio[[]byte], opt Options, result Result) error {
	swapped := Files(path, texts[base], texts[theirs], texts[ours], opt)
	if swapped.Clean() != result.Clean() {
		return fmt.Errorf("conflicts %q, but swapped %q", symbolsIn(result), symbolsIn(swapped))
	}
	if !result.Clean() {
		return nil
	}
	merged := result.Render(nil)
	got := wordCounts(merged)
	for word, count := range wordCounts(swapped.Render(nil)) {
		if got[word] != count && word != "import" {
			return fmt.Errorf("%q occurs %d times, but swapped %d", word, got[word], count)
		}
	}
	for _, side := range sides {
		for word, count := range wordCounts(texts[side]) {
			if (strings.Contains(word, "Zo") || strings.Contains(word, "Zt")) && got[word] != count {
				return fmt.Errorf("a side wrote %q %d times, and the merge has it %d times", word, count, got[word])
			}
		}
		if err := keepsAddedLines(texts[base], texts[side], merged, opt); err != nil {
			return err
		}
	}
	if bytes.Contains(texts[base], []byte("\r\n")) && bytes.Count(merged, []byte("\n")) != bytes.Count(merged, []byte("\r\n")) {
		return fmt.Errorf("CRLF did not survive")
	}
	if bytes.HasPrefix(merged, []byte("\ufeff")) != bytes.HasPrefix(texts[base], []byte("\ufeff")) ||
		bytes.HasSuffix(merged, []byte("\n")) != bytes.HasSuffix(texts[base], []byte("\n")) {
		return fmt.Errorf("the byte order mark or the last line ending changed")
	}
	return nil
}

func wordCounts(text []byte) map[string]int {
	counts := map[string]int{}
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r >= 0x80 || !outline.IsWord(byte(r)) }) {
		counts[string(word)]++
	}
	return counts
}

// keepsAddedLines allows for a comma, and for a line that the other side edited too.
func keepsAddedLines(old, side, merged []byte, opt Options) error {
	for line := range bytes.Lines(side) {
		line = bytes.Trim(line, " \t\r\n,;\ufeff")
		// Members that share a line are merged within it, in either mode.
		oneMember := !bytes.ContainsAny(line, ",;") && !bytes.Contains(line, []byte("import")) && !bytes.Contains(line, []byte("{ "))
		if !opt.WithinSymbols && oneMember && !bytes.Contains(old, line) && !bytes.Contains(merged, line) {
			return fmt.Errorf("the added line %q is missing", line)
		}
	}
	return nil
}

func FuzzFiles(f *testing.F) {
	for _, v := range vectors(f) {
		f.Add(v.Path, []byte(v.Base), []byte(v.Ours), []byte(v.Theirs), v.Strict)
	}
	for i, s := range stories(f) {
		f.Add(s.path, s.texts[base], s.texts[ours], s.texts[theirs], i%2 == 0)
	}
	for i, p := range pictures(f) {
		f.Add(p.path, p.texts[base], p.texts[ours], p.texts[theirs], i%4 == 0)
	}
	f.Fuzz(func(t *testing.T, path string, b, o, th []byte, strict bool) {
		if _, err := lawful(path, trio[[]byte]{b, o, th}, Options{WithinSymbols: !strict}); err != nil {
			t.Fatal(err)
		}
	})
}
