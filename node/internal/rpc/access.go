package rpc

import (
	"context"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// credential is what a call must bring.
type credential int

const (
	// operatorToken is first, so that a method with no rule is closed to agents.
	operatorToken credential = iota
	agentToken
	// sessionID is checked by the session manager. Several of dkod's clients
	// send no token after Connect.
	sessionID
	nothing
)

// rules holds the credential of each method, or else of its whole service.
var rules = map[string]credential{
	"/grpc.health.v1.Health/":                    nothing,
	"/grpc.reflection.v1.ServerReflection/":      nothing,
	"/grpc.reflection.v1alpha.ServerReflection/": nothing,

	"/dkod.v1.AgentService/":        sessionID,
	"/dkod.v1.AgentService/Connect": agentToken,

	"/agentmesh.v1.CodebaseService/Export":      agentToken,
	"/agentmesh.v1.CodebaseService/GetUpstream": agentToken,

	"/agentmesh.v1.QueueService/": agentToken,

	"/agentmesh.v1.SessionService/": sessionID,
	"/agentmesh.v1.QueryService/":   agentToken,

	"/agentmesh.v1.NetworkService/":  agentToken,
	"/agentmesh.v1.FolderService/":   sessionID,
	"/agentmesh.v1.ActivityService/": agentToken,

	"/agentmesh.v1.NodeService/Status": agentToken,
	"/agentmesh.v1.NodeService/Invite": operatorToken,
}

func ruleFor(method string) credential {
	if rule, ok := rules[method]; ok {
		return rule
	}
	return rules[method[:strings.LastIndex(method, "/")+1]]
}

type principalKey struct{}

// authorise checks a call's token, and puts its holder in the context. request
// is nil for a stream.
func (s *Server) authorise(ctx context.Context, method string, request any) (context.Context, error) {
	rule := ruleFor(method)
	if rule == sessionID || rule == nothing {
		return ctx, nil
	}
	token := bearerToken(ctx)
	if connect, ok := request.(*dkodv1.ConnectRequest); ok && connect.AuthToken != "" {
		token = connect.AuthToken
	}
	principal, err := s.Authority.Authenticate(ctx, token)
	if err != nil {
		return nil, err
	}
	if rule == operatorToken && principal.Role != auth.Operator {
		return nil, fault.New(fault.Denied, "only an operator may do this: use admin.token from the node's data folder")
	}
	return context.WithValue(ctx, principalKey{}, principal), nil
}

func bearerToken(ctx context.Context) string {
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "bearer") {
			return token
		}
	}
	return ""
}

// principalOf is the token's holder, in a call whose rule asks for a token.
func principalOf(ctx context.Context) auth.Principal {
	principal, _ := ctx.Value(principalKey{}).(auth.Principal)
	return principal
}

func callerOf(p auth.Principal) session.Caller {
	return session.Caller{Identity: p.Identity, TokenHash: p.TokenHash, Operator: p.Role == auth.Operator}
}
