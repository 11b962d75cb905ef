package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// maxProblems bounds a report: past it, the answer is the same.
const maxProblems = 100

// Checked is what Check found in one codebase.
type Checked struct {
	Codebase                 string
	Versions, Objects, Files uint64
	Problems                 []string
}

// Check reads back all that is stored for each codebase, past the caches. It checks every object against
// its hash, that every version's commit and files are there, and that the head's files and symbol facts add
// up to the recorded graph digest. Landings may go on meanwhile.
func (s *Store) Check(ctx context.Context) ([]Checked, error) {
	codebases, err := s.Codebases()
	if err != nil {
		return nil, err
	}
	var all []Checked
	for _, codebase := range codebases {
		c := checker{
			Checked: Checked{Codebase: codebase.Name},
			store:   s,
			content: &content{fromDisk{s}, spaceOf(codebase.Name), newCaches()},
		}
		if err := errors.Join(c.objects(ctx), c.versions(ctx, codebase), c.graph(ctx, codebase)); err != nil {
			return nil, err
		}
		all = append(all, c.Checked)
	}
	return all, nil
}

type checker struct {
	Checked
	store   *Store
	content *content
}

func (c *checker) note(format string, args ...any) {
	if len(c.Problems) < maxProblems {
		c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
	}
}

// objects reads the keys a page at a time: reading an object inside a scan would nest two uses of the store.
func (c *checker) objects(ctx context.Context) error {
	const page = 1024
	prefix := c.content.space.tagged(objectTag, "")
	for from := ""; ctx.Err() == nil; {
		var keys []string
		err := c.store.scan(prefix, from, func(key string, _ []byte) (bool, error) {
			keys = append(keys, key)
			return len(keys) < page, nil
		})
		if err != nil || len(keys) == 0 {
			return err
		}
		for _, key := range keys {
			c.Objects++
			hash := gitobj.HashFrom([]byte(key[len(prefix):]))
			if o, err := c.content.parts().read(objectKey(hash), 0); err != nil {
				c.note("object %s %v", hash, err)
			} else if o.Hash() != hash {
				c.note("object %s is damaged: its content has the hash %s", hash, o.Hash())
			}
		}
		from = keys[len(keys)-1] + "\x00"
	}
	return ctx.Err()
}

func (c *checker) versions(ctx context.Context, codebase *record.Codebase) error {
	a := applier{writes: newWrites(c.content.stored), store: &Store{caches: c.content.caches}, space: c.content.space}
	previous := &record.Version{Tree: gitobj.EmptyTreeHash[:]}
	for number := uint64(1); number <= codebase.Version && ctx.Err() == nil; number++ {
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
		} else if codebase.Extractor == syntax.ExtractorVersion {
			if _, err := Facts(head, path, e); err != nil {
				c.note("%v", err)
			}
		}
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
