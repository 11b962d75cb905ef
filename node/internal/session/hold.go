package session

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A change that is stopped at Land is submitted all the same, and held: the leader lands it once it is granted.

// heldNewsFor is how long after its end a returning agent is told of a hold.
const heldNewsFor = 24 * time.Hour

// canHold is false for a call that is not Land, which has no request.
func (s *session) canHold(a oversight.Attempt, stops []policy.Stop, req *MergeRequest) (bool, error) {
	if req == nil {
		return false, nil
	}
	return s.m.overseer().CanHold(a, stops)
}

// stopSubmitted escalates the stops of the latest submission, and has it held if it can be.
func (s *session) stopSubmitted(ctx context.Context, a oversight.Attempt, action string, stops []policy.Stop, req *MergeRequest) error {
	holdable, err := s.canHold(a, stops, req)
	if err != nil {
		return err
	}
	stopped := s.stop(ctx, a, action, stops)
	if holdable {
		// The stop's message then asks for the call again.
		if err := s.holdSubmission(ctx, a.Submission, *req, stopped); err != nil {
			s.m.Logger.Warn("a stopped change is not held", "changeset", s.Changeset, "error", err)
		}
	}
	return stopped
}

func (s *session) holdSubmission(ctx context.Context, submission uint64, req MergeRequest, stopped *oversight.Stopped) error {
	if err := s.readChangeset(); err != nil || !s.awaitsMerge() || s.changeset.Submission != submission {
		return err
	}
	if err := s.checkLeftHolds(); err != nil {
		return err
	}
	request, err := json.Marshal(s.landingRequest(req))
	if err != nil {
		return err
	}
	return s.m.overseer().Hold(ctx, s.Codebase, s.changeset, s.Caller, request, stopped)
}

// checkLeftHolds counts against the quota what the identity's closed sessions have left held.
func (s *session) checkLeftHolds() error {
	held, err := s.m.Store.Held(s.Codebase)
	if err != nil {
		return err
	}
	size := 0
	for _, c := range held {
		if c.Hold.Left && c.Identity == s.Caller.Identity {
			size += int(c.Uploaded)
		}
	}
	return s.checkQuota(size)
}

// judgeStopped judges again a submission that was stopped. It finds no stop for one that has landed.
func (s *session) judgeStopped() (oversight.Submitted, []policy.Stop, error) {
	if !s.awaitsMerge() || !s.changeset.Stopped {
		return oversight.Submitted{}, nil, nil
	}
	var ruling oversight.Ruling
	submitted, err := s.m.Submission(s.Codebase, s.Changeset)
	if err == nil {
		submitted.By = s.Caller
		ruling, err = s.m.overseer().Judge(submitted.Attempt, nil)
	}
	// The leader may have landed it meanwhile, which spends its grants.
	if err := s.readChangeset(); err != nil || !s.awaitsMerge() {
		return submitted, nil, err
	}
	return submitted, ruling.Stops, err
}

// overseeKept stops a repeated Land as the first was stopped. A conflict is left for the merge to report.
func (s *session) overseeKept(ctx context.Context, req *MergeRequest) error {
	submitted, stops, err := s.judgeStopped()
	if err != nil || len(stops) == 0 || submitted.Conflicts {
		return err
	}
	return s.stopSubmitted(ctx, submitted.Attempt, "Submit", stops, req)
}

// refuseStopped keeps the gates from running what nobody has granted yet.
func (s *session) refuseStopped() error {
	_, stops, err := s.judgeStopped()
	if err != nil || len(stops) == 0 {
		return err
	}
	return &oversight.Stopped{Stops: stops}
}

// Submission is a changeset's latest, as it would land on the head.
func (m *Manager) Submission(codebase, changeset string) (oversight.Submitted, error) {
	return m.Queue.Submission(codebase, changeset)
}

// Withdraw takes back the session's held change, if it has one, with the requests that it waits for.
func (m *Manager) Withdraw(ctx context.Context, id string) (held *oversight.Held, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		if !state.IsHeld(s.changeset) {
			return nil
		}
		if err := s.withdrawHold(ctx); err != nil {
			return err
		}
		held, err = m.overseer().Held(s.Codebase, s.Changeset)
		return err
	})
	return held, err
}

func (s *session) withdrawHold(ctx context.Context) error {
	if !state.IsHeld(s.changeset) {
		return nil
	}
	return s.m.overseer().UpdateHold(ctx, s.Codebase, s.changeset, state.HoldWithdrawn, "its agent has taken it back")
}

// EarlierHolds tells a session what has become of the changes that its agent left held in other sessions.
func (m *Manager) EarlierHolds(id string) (holds []*oversight.Held, err error) {
	var codebase string
	var earlier []*record.Changeset
	err = m.with(id, reading, func(s *session) error {
		codebase = s.Codebase
		earlier, err = m.Store.HeldBy(s.Codebase, s.Caller.Identity, s.Agent)
		earlier = slices.DeleteFunc(earlier, func(c *record.Changeset) bool { return c.Id == s.Changeset })
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, c := range earlier {
		isNews := state.IsHeld(c) || c.Hold.State != state.HoldWithdrawn && time.Since(time.UnixMilli(c.Hold.ChangedAt)) < heldNewsFor
		if !isNews || m.isWatched(c.Owner) {
			continue
		}
		held, err := m.overseer().Held(codebase, c.Id)
		if err != nil {
			return nil, err
		}
		if held != nil {
			holds = append(holds, held)
		}
	}
	return holds, nil
}

// isWatched reports that an agent is still there for the session whose id has that hash.
func (m *Manager) isWatched(owner []byte) bool {
	m.mu.Lock()
	s := m.sessions[ownerHash(owner)].session
	m.mu.Unlock()
	if s == nil {
		return false
	}
	if !s.mu.TryLock() {
		return true
	}
	defer s.mu.Unlock()
	return len(s.watches) > 0
}

// leftHeld finds the submission of a closed session that a connection names by its changeset, or nil.
func (m *Manager) leftHeld(c Connection, codebase string) (*record.Changeset, error) {
	changeset, err := m.Store.Changeset(codebase, c.Resume[:min(len(c.Resume), 100)])
	if !changeset.GetHold().GetLeft() || c.Caller.ForAttempt {
		return nil, err
	}
	return changeset, nil
}
