package state_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const secret = "k9Qx2LmT7vBw4ZpR8sNc"

func (m *machine) purgeCommand(paths ...string) *record.Command {
	purge := &record.Purge{Id: fmt.Sprint(m.Purges(name)), Identity: "operator"}
	for _, path := range paths {
		purge.Paths = append(purge.Paths, []byte(path))
	}
	return &record.Command{Codebase: name, Action: &record.Command_Purge{Purge: purge}}
}

func (m *machine) purge(paths ...string) *record.Purge {
	m.t.Helper()
	m.do(m.purgeCommand(paths...))
	erasures, err := m.Erasures(name)
	check(m.t, err)
	return erasures.Purges[len(erasures.Purges)-1]
}

func (m *machine) parts() (parts map[string]string) {
	parts = map[string]string{}
	check(m.t, state.ReadSnapshot(bytes.NewReader(dump(m.t, m.Store)), func(key, value []byte) error {
		if rest, ok := strings.CutPrefix(string(key), "c"+name+"\x00"); ok && rest[0] == 'o' {
			parts[rest] = string(value)
		}
		return nil
	}))
	return parts
}

func TestAPurgedHistoryIsOneThatNeverHadTheFiles(t *testing.T) {
	filler := map[string]string{"a.go": "package p\n"}
	for i := range 20 {
		filler[fmt.Sprintf("config/file%d", i)] = "" // a folder large enough for deltas
	}
	build := func(withSecret bool) *machine {
		m := newestMachine(t, filler)
		maybe := func(puts ...gitobj.Put) []gitobj.Put {
			if withSecret {
				return puts
			}
			return puts[:1]
		}
		m.do(m.submit("before", goFile("a.go", "func A() {}\n")))
		m.do(m.submit("leak", maybe(goFile("b.go", ""), goFile("config/key.go", "const "+secret+" = 1\n"), file("keys/deep/large", append(noiseOf(1, 400<<10), secret...)))...))
		m.do(m.submit("change", maybe(goFile("c.go", ""), goFile("config/key.go", "const "+secret+" = 2\n"))...))
		m.do(m.submit("revert", maybe(file("config/new", []byte("new")), gitobj.Put{Path: "config/key.go"})...))
		m.submit("open", maybe(goFile("open.go", ""), file("keys/other", []byte(secret)))...)
		return m
	}
	m, want := build(true), build(false)
	old, before := m.head(), m.parts()
	command := m.purgeCommand("config/key.go", "keys")
	m.do(command)
	m.do(command) // as after an election

	got := m.head()
	if clean := want.head(); !bytes.Equal(got.Commit, clean.Commit) || !bytes.Equal(got.GraphDigest, clean.GraphDigest) || got.Files != clean.Files || got.Symbols != clean.Symbols {
		t.Errorf("the head is %v, want %v", got, clean)
	}
	open, _ := m.Changeset(name, "open")
	if clean, _ := want.Changeset(name, "open"); !bytes.Equal(open.Tree, clean.Tree) {
		t.Error("the open submission is not what it would be without the files")
	}
	if bytes.Contains(dump(t, m.Store), []byte(secret)) {
		t.Error("the state still holds the secret")
	}
	if version, err := m.FindVersion(name, gitobj.HashFrom(old.Commit).String()); err != nil || !bytes.Equal(version.Commit, got.Commit) {
		t.Errorf("the old head's commit names %v, %v", version, err)
	}
	if erasures, _ := m.Erasures(name); len(erasures.Purges) != 1 || erasures.Purges[0].FirstVersion != 3 {
		t.Errorf("the purges are %v", erasures)
	}
	m.wantSound("open")
	m.wantSameOnReplay()

	// Members on different builds must store the same bytes. To change these takes a new cluster version.
	sum := sha256.New()
	after := m.parts()
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if after[key] != before[key] {
			fmt.Fprintf(sum, "%q %q", key, after[key])
		}
	}
	if pinned := fmt.Sprintf("%x", sum.Sum(nil)[:8]); pinned != "c5ecaf8a2c4dc6b6" {
		t.Errorf("the objects that the purge stored have the hash %s", pinned)
	}
}

func TestPurgedContentCannotComeBackAndCopiesAreNamed(t *testing.T) {
	m := newestMachine(t, map[string]string{".env": secret, "key": "other " + secret, "docs/copy": "other " + secret, "empty": ""})
	if purge := m.purge(".env", "key", "empty"); len(purge.Copies) != 1 || string(purge.Copies[0]) != "docs/copy" {
		t.Errorf("the copies are %q", purge.Copies)
	}
	tree, err := m.Head(m.head()).With([]gitobj.Put{file("elsewhere", []byte(secret))})
	check(t, err)
	if err := m.NewUpload(m.log, name).AddTree(t.Context(), m.Head(m.head()), tree); fault.CodeOf(err) != state.CodePurged {
		t.Errorf("got %v", err)
	}
	m.do(m.submit("clean", file(".env", []byte("KEY=")), file("empty", nil)))
}

func TestAPurgeOfAnUnknownPathChangesNothing(t *testing.T) {
	m := newestMachine(t, map[string]string{".env": secret})
	m.wantRefused(m.purgeCommand(".env", ".en"), record.Refusal_REFUSAL_NOT_FOUND)
	m.purge(".env")
	m.purge(".env")
}

func TestAPurgeTakesOutWhatQuotesTheFile(t *testing.T) {
	m := newestMachine(t, map[string]string{"my key": "x"})
	m.submit("open", goFile("a.go", ""))
	const kept = "diff a/my key.md b/my key.md\n+diff a/my key b/my key\n"
	m.do(&record.Command{Action: &record.Command_Escalate{Escalate: &record.Escalate{Escalation: &record.Escalation{
		Id: "e", ChangesetId: "open", Patch: "diff a/my key b/my key\n+" + secret + "\n" + kept + `diff a/"my key/\t" b/"my key/\t"` + "\n+" + secret + "\n",
	}}}})
	m.do(&record.Command{Action: &record.Command_RecordEvidence{RecordEvidence: &record.RecordEvidence{
		ChangesetId: "open", Submission: 1, Evidence: &record.Evidence{Steps: []*record.Step{{Output: secret}}},
	}}})
	m.do(&record.Command{Action: &record.Command_RecordReview{RecordReview: &record.RecordReview{
		ChangesetId: "open", Submission: 1, Review: &record.Review{Summary: new(secret), Findings: []*record.ReviewFinding{{Path: "my key", Message: secret}}},
	}}})
	m.do(&record.Command{Action: &record.Command_RecordVerdicts{RecordVerdicts: &record.RecordVerdicts{Verdicts: []*record.Verdict{{Key: []byte("k"), Detail: []byte(secret)}}}}})
	m.purge("my key")
	if e, err := m.Escalation(name, "e"); err != nil || e.Patch != kept || bytes.Contains(dump(t, m.Store), []byte(secret)) {
		t.Errorf("the secret is left, or the patch is wrong: %v, %v", e, err)
	}
}

func TestAPurgeMayBeLargerThanATransaction(t *testing.T) {
	m := newestMachine(t, map[string]string{".env": secret})
	for i := range 40 {
		land := m.submit(fmt.Sprint(i), goFile("a.go", fmt.Sprint("// ", i)))
		version := land.GetLand().Versions[0]
		version.Intent = strings.Repeat("long ", 6000)
		for j := range 4 {
			m.do(&record.Command{Action: &record.Command_Escalate{Escalate: &record.Escalate{Escalation: &record.Escalation{
				Id: fmt.Sprint(i, j), ChangesetId: fmt.Sprint(i, j), Patch: version.Intent + "\ndiff a/.env b/.env\n+" + secret,
			}}}})
		}
		m.do(land)
	}
	m.purge(".env")
	m.wantSound()
	check(t, m.Compact(t.Context())) // it refuses a store that is marked as half written
	if bytes.Contains(dump(t, m.Store), []byte(secret)) {
		t.Error("the state still holds the secret")
	}
}

// BenchmarkPurge reports how long Apply stands still for each version that it rewrites, beside the time that it took to store one.
func BenchmarkPurge(b *testing.B) {
	const versions = 5000
	var stored, purged time.Duration
	for b.Loop() {
		m, start := newestMachine(b, map[string]string{".env": secret}), time.Now()
		for i := range versions {
			m.do(m.submit(fmt.Sprint(i), goFile(fmt.Sprintf("d%d/f%d.go", i%50, i%1000), fmt.Sprint("// ", i))))
		}
		stored += time.Since(start)
		start = time.Now()
		m.purge(".env")
		purged += time.Since(start)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(purged.Seconds()*1000/float64(versions*b.N), "purge-ms/version")
	b.ReportMetric(stored.Seconds()*1000/float64(versions*b.N), "baseline-ms/version")
}
