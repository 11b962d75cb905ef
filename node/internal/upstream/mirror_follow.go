package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state"
)

const (
	// followEvery is the shortest rest between two rounds of fills.
	followEvery = 5 * time.Second
	// restFactor keeps the fills within a twentieth of one processor, however fast changes land.
	restFactor = 19
	// maxLag is how many versions are left for a push to add. Fewer are not worth a pack of their own.
	maxLag = 100
)

// Follow keeps the mirrors near their heads until ctx ends, so that a push has little to add.
func (s *Service) Follow(ctx context.Context) {
	followed := map[string]uint64{}
	for rest := followEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		start, known := time.Now(), len(followed)
		err := s.fillLagging(ctx, followed)
		if err != nil && ctx.Err() == nil && !errors.Is(err, state.ErrClosed) {
			s.config.Logger.Warn("cannot fill a git mirror", "error", err)
		}
		rest = followEvery
		// A codebase's first fill comes once, and says nothing of the load.
		if len(followed) == known {
			rest = max(rest, restFactor*time.Since(start))
		}
	}
}

// fillLagging fills the mirrors of the codebases that have an upstream. followed has the version at which each was last tried.
func (s *Service) fillLagging(ctx context.Context, followed map[string]uint64) error {
	codebases, err := s.config.Store.Codebases()
	for _, codebase := range codebases {
		last, tried := followed[codebase.Name]
		if codebase.Upstream == nil || tried && codebase.Version < last+maxLag {
			continue
		}
		followed[codebase.Name] = codebase.Version
		_, fillErr := s.mirror(ctx, codebase)
		err = errors.Join(err, fillErr)
	}
	return err
}
