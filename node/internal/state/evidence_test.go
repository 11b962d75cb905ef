package state_test

import (
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func TestAFailureThatStandsIsNotReplacedFromVersion2On(t *testing.T) {
	// Each event is evidence, or with nil a new submission of the same tree. Evidence with no tree is for that one.
	stands, timeout, pass := &record.Evidence{Stands: true}, &record.Evidence{}, &record.Evidence{Passed: true}
	onALaterHead := &record.Evidence{Passed: true, Tree: []byte("another")}
	for title, c := range map[string]struct {
		version uint32
		events  []*record.Evidence
		want    record.ChangesetState
	}{
		"a pass":                    {2, []*record.Evidence{stands, pass}, state.Rejected},
		"a timeout, then a pass":    {2, []*record.Evidence{stands, timeout, pass}, state.Rejected},
		"a Submit, then a pass":     {2, []*record.Evidence{stands, nil, pass}, state.Rejected},
		"a pass of another tree":    {2, []*record.Evidence{stands, onALaterHead}, state.Approved},
		"a pass after a timeout":    {2, []*record.Evidence{timeout, pass}, state.Approved},
		"a pass at first release":   {1, []*record.Evidence{stands, pass}, state.Approved},
		"a Submit at first release": {1, []*record.Evidence{stands, nil}, state.Submitted},
	} {
		m := newMachine(t, nil)
		if c.version > 1 {
			check(t, m.log.Do(t.Context(), state.Raise(c.version, nil)))
		}
		tree := m.submit("id", goFile("a.go", "")).GetLand().Versions[0].Tree
		submission := uint64(1)
		var err error
		for _, event := range c.events {
			command := &record.Command{Codebase: name}
			if event == nil {
				submission++
				again := &record.Changeset{Id: "id", Submission: submission, Owner: []byte("id"), BaseVersion: 1, Tree: tree}
				command.Action = &record.Command_Submit{Submit: &record.Submit{Changeset: again}}
			} else {
				evidence := &record.Evidence{Tree: event.Tree, Passed: event.Passed, Stands: event.Stands}
				if evidence.Tree == nil {
					evidence.Tree = tree
				}
				command.Action = &record.Command_RecordEvidence{RecordEvidence: &record.RecordEvidence{ChangesetId: "id", Submission: submission, Evidence: evidence}}
			}
			check(t, err) // only the last may be refused
			err = m.log.Do(t.Context(), command)
		}
		changeset, readErr := m.Changeset(name, "id")
		check(t, readErr)
		if changeset.State != c.want || (err != nil) != (c.want == state.Rejected) {
			t.Errorf("%s: the changeset is %v, and the last answer was %v", title, changeset.State, err)
		}
	}
}
