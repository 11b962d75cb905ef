package workspace

import (
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Limits on one workspace's unmerged work.
const (
	MaxModifiedFiles = 5000
	maxBytes         = 2 << 30
)

// totals are sums over all drafts.
type totals struct {
	modifiedFiles, conflictedFiles int
	// bytes is the length of the blobs that Updates have added.
	bytes int
	// rationaleBytes is the size of the symbol records that have a rationale.
	rationaleBytes int
}

// Update is a finished Edit: what to store, all or none, before Apply.
type Update struct {
	Header Header
	// Drafts replace those at their paths. An empty one deletes.
	Drafts map[string]Draft
	// Added is the content that a draft newly names, and Dropped what none names any longer.
	Added   map[gitobj.Hash][]byte
	Dropped []gitobj.Hash
	// Wrote means that the agent changed something, which its last submission does not carry.
	Wrote bool

	totals
	editedUnder map[string]int      // what the update adds to each count
	uses        map[gitobj.Hash]int // of the blobs that the old and new drafts name
	base        *gitobj.Tree
	staleQuotes []quote
}

// Bytes is what the workspace's will be.
func (u Update) Bytes() int { return u.bytes }

// Finish checks the edit as a whole. It does not change the workspace.
func (e *Edit) Finish() (Update, error) {
	u := e.w.updateFor(e.header, e.drafts, e.blobs)
	if err := e.checkNames(u.editedUnder); err != nil {
		return Update{}, err
	}
	if len(u.Added) > 0 && (u.modifiedFiles > MaxModifiedFiles || u.bytes > maxBytes) {
		return Update{}, fault.New(fault.Limit, "a session holds at most %d changed files and 2 GiB: merge this much, then go on in a new session", MaxModifiedFiles)
	}
	u.base = new(e.base)
	u.Wrote = e.wrote
	u.staleQuotes = e.staleQuotes
	return u, nil
}

// updateFor works out what new drafts add and drop. content has the blobs that they may newly name.
func (w *Workspace) updateFor(h Header, drafts map[string]Draft, content map[gitobj.Hash][]byte) Update {
	u := Update{
		Header:      h,
		Drafts:      drafts,
		Added:       map[gitobj.Hash][]byte{},
		totals:      w.totals,
		editedUnder: map[string]int{},
		uses:        map[gitobj.Hash]int{},
	}
	for path, d := range drafts {
		u.count(path, w.drafts[path], -1)
		u.count(path, d, +1)
	}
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

// count adds a draft to the update's sums, or with a sign of -1 takes it out.
func (u *Update) count(path string, d Draft, sign int) {
	for _, hash := range d.blobs() {
		u.uses[hash] += sign
	}
	if d.Modified() {
		u.modifiedFiles += sign
		u.rationaleBytes += sign * rationaleBytes(path, d)
	}
	if d.Conflict != nil {
		u.conflictedFiles += sign
	}
	if d.Edited != nil && d.Edited.Exists() {
		for folder := range foldersOf(path) {
			u.editedUnder[folder] += sign
		}
	}
}

// Apply puts an update in effect. No other may have been applied since its edit began.
func (w *Workspace) Apply(u Update) {
	w.Header = u.Header
	w.totals = u.totals
	w.base, w.view = u.base, nil
	w.updateModified(u.Drafts)
	for folder, added := range u.editedUnder {
		w.editedUnder[folder] += added
		if w.editedUnder[folder] == 0 {
			delete(w.editedUnder, folder)
		}
	}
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

// updateModified deletes from the back and inserts from the front, so that a
// change of every path shifts nothing.
func (w *Workspace) updateModified(drafts map[string]Draft) {
	paths := slices.Sorted(maps.Keys(drafts))
	for _, path := range slices.Backward(paths) {
		if i, listed := slices.BinarySearch(w.modified, path); listed && !drafts[path].Modified() {
			w.modified = slices.Delete(w.modified, i, i+1)
		}
	}
	for _, path := range paths {
		if i, listed := slices.BinarySearch(w.modified, path); !listed && drafts[path].Modified() {
			w.modified = slices.Insert(w.modified, i, path)
		}
	}
}
