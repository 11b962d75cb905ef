package oversight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Stopped is a refusal by policy. Its message starts with the first stop's code.
type Stopped struct {
	Stops []policy.Stop
	// Held says that the change lands by itself once the stops are lifted.
	Held bool
	// filings has each stop that was escalated.
	filings map[int]filing
}

// filing is a stop's escalation, or why it has none.
type filing struct {
	*record.Escalation
	err error
}

// Stop makes the error for a stop that summons nobody.
func Stop(code policy.Code, conflict, needed string) error {
	return &Stopped{Stops: []policy.Stop{{Code: code, Conflict: conflict, Needed: needed}}}
}

// Message describes one of the stops.
func (s *Stopped) Message(i int) string {
	f, escalated := s.filings[i]
	var outcome string
	switch {
	case !escalated:
		return s.Stops[i].String()
	case f.err != nil:
		outcome = fmt.Sprintf("No escalation could be filed, so repeat the call (%v)", f.err)
	case f.State == state.Denied:
		outcome = state.DescribeDenial(f.Escalation)
	case f.State != state.Asked:
		outcome = fmt.Sprintf("Escalation %s has just been %s: repeat the call", f.Id, state.EscalationStateName(f.State))
	case !f.Grantable:
		outcome = fmt.Sprintf("Escalation %s is open, and tells an operator what is needed. No grant lifts this stop", f.Id)
	case s.Held:
		outcome = fmt.Sprintf("Escalation %s is open. The change is held, and lands by itself once that is granted", f.Id)
	default:
		outcome = fmt.Sprintf("Escalation %s is open: try again once it is decided, which `agentmesh watch` tells", f.Id)
	}
	return s.Stops[i].String() + ". " + outcome
}

func (s *Stopped) Error() string {
	messages := make([]string, len(s.Stops))
	for i := range messages {
		messages[i] = s.Message(i)
	}
	return strings.Join(messages, "\n")
}

// Unwrap gives the stop's kind of fault.
func (s *Stopped) Unwrap() error {
	code, kind := s.Stops[0].Code, fault.Precondition
	switch code {
	case policy.ScopeExpansion, policy.ProtectedPath, policy.DestructiveAction, policy.ExternalAction, policy.CredentialFound:
		kind = fault.Denied
	}
	return &fault.Error{Kind: kind, Code: string(code), Message: s.Error(), Details: map[string]string{"agentmesh-stop": string(code)}}
}

// NeedsPerson reports that the agent cannot lift every stop alone.
func (s *Stopped) NeedsPerson() bool {
	return slices.ContainsFunc(s.Stops, func(stop policy.Stop) bool { return stop.Decider != policy.Nobody })
}

// Escalate files a record for each stop that needs a person, unless it has one,
// and returns the stops with how those stand. action is what was blocked.
func (o Overseer) Escalate(ctx context.Context, a Attempt, action string, stops []policy.Stop) *Stopped {
	stopped := &Stopped{Stops: stops, filings: map[int]filing{}}
	for i, stop := range stops {
		if stop.Decider != policy.Nobody {
			e, err := o.file(ctx, a, action, stop, "")
			stopped.filings[i] = filing{e, err}
		}
	}
	return stopped
}

// file returns a stop's escalation, and makes it if there is none.
func (o Overseer) file(ctx context.Context, a Attempt, action string, stop policy.Stop, deviation string) (*record.Escalation, error) {
	e, err := o.fileOnce(ctx, a, action, stop, deviation)
	if state.Refused(err, record.Refusal_REFUSAL_EXISTS) {
		return o.fileOnce(ctx, a, action, stop, deviation)
	}
	return e, err
}

func (o Overseer) fileOnce(ctx context.Context, a Attempt, action string, stop policy.Stop, deviation string) (*record.Escalation, error) {
	m, err := o.mandate(a.Codebase, a.Changeset)
	if err != nil {
		return nil, err
	}
	e := m.answer(a, stop)
	command := &record.Escalate{Escalation: e}
	switch {
	case e == nil:
		if command, err = o.newEscalation(ctx, a, action, stop); err != nil {
			return nil, err
		}
		e = command.Escalation
		m.carryDeviations(command)
	case deviation == "" || e.Deviation != "" || e.State != state.Asked:
		return e, nil
	}
	e.WorkId, e.Deviation = m.work.GetId(), cmp.Or(deviation, e.Deviation)
	if err := o.do(ctx, a.Codebase, &record.Command{Action: &record.Command_Escalate{Escalate: command}}); err != nil {
		return nil, err
	}
	return o.Store.Escalation(a.Codebase, e.Id)
}

// answer finds the escalation that already stands for a stop, and shows the attempt's very change.
// An open one must ask for no more than the stop needs, unless the agent chose to.
func (m mandate) answer(a Attempt, stop policy.Stop) *record.Escalation {
	for _, e := range m.escalations {
		var answers bool
		switch {
		case e.Code != string(stop.Code) || e.Subject != stop.Subject:
		case len(stop.Paths) == 0:
			answers = e.State != state.Granted && e.Conflict == cut(stop.Conflict, maxText)
		case e.State == state.Asked && e.Deviation == "":
			answers = slices.Equal(e.Paths, stop.Paths) && len(a.asShown(e)) == len(e.Paths)
		default:
			shown := setOf(a.asShown(e))
			answers = !slices.ContainsFunc(stop.Paths, func(path string) bool { return !shown[path] })
		}
		if answers {
			return e
		}
	}
	return nil
}

// carryDeviations gives a new escalation the agent's reason for the same paths, and has it replace those that show other content.
func (m mandate) carryDeviations(command *record.Escalate) {
	e := command.Escalation
	asked := setOf(e.Paths)
	for _, old := range m.escalations {
		overlaps := slices.ContainsFunc(old.Paths, func(path string) bool { return asked[path] })
		if old.Deviation != "" && old.State != state.Denied && old.Code == e.Code && old.Subject == e.Subject && overlaps {
			e.Deviation, command.Replaces = old.Deviation, append(command.Replaces, old.Id)
		}
	}
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func (o Overseer) newEscalation(ctx context.Context, a Attempt, action string, stop policy.Stop) (*record.Escalate, error) {
	submission, err := o.Store.Changeset(a.Codebase, a.Changeset)
	if err != nil {
		return nil, err
	}
	blocked := setOf(stop.Paths)
	stopped := a.changesOf(stop.Paths)
	safe := slices.DeleteFunc(slices.Clone(a.Changes), func(c gitobj.Change) bool { return blocked[policy.Spell(c.Path)] })
	e := &record.Escalation{
		Id:            newID("e-"),
		Code:          string(stop.Code),
		ChangesetId:   a.Changeset,
		Version:       a.Version,
		Agent:         a.Agent,
		Identity:      a.By.Identity,
		Intent:        a.Intent,
		BlockedAction: action,
		Conflict:      cut(stop.Conflict, maxText),
		SafeWork:      describeSafeWork(safe, submission),
		Needed:        cut(stop.Needed, maxText),
		Subject:       stop.Subject,
		Paths:         stop.Paths,
		Choices:       stop.Choices,
		Decider:       record.Role_ROLE_OPERATOR,
		Grantable:     stop.Grantable,
		Shown:         shownOf(stopped),
	}
	if stop.Decider == policy.Reviewer {
		e.Decider = record.Role_ROLE_REVIEWER
	}
	if stop.Code == policy.ApprovalRequired {
		if e.Submission = submission.GetSubmission(); stop.Subject != policy.SubmissionSubject(e.Submission) {
			return nil, fault.New(fault.Precondition, "a later submission has replaced %s", stop.Subject)
		}
	}
	shown := render(a.Content, stopped, maxStoredPatch)
	if shown.incomplete {
		return nil, errors.New("a file of the change cannot be read")
	}
	command := &record.Escalate{Escalation: e, ForSubmission: a.Submission}
	if e.Patch = shown.Text; strings.HasSuffix(e.Patch, cutMark) {
		command.Uploaded, err = o.storeToShow(ctx, a, stopped)
	}
	return command, err
}

func describeSafeWork(safe []gitobj.Change, submission *record.Changeset) string {
	done := []string{"No other file is changed"}
	if len(safe) > 0 {
		paths := make([]string, len(safe))
		for i, c := range safe {
			paths[i] = policy.Spell(c.Path)
		}
		done[0] = "Also changed: " + policy.List(paths)
	}
	switch {
	case submission == nil:
		done = append(done, "Nothing is submitted")
	case submission.State == state.Merged:
	case submission.Stopped && submission.Evidence == nil:
		done = append(done, fmt.Sprintf("Submission %d is stored, and its gates run after the grant", submission.Submission))
	case submission.Evidence.Verified():
		done = append(done, fmt.Sprintf("Submission %d passed its %s gates", submission.Submission, submission.Evidence.Profile))
	case submission.Evidence.GetPassed():
		done = append(done, fmt.Sprintf("Submission %d passed its %s gates, but is unverified: none that runs a command passed", submission.Submission, submission.Evidence.Profile))
	default:
		done = append(done, fmt.Sprintf("Submission %d is stored, and has not passed its gates", submission.Submission))
	}
	if landed := submission.GetLandedVersion(); landed != 0 {
		done = append(done, "Its last landing is "+state.VersionName(landed))
	}
	return strings.Join(done, ". ")
}

// Deviate records why an attempt needs its paths outside the scope. Where they
// need both a reviewer and an operator, it files two records and returns the last.
func (o Overseer) Deviate(ctx context.Context, a Attempt, reason string) (e *record.Escalation, err error) {
	if reason, err = requireText("reason", reason); err != nil {
		return nil, err
	}
	c, err := o.gather(a)
	if err != nil {
		return nil, err
	}
	c.Grants = slices.DeleteFunc(c.Grants, func(g policy.Grant) bool { return g.Pending })
	for _, stop := range policy.Decide(c).Stops {
		switch stop.Code {
		case policy.OrientationMissing:
			return nil, o.Escalate(ctx, a, "RecordDeviation", []policy.Stop{stop})
		case policy.ScopeExpansion:
			if e, err = o.file(ctx, a, "Merge", stop, reason); err != nil {
				return nil, err
			}
		}
	}
	if e == nil {
		return nil, fault.New(fault.Precondition, "nothing is outside the scope, so there is no deviation to record: name the files that you need")
	}
	return e, nil
}

// Escalations lists a codebase's open escalations, or all, newest first and
// without their patches.
func (o Overseer) Escalations(codebase string, all bool) ([]*record.Escalation, error) {
	var found []*record.Escalation
	err := o.Store.Escalations(codebase, func(e *record.Escalation) {
		if e.Patch = ""; all || e.State == state.Asked {
			found = append(found, e)
		}
	})
	slices.SortStableFunc(found, func(a, b *record.Escalation) int { return int(b.CreatedAt - a.CreatedAt) })
	return found, err
}
