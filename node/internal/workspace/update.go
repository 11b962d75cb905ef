package workspace

import (
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// Limits on one workspace's unmerged work.
const (
	MaxModifiedFiles = 5000
	maxBytes         = 2 << 30
)

// Update is a finished Edit: what to store, all or none, before Apply.
type Update struct {
	Header Header
	// Drafts replace those at their paths. An empty one deletes.
	Drafts map[string]Draft
	// Added is the content that a draft newly names, and Dropped what none names any longer.
	Added   map[state.Hash][]byte
	Dropped []state.Hash
	// Wrote means that the agent changed something, which its last submission does not carry.
	Wrote bool

	modified    []string
	uses        map[state.Hash]int // of the blobs that the old and new drafts name
	bytes       int
	base, view  *state.Tree
	staleQuotes []quote
}

// Finish checks the edit as a whole. It does not change the workspace.
func (e *Edit) Finish() (Update, error) {
	u := e.w.updateFor(e.header, e.drafts, e.blobs)
	view, err := overlay(e.base, u.modified, e.draft)
	if clash, ok := errors.AsType[*state.PathClashError](err); ok {
		return Update{}, fault.New(fault.Invalid, "%v", clash)
	}
	if err != nil {
		return Update{}, err
	}
	if len(u.Added) > 0 && (len(u.modified) > MaxModifiedFiles || u.bytes > maxBytes) {
		return Update{}, fault.New(fault.Limit, "a session holds at most %d changed files and 2 GiB: merge this much, then go on in a new session", MaxModifiedFiles)
	}
	u.base, u.view = new(e.base), &view
	u.Wrote = e.wrote
	u.staleQuotes = e.staleQuotes
	return u, nil
}

// updateFor works out what new drafts add and drop. content has the blobs that they may newly name.
func (w *Workspace) updateFor(h Header, drafts map[string]Draft, content map[state.Hash][]byte) Update {
	u := Update{Header: h, Drafts: drafts, Added: map[state.Hash][]byte{}, uses: map[state.Hash]int{}, bytes: w.bytes}
	u.modified = slices.DeleteFunc(slices.Clone(w.modified), func(path string) bool {
		_, replaced := drafts[path]
		return replaced
	})
	for path, d := range drafts {
		if d.Modified() {
			u.modified = append(u.modified, path)
		}
		for _, hash := range w.drafts[path].blobs() {
			u.uses[hash]--
		}
		for _, hash := range d.blobs() {
			u.uses[hash]++
		}
	}
	slices.Sort(u.modified)
	for hash := range u.uses {
		u.uses[hash] += w.uses[hash]
		size, held := w.sizes[hash]
		blob, given := content[hash]
		switch needed := u.uses[hash] > 0; {
		case held && !needed:
			u.Dropped = append(u.Dropped, hash)
			u.bytes -= size
		case needed && !held && given:
			u.Added[hash] = blob
			u.bytes += len(blob)
		}
	}
	return u
}

// Apply puts an update in effect. No other may have been applied since its edit began.
func (w *Workspace) Apply(u Update) {
	w.Header = u.Header
	w.modified = slices.Clip(u.modified)
	w.bytes = u.bytes
	w.base, w.view = u.base, u.view
	for path, d := range u.Drafts {
		if d.Empty() {
			delete(w.drafts, path)
		} else {
			w.drafts[path] = d
		}
	}
	for hash, count := range u.uses {
		if count == 0 {
			delete(w.uses, hash)
		} else {
			w.uses[hash] = count
		}
	}
	for hash, content := range u.Added {
		w.sizes[hash] = len(content)
	}
	for _, hash := range u.Dropped {
		delete(w.sizes, hash)
	}
	for _, q := range u.staleQuotes {
		if q.symbol == "" {
			delete(w.quoted, q.path)
		} else {
			delete(w.quoted[q.path], q.symbol)
		}
	}
}
