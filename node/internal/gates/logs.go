package gates

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const logPatience = 15 * time.Second

// Logs finds a step's whole output, which only the node that ran the step has.
type Logs struct {
	cluster *consensus.Node
	runner  *verify.Runner
}

type logRequest struct {
	Codebases []string `json:"codebases"`
	ID        string   `json:"id"`
}

// NewLogs lets the other members read this node's logs.
func NewLogs(cluster *consensus.Node, runner *verify.Runner) *Logs {
	l := &Logs{cluster, runner}
	cluster.Handle(logMethod, func(_ context.Context, _ string, encoded []byte) ([]byte, error) {
		var req logRequest
		if err := json.Unmarshal(encoded, &req); err != nil {
			return nil, fmt.Errorf("decode a request for a log: %w", err)
		}
		return l.readHere(req)
	})
	return l
}

// readHere gives no bytes for a log that this node lacks. No log is empty.
func (l *Logs) readHere(req logRequest) ([]byte, error) {
	for _, codebase := range req.Codebases {
		if text, err := l.runner.Log(codebase, req.ID); !errors.Is(err, verify.ErrNoLog) {
			return text, err
		}
	}
	return nil, nil
}

// Read returns a log of one of the codebases, from whichever member has it.
func (l *Logs) Read(ctx context.Context, codebases []string, id string) ([]byte, error) {
	if !verify.IsLogID(id) {
		return nil, fault.New(fault.Invalid, "%.40q is not the id of a log: copy the 12 characters from the failure's last line", id)
	}
	req := logRequest{codebases, id}
	if text, err := l.readHere(req); len(text) > 0 || err != nil {
		return text, err
	}
	encoded, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	type answer struct {
		node string
		text []byte
		err  error
	}
	servers := l.cluster.Servers()
	answers := make(chan answer, len(servers))
	for _, server := range servers {
		go func() {
			text, err := l.cluster.Call(ctx, server.ID, logMethod, encoded)
			answers <- answer{server.ID, text, err}
		}()
	}
	silent := ""
	for range servers {
		switch a := <-answers; {
		case a.err != nil:
			silent = a.node
		case len(a.text) > 0:
			return a.text, nil
		}
	}
	if silent != "" {
		return nil, fault.New(fault.Unavailable, "no node that answers has the log %s, and node %s does not answer: bring it back, or run the gates again", id, silent)
	}
	return nil, fault.New(fault.NotFound, "no node has the log %s: it has made way for newer ones, was purged, or is of another codebase. Run the gates again for a new one", id)
}
