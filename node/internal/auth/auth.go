// Package auth knows who holds a token. Only hashes of tokens are replicated, so
// a token holds on every node and no node's state gives one away.
package auth

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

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
	Identity string
	Role     Role
	// TokenHash is empty for the shared secret and for a JWT.
	TokenHash []byte
	// Codebases and Paths narrow the token, unless they are empty.
	Codebases, Paths []string
	// Expires is in Unix milliseconds; zero is never.
	Expires int64
	// ForAttempt marks the token of an attempt at a work item, which only borrows its worker's identity.
	ForAttempt bool
}

// Scoped reports that the token does not cover the whole cluster.
func (p Principal) Scoped() bool { return len(p.Codebases)+len(p.Paths) > 0 }

// Sees reports whether the token covers the codebase of exactly that name.
func (p Principal) Sees(codebase string) bool {
	return len(p.Codebases) == 0 || slices.Contains(p.Codebases, codebase)
}

// Authority checks and issues tokens.
type Authority struct {
	// NodeID is the node that token files are bound to.
	NodeID string
	Store  *state.Store
	Log    state.Log
	// CatchUp brings Store up to all that the cluster has acknowledged.
	CatchUp func(context.Context) error
	Secrets Secrets
}

// Authenticate finds a token's holder. Secrets are compared by their hashes, so
// its timing tells nothing about any of them.
func (a *Authority) Authenticate(ctx context.Context, token string) (Principal, error) {
	const where = "send the content of agent.token, from the node's data folder, as a Bearer token"
	if token = strings.TrimSpace(token); token == "" {
		return Principal{}, fault.New(fault.Unauthenticated, "the call has no token: %s", where)
	}
	if principal, known, err := a.Secrets.authenticate(token); known {
		return principal, err
	}
	hash := sha256.Sum256([]byte(token))
	held, err := a.Store.Token(hash[:])
	// It may have been made on another node a moment ago.
	if held == nil && err == nil && a.catchUp(ctx) {
		held, err = a.Store.Token(hash[:])
	}
	if err != nil {
		return Principal{}, err
	}
	if held == nil {
		return Principal{}, fault.New(fault.Unauthenticated, "this cluster did not issue that token, or it was for an attempt that has ended: %s", where)
	}
	if status := state.TokenStatusAt(held, time.Now()); status != state.TokenActive {
		return Principal{}, fault.New(fault.Unauthenticated, "the token is %s: ask an operator for a new one (`agentmesh token create`)", status)
	}
	return Principal{held.Identity, held.Role, held.Hash, held.Codebases, held.Paths, held.ExpiresAt, held.Attempt != 0}, nil
}

func (a *Authority) catchUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return a.CatchUp(ctx) == nil
}

// Confine checks a codebase's name, as a user gave it, against a token's scope.
// It returns the name to go on with, and never tells of other codebases.
func (a *Authority) Confine(p Principal, name string) (string, error) {
	switch {
	case p.Sees(name):
		return name, nil
	case name == "" && len(p.Codebases) == 1:
		return p.Codebases[0], nil
	}
	codebase, err := a.Store.FindCodebase(name)
	if err != nil && fault.KindOf(err) == fault.Internal {
		return "", err
	}
	if err != nil || !p.Sees(codebase.Name) {
		return "", fault.New(fault.Denied, "the token covers only %s: name that, or use another token", strings.Join(p.Codebases, " or "))
	}
	return codebase.Name, nil
}
