package oversight

import (
	"context"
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
	// outcomes says, for each stop that was escalated, how that stands.
	outcomes map[int]string
}

// Stop makes the error for a stop that summons nobody.
func Stop(code policy.Code, conflict, needed string) error {
	return &Stopped{Stops: []policy.Stop{{Code: code, Conflict: conflict, Needed: needed}}}
}

// Message describes one of the stops.
func (s *Stopped) Message(i int) string {
	if outcome := s.outcomes[i]; outcome != "" {
		return s.Stops[i].String() + ". " + outcome
	}
	return s.Stops[i].String()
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
	stopped := &Stopped{Stops: stops, outcomes: map[int]string{}}
	for i, stop := range stops {
		if stop.Decider == policy.Nobody {
			continue
		}
		switch e, err := o.file(ctx, a, action, stop, ""); {
		case err != nil:
			stopped.outcomes[i] = fmt.Sprintf("No escalation could be filed, so repeat the call (%v)", err)
		case e.State == state.Denied:
			stopped.outcomes[i] = strings.TrimSpace(fmt.Sprintf("Escalation %s was denied by %s. %s", e.Id, e.DecidedBy, e.Note))
		case !e.Grantable:
			stopped.outcomes[i] = fmt.Sprintf("Escalation %s is open, and tells an operator what is needed. No grant lifts this stop", e.Id)
		default:
			stopped.outcomes[i] = fmt.Sprintf("Escalation %s is open: try again once it is decided, which `agentmesh watch` tells", e.Id)
		}
	}
	return stopped
}

// file returns a stop's escalation, and makes it if there is none.
func (o Overseer) file(ctx context.Context, a Attempt, action string, stop policy.Stop, deviation string) (*record.Escalation, error) {
	m, err := o.mandate(a.Codebase, a.Changeset)
	if err != nil {
		return nil, err
	}
	var e *record.Escalation
	if i := slices.IndexFunc(m.escalations, func(e *record.Escalation) bool { return answers(e, stop) }); i >= 0 {
		if e = m.escalations[i]; deviation == "" || e.Deviation != "" || e.State != state.Asked {
			return e, nil
		}
	} else if e, err = o.newEscalation(a, action, stop); err != nil {
		return nil, err
	}
	e.WorkId, e.Deviation = m.work.GetId(), deviation
	if err := o.do(ctx, a.Codebase, &record.Command{Action: &record.Command_Escalate{Escalate: &record.Escalate{Escalation: e}}}); err != nil {
		return nil, err
	}
	return o.Store.Escalation(a.Codebase, e.Id)
}

// answers reports whether an escalation already stands for a stop. An open one
// must ask for no more than the stop needs, unless the agent chose to.
func answers(e *record.Escalation, stop policy.Stop) bool {
	switch {
	case e.State == state.Granted || e.Code != string(stop.Code) || e.Subject != stop.Subject:
		return false
	case len(stop.Paths) == 0:
		return e.Conflict == cut(stop.Conflict, maxText)
	case e.State == state.Asked && e.Deviation == "":
		return slices.Equal(e.Paths, stop.Paths)
	}
	held := setOf(e.Paths)
	return !slices.ContainsFunc(stop.Paths, func(path string) bool { return !held[path] })
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func (o Overseer) newEscalation(a Attempt, action string, stop policy.Stop) (*record.Escalation, error) {
	const maxPatch = 32 << 10
	submission, err := o.Store.Changeset(a.Codebase, a.Changeset)
	if err != nil {
		return nil, err
	}
	blocked := setOf(stop.Paths)
	var stopped, safe []gitobj.Change
	for _, c := range a.Changes {
		if blocked[policy.Spell(c.Path)] {
			stopped = append(stopped, c)
		} else {
			safe = append(safe, c)
		}
	}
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
	}
	if stop.Decider == policy.Reviewer {
		e.Decider = record.Role_ROLE_REVIEWER
	}
	if stop.Code == policy.ApprovalRequired {
		if e.Submission = submission.GetSubmission(); stop.Subject != policy.SubmissionSubject(e.Submission) {
			return nil, fault.New(fault.Precondition, "a later submission has replaced %s", stop.Subject)
		}
	}
	e.Patch, err = patch(a.Content, stopped, maxPatch)
	return e, err
}

func describeSafeWork(safe []gitobj.Change, submission *record.Changeset) string {
	done := []string{"No other file is changed"}
	if len(safe) > 0 {
		paths := make([]string, len(safe))
		for i, c := range safe {
			paths[i] = policy.Spell(c.Path)
		}
		done[0] = "Also changed, and kept in the session: " + policy.List(paths)
	}
	switch {
	case submission == nil:
		done = append(done, "Nothing is submitted")
	case submission.State == state.Merged:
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
