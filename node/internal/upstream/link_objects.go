package upstream

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// linkObjects reads the codebase's objects, those that a link has fetched, and those that a push has made.
// None of the latter two is replicated.
type linkObjects struct {
	stored  gitobj.Tree
	fetched *git.Reader
	folders *gitobj.Folders
	made    map[gitobj.Hash]gitobj.Object
	// unwritten lists what is made, and not yet in the scratch repository.
	unwritten []git.PackEntry
}

func (o *linkObjects) Folders() *gitobj.Folders { return o.folders }

func (o *linkObjects) Object(h gitobj.Hash) (gitobj.Object, error) {
	if object, found := o.made[h]; found {
		return object, nil
	}
	if object, err := o.stored.Object(h); err == nil {
		return object, nil
	}
	return o.fetched.Object(h)
}

func (o *linkObjects) treeOf(commit gitobj.Hash) (gitobj.Tree, error) {
	object, err := o.Object(commit)
	if err != nil {
		return gitobj.Tree{}, err
	}
	tree, _, err := gitobj.Links(object.Data)
	return gitobj.NewTree(o, tree), err
}

func (o *linkObjects) add(h gitobj.Hash, object gitobj.Object) {
	if _, found := o.made[h]; !found {
		o.made[h], o.unwritten = object, append(o.unwritten, git.PackEntry{Hash: h})
	}
}

// keep adds what a merge made on top of the tree before, apart from the files that it took whole from a stored tree.
func (o *linkObjects) keep(before, merged, stored gitobj.Tree) (gitobj.Tree, error) {
	if merged.Hash() == stored.Hash() {
		return stored, nil
	}
	take := func(h gitobj.Hash) error {
		object, err := merged.Object(h)
		if err == nil {
			o.add(h, object)
		}
		return err
	}
	changes, err := before.DiffFolders(merged, func(_, folder gitobj.Hash) error { return take(folder) })
	if err != nil {
		return merged, err
	}
	for _, change := range changes {
		whole, err := stored.File(change.Path)
		if err == nil && change.After.HasBlob() && change.After.Hash != whole.Hash {
			err = take(change.After.Hash)
		}
		if err != nil {
			return merged, err
		}
	}
	return gitobj.NewTree(o, merged.Hash()), nil
}

func (o *linkObjects) write(ctx context.Context, repo git.Repo) error {
	entries := o.unwritten
	if o.unwritten = nil; len(entries) == 0 {
		return nil
	}
	return repo.AddPack(ctx, entries, o.Object)
}
