package gitobj

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// The first release reads and writes deltas with go-git.
func checkDeltaBothWays(t *testing.T, source, target []byte) []byte {
	t.Helper()
	ours := Delta(source, target)
	for _, delta := range [][]byte{ours, packfile.DiffDelta(source, target)} {
		if got, err := ApplyDelta(source, delta, len(target)); err != nil || !bytes.Equal(got, target) {
			t.Fatalf("we read %d bytes of %d: %v", len(got), len(target), err)
		}
	}
	if len(source) > 0 && len(target) > 0 {
		if got, err := packfile.PatchDelta(source, ours); err != nil || !bytes.Equal(got, target) {
			t.Fatalf("go-git reads %d bytes of %d: %v", len(got), len(target), err)
		}
	}
	return ours
}

func TestADeltaIsAboutAsLongAsItsEdits(t *testing.T) {
	for seed := range byte(100) {
		noise := rand.NewChaCha8([32]byte{seed})
		random := rand.New(noise)
		source := make([]byte, 1000+random.IntN(3*maxCopy))
		_, _ = noise.Read(source)
		target, allowed := slices.Clone(source), 40
		for range random.IntN(5) {
			added := make([]byte, random.IntN(300))
			_, _ = noise.Read(added)
			at := random.IntN(len(target) - 100)
			target = slices.Replace(target, at, at+random.IntN(100), added...)
			allowed += len(added) + 4*blockSize
		}
		if delta := checkDeltaBothWays(t, source, target); len(delta) > allowed {
			t.Errorf("seed %d: the delta has %d bytes, want at most %d", seed, len(delta), allowed)
		}
	}
}

func FuzzDeltasAreReadAndWrittenAsByGoGit(f *testing.F) {
	const text = "one two three four five six seven eight nine ten"
	for _, other := range []string{
		"", text, text + text, "a" + text[20:] + text[:20] + "z",
		"\x30\x03\x90\x03", "\x30\x03\x90\x04", "\x30\x03\x91\x2f\x03", "\x30\x03\x91", "\x30\x03\x03ab", "\x30\x03\x00", "\x31\x01\x01a", "\x30\xff\xff\xff\x7f",
	} {
		f.Add([]byte(text), []byte(other))
	}
	f.Fuzz(func(t *testing.T, source, other []byte) {
		checkDeltaBothWays(t, source, other)
		// The same bytes, taken for a damaged delta.
		ours, err := ApplyDelta(source, other, 1<<20)
		if err != nil || len(source) == 0 || len(ours) == 0 {
			return
		}
		if theirs, err := packfile.PatchDelta(source, other); err == nil && !bytes.Equal(ours, theirs) {
			t.Fatalf("we read %q, and go-git %q", ours, theirs)
		}
	})
}
