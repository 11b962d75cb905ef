package state

import (
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// rewriter stores commits and trees that lack a purge's paths. It runs in Apply, so what it stores must be the same
// to the byte in every build: a test pins that.
type rewriter struct {
	to      *applier
	content *content
	paths   []string
	found   map[string]bool
	// commits maps each that has been visited to what it has become.
	commits map[gitobj.Hash]rewritten
	cuts    map[gitobj.Hash]bool
	// blobs holds the content that was at the paths. removed walks the folders there, each once.
	blobs   map[gitobj.Hash]bool
	removed *marker
}

type rewritten struct{ commit, tree gitobj.Hash }

func newRewriter(to *applier, stored *content, purge *record.Purge, found map[string]bool) *rewriter {
	r := &rewriter{to: to, content: stored, found: found, commits: map[gitobj.Hash]rewritten{}, blobs: map[gitobj.Hash]bool{}}
	r.removed = &marker{content: stored, live: map[gitobj.Hash]bool{}, metBlob: func(_ string, blob gitobj.Hash) { r.blobs[blob] = true }}
	for _, path := range purge.Paths {
		r.paths = append(r.paths, string(path))
	}
	return r
}

// history rewrites a commit and its ancestors, parents first.
func (r *rewriter) history(tip gitobj.Hash) (rewritten, error) {
	for waiting := []gitobj.Hash{tip}; len(waiting) > 0; {
		commit := waiting[len(waiting)-1]
		first, err := r.commit(commit)
		if err != nil {
			return rewritten{}, err
		}
		if waiting = append(waiting, first...); len(first) == 0 {
			waiting = waiting[:len(waiting)-1]
		}
	}
	return r.commits[tip], nil
}

// commit rewrites one, or returns the parents that must come first.
func (r *rewriter) commit(h gitobj.Hash) (first []gitobj.Hash, err error) {
	if _, done := r.commits[h]; done {
		return nil, nil
	}
	o, err := r.content.Object(h)
	if err != nil {
		return nil, err
	}
	oldTree, oldParents, err := gitobj.Links(o.Data)
	if err != nil {
		return nil, err
	}
	if r.cuts[h] {
		// If this commit changes, so must the upstream's before it. It could never be pushed with their old hashes.
		oldParents = nil
	}
	before := gitobj.EmptyTreeHash
	var parents []gitobj.Hash
	for i, old := range oldParents {
		parent, done := r.commits[old]
		if !done {
			first = append(first, old)
		}
		if parents = append(parents, parent.commit); i == 0 {
			before = parent.tree
		}
	}
	if len(first) > 0 {
		return first, nil
	}
	tree, err := r.tree(oldTree, before)
	if err != nil {
		return nil, err
	}
	if tree == oldTree && slices.Equal(parents, oldParents) {
		r.commits[h] = rewritten{h, tree}
		return nil, nil
	}
	o = gitobj.Relink(o.Data, tree, parents)
	r.commits[h] = rewritten{o.Hash(), tree}
	return nil, r.store(r.commits[h].commit, "", func() (gitobj.Object, error) { return o, nil })
}

// tree returns a tree without the paths. before is a tree of the new history that is much like it.
func (r *rewriter) tree(h, before gitobj.Hash) (gitobj.Hash, error) {
	old := gitobj.NewTree(r.content, h)
	var present []string
	for _, path := range r.paths {
		entry, err := old.Entry(path)
		if err == nil && entry.Mode == gitobj.ModeDir {
			err = r.removed.folder("", entry.Hash)
		}
		if err != nil {
			return h, err
		}
		if entry.HasBlob() {
			r.blobs[entry.Hash] = true
		}
		if entry.Exists() {
			r.found[path] = true
			present = append(present, path)
		}
	}
	tree, err := old.Without(present)
	if err != nil || len(present) == 0 {
		return h, err
	}
	addFolder := func(replaces, folder gitobj.Hash) error {
		return r.store(folder, objectKey(replaces), func() (gitobj.Object, error) { return tree.Object(folder) })
	}
	_, err = gitobj.NewTree(r.content, before).DiffFolders(tree, addFolder)
	return tree.Hash(), err
}

func (r *rewriter) store(h gitobj.Hash, replaces partKey, load func() (gitobj.Object, error)) error {
	key := objectKey(h)
	if err := r.to.requirePart(key); !errors.Is(err, errMissing) {
		return err
	}
	o, err := load()
	if err != nil {
		return err
	}
	// Damage must stop this node, and not lead it to another encoding than the rest.
	if replaces != "" {
		if _, err := r.content.parts().read(replaces, 0); err != nil && !errors.Is(err, errMissing) {
			return err
		}
	}
	parts := []*record.Part{packDelta(r.content.parts(), key, replaces, o, uncompressed)}
	if parts[0] == nil {
		parts = pack(key, o, uncompressed)
	}
	return r.to.putParts(parts)
}
