package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// MaxFileSize is the largest file that a codebase holds.
const MaxFileSize = 50 << 20

// content reads one codebase's objects and facts. It is the reader of every stored tree.
type content struct {
	stored getter
	space  space
	caches *caches
}

func (s *Store) content(codebase string) *content { return &content{s, spaceOf(codebase), s.caches} }

// Tree returns a stored tree of a codebase.
func (s *Store) Tree(codebase string, h gitobj.Hash) gitobj.Tree {
	return gitobj.NewTree(s.content(codebase), h)
}

// EmptyTree is where a codebase's first tree is built from.
func (s *Store) EmptyTree(codebase string) gitobj.Tree { return s.Tree(codebase, gitobj.EmptyTreeHash) }

func (c *content) tree(hash []byte) gitobj.Tree { return gitobj.NewTree(c, gitobj.HashFrom(hash)) }

func (c *content) Folders() *gitobj.Folders { return c.caches.trees }

func (c *content) Object(h gitobj.Hash) (gitobj.Object, error) {
	o, err := c.parts().read(objectKey(h), 0)
	if errors.Is(err, errMissing) {
		err = fmt.Errorf("object %s %w", h, err)
	}
	if err != nil {
		return gitobj.Object{}, err
	}
	// The cache shares the data, so an append must copy it.
	return gitobj.Object{Type: o.Type, Data: slices.Clip(o.Data)}, nil
}

func (c *content) parts() partReader { return partReader{c.stored, c.space, c.caches.objects} }

// EntryFrom reads an entry out of a record.
func EntryFrom(r *record.Entry) gitobj.Entry {
	return gitobj.Entry{Mode: gitobj.Mode(r.GetMode()), Hash: gitobj.HashFrom(r.GetHash())}
}

// EntryRecord is the reverse of EntryFrom.
func EntryRecord(e gitobj.Entry) *record.Entry {
	if !e.Exists() {
		return nil
	}
	return &record.Entry{Mode: uint32(e.Mode), Hash: e.Hash[:]}
}

// EditRecords is the stored form of changes, cut to a size that leaves room in
// a Raft entry.
func EditRecords(changes []gitobj.Change) []*record.Edit {
	const budget, fixedSize = 32 << 10, 64
	var edits []*record.Edit
	size := 0
	for _, c := range changes {
		size += len(c.Path) + fixedSize
		if size > budget {
			break
		}
		edits = append(edits, &record.Edit{Path: []byte(c.Path), Before: EntryRecord(c.Before), After: EntryRecord(c.After)})
	}
	return edits
}
