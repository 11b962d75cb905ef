package state_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

func randomChange(random *rand.Rand) (path, symbol string) {
	return fmt.Sprintf("d%d/f%d.txt", random.IntN(20), random.IntN(3)), fmt.Sprint("S", random.IntN(3))
}

// newHistory lands random changes, each to one symbol, up to a version.
func newHistory(t testing.TB, random *rand.Rand, versions int) *machine {
	m := newMachine(t, map[string]string{"untouched.txt": ""})
	for i := range versions - 1 {
		path, symbol := randomChange(random)
		land := m.submit(fmt.Sprint(i), gitobj.PutFile(path, gitobj.ModeFile, fmt.Append(nil, i)))
		land.GetLand().Versions[0].Symbols = []*record.SymbolChange{{Path: []byte(path), Name: symbol}}
		check(t, m.log.Do(t.Context(), land))
	}
	return m
}

// readEveryVersion is LastChange by its definition. It returns 0 for none.
func (m *machine) readEveryVersion(after, upTo uint64, path, symbol string) (changedFile uint64) {
	entry := func(number uint64) gitobj.Entry {
		tree, err := m.VersionTree(name, number)
		check(m.t, err)
		e, err := tree.Entry(path)
		check(m.t, err)
		return e
	}
	for number := upTo; number > max(after, 1); number-- {
		version, err := m.Version(name, number)
		check(m.t, err)
		if slices.ContainsFunc(version.Symbols, func(c *record.SymbolChange) bool { return c.Name == symbol && string(c.Path) == path }) {
			return number
		}
		if changedFile == 0 && entry(number) != entry(number-1) {
			changedFile = number
		}
	}
	return changedFile
}

func TestLastChangeAgreesWithReadingEveryVersion(t *testing.T) {
	t.Parallel()
	const versions = 210
	random := rand.New(rand.NewPCG(1, 1))
	m := newHistory(t, random, versions)
	for range 500 {
		path, symbol := randomChange(random)
		path = []string{path, path, path[:len(path)-len("/f0.txt")], "untouched.txt"}[random.IntN(4)]
		symbol = []string{symbol, symbol, "Never", merge.EntireFile}[random.IntN(4)]
		after, upTo := random.Uint64N(versions/2), 1+random.Uint64N(versions)
		got, err := m.LastChange(name, after, upTo, path, symbol)
		if want := m.readEveryVersion(after, upTo, path, symbol); err != nil || got.GetNumber() != want {
			t.Fatalf("%s of %s in (%d, %d]: got version %d (%v), want %d", symbol, path, after, upTo, got.GetNumber(), err, want)
		}
	}
}

func BenchmarkLastChange(b *testing.B) {
	const versions = 5000
	m := newHistory(b, rand.New(rand.NewPCG(1, 1)), versions)
	for _, path := range []string{"d0/f0.txt", "untouched.txt"} {
		b.Run(path+"/baseline", func(b *testing.B) {
			for b.Loop() {
				m.readEveryVersion(0, versions, path, merge.EntireFile)
			}
		})
		b.Run(path+"/spans", func(b *testing.B) {
			for b.Loop() {
				_, err := m.LastChange(name, 0, versions, path, merge.EntireFile)
				check(b, err)
			}
		})
	}
}
