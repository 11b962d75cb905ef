package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// maxPushedBytes bounds the new content that one push makes the node hold in memory.
const maxPushedBytes = 512 << 20

// treeReader reads a quarantine's commits as edits of a stored version, so its cost follows their changes.
type treeReader struct {
	q      *Quarantine
	commit gitobj.Hash
	stored gitobj.Tree
	// unread holds the objects that the codebase may lack, and blobs those that were needed.
	unread map[gitobj.Hash]bool
	blobs  map[gitobj.Hash][]byte
	bytes  int64
}

func (q *Quarantine) newTreeReader(ctx context.Context, tip gitobj.Hash, number uint64) (*treeReader, error) {
	store := q.service.config.Store
	version, err := store.Version(q.codebase.Name, number)
	if err != nil {
		return nil, err
	}
	output, err := q.list(ctx, "", "rev-list", "--objects", "--no-object-names", tip.String(), "^"+q.head().String())
	if err != nil {
		return nil, err
	}
	sent, err := git.ParseHashes(output)
	r := &treeReader{q: q, commit: gitobj.HashFrom(version.Commit), unread: setOf(sent), blobs: map[gitobj.Hash][]byte{}}
	r.stored = store.Tree(q.codebase.Name, gitobj.HashFrom(version.Tree)).Over(func(hash gitobj.Hash) ([]byte, error) { return r.blobs[hash], nil })
	return r, err
}

// join merges the bases as the client's git did when it brought them together. So whatever that merge put back
// of a landed commit, such as a change that was reverted since, is in the base too and does not count as new.
// Where they conflict the later one stands.
func (r *treeReader) join(ctx context.Context, bases []pushedBase) (gitobj.Tree, error) {
	joined, err := r.read(ctx, bases[0].commit)
	if err != nil {
		return joined, err
	}
	for i := 1; i < len(bases); i++ {
		ancestor, err := r.ancestor(ctx, bases[i], bases[:i])
		if err != nil {
			return joined, err
		}
		later, err := r.read(ctx, bases[i].commit)
		if err != nil {
			return joined, err
		}
		result, err := rebase.Trees(ancestor, joined, later, finest)
		if err != nil {
			return joined, err
		}
		joined = result.Tree
	}
	return joined, nil
}

func (r *treeReader) ancestor(ctx context.Context, of pushedBase, others []pushedBase) (gitobj.Tree, error) {
	args := []string{"merge-base", of.commit.String()}
	for _, other := range others {
		args = append(args, other.commit.String())
	}
	commit, err := r.q.repo.Hash(ctx, args...)
	if git.Exited(err, 1) {
		return r.q.service.config.Store.EmptyTree(r.q.codebase.Name), nil
	}
	if err != nil {
		return gitobj.Tree{}, err
	}
	return r.read(ctx, commit)
}

func (r *treeReader) read(ctx context.Context, commit gitobj.Hash) (gitobj.Tree, error) {
	if commit == r.commit {
		return r.stored, nil
	}
	files, err := r.changedFiles(ctx, commit)
	if err != nil {
		return gitobj.Tree{}, err
	}
	if err := r.load(ctx, files); err != nil {
		return gitobj.Tree{}, err
	}
	puts := make([]gitobj.Put, len(files))
	for i, file := range files {
		puts[i] = gitobj.Put{Path: file.Path, Entry: file.Entry}
	}
	return r.stored.With(puts)
}

// changedFiles lists how a commit differs from the stored version. A deleted file has the zero entry.
func (r *treeReader) changedFiles(ctx context.Context, commit gitobj.Hash) ([]git.File, error) {
	output, err := r.q.list(ctx, "", "diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none", r.commit.String(), commit.String())
	if err != nil {
		return nil, err
	}
	var files []git.File
	for pair := range slices.Chunk(git.Split(output, 0), 2) {
		fields := strings.Fields(pair[0]) // both modes, both hashes, and a letter
		if len(pair) != 2 || len(fields) != 5 {
			return nil, fmt.Errorf("git diff-tree printed %.200q", pair)
		}
		entry, err := git.ParseEntry(fields[1], fields[3])
		if err != nil {
			return nil, err
		}
		files = append(files, git.File{Path: pair[1], Entry: entry})
	}
	return files, nil
}

// load checks files, and reads the content that the codebase may lack.
func (r *treeReader) load(ctx context.Context, files []git.File) error {
	sizes := map[gitobj.Hash]int64{}
	for _, file := range files {
		if file.HasBlob() && r.unread[file.Hash] {
			sizes[file.Hash] = 0
		}
	}
	hashes := slices.Collect(maps.Keys(sizes))
	infos, err := r.q.repo.Describe(ctx, hashes)
	if err != nil {
		return err
	}
	for _, info := range infos {
		sizes[info.Hash] = info.Size
		r.bytes += min(info.Size, state.MaxFileSize)
		delete(r.unread, info.Hash)
	}
	for i := range files {
		files[i].Size = sizes[files[i].Hash]
	}
	if err := checkFiles(files); err != nil {
		return err
	}
	if r.bytes > maxPushedBytes {
		return errPushTooLarge
	}
	return r.q.repo.Read(ctx, hashes, func(hash gitobj.Hash, o gitobj.Object) error {
		r.blobs[hash] = o.Data
		return nil
	})
}
