package envelope

import (
	"errors"
	"fmt"
)

// Reason is one of the protocol's reason codes. The list is closed.
type Reason string

// The reason codes.
const (
	Malformed          Reason = "malformed"
	Expired            Reason = "expired"
	Duplicate          Reason = "duplicate"
	UnsupportedKind    Reason = "unsupported_kind"
	UnsupportedProfile Reason = "unsupported_profile"
	VerificationFailed Reason = "verification_failed"
	NotTarget          Reason = "not_target"
	NotFound           Reason = "not_found"
	Busy               Reason = "busy"
	Internal           Reason = "internal"
	InteractionClosed  Reason = "interaction_closed"
)

var reasons = []Reason{
	Malformed, Expired, Duplicate, UnsupportedKind, UnsupportedProfile, VerificationFailed,
	NotTarget, NotFound, Busy, Internal, InteractionClosed,
}

// Error is the refusal of an envelope.
type Error struct {
	Reason Reason
	Detail string
	// Header holds the refused envelope's top-level fields, if they were
	// sound, so that a receiver can answer. Nothing in it is verified.
	Header *Envelope
}

func (e *Error) Error() string {
	return string(e.Reason) + ": " + e.Detail
}

// Refuse returns an Error with a formatted detail.
func Refuse(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// ReasonOf returns the reason code of err: empty for nil, and Internal for an
// error that is not a refusal.
func ReasonOf(err error) Reason {
	if err == nil {
		return ""
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Reason
	}
	return Internal
}

func malformed(format string, args ...any) *Error {
	return Refuse(Malformed, format, args...)
}
