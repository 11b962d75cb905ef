package outline

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

// rebuild writes a node again from its spans, and fails where they overlap or
// where anything but whitespace lies between members.
func rebuild(out, src []byte, n *Node) ([]byte, error) {
	if !slices.IsSorted([]int{n.Start, n.Decl, n.CodeEnd, n.Trail, n.End, len(src)}) {
		return nil, fmt.Errorf("the offsets of %+v are out of order", n)
	}
	list := n.Members
	if list == nil {
		return append(out, src[n.Start:n.End]...), nil
	}
	if !slices.IsSorted([]int{n.Start, list.Open, list.Start, list.End, list.Close, n.CodeEnd}) {
		return nil, fmt.Errorf("the list %+v is not inside %+v", list, n)
	}
	out = append(out, src[n.Start:list.Start]...)
	at := list.Start
	gap := func(end int) error {
		if end < at || len(bytes.Trim(src[at:end], " \t\r\n\f\v")) > 0 {
			return fmt.Errorf("the gap from %d to %d in %q is not whitespace", at, end, n.Key)
		}
		out = append(out, src[at:end]...)
		return nil
	}
	for _, member := range list.Nodes {
		err := gap(member.Start)
		if err == nil {
			out, err = rebuild(out, src, member)
		}
		if err != nil {
			return nil, err
		}
		at = member.End
	}
	if err := gap(list.End); err != nil {
		return nil, err
	}
	return append(out, src[list.End:n.End]...), nil
}

func checkSpans(name string, src []byte) error {
	o := parse(LanguageOf(name), src, Trees{Go: func(*Outline, GoFile) {}, Sitter: func(*Outline, cst.Node) {}})
	if o == nil {
		return nil
	}
	return errors.Join(checkOutline(o, src), checkOutline(o.Best(), src))
}

func checkOutline(o *Outline, src []byte) error {
	rebuilt, err := rebuild(nil, src, o.Root)
	if err != nil {
		return err
	}
	if !bytes.Equal(rebuilt, src) {
		return fmt.Errorf("the spans give %q", rebuilt)
	}
	at := 0
	for _, literal := range o.Literals() {
		if !slices.IsSorted([]int{at, literal.Start, literal.End, len(src)}) {
			return fmt.Errorf("the literal %v is out of order", literal)
		}
		at = literal.End
	}
	seen := map[string]bool{}
	o.Root.Walk(func(n, _ *Node) {
		if n.Role == Definition && (seen[n.Qualified] || n.Qualified == "") {
			err = fmt.Errorf("the name %q is not unique", n.Qualified)
		}
		seen[n.Qualified] = true
	})
	return err
}

// damage cuts, repeats or moves a stretch of the text.
func damage(random *rand.Rand, src []byte) []byte {
	from := random.IntN(len(src))
	to, at := min(len(src), from+random.IntN(40)), random.IntN(len(src))
	switch random.IntN(4) {
	case 0:
		return slices.Concat(src[:from], src[to:])
	case 1:
		return src[:from+1]
	}
	return slices.Concat(src[:at], src[from:to], src[at:])
}

func TestSpansRebuildTheFile(t *testing.T) {
	rounds := uint64(40)
	if *long {
		rounds = 1000
	}
	for name, sample := range samples(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			windows := append([]byte("\ufeff"), bytes.ReplaceAll(bytes.TrimSpace(sample), []byte("\n"), []byte("\r\n"))...)
			for seed := range rounds {
				random := rand.New(rand.NewPCG(seed, 0))
				src := [][]byte{sample, windows}[seed%2]
				for range min(seed/2, 1+seed%3) {
					src = append(damage(random, src), "\n"[:random.IntN(2)]...)
					if len(src) == 0 {
						break
					}
				}
				if err := checkSpans(name, src); err != nil {
					t.Fatalf("seed %d: %v\n%s", seed, err, src)
				}
			}
		})
	}
}

func TestAFileSavedOnWindowsHasTheSameOutline(t *testing.T) {
	for name, sample := range samples(t) {
		var want, got bytes.Buffer
		for out, src := range map[*bytes.Buffer][]byte{
			&want: sample,
			&got:  append([]byte("\ufeff"), bytes.ReplaceAll(bytes.TrimSpace(sample), []byte("\n"), []byte("\r\n"))...),
		} {
			o := parse(LanguageOf(name), src, Trees{})
			describeOutline(o, o.Root.Children(), "", out)
			fmt.Fprintln(out, o.Problem)
		}
		if got.String() != want.String() {
			t.Errorf("%s with a byte order mark and CRLF:\n%s", name, &got)
		}
	}
}

func TestTheCacheKeepsItsOwnCopy(t *testing.T) {
	language, src := LanguageOf("a.py"), []byte("cached = 1\n")
	first := Of(language, src)
	if Of(language, bytes.Clone(src)) != first {
		t.Error("the same text was parsed twice")
	}
	copy(src, "edited")
	if name := Of(language, src).Root.Children()[0].Name; name != "edited" || string(first.Source) != "cached = 1\n" {
		t.Errorf("after the caller reused its buffer: %q, and %q", name, first.Source)
	}
}

func FuzzParse(f *testing.F) {
	for name, src := range samples(f) {
		f.Add(name, src)
	}
	f.Fuzz(func(t *testing.T, name string, src []byte) {
		if err := checkSpans(name, src); err != nil {
			t.Fatal(err)
		}
	})
}
