package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type orientInput struct {
	inSession
	Work string `json:"work_id,omitempty" jsonschema:"a work item to select for this session; * takes the one that fits"`
}

type escalateInput struct {
	inSession
	Reason   string   `json:"reason,omitempty" jsonschema:"why the work needs files outside its scope; leave out to only list"`
	Paths    []string `json:"paths,omitempty" jsonschema:"those files; by default, the ones already changed"`
	Withdraw bool     `json:"withdraw,omitempty" jsonschema:"take back the change that is held for a grant; its edits stay"`
}

func (b *bridge) addPolicyTools() {
	addInSession(b, "mesh_orient", writes, "Learn the selected work, scope, protected paths and required evidence; optionally select a work item.", orient)
	addInSession(b, "mesh_escalate", writes, "List this changeset's escalations, or ask a person to widen its scope. A stop files its own.", escalate)
}

func orient(ctx context.Context, s *session, in orientInput) (_ string, err error) {
	var o *agentmeshv1.Orientation
	if in.Work == "" {
		o, err = s.Orient(ctx, "")
	} else {
		o, err = s.SelectWork(ctx, strings.TrimPrefix(in.Work, "*"))
	}
	if err != nil {
		return "", err
	}
	var r report
	r.add("%s at %s (the head is %s). You are %s, with the role %s.", o.Codebase, o.Revision, o.Head, o.Identity, o.Role)
	if o.Work != nil {
		r.add("Work item %s: %q", o.Work.Id, o.Work.Title)
		if o.Work.Body != "" {
			r.add("In the words of %s: %q", o.Work.CreatedBy, clip(o.Work.Body, 4000))
		}
	}
	r.add("declaredAgentMode: %s; effectiveAgentMode: %s; agentModeSource: %s", o.DeclaredAgentMode, o.EffectiveAgentMode, o.AgentModeSource)
	r.add("evidenceProfile: %s; evidenceProfileSource: %s", o.EvidenceProfile, o.EvidenceProfileSource)
	for _, row := range []struct {
		title string
		items []string
	}{
		{"Scope", o.Scope.GetPaths()}, {"Symbols in scope", o.Scope.GetSymbols()}, {"Your token's paths", o.Scope.GetTokenPaths()},
		{"Protected", o.ProtectedPaths}, {"Needs a reviewer", o.ApprovalPaths}, {"Evidence required", o.EvidenceRequired},
	} {
		if len(row.items) > 0 {
			r.add("%s: %s", row.title, strings.Join(row.items, ", "))
		}
	}
	list(&r, o.StopConditions, 20, func(c *agentmeshv1.StopCondition) string { return fmt.Sprintf("%s: %s", c.Code, inToolWords(c.When)) })
	list(&r, o.Stops, 10, func(stop string) string { return "STOPPED: " + inToolWords(stop) })
	r.add("%s", inToolWords(o.HowToEscalate))
	return r.String(), nil
}

func escalate(ctx context.Context, s *session, in escalateInput) (string, error) {
	var r report
	if in.Withdraw {
		held, err := s.Withdraw(ctx)
		if err != nil {
			return "", err
		}
		if held.GetState() == client.HeldWithdrawn {
			r.add("The held change is withdrawn.")
		}
	}
	if in.Reason != "" {
		if _, err := s.RecordDeviation(ctx, in.Reason, in.Paths...); err != nil {
			return "", err
		}
	}
	o, err := s.Orient(ctx, "")
	list(&r, o.GetEscalations(), 20, func(e *agentmeshv1.Escalation) string {
		return fmt.Sprintf("%s is %s: %s. Needs: %s %s", e.Id, e.State, e.Code, inToolWords(e.Needed), clip(e.Note, 600))
	})
	r.addHeld(o.GetHeld())
	if len(o.GetEscalations()) > 0 {
		r.add("To wait for a decision: dk_watch with filter escalation.* and wait. Then repeat the call that was stopped, which tells the outcome.")
	}
	return cmp.Or(r.String(), "This changeset has no escalation."), err
}
