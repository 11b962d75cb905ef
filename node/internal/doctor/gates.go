package doctor

import (
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/preflight"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// Heads checks the gates of each codebase, by what this node lacks for them and by their last run
// on the head. alone says that no other node could run them. It reports whether any runs a command.
func (r *Report) Heads(store *state.Store, gates *preflight.Service, alone bool) (gated bool) {
	codebases, err := store.Codebases()
	r.Unreadable("gates", err)
	for _, codebase := range codebases {
		head, err := gates.Head(codebase.Name)
		r.Unreadable("gates", err)
		// Policies has told of a file that cannot be read, which leaves no profile.
		if err == nil && head.Profile != "" {
			gated = gated || head.RunsCommands()
			r.head(head, alone)
		}
	}
	return gated
}

func (r *Report) head(h preflight.Head, alone bool) {
	run := "`agentmesh gates --run --codebase " + h.Codebase + "`"
	fault := r.Warn
	// The last run may have been on any node, so its failure to start is every node's.
	if alone || h.Last != nil && !h.Outdated() && h.Last.Outcome == preflight.CannotRun {
		fault = r.Problem
	}
	for _, problem := range h.Problems {
		fault("gates", "mend that, then check with "+run, "this node cannot run the gates of %s: %s", h.Codebase, problem)
	}
	switch {
	case len(h.Problems) > 0:
	case h.Profile == policy.Structural:
		r.OK("gates", "%s has the structural profile, so its landings are unverified", h.Codebase)
	case h.Last == nil || h.Outdated():
		r.untried(h, run)
	case h.Last.Outcome == preflight.CannotRun:
		r.Problem("gates", "mend that, then check with "+run, "%s", describeRun(h))
	case h.Last.Outcome == preflight.Failed:
		r.Warn("gates", "land a fix, or see the failure again with "+run, "%s", describeRun(h))
	default:
		r.OK("gates", "%s at %s: %s", h.Codebase, state.VersionName(h.Last.Version), h.Last.Summary)
	}
}

func (r *Report) untried(h preflight.Head, run string) {
	if h.Trying {
		r.OK("gates", "those of %s are being tried on its head", h.Codebase)
	} else {
		r.OK("gates", "this node lacks nothing that those of %s are known to need; %s tries them", h.Codebase, run)
	}
}

func describeRun(h preflight.Head) string {
	return strings.TrimSpace(h.Codebase + " at " + state.VersionName(h.Last.Version) + ": " + h.Last.Summary + "\n" + h.Last.Detail)
}
