package state

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// These bound what one command reads and writes.
const (
	// MaxAfter is how many items one may wait for.
	MaxAfter = 1000
	// MaxParts is how many parts one item may have, and MaxDepth how deep parts may nest.
	MaxParts = 1000
	MaxDepth = 5
)

func (a *applier) items() Items { return a.work }

func (a *applier) addWork(c *record.AddWork) error {
	if len(c.GetItems()) == 0 {
		return nil
	}
	if held, err := a.get(a.space.tagged(workTag, c.Items[0].GetId())); held != nil || err != nil {
		return err
	}
	// Nothing waits for a new item yet, but for its parent and the others of this command.
	var mayCircle []string
	for _, work := range c.Items {
		if err := a.addItem(work); err != nil {
			return err
		}
		if len(work.After) > 0 && (work.Parent != "" || len(c.Items) > 1) {
			mayCircle = append(mayCircle, work.Id)
		}
	}
	for _, work := range c.Items {
		if err := a.checkAfter(work.After); err != nil {
			return err
		}
	}
	return a.items().RefuseCircles(mayCircle...)
}

func (a *applier) addItem(work *record.Work) error {
	if len(work.GetSource()) > 0 {
		key := a.space.tagged(workSourceTag, string(work.Source))
		if id, err := a.get(key); err != nil {
			return err
		} else if id != nil {
			return refuse(record.Refusal_REFUSAL_EXISTS, "%.60q has just been added as %s: repeat the call for the rest", work.Title, id)
		}
		a.set(key, []byte(work.Id))
	}
	if work.GetParent() != "" {
		if err := a.addPart(work); err != nil {
			return err
		}
	}
	return a.createWork(work)
}

func (a *applier) addPart(part *record.Work) error {
	parent, err := a.work(part.Parent)
	if err != nil {
		return err
	}
	lineage, err := a.items().Lineage(parent)
	switch {
	case err != nil:
		return err
	case Landed(parent) || cancelledIn(lineage) != nil:
		return refuse(record.Refusal_REFUSAL_STALE, "the work item %s has landed or was cancelled, so it takes no more parts", parent.Id)
	case len(lineage) > MaxDepth:
		return refuse(record.Refusal_REFUSAL_INVALID, "parts nest %d deep at most, and %.60q would be deeper: do that work in its parent", MaxDepth, part.Title)
	case len(parent.Parts) >= MaxParts:
		return refuse(record.Refusal_REFUSAL_INVALID, "the work item %s has %d parts, its limit", parent.Id, MaxParts)
	}
	parent.Parts = append(parent.Parts, part.Id)
	parent.OpenParts++
	return a.putWork(parent)
}

func (a *applier) checkAfter(after []string) error {
	if len(after) > MaxAfter {
		return refuse(record.Refusal_REFUSAL_INVALID, "an item waits for at most %d others", MaxAfter)
	}
	for _, id := range after {
		if _, err := a.work(id); err != nil {
			return err
		}
	}
	return nil
}

// endPart tells an item's parent, if any, that it has landed or was cancelled.
func (a *applier) endPart(part *record.Work) error {
	if part.Parent == "" {
		return nil
	}
	parent, err := a.work(part.Parent)
	if err != nil {
		return err
	}
	// The end of its parts must not make a cancelled item count as landed.
	lineage, err := a.items().Lineage(parent)
	if err != nil || cancelledIn(lineage) != nil {
		return err
	}
	parent.OpenParts--
	if Landed(part) {
		parent.LandedParts++
	}
	if err := a.putWork(parent); err != nil || !Landed(parent) {
		return err
	}
	return a.endPart(parent)
}

// openWork finds an item that has neither landed nor been cancelled.
func (a *applier) openWork(id string) (*record.Work, Standing, error) {
	work, err := a.work(id)
	if err != nil {
		return nil, Standing{}, err
	}
	standing, err := a.items().Standing(work)
	if standing.Stage == StageLanded || standing.Stage == StageCancelled {
		err = refuse(record.Refusal_REFUSAL_STALE, "the work item %s is %s already: add a new one", work.Id, standing.Stage)
	}
	return work, standing, err
}

func (a *applier) editWork(c *record.EditWork) error {
	work, standing, err := a.openWork(c.GetWorkId())
	if err != nil {
		return err
	}
	if len(c.AddAfter) > 0 && (standing.Stage == StageWorking || work.Attempts > 0 && leftToParts(work)) {
		return refuse(record.Refusal_REFUSAL_STALE, "work on %s has begun, so it can no longer wait for another item", work.Id)
	}
	setIfGiven(&work.Body, c.Body)
	setIfGiven(&work.Priority, c.Priority)
	setIfGiven(&work.Needs, c.Needs)
	setIfGiven(&work.MaxAttempts, c.MaxAttempts)
	setIfGiven(&work.MaxCost, c.MaxCost)
	work.After = slices.DeleteFunc(work.After, func(id string) bool { return slices.Contains(c.RemoveAfter, id) })
	for _, id := range c.AddAfter {
		if !slices.Contains(work.After, id) {
			work.After = append(work.After, id)
		}
	}
	if err := a.checkAfter(work.After); err != nil {
		return err
	}
	if err := a.publishWork(work, "edited", &record.AuditEntry{Identity: c.Identity}); err != nil || len(c.AddAfter) == 0 {
		return err
	}
	return a.items().RefuseCircles(work.Id)
}

func setIfGiven[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

func (a *applier) retryWork(c *record.RetryWork) error {
	work, err := a.work(c.GetWorkId())
	if err != nil || work.Attempts != c.Attempts || work.Leased || Landed(work) {
		return err
	}
	lineage, err := a.items().Lineage(work)
	if err != nil {
		return err
	}
	for _, parent := range lineage[1:] {
		if left, limited := ownCostLeft(parent); limited && left == 0 {
			parent.CostAtRetry = parent.Cost
			if err := a.putWork(parent); err != nil {
				return err
			}
		}
	}
	work.Waiting, work.Failures, work.Lapses, work.CostAtRetry, work.RetryNote = "", 0, 0, work.Cost, c.Note
	work.Split = work.Split && work.OpenParts > 0
	return a.publishWork(work, "retried", &record.AuditEntry{Identity: c.Identity})
}

func (a *applier) cancelWork(c *record.CancelWork) error {
	work, err := a.work(c.GetWorkId())
	switch {
	case err != nil || Cancelled(work):
		return err
	case Landed(work):
		return refuse(record.Refusal_REFUSAL_STALE, "the work item %s has landed: `agentmesh revert` takes that back", work.Id)
	case len(work.Landings) > 0:
		return refuse(record.Refusal_REFUSAL_STALE, "the work item %s has landed but for its parts: cancel those", work.Id)
	}
	work.ClosedBy = c.Identity
	if err := a.dropWork(work, c.Identity); err != nil {
		return err
	}
	if err := a.publishWork(work, "cancelled", &record.AuditEntry{Identity: c.Identity}); err != nil {
		return err
	}
	return a.reviseAuthority()
}

// dropWork follows the closing of an item that has not landed. The caller stores the item.
func (a *applier) dropWork(work *record.Work, identity string) error {
	if work.Leased {
		attempt, err := a.attempt(work.Id, work.Attempts)
		if err != nil {
			return err
		}
		if err := a.closeAttempt(work, attempt, record.Outcome_OUTCOME_CANCELLED, "cancelled by "+identity); err != nil {
			return err
		}
	}
	return a.endPart(work)
}
