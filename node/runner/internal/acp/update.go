package acp

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Kind says what an update is.
type Kind int

// The kinds. Every one but Stray shows that the agent is alive.
const (
	Other   Kind = iota
	Speech       // a piece of its reply
	Thought      // a piece of its reasoning
	Tool         // the title of a call
	Result       // what a call gave
	Plan
	Usage
	Note  // from this package
	Stray // a line that is not ACP, quoted
)

// Update is something that an agent has sent.
type Update struct {
	Kind Kind
	Text string
	// Cost is the session's total so far, for Usage.
	Cost float64
}

type content struct {
	Type, Text, Path string
	Content          *content
}

// parseUpdate takes what it can: agents add kinds and fields of their own.
func parseUpdate(params json.RawMessage) Update {
	var p struct {
		Update struct {
			SessionUpdate, Title, Status string
			Content                      json.RawMessage
			Entries                      []struct{ Content, Status string }
			Cost                         *struct{ Amount float64 }
		}
	}
	_ = json.Unmarshal(params, &p)
	switch u := p.Update; u.SessionUpdate {
	case "agent_message_chunk":
		return Update{Kind: Speech, Text: textOf(u.Content)}
	case "agent_thought_chunk":
		return Update{Kind: Thought, Text: textOf(u.Content)}
	case "tool_call", "tool_call_update":
		if u.Status == "completed" || u.Status == "failed" {
			return Update{Kind: Result, Text: strings.TrimSpace(fmt.Sprintf("%s %s\n%s", u.Status, u.Title, textOf(u.Content)))}
		}
		if u.Title != "" {
			return Update{Kind: Tool, Text: u.Title}
		}
	case "plan":
		var lines []string
		for _, entry := range u.Entries {
			lines = append(lines, fmt.Sprintf("%s: %s", entry.Status, entry.Content))
		}
		return Update{Kind: Plan, Text: strings.Join(lines, "\n")}
	case "usage_update":
		if u.Cost != nil {
			return Update{Kind: Usage, Cost: u.Cost.Amount}
		}
	}
	return Update{}
}

// textOf reads one block, or a tool's list of them.
func textOf(raw json.RawMessage) string {
	var one content
	if json.Unmarshal(raw, &one) == nil {
		return one.Text
	}
	var blocks []content
	_ = json.Unmarshal(raw, &blocks) // what is not text is left out
	var texts []string
	for _, block := range blocks {
		if block.Content != nil {
			texts = append(texts, block.Content.Text)
		} else if block.Type == "diff" {
			texts = append(texts, "edited "+block.Path)
		}
	}
	return strings.Join(texts, "\n")
}
