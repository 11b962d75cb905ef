// Package auth knows who holds a token. Only hashes of tokens are replicated, so
// a token holds on every node and no node's state gives one away.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Role is what a token may do. Each role may do all that those before it may.
type Role = record.Role

// The roles.
const (
	Agent    = record.Role_ROLE_AGENT
	Reviewer = record.Role_ROLE_REVIEWER
	Operator = record.Role_ROLE_OPERATOR
)

// Principal is the holder of a valid token.
type Principal struct {
	Identity  string
	Role      Role
	TokenHash []byte
}

// Authority checks and issues tokens.
type Authority struct {
	Store *state.Store
	Log   state.Log
	// CatchUp brings Store up to all that the cluster has acknowledged.
	CatchUp func(context.Context) error
}

// Authenticate finds a token's holder. The lookup is by hash, so its timing
// tells nothing about any token.
func (a *Authority) Authenticate(ctx context.Context, token string) (Principal, error) {
	const where = "send the content of agent.token, from the node's data folder, as a Bearer token"
	if token = strings.TrimSpace(token); token == "" {
		return Principal{}, fault.New(fault.Unauthenticated, "the call has no token: %s", where)
	}
	hash := sha256.Sum256([]byte(token))
	held, err := a.Store.Token(hash[:])
	if held == nil && err == nil {
		// It may have been made on another node a moment ago.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if a.CatchUp(ctx) == nil {
			held, err = a.Store.Token(hash[:])
		}
	}
	if err != nil {
		return Principal{}, err
	}
	if held == nil {
		return Principal{}, fault.New(fault.Unauthenticated, "this cluster did not issue that token: %s", where)
	}
	return Principal{held.Identity, held.Role, held.Hash}, nil
}

// EnsureTokenFile makes a token file unless there is one, and has the cluster
// honour it. It needs a quorum only the first time.
func (a *Authority) EnsureTokenFile(ctx context.Context, file, identity string, role Role) error {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.TrimSpace(string(text)) == "" {
		text = []byte("amt_" + rand.Text() + "\n")
		err = disk.WriteFile(file, text, 0o600)
	}
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(strings.TrimSpace(string(text))))
	if held, err := a.Store.Token(hash[:]); held != nil || err != nil {
		return err
	}
	token := &record.Token{Hash: hash[:], Identity: identity, Role: role, CreatedAt: time.Now().UnixMilli()}
	if err := a.Log.Do(ctx, &record.Command{Action: &record.Command_AddToken{AddToken: &record.AddToken{Token: token}}}); err != nil {
		return fmt.Errorf("register %s: %w", file, err)
	}
	return nil
}
