package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Log commits an entry and returns what applying it gave, once this node's
// state includes it. consensus.Node.Propose and consensus.Term.Append are Logs.
type Log func(ctx context.Context, entry []byte) ([]byte, error)

// Do stamps a command with the time, unless it has one, and commits it. If
// Apply refuses it, the error is a *Refusal.
func (l Log) Do(ctx context.Context, command *record.Command) error {
	if command.Time == 0 {
		command.Time = time.Now().UnixMilli()
	}
	needed, err := versionNeeded(command)
	if err != nil {
		return err
	}
	entry, err := proto.MarshalOptions{}.MarshalAppend([]byte{byte(needed)}, command)
	if err != nil {
		return fmt.Errorf("encode a command: %w", err)
	}
	reply, err := l(ctx, entry)
	if err != nil {
		return err
	}
	var result record.Result
	if err := proto.Unmarshal(reply, &result); err != nil {
		return fmt.Errorf("decode a command's result: %w", err)
	}
	if result.Refusal != record.Refusal_REFUSAL_NONE {
		return &Refusal{result.Refusal, result.Message}
	}
	return nil
}

func decodeCommand(entry []byte) (*record.Command, error) {
	if len(entry) == 0 {
		return nil, errors.New("the command is empty")
	}
	if err := checkKnown("the command", uint32(entry[0])); err != nil {
		return nil, err
	}
	var command record.Command
	if err := proto.Unmarshal(entry[1:], &command); err != nil {
		return nil, fmt.Errorf("the command is damaged: %w", err)
	}
	return &command, nil
}

// Refusal is Apply's reason for not carrying out a command.
type Refusal struct {
	Reason  record.Refusal
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Unwrap lets a refusal that nobody handles reach the caller with a fitting kind.
func (r *Refusal) Unwrap() error {
	kind := fault.Precondition
	switch r.Reason {
	case record.Refusal_REFUSAL_INVALID:
		kind = fault.Invalid
	case record.Refusal_REFUSAL_NOT_FOUND:
		kind = fault.NotFound
	case record.Refusal_REFUSAL_EXISTS:
		kind = fault.Exists
	}
	return &fault.Error{Kind: kind, Message: r.Message}
}

// Refused reports whether err is a refusal for that reason.
func Refused(err error, reason record.Refusal) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Reason == reason
}

func refuse(reason record.Refusal, format string, args ...any) error {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}
