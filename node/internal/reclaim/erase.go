package reclaim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/survey"
)

// erasedFile holds, for each codebase's name, how many of its purges this node has taken off its disk.
const erasedFile = "PURGED"

// contactTimeout is how long a member may take to show that it is running.
const contactTimeout = 3 * time.Second

// Erased is what one member has done.
type Erased struct {
	NodeID string `json:"-"`
	// Before and After are the bytes in its data folder.
	Before, After int64
	// Away says that it did not answer. Failure is why one that did could not finish.
	Away    bool `json:"-"`
	Failure string
}

type eraseRequest struct {
	// Index is how far the member must have applied the log.
	Index uint64
	// Garbage asks for more than the purges.
	Garbage bool
}

func (s *Service) eraseEverywhere(ctx context.Context, garbage bool) (nodes []Erased, err error) {
	request, err := json.Marshal(eraseRequest{s.Store.AppliedIndex(), garbage})
	if err != nil {
		return nil, err
	}
	answers, err := survey.Members[Erased](s.Store, func(nodeID string) ([]byte, error) {
		// The work itself may take minutes, so it cannot show that a member hangs.
		if _, err := s.askPurges(ctx, nodeID); err != nil {
			return nil, err
		}
		return s.Raft.Call(ctx, nodeID, methodErase, request)
	})
	for _, a := range answers {
		a.Value.NodeID, a.Value.Away = a.NodeID, a.Err != nil
		nodes = append(nodes, a.Value)
	}
	return nodes, errors.Join(err, ctx.Err())
}

func (s *Service) askPurges(ctx context.Context, nodeID string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	return s.Raft.Call(ctx, nodeID, methodPurges, []byte("{}"))
}

func (s *Service) erase(ctx context.Context, request eraseRequest) (Erased, error) {
	done := Erased{Before: s.used()}
	err := s.Raft.AwaitApplied(ctx, request.Index)
	if err == nil {
		err = s.erasePurged(ctx)
	}
	if request.Garbage {
		// This may make the room that was lacking.
		if garbageErr := s.eraseGarbage(ctx); garbageErr != nil || err == nil {
			err = garbageErr
		} else if s.Store.AppliedIndex() >= request.Index {
			err = s.erasePurged(ctx)
		}
	}
	if err != nil {
		done.Failure = err.Error()
	}
	done.After = s.used()
	return done, ctx.Err()
}

// used leaves out the reserve, which counts as free.
func (s *Service) used() int64 { return badgerdb.AllocatedBelow(s.Dir) - s.Floor.Reserved() }

func (s *Service) eraseGarbage(ctx context.Context) error {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	return errors.Join(s.eachCodebase(s.Caches.FreeCaches), s.rewriteStores(ctx))
}

// rewriteStores goes round again if the disk is short, since each store that shrinks makes room for the next.
func (s *Service) rewriteStores(ctx context.Context) (err error) {
	for left := []func(context.Context) error{s.Store.Compact, s.Raft.EraseLog, s.Local.Expunge}; len(left) > 0; {
		var failed []func(context.Context) error
		err = nil
		for _, rewrite := range left {
			if failure := s.Floor.WithRoom(func() error { return rewrite(ctx) }); failure != nil {
				failed, err = append(failed, rewrite), cmp.Or(err, failure)
			}
		}
		if len(failed) == len(left) {
			break
		}
		left = failed
	}
	return err
}

// erasePurged takes off the disk what any purge has removed, unless it has already. It can be cut short and repeated.
func (s *Service) erasePurged(ctx context.Context) error {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	purges, err := s.Store.PurgedCodebases()
	erased := s.erased()
	if err != nil || len(purges) == 0 || maps.Equal(purges, erased) {
		return err
	}
	for codebase, count := range purges {
		err = errors.Join(err, s.forget(ctx, codebase, max(erased[codebase], s.forgotten[codebase]), count))
	}
	if err := errors.Join(err, s.Local.RemoveSetAside(), s.rewriteStores(ctx)); err != nil {
		return err
	}
	text, err := json.Marshal(purges)
	if err != nil {
		return err
	}
	s.Logger.Info("erased what was purged")
	return atomicfile.Write(filepath.Join(s.Dir, erasedFile), text, 0o600)
}

// forget is not repeated while only the stores fail, since it ends the runs of the gates.
func (s *Service) forget(ctx context.Context, codebase string, from, to int) error {
	erasures, err := s.Store.Erasures(codebase)
	if err != nil || from >= to {
		return err
	}
	if err := s.Forget(ctx, codebase, erasures.Purges[from:to]); err != nil {
		return err
	}
	s.forgotten[codebase] = to
	return nil
}

// erased gives nothing for a file that cannot be read, which only repeats the work.
func (s *Service) erased() (counts map[string]int) {
	text, err := os.ReadFile(filepath.Join(s.Dir, erasedFile))
	if err == nil {
		err = json.Unmarshal(text, &counts)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Logger.Warn("cannot read which purges have been erased, so all are erased again", "error", err)
		return nil
	}
	return counts
}

// KeepErasing follows each purge until ctx ends.
func (s *Service) KeepErasing(ctx context.Context) {
	var followed uint64
	for retry := time.Second; ctx.Err() == nil; {
		changed := s.Store.Changed()
		purges, err := s.Store.AllPurges()
		if err == nil && purges != followed {
			err = s.erasePurged(ctx)
		}
		if err == nil {
			followed, retry = purges, time.Second
			notify.Wait(ctx, time.Hour, changed)
			continue
		}
		if ctx.Err() == nil {
			s.Logger.Error("purged content is still on this node's disk, and the node keeps trying", "error", err)
		}
		notify.Sleep(ctx, retry)
		retry = min(2*retry, 5*time.Minute)
	}
}

// BeforeServing catches up with any purge that a member which is running has applied, and erases it.
func (s *Service) BeforeServing(ctx context.Context) error {
	answers, err := survey.Members[uint64](s.Store, func(nodeID string) ([]byte, error) { return s.askPurges(ctx, nodeID) })
	if err != nil {
		return err
	}
	var known uint64
	for _, a := range answers {
		known = max(known, a.Value)
	}
	if err := s.awaitPurges(ctx, known); err != nil {
		return fmt.Errorf("catch up with a purge: %w", err)
	}
	// Nothing purged is served from here on, so a failure must not keep the node down: KeepErasing tells of it.
	_ = s.erasePurged(ctx)
	return nil
}

func (s *Service) awaitPurges(ctx context.Context, count uint64) error {
	for warn := time.Now().Add(5 * time.Second); ; {
		changed := s.Store.Changed()
		if applied, err := s.Store.AllPurges(); err != nil || applied >= count {
			return err
		}
		if time.Now().After(warn) {
			warn = time.Now().Add(time.Minute)
			s.Logger.Warn("this node has missed a purge, and serves once it has caught up: that needs a leader")
		}
		select {
		case err := <-s.Raft.Failed():
			return err
		default:
		}
		if !notify.Wait(ctx, time.Second, changed) {
			return ctx.Err()
		}
	}
}
