package state_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

// newestMachine is newMachine at the newest cluster version.
func newestMachine(t testing.TB, files map[string]string) *machine {
	m := newMachine(t, files)
	m.raise()
	for !m.reindexed() {
		m.reindexStep()
	}
	return m
}

func (m *machine) epoch() uint64 {
	erasures, err := m.Erasures(name)
	check(m.t, err)
	return erasures.GetEpoch()
}

func (m *machine) do(command *record.Command) {
	m.t.Helper()
	command.Codebase = name
	check(m.t, m.log.Do(m.t.Context(), command))
}

func (m *machine) close(id string) {
	m.do(&record.Command{Action: &record.Command_EndChangeset{EndChangeset: &record.EndChangeset{ChangesetId: id, Owner: []byte(id)}}})
}

func (m *machine) garbage() *state.Garbage {
	garbage, err := m.FindGarbage(m.t.Context(), name, time.Now())
	check(m.t, err)
	return garbage
}

// free runs meanwhile just before each entry, as a proposal that wins the race would.
func (m *machine) free(garbage *state.Garbage, meanwhile func()) int {
	m.t.Helper()
	freed, err := garbage.Free(m.t.Context(), func(ctx context.Context, entry []byte, condition func() error) ([]byte, error) {
		if meanwhile != nil {
			meanwhile()
		}
		if err := condition(); err != nil {
			return nil, err
		}
		return m.log(ctx, entry)
	})
	check(m.t, err)
	return freed
}

// wantSound reads back every object, version and submission.
func (m *machine) wantSound(changesets ...string) {
	m.t.Helper()
	checked, err := m.Check(m.t.Context(), badgerdb.Unpaced)
	check(m.t, err)
	check(m.t, state.FirstProblem(checked))
	for _, id := range changesets {
		c, err := m.Changeset(name, id)
		check(m.t, err)
		tree := m.Tree(name, gitobj.HashFrom(c.GetTree()))
		check(m.t, tree.Walk("", func(_ string, e gitobj.Entry) error {
			_, err := tree.Blob(e.Hash)
			return err
		}))
	}
}

func noiseOf(seed byte, size int) []byte {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(noise)
	return noise
}

func file(path string, content []byte) gitobj.Put {
	return gitobj.PutFile(path, gitobj.ModeFile, content)
}

func TestClosedSubmissionsLeaveNothing(t *testing.T) {
	m := newestMachine(t, map[string]string{"a.go": "package p\n"})
	m.do(m.submit("landed", goFile("a.go", "func A() {}\n")))
	m.submit("open", goFile("dir/open.go", "func Open() {}\n"))
	m.free(m.garbage(), nil) // the commit that was never landed
	before := dump(t, m.Store)
	for i := range 20 {
		id := fmt.Sprint("abandoned ", i)
		m.submit(id, goFile("dir/b.go", fmt.Sprintf("func B%d() {}\n", i)), file("large", noiseOf(byte(i), 400<<10)))
		m.close(id)
	}
	m.free(m.garbage(), nil)
	if after := dump(t, m.Store); len(after) != len(before) {
		t.Errorf("the state had %d bytes, and has %d", len(before), len(after))
	}
	m.wantSound("landed", "open")
}

func TestWhatIsSubmittedAgainDuringACollectionStays(t *testing.T) {
	m := newestMachine(t, map[string]string{"a.go": "package p\n"})
	puts := []gitobj.Put{goFile("dir/b.go", "func B() {}\n"), file("large", noiseOf(1, 400<<10))}
	m.submit("first", append(puts, goFile("only.go", ""))...)
	m.close("first")
	garbage, again := m.garbage(), false
	freed := m.free(garbage, func() {
		if !again {
			again = true
			m.submit("again", puts...)
		}
	})
	if freed == 0 {
		t.Error("nothing was freed")
	}
	m.wantSound("again")
}

func TestAnUploadThatLostItsPartsIsRefused(t *testing.T) {
	m := newestMachine(t, nil)
	content := gitobj.Object{Type: gitobj.BlobObject, Data: noiseOf(1, 1<<20)}
	upload := m.NewUpload(m.log, name)
	check(t, upload.AddObject(t.Context(), content.Hash(), content)) // sends the chunks, and holds back what names them
	m.free(m.garbage(), nil)
	if err := upload.Flush(t.Context()); !state.Refused(err, record.Refusal_REFUSAL_STALE) {
		t.Errorf("got %v", err)
	}

	// The other way round, the value arrives between the search and the deletion.
	upload = m.NewUpload(m.log, name)
	check(t, upload.AddObject(t.Context(), content.Hash(), content))
	m.free(m.garbage(), func() { check(t, upload.Flush(t.Context())) })
	m.wantSound()
}

func TestOnlyWhatWasDeadBeforeIsFreedUnasked(t *testing.T) {
	m := newestMachine(t, nil)
	m.submit("old", goFile("old.go", ""))
	m.close("old")
	earlier := m.garbage().Keys()
	m.submit("new", goFile("new.go", "func New() {}\n"))
	m.close("new")
	garbage := m.garbage()
	garbage.Only(earlier)
	m.free(garbage, nil)
	m.wantSound("new")
	if old, _ := m.Changeset(name, "old"); old != nil {
		t.Errorf("%v is left", old)
	}
}

func TestExpiredVerdictsAreFreed(t *testing.T) {
	m := newestMachine(t, nil)
	share := func(key string, holds time.Duration) {
		m.do(&record.Command{Action: &record.Command_RecordVerdicts{RecordVerdicts: &record.RecordVerdicts{
			Verdicts: []*record.Verdict{{Key: []byte(key), Expires: time.Now().Add(holds).UnixMilli()}},
		}}})
	}
	share("expired", -time.Minute)
	share("renewed", -time.Minute)
	share("fresh", time.Hour)
	m.free(m.garbage(), func() { share("renewed", time.Hour) })
	for key, kept := range map[string]bool{"expired": false, "renewed": true, "fresh": true} {
		if verdict, _ := m.Verdict(name, []byte(key)); (verdict != nil) != kept {
			t.Errorf("%s: %v", key, verdict)
		}
	}
}

func TestSeededCollectionsAndPurgesLoseNothing(t *testing.T) {
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := newestMachine(t, map[string]string{"d/f0": ""})
		// Few contents and paths, so that changes share objects and deltas with dead ones.
		edit := func() gitobj.Put {
			return file(fmt.Sprintf("%c/f%d", 'd'+random.IntN(2), random.IntN(3)), fmt.Appendf(nil, "%s%d %d", strings.Repeat("text\n", 100), random.IntN(4), m.Purges(name)))
		}
		var open []string
		step := func() {
			switch id := fmt.Sprint(random.Uint64()); random.IntN(3) {
			case 0:
				m.do(m.submit(id, edit()))
			case 1:
				m.submit(id, edit())
				open = append(open, id)
			case 2:
				if len(open) > 0 {
					m.close(open[0])
					open = open[1:]
				}
			}
		}
		for round := range 10 {
			for range 5 {
				step()
			}
			garbage := m.garbage()
			step()
			m.free(garbage, step)
			if round%4 == 3 {
				m.purge("d/f0")
			}
			m.wantSound(open...)
		}
		m.wantSameOnReplay()
	}
}

func TestCompactKeepsWhatIsAppliedMeanwhile(t *testing.T) {
	m := newestMachine(t, map[string]string{"large": string(noiseOf(1, 4<<20))})
	compacted := make(chan error)
	go func() { compacted <- m.Compact(t.Context()) }()
	for i, done := 0, false; !done; i++ {
		m.do(m.submit(fmt.Sprint(i), goFile("a.go", fmt.Sprintf("func A%d() {}\n", i))))
		select {
		case err := <-compacted:
			check(t, err)
			done = true
		case <-time.After(time.Millisecond):
		}
	}
	m.wantSameOnReplay()
}

func (m *machine) wantSameOnReplay() {
	m.t.Helper()
	replayed, _ := statetest.OpenFirst(m.t)
	_, err := replayed.Apply(m.entries)
	check(m.t, err)
	if !bytes.Equal(dump(m.t, replayed), dump(m.t, m.Store)) {
		m.t.Error("the log gives other state on another node")
	}
}
