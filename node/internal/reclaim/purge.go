package reclaim

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// maxPathBytes bounds all paths of one purge together. They go into its audit entry.
const maxPathBytes = 64 << 10

// Request is for some paths, or else for a whole codebase.
type Request struct {
	Codebase, Identity string
	Paths              []string
	Whole              bool
}

// Purged is the outcome of Purge.
type Purged struct {
	*record.Purge
	// Codebase is as it was before.
	Codebase *record.Codebase
	Nodes    []Erased
}

// Purge rewrites a codebase's history, and returns once the members that are running have erased the old one.
func (s *Service) Purge(ctx context.Context, request Request) (purged Purged, err error) {
	purge, err := request.record()
	if err != nil {
		return purged, err
	}
	if err := s.requireVersion(); err != nil {
		return purged, err
	}
	if err := s.awaitLeader(ctx); err != nil {
		return purged, fault.New(fault.Unavailable, "nothing was purged: %v. Start a majority of the voters, and purge again", err)
	}
	find := s.Store.FindCodebase
	if request.Whole {
		find = s.Store.Codebase // a near match will not do
	}
	if purged.Codebase, err = find(request.Codebase); err != nil {
		return purged, err
	}
	name := purged.Codebase.Name
	err = state.Log(s.Raft.Propose).Do(ctx, &record.Command{Codebase: name, Action: &record.Command_Purge{Purge: purge}})
	if errors.Is(err, consensus.ErrNoQuorum) {
		return purged, fault.New(fault.Unavailable, "the purge may or may not go through: %v. Start a majority of the voters, and purge again", err)
	}
	if err != nil {
		return purged, err
	}
	erasures, err := s.Store.Erasures(name)
	if err != nil {
		return purged, err
	}
	for _, applied := range erasures.GetPurges() {
		if applied.Id == purge.Id {
			purged.Purge = applied
		}
	}
	purged.Nodes, err = s.eraseEverywhere(ctx, false)
	return purged, err
}

// awaitLeader catches up, and waits out an election for that.
func (s *Service) awaitLeader(ctx context.Context) error {
	_, err := s.Raft.CallLeader(ctx, methodPurges, []byte("{}"))
	return err
}

func (r Request) record() (*record.Purge, error) {
	switch {
	case r.Whole == (len(r.Paths) > 0):
		return nil, fault.New(fault.Invalid, "name either the paths to purge, or the whole codebase")
	case r.Whole && r.Codebase == "":
		return nil, fault.New(fault.Invalid, "to remove a whole codebase, name it with --codebase")
	case len(strings.Join(r.Paths, "\n")) > maxPathBytes:
		return nil, fault.New(fault.Limit, "the paths of one purge may take %d KiB: name their folder, or purge them in turns", maxPathBytes>>10)
	}
	var paths []string
	for _, path := range r.Paths {
		clean, err := gitobj.CleanPath(strings.TrimSuffix(path, "/"))
		if err != nil {
			return nil, err
		}
		paths = append(paths, clean)
	}
	slices.Sort(paths)
	purge := &record.Purge{Id: rand.Text(), Whole: r.Whole, Identity: r.Identity}
	for _, path := range slices.Compact(paths) {
		purge.Paths = append(purge.Paths, []byte(path))
	}
	return purge, nil
}
