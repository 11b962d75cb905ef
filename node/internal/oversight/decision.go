package oversight

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Decision is a person's answer to an escalation.
type Decision struct {
	Escalation string
	Grant      bool
	Note       string
	// Work is the choice that grants a priority decision.
	Work string
}

// The codes of a decision on an escalation that is no longer open.
const (
	AlreadyDecided   = "already_decided"
	RequestChanged   = "request_changed"
	RequestWithdrawn = "request_withdrawn"
)

// Decide grants or denies exactly what an escalation shows.
func (o Overseer) Decide(ctx context.Context, codebase string, by Actor, d Decision) (*record.Escalation, error) {
	if err := CheckText("note", d.Note); err != nil {
		return nil, err
	}
	e, err := o.Store.Escalation(codebase, d.Escalation)
	if err != nil {
		return nil, err
	}
	if err := o.mayDecide(by, e.Decider, e.Paths); err != nil {
		return nil, err
	}
	switch {
	case e.State != state.Asked:
		return nil, o.errNotOpen(codebase, e)
	case !d.Grant:
	case !e.Grantable:
		return nil, fault.New(fault.Precondition, "no grant lifts escalation %s. Needed: %s", e.Id, e.Needed)
	case len(e.Choices) > 0 && !slices.Contains(e.Choices, d.Work):
		return nil, fault.New(fault.Invalid, "escalation %s asks for a choice: give --item with one of %s", e.Id, strings.Join(e.Choices, ", "))
	case len(e.Choices) == 0 && d.Work != "":
		return nil, fault.New(fault.Invalid, "escalation %s asks for no choice of work: leave out --item", e.Id)
	case len(e.Choices) == 0 && e.Identity == by.Identity:
		return nil, errOwn(by)
	}
	decide := &record.Decide{Id: e.Id, Grant: d.Grant, Identity: by.Identity, Note: d.Note, WorkId: d.Work}
	err = o.do(ctx, codebase, &record.Command{Action: &record.Command_Decide{Decide: decide}})
	lost := state.Refused(err, record.Refusal_REFUSAL_STALE)
	if err != nil && !lost {
		return nil, err
	}
	decided, readErr := o.Store.Escalation(codebase, e.Id)
	switch {
	case readErr != nil:
		return nil, readErr
	case lost && decided.State == state.Asked && e.Submission == 0:
		return nil, err
	// Apply takes the opposite decision, by one identity in the same millisecond, for a repeat.
	case lost || d.Grant == (decided.State == state.Denied):
		return nil, o.errNotOpen(codebase, decided)
	}
	return decided, nil
}

// errNotOpen tells the person whose decision came too late what came first.
func (o Overseer) errNotOpen(codebase string, e *record.Escalation) error {
	if e.DecidedBy != "" {
		decision, note := "granted", ""
		if e.State == state.Denied {
			decision = "denied"
		}
		if e.Note != "" {
			note = fmt.Sprintf(" (%.200q)", e.Note)
		}
		return fault.Coded(fault.Precondition, AlreadyDecided, "escalation %s was already %s by %s at %s%s, and that is final",
			e.Id, decision, e.DecidedBy, time.UnixMilli(e.DecidedAt).UTC().Format(time.RFC3339), note)
	}
	successor, err := o.Successor(codebase, e)
	switch {
	case err != nil:
		return err
	case successor != "":
		return fault.Coded(fault.Precondition, RequestChanged,
			"the change is no longer the one that escalation %s shows, so nothing was decided. Look at the new one: `agentmesh escalations show %s`", e.Id, successor)
	case e.State == state.Asked:
		return fault.Coded(fault.Precondition, RequestChanged, "a later submission has replaced the one that escalation %s shows, so nothing was decided", e.Id)
	}
	return fault.Coded(fault.Precondition, RequestWithdrawn, "escalation %s was withdrawn, and its agent no longer waits for it", e.Id)
}

// Successor finds the open escalation that has taken a withdrawn one's place, or "".
func (o Overseer) Successor(codebase string, e *record.Escalation) (string, error) {
	if e.State != state.Withdrawn {
		return "", nil
	}
	m, err := o.mandate(codebase, e.ChangesetId)
	for _, next := range slices.Backward(m.escalations) {
		if next.State == state.Asked && next.Code == e.Code {
			return next.Id, nil
		}
	}
	return "", err
}

func errOwn(by Actor) error {
	return fault.New(fault.Denied, "%s is the author, and nobody may approve their own work: use a reviewer's token with another identity", by.Identity)
}

// mayDecide keeps people from giving what their own token does not have.
func (o Overseer) mayDecide(by Actor, least record.Role, paths []string) error {
	token, err := o.Token(by)
	if err != nil {
		return err
	}
	if token.Role < least {
		return fault.New(fault.Denied, "this takes the %s role, and the token has the %s role", state.RoleName(least), state.RoleName(token.Role))
	}
	// What names no paths, such as a push, may concern any.
	if len(paths) == 0 {
		paths = []string{"**"}
	}
	for _, path := range paths {
		if !policy.Within(token.Paths, path) {
			return fault.New(fault.Denied, "%s is outside the token's paths (%s): ask someone whose token covers it", path, policy.List(token.Paths))
		}
	}
	return nil
}

// Submitted is a changeset's latest submission, as what it would do to the head.
type Submitted struct {
	Attempt
	Record  *record.Changeset
	Receipt string
	// Conflicts says that it does not merge onto the head. The attempt is then from its own base.
	Conflicts bool
}

// Merger merges what ours changed since base into head, and reports whether that is free of conflicts.
type Merger func(base, ours, head gitobj.Tree) (merged gitobj.Tree, clean bool, err error)

// Submission finds a submission that waits to be merged.
func (o Overseer) Submission(codebase, changeset string, merge Merger) (Submitted, error) {
	stored, err := o.Store.Changeset(codebase, cut(changeset, 100))
	switch {
	case err != nil:
		return Submitted{}, err
	case stored == nil:
		return Submitted{}, fault.New(fault.NotFound, "changeset %.60q has no submission: `agentmesh escalations list` shows those that wait", changeset)
	case stored.State == state.Merged || stored.State == state.Closed:
		return Submitted{}, fault.New(fault.Precondition, "the last submission of changeset %s is already merged or closed", stored.Id)
	}
	s := Submitted{Record: stored, Attempt: Attempt{
		Codebase:   codebase,
		Changeset:  stored.Id,
		Agent:      stored.Agent,
		Intent:     stored.Intent,
		By:         Actor{Identity: stored.Identity},
		Reverts:    stored.Reverts,
		Submission: stored.Submission,
	}}
	if s.Rules, s.Version, err = o.HeadRules(codebase); err != nil {
		return s, err
	}
	base, err := o.Store.VersionTree(codebase, stored.BaseVersion)
	if err != nil {
		return s, err
	}
	from, ours := s.Rules.tree, o.Store.Tree(codebase, gitobj.HashFrom(stored.Tree))
	merged, clean, err := merge(base, ours, from)
	if err != nil {
		return s, err
	}
	if s.Content, s.Conflicts = merged, !clean; s.Conflicts {
		from, s.Version, s.Content = base, stored.BaseVersion, ours
	}
	if s.Changes, err = from.Diff(s.Content); err != nil {
		return s, err
	}
	evidence := stored.Evidence
	s.Receipt, err = receipt(s.Rules, stored.Id, stored.Submission, stored.Tree, s.Changes, evidence.GetTree(), evidence.GetPassed(), evidence.GetProfile())
	return s, err
}

// Patch shows the whole submission, up to a size in bytes.
func (s Submitted) Patch(limit int) string {
	changes := slices.Clone(s.Changes)
	for i := range changes {
		changes[i].Path = policy.Spell(changes[i].Path)
	}
	return render(s.Content, changes, limit).Text
}

// HeadRules reads the policy of a codebase's latest version on this node.
func (o Overseer) HeadRules(codebase string) (rules Rules, version uint64, err error) {
	stored, err := o.Store.Codebase(codebase)
	if err != nil {
		return rules, 0, err
	}
	rules, err = RulesOf(o.Store.Head(stored))
	return rules, stored.Version, err
}

// ApprovalStops is what keeps a submission waiting for a reviewer, if anything.
func (o Overseer) ApprovalStops(s Submitted) ([]policy.Stop, error) {
	c, err := o.gather(s.Attempt)
	c.Landing = &policy.Landing{Submission: s.Record.Submission}
	return policy.DecideApproval(c).Stops, err
}

// Approve approves the submission that a receipt names.
func (o Overseer) Approve(ctx context.Context, by Actor, s Submitted, receipt, note string) (*record.Escalation, error) {
	if s.Record.Identity == by.Identity {
		return nil, errOwn(by)
	}
	if err := checkReceipt(receipt, s.Receipt, "agentmesh approve "+s.Changeset); err != nil {
		return nil, err
	}
	stops, err := o.ApprovalStops(s)
	if err != nil {
		return nil, err
	}
	if len(stops) == 0 {
		return nil, fault.New(fault.Precondition, "submission %d is approved already, or changes nothing under approval_paths", s.Record.Submission)
	}
	if err := errors.Join(o.mayDecide(by, record.Role_ROLE_REVIEWER, stops[0].Paths), CheckText("note", note)); err != nil {
		return nil, err
	}
	e, err := o.file(ctx, s.Attempt, "Merge", stops[0], "")
	if err != nil {
		return nil, err
	}
	return o.Decide(ctx, s.Codebase, by, Decision{Escalation: e.Id, Grant: true, Note: note})
}

// receipt is a hash of what a person has looked at, and of the policy.
func receipt(rules Rules, parts ...any) (string, error) {
	files, err := policyFiles(rules.tree)
	digest := sha256.New()
	for _, part := range append(parts, files[0].Hash, files[1].Hash) {
		fmt.Fprintf(digest, "%q\n", fmt.Sprint(part))
	}
	return hex.EncodeToString(digest.Sum(nil)[:12]), err
}

// checkReceipt does not give the current receipt away: it comes with what it covers.
func checkReceipt(given, current, show string) error {
	conflict := "the work, its evidence or the policy has changed since that receipt"
	switch strings.ToLower(strings.TrimSpace(given)) {
	case current:
		return nil
	case "":
		conflict = "the call has no receipt"
	}
	return Stop(policy.ReceiptRequired, conflict, "look at it with `"+show+"`, then repeat this with the receipt shown there")
}
