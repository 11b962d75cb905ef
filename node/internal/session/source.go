package session

import (
	"errors"
	"fmt"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
	"github.com/agentmesh/agentmesh/semantic/merge"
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

func (source) MergeOptions(tree gitobj.Tree) merge.Options { return mergeOptions(tree) }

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

// mergeOptions takes the cautious default under a broken policy. Verify and
// Merge report that, and meanwhile no write should be lost to it.
func mergeOptions(tree gitobj.Tree) merge.Options {
	rules, err := landing.LoadPolicy(tree)
	return merge.Options{WithinSymbols: err == nil && rules.MergeSameSymbol}
}
