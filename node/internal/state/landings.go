package state

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// CodeUnknownAgent is the code of the refusal of a name that no landing has.
const CodeUnknownAgent = "unknown_agent"

// itemSuffix is what `run` adds to a worker's name, for each item's agent.
var itemSuffix = regexp.MustCompile(`\.w-[0-9a-f]{12}$`)

// Landings picks versions by their records. The zero value picks all.
type Landings struct {
	// Agent is an agent's name, or a worker's for all of its agents.
	Agent string
	Since time.Time
}

func (l Landings) byAgent(v *record.Version) bool {
	rest, begins := strings.CutPrefix(v.Agent, l.Agent)
	return l.Agent == "" || begins && (rest == "" || itemSuffix.FindString(rest) == rest)
}

// FindLandings lists up to limit of the versions from last down to first that a filter picks.
// If the filter's agent has never landed anything, the error names those that have.
func (s *Store) FindLandings(codebase string, first, last uint64, filter Landings, limit int) (found []*record.Version, err error) {
	for number := last; number >= max(first, 1) && len(found) < limit; number-- {
		v, err := s.Version(codebase, number)
		if err != nil {
			return nil, err
		}
		if filter.byAgent(v) && !time.UnixMilli(v.Time).Before(filter.Since) {
			found = append(found, v)
		}
	}
	if len(found) == 0 && filter.Agent != "" {
		return nil, s.requireAgent(codebase, filter)
	}
	return found, nil
}

func (s *Store) requireAgent(codebase string, filter Landings) error {
	const shown = 30
	head, err := s.Codebase(codebase)
	var known []string
	for number := head.GetVersion(); number > 1 && err == nil; number-- {
		var v *record.Version
		if v, err = s.Version(codebase, number); err != nil || filter.byAgent(v) {
			return err
		}
		if name := itemSuffix.ReplaceAllString(v.Agent, ""); len(known) <= shown && !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	switch {
	case err != nil:
		return err
	case len(known) == 0:
		return fault.Coded(fault.Precondition, CodeUnknownAgent, "no agent has landed anything in %s yet", codebase)
	case len(known) > shown:
		known[shown] = "and more, which `agentmesh log` shows"
	}
	return fault.Coded(fault.Precondition, CodeUnknownAgent, "no agent named %.200q has landed anything. These have, the latest first: %s", filter.Agent, strings.Join(known, ", "))
}
