package envelope

// State is where an interaction stands.
type State string

// The states of an interaction. The last three are terminal.
const (
	Submitted  State = "submitted"
	Working    State = "working"
	NeedsInput State = "needs_input"
	Completed  State = "completed"
	Failed     State = "failed"
	Canceled   State = "canceled"
)

var states = []State{Submitted, Working, NeedsInput, Completed, Failed, Canceled}

// Terminal reports whether the state is final.
func (s State) Terminal() bool {
	return s == Completed || s == Failed || s == Canceled
}

// Outcome is what a receiver does with an envelope. Only an accepted one is delivered.
type Outcome string

// The outcomes.
const (
	OutcomeAccepted Outcome = "accepted"
	OutcomeIgnored  Outcome = "ignored"
	OutcomeRejected Outcome = "rejected"
)

// Interaction is one piece of work between two peers. It is keyed by channel
// and interaction ID. The zero value is one that has not been opened.
type Interaction struct {
	Initiator string `json:"initiator"`
	Target    string `json:"target"`
	State     State  `json:"state"`
}

// InInteraction reports whether e opens or acts on an interaction.
func (e *Envelope) InInteraction() bool {
	return e.InteractionID != "" && e.Kind != KindGreet && e.Kind != KindWhois && e.Kind != KindSay
}

// Counterparty returns the other participant, or "" if peer is not one.
func (i Interaction) Counterparty(peer string) string {
	switch peer {
	case i.Initiator:
		return i.Target
	case i.Target:
		return i.Initiator
	}
	return ""
}

// Apply returns the interaction after e, which must be InInteraction, and what
// becomes of e. The reason is set when e is rejected.
func (i Interaction) Apply(e *Envelope) (Interaction, Outcome, Reason) {
	isRequest := e.Kind == KindDirect || e.Kind == KindCapability
	if i.State == "" {
		if !isRequest || e.To == "" {
			return i, OutcomeIgnored, ""
		}
		return Interaction{Initiator: e.From, Target: e.To, State: Submitted}, OutcomeAccepted, ""
	}
	other := i.Counterparty(e.From)
	switch {
	case other == "", isRequest && e.To != other:
		return i, OutcomeIgnored, ""
	case i.State.Terminal() && isRequest:
		return i, OutcomeRejected, InteractionClosed
	case i.State.Terminal():
		return i, OutcomeIgnored, ""
	}
	switch body := e.Body.(type) {
	case Trace:
		if body.State == Submitted {
			return i, OutcomeRejected, Internal
		}
		i.State = body.State
	case Receipt:
		switch body.Status {
		case StatusRejected:
			i.State = Failed
		case StatusCanceled:
			i.State = Canceled
		}
	default:
		if i.State == NeedsInput {
			i.State = Working
		}
	}
	return i, OutcomeAccepted, ""
}
