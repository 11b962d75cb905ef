package client

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
)

// ErrorCode says why the node refused a call, more exactly than its gRPC code does.
// A stop of the policy and a refusal of the AGH Network have their protocol's name as their code.
type ErrorCode string

// The codes that a client meets on the way to a landing.
const (
	NotReady         ErrorCode = "not_ready"
	ValidationFailed ErrorCode = "validation_failed"
	// OtherTree means that the session no longer holds the tree that Land was asked for.
	OtherTree ErrorCode = "other_tree"
	// HistoryRewritten means that a purge has replaced the commit that a work folder has named.
	HistoryRewritten ErrorCode = "history_rewritten"
	// Unread means that a write would replace text which the session has not read.
	Unread ErrorCode = "unread"
	// ConflictMarker means that a file which was given as resolved is not.
	ConflictMarker ErrorCode = "conflict_marker"
	// AttemptOver means that the session's attempt at a work item has ended, or has landed already.
	AttemptOver ErrorCode = "attempt_over"
	// Paused means that no attempt lands until a person lets the agents go on.
	Paused ErrorCode = "paused"
)

// The codes of a decision on an escalation that is no longer open.
const (
	AlreadyDecided ErrorCode = "already_decided"
	// RequestChanged means that the agent has changed what the escalation shows. Another one shows the new change.
	RequestChanged   ErrorCode = "request_changed"
	RequestWithdrawn ErrorCode = "request_withdrawn"
)

// CodeOf returns the code of a call's error, or "" if it has none.
func CodeOf(err error) ErrorCode {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return ErrorCode(info.Reason)
		}
	}
	return ""
}
