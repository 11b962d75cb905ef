package rpc

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session"
)

const (
	// savedSeconds of its rate is what a quiet token may spend at once.
	savedSeconds = 5
	// trackedTokens bounds the buckets. One that is dropped belonged to a quiet token, and comes back full.
	trackedTokens = 16384
)

// callRates holds each token to a number of calls a second. Its sessions' calls count too, so
// opening more of them gains nothing.
type callRates struct {
	perSecond int
	buckets   *cache.Cache[tokenKey, *rate.Limiter]
}

// tokenKey tells tokens apart. A JWT and the shared secret have no hash, and go by identity.
type tokenKey struct{ hash, identity string }

func keyOf(caller session.Caller) tokenKey {
	return tokenKey{string(caller.TokenHash), caller.Identity}
}

func newCallRates(perSecond int) callRates {
	return callRates{perSecond, cache.NewCounted[tokenKey, *rate.Limiter](trackedTokens)}
}

func (r callRates) spend(caller session.Caller, now time.Time) error {
	bucket := r.buckets.GetOrAdd(keyOf(caller), func() *rate.Limiter {
		return rate.NewLimiter(rate.Limit(r.perSecond), savedSeconds*r.perSecond)
	})
	if bucket.AllowN(now, 1) {
		return nil
	}
	return fault.New(fault.Limit, "the token of %s is past this node's limit of %d calls a second, with its sessions' calls. Nothing was changed: "+
		"pause and repeat the call, give each agent its own token, or raise --call-rate", caller.Identity, r.perSecond)
}

// callersOf returns the token that a call brings, and the one that opened the session which it names. Either may be missing.
func (s *Server) callersOf(ctx context.Context, request any) []session.Caller {
	var callers []session.Caller
	if principal := principalOf(ctx); principal.Identity != "" {
		callers = append(callers, callerOf(principal))
	}
	// The handler reports a session that does not exist.
	if id := sessionIn(request); id != "" {
		if caller, err := s.Sessions.CallerOf(id); err == nil {
			callers = append(callers, caller)
		}
	}
	return callers
}

// charge counts a call against the first of its callers.
func (s *Server) charge(callers []session.Caller) error {
	if len(callers) == 0 {
		return nil
	}
	return s.rates.spend(callers[0], time.Now())
}
