package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/dgraph-io/badger/v4"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// maxProblems bounds a report: past it, the answer is the same.
const maxProblems = 100

// objectOverhead is what one read counts for in a paced check, beyond its bytes.
const objectOverhead = 4 << 10

// Checked is what Check found in one codebase.
type Checked struct {
	Codebase                 string
	Versions, Objects, Files uint64
	Problems                 []string
}

// Check reads back all that is stored for each codebase, past the caches. It checks every object against
// its hash, that every version's commit and files are there, and that the head's files and symbol facts add
// up to the recorded graph digest. Landings may go on meanwhile.
func (s *Store) Check(ctx context.Context, pace badgerdb.Pace) ([]Checked, error) {
	codebases, err := s.Codebases()
	if err != nil {
		return nil, err
	}
	var all []Checked
	for _, codebase := range codebases {
		checked, err := s.checkCodebase(ctx, codebase.Name, pace)
		if fault.KindOf(err) == fault.NotFound {
			continue // it has just been purged
		}
		if err != nil {
			return nil, err
		}
		all = append(all, checked)
	}
	if problem := FirstProblem(all); problem != nil {
		_ = s.report(problem) // a record that is gone fails no read by itself
	}
	return all, nil
}

// checkCodebase starts again after a purge, since it has then read parts of two histories.
func (s *Store) checkCodebase(ctx context.Context, name string, pace badgerdb.Pace) (Checked, error) {
	for {
		purges := s.Purges(name)
		codebase, err := s.Codebase(name)
		if err != nil {
			return Checked{}, err
		}
		c := checker{Checked: Checked{Codebase: name}, store: s, pace: pace, content: &content{fromDisk{s}, spaceOf(name), newCaches()}}
		err = errors.Join(c.objects(ctx), c.versions(ctx, codebase), c.graph(ctx, codebase))
		if err != nil || s.Purges(name) == purges {
			return c.Checked, err
		}
	}
}

// FirstProblem returns the first as damage, or nil.
func FirstProblem(checked []Checked) error {
	for _, c := range checked {
		if len(c.Problems) > 0 {
			return fmt.Errorf("%s %w: %s", c.Codebase, badgerdb.ErrDamaged, c.Problems[0])
		}
	}
	return nil
}

type checker struct {
	Checked
	store   *Store
	content *content
	pace    badgerdb.Pace
}

func (c *checker) note(format string, args ...any) {
	for i, arg := range args {
		if err, ok := arg.(error); ok {
			if damage, ok := errors.AsType[damageError](err); ok {
				args[i] = damage.cause // without the advice for a reader
			}
		}
	}
	if len(c.Problems) < maxProblems {
		c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
	}
}

// objects reads the keys a page at a time: reading an object inside a scan would nest two uses of the store.
func (c *checker) objects(ctx context.Context) error {
	const page = 1024
	prefix := c.content.space.tagged(objectTag, "")
	for from := ""; ctx.Err() == nil; {
		keys, err := c.store.keys(prefix, from, page)
		if err != nil || len(keys) == 0 {
			return err
		}
		for _, key := range keys {
			c.Objects++
			hash := gitobj.HashFrom([]byte(key[len(prefix):]))
			o, err := c.content.Object(hash)
			if err != nil && !c.freed(key) {
				c.note("%v", err)
			}
			if err := c.pace(objectOverhead + len(o.Data)); err != nil {
				return err
			}
		}
		from = keys[len(keys)-1] + "\x00"
	}
	return ctx.Err()
}

// freed reports that a key has gone since it was listed.
func (c *checker) freed(key string) bool {
	value, err := c.content.stored.get(key)
	return value == nil && err == nil
}

// keys reads no value, so a damaged one does not end the list.
func (s *Store) keys(prefix, from string, limit int) (keys []string, err error) {
	gen, err := s.acquire()
	if err != nil {
		return nil, err
	}
	defer gen.users.Done()
	view := gen.view()
	defer view.release()
	it := view.txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer it.Close()
	for it.Seek([]byte(max(prefix, from))); it.Valid() && len(keys) < limit; it.Next() {
		keys = append(keys, string(it.Item().Key()))
	}
	return keys, nil
}

func (c *checker) versions(ctx context.Context, codebase *record.Codebase) error {
	a := applier{writes: newWrites(c.content.stored), store: &Store{caches: c.content.caches}, space: c.content.space}
	previous := &record.Version{Tree: gitobj.EmptyTreeHash[:]}
	for number := uint64(1); number <= codebase.Version && ctx.Err() == nil; number++ {
		if err := c.pace(objectOverhead); err != nil {
			return err
		}
		c.Versions++
		version, err := load[record.Version](c.content.stored, c.content.space.version(number))
		if err == nil && version == nil {
			err = errNoVersion(codebase.Name, number)
		}
		if err != nil {
			c.note("%v", err)
			continue
		}
		if err := c.commit(version); err != nil {
			c.note("%s: %v", VersionName(number), err)
		}
		if _, err := a.changes(previous.Tree, version.Tree); err != nil {
			c.note("%s: %v", VersionName(number), err)
		}
		previous = version
	}
	if ctx.Err() == nil && (!bytes.Equal(previous.Commit, codebase.Commit) || !bytes.Equal(previous.Tree, codebase.Tree)) {
		c.note("the head is not the last version's commit and tree")
	}
	return ctx.Err()
}

func (c *checker) commit(version *record.Version) error {
	hash := gitobj.HashFrom(version.Commit)
	o, err := c.content.Object(hash)
	if err != nil {
		return err
	}
	var encoded plumbing.MemoryObject
	var commit object.Commit
	encoded.SetType(plumbing.ObjectType(o.Type))
	if _, err := encoded.Write(o.Data); err != nil {
		return err
	}
	if err := commit.Decode(&encoded); err != nil {
		return fmt.Errorf("commit %s: %w", hash, err)
	}
	if gitobj.Hash(commit.TreeHash) != gitobj.HashFrom(version.Tree) {
		return fmt.Errorf("commit %s has another tree than its version", hash)
	}
	return nil
}

func (c *checker) graph(ctx context.Context, codebase *record.Codebase) error {
	head := c.content.tree(codebase.Tree)
	t := tally{codebase: &record.Codebase{Extractor: codebase.Extractor}, content: c.content}
	err := head.Walk("", func(path string, e gitobj.Entry) error {
		if err := t.count(path, e, +1); err != nil {
			c.note("%v", err)
		} else if _, err := factsUnder(codebase.Extractor, head, path, e); err != nil {
			c.note("%v", err)
		}
		_ = c.pace(objectOverhead) // it fails only once ctx has ended
		return ctx.Err()
	})
	counted := t.codebase
	c.Files = counted.Files
	switch {
	case ctx.Err() != nil:
	case err != nil:
		c.note("the head's files: %v", err)
	case !bytes.Equal(t.sum(), codebase.GraphDigest):
		c.note("the head's files and symbols give the graph digest %x, but %x is recorded", t.sum(), codebase.GraphDigest)
	case counted.Files != codebase.Files || counted.Symbols != codebase.Symbols || !maps.Equal(counted.Languages, codebase.Languages):
		c.note("the head has %d files and %d symbols, but %d and %d are recorded", counted.Files, counted.Symbols, codebase.Files, codebase.Symbols)
	}
	return ctx.Err()
}
