package state

import (
	"cmp"
	"fmt"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Stage is how far a work item has come. It is never stored: it follows from the item and those that it names.
type Stage string

// The stages.
const (
	StageReady     Stage = "ready"
	StageBlocked   Stage = "blocked"
	StageWorking   Stage = "working"
	StageWaiting   Stage = "waiting"
	StageLanded    Stage = "landed"
	StageCancelled Stage = "cancelled"
)

// Standing is a stage with its cause.
type Standing struct {
	Stage Stage
	// The cause is a format with one operand, since most callers want only the stage.
	format, operand string
}

// Why says in one line why an item is blocked or waiting.
func (s Standing) Why() string {
	if s.format == "" {
		return ""
	}
	return fmt.Sprintf(s.format, s.operand)
}

// Landed reports that an item and all its parts have landed, which frees the items that wait for it.
func Landed(work *record.Work) bool {
	return work.OpenParts == 0 && (len(work.Landings) > 0 || work.Split && work.LandedParts > 0)
}

// Cancelled reports that an item was closed before it landed.
func Cancelled(work *record.Work) bool {
	return work.ClosedBy != "" && len(work.Landings) == 0 && !Landed(work)
}

// leftToParts reports that nothing of an item's own is left to do.
func leftToParts(work *record.Work) bool { return work.Split || len(work.Landings) > 0 }

// Items finds a work item by its id.
type Items func(id string) (*record.Work, error)

// Lineage returns an item, its parent, that one's parent and so on.
func (find Items) Lineage(work *record.Work) ([]*record.Work, error) {
	lineage := []*record.Work{work}
	for work.Parent != "" {
		var err error
		if work, err = find(work.Parent); err != nil {
			return nil, err
		}
		lineage = append(lineage, work)
	}
	return lineage, nil
}

// Standing tells an item's stage.
func (find Items) Standing(work *record.Work) (Standing, error) {
	if Landed(work) {
		return Standing{Stage: StageLanded}, nil
	}
	lineage, err := find.Lineage(work)
	if err != nil {
		return Standing{}, err
	}
	switch {
	case cancelledIn(lineage) != nil:
		return Standing{Stage: StageCancelled}, nil
	case work.Leased && len(work.Landings) == 0 || len(work.Changesets) > 0 && !leftToParts(work):
		return Standing{Stage: StageWorking}, nil
	case leftToParts(work) && work.OpenParts > 0:
		return Standing{StageBlocked, "its parts have yet to land%s", ""}, nil
	case work.Split:
		return Standing{StageWaiting, "all its parts were cancelled: retry or cancel %s", work.Id}, nil
	case work.Waiting != "":
		return Standing{StageWaiting, "%s", work.Waiting}, nil
	}
	for _, w := range lineage {
		switch left, limited := ownCostLeft(w); {
		case w.NeedsLink && w.Link == "":
			return Standing{StageWaiting, "it needs a link: a reviewer runs `agentmesh items ready %s --link LINK`", w.Id}, nil
		case w.NeedsReadiness && w.AuthorizedBy == "":
			return Standing{StageWaiting, "it is not authorized: a reviewer runs `agentmesh items ready %s`", w.Id}, nil
		case limited && left == 0:
			return Standing{StageWaiting, "%s has reached its limit on cost", w.Id}, nil
		}
	}
	return find.behind(lineage)
}

// WaitsFor says which other items hold an item up, or "" if none does.
func (find Items) WaitsFor(work *record.Work) (string, error) {
	lineage, err := find.Lineage(work)
	if err != nil {
		return "", err
	}
	if cancelled := cancelledIn(lineage[1:]); cancelled != nil {
		return "it is a part of " + cancelled.Id + ", which was cancelled", nil
	}
	standing, err := find.behind(lineage)
	return standing.Why(), err
}

// behind tells what an item waits for, if it is only other items that can hold it up.
func (find Items) behind(lineage []*record.Work) (Standing, error) {
	standing := Standing{Stage: StageReady}
	for i, w := range lineage {
		if i > 0 && !leftToParts(w) && standing.Stage == StageReady {
			standing = Standing{StageBlocked, "it starts after its parent %s", w.Id}
		}
		for _, id := range w.After {
			switch before, err := find(id); {
			case err != nil:
				return Standing{}, err
			case Cancelled(before):
				return Standing{StageWaiting, "it comes after %s, which was cancelled: drop that with `agentmesh items edit --not-after`, or cancel this too", id}, nil
			case !Landed(before) && standing.Stage == StageReady:
				standing = Standing{StageBlocked, "it comes after %s", id}
			}
		}
	}
	return standing, nil
}

func cancelledIn(lineage []*record.Work) *record.Work {
	for _, work := range lineage {
		if Cancelled(work) {
			return work
		}
	}
	return nil
}

// CostLeft is the least that any item of a lineage may still cost.
func CostLeft(lineage []*record.Work) (least int64, limited bool) {
	for _, work := range lineage {
		if left, has := ownCostLeft(work); has && (!limited || left < least) {
			least, limited = left, true
		}
	}
	return least, limited
}

func ownCostLeft(work *record.Work) (left int64, limited bool) {
	return max(0, MaxCost(work)-(work.Cost-work.CostAtRetry)), MaxCost(work) > 0
}

// MaxCost is the limit on what an item and its parts may cost, or 0 for none.
func MaxCost(work *record.Work) int64 { return cmp.Or(work.MaxCost, work.WorkerMaxCost) }

// MaxAttempts is how many attempts at an item may fail.
func MaxAttempts(work *record.Work) uint32 {
	const byDefault = 3
	return cmp.Or(work.MaxAttempts, work.WorkerMaxAttempts, byDefault)
}
