package ledger

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

func head(version int) Head { return Head{version, fmt.Sprint("commit ", version)} }

func landed(name string, slot int, saw string, version int) Landed {
	return Landed{Change{name, slot, saw}, name, head(version)}
}

func call(from, to int64, outcome Outcome) porcupine.Operation {
	return porcupine.Operation{Call: from, Return: to, Output: outcome}
}

type calls = []porcupine.Operation

func TestModelTellsGoodHistoriesFromBad(t *testing.T) {
	a, b := landed("a", 0, "", 2), landed("b", NoSlot, "", 3)
	rival := Change{"c", 0, ""}
	for _, c := range []struct {
		name  string
		good  bool
		calls calls
	}{
		{"overlapping merges land in either order", true, calls{call(0, 5, b), call(1, 9, a), call(10, 11, Read{head(3)})}},
		{"a read during a merge sees either side", true, calls{call(1, 2, Read{head(1)}), call(3, 4, Read{head(2)}), call(0, 9, a)}},
		{"the loser of a race conflicts", true, calls{call(0, 2, Conflicted{rival}), call(1, 3, a)}},
		{"a slot is swapped twice", true, calls{call(0, 1, a), call(2, 3, landed("c", 0, "a", 3)), call(4, 5, Repeated{a.As, a.As})}},
		{"a later merge gets an earlier version", false, calls{call(0, 1, b), call(2, 3, a)}},
		{"two merges get one version", false, calls{call(0, 3, a), call(1, 4, landed("b", NoSlot, "", 2))}},
		{"a version belongs to nobody", false, calls{call(0, 1, b)}},
		{"a read misses an acknowledged merge", false, calls{call(0, 1, a), call(2, 3, Read{head(1)})}},
		{"reads go backwards", false, calls{call(1, 2, Read{head(2)}), call(3, 4, Read{head(1)}), call(0, 9, a)}},
		{"a read shows another commit", false, calls{call(0, 1, a), call(2, 3, Read{Head{2, "a fork"}})}},
		{"both sides of a conflict land", false, calls{call(0, 3, a), call(1, 4, Landed{rival, "c", head(3)})}},
		{"a conflict comes before its cause", false, calls{call(0, 1, Conflicted{rival}), call(2, 3, a)}},
		{"a repeat lands again", false, calls{call(0, 1, a), call(2, 3, Repeated{a.As, head(3)})}},
	} {
		l := &Ledger{first: head(1), calls: c.calls}
		if err := l.Linearizable(); (err == nil) != c.good {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestCommitsMustBeTheAcknowledgedMerges(t *testing.T) {
	a := Commit{"commit 2", "a", []string{"a"}, Slots{"a"}}
	b := Commit{"commit 3", "b", []string{"b"}, Slots{"a"}}
	for _, c := range []struct {
		complaint string
		commits   []Commit
		view      View
	}{
		{"<nil>", []Commit{a, b}, View{2, Slots{"a"}}},
		{"is lost", []Commit{a}, View{Version: 1}},
		{"landed twice", []Commit{a, b, {"commit 4", "a", nil, Slots{"a"}}}, View{Version: 1}},
		{"was not told", []Commit{a, b, {"commit 4", "c", []string{"c"}, Slots{"a"}}}, View{Version: 1}},
		{"was acknowledged as", []Commit{b, a}, View{Version: 1}},
		{"should add b", []Commit{a, {"commit 3", "b", nil, Slots{"a"}}}, View{Version: 1}},
		{"should add b", []Commit{a, {"commit 3", "b", []string{"b"}, Slots{}}}, View{Version: 1}},
		{"a session showed", []Commit{a, b}, View{Version: 2}},
		{"a session showed", []Commit{a, b}, View{Version: 4}},
	} {
		l := &Ledger{first: head(1), views: []View{c.view}, calls: calls{call(0, 1, landed("a", 0, "", 2)), call(2, 3, landed("b", NoSlot, "", 3))}}
		if err := l.ExactlyOnce(c.commits); !strings.Contains(fmt.Sprint(err), c.complaint) {
			t.Errorf("got %v, want %q", err, c.complaint)
		}
	}
}

func TestPurgeChangesOnlyTheCommitsOfItsVersions(t *testing.T) {
	l := New(head(1))
	l.calls = calls{call(0, 1, landed("a", NoSlot, "", 2)), call(2, 3, landed("b", NoSlot, "", 3)), call(4, 5, Read{Head{3, "anew"}})}
	l.Rewritten(3, 3)
	judge := func(second, third Commit) error {
		return errors.Join(l.Linearizable(), l.ExactlyOnce([]Commit{second, third}))
	}
	a, b := Commit{"commit 2", "a", []string{"a"}, Slots{}}, Commit{"anew", "b", []string{"b"}, Slots{}}
	if err := judge(a, b); err != nil {
		t.Error(err)
	}
	if judge(Commit{"anew", "a", a.Added, Slots{}}, b) == nil || judge(a, Commit{"anew", "b", nil, Slots{}}) == nil {
		t.Error("an earlier commit or another file may change too")
	}
}
