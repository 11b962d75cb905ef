package state

import (
	"cmp"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Work returns one work item. The error is a fault if there is none.
func (s *Store) Work(codebase, id string) (*record.Work, error) {
	return loadWork(s, spaceOf(codebase), id)
}

// WorkItems lists a codebase's work items, oldest first.
func (s *Store) WorkItems(codebase string) ([]*record.Work, error) {
	items, err := list[record.Work](s, spaceOf(codebase).tagged(workTag, ""), "", 0)
	slices.SortStableFunc(items, func(a, b *record.Work) int { return Older(a, b) })
	return items, err
}

// Older orders work items as they were made. Only those from before the plan go by a clock.
func Older(a, b *record.Work) int {
	return cmp.Or(cmp.Compare(a.CreatedIn, b.CreatedIn), cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(a.Id, b.Id))
}

// Finished reports that nothing more may land for a work item.
func Finished(work *record.Work) bool { return work.GetAcceptedBy() != "" || work.GetClosedBy() != "" }

func loadWork(from getter, keys space, id string) (*record.Work, error) {
	work, err := load[record.Work](from, keys.tagged(workTag, shortID(id)))
	if err == nil && work == nil {
		return nil, refuse(record.Refusal_REFUSAL_NOT_FOUND, "there is no work item %.60q: `agentmesh items list` shows them", id)
	}
	return work, err
}

func (a *applier) work(id string) (*record.Work, error) { return loadWork(a, a.space, id) }

func (a *applier) putWork(work *record.Work) error {
	if a.clusterVersion >= PlanVersion {
		revision, err := a.journal(work.Id)
		if err != nil {
			return err
		}
		work.ChangedIn = revision
	}
	return a.put(a.space.tagged(workTag, work.Id), work)
}

// publishWork stores a work item, and tells watchers and the audit record.
func (a *applier) publishWork(work *record.Work, step string, entry *record.AuditEntry) error {
	entry.Action, entry.Detail = "work_"+step, work.Id+" "+work.Title
	if err := a.putWork(work); err != nil {
		return err
	}
	if err := a.audit(entry); err != nil {
		return err
	}
	return a.announce(&record.Changeset{Id: entry.ChangesetId, Agent: entry.Agent}, "work."+step, entry.Detail)
}

func (a *applier) createWork(work *record.Work) error {
	if work.GetId() == "" {
		return refuse(record.Refusal_REFUSAL_INVALID, "the work item has no id")
	}
	if held, err := a.get(a.space.tagged(workTag, work.Id)); held != nil || err != nil {
		return err
	}
	work.CreatedAt = a.command.Time
	if a.clusterVersion >= PlanVersion {
		revision, err := number(a, a.space.planRevision())
		if err != nil {
			return err
		}
		work.CreatedIn = revision + 1
	}
	return a.publishWork(work, "created", &record.AuditEntry{Identity: work.CreatedBy})
}

func (a *applier) selectWork(c *record.SelectWork) error {
	work, err := loadWork(a, a.space, c.GetWorkId())
	switch {
	case err != nil || slices.Contains(work.Changesets, c.ChangesetId):
		return err
	case Finished(work):
		return refuse(record.Refusal_REFUSAL_INVALID, "the work item %s is finished: select another", work.Id)
	case work.Leased:
		return refuse(record.Refusal_REFUSAL_STALE, "an agent is at work on %s: select another, or wait until `agentmesh items show %[1]s` says that it has ended", work.Id)
	case c.OnlyIfFree && len(work.Changesets) > 0:
		return refuse(record.Refusal_REFUSAL_STALE, "another session has just selected the work item %s: select again", work.Id)
	}
	// What was asked for or granted for other work does not carry over.
	err = a.retire(c.ChangesetId, nil, func(e *record.Escalation) bool { return e.WorkId != "" || len(e.Choices) > 0 })
	if err != nil {
		return err
	}
	if err := a.assign(c.ChangesetId, work); err != nil {
		return err
	}
	if err := a.publishWork(work, "selected", &record.AuditEntry{Identity: c.Identity, Agent: c.Agent, ChangesetId: c.ChangesetId}); err != nil {
		return err
	}
	return a.reviseAuthority()
}

// assign moves a changeset to a work item, or to none. The caller stores the item.
func (a *applier) assign(changeset string, to *record.Work) error {
	mandate, err := a.mandate(changeset)
	if err != nil {
		return err
	}
	if mandate.WorkId != "" && mandate.Attempt == 0 {
		from, err := loadWork(a, a.space, mandate.WorkId)
		if err != nil {
			return err
		}
		from.Changesets = slices.DeleteFunc(from.Changesets, func(id string) bool { return id == changeset })
		if err := a.putWork(from); err != nil {
			return err
		}
	}
	mandate.WorkId, mandate.Attempt = to.GetId(), 0
	if to != nil {
		to.Changesets = append(to.Changesets, changeset)
	}
	return a.putMandate(changeset, mandate)
}

func (a *applier) advanceWork(c *record.AdvanceWork) error {
	work, err := loadWork(a, a.space, c.GetWorkId())
	if err != nil {
		return err
	}
	var step string
	var by *string
	switch c.Step {
	case record.WorkStep_WORK_STEP_AUTHORIZE:
		step, by, work.Link = "ready", &work.AuthorizedBy, cmp.Or(work.Link, c.Link)
	case record.WorkStep_WORK_STEP_ACCEPT:
		step, by = "accepted", &work.AcceptedBy
	case record.WorkStep_WORK_STEP_CLOSE:
		step, by = "closed", &work.ClosedBy
	default:
		return refuse(record.Refusal_REFUSAL_INVALID, "the step is not set")
	}
	switch {
	case *by != "":
		return nil
	case work.ClosedBy != "":
		return refuse(record.Refusal_REFUSAL_STALE, "the work item %s is closed", work.Id)
	case c.Step != record.WorkStep_WORK_STEP_AUTHORIZE && c.Landings != uint64(len(work.Landings)):
		return refuse(record.Refusal_REFUSAL_STALE, "receipt_required: more has landed for %s since that receipt: look at it again", work.Id)
	}
	*by = c.Identity
	if Cancelled(work) {
		if err := a.dropWork(work, c.Identity); err != nil {
			return err
		}
	}
	for _, changeset := range work.Changesets {
		err := a.retire(changeset, nil, func(e *record.Escalation) bool { return e.State == Asked && e.Code == "not_ready" })
		if err != nil {
			return err
		}
	}
	if err := a.publishWork(work, step, &record.AuditEntry{Identity: c.Identity}); err != nil {
		return err
	}
	return a.reviseAuthority()
}

// creditWork records a landing with its changeset's work item, if the fence lets it through.
func (a *applier) creditWork(version *record.Version) error {
	mandate, err := a.mandate(version.ChangesetId)
	if err != nil || mandate.WorkId == "" {
		return err
	}
	work, err := a.work(mandate.WorkId)
	if err != nil {
		return err
	}
	if mandate.Attempt != 0 {
		if err := a.creditAttempt(work, mandate, version); err != nil {
			return err
		}
	}
	wasLanded := Landed(work)
	work.Landings = append(work.Landings, version.Number)
	if !slices.Contains(work.Authors, version.Identity) {
		work.Authors = append(work.Authors, version.Identity)
	}
	if err := a.putWork(work); err != nil || wasLanded || !Landed(work) {
		return err
	}
	return a.endPart(work)
}
