package upstream

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// A codebase's push address holds on every node, so it does not follow one machine's clone by itself. But whoever
// has pointed that clone at a fork expects no more pushes to the parent, and a push cannot be taken back.

// pushesFile holds where the clone pushed to when an operator last chose the codebase's address.
func (s *Service) pushesFile(codebase string) string { return s.sourceFile(codebase) + ".pushes" }

// sourcePushes is where `git push` goes in a codebase's clone, or "".
func (s *Service) sourcePushes(ctx context.Context, codebase string) (string, error) {
	dir := s.Source(codebase)
	if dir == "" {
		return "", nil
	}
	scratch, err := s.scratch(ctx)
	if err != nil {
		return "", err
	}
	defer s.remove(scratch.Dir)
	source := clone{repo: git.Repo{Dir: dir}, plain: scratch, warn: func(string, ...any) {}}
	origin, _ := source.upstream(ctx, source.branch(ctx))
	if origin == nil {
		return "", nil
	}
	return pushURL(origin), nil
}

func (s *Service) noteSourcePushes(ctx context.Context, codebase string) error {
	address, err := s.sourcePushes(ctx, codebase)
	if err != nil || s.Source(codebase) == "" {
		return err
	}
	return atomicfile.Write(s.pushesFile(codebase), []byte(address), 0o600)
}

// requireSourceAgrees refuses once the clone has been told to push elsewhere.
func (s *Service) requireSourceAgrees(ctx context.Context, codebase, ours string) error {
	noted, err := os.ReadFile(s.pushesFile(codebase))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	now, askErr := s.sourcePushes(ctx, codebase)
	if err := errors.Join(err, askErr); err != nil || now == "" || now == string(noted) || now == ours {
		return err
	}
	return fault.New(fault.Precondition, "nothing was pushed, since the clone %q now pushes to %q, and %s to %q: "+
		"follow the clone with `agentmesh upstream --from CLONE`, or stay with `agentmesh upstream --push-url URL`", s.Source(codebase), now, codebase, ours)
}
