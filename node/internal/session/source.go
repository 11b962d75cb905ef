package session

import (
	"errors"
	"fmt"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// source is what a session's workspace reads from the node.
type source struct{ s *session }

func (src source) Version(number uint64) (gitobj.Tree, error) {
	return src.s.m.Store.VersionTree(src.s.Codebase, number)
}

func (src source) Blob(hash gitobj.Hash) ([]byte, error) {
	s := src.s
	if content, ok := s.m.written.Get(hash); ok {
		return content, nil
	}
	content, err := s.m.Local.Get(string(s.key(blobPrefix, string(hash[:]))))
	if errors.Is(err, badgerdb.ErrDamaged) || content != nil && !(gitobj.Object{Type: gitobj.BlobObject, Data: content}).Matches(hash) {
		cause := fmt.Sprintf("the node's disk has damaged its file content %s", hash)
		s.unreadable.Store(&cause)
		return nil, errDamaged(cause)
	}
	return content, err
}

func (src source) MergeRules(tree gitobj.Tree) rebase.Rules { return src.s.mergeRules(tree) }

func (src source) LastChange(upTo uint64, path string) (*workspace.Landed, error) {
	s := src.s
	version, err := s.m.Store.LastChange(s.Codebase, 0, upTo, path, "")
	if version == nil && err == nil {
		version, err = src.distantChange(upTo, path)
	}
	if version == nil {
		return nil, err
	}
	before, beforeErr := src.fileAt(version.Number-1, path)
	after, afterErr := src.fileAt(version.Number, path)
	return &workspace.Landed{
		Version: version.Number, Before: before, After: after,
		Own: version.Agent == s.Agent, Guarded: oversight.GuardsFileOf(version),
	}, errors.Join(beforeErr, afterErr)
}

// distantChange finds, by halving, a version that gave a file its content too long ago for the store's search.
func (src source) distantChange(upTo uint64, path string) (*record.Version, error) {
	imported, importedErr := src.fileAt(1, path)
	latest, err := src.fileAt(upTo, path)
	if err := errors.Join(importedErr, err); err != nil || imported == latest {
		return nil, err
	}
	for differs := uint64(1); upTo-differs > 1; {
		middle := (differs + upTo) / 2
		entry, err := src.fileAt(middle, path)
		switch {
		case err != nil:
			return nil, err
		case entry == latest:
			upTo = middle
		default:
			differs = middle
		}
	}
	return src.s.m.Store.Version(src.s.Codebase, upTo)
}

func (src source) fileAt(version uint64, path string) (gitobj.Entry, error) {
	tree, err := src.Version(version)
	if err != nil {
		return gitobj.Entry{}, err
	}
	return tree.File(path)
}

func (src source) Normalize(rules gitobj.Files, path string, content []byte, stored gitobj.Entry) ([]byte, error) {
	return src.s.m.Attributes.Normalize(rules, path, content, stored)
}

func (src source) LastAuthor(after, upTo uint64, path, symbol string) (*workspace.Author, error) {
	s := src.s
	version, err := s.m.Store.LastChange(s.Codebase, after, upTo, path, symbol)
	if version == nil {
		return nil, err
	}
	return &workspace.Author{Agent: s.nameOf(version.Agent, version.SessionAlias), Alias: version.SessionAlias, Intent: version.Intent}, nil
}

func (s *session) mergeRules(head gitobj.Tree) rebase.Rules {
	return s.m.Queue.MergeRules(s.Codebase, head)
}
