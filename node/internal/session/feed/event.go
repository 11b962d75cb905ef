package feed

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/agentmesh/agentmesh/node/internal/eventfilter"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// The types of events that are not replicated. See state for those that are.
const (
	VerifyStarted = "changeset.verify_started"
	VerifyStep    = "changeset.verify_step"
	// LockReleased follows a merge, once for each file with changed symbols.
	// Nothing is ever locked, but dkod's agents wait for it.
	LockReleased = "symbol.lock.released"
)

// Event is something that a session did. Events are shared between watchers and
// must not be changed. Those that are not replicated cross the wire as JSON.
type Event struct {
	// ID is the same on every node.
	ID string `json:"id"`
	// Cursor is a replicated event's place in its codebase's log, or 0.
	Cursor    uint64   `json:"-"`
	Type      string   `json:"type"`
	Codebase  string   `json:"codebase"`
	Changeset string   `json:"changeset"`
	Agent     string   `json:"agent"`
	Alias     string   `json:"alias"`
	Details   string   `json:"details,omitempty"`
	Files     []File   `json:"files,omitempty"`
	Symbols   []Symbol `json:"symbols,omitempty"`
	// Version is what a merge landed as.
	Version uint64 `json:"-"`
}

// Operation is what happened to a file, in the Agent Protocol's words.
type Operation string

// The operations.
const (
	Add    Operation = "add"
	Modify Operation = "modify"
	Delete Operation = "delete"
	Unlock Operation = "unlock"
)

// File is a file that an event is about.
type File struct {
	Path      string    `json:"path"`
	Operation Operation `json:"operation"`
}

// Symbol is a symbol that an event is about.
type Symbol struct {
	Path   string `json:"path"`
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Change string `json:"change"`
}

// Next is a further event of the same session.
func (e Event) Next(eventType, details string) Event {
	e.ID, e.Type, e.Details = uuid.NewString(), eventType, details
	return e
}

// OperationOf names the step from one entry to another.
func OperationOf(before, after gitobj.Entry) Operation {
	switch {
	case !after.Exists():
		return Delete
	case !before.Exists():
		return Add
	}
	return Modify
}

// FileEventType is the type of the event for a write.
func FileEventType(operation Operation) string {
	switch operation {
	case Add:
		return "file.added"
	case Delete:
		return "file.deleted"
	}
	return "file.modified"
}

// Matches applies a watch's filter.
func (e Event) Matches(filter string) bool {
	return eventfilter.Selects(filter, e.Type, len(e.Symbols) > 0)
}

// expand turns a logged event into those that watchers get.
func expand(codebase string, logged *record.Event) entry {
	id := func(index int) string {
		name := fmt.Sprintf("event %s %d %d %d", codebase, logged.Sequence, logged.Time, index)
		return uuid.NewSHA1(uuid.NameSpaceOID, []byte(name)).String()
	}
	event := Event{
		ID:        id(0),
		Cursor:    logged.Sequence,
		Type:      logged.Type,
		Codebase:  codebase,
		Changeset: logged.ChangesetId,
		Agent:     logged.Agent,
		Alias:     logged.SessionAlias,
		Details:   logged.Details,
		Version:   logged.Version,
	}
	for _, edit := range logged.Edits {
		event.Files = append(event.Files, File{string(edit.Path), OperationOf(state.EntryFrom(edit.Before), state.EntryFrom(edit.After))})
	}
	for _, symbol := range logged.Symbols {
		// A rationale for a whole file is listed with no name.
		if symbol.Name != "" {
			event.Symbols = append(event.Symbols, Symbol{string(symbol.Path), symbol.Name, symbol.Kind, symbol.Change})
		}
	}
	events := entry{event}
	if event.Type != state.EventMerged {
		return events
	}
	for _, file := range event.Files {
		released := event
		released.Symbols = slices.DeleteFunc(slices.Clone(event.Symbols), func(s Symbol) bool { return s.Path != file.Path })
		if len(released.Symbols) > 0 {
			released.ID, released.Type, released.Files = id(len(events)), LockReleased, []File{{file.Path, Unlock}}
			released.Symbols = slices.Clone(released.Symbols)
			events = append(events, released)
		}
	}
	return events
}
