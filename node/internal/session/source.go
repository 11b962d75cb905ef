package session

import (
	"errors"
	"fmt"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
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

// BeforeOthers stops at the agent's own last change, since it knew the file then.
func (src source) BeforeOthers(upTo uint64, path string) (earlier []workspace.Earlier, err error) {
	const changesBack = 8
	s := src.s
	for range changesBack {
		version, err := s.m.Store.LastChange(s.Codebase, 0, upTo, path, "")
		if version == nil || version.Agent == s.Agent {
			return earlier, err
		}
		upTo = version.Number - 1
		tree, err := src.Version(upTo)
		if err != nil {
			return nil, err
		}
		entry, err := tree.File(path)
		if err != nil || !entry.Mode.IsRegular() {
			return earlier, err
		}
		earlier = append(earlier, workspace.Earlier{Entry: entry, Guarded: oversight.GuardsFileOf(version)})
	}
	return earlier, nil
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
