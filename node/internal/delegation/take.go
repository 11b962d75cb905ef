package delegation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// workItem is the work item in a direct.
type workItem struct {
	// ID names an existing item, instead of the fields after Codebase.
	ID              string   `json:"id"`
	Codebase        string   `json:"codebase"`
	Title           string   `json:"title"`
	Link            string   `json:"link"`
	Paths           []string `json:"paths"`
	Symbols         []string `json:"symbols"`
	AgentMode       string   `json:"agent_mode"`
	EvidenceProfile string   `json:"evidence_profile"`
	// Needs counts only for the plan.
	Needs string `json:"needs"`
}

// Take accepts an interaction of which asked is the target. From then on the
// session's progress is reported there, until it lands or gives up.
func (r *Reporter) Take(ctx context.Context, id string, asked *agh.Peer, interactionID string) error {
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
	if err := r.assign(ctx, id, wanted, work); err != nil {
		return err
	}
	return r.Sessions.With(id, func(s session.Locked) error {
		// The IDs are the same each time, so a repeated call sends nothing new.
		stem := fmt.Sprintf("%.16x", sha256.Sum256([]byte(s.Changeset()+work.OpeningID)))
		accepted := envelope.Receipt{Status: envelope.StatusAccepted}
		if err := asked.Send(ctx, &envelope.Envelope{ID: "accepted-" + stem, InteractionID: interactionID, Body: accepted}); err != nil {
			return err
		}
		started := taken(s.Agent()).trace(s.Codebase(), s.Changeset())
		return asked.Send(ctx, &envelope.Envelope{ID: "working-" + stem, InteractionID: interactionID, Body: started})
	})
}

// assign selects the work's item and records the delegation, unless the session has it already.
func (r *Reporter) assign(ctx context.Context, id string, wanted request, work agh.Interaction) error {
	var codebase string
	var claimed bool
	err := r.Sessions.With(id, func(s session.Locked) error {
		codebase = s.Codebase()
		r.endIfOver(s)
		switch j, busy := jobOf(s); {
		case busy && j.request == wanted:
			return nil
		case busy:
			return errBusy(j)
		}
		claimed = r.claim(wanted, s.Ref())
		if !claimed {
			return fault.New(fault.Exists, "another session has taken this work: resume that one, or close it")
		}
		return nil
	})
	if !claimed {
		return err
	}
	err = r.selectItem(ctx, id, codebase, work)
	if err == nil {
		err = r.Sessions.With(id, func(s session.Locked) error { return r.record(s, wanted) })
	}
	if err != nil {
		r.release(wanted)
	}
	return err
}

func (r *Reporter) record(s session.Locked, wanted request) error {
	if j, busy := jobOf(s); busy {
		return errBusy(j)
	}
	changeset, err := r.Store.Changeset(s.Codebase(), s.Changeset())
	if err != nil {
		return err
	}
	peer := s.Peer()
	own := peer != nil && peer.Channel() == wanted.Channel && peer.ID() == wanted.Peer
	stored, err := json.Marshal(record{request: wanted, Own: own, Landed: changeset.GetLandedVersion()})
	if err != nil {
		return err
	}
	return s.SetDelegation(stored)
}

func errBusy(j job) error {
	return fault.New(fault.Precondition, "the session is at work on the interaction %.80q: land that first, or open another session", j.Interaction)
}

// selectItem acts under the session's own token, so an item can only narrow what it may do.
func (r *Reporter) selectItem(ctx context.Context, id, codebase string, work agh.Interaction) error {
	if work.WorkItem == nil {
		return nil
	}
	item, err := readItem(r.Store, codebase, work)
	if err != nil {
		return err
	}
	_, err = r.Sessions.TakeWork(ctx, id, item.ID, item.spec(work.Text))
	return err
}

// readItem reads the work item of a direct, which must be for that codebase. A direct with none gives an empty one.
func readItem(store *state.Store, codebase string, work agh.Interaction) (item workItem, err error) {
	if work.WorkItem == nil {
		return item, nil
	}
	if err := json.Unmarshal(work.WorkItem, &item); err != nil {
		return item, fault.New(fault.Invalid, "the direct's %s is not a work item (%v): reject it with a receipt", agh.WorkItemKey, err)
	}
	if named, err := store.FindCodebase(cmp.Or(item.Codebase, codebase)); err != nil || named.Name != codebase {
		return item, fault.New(fault.Precondition, "the work is in the codebase %.200q: take it with a session there", item.Codebase)
	}
	return item, nil
}

// spec takes the first line of the direct's text, if the item has no title.
func (item workItem) spec(text string) oversight.WorkSpec {
	firstLine, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return oversight.WorkSpec{
		Title:           cmp.Or(item.Title, firstLine),
		Link:            item.Link,
		Paths:           item.Paths,
		Symbols:         item.Symbols,
		AgentMode:       item.AgentMode,
		EvidenceProfile: item.EvidenceProfile,
	}
}
