package admin

import (
	"context"
	"encoding/json"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/survey"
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

func (c *Cluster) handleVitals(context.Context, string, []byte) ([]byte, error) {
	vitals := c.config.Vitals()
	vitals.NewestClusterVersion = c.config.newestVersion
	return json.Marshal(vitals)
}

// Survey asks every member, this one too, for its vitals.
func (c *Cluster) Survey(ctx context.Context) ([]survey.Answer[Vitals], error) {
	return askMembers[Vitals](ctx, c, methodVitals, nil)
}

func askMembers[T any](ctx context.Context, c *Cluster, method string, question any) ([]survey.Answer[T], error) {
	body, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	return survey.Members[T](c.store, func(nodeID string) ([]byte, error) { return c.node.Call(ctx, nodeID, method, body) })
}
