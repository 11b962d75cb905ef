package state

import (
	"bytes"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// NodeIdentity is who the audit record names for what a node does by itself.
const NodeIdentity = "node"

// EventExpired is the type of the event for a submission that was closed because no node had its session.
const EventExpired = "changeset.expired"

// Unmerged lists a codebase's submissions that have neither landed nor been closed, and were made before a time.
// It leaves out those that are held, and goes by the end of the hold for those that were.
func (s *Store) Unmerged(codebase string, before time.Time) (found []*record.Changeset, err error) {
	err = s.scan(spaceOf(codebase).tagged(changesetTag, ""), "", func(key string, value []byte) (bool, error) {
		c, err := decode[record.Changeset](key, value)
		if err == nil && c.State != Merged && c.State != Closed && c.Pull == nil && !IsHeld(c) && max(c.SubmittedAt, c.Hold.GetChangedAt()) < before.UnixMilli() {
			c.Symbols, c.Evidence = nil, nil
			found = append(found, c)
		}
		return true, err
	})
	return found, err
}

// expireChangeset is refused if the changeset was resumed, submitted again or merged since the proposer looked.
func (a *applier) expireChangeset(c *record.ExpireChangeset) error {
	changeset, err := a.openSubmission(c.GetChangesetId(), c.GetSubmission())
	if err != nil {
		return err
	}
	if !bytes.Equal(changeset.Owner, c.GetOwner()) {
		return fenced(changeset)
	}
	if err := a.endChangeset(&record.EndChangeset{ChangesetId: changeset.Id, Owner: changeset.Owner}); err != nil {
		return err
	}
	detail := fmt.Sprintf("changeset %s was submitted on %s and never merged, and no node has its session: %s",
		changeset.Id, time.UnixMilli(changeset.SubmittedAt).UTC().Format(time.DateOnly), changeset.Intent)
	if err := a.announce(changeset, EventExpired, detail); err != nil {
		return err
	}
	return a.audit(&record.AuditEntry{Action: "expired", Identity: NodeIdentity, Agent: changeset.Agent, ChangesetId: changeset.Id, Detail: detail})
}

// forgetInvites leaves alone an invite that has not expired.
func (a *applier) forgetInvites(c *record.ForgetInvites) error {
	for _, hash := range c.GetHashes() {
		invite, err := load[record.Invite](a, invitePrefix+string(hash))
		if err != nil {
			return err
		}
		if invite != nil && invite.ExpiresAt <= a.command.Time {
			a.remove(invitePrefix + string(hash))
		}
	}
	return nil
}
