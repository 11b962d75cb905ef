// Package reclaim frees what is dead, and erases what an operator has purged.
//
// Both have two steps. The replicated state changes through the log, the same on every node. Each
// node then takes the bytes off its own disk, since a store, a log or a cache keeps what was deleted.
package reclaim

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	methodCollect = "reclaim.collect"
	methodErase   = "reclaim.erase"
	methodPurges  = "reclaim.purges"
)

// Caches is the gates' checkouts, installs and caches.
type Caches interface {
	ExpireCaches(codebase string, now time.Time) error
	FreeCaches(codebase string) error
}

// Config holds a Service's parts.
type Config struct {
	Store *state.Store
	Raft  *consensus.Node
	Local *disk.DB
	// Dir is the data folder.
	Dir    string
	Floor  disk.Floor
	Caches Caches
	// Forget drops all that this node has derived from a codebase's history, and moves its sessions to the new one.
	// It gets the purges that this node has yet to erase.
	Forget func(ctx context.Context, codebase string, purges []*record.Purge) error
	// Every is the time between two searches for garbage.
	Every  time.Duration
	Logger *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Config
	life    context.Context
	end     context.CancelFunc
	working sync.RWMutex

	// collecting is held while garbage is found and freed, and erasing while this node's files are rewritten.
	collecting, erasing sync.Mutex
	// forgotten counts, by codebase, the purges that Forget has had. erasing guards it.
	forgotten map[string]int
}

// New makes the node answer the other members.
func New(config Config) *Service {
	s := &Service{Config: config, forgotten: map[string]int{}}
	s.life, s.end = context.WithCancel(context.Background())
	handle(s, methodCollect, s.collectNow)
	handle(s, methodErase, s.erase)
	handle(s, methodPurges, func(context.Context, struct{}) (uint64, error) { return s.Store.AllPurges() })
	return s
}

// Close ends the work that other members have asked for, and waits for it.
func (s *Service) Close() error {
	s.end()
	s.working.Lock()
	defer s.working.Unlock()
	return nil
}

func handle[Request, Reply any](s *Service, method string, answer func(context.Context, Request) (Reply, error)) {
	s.Raft.Handle(method, func(ctx context.Context, _ string, body []byte) ([]byte, error) {
		s.working.RLock()
		defer s.working.RUnlock()
		if s.life.Err() != nil {
			return nil, consensus.ErrClosed
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.life, cancel)()
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		reply, err := answer(ctx, request)
		if err != nil && s.life.Err() != nil {
			return nil, consensus.ErrClosed
		}
		encoded, encodeErr := json.Marshal(reply)
		return encoded, errors.Join(err, encodeErr)
	})
}
