// Package plan hands a codebase's work items to workers. It chooses among the ready ones, ends the leases
// that are no longer renewed, and keeps what attempts leave behind. The rules are Apply's, in package state:
// all that this package holds in memory is derived, and a wrong guess here costs only a refused command.
package plan

import (
	"context"
	"log/slog"
	"sync"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Cluster is what the plan needs of consensus.Node.
type Cluster interface {
	Leadership(ctx context.Context) (*consensus.Term, error)
	Handle(method string, handler consensus.Handler)
	Call(ctx context.Context, id, method string, body []byte) ([]byte, error)
}

// Config holds a service's parts.
type Config struct {
	NodeID  string
	Store   *state.Store
	Log     state.Log
	Cluster Cluster
	Indexes *index.Indexes
	// BeingEdited reports that a session on any node has changed a file.
	BeingEdited func(codebase, path string) bool
	// Dir is for transcripts and patches.
	Dir    string
	Floor  disk.Floor
	Logger *slog.Logger
}

// Service is one node's part in every codebase's plan. It is safe for concurrent use.
type Service struct {
	Config
	files *files

	mu     sync.Mutex
	boards map[string]*board // by codebase
}

// New must be called on every member, since the others ask it for its transcripts.
func New(cfg Config) *Service {
	s := &Service{Config: cfg, files: &files{dir: cfg.Dir, limit: maxKeptBytes}, boards: map[string]*board{}}
	cfg.Cluster.Handle(readMethod, s.serveRead)
	return s
}

func (s *Service) board(codebase string) *board {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.boards[codebase] == nil {
		s.boards[codebase] = &board{store: s.Store, codebase: codebase, reserved: map[string]bool{}}
	}
	return s.boards[codebase]
}

func (s *Service) token(by oversight.Actor) (*record.Token, error) {
	return oversight.Overseer{Store: s.Store}.Token(by)
}

func (s *Service) do(ctx context.Context, codebase string, command *record.Command) error {
	command.Codebase = codebase
	return s.Log.Do(ctx, command)
}
