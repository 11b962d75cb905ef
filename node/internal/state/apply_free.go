package state

import (
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Discarded adds up, since the store was opened, the content of submissions that were replaced or closed without landing.
// It is a hint of when to look for garbage.
func (s *Store) Discarded() uint64 { return s.discarded.Load() }

func (a *applier) discard(c *record.Changeset) {
	if c != nil && c.State != Merged && c.State != Closed {
		a.store.discarded.Add(c.Uploaded)
	}
}

func (a *applier) free(c *record.Free) error {
	if err := a.checkEpoch(); err != nil {
		return err
	}
	for _, key := range c.GetParts() {
		if !isPartKey(key) {
			return refuse(record.Refusal_REFUSAL_INVALID, "a key to free is not for content")
		}
		a.remove(a.space.part(partKey(key)))
	}
	for _, sequence := range c.GetEvents() {
		a.remove(a.space.event(sequence))
	}
	for _, key := range c.GetVerdicts() {
		verdict, err := load[record.Verdict](a, a.space.verdict(key))
		if err != nil {
			return err
		}
		if verdict != nil && verdict.Expires <= a.command.Time {
			a.remove(a.space.verdict(key))
			a.remove(a.space.verdictAt(verdict.Sequence))
		}
	}
	for _, owner := range c.GetOwners() {
		id, err := a.get(a.space.owner(owner))
		if err != nil {
			return err
		}
		if err := a.forget(string(id), a.space.owner(owner)); err != nil {
			return err
		}
	}
	for _, id := range c.GetChangesets() {
		if err := a.forget(id, a.space.changeset(id), a.space.reviews(id)); err != nil {
			return err
		}
	}
	if !endsEpoch(c) {
		return nil
	}
	return a.nextEpoch()
}

// forget removes some keys of a changeset, if it may be forgotten.
func (a *applier) forget(id string, keys ...string) error {
	changeset, err := load[record.Changeset](a, a.space.changeset(id))
	if forgettable(changeset) {
		for _, key := range keys {
			a.remove(key)
		}
	}
	return err
}
