// Package presence knows which sessions are at work on every node, and on which
// symbols. It travels by gossip among members and expires: it is advice, never
// a lock.
package presence

import (
	"cmp"
	"container/list"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
)

// Session is what other sessions may know of one. It is never changed in place.
type Session struct {
	Codebase string `json:"codebase"`
	Alias    string `json:"alias"`
	Agent    string `json:"agent,omitempty"`
	Intent   string `json:"intent,omitempty"`
	// Files holds the symbols that it has changed, by path.
	Files map[string][]string `json:"files,omitempty"`
	// Node is where it runs.
	Node string `json:"-"`

	// The rest is for people, and only the session's own node knows it.
	Changeset string `json:"changeset,omitempty"`
	// Resting keeps it out of other agents' sight: it has landed or lapsed, or its folder is gone.
	Resting bool `json:"resting,omitempty"`
	Lapsed  bool `json:"lapsed,omitempty"`
	Deleted bool `json:"deleted,omitempty"`
	// Active is the time of its agent's last call, and Edited that of the last change to a file.
	Active time.Time `json:"active,omitzero"`
	Edited time.Time `json:"edited,omitzero"`
	// Changed counts its changed files. Landed is the latest version of its own that it has taken in.
	Changed   int        `json:"changed,omitempty"`
	Landed    uint64     `json:"landed,omitempty"`
	Verifying bool       `json:"verifying,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	// Refusal is why its edits were turned down, where neither a gate nor a person did that.
	Refusal string `json:"refusal,omitempty"`
}

// Conflict is an open one, with the landed change on its other side. Sessions also store it.
type Conflict struct {
	Path   string `json:"path"`
	Symbol string `json:"symbol"`
	Agent  string `json:"agent,omitempty"`
	Alias  string `json:"alias,omitempty"`
	Intent string `json:"intent,omitempty"`
}

// key tells nodes apart, since a resumed session keeps its alias.
type key struct{ node, codebase, alias string }

type entry struct {
	Session
	// revision orders one node's updates, which gossip may not.
	revision int64
	// gone entries are kept until they expire, to outvote a late update.
	gone  bool
	heard time.Time
	// place is a live entry's in its codebase's list.
	place *list.Element
}

// Table is safe for concurrent use.
type Table struct {
	self    string
	deliver func(feed.Event)
	pending chan struct{}

	mu       sync.Mutex
	entries  map[key]*entry
	working  map[string]*workers // by codebase
	revision int64
	unsent   map[key]bool
	events   []feed.Event
	changes  map[string]uint64 // by codebase
	changed  notify.Signal
}

// workers indexes a codebase's live entries.
type workers struct {
	// Both hold *entry, the most recently changed first.
	all, resting list.List
	byPath       map[string]map[*entry]bool
}

func (w *workers) listOf(e *entry) *list.List {
	if e.Resting {
		return &w.resting
	}
	return &w.all
}

// New returns the table of the node with that id. deliver hears of the events
// that any node broadcasts.
func New(self string, deliver func(feed.Event)) *Table {
	return &Table{
		self:    self,
		deliver: deliver,
		pending: make(chan struct{}, 1),
		entries: map[key]*entry{},
		working: map[string]*workers{},
		unsent:  map[key]bool{},
		changes: map[string]uint64{},
	}
}

// Set shows a local session, or its new state.
func (t *Table) Set(s Session) { t.setLocal(s, false) }

// Remove stops showing a local session.
func (t *Table) Remove(codebase, alias string) {
	t.setLocal(Session{Codebase: codebase, Alias: alias}, true)
}

func (t *Table) setLocal(s Session, gone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	// The clock makes revisions grow across a restart.
	t.revision = max(t.revision+1, now.UnixMicro())
	s.Node = t.self
	t.unsent[t.put(&entry{Session: s, revision: t.revision, gone: gone, heard: now})] = true
	t.wake()
}

// put stores an entry unless a later one is known.
func (t *Table) put(e *entry) key {
	k := key{e.Node, e.Codebase, e.Alias}
	if old := t.entries[k]; old != nil && old.revision >= e.revision {
		if old.revision == e.revision {
			old.heard = e.heard
		}
		return k
	}
	t.noteChange(e.Codebase)
	t.drop(k)
	t.entries[k] = e
	if e.gone {
		return k
	}
	w := t.working[e.Codebase]
	if w == nil {
		w = &workers{byPath: map[string]map[*entry]bool{}}
		t.working[e.Codebase] = w
	}
	e.place = w.listOf(e).PushFront(e)
	if e.Resting {
		return k
	}
	for path := range e.Files {
		if w.byPath[path] == nil {
			w.byPath[path] = map[*entry]bool{}
		}
		w.byPath[path][e] = true
	}
	return k
}

func (t *Table) drop(k key) {
	e := t.entries[k]
	delete(t.entries, k)
	if e == nil || e.gone {
		return
	}
	w := t.working[e.Codebase]
	w.listOf(e).Remove(e.place)
	for path := range e.Files {
		if delete(w.byPath[path], e); len(w.byPath[path]) == 0 {
			delete(w.byPath, path)
		}
	}
}

func (t *Table) noteChange(codebase string) {
	t.changes[codebase]++
	t.changed.Raise()
}

// Changes counts the changes to each codebase's sessions so far. The channel
// closes at the next one.
func (t *Table) Changes() (map[string]uint64, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.changes), t.changed.Next()
}

// Count is the number of sessions at work on a codebase.
func (t *Table) Count(codebase string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.working[codebase]; w != nil {
		return w.all.Len()
	}
	return 0
}

// Recent lists up to limit sessions other than the one with that alias, the
// most recently changed first.
func (t *Table) Recent(codebase, except string, limit int) (sessions []Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.working[codebase]
	if w == nil {
		return nil
	}
	for at := w.all.Front(); at != nil && len(sessions) < limit; at = at.Next() {
		if e := at.Value.(*entry); e.Alias != except {
			sessions = append(sessions, e.Session)
		}
	}
	return sessions
}

// All lists a codebase's sessions, the resting ones last, and otherwise the most recently changed first.
func (t *Table) All(codebase string) (sessions []Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.working[codebase]
	if w == nil {
		return nil
	}
	// A session that was resumed on another node is listed by both for a moment.
	listed := map[string]bool{}
	for _, entries := range []*list.List{&w.all, &w.resting} {
		for at := entries.Front(); at != nil; at = at.Next() {
			if e := at.Value.(*entry); !listed[e.Alias] {
				sessions, listed[e.Alias] = append(sessions, e.Session), true
			}
		}
	}
	return sessions
}

// Touching lists the other sessions that have changed a file, the most recently changed first.
func (t *Table) Touching(codebase, path, except string) (sessions []Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.working[codebase]
	if w == nil {
		return nil
	}
	for _, e := range slices.SortedFunc(maps.Keys(w.byPath[path]), func(a, b *entry) int { return cmp.Compare(b.revision, a.revision) }) {
		if e.Alias != except {
			sessions = append(sessions, e.Session)
		}
	}
	return sessions
}
