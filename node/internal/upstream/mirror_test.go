package upstream

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
)

func TestMirrorFollowsTheHeadInFewPacks(t *testing.T) {
	m := newTeam(t, files{"a/b/c": "0", "a/d": "0"})
	const landings = maxPacks + 2
	for i := range landings {
		// Content and whole folders come back, and a folder turns into a file.
		edits := files{"a/b/c": strconv.Itoa(i % 3), "a/b": gone}
		if i%4 == 3 {
			edits = files{"a/b/c": gone, "a/b": "a file now"}
		}
		m.land("edit", edits)
		_, err := m.mirror(t.Context(), m.head())
		check(t, err)
	}
	mirror := m.soundMirror()
	equal(t, "commits", mirror.Git("rev-list", "--count", "main"), strconv.Itoa(landings+1))
	packs, err := filepath.Glob(mirror.Dir + "/objects/pack/*.pack")
	check(t, err)
	if len(packs) > maxPacks {
		t.Errorf("the mirror has %d packs", len(packs))
	}
	check(t, os.RemoveAll(mirror.Dir))
	m.soundMirror()
}

func TestAFillStoresLittleMoreThanWhatChanged(t *testing.T) {
	const versions = 8
	noise := make([]byte, 200_000) // does not compress
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	m := newTeam(t, files{"a/data": string(noise)})
	for i := range versions {
		at := i * len(noise) / (versions - 1)
		noise = slices.Insert(noise, at, byte(i))
		m.land("edit", files{"a/data": string(noise)})
	}
	packs, err := filepath.Glob(m.soundMirror().Dir + "/objects/pack/*.pack")
	check(t, err)
	equal(t, "packs", len(packs), 1)
	info, err := os.Stat(packs[0])
	check(t, err)
	if info.Size() > int64(len(noise))*11/10 {
		t.Errorf("%d small edits of %d bytes take %d", versions, len(noise), info.Size())
	}
}

func TestAMirrorIsFilledUnaskedOnceItLags(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	followed := map[string]uint64{}
	tipAfterARound := func() string {
		check(t, m.fillLagging(t.Context(), followed))
		return m.mirrors[name].tip.String()
	}
	first := tipAfterARound()
	equal(t, "tip", first, hex(m.head().Commit))
	m.land("edit", files{"a": "2"})
	equal(t, "tip one version later", tipAfterARound(), first)
	for i := range maxLag - 1 {
		m.land("edit", files{"b": strconv.Itoa(i)})
	}
	equal(t, "tip after many", tipAfterARound(), hex(m.head().Commit))
	m.soundMirror()
}

func TestMirrorIsRebuilt(t *testing.T) {
	m := newTeam(t, files{"a": "1"})
	mirror := m.soundMirror()

	// git was killed while it held a lock.
	mirror.Write(files{"refs/heads/main.lock": ""})
	m.land("edit", files{"a": "2"})
	m.soundMirror()

	// The state was restored from a backup that lacks the mirror's tip.
	mirror.Git("update-ref", mainRef, mirror.Git("commit-tree", "-m", "lost", "-p", "main", "main^{tree}"))
	m.Service = New(m.config)
	m.soundMirror()
}

func TestMirrorOfEachKindOfImport(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	repo.Commit("first", nil)
	repo.Git("checkout", "-b", "side")
	repo.Commit("side", files{"side": "1"})
	repo.Git("checkout", "main")
	writeAwkward(t, repo)
	repo.Commit("second", nil)
	repo.Git("merge", "side")
	for _, c := range []struct {
		request ImportRequest
		commits string
	}{
		{ImportRequest{Source: repo.Dir}, "1"},
		{ImportRequest{Source: repo.Dir, FullHistory: true}, "4"},
		{ImportRequest{Source: "file://" + gittest.Clone(t, "file://"+repo.Dir, "--depth=2").Dir, FullHistory: true}, "3"},
		{ImportRequest{Source: t.TempDir()}, "1"},
	} {
		m := team{fixture: newFixture(t)}
		c.request.Name = name
		_, err := m.tryImport(c.request)
		check(t, err)
		equal(t, "commits", m.soundMirror().Git("rev-list", "--count", "main"), c.commits)
	}
}
