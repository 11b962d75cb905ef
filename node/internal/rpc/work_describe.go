package rpc

import (
	"cmp"
	"math"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// How many of an item's attempts a reply has.
const (
	latestAttempt = 1
	allAttempts   = 100
)

func (s *Server) describeOne(codebase string, work *record.Work) (*agentmeshv1.Work, error) {
	items, err := s.describeWork(codebase, allAttempts, work)
	if err != nil {
		return nil, err
	}
	return items[0], nil
}

func (s *Server) describeWork(codebase string, attempts uint32, items ...*record.Work) ([]*agentmeshv1.Work, error) {
	return s.describeAmong(codebase, s.Store.Items(codebase), attempts, items...)
}

// describeAmong is describeWork for items that may name others which are not stored.
func (s *Server) describeAmong(codebase string, find state.Items, attempts uint32, items ...*record.Work) ([]*agentmeshv1.Work, error) {
	rules, _, err := s.overseer().HeadRules(codebase)
	if err != nil {
		return nil, err
	}
	described := make([]*agentmeshv1.Work, len(items))
	for i, work := range items {
		if described[i], err = workOf(codebase, rules, work); err != nil {
			return nil, err
		}
		if err := s.addStanding(described[i], find, work, attempts); err != nil {
			return nil, err
		}
	}
	return described, nil
}

// trimBodies keeps a long listing inside the size of a reply.
func trimBodies(items []*agentmeshv1.Work) {
	const allBodies = 16 << 20
	for _, item := range items {
		item.Body = text(item.Body, allBodies/len(items))
	}
}

func workOf(codebase string, rules oversight.Rules, work *record.Work) (*agentmeshv1.Work, error) {
	receipt, err := oversight.WorkReceipt(rules, work)
	item := &agentmeshv1.Work{
		Id:              work.Id,
		Codebase:        codebase,
		State:           workState(work),
		Title:           work.Title,
		Paths:           work.Paths,
		Symbols:         work.Symbols,
		AgentMode:       work.AgentMode,
		EvidenceProfile: work.EvidenceProfile,
		Link:            work.Link,
		NeedsLink:       work.NeedsLink,
		NeedsReadiness:  work.NeedsReadiness,
		AuthorizedBy:    work.AuthorizedBy,
		CreatedBy:       work.CreatedBy,
		CreatedAt:       timestamp(work.CreatedAt),
		AcceptedBy:      work.AcceptedBy,
		ClosedBy:        work.ClosedBy,
		Receipt:         receipt,
		Body:            work.Body,
		After:           work.After,
		Priority:        work.Priority,
		Needs:           work.Needs,
		Parent:          work.Parent,
		Parts:           work.Parts,
		Limits:          &agentmeshv1.WorkLimits{MaxAttempts: state.MaxAttempts(work), MaxCost: dollars(state.MaxCost(work))},
		Cost:            dollars(work.Cost),
		RetryNote:       work.RetryNote,
	}
	for _, number := range work.Landings {
		item.Landings = append(item.Landings, state.VersionName(number))
	}
	return item, err
}

func workState(work *record.Work) string {
	switch {
	case work.ClosedBy != "":
		return "closed"
	case work.AcceptedBy != "":
		return "accepted"
	case len(work.Changesets) > 0 || work.Leased:
		return "selected"
	}
	return "open"
}

func (s *Server) addStanding(item *agentmeshv1.Work, find state.Items, work *record.Work, attempts uint32) error {
	standing, err := find.Standing(work)
	if err != nil {
		return err
	}
	item.Stage, item.Detail = string(standing.Stage), standing.Why()
	for number := work.Attempts - min(work.Attempts, attempts) + 1; number <= work.Attempts; number++ {
		attempt, err := s.describeAttempt(item.Codebase, work.Id, number)
		if err != nil {
			return err
		}
		item.Attempts = append(item.Attempts, attempt)
	}
	if standing.Stage == state.StageWorking {
		item.Detail = "a session has selected it"
		if work.Leased {
			item.Detail = cmp.Or(item.Attempts[len(item.Attempts)-1].Progress.Detail, "starting")
		}
	}
	return nil
}

func (s *Server) describeAttempt(codebase, work string, number uint32) (*agentmeshv1.Attempt, error) {
	stored, err := s.Store.Attempt(codebase, work, number)
	if err != nil {
		return nil, err
	}
	progress := stored.Progress
	attempt := &agentmeshv1.Attempt{
		Number:      stored.Number,
		Agent:       stored.Agent,
		Identity:    stored.Identity,
		NodeId:      stored.NodeId,
		ChangesetId: stored.ChangesetId,
		StartedAt:   timestamp(stored.StartedAt),
		EndedAt:     timestamp(stored.EndedAt),
		Outcome:     state.OutcomeName(stored.Outcome),
		Reason:      stored.Reason,
		Progress:    &agentmeshv1.AttemptProgress{Turns: progress.GetTurns(), Cost: dollars(progress.GetCost()), Detail: progress.GetDetail(), Folder: progress.GetFolder()},
		HasPatch:    stored.PatchNodeId != "",
	}
	if stored.Version == 0 {
		return attempt, nil
	}
	version, err := s.Store.Version(codebase, stored.Version)
	attempt.Version, attempt.Commit = state.VersionName(stored.Version), gitobj.HashFrom(version.GetCommit()).String()
	return attempt, err
}

// The state counts in millionths of a dollar, so that its sums are exact.
const millionths = 1e6

func dollars(cost int64) float64 { return float64(cost) / millionths }

func costFrom(dollars float64) (int64, error) {
	const most = 1e6
	if !(dollars >= 0 && dollars <= most) { // true of NaN too
		return 0, fault.New(fault.Invalid, "%v is not a cost: give US dollars, from 0 to a million", dollars)
	}
	if dollars == 0 {
		return 0, nil
	}
	return max(1, int64(math.Round(dollars*millionths))), nil
}

func limitsFrom(limits *agentmeshv1.WorkLimits) (oversight.Limits, error) {
	cost, err := costFrom(limits.GetMaxCost())
	return oversight.Limits{Attempts: limits.GetMaxAttempts(), Cost: cost}, err
}

// progressFrom drops a cost that makes no sense. It is an agent's word, and must not keep a lease from being renewed.
func progressFrom(progress *agentmeshv1.AttemptProgress) *record.Progress {
	if progress == nil {
		return nil
	}
	cost, _ := costFrom(min(progress.Cost, 1e6))
	return &record.Progress{Turns: progress.Turns, Cost: cost, Detail: progress.Detail, Folder: progress.Folder}
}
