package mcp

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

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
	// outcomesFilter is what a session hears from its start: what an agent may have to act on, and must not miss.
	outcomesFilter = "changeset.merged,changeset.review.completed,escalation.*"
	// maxFilters is how many watches a buffer opens before one for every event.
	maxFilters = 8
)

// eventBuffer holds what a session's watches have delivered since the agent last asked.
type eventBuffer struct {
	mu sync.Mutex
	// watches are in the order in which the agent first asked for them.
	watches []*filteredWatch
	events  []*dkodv1.WatchEvent
	// missed means that events were dropped, or that a stream was broken.
	missed bool
	grown  notify.Signal
}

type filteredWatch struct {
	filter string
	// earlier are the filters of the watches before this one, which collect their own events.
	earlier   []string
	listening bool
}

// listen collects what the filters select from now on, and opens again any watch that has ended.
func (b *eventBuffer) listen(s *session, filters ...string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, filter := range filters {
		b.widen(filter)
	}
	for _, w := range b.watches {
		if w.listening {
			continue
		}
		events, err := s.Watch(s.life, w.filter)
		if err != nil {
			return err
		}
		w.listening = true
		go func() {
			for event := range events {
				b.collect(w, event)
			}
			b.listenAgain(s)
		}()
	}
	return nil
}

// listenAgain outlasts a restart of the node, which takes a session that nothing watches for one whose agent has gone.
func (b *eventBuffer) listenAgain(s *session) {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(time.Second):
		}
		if status.Code(b.listen(s)) != codes.Unavailable {
			return
		}
	}
}

// widen adds a watch, unless the filter is among those that are watched.
func (b *eventBuffer) widen(filter string) {
	var earlier []string
	for _, w := range b.watches {
		if w.filter == filter || w.filter == "*" || slices.Contains(strings.Split(w.filter, ","), filter) {
			return
		}
		earlier = append(earlier, w.filter)
	}
	if len(earlier) == maxFilters {
		filter = "*"
	}
	b.watches = append(b.watches, &filteredWatch{filter: filter, earlier: earlier})
}

func selects(filter string, event *dkodv1.WatchEvent) bool {
	return filter == dependenciesFilter || eventfilter.Selects(filter, event.EventType, len(event.SymbolChanges) > 0)
}

// collect takes nil for the error that ends the stream.
func (b *eventBuffer) collect(from *filteredWatch, event *dkodv1.WatchEvent) {
	if event != nil && slices.ContainsFunc(from.earlier, func(filter string) bool { return selects(filter, event) }) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if event == nil {
		from.listening, b.missed = false, true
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
		wanted := selects(filter, event)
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
	Filter    string `json:"filter,omitempty" jsonschema:"an event type or a pattern, such as changeset.merged or escalation.*; or dependencies, for changes to what your edits use. Merges, reviews and escalations are kept from dk_connect on, and others from the first call that asks for them"`
	Wait      bool   `json:"wait,omitempty" jsonschema:"wait for an event if there is none"`
	TimeoutMS int    `json:"timeout_ms,omitempty" jsonschema:"how long to wait: 30000 by default, at most 120000"`
}

func watch(ctx context.Context, s *session, in watchInput) (string, error) {
	asked := time.Duration(min(max(in.TimeoutMS, 0), int(longestWatch.Milliseconds()))) * time.Millisecond
	timeout, buffer := time.After(cmp.Or(asked, defaultWatch)), &s.events
	filters := []string{outcomesFilter, cmp.Or(in.Filter, outcomesFilter)}
	if in.Filter == dependenciesFilter {
		buffer, filters = &s.dependencies, []string{dependenciesFilter}
	}
	var r report
	for noted := false; ; {
		if err := buffer.listen(s, filters...); err != nil {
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
