package plan

import (
	"bytes"
	"fmt"
	"testing"
)

func TestALongTranscriptKeepsItsStartAndItsEnd(t *testing.T) {
	f, l := &files{dir: t.TempDir(), limit: maxKeptBytes}, Lease{codebase, "w", 1}
	var whole []byte
	for i := range 40 {
		piece := fmt.Appendf(nil, "%d%s\n", i, bytes.Repeat([]byte{'.'}, pieceBytes/4))
		check(t, f.appendTranscript(l, piece))
		whole = append(whole, piece...)
		text, err := f.transcript(l)
		check(t, err)
		start, end, cut := bytes.Cut(text, []byte("\n[The middle of the transcript is left out.]\n"))
		if !cut && !bytes.Equal(text, whole) || cut && (len(end) < pieceBytes || !bytes.HasPrefix(whole, start) || !bytes.HasSuffix(whole, end)) || len(text) > 4*pieceBytes {
			t.Fatalf("of %d bytes, it has %d at the start and %d at the end", len(whole), len(start), len(end))
		}
	}
}

func TestTranscriptsMakeWayBeforePatches(t *testing.T) {
	f, first := &files{dir: t.TempDir(), limit: 10 * leastFileCost}, Lease{codebase, "w", 0}
	check(t, f.putPatch(first, []byte("patch")))
	for attempt := range uint32(30) {
		check(t, f.appendTranscript(Lease{codebase, "w", attempt}, []byte("text")))
	}
	kept, err := f.list()
	check(t, err)
	patch, _ := f.patch(first)
	newest, _ := f.transcript(Lease{codebase, "w", 29})
	if len(kept) > 10 || string(patch) != "patch" || string(newest) != "text" {
		t.Errorf("%d files are kept, with %q and %q", len(kept), patch, newest)
	}
}
