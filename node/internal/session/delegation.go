package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// A delegation is work that an AGH direct asked for and that a session has
// taken on. It changes whom the session reports to, and never what it may do.
type delegation struct {
	request
	// Own means that the direct went to the session's own peer.
	Own bool `json:"own,omitempty"`
	// Landed is the session's last landing before it took the work.
	Landed uint64 `json:"landed,omitempty"`
}

// request names an interaction at the local peer that was asked.
type request struct {
	Channel     string `json:"channel"`
	Peer        string `json:"peer"`
	Interaction string `json:"interaction"`
}

// delegatedItem is the work item in a direct.
type delegatedItem struct {
	// ID names an existing item, instead of the fields after Codebase.
	ID              string   `json:"id"`
	Codebase        string   `json:"codebase"`
	Title           string   `json:"title"`
	Link            string   `json:"link"`
	Paths           []string `json:"paths"`
	Symbols         []string `json:"symbols"`
	AgentMode       string   `json:"agent_mode"`
	EvidenceProfile string   `json:"evidence_profile"`
}

// Peer returns the AGH peer that a session is.
func (m *Manager) Peer(id string) (peer *agh.Peer, err error) {
	err = m.with(id, writing, func(s *session) error {
		if peer = s.peer; peer == nil {
			return fault.New(fault.Precondition, "the session could not join its channel: the node's log says why")
		}
		return nil
	})
	return peer, err
}

// TakeDelegation accepts an interaction of which asked is the target. From then
// on the session reports its progress there, until it lands or gives up.
func (m *Manager) TakeDelegation(ctx context.Context, id string, asked *agh.Peer, interactionID string) error {
	work, err := asked.Interaction(interactionID)
	switch {
	case err != nil:
		return err
	case work.Target != asked.ID():
		return fault.New(fault.Precondition, "%s asked for this work: only %s can take it", asked.ID(), work.Target)
	case work.State.Terminal():
		return fault.New(fault.Precondition, "the interaction has ended as %s: there is nothing to take", work.State)
	}
	wanted := request{Channel: asked.Channel(), Peer: asked.ID(), Interaction: interactionID}
	if err := m.assume(ctx, id, wanted, work); err != nil {
		return err
	}
	return m.with(id, writing, func(s *session) error {
		// The IDs are the same each time, so a repeated call sends nothing new.
		stem := fmt.Sprintf("%.16x", sha256.Sum256([]byte(s.Changeset+work.OpeningID)))
		accepted := envelope.Receipt{Status: envelope.StatusAccepted}
		if err := asked.Send(ctx, &envelope.Envelope{ID: "accepted-" + stem, InteractionID: interactionID, Body: accepted}); err != nil {
			return err
		}
		started := s.trace(envelope.Working, progress{Step: "take"}, s.Agent+" has taken the work")
		return asked.Send(ctx, &envelope.Envelope{ID: "working-" + stem, InteractionID: interactionID, Body: started})
	})
}

// assume selects the work's item and records the delegation, unless the session has it already.
func (m *Manager) assume(ctx context.Context, id string, wanted request, work agh.Interaction) error {
	var codebase string
	var claimed bool
	err := m.with(id, writing, func(s *session) error {
		codebase = s.Codebase
		s.followDelegation()
		switch {
		case s.Delegation != nil && s.Delegation.request == wanted:
			return nil
		case s.Delegation != nil:
			return errOtherDelegation(s.Delegation)
		}
		if claimed = m.claimRequest(wanted, s); !claimed {
			return fault.New(fault.Exists, "another session has taken this work: resume that one, or close it")
		}
		return nil
	})
	if !claimed {
		return err
	}
	if err = m.selectDelegatedItem(ctx, id, codebase, work); err == nil {
		err = m.with(id, writing, func(s *session) error {
			if s.Delegation != nil {
				return errOtherDelegation(s.Delegation)
			}
			own := s.peer != nil && s.peer.Channel() == wanted.Channel && s.peer.ID() == wanted.Peer
			return s.editHeader(func(h *header) {
				h.Delegation = &delegation{request: wanted, Own: own, Landed: s.changeset.GetLandedVersion()}
			})
		})
	}
	if err != nil {
		m.releaseRequest(wanted)
	}
	return err
}

func errOtherDelegation(d *delegation) error {
	return fault.New(fault.Precondition, "the session is at work on the interaction %.80q: land that first, or open another session", d.Interaction)
}

// selectDelegatedItem acts under the session's own token, so an item can only narrow what it may do.
func (m *Manager) selectDelegatedItem(ctx context.Context, id, codebase string, work agh.Interaction) error {
	if work.WorkItem == nil {
		return nil
	}
	var item delegatedItem
	if err := json.Unmarshal(work.WorkItem, &item); err != nil {
		return fault.New(fault.Invalid, "the direct's %s is not a work item (%v): reject it with a receipt", agh.WorkItemKey, err)
	}
	if named, err := m.Store.FindCodebase(cmp.Or(item.Codebase, codebase)); err != nil || named.Name != codebase {
		return fault.New(fault.Precondition, "the work is in the codebase %.200q: take it with a session there", item.Codebase)
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(work.Text), "\n")
	_, err := m.TakeWork(ctx, id, item.ID, oversight.WorkSpec{
		Title:           cmp.Or(item.Title, firstLine),
		Link:            item.Link,
		Paths:           item.Paths,
		Symbols:         item.Symbols,
		AgentMode:       item.AgentMode,
		EvidenceProfile: item.EvidenceProfile,
	})
	return err
}

func (m *Manager) claimRequest(r request, s *session) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.delegated[r] != nil {
		return false
	}
	m.delegated[r] = s
	return true
}

func (m *Manager) releaseRequest(r request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.delegated, r)
}

// FollowDelegations reports the landings that no call of Merge saw through,
// because the node crashed or the changeset moved to another, until ctx ends.
func (m *Manager) FollowDelegations(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		m.mu.Lock()
		sessions := slices.Collect(maps.Values(m.delegated))
		m.mu.Unlock()
		for _, s := range sessions {
			// A call that has the lock will report for itself.
			if s.mu.TryLock() {
				s.followDelegation()
				s.mu.Unlock()
			}
		}
	}
}

// followDelegation ends the delegation if the replicated changeset, or the peer that asked, has ended it.
func (s *session) followDelegation() {
	if s.Delegation == nil {
		return
	}
	c, err := s.m.Store.Changeset(s.Codebase, s.Changeset)
	switch {
	case err != nil:
	case c.GetLandedVersion() > s.Delegation.Landed:
		err = s.reportLanding(c.LandedVersion)
	case c != nil && c.State == state.Closed:
		s.report(envelope.Failed, progress{Step: "close"}, "the session was closed before its change landed")
	case s.interactionHasEnded():
		s.endDelegation()
	}
	if err != nil && !errors.Is(err, state.ErrClosed) {
		s.m.Logger.Warn("cannot follow delegated work", "changeset", s.Changeset, "error", err)
	}
}

func (s *session) interactionHasEnded() bool {
	asked, found := s.m.Network.Find(s.Delegation.Channel, s.Delegation.Peer)
	if !found {
		return !s.Delegation.Own
	}
	work, err := asked.Interaction(s.Delegation.Interaction)
	return work.State.Terminal() || envelope.ReasonOf(err) == envelope.NotFound
}

func (s *session) endDelegation() {
	s.m.releaseRequest(s.Delegation.request)
	s.Delegation = nil
	if s.deleted {
		return
	}
	// If this fails the delegation comes back at a restart, and ends again.
	if err := s.save(s.header, workspace.Update{Header: s.work.Header}); err != nil {
		s.m.Logger.Warn("cannot record the end of delegated work", "changeset", s.Changeset, "error", err)
	}
}

// leaveChannel is for a session that is over: its delegation fails unless it has landed, and its inbox goes.
func (s *session) leaveChannel() {
	s.joinChannel()
	if s.followDelegation(); s.Delegation != nil {
		s.report(envelope.Failed, progress{Step: "close"}, "the session ended before its change landed")
	}
	if s.Delegation != nil {
		s.endDelegation()
	}
	if s.peer != nil {
		s.peer.Leave()
		s.peer = nil
	}
}
