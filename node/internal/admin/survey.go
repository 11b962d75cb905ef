package admin

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const methodVitals = "admin.vitals"

// Vitals is what a member says of itself. It crosses the wire as JSON.
type Vitals struct {
	Version       string        `json:"version"`
	Clock         time.Time     `json:"clock"`
	AppliedIndex  uint64        `json:"applied_index"`
	LeaderTimeout time.Duration `json:"leader_timeout"`
	FreeBytes     int64         `json:"free_bytes"`
	FloorBytes    int64         `json:"floor_bytes"`
	// NewestClusterVersion is the newest that its build knows. The first release says 0.
	NewestClusterVersion uint32 `json:"newest_cluster_version"`
}

// Answer is one member's answer to a question that all were asked.
type Answer[T any] struct {
	NodeID string
	Value  T
	// Err is why there is no value.
	Err error
	// Asked and Heard are by this node's clock.
	Asked, Heard time.Time
}

func (c *Cluster) handleVitals(context.Context, string, []byte) ([]byte, error) {
	vitals := c.config.Vitals()
	vitals.NewestClusterVersion = c.config.newestVersion
	return json.Marshal(vitals)
}

// Survey asks every member, this one too, for its vitals.
func (c *Cluster) Survey(ctx context.Context) ([]Answer[Vitals], error) {
	return askMembers[Vitals](ctx, c, methodVitals, nil)
}

// askMembers asks all that hold this node's state at once. For a guest, that is itself alone.
func askMembers[T any](ctx context.Context, c *Cluster, method string, question any) ([]Answer[T], error) {
	members, err := c.store.Members()
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	var answers []Answer[T]
	for _, member := range members {
		if member.Role != record.NodeRole_NODE_ROLE_GUEST {
			answers = append(answers, Answer[T]{NodeID: member.NodeId})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() {
			a := &answers[i]
			a.Asked = time.Now()
			reply, err := c.node.Call(ctx, a.NodeID, method, body)
			a.Heard = time.Now()
			a.Err = err
			if err == nil {
				a.Err = json.Unmarshal(reply, &a.Value)
			}
		})
	}
	asking.Wait()
	return answers, nil
}
