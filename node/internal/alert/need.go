// Package alert runs an operator's command when something needs a person.
//
// It looks at how things stand, and follows no stream of events. So a need that arose while the node was
// down is still told, and one that was met meanwhile is not.
package alert

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
)

// Kind sorts needs. The names are part of the command's input.
type Kind string

// The kinds.
const (
	NoQuorum    Kind = "no_quorum"
	NodeDown    Kind = "node_down"
	DiskFull    Kind = "disk_full"
	Damage      Kind = "damage"
	RedHead     Kind = "red_head"
	NoGates     Kind = "gates_cannot_run"
	Escalation  Kind = "escalation"
	NotLanded   Kind = "not_landed"
	Conflict    Kind = "session_conflict"
	Failed      Kind = "session_failed"
	ItemWaiting Kind = "item_waiting"
)

// byUrgency is the order in which they are told.
var byUrgency = []Kind{NoQuorum, NodeDown, DiskFull, Damage, RedHead, NoGates, Escalation, NotLanded, Conflict, Failed, ItemWaiting}

// Need is something that waits for a person. Its JSON is the command's input.
type Need struct {
	// ID is the same on every node.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Text is one line. It may quote an agent, and has no diff and no log.
	Text string `json:"text"`
	// Next is a command that shows more, and URL the dashboard's page, on the node that tells.
	Next string `json:"next"`
	URL  string `json:"url"`
	Time string `json:"time"`

	Codebase   string `json:"codebase,omitempty"`
	Agent      string `json:"agent,omitempty"`
	Intent     string `json:"intent,omitempty"`
	Alias      string `json:"alias,omitempty"`
	Escalation string `json:"escalation,omitempty"`
	Item       string `json:"item,omitempty"`
	Node       string `json:"node,omitempty"`
}

// newNeed makes the id from what tells this need from others of its kind.
func newNeed(kind Kind, codebase string, identity ...any) Need {
	sum := sha256.Sum256(fmt.Appendln(nil, append([]any{kind, codebase}, identity...)...))
	return Need{ID: fmt.Sprintf("%x", sum[:12]), Kind: kind, Codebase: codebase}
}

// remembered is how long a need counts as told. A node's trouble has no id of its own, and may end and come again.
func (n Need) remembered() time.Duration {
	if n.Codebase == "" {
		return time.Hour
	}
	return longestMemory
}

const longestMemory = 30 * 24 * time.Hour

// A session's id is a credential, and only its own node can tell it from any other UUID.
var uuids = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// fitToLeave makes one short line of a text, with no secret that the node knows how to find.
func fitToLeave(text string) string {
	const most = 600
	if oversight.ScreenText("text", text) != nil {
		return "(withheld: this text holds a credential)"
	}
	words := strings.FieldsFunc(uuids.ReplaceAllString(text, "…"), func(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
	return oversight.Printable(strings.Join(words, " "), most)
}
