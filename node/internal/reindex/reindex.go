// Package reindex brings each codebase to this build's extractor, once the cluster version allows it.
// Only the leader works at it. All progress is in the replicated state, so the next leader goes on from there.
package reindex

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// lookEvery is how often a node looks for work. Leadership can come with no change to the state.
	lookEvery = time.Second
	// retryAfter keeps a step that cannot be stored, as on a full disk, from being parsed all the time.
	retryAfter = 10 * time.Second
)

// Run reindexes whenever this node leads, until ctx ends. It parses on one core, and leaves the rest to landings.
func Run(ctx context.Context, store *state.Store, cluster *consensus.Node, logger *slog.Logger) {
	var lastProblem string
	for {
		wait := lookEvery
		if err := reindexAll(ctx, store, cluster, logger); err != nil && ctx.Err() == nil {
			if err.Error() != lastProblem {
				logger.Warn("a reindex has stopped, and will be tried again", "error", err)
			}
			wait, lastProblem = retryAfter, err.Error()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// reindexAll goes on to the other codebases after one that fails.
func reindexAll(ctx context.Context, store *state.Store, cluster *consensus.Node, logger *slog.Logger) error {
	codebases, problems := store.Codebases()
	for _, codebase := range codebases {
		err := reindex(ctx, store, cluster, codebase, logger)
		if errors.Is(err, consensus.ErrNotLeader) {
			break
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", codebase.Name, err))
		}
	}
	return problems
}

func reindex(ctx context.Context, store *state.Store, cluster *consensus.Node, codebase *record.Codebase, logger *slog.Logger) error {
	if behind, err := store.NeedsReindex(codebase); !behind || err != nil {
		return err
	}
	term, err := cluster.Leadership(ctx)
	if err != nil {
		return err
	}
	began, from := time.Now(), codebase.Extractor
	for codebase.Extractor == from {
		step := func() error { return store.ReindexStep(ctx, term.Append, codebase.Name) }
		if err := store.DespiteErasures(codebase.Name, step); err != nil {
			return err
		}
		if codebase, err = store.Codebase(codebase.Name); err != nil {
			return err
		}
	}
	logger.Info("reindexed a codebase", "codebase", codebase.Name, "extractor", codebase.Extractor, "symbols", codebase.Symbols, "took", time.Since(began))
	return nil
}
