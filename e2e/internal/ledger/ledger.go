// Package ledger records what agents were told during the fault test, and judges it.
//
// The model is one head that every merge moves on by one version. A change may also swap the mark in one
// of a few slots, and conflicts exactly if that slot no longer holds the mark that its agent read.
package ledger

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// Slots holds, for each contended function, the name of the change that last wrote it.
type Slots [3]string

// NoSlot is the slot of a change that only adds its own file.
const NoSlot = -1

// Change adds a file of its own name, and writes that name to a slot in which it has seen Saw.
type Change struct {
	Name string
	Slot int
	Saw  string
}

// Head is a version and its commit.
type Head struct {
	Version int
	Commit  string
}

// Outcome is what a caller was told: a Landed, a Conflicted, a Repeated or a Read.
type Outcome interface {
	// step says whether the model allows the outcome now, and what it leaves.
	step(now model) (bool, model)
}

type model struct {
	head  Head
	slots Slots
}

// Landed is a change's first successful Merge, however many calls that took. Changeset is its id.
type Landed struct {
	Change    Change
	Changeset string
	As        Head
}

func (o Landed) step(now model) (bool, model) {
	next := model{o.As, now.slots}
	if o.Change.Slot != NoSlot {
		next.slots[o.Change.Slot] = o.Change.Name
	}
	return o.As.Version == now.head.Version+1 && !o.Change.conflicts(now), next
}

func (c Change) conflicts(now model) bool { return c.Slot != NoSlot && now.slots[c.Slot] != c.Saw }

// Conflicted is a conflict at Submit or Merge.
type Conflicted struct{ Change Change }

func (o Conflicted) step(now model) (bool, model) { return o.Change.conflicts(now), now }

// Repeated is a Merge of what has landed already.
type Repeated struct{ First, Again Head }

func (o Repeated) step(now model) (bool, model) { return o.Again == o.First, now }

// Read is the head of a node that had just caught up.
type Read struct{ Head Head }

func (o Read) step(now model) (bool, model) { return o.Head == now.head, now }

// View is what a new session showed. It may be old, but must be what its version held.
type View struct {
	Version int
	Slots   Slots
}

// Commit is one that git shows after the first.
type Commit struct {
	Hash, Changeset string
	// Added is the names of the changes whose files it adds, and Slots what it leaves in those.
	Added []string
	Slots Slots
}

// Ledger is safe for concurrent use until it is judged.
type Ledger struct {
	first Head
	began time.Time

	mu    sync.Mutex
	calls []porcupine.Operation
	views []View
	// rewritten has the versions that a purge has given another commit.
	rewritten map[int]bool
}

// New starts a ledger at the imported version, whose slots are empty.
func New(first Head) *Ledger {
	return &Ledger{first: first, began: time.Now(), rewritten: map[int]bool{}}
}

// Record notes the outcome of a call that has just returned.
func (l *Ledger) Record(called time.Time, outcome Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, porcupine.Operation{Call: int64(called.Sub(l.began)), Return: int64(time.Since(l.began)), Output: outcome})
}

// Saw notes a view.
func (l *Ledger) Saw(view View) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.views = append(l.views, view)
}

// Rewritten notes a purge, after which those versions have other commits. All else about them is still judged.
func (l *Ledger) Rewritten(first, last int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for version := first; version <= last; version++ {
		l.rewritten[version] = true
	}
}

// lasting leaves out a commit that callers may have been told differently.
func (l *Ledger) lasting(h Head) Head {
	if l.rewritten[h.Version] {
		h.Commit = ""
	}
	return h
}

func (l *Ledger) outcomeOf(output any) Outcome {
	switch o := output.(type) {
	case Landed:
		o.As = l.lasting(o.As)
		return o
	case Repeated:
		return Repeated{l.lasting(o.First), l.lasting(o.Again)}
	case Read:
		return Read{l.lasting(o.Head)}
	}
	return output.(Outcome)
}

// Linearizable checks that each call can have taken effect at one moment between its start and its return.
func (l *Ledger) Linearizable() error {
	result, info := porcupine.CheckOperationsVerbose(porcupine.Model{
		Init: func() any { return model{head: l.first} },
		Step: func(now, _, outcome any) (bool, any) { return l.outcomeOf(outcome).step(now.(model)) },
	}, l.calls, 0)
	if result == porcupine.Ok {
		return nil
	}
	explained := map[int]bool{}
	for _, order := range info.PartialLinearizations()[0] {
		for _, call := range order {
			explained[call] = true
		}
	}
	for i, call := range l.calls { // in the order of their return
		if !explained[i] {
			return fmt.Errorf("the history is not linearizable: nothing explains %T%+v, from %v to %v",
				call.Output, call.Output, time.Duration(call.Call), time.Duration(call.Return))
		}
	}
	return errors.New("the history is not linearizable")
}

// ExactlyOnce checks that the commits, oldest first, are the acknowledged merges and nothing else,
// with the content that their agents wrote, and that every view was of one of them.
func (l *Ledger) ExactlyOnce(commits []Commit) error {
	landed := map[string]Landed{}
	for _, call := range l.calls {
		if o, ok := l.outcomeOf(call.Output).(Landed); ok {
			landed[o.Changeset] = o
		}
	}
	seen := map[string]bool{}
	now := model{head: l.first}
	held := map[int]Slots{now.head.Version: now.slots}
	for _, commit := range commits {
		o, acknowledged := landed[commit.Changeset]
		at := l.lasting(Head{now.head.Version + 1, commit.Hash})
		_, now = o.step(now)
		switch {
		case seen[commit.Changeset]:
			return fmt.Errorf("changeset %s landed twice, again as %v", commit.Changeset, at)
		case !acknowledged:
			return fmt.Errorf("changeset %s landed as %v, and its agent was not told so", commit.Changeset, at)
		case o.As != at:
			return fmt.Errorf("changeset %s was acknowledged as %v, and is %v", commit.Changeset, o.As, at)
		case !slices.Equal(commit.Added, []string{o.Change.Name}) || commit.Slots != now.slots:
			return fmt.Errorf("%v holds %+v, and should add %s and leave %q", at, commit, o.Change.Name, now.slots)
		}
		seen[commit.Changeset], held[at.Version] = true, now.slots
	}
	for changeset, o := range landed {
		if !seen[changeset] {
			return fmt.Errorf("changeset %s was acknowledged as %v, and is lost", changeset, o.As)
		}
	}
	for _, view := range l.views {
		if slots, ok := held[view.Version]; !ok || slots != view.Slots {
			return fmt.Errorf("a session showed %+v, and that version holds %q", view, slots)
		}
	}
	return nil
}
