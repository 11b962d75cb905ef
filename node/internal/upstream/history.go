package upstream

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

var errRewritten = fault.Coded(fault.Precondition, "history_rewritten", "an operator has just rewritten the history, to purge a file: run the command again")

// History is what a work folder needs to get from one version to a later one.
type History struct {
	Commit gitobj.Hash
	// Cuts are the commits in it whose parents the codebase does not have.
	Cuts []gitobj.Hash

	walk *objectWalk
}

// History reads the replicated state, and so does not wait for the mirror. have and want are versions or their commits, or empty for none and for the head.
func (s *Service) History(ctx context.Context, name, have, want string) (History, error) {
	find := func(context.Context, string) (*record.Codebase, error) { return s.config.Store.Codebase(name) }
	if want == "" {
		find = s.Current
	}
	codebase, err := find(ctx, name)
	if err != nil {
		return History{}, err
	}
	wanted, err := s.config.Store.FindVersion(name, cmp.Or(want, state.VersionName(codebase.Version)))
	if err != nil {
		return History{}, err
	}
	h := History{Commit: gitobj.HashFrom(wanted.Commit), walk: newObjectWalk(s.config.Store, codebase)}
	var tip gitobj.Hash
	if have != "" {
		held, err := s.config.Store.FindVersion(name, have)
		if err != nil || have == want {
			return h, err
		}
		tip = gitobj.HashFrom(held.Commit)
		if len(have) == len(tip.String()) && !strings.EqualFold(have, tip.String()) {
			return h, errRewritten
		}
		if held.Number >= wanted.Number {
			return h, nil
		}
	}
	err = h.walk.commits(h.Commit, h.walk.ancestorOf(tip))
	h.Cuts = h.walk.cutsMet
	return h, err
}

// ancestorOf returns a test for whether a commit is in the history of tip, which may be zero. The main line ends
// at the tip; only a pull's second parent makes it read that history.
func (w *objectWalk) ancestorOf(tip gitobj.Hash) func(commit gitobj.Hash, mainLine bool) (bool, error) {
	history := map[gitobj.Hash]bool{}
	unread := []gitobj.Hash{tip}
	return func(commit gitobj.Hash, mainLine bool) (bool, error) {
		if mainLine || tip == (gitobj.Hash{}) {
			return commit == tip, nil
		}
		for ; len(unread) > 0 && !history[commit]; unread = unread[1:] {
			if history[unread[0]] {
				continue
			}
			history[unread[0]] = true
			_, parents, err := w.links(unread[0])
			if err != nil {
				return false, err
			}
			unread = append(unread, parents...)
		}
		return history[commit], nil
	}
}

// WritePack writes a thin pack, or nothing if no object is missing.
func (h History) WritePack(to io.Writer) error {
	if len(h.walk.found) == 0 {
		return nil
	}
	return git.WritePack(to, h.walk.found, h.walk.store.EmptyTree(h.walk.codebase).Object)
}

// Packs are a mirror's. Each is whole and never changes, so a work folder can link to them.
type Packs struct {
	Dir string
	// Commit is one whose history they hold.
	Commit gitobj.Hash
	Cuts   []gitobj.Hash
}

// MirrorPacks brings a codebase's mirror up to the head.
func (s *Service) MirrorPacks(ctx context.Context, name string) (Packs, error) {
	codebase, err := s.config.Store.Codebase(name)
	if err != nil {
		return Packs{}, err
	}
	repo, err := s.mirror(ctx, codebase)
	if err != nil {
		return Packs{}, err
	}
	cuts, err := readCuts(repo.Dir)
	return Packs{filepath.Join(repo.Dir, "objects", "pack"), gitobj.HashFrom(codebase.Commit), cuts}, err
}
