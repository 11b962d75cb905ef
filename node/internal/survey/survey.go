// Package survey asks every member one question at once.
package survey

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Answer is what one member has said.
type Answer[T any] struct {
	NodeID string
	Value  T
	// Err is why there is no value.
	Err error
	// Asked and Heard are by this node's clock.
	Asked, Heard time.Time
}

// Members asks all that hold this node's state, this one too, for an answer in JSON. For a guest, that is itself alone.
func Members[T any](store *state.Store, ask func(nodeID string) ([]byte, error)) ([]Answer[T], error) {
	members, err := store.Members()
	var answers []Answer[T]
	for _, member := range members {
		if member.Role != record.NodeRole_NODE_ROLE_GUEST {
			answers = append(answers, Answer[T]{NodeID: member.NodeId})
		}
	}
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() {
			a := &answers[i]
			a.Asked = time.Now()
			reply, err := ask(a.NodeID)
			if a.Heard, a.Err = time.Now(), err; err == nil {
				a.Err = json.Unmarshal(reply, &a.Value)
			}
		})
	}
	asking.Wait()
	return answers, err
}
