package state

import (
	"sync"
	"sync/atomic"
	"testing"
)

// keepCommitting raises the values of "a" and "b" together, until the function that it returns is called.
func keepCommitting(t testing.TB, s *Store) (stop func()) {
	var stopping atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := uint64(1); !stopping.Load(); n++ {
			if err := s.current.commit(map[string][]byte{"a": []byte(ordered(n)), "b": []byte(ordered(n))}); err != nil {
				t.Error(err)
				return
			}
		}
	})
	return func() {
		stopping.Store(true)
		writer.Wait()
	}
}

func TestReadsBesideCommitsNeverGoBackOrSeeHalfOfOne(t *testing.T) {
	s := openStore(t, t.TempDir())
	defer keepCommitting(t, s)()
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for seen := ""; seen < ordered(50) && !t.Failed(); {
				scanned := map[string]string{}
				err := s.scan("", "", func(key string, value []byte) (bool, error) {
					scanned[key] = string(value)
					return true, nil
				})
				got, getErr := s.get("a")
				if err != nil || getErr != nil || scanned["a"] != scanned["b"] || scanned["a"] < seen || string(got) < scanned["a"] {
					t.Errorf("after %q, a scan gave %q (%v) and a read %q (%v)", seen, scanned, err, got, getErr)
				}
				seen = string(got)
			}
		})
	}
	readers.Wait()
}

func TestAViewOutlivesLaterCommits(t *testing.T) {
	gen := openStore(t, t.TempDir()).current
	var views []*view
	for n := range uint64(3) {
		if err := gen.commit(map[string][]byte{"a": []byte(ordered(n))}); err != nil {
			t.Fatal(err)
		}
		views = append(views, gen.view())
	}
	for n, view := range views {
		if got, err := view.get("a"); err != nil || string(got) != ordered(uint64(n)) {
			t.Errorf("view %d holds %q (%v)", n, got, err)
		}
		view.release()
	}
}

// The baseline opens a transaction for each read.
func BenchmarkUncachedReadBesideCommits(b *testing.B) {
	s := openStore(b, b.TempDir())
	defer keepCommitting(b, s)()
	var key uint64
	for name, from := range map[string]getter{"baseline": fromDisk{s}, "shared view": s} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				key++
				if _, err := from.get(ordered(key)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
