package mcp

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/eventfilter"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	keptEvents   = 500
	shownEvents  = 50
	defaultWatch = 30 * time.Second
	longestWatch = 120 * time.Second
	// dependenciesFilter takes the session's graph, so only the node can apply it.
	dependenciesFilter = "dependencies"
)

// eventBuffer holds what one watch has delivered since the agent last asked.
type eventBuffer struct {
	filter string

	mu        sync.Mutex
	listening bool
	events    []*dkodv1.WatchEvent
	// missed means that events were dropped, or that the stream was broken.
	missed bool
	grown  notify.Signal
}

// listen starts collecting a session's events, unless that is under way.
func (b *eventBuffer) listen(s *session) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listening {
		return nil
	}
	events, err := s.Watch(s.life, b.filter)
	if err != nil {
		return err
	}
	b.listening = true
	go func() {
		for event := range events {
			b.collect(event)
		}
	}()
	return nil
}

// collect takes nil for the error that ends the stream.
func (b *eventBuffer) collect(event *dkodv1.WatchEvent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if event == nil {
		b.listening, b.missed = false, true
	} else if b.events = append(b.events, event); len(b.events) > keptEvents {
		b.events, b.missed = b.events[1:], true
	}
	b.grown.Raise()
}

// take removes the events that match.
func (b *eventBuffer) take(filter string) (taken []*dkodv1.WatchEvent, missed bool, grown <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = slices.DeleteFunc(b.events, func(event *dkodv1.WatchEvent) bool {
		wanted := filter == b.filter || eventfilter.Selects(filter, event.EventType, len(event.SymbolChanges) > 0)
		if wanted {
			taken = append(taken, event)
		}
		return wanted
	})
	missed, b.missed = b.missed, false
	return taken, missed, b.grown.Next()
}

type watchInput struct {
	inSession
	Filter    string `json:"filter,omitempty" jsonschema:"an event type or a pattern, such as changeset.merged or escalation.*; or dependencies, for changes from now on to what your edits use"`
	Wait      bool   `json:"wait,omitempty" jsonschema:"wait for an event if there is none"`
	TimeoutMS int    `json:"timeout_ms,omitempty" jsonschema:"how long to wait: 30000 by default, at most 120000"`
}

func watch(ctx context.Context, s *session, in watchInput) (string, error) {
	asked := time.Duration(min(max(in.TimeoutMS, 0), int(longestWatch.Milliseconds()))) * time.Millisecond
	timeout, buffer := time.After(cmp.Or(asked, defaultWatch)), &s.events
	if in.Filter == dependenciesFilter {
		buffer = &s.dependencies
	}
	var r report
	for noted := false; ; {
		if err := buffer.listen(s); err != nil {
			return "", err
		}
		events, missed, grown := buffer.take(in.Filter)
		if missed && !noted {
			noted = true
			r.add("Some earlier events were missed.")
		}
		if len(events) > shownEvents {
			r.add("[%d earlier events left out]", len(events)-shownEvents)
		}
		for _, e := range events[max(0, len(events)-shownEvents):] {
			r.add("%s by %s: %.200q %s", e.EventType, e.AgentId, e.Details, strings.Join(e.AffectedSymbols[:min(len(e.AffectedSymbols), 10)], ", "))
		}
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
