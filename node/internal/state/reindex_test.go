package state_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

func numbered(i int) string { return fmt.Sprintf("d%d/f%d.go", i%7, i) }

// firstMachine holds so many files, with the facts of an extractor that found nothing in them.
func firstMachine(t *testing.T, count int) *machine {
	m := newMachine(t, nil)
	var puts []gitobj.Put
	var parts []*record.Part
	for i := range count {
		content := fmt.Appendf(nil, "package p\nfunc F%d() {}\n", i)
		puts, parts = append(puts, file(numbered(i), content)), append(parts, state.FirstFacts(numbered(i), content)...)
	}
	m.do(&record.Command{Action: &record.Command_PutParts{PutParts: &record.PutParts{Parts: parts}}})
	m.do(m.submit("old", puts...))
	return m
}

func (m *machine) raise() {
	for to := state.FirstClusterVersion + 1; to <= state.NewestClusterVersion; to++ {
		check(m.t, m.log.Do(m.t.Context(), state.Raise(to, nil)))
	}
}

func (m *machine) reindexStep() { check(m.t, m.ReindexStep(m.t.Context(), m.log, name)) }

func (m *machine) reindexed() bool { return m.head().Extractor == syntax.ExtractorVersion }

// wantAsImported compares the head with a new import of its files.
func (m *machine) wantAsImported() {
	m.t.Helper()
	got, files := m.head(), map[string]string{}
	check(m.t, m.Head(got).Walk("", func(path string, e gitobj.Entry) error {
		content, err := m.Head(got).Blob(e.Hash)
		files[path] = string(content)
		return err
	}))
	store, log := statetest.Open(m.t)
	statetest.Import(m.t, store, log, name, files)
	want, err := store.Codebase(name)
	check(m.t, err)
	if !bytes.Equal(got.GraphDigest, want.GraphDigest) || got.Files != want.Files || got.Symbols != want.Symbols || !maps.Equal(got.Languages, want.Languages) {
		m.t.Errorf("the head is %v, and an import of it %v", got, want)
	}
}

func (m *machine) symbolsInGraph(path string) int {
	head := m.head()
	entry, err := m.Head(head).File(path)
	check(m.t, err)
	file, err := state.GraphFile(head.Extractor, m.Head(head), path, entry)
	check(m.t, err)
	if file.Facts == nil {
		return 0
	}
	return len(file.Facts.Symbols)
}

func TestAReindexWaitsForTheClusterVersion(t *testing.T) {
	m := firstMachine(t, 3)
	m.do(m.submit("mixed", goFile("new.go", "func New() {}\n")))
	m.reindexStep()
	stored, err := m.FactsByExtractor(name)
	check(t, err)
	later := slices.ContainsFunc(m.entries, func(e consensus.Entry) bool { return uint32(e.Data[0]) != state.FirstClusterVersion })
	if later || !maps.Equal(stored, map[uint32]int{1: 4}) || m.head().Symbols != 1 {
		t.Errorf("at the first version the facts by extractor are %v, and the head is %v", stored, m.head())
	}
	m.wantRefused(&record.Command{Codebase: name, Action: &record.Command_SwitchExtractor{SwitchExtractor: &record.SwitchExtractor{Extractor: 2}}},
		record.Refusal_REFUSAL_VERSION)
}

func TestOneEntrySwitchesTheGraph(t *testing.T) {
	m := firstMachine(t, 300)
	early := m.submit("early", goFile("early.go", "func Early() {}\n"))
	m.raise()
	before := m.head()
	finish := &record.Command{Codebase: name, Action: &record.Command_SwitchExtractor{SwitchExtractor: &record.SwitchExtractor{Extractor: syntax.ExtractorVersion}}}
	for range 2 {
		m.wantRefused(finish, record.Refusal_REFUSAL_STALE)
		m.reindexStep()
		if !bytes.Equal(m.head().GraphDigest, before.GraphDigest) || m.symbolsInGraph(numbered(0)) != 0 {
			t.Fatal("the graph has changed before the switch")
		}
	}
	// No landing can get in the way of the switch.
	check(t, m.ReindexStep(t.Context(), func(ctx context.Context, entry []byte) ([]byte, error) {
		m.do(m.submit("last", goFile("last.go", "func Last() {}\n")))
		return m.log(ctx, entry)
	}, name))
	if !m.reindexed() || m.symbolsInGraph(numbered(0)) != 1 {
		t.Fatalf("after the switch the head is %v", m.head())
	}
	m.wantAsImported()

	// A landing that was made ready before the reindex lacks the new facts, and must be made again.
	early.GetLand().Parent, early.GetLand().Versions[0].Number = m.head().Commit, m.head().Version+1
	m.wantRefused(early, record.Refusal_REFUSAL_STALE)
}

func TestCollectionsKeepNewFactsAndFreeSupersededOnes(t *testing.T) {
	m := firstMachine(t, 300)
	m.do(m.submit("edit", goFile(numbered(0), "func Edited() {}\n")))
	m.raise()
	m.reindexStep()
	wantStored := func(want map[uint32]int) {
		t.Helper()
		m.free(m.garbage(), nil)
		if got, err := m.FactsByExtractor(name); err != nil || !maps.Equal(got, want) {
			t.Errorf("the facts by extractor are %v, %v; want %v", got, err, want)
		}
		m.wantSound()
	}
	wantStored(map[uint32]int{1: 301, syntax.ExtractorVersion: 256})
	for !m.reindexed() {
		m.reindexStep()
	}
	wantStored(map[uint32]int{syntax.ExtractorVersion: 300})

	older, err := m.VersionTree(name, 2)
	check(t, err)
	entry, err := older.File(numbered(0))
	check(t, err)
	if file, err := state.GraphFile(m.head().Extractor, older, numbered(0), entry); err != nil || file.Facts.Symbols[0].Name != "F0" {
		t.Errorf("an older version's file has the facts %v, %v", file.Facts, err)
	}
}

// The steps keep nothing in memory, so each is also the first after an election or a restart.
func TestSeededReindexesEndAsAnImportWould(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := firstMachine(t, 600)
			m.raise()
			var proposed [][]byte
			leader := func(ctx context.Context, entry []byte) ([]byte, error) {
				if proposed = append(proposed, entry); random.IntN(4) == 0 {
					return nil, consensus.ErrNotLeader
				}
				return m.log(ctx, entry)
			}
			for i, after := 0, 0; after < 4; i++ {
				switch choice := random.IntN(10); {
				case i > 500:
					t.Fatal("the reindex does not end")
				case choice < 3:
					if err := m.ReindexStep(t.Context(), leader, name); err != nil && !errors.Is(err, consensus.ErrNotLeader) {
						t.Fatal(err)
					}
				case choice < 6:
					m.do(m.submit(fmt.Sprint(i), goFile(numbered(100+random.IntN(600)), fmt.Sprintf("func A%d() {}\nfunc B() {}\n", i))))
				case choice < 8 && len(proposed) > 0: // an entry comes late, or twice
					_, err := m.log(t.Context(), proposed[random.IntN(len(proposed))])
					check(t, err)
				case choice == 8:
					m.free(m.garbage(), nil)
					m.wantSound()
				case i < 12:
					m.purge(numbered(i))
				}
				if m.reindexed() {
					after++
				}
			}
			m.wantAsImported()
			m.wantSound()
			m.wantSameOnReplay()
		})
	}
}
