package crew

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session"
)

const (
	inspectMethod   = "crew.inspect"
	inspectPatience = 20 * time.Second
)

// Question is put to a session that may be on any node. It crosses the wire as JSON.
type Question struct {
	// Codebases are those to look in.
	Codebases []string `json:"codebases"`
	// Session is an alias, AGENT.ALIAS, or the name of an agent that has one session.
	Session string `json:"session"`
	// Kind picks the Answer, and Body is what that gets.
	Kind string `json:"kind"`
	Body []byte `json:"body"`
}

// Answer runs on the session's node.
type Answer func(ctx context.Context, in session.Inspection, body []byte) ([]byte, error)

// reply keeps a fault's kind across the wire.
type reply struct {
	Found   bool         `json:"found"`
	Body    []byte       `json:"body"`
	Refusal *fault.Error `json:"refusal"`
}

// Inspector reads any node's sessions. Who may do that is for its caller to check.
type Inspector struct {
	cluster  *consensus.Node
	sessions *session.Manager
	answers  map[string]Answer
}

// NewInspector also lets the other members read this node's sessions.
func NewInspector(cluster *consensus.Node, sessions *session.Manager, answers map[string]Answer) *Inspector {
	i := &Inspector{cluster, sessions, answers}
	cluster.Handle(inspectMethod, i.handle)
	return i
}

func (i *Inspector) handle(ctx context.Context, _ string, encoded []byte) ([]byte, error) {
	var q Question
	if err := json.Unmarshal(encoded, &q); err != nil || i.answers[q.Kind] == nil {
		return nil, fmt.Errorf("this build cannot answer a question of the kind %.40q", q.Kind)
	}
	var r reply
	err := i.sessions.Inspect(q.Codebases, q.Session, func(in session.Inspection) (err error) {
		r.Body, err = i.answers[q.Kind](ctx, in, q.Body)
		return err
	})
	if r.Found = !errors.Is(err, session.ErrNotHere); r.Found && err != nil {
		r.Refusal = &fault.Error{Kind: fault.KindOf(err), Message: err.Error()}
	}
	return json.Marshal(r)
}

// Ask goes to the node that gossip names. For a session that is out of sight, it asks every member.
func (i *Inspector) Ask(ctx context.Context, q Question) ([]byte, error) {
	alias, nodes, err := i.locate(q)
	if err != nil {
		return nil, err
	}
	q.Session = alias
	encoded, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	type outcome struct {
		reply
		silence error
	}
	outcomes := make(chan outcome, len(nodes))
	for _, node := range nodes {
		go func() {
			var o outcome
			answer, err := i.cluster.Call(ctx, node, inspectMethod, encoded)
			if err == nil {
				err = json.Unmarshal(answer, &o.reply)
			}
			if err != nil {
				o.silence = fault.New(fault.Unavailable, "the session %.60q can be read only on its own node, and node %s does not answer: bring that back, or upgrade it (%v)", alias, node, err)
			}
			outcomes <- o
		}()
	}
	err = fault.New(fault.NotFound, "no node has a session %.60q: it was closed, or that is not its alias. `agentmesh sessions` lists them", alias)
	for range nodes {
		switch o := <-outcomes; {
		case o.silence != nil:
			err = o.silence
		case o.Refusal != nil:
			return nil, o.Refusal
		case o.Found:
			return o.Body, nil
		}
	}
	return nil, err
}

func (i *Inspector) locate(q Question) (alias string, nodes []string, err error) {
	name := strings.TrimSpace(q.Session)
	alias = strings.ToLower(name[strings.LastIndex(name, ".")+1:])
	var namesakes []string
	for _, codebase := range q.Codebases {
		for _, s := range i.sessions.Presence.All(codebase) {
			if s.Alias == alias {
				return alias, []string{s.Node}, nil
			}
			if s.Agent == name {
				namesakes, nodes = append(namesakes, s.Alias), append(nodes, s.Node)
			}
		}
	}
	switch len(namesakes) {
	case 0:
		for _, server := range i.cluster.Servers() {
			nodes = append(nodes, server.ID)
		}
		return alias, nodes, nil
	case 1:
		return namesakes[0], nodes, nil
	}
	slices.Sort(namesakes)
	return "", nil, fault.New(fault.Invalid, "%.60q has %d sessions: give an alias, such as %s", name, len(namesakes), strings.Join(namesakes[:2], " or "))
}
