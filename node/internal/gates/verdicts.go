package gates

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// Verdicts go in entries of about this size. A larger one stays on its node.
	maxVerdictBytes = 128 << 10
	// sharePatience bounds how long a run's result waits for a quorum.
	sharePatience = 2 * time.Second
)

// sharedVerdicts are one codebase's verdicts in the replicated state. One that
// cannot be read or replicated only costs a run, so neither is an error.
type sharedVerdicts struct {
	store    *state.Store
	log      state.Log
	codebase string
}

func (s sharedVerdicts) Get(key []byte) *record.Verdict {
	verdict, _ := s.store.Verdict(s.codebase, key)
	return verdict
}

func (s sharedVerdicts) Share(ctx context.Context, verdicts []*record.Verdict) {
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	for len(verdicts) > 0 {
		var entry record.RecordVerdicts
		for size := 0; len(verdicts) > 0 && size < maxVerdictBytes; verdicts = verdicts[1:] {
			if own := proto.Size(verdicts[0]); own <= maxVerdictBytes {
				size += own
				entry.Verdicts = append(entry.Verdicts, verdicts[0])
			}
		}
		if s.log.Do(ctx, &record.Command{Codebase: s.codebase, Action: &record.Command_RecordVerdicts{RecordVerdicts: &entry}}) != nil {
			return
		}
	}
}
