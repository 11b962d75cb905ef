package runner

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/runner/internal/acp"
)

const (
	// maxUnsent bounds the memory for an agent that floods, or a node that is away.
	maxUnsent = 512 << 10
	maxResult = 4 << 10
)

// transcript is the text of an attempt that the node does not have yet.
type transcript struct {
	// secrets are left out, since an agent may well print its environment.
	secrets []string

	mu      sync.Mutex
	unsent  []byte
	dropped int
	// heading is the present section's, which further pieces of the same kind continue.
	heading string
}

var headings = map[acp.Kind]string{
	acp.Speech: "agent", acp.Thought: "thinking", acp.Tool: "tool", acp.Result: "result", acp.Plan: "plan", acp.Note: "runner", acp.Stray: "not ACP",
}

func (t *transcript) update(u acp.Update) {
	switch heading := headings[u.Kind]; {
	case heading == "" || u.Text == "":
	case u.Kind == acp.Speech || u.Kind == acp.Thought:
		t.add(heading, u.Text, true)
	default:
		t.add(heading, clip(t.redact(u.Text), maxResult), false)
	}
}

func (t *transcript) section(heading, text string) { t.add(heading, text, false) }

// add indents the text, so that none of it can pass for a heading.
func (t *transcript) add(heading, text string, continues bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !continues {
		text = strings.TrimRight(text, "\n")
	}
	text = strings.ReplaceAll(clip(text, maxUnsent/2), "\n", "\n  ")
	if !continues || t.heading != heading {
		text = "\n[" + heading + "]\n  " + text
	}
	t.heading = heading
	t.unsent = append(t.unsent, text...)
	if len(t.unsent) > maxUnsent {
		cut := len(t.unsent) - maxUnsent/2
		t.dropped += cut
		t.unsent = t.unsent[:copy(t.unsent, t.unsent[cut:])]
	}
}

// take returns whole lines, so that no secret is cut in two, or all if the attempt is over.
func (t *transcript) take(all bool) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := max(0, bytes.LastIndexByte(t.unsent, '\n'))
	if all {
		t.unsent = append(t.unsent, '\n')
		end = len(t.unsent)
	}
	text := t.redact(string(t.unsent[:end]))
	t.unsent = bytes.Clone(t.unsent[end:])
	if t.dropped > 0 && end > 0 {
		text, t.dropped = fmt.Sprintf("\n[%d bytes left out]\n  %s", t.dropped, text), 0
	}
	return []byte(text)
}

func (t *transcript) redact(text string) string {
	for _, secret := range t.secrets {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// clip keeps the start and the end of a long text.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := limit/2, len(text)-limit/2
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return fmt.Sprintf("%s [%d bytes left out] %s", text[:head], tail-head, text[tail:])
}
