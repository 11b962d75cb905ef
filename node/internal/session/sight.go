package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// What a session tells other nodes is advice, so it may be cut.
const (
	maxAnnouncedFiles     = 200
	maxAnnouncedSymbols   = 100
	maxAnnouncedConflicts = 100
	maxAnnouncedText      = 500
	// announceGap keeps calls that only read from costing a message each.
	announceGap = 5 * time.Second
	// keepInSight is how long people see the work of a session that has lapsed.
	keepInSight = 7 * 24 * time.Hour
)

// sight says who sees a session.
type sight int

const (
	hidden sight = iota
	// People see a resting session, and other agents do not.
	resting
	atWork
)

// activate notes a use, and shows the session. byAgent is false for a tool's polling.
func (s *session) activate(byAgent bool) {
	s.lastUsed = time.Now()
	if byAgent {
		s.Active = s.lastUsed
	}
	if byAgent && s.sight != atWork || s.sight == hidden {
		s.show(atWork)
	} else if s.Active.Sub(s.announced) > announceGap {
		s.announce()
	}
	s.joinChannel()
}

// showUnused is for a session that no call is using. It stays in sight only for the work that it holds.
func (s *session) showUnused(now time.Time) {
	hasWork := len(s.work.Modified()) > 0 || len(s.Unsettled) > 0
	switch {
	case !hasWork || s.Damage != "" || s.Status == abandoned:
		s.show(hidden)
	case s.Status == active && !s.FolderDeleted:
		s.show(atWork)
	case s.Status == stranded && now.Sub(s.Since) > keepInSight || errors.Is(s.readChangeset(), errFenced):
		s.show(hidden)
	case s.sight != resting || s.FolderDeleted:
		s.show(resting)
	}
}

func (s *session) show(to sight) {
	if to == hidden && s.sight != hidden {
		s.m.Presence.Remove(s.Codebase, s.Alias)
	}
	s.sight = to
	s.announce()
}

// announce tells every node how the session stands, unless it is hidden.
func (s *session) announce() {
	if s.sight == hidden {
		return
	}
	paths := s.work.Modified()
	shown := presence.Session{
		Codebase: s.Codebase, Alias: s.Alias, Agent: s.Agent, Intent: s.Intent, Changeset: s.Changeset,
		Resting: s.sight == resting, Lapsed: s.Status == stranded, Deleted: s.FolderDeleted,
		Active: cmp.Or(s.Active, s.Since), Edited: s.Edited, Changed: len(paths), Landed: s.work.Landed,
		Verifying: s.verifying.isRunning(), Conflicts: s.openConflicts(), Refusal: s.Refusal,
	}
	if s.sight == atWork {
		shown.Files = map[string][]string{}
		for _, path := range paths[:min(len(paths), maxAnnouncedFiles)] {
			symbols := s.work.Draft(path).Touched()
			shown.Files[path] = symbols[:min(len(symbols), maxAnnouncedSymbols)]
		}
	}
	s.announced = s.Active
	s.m.Presence.Set(shown)
}

// openConflicts lists the workspace's and then the work folder's.
func (s *session) openConflicts() []presence.Conflict {
	if !s.work.HasConflicts() {
		return s.Unsettled
	}
	if s.conflicts == nil {
		found, _ := s.work.Conflicts() // the agent's own call reports what cannot be read
		for _, c := range found[:min(len(found), maxAnnouncedConflicts)] {
			intent := fmt.Sprintf("%.*s", maxAnnouncedText, c.Intent)
			s.conflicts = append(s.conflicts, presence.Conflict{Path: c.Path, Symbol: c.Symbol, Agent: c.Agent, Alias: c.Alias, Intent: intent})
		}
	}
	known := func(c presence.Conflict) bool { return slices.Contains(s.conflicts, c) }
	return slices.Concat(s.conflicts, slices.DeleteFunc(slices.Clone(s.Unsettled), known))
}

// changesFiles tells an edit from a write of what the session holds already, which a work folder often makes.
func (s *session) changesFiles(update workspace.Update) bool {
	for path, after := range update.Drafts {
		before := s.work.Draft(path).Edited
		if (before == nil) != (after.Edited == nil) || before != nil && *before != *after.Edited {
			return true
		}
	}
	return false
}

// noteOutcome keeps a refusal that the replicated state has no record of, until the next edit or try.
func (s *session) noteOutcome(a Activity) {
	if a.Kind == ActivityWrite {
		return
	}
	refusal := unrecorded(a)
	if refusal == s.Refusal || refusal == "" && a.Err != nil {
		return
	}
	if s.editHeader(func(h *header) { h.Refusal = refusal }) != nil {
		s.Refusal = refusal // it is advice, and can do without the disk
	}
	s.announce()
}

// unrecorded gives "" for a stop that waits for a person, for a failed gate, and for a call that only came out of turn.
func unrecorded(a Activity) string {
	cause := cmp.Or(a.Refused, a.Err)
	stopped, isStop := errors.AsType[*oversight.Stopped](cause)
	switch code := fault.CodeOf(cause); {
	case code == gates.CannotRun:
		return "no node can run the gates: `agentmesh gates --run` says why"
	case isStop && (stopped.NeedsPerson() || code == string(policy.StaleEvidence) || code == string(policy.NotReady)):
	case isStop || a.Refused != nil:
		return fmt.Sprintf("%.*s", maxAnnouncedText, cause.Error())
	}
	return ""
}
