package policy

import (
	"fmt"
	"strings"
)

// Code names a stop condition.
type Code string

// The twelve stop conditions of the Agent Collaboration Protocol, and the stop
// for a credential.
const (
	OrientationMissing Code = "orientation_missing"
	ScopeExpansion     Code = "scope_expansion"
	ProtectedPath      Code = "protected_path"
	NotReady           Code = "not_ready"
	ApprovalRequired   Code = "approval_required"
	ValidationFailed   Code = "validation_failed"
	DestructiveAction  Code = "destructive_action"
	ExternalAction     Code = "external_action"
	ReceiptRequired    Code = "receipt_required"
	StaleEvidence      Code = "stale_evidence"
	PriorityDecision   Code = "priority_decision"
	UnsafeRecovery     Code = "unsafe_recovery"

	CredentialFound Code = "credential_found"
)

// Condition explains a code to an agent.
type Condition struct {
	Code           Code
	When, LiftedBy string
}

// Conditions lists every stop.
func Conditions() []Condition {
	return []Condition{
		{OrientationMissing, "the policy cannot be read, or the scope leaves nothing to write", "an operator's fix"},
		{ScopeExpansion, "a change lies outside the scope", "a recorded deviation, granted before Merge"},
		{ProtectedPath, "a protected path is written, deleted, renamed or linked to", "a grant of that very change"},
		{NotReady, "the work item's link or readiness, or the evidence, is missing", "the authorization, or Verify"},
		{ApprovalRequired, "a change lies under approval_paths", "approval of that submission, by a reviewer who is not its author"},
		{ValidationFailed, "a required gate failed or did not finish", "a passing Verify"},
		{DestructiveAction, fmt.Sprintf("a change reverts another agent's landing, or deletes over %d files", MaxDeletions), "a grant"},
		{ExternalAction, "a push goes beyond what agent_push allows", "a grant"},
		{ReceiptRequired, "an approval, acceptance or closeout lacks the current receipt", "repeating it with the receipt"},
		{StaleEvidence, "the content or the policy changed after the evidence", "Verify"},
		{PriorityDecision, "several work items fit and none is selected", "a person's choice"},
		{UnsafeRecovery, "rolling back the agent's own landing would discard others' changes", "a narrower recovery"},
		{CredentialFound, "a submission holds a private key or a token", "removing it, or credential_paths"},
	}
}

// Decider is who must hear of a stop. The values cross the wire between nodes.
type Decider string

// The deciders. A stop that the agent lifts alone summons nobody.
const (
	Nobody   Decider = ""
	Reviewer Decider = "reviewer"
	Operator Decider = "operator"
)

// Stop is a refusal by policy. It crosses the wire between nodes as JSON.
type Stop struct {
	Code Code `json:"code"`
	// Conflict is what is wrong, and Needed the least that would resume the work.
	Conflict string  `json:"conflict"`
	Needed   string  `json:"needed"`
	Decider  Decider `json:"decider,omitempty"`
	// Grantable means that a grant of Subject and Paths, which are spelled, lifts it.
	Grantable bool     `json:"grantable,omitempty"`
	Subject   string   `json:"subject,omitempty"`
	Paths     []string `json:"paths,omitempty"`
	// Choices are the work items of a priority decision.
	Choices []string `json:"choices,omitempty"`
}

func (s Stop) String() string {
	return fmt.Sprintf("%s: %s. Needed: %s", s.Code, s.Conflict, s.Needed)
}

// Grant is a person's decision, for one changeset, to lift one stop.
type Grant struct {
	// ID is the escalation's.
	ID      string
	Code    Code
	Subject string
	// Paths are those of its paths whose change is still the one that was shown.
	Paths []string
	// Pending marks a recorded deviation. It lets its paths through, whatever their change, but not to the landing.
	Pending bool
}

// List names the first few items of a list.
func List(items []string) string {
	const shown = 5
	var names []string
	for _, item := range items[:min(len(items), shown)] {
		names = append(names, fmt.Sprintf("%.150s", item))
	}
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-shown)
	}
	return strings.Join(names, ", ")
}
