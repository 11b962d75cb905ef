package mcp

import (
	"slices"
	"testing"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func TestASessionHearsOnlyWhatItAskedForAndEachEventOnce(t *testing.T) {
	var b eventBuffer
	for _, step := range []struct {
		filter string
		sent   int
		want   []string
	}{
		{outcomesFilter, 2, []string{"changeset.merged", "escalation.granted"}},
		{"escalation.*", 2, []string{"changeset.merged", "escalation.granted"}},
		{"changeset.*", 4, []string{"changeset.verify_step", "changeset.merged", "escalation.granted"}},
	} {
		b.widen(step.filter)
		sent := 0
		for _, eventType := range []string{"file.modified", "changeset.verify_step", "changeset.merged", "escalation.granted"} {
			for _, w := range b.watches {
				if event := (&dkodv1.WatchEvent{EventType: eventType}); selects(w.filter, event) {
					sent++
					b.collect(w, event)
				}
			}
		}
		var got []string
		events, _, _ := b.take("")
		for _, event := range events {
			got = append(got, event.EventType)
		}
		if sent != step.sent || !slices.Equal(got, step.want) {
			t.Errorf("after %s, the node sends %d events and the agent gets %v", step.filter, sent, got)
		}
	}
}
