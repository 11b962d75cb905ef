// Package fault is the error for a call that the node refuses. Its kind tells
// the caller what to do about it, so nobody matches on text; its message names
// the cause and the next step.
package fault

import (
	"errors"
	"fmt"
)

// Kind sorts refusals. The values cross the wire between nodes: only append.
type Kind int32

// The kinds. Internal is every error that is not a fault.
const (
	Internal Kind = iota
	Invalid
	NotFound
	Exists
	// Precondition means that another call must come first.
	Precondition
	Unauthenticated
	Denied
	// Limit means that the input or the load is past a stated limit.
	Limit
	Unavailable
)

// Error is a refusal.
type Error struct {
	Kind    Kind
	Message string
	// Code, if set, tells this refusal from others of its kind. Clients get it as the status's ErrorInfo.
	Code string
	// Details reach gRPC clients as trailing metadata.
	Details map[string]string
}

func (e *Error) Error() string { return e.Message }

// New makes a refusal.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Coded makes a refusal that clients can act on. Its message starts with the code, for those that show only text.
func Coded[Code ~string](kind Kind, code Code, format string, args ...any) error {
	return &Error{Kind: kind, Code: string(code), Message: string(code) + ": " + fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the first refusal that err wraps, or "".
func CodeOf(err error) string {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}

// KindOf returns the kind of the first refusal that err wraps.
func KindOf(err error) Kind {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Kind
	}
	return Internal
}
