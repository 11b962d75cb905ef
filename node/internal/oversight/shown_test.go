package oversight

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

// changeOf makes a change between two texts, with a line for each word, in a tree that can read both.
func changeOf(t *testing.T, content *gitobj.Tree, texts string) gitobj.Change {
	var entries [2]gitobj.Entry
	for i, text := range strings.Split(texts, " -> ") {
		text, executable := strings.CutPrefix(text, "+x ")
		put := gitobj.PutFile("f", gitobj.ModeFile, []byte(strings.ReplaceAll(text, " ", "\n")+"\n"))
		if executable {
			put.Entry.Mode = gitobj.ModeExecutable
		}
		if text != "none" {
			var err error
			*content, err = content.With([]gitobj.Put{put})
			check(t, err)
			entries[i] = put.Entry
		}
	}
	return gitobj.Change{Path: "f", Before: entries[0], After: entries[1]}
}

func TestWhatCountsAsTheChangeThatWasShown(t *testing.T) {
	const shown = "1 2 3 4 5 6 7 8 9 -> 1 2 3 4 X 6 7 8 9"
	for _, c := range []struct {
		name, shown, now string
		same             bool
	}{
		{"the very same", shown, shown, true},
		{"others added lines above", shown, "0 1 2 3 4 5 6 7 8 9 -> 0 1 2 3 4 X 6 7 8 9", true},
		{"others changed the lines just outside the context", shown, "a 2 3 4 5 6 7 8 b -> a 2 3 4 X 6 7 8 b", true},
		{"others changed the context above", shown, "1 a 3 4 5 6 7 8 9 -> 1 a 3 4 X 6 7 8 9", false},
		{"others added to the context below", shown, "1 2 3 4 5 6 7 a 8 9 -> 1 2 3 4 X 6 7 a 8 9", false},
		{"other text", shown, "1 2 3 4 5 6 7 8 9 -> 1 2 3 4 Y 6 7 8 9", false},
		{"other text, behind a landing", shown, "0 1 2 3 4 5 6 7 8 9 -> 0 1 2 3 4 Y 6 7 8 9", false},
		{"white space", shown, "0 1 2 3 4 5 6 7 8 9 -> 0 1 2 3 4 X\t 6 7 8 9", false},
		{"it also undoes what others added", shown, "0 1 2 3 4 5 6 7 8 9 -> 1 2 3 4 X 6 7 8 9", false},
		{"it also changes the mode", shown, "1 2 3 4 5 6 7 8 9 -> +x 1 2 3 4 X 6 7 8 9", false},
		{"the mode too, behind a landing", shown, "0 1 2 3 4 5 6 7 8 9 -> +x 0 1 2 3 4 X 6 7 8 9", false},
		{"the mode alone, behind a landing", "1 2 -> +x 1 2", "1 2 3 -> +x 1 2 3", true},
		{"a deletion of more than was shown", "1 2 -> none", "1 2 3 -> none", false},
		{"a new file that is no longer new", "none -> 1", "2 -> 1", false},
		{"the end of the file has moved", "1 2 3 4 -> 1 2 3 4 X", "1 2 3 4 5 -> 1 2 3 4 X 5", false},
		{"a binary file, behind a landing", "\x00 2 3 4 5 -> \x00 2 3 4 X", "0 \x00 2 3 4 5 -> 0 \x00 2 3 4 X", false},
		{"the same hunk in a block that looks alike", "test a b c off d e f live a b c off d e f -> test a b c on d e f live a b c off d e f",
			"0 test a b c off d e f live a b c off d e f -> 0 test a b c off d e f live a b c on d e f", false},
	} {
		content := gitobj.MemoryTree(nil)
		then, now := changeOf(t, &content, c.shown), changeOf(t, &content, c.now)
		if got := sameChange(content, then, now); got != c.same {
			t.Errorf("%s: counts as the same: %t", c.name, got)
		}
	}
}

// Two edits to a text of unique lines are replayed exactly if the context lies between them, and then give both.
func TestReplayKeepsBothEdits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 3000 {
		var lines []string
		for i := range random.IntN(20) {
			lines = append(lines, fmt.Sprintln(i))
		}
		edit := func(name string) (from, to int, added []string) {
			from = random.IntN(len(lines) + 1)
			to = min(from+random.IntN(3), len(lines))
			for i := range max(random.IntN(3), from-to+1) {
				added = append(added, fmt.Sprintln(name, i))
			}
			return from, to, added
		}
		text := func(parts ...[]string) []byte { return []byte(strings.Join(slices.Concat(parts...), "")) }
		from, to, upper := edit("upper")
		from2, to2, lower := edit("lower")
		if from2 < from {
			continue
		}
		first, second := text(lines[:from], upper, lines[to:]), text(lines[:from2], lower, lines[to2:])
		for _, sides := range [][2][]byte{{first, second}, {second, first}} {
			got, apart := replay(text(lines), sides[0], sides[1])
			if apart != (from2-to >= contextLines) || apart && !bytes.Equal(got, text(lines[:from], upper, lines[to:from2], lower, lines[to2:])) {
				t.Fatalf("round %d: %q and %q on %q give %q, %t", round, sides[0], sides[1], lines, got, apart)
			}
		}
	}
}

// Whatever the texts, the hunks that are read from their diff lead from one to the other.
func FuzzSplices(f *testing.F) {
	f.Add("a\nb\n", "a\n@@ -1,1 +1,1 @@\nb")
	f.Add("", "a")
	f.Add("a\na\na\nb\nc\nd\ne\nf\ng\nh\ni", "a\nb\nc\nd\ne\nf\ng\nh\ni\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		if got, _ := replay([]byte(before), []byte(after), []byte(before)); string(got) != after {
			t.Errorf("got %q", got)
		}
	})
}

const pipeline = ".dkod/pipeline.yaml"

func (a Attempt) writing(t *testing.T, text string) Attempt {
	var err error
	a.Content, err = a.Rules.tree.With([]gitobj.Put{gitobj.PutFile(pipeline, gitobj.ModeFile, []byte(text))})
	check(t, err)
	a.Changes, err = a.Rules.tree.Diff(a.Content)
	check(t, err)
	return a
}

func wantStopped(t *testing.T, o Overseer, a Attempt, want bool) {
	t.Helper()
	ruling, err := o.Judge(a, nil)
	check(t, err)
	if len(ruling.Stops) > 0 != want {
		t.Errorf("the stops are %v", ruling.Stops)
	}
}

// At the first cluster version nothing is held, and a grant is still for what it showed.
func TestGrantsAtTheFirstClusterVersion(t *testing.T) {
	long := strings.Repeat("padding\n", maxStoredPatch/8)
	for _, c := range []struct {
		name, shown string
		// firstRelease stores the escalation as that did. covers is whether its grant holds for the very same change.
		firstRelease, covers bool
		patch                string
	}{
		{name: "of this build", shown: "index\n", covers: true},
		{name: "of this build, and long", shown: long, covers: true},
		{name: "of the first release", shown: "index\n", firstRelease: true, covers: true,
			patch: "diff a/.dkod/pipeline.yaml b/.dkod/pipeline.yaml\n--- a/.dkod/pipeline.yaml\n+++ b/.dkod/pipeline.yaml\n@@ -1,1 +1,1 @@\n-old\n+index\n"},
		{name: "of the first release, and cut", shown: long, firstRelease: true},
		{name: "of the first release, and binary", shown: "\x00\n", firstRelease: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			store, log := statetest.OpenFirst(t)
			statetest.Import(t, store, log, "repo", map[string]string{pipeline: "old\n"})
			o, a := Overseer{Store: store, Log: log}, Attempt{Codebase: "repo", Changeset: "c", By: Actor{Identity: "agent"}}
			var err error
			a.Rules, a.Version, err = o.HeadRules("repo")
			check(t, err)
			a = a.writing(t, c.shown)
			ruling, err := o.Judge(a, nil)
			check(t, err)
			if holdable, err := o.CanHold(a, ruling.Stops); holdable || err != nil {
				t.Errorf("can be held: %t, %v", holdable, err)
			}
			command, err := o.newEscalation(t.Context(), a, "Submit", ruling.Stops[0])
			check(t, err)
			e := command.Escalation
			if c.firstRelease {
				e.Shown = nil
			}
			if c.patch != "" {
				e.Patch = c.patch
			}
			check(t, o.do(t.Context(), "repo", &record.Command{Action: &record.Command_Escalate{Escalate: command}}))
			_, err = o.Decide(t.Context(), "repo", Actor{Identity: "operator", Operator: true}, Decision{Escalation: e.Id, Grant: true})
			check(t, err)

			wantStopped(t, o, a, !c.covers)
			other := a.writing(t, c.shown+"drop\n")
			wantStopped(t, o, other, true)
			if next, err := o.file(t.Context(), other, "Submit", ruling.Stops[0], ""); err != nil || next.State != state.Asked {
				t.Errorf("the other change is not asked for anew: %v, %v", next, err)
			}
		})
	}
}
