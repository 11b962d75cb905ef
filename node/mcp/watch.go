package mcp

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	keptEvents   = 500
	shownEvents  = 50
	defaultWatch = 30 * time.Second
	longestWatch = 120 * time.Second
)

// eventBuffer holds what has happened since the agent last asked. The session's
// lock guards it.
type eventBuffer struct {
	listening bool
	events    []*dkodv1.WatchEvent
	// missed means that events were dropped, or that the stream was broken.
	missed bool
	grown  chan struct{}
}

// listen starts collecting events, unless that is under way.
func (s *session) listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events.listening {
		return nil
	}
	events, err := s.Watch(s.life, "*")
	if err != nil {
		return err
	}
	s.events.listening, s.events.grown = true, make(chan struct{})
	go func() {
		for event := range events {
			s.collect(event)
		}
	}()
	return nil
}

// collect takes nil for the error that ends the stream.
func (s *session) collect(event *dkodv1.WatchEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	buffer := &s.events
	if event == nil {
		buffer.listening, buffer.missed = false, true
	} else if buffer.events = append(buffer.events, event); len(buffer.events) > keptEvents {
		buffer.events, buffer.missed = buffer.events[1:], true
	}
	close(buffer.grown)
	buffer.grown = make(chan struct{})
}

// take removes the events that match.
func (s *session) take(filter string) (taken []*dkodv1.WatchEvent, missed bool, grown <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events.events = slices.DeleteFunc(s.events.events, func(event *dkodv1.WatchEvent) bool {
		wanted := matches(filter, event)
		if wanted {
			taken = append(taken, event)
		}
		return wanted
	})
	missed, s.events.missed = s.events.missed, false
	return taken, missed, s.events.grown
}

func matches(filter string, event *dkodv1.WatchEvent) bool {
	switch filter {
	case "", "all":
		return true
	case "files":
		filter = "file.*"
	case "symbols":
		return len(event.SymbolChanges) > 0
	}
	matched, _ := path.Match(filter, event.EventType) // a malformed pattern matches nothing
	return matched
}

type watchInput struct {
	inSession
	Filter    string `json:"filter,omitempty" jsonschema:"an event type or a pattern, such as changeset.merged, escalation.* or file.*"`
	Wait      bool   `json:"wait,omitempty" jsonschema:"wait for an event if there is none"`
	TimeoutMS int    `json:"timeout_ms,omitempty" jsonschema:"how long to wait: 30000 by default, at most 120000"`
}

func watch(ctx context.Context, s *session, in watchInput) (string, error) {
	timeout := time.After(min(cmp.Or(time.Duration(max(in.TimeoutMS, 0))*time.Millisecond, defaultWatch), longestWatch))
	var r report
	for noted := false; ; {
		if err := s.listen(); err != nil {
			return "", err
		}
		events, missed, grown := s.take(in.Filter)
		if missed && !noted {
			noted = true
			r.add("Some earlier events were missed.")
		}
		if len(events) > shownEvents {
			r.add("[%d earlier events left out]", len(events)-shownEvents)
		}
		list(&r, events[max(0, len(events)-shownEvents):], shownEvents, func(e *dkodv1.WatchEvent) string {
			return fmt.Sprintf("%s by %s: %.200q %s", e.EventType, e.AgentId, e.Details, strings.Join(e.AffectedSymbols[:min(len(e.AffectedSymbols), 10)], ", "))
		})
		if len(events) > 0 {
			return r.String(), nil
		}
		if in.Wait {
			select {
			case <-grown:
				continue
			case <-ctx.Done():
			case <-timeout:
			}
		}
		return r.String() + "No new events.", nil
	}
}
