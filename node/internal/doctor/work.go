package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// maxNamed is how many of a kind one finding names.
const maxNamed = 5

// Unreadable notes that a check could not read the node's own state, if err says so.
func (r *Report) Unreadable(check string, err error) {
	if err != nil {
		r.Problem(check, "run `agentmesh fsck`", "the node cannot read its state: %v", err)
	}
}

// Policies checks the policy at the head of each codebase.
func (r *Report) Policies(store *state.Store) {
	codebases, err := store.Codebases()
	r.Unreadable("policy", err)
	for _, codebase := range codebases {
		rules, err := oversight.RulesOf(store.Head(codebase))
		r.Unreadable("policy", err)
		if rules.Broken != nil {
			r.Problem("policy", "land a mended file with an operator's token; `agentmesh policy check` tests it first", "nothing else lands on %s: %v", codebase.Name, rules.Broken)
		}
	}
	r.okIfSilent("policy", "every codebase's policy can be read")
}

// Work names what will be discarded unless somebody comes back to it.
func (r *Report) Work(stranded []session.Unlanded, orphans []admin.Orphan, retention time.Duration) {
	until := func(since time.Time) string { return since.Add(retention).UTC().Format(time.DateOnly) }
	slices.SortFunc(stranded, func(a, b session.Unlanded) int { return a.Since.Compare(b.Since) })
	if len(stranded) > 0 {
		r.Warn("work", "resume each by its session id, or with `agentmesh sync` in its work folder; --retention keeps them longer",
			"stranded sessions on this node hold edits that have not landed: %s", name(stranded, func(u session.Unlanded) string {
				return fmt.Sprintf("changeset %s of %.40q, kept until %s", u.Changeset, u.Agent, until(u.Since))
			}))
	}
	slices.SortFunc(orphans, func(a, b admin.Orphan) int { return int(a.SubmittedAt - b.SubmittedAt) })
	if len(orphans) > 0 {
		r.Warn("work", "resume each on any node by its session id; `agentmesh approve CHANGESET` shows its patch and changes nothing",
			"submissions whose session is on no member have not landed: %s", name(orphans, func(o admin.Orphan) string {
				return fmt.Sprintf("changeset %s of %.40q in %s, kept until %s", o.Id, o.Agent, o.Codebase, until(time.UnixMilli(max(o.SubmittedAt, o.Hold.GetChangedAt()))))
			}))
	}
	r.okIfSilent("work", "none is known to be left behind")
}

// Tokens names those that a restore kept from the data folders of the old cluster.
func (r *Report) Tokens(store *state.Store) {
	tokens, err := store.Tokens()
	r.Unreadable("tokens", err)
	var leftOver []string
	for _, token := range tokens {
		if token.GetNodeId() == "" || state.TokenStatusAt(token, time.Now()) != state.TokenActive {
			continue
		}
		removed, err := store.Removed(token.NodeId)
		if r.Unreadable("tokens", err); removed {
			leftOver = append(leftOver, state.TokenID(token.Hash))
		}
	}
	if len(leftOver) > 0 {
		r.Warn("tokens", "once no agent uses them, end each with `agentmesh token revoke ID`",
			"the tokens of nodes from before a restore still hold: %s", name(leftOver, func(id string) string { return id }))
	}
}

func name[T any](items []T, describe func(T) string) string {
	var names []string
	for _, item := range items[:min(len(items), maxNamed)] {
		names = append(names, describe(item))
	}
	if len(items) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(items)-maxNamed))
	}
	return strings.Join(names, "; ")
}
