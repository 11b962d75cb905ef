package state_test

import (
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func (m *machine) must(command *record.Command) {
	m.t.Helper()
	// Any entry may be committed twice. Its time is the proposer's, and nothing may depend on it.
	command.Time = -int64(len(m.entries))
	if command.GetSetPause() == nil {
		command.Codebase = name
	}
	check(m.t, m.log.Do(m.t.Context(), command))
	check(m.t, m.log.Do(m.t.Context(), command))
}

func startAttempt(number uint32) *record.Command {
	token := &record.Token{Hash: []byte{byte(number)}, WorkId: "w", Attempt: number}
	return &record.Command{Codebase: name, Action: &record.Command_StartAttempt{StartAttempt: &record.StartAttempt{Token: token}}}
}

func loseAttempt(renewals uint64) *record.Command {
	end := &record.EndAttempt{WorkId: "w", Attempt: 1, Outcome: record.Outcome_OUTCOME_LOST, Renewals: renewals}
	return &record.Command{Codebase: name, Action: &record.Command_EndAttempt{EndAttempt: end}}
}

// attempting has an item from the first cluster version, and a landing for its first attempt that a leader has judged.
func attempting(t *testing.T) (*machine, *record.Command) {
	m := newMachine(t, nil)
	m.must(&record.Command{Action: &record.Command_CreateWork{CreateWork: &record.CreateWork{Work: &record.Work{Id: "w"}}}})
	if work, err := m.Work(name, "w"); err != nil || work.CreatedIn+work.ChangedIn != 0 {
		t.Fatalf("at the first version, Apply stored %v, %v", work, err)
	}
	m.wantRefused(startAttempt(1), record.Refusal_REFUSAL_VERSION)
	check(t, m.log.Do(t.Context(), state.Raise(state.PlanVersion, nil)))
	m.must(&record.Command{Action: &record.Command_AddWork{AddWork: &record.AddWork{Items: []*record.Work{{Id: "next", After: []string{"w"}}}}}})
	m.must(startAttempt(1))
	m.must(&record.Command{Action: &record.Command_JoinAttempt{JoinAttempt: &record.JoinAttempt{WorkId: "w", Attempt: 1, ChangesetId: "c"}}})
	return m, m.submit("c", goFile("a.go", ""))
}

func (m *machine) wantStage(id string, want state.Stage) {
	m.t.Helper()
	work, err := m.Work(name, id)
	check(m.t, err)
	if standing, err := m.Items(name).Standing(work); err != nil || standing.Stage != want {
		m.t.Errorf("%s is %s (%v), want %s", id, standing.Stage, err, want)
	}
}

func TestApplyRefusesALandingThatWasJudgedBeforeItsAttemptEnded(t *testing.T) {
	for title, since := range map[string][]*record.Command{
		"its lease ran out":      {loseAttempt(0)},
		"another attempt has it": {loseAttempt(0), startAttempt(2)},
		"agents were paused":     {{Action: &record.Command_SetPause{SetPause: &record.SetPause{Paused: true}}}},
	} {
		t.Run(title, func(t *testing.T) {
			m, land := attempting(t)
			for _, command := range since {
				m.must(command)
			}
			m.wantRefused(land, record.Refusal_REFUSAL_STALE)
			m.wantStage("next", state.StageBlocked)
		})
	}
}

func TestTheEntryThatLandsAnItemMarksIt(t *testing.T) {
	m, land := attempting(t)
	m.wantRefused(startAttempt(2), record.Refusal_REFUSAL_STALE)
	m.must(&record.Command{Action: &record.Command_RenewAttempt{RenewAttempt: &record.RenewAttempt{WorkId: "w", Attempt: 1, Progress: &record.Progress{Cost: 7}}}})
	m.wantRefused(loseAttempt(0), record.Refusal_REFUSAL_STALE)

	check(t, m.log.Do(t.Context(), land))
	m.wantStage("next", state.StageReady)
	// Its worker dies before it can release the item.
	m.must(loseAttempt(2))
	m.wantStage("w", state.StageLanded)
	m.wantRefused(startAttempt(2), record.Refusal_REFUSAL_STALE)
	attempt, err := m.Attempt(name, "w", 1)
	check(t, err)
	if work, _ := m.Work(name, "w"); attempt.Outcome != record.Outcome_OUTCOME_LANDED || attempt.Version != 2 || work.Cost != 7 {
		t.Errorf("the attempt is %v, of %v", attempt, work)
	}
}
