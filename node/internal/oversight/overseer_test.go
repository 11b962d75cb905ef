package oversight

import (
	"context"
	"fmt"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// attemptOn imports files, and returns an agent's attempt to write one.
func attemptOn(t testing.TB, files map[string]string, path string) (Overseer, Attempt) {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "repo", files)
	token := &record.Token{Hash: []byte("a token's hash"), Identity: "agent", Role: record.Role_ROLE_AGENT}
	check(t, log.Do(t.Context(), &record.Command{Action: &record.Command_AddToken{AddToken: &record.AddToken{Token: token}}}))
	o := Overseer{Store: store, Log: log}
	a := Attempt{Codebase: "repo", Changeset: "c", Agent: "a", By: Actor{Identity: "agent", TokenHash: token.Hash}}
	var err error
	a.Rules, a.Version, err = o.HeadRules("repo")
	check(t, err)
	a.Content, err = a.Rules.tree.With([]gitobj.Put{gitobj.PutFile(path, gitobj.ModeFile, []byte("new\n"))})
	check(t, err)
	a.Changes, err = a.Rules.tree.Diff(a.Content)
	check(t, err)
	return o, a
}

// Raft delivers a command at least once.
func TestRepeatedCommandsCountOnce(t *testing.T) {
	o, a := attemptOn(t, map[string]string{"a.txt": "a\n"}, ".dkod/pipeline.yaml")
	once := o.Log
	o.Log = func(ctx context.Context, entry []byte) ([]byte, error) {
		_, err := once(ctx, entry)
		check(t, err)
		return once(ctx, entry)
	}
	ctx, operator := t.Context(), Actor{Identity: "operator", Operator: true}
	work, err := o.CreateWork(ctx, "repo", operator, WorkSpec{Title: "Work", NeedsReadiness: true})
	check(t, err)
	check(t, o.SelectWork(ctx, a, ""))
	_, err = o.AdvanceWork(ctx, "repo", operator, Advance{Work: work.Id, Step: record.WorkStep_WORK_STEP_AUTHORIZE})
	check(t, err)
	ruling, err := o.Judge(a, nil)
	check(t, err)
	e, err := o.file(ctx, a, "Submit", ruling.Stops[0], "")
	check(t, err)
	_, err = o.Decide(ctx, "repo", operator, Decision{Escalation: e.Id, Grant: true})
	check(t, err)
	check(t, o.Note(ctx, "repo", &record.Note{Entry: &record.AuditEntry{Action: "noted"}}))
	check(t, o.EndMandate(ctx, "repo", "c"))

	entries, err := o.Store.Audit("repo", 0, 0)
	check(t, err)
	var actions []string
	for _, entry := range entries {
		actions = append(actions, entry.Action)
	}
	if got := fmt.Sprint(actions); got != "[work_created work_selected work_ready escalated granted noted]" {
		t.Errorf("the audit record has %s", got)
	}
	if e, err = o.Store.Escalation("repo", e.Id); err != nil || e.State != state.Withdrawn {
		t.Errorf("the grant of a closed session is %v, %v", e, err)
	}
}

// BenchmarkJudge is the leader's decision on one landing of one file. The
// baseline is the diff of two trees, which every landing needs several times.
func BenchmarkJudge(b *testing.B) {
	for _, rules := range []struct{ name, text string }{
		{"no policy", ""},
		{"four patterns", "protected_paths: [migrations/**, '**/*.lock']\napproval_paths: [auth/**, billing/**]\n"},
	} {
		files := map[string]string{".agentmesh/policy.yaml": rules.text}
		for i := range 1000 {
			files[fmt.Sprintf("pkg%d/file%d.txt", i%30, i)] = "old\n"
		}
		o, a := attemptOn(b, files, "pkg1/file1.txt")
		submission := &record.Changeset{Submission: 1, Evidence: &record.Evidence{BaseVersion: 1, Profile: "standard"}}
		b.Run(rules.name, func(b *testing.B) {
			for b.Loop() {
				if ruling, err := o.Judge(a, submission); err != nil || len(ruling.Stops) > 0 {
					b.Fatal(ruling, err)
				}
			}
		})
		if rules.text == "" {
			b.Run("baseline diff", func(b *testing.B) {
				for b.Loop() {
					_, err := a.Rules.tree.Diff(a.Content)
					check(b, err)
				}
			})
		}
	}
}
