package state

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	// partsPerEntry and inlineParts are budgets in bytes: for an entry of parts
	// alone, and for parts that ride with the command that uses them.
	partsPerEntry = 448 << 10
	inlineParts   = 192 << 10
	partOverhead  = 16
)

// Upload carries new content into the replicated state, in entries of bounded
// size. Nothing refers to it until a later command does, so an upload that is
// cut short changes no codebase. Its methods are safe for concurrent use.
type Upload struct {
	store    *Store
	log      Log
	codebase string
	epoch    uint64
	// extractors are those under which it stores facts, oldest first.
	extractors func() ([]uint32, error)
	// parsing admits one file for each core: a syntax tree is many times as large as its text.
	parsing chan struct{}

	mu      sync.Mutex
	added   map[partKey]bool
	pending []*record.Part
	size    int
	total   uint64
}

// NewUpload starts an upload to a codebase, which need not exist yet.
func (s *Store) NewUpload(log Log, codebase string) *Upload {
	extractors := sync.OnceValues(func() ([]uint32, error) { return s.extractorsOf(codebase) })
	return &Upload{
		store: s, log: log, codebase: codebase, epoch: s.epoch(codebase), extractors: extractors, added: map[partKey]bool{},
		parsing: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
}

// Extractor is the one that a codebase made of this upload must name.
func (u *Upload) Extractor() (uint32, error) {
	extractors, err := u.extractors()
	if err != nil {
		return 0, err
	}
	return extractors[0], nil
}

// Do commits the command that refers to the upload. If content has been deleted since
// the upload began, that and any Add are refused as stale, and a new upload must be made.
func (u *Upload) Do(ctx context.Context, command *record.Command) error {
	command.Codebase, command.Epoch = u.codebase, u.epoch
	return u.log.Do(ctx, command)
}

// Bytes is the length of the content that was not stored before.
func (u *Upload) Bytes() uint64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.total
}

// AddObject adds a git object unless it is stored. h must be its hash.
func (u *Upload) AddObject(ctx context.Context, h gitobj.Hash, o gitobj.Object) error {
	return u.add(ctx, objectKey(h), "", func() (gitobj.Object, error) { return o, nil })
}

// AddFile adds a file's content and, for an ordinary file, its symbol facts.
// Every file of a version must come through here or AddTree.
func (u *Upload) AddFile(ctx context.Context, path string, e gitobj.Entry, content []byte) error {
	if err := u.AddObject(ctx, e.Hash, gitobj.Object{Type: gitobj.BlobObject, Data: content}); err != nil {
		return err
	}
	return u.addFacts(ctx, gitobj.Change{Path: path, After: e}, func() (*syntax.Facts, error) {
		u.parsing <- struct{}{}
		defer func() { <-u.parsing }()
		return syntax.Extract(path, content), nil
	})
}

// AddTree adds the folders, files and facts that tree has and base lacks. All
// of base must be stored or added already.
func (u *Upload) AddTree(ctx context.Context, base, tree gitobj.Tree) error {
	addObject := func(before, h gitobj.Hash) error {
		return u.add(ctx, objectKey(h), objectKey(before), func() (gitobj.Object, error) { return tree.Object(h) })
	}
	changes, err := base.DiffFolders(tree, addObject)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if !c.After.HasBlob() {
			continue
		}
		if err := addObject(c.Before.Hash, c.After.Hash); err != nil {
			return err
		}
		if err := u.addFacts(ctx, c, func() (*syntax.Facts, error) { return Facts(tree, c.Path, c.After) }); err != nil {
			return err
		}
	}
	return nil
}

func (u *Upload) addFacts(ctx context.Context, c gitobj.Change, extract func() (*syntax.Facts, error)) error {
	if !c.After.Mode.IsRegular() {
		return nil
	}
	extractors, err := u.extractors()
	if err != nil {
		return err
	}
	load := sync.OnceValues(func() (gitobj.Object, error) {
		facts, err := extract()
		return storedFactsOf(facts).object(), err
	})
	for _, extractor := range extractors {
		var before partKey
		if c.Before.Exists() {
			before = factsKey(c.Path, c.Before.Hash, extractor)
		}
		if err := u.add(ctx, factsKey(c.Path, c.After.Hash, extractor), before, load); err != nil {
			return err
		}
	}
	return nil
}

// Finish sends what is left, apart from a tail small enough to ride with the
// caller's command. It must be called after every Add has returned.
func (u *Upload) Finish(ctx context.Context) ([]*record.Part, error) {
	u.mu.Lock()
	parts, size := u.pending, u.size
	u.pending, u.size = nil, 0
	u.mu.Unlock()
	if size <= inlineParts {
		return parts, nil
	}
	return nil, u.send(ctx, parts)
}

// Flush is Finish for a command that carries no parts: it sends everything.
func (u *Upload) Flush(ctx context.Context) error {
	parts, err := u.Finish(ctx)
	if err != nil || len(parts) == 0 {
		return err
	}
	return u.send(ctx, parts)
}

// add sends content, as a delta if what it replaces is stored.
func (u *Upload) add(ctx context.Context, key, replaces partKey, load func() (gitobj.Object, error)) error {
	u.mu.Lock()
	repeated := u.added[key]
	u.added[key] = true
	u.mu.Unlock()
	if repeated {
		return nil
	}
	if stored, err := u.store.get(spaceOf(u.codebase).part(key)); stored != nil || err != nil {
		return err
	}
	if err := u.refusePurged(key); err != nil {
		return err
	}
	o, err := load()
	if err != nil {
		return err
	}
	u.mu.Lock()
	u.total += uint64(len(o.Data))
	u.mu.Unlock()
	part := packDelta(u.store.content(u.codebase).parts(), key, replaces, o, compress)
	if part == nil {
		part, err = u.sendChunks(ctx, pack(key, o, compress))
		if err != nil {
			return err
		}
	}
	if full := u.enqueue(part); full != nil {
		return u.send(ctx, full)
	}
	return nil
}

// refusePurged keeps such content out of the log, where a refusal by Apply would come too late.
func (u *Upload) refusePurged(key partKey) error {
	blob := gitobj.HashFrom([]byte(key[1 : 1+len(gitobj.Hash{})]))
	if purged, err := u.store.WasPurged(u.codebase, blob); !purged {
		return err
	}
	return fault.Coded(fault.Precondition, CodePurged, "this would bring back a file that an operator has purged (the blob %s). "+
		"Remove it from the upstream's history first, as with `git filter-repo`: `git log --all --find-object=%[1]s` finds it there", blob)
}

// sendChunks sends all parts but the last at once, so that a value is never stored before its chunks.
func (u *Upload) sendChunks(ctx context.Context, parts []*record.Part) (last *record.Part, err error) {
	for chunks := range slices.Chunk(parts[:len(parts)-1], partsPerEntry/chunkSize) {
		if err := u.send(ctx, chunks); err != nil {
			return nil, err
		}
	}
	return parts[len(parts)-1], nil
}

// enqueue returns the earlier parts if this one would not fit beside them.
func (u *Upload) enqueue(part *record.Part) (full []*record.Part) {
	size := len(part.Key) + len(part.Data) + partOverhead
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.size+size > partsPerEntry {
		full, u.pending, u.size = u.pending, nil, 0
	}
	u.pending = append(u.pending, part)
	u.size += size
	return full
}

func (u *Upload) send(ctx context.Context, parts []*record.Part) error {
	err := u.Do(ctx, &record.Command{Action: &record.Command_PutParts{PutParts: &record.PutParts{Parts: parts}}})
	if err != nil {
		return fmt.Errorf("replicate content: %w", err)
	}
	return nil
}
