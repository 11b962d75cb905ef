package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/runner/internal/acp"
)

// story is a conversation with an agent on a pipe, under a fake clock. It is both the agent and the surroundings.
type story struct {
	// turn plays the agent's nth turn, and returns its stop reason, or nothing to give no answer.
	turn     func(s *story, n int) string
	landings []landing
	letters  []string

	out     *io.PipeWriter
	spend   context.CancelCauseFunc
	replies chan string

	mu        sync.Mutex
	prompts   []string
	cancelled bool
	awaited   int
	cost      float64
}

func (s *story) land(context.Context) (landing, error) {
	if len(s.landings) == 0 {
		return landing{}, errors.New("a landing that the story does not expect")
	}
	next := s.landings[0]
	s.landings = s.landings[1:]
	return next, nil
}

func (s *story) mail(context.Context) (text string) {
	if len(s.letters) > 0 {
		text, s.letters = s.letters[0], s.letters[1:]
	}
	return text
}

func (s *story) awaitDecision(context.Context, []string) error { s.awaited++; return nil }
func (s *story) startTurn() error                              { return nil }
func (s *story) report(EventKind, string)                      {}

func (s *story) charge(cost float64) {
	if s.cost += cost; s.cost >= 5 {
		s.spend(errItemCost)
	}
}

// print reports whether anybody still reads.
func (s *story) print(line string) bool {
	_, err := io.WriteString(s.out, line+"\n")
	return err == nil
}

func (s *story) update(update string) bool {
	return s.print(`{"jsonrpc":"2.0","method":"session/update","params":{"update":` + update + `}}`)
}

func (s *story) say(text string) bool {
	return s.update(`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"` + text + `"}}`)
}

func (s *story) costs(total float64) {
	s.update(fmt.Sprintf(`{"sessionUpdate":"usage_update","cost":{"amount":%g,"currency":"USD"}}`, total))
}

func (s *story) ask(method, params string) string {
	s.print(`{"jsonrpc":"2.0","id":"x","method":"` + method + `","params":` + params + `}`)
	return <-s.replies
}

func (s *story) serve(in io.Reader, turns *sync.WaitGroup) {
	for lines, n := json.NewDecoder(in), 0; ; {
		var line json.RawMessage
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct{ Prompt []struct{ Text string } }
		}
		if lines.Decode(&line) != nil || json.Unmarshal(line, &m) != nil {
			return
		}
		answer := func(result string) { s.print(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)) }
		s.mu.Lock()
		switch m.Method {
		case "":
			s.replies <- string(line)
		case "session/cancel":
			s.cancelled = true
		case "session/prompt":
			s.prompts, n = append(s.prompts, m.Params.Prompt[0].Text), n+1
			turn := n
			turns.Go(func() {
				if stop := s.turn(s, turn); stop != "" {
					answer(`{"stopReason":"` + stop + `"}`)
				}
			})
		default:
			answer(`{"protocolVersion":1,"sessionId":"s"}`)
		}
		s.mu.Unlock()
	}
}

// play returns the ending and the transcript.
func (s *story) play() (*ending, string) {
	from, out := io.Pipe()
	in, to := io.Pipe()
	spent, spend := context.WithCancelCause(context.Background())
	defer spend(nil)
	s.out, s.spend, s.replies = out, spend, make(chan string, 1)
	var agent sync.WaitGroup
	agent.Go(func() { s.serve(in, &agent) })
	c := &conversation{surroundings: s, log: &transcript{}, silence: time.Minute, spent: spent}
	c.connect(from, to)
	err := c.run(context.Background(), acp.Session{Tools: []string{"tools"}}, "first")
	synctest.Wait()
	from.Close()
	to.Close()
	c.conn.Close()
	agent.Wait()
	return endingOf(err), string(c.log.take(true))
}

func ends(*story, int) string { return "end_turn" }

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%.3000s", phrase, text)
		}
	}
}

func TestHowConversationsEnd(t *testing.T) {
	const (
		waits, fails = client.OutcomeWaiting, client.OutcomeFailed
		lands        = client.Outcome("landed")
	)
	done := landing{verdict: landed}
	failing := landing{verdict: gatesFail, detail: "TestTax: got 3", edits: "a"}
	stopped := landing{verdict: denied, detail: "protected_path: ci.yml", edits: "a", open: []string{"e-1"}}
	for name, c := range map[string]struct {
		*story
		outcome client.Outcome
		reason  string
		// prompts has a phrase of each prompt after the first.
		prompts   []string
		awaited   int
		cancelled bool
	}{
		"at once": {story: &story{turn: ends, landings: []landing{done}}, outcome: lands},
		"each refusal is the next prompt": {
			story:   &story{turn: ends, landings: []landing{failing, {verdict: conflict, detail: "Conflict in a.go", edits: "b"}, stopped, done}},
			outcome: lands, prompts: []string{"TestTax: got 3\n</untrusted-", "Conflict in a.go\n</untrusted-", "ci.yml\n</untrusted-"},
		},
		"changes nothing": {
			story:   &story{turn: func(s *story, _ int) string { s.say("No key."); return "end_turn" }, landings: []landing{{verdict: unchanged}, {verdict: unchanged}}},
			outcome: waits, reason: `changed nothing in 2 turns. It said: "No key."`, prompts: []string{"No file has changed"},
		},
		"does not mend": {
			story:   &story{turn: ends, landings: []landing{failing, failing, failing}},
			outcome: waits, reason: "although the gates failed\nTestTax", prompts: []string{"TestTax", "TestTax"},
		},
		"hears of left-out files, even after a stall": {
			story:   &story{turn: ends, landings: []landing{{verdict: unchanged}, {verdict: incomplete, detail: "dump.bin"}, done}},
			outcome: lands, prompts: []string{"No file has changed", "git add -f"},
		},
		"splits its item": {story: &story{turn: ends, landings: []landing{{verdict: unchanged, split: true}}}, outcome: client.OutcomeSplit},
		"insists on a protected path": {
			story: &story{turn: ends, landings: []landing{stopped, stopped, done}}, outcome: lands, prompts: []string{"mesh_escalate"}, awaited: 1,
		},
		"is denied an approval": {
			story: &story{turn: ends, landings: []landing{
				{verdict: denied, edits: "a", open: []string{"e-1"}, onlyApproval: true}, {verdict: denied, edits: "a", detail: "denied by ann"}, done,
			}},
			outcome: lands, prompts: []string{"denied by ann"}, awaited: 1,
		},
		"peers cannot hold a landing up": {
			story: &story{turn: ends, letters: []string{"one", "two", "three", "four"}, landings: []landing{done}}, outcome: lands,
			prompts: []string{"one\n</untrusted-", "two", "three"},
		},
		"a turn that is cut short does not land": {
			story:   &story{turn: func(_ *story, n int) string { return []string{"max_tokens", "end_turn"}[n-1] }, landings: []landing{done}},
			outcome: lands, prompts: []string{"cut short (max_tokens)"},
		},
		"refuses": {story: &story{turn: func(*story, int) string { return "refusal" }}, outcome: waits, reason: "refused the work"},
		"hangs": {
			story:   &story{turn: func(s *story, _ int) string { s.update(`{"sessionUpdate":"tool_call","title":"make"}`); return "" }},
			outcome: waits, reason: `silent for 1m0s (--max-silence), after it began "make"`, cancelled: true,
		},
		"is slow but not silent": {
			story: &story{landings: []landing{done}, turn: func(s *story, _ int) string {
				for range 5 {
					time.Sleep(50 * time.Second)
					s.say(".")
				}
				return "end_turn"
			}},
			outcome: lands,
		},
		"garbage is no sign of life": {
			story: &story{turn: func(s *story, _ int) string {
				for s.print("retrying") {
					time.Sleep(10 * time.Second)
				}
				return ""
			}},
			outcome: waits, reason: `garbage, which is not ACP: "retrying"`, cancelled: true,
		},
		"prints garbage": {
			story: &story{turn: func(s *story, _ int) string {
				s.print(strings.Repeat("\x1b[2J\xff\n{}\n", 60))
				return ""
			}},
			outcome: fails, reason: `printed garbage: over 100 lines that are not ACP, such as "\x1b[2J\xff"`,
		},
		"prints a banner": {story: &story{turn: func(s *story, _ int) string { s.print("Welcome"); return "end_turn" }, landings: []landing{done}}, outcome: lands},
		"floods with empty lines": {
			story: &story{turn: func(s *story, _ int) string {
				for blank := strings.Repeat("\n"+strings.Repeat(" ", 1<<10), 1<<10); s.print(blank); {
					continue
				}
				return ""
			}},
			outcome: waits, reason: "flooded its output, with over 64 MiB",
		},
		"floods with one line": {
			story: &story{turn: func(s *story, _ int) string { s.say(strings.Repeat("x", 17<<20)); return "" }}, outcome: waits, reason: "a line of over 16 MiB",
		},
		"sends a burst": {
			story: &story{landings: []landing{done}, turn: func(s *story, _ int) string {
				for range 10_000 {
					s.say("x")
				}
				return "end_turn"
			}},
			outcome: lands,
		},
		"exits": {story: &story{turn: func(s *story, _ int) string { s.out.Close(); return "" }}, outcome: fails, reason: acp.ErrClosed.Error()},
		"passes its cost in a turn": {
			story: &story{turn: func(s *story, _ int) string { s.costs(3); s.costs(1); s.costs(6); return "" }}, outcome: waits, reason: "limit of cost", cancelled: true,
		},
		"what it has finished within its cost lands": {
			story: &story{turn: func(s *story, _ int) string { s.costs(6); return "end_turn" }, landings: []landing{done}}, outcome: lands,
		},
		"gets no further turn past its cost": {
			story: &story{turn: func(s *story, _ int) string { s.costs(6); return "end_turn" }, landings: []landing{failing}}, outcome: waits, reason: "limit of cost",
		},
		"a total is counted once": {
			story:   &story{turn: func(s *story, _ int) string { s.costs(3); return "end_turn" }, landings: []landing{failing, done}},
			outcome: lands, prompts: []string{"TestTax"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				end, _ := c.play()
				outcome := end.outcome
				if end == errLanded {
					outcome = lands
				}
				if outcome != c.outcome || c.story.awaited != c.awaited || c.story.cancelled != c.cancelled || len(c.story.prompts) != len(c.prompts)+1 || len(c.landings) > 0 {
					t.Fatalf("ended as %s (%s), with %d waits, cancelled %v, %d landings unused, and the prompts %q",
						outcome, end.reason, c.story.awaited, c.story.cancelled, len(c.landings), c.story.prompts)
				}
				wantPhrases(t, end.reason, c.reason)
				for i, phrase := range c.prompts {
					wantPhrases(t, c.story.prompts[i+1], phrase)
				}
			})
		})
	}
}

func TestAnAgentGetsPermissionButNoFilesOrTerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &story{landings: []landing{{verdict: landed}}, turn: func(s *story, _ int) string {
			for _, method := range []string{"fs/read_text_file", "fs/write_text_file", "terminal/create", "_unknown"} {
				wantPhrases(t, s.ask(method, `{"path":"/a","command":"true"}`), `"id":"x"`, `"code":-32601`)
			}
			options := `{"options":[{"optionId":"a","kind":"allow_always"},{"optionId":"b","kind":"reject_once"},{"optionId":"c","kind":"allow_once"}]}`
			wantPhrases(t, s.ask("session/request_permission", options), `"optionId":"c"`)
			wantPhrases(t, s.ask("session/request_permission", `{}`), `"cancelled"`)
			s.say(`Two `)
			s.say(`pieces\n[end]`)
			return "end_turn"
		}}
		_, log := s.play()
		wantPhrases(t, log, "[prompt]\n  first\n", `refused a request for "terminal/create"`, "[agent]\n  Two pieces\n  [end]")
	})
}
