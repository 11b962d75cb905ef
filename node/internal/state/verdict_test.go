package state_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func TestVerdictsStandAndAreBounded(t *testing.T) {
	m := newMachine(t, nil)
	keep := func(verdicts ...*record.Verdict) error {
		return m.log.Do(t.Context(), &record.Command{Codebase: name, Action: &record.Command_RecordVerdicts{RecordVerdicts: &record.RecordVerdicts{Verdicts: verdicts}}})
	}
	held := func(key string) *record.Verdict {
		verdict, err := m.Verdict(name, []byte(key))
		check(t, err)
		return verdict
	}
	if err := keep(&record.Verdict{Key: []byte("early")}); !state.Refused(err, record.Refusal_REFUSAL_VERSION) {
		t.Fatalf("at the first cluster version, a verdict got %v", err)
	}
	check(t, m.log.Do(t.Context(), state.Raise(2, nil)))

	later := time.Now().Add(time.Hour).UnixMilli()
	check(t, keep(
		&record.Verdict{Key: []byte("stands"), Stands: true, Expires: later},
		&record.Verdict{Key: []byte("expired"), Stands: true, Expires: 1},
		&record.Verdict{Key: []byte("plain"), Expires: later}))
	for key, replaced := range map[string]bool{"stands": false, "expired": true, "plain": true} {
		check(t, keep(&record.Verdict{Key: []byte(key), Passed: true}))
		if held(key).Passed != replaced {
			t.Errorf("after a pass, %s is %v", key, held(key))
		}
	}

	// With these, the codebase has had three more than it keeps: the first three, of which two were replaced.
	for batch := range 20 {
		var more []*record.Verdict
		for i := batch * 1000; i < min((batch+1)*1000, 20_000-2); i++ {
			more = append(more, &record.Verdict{Key: fmt.Append(nil, i)})
		}
		check(t, keep(more...))
	}
	if held("stands") != nil || held("plain") == nil || held("expired") == nil {
		t.Errorf("the oldest is %v, and those that were replaced are %v and %v", held("stands"), held("plain"), held("expired"))
	}
}
