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
	reviewerToken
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
	"/agentmesh.v1.GatesService/": agentToken,

	"/agentmesh.v1.SessionService/": sessionID,
	"/agentmesh.v1.QueryService/":   agentToken,

	"/agentmesh.v1.NetworkService/":  agentToken,
	"/agentmesh.v1.FolderService/":   sessionID,
	"/agentmesh.v1.ActivityService/": agentToken,

	"/agentmesh.v1.ActivityService/GetSessionDiff":   operatorToken,
	"/agentmesh.v1.ActivityService/ListSessionFiles": operatorToken,
	"/agentmesh.v1.ActivityService/ReadSessionFile":  operatorToken,

	"/agentmesh.v1.OrientationService/":             sessionID,
	"/agentmesh.v1.OversightService/":               reviewerToken,
	"/agentmesh.v1.OversightService/GetOrientation": agentToken,
	"/agentmesh.v1.WorkService/":                    reviewerToken,
	"/agentmesh.v1.WorkService/CreateWork":          agentToken,
	"/agentmesh.v1.WorkService/ListWork":            agentToken,

	"/agentmesh.v1.PlanService/":              agentToken,
	"/agentmesh.v1.PlanService/EditWork":      reviewerToken,
	"/agentmesh.v1.PlanService/RetryWork":     reviewerToken,
	"/agentmesh.v1.PlanService/CancelWork":    reviewerToken,
	"/agentmesh.v1.PlanService/GetTranscript": reviewerToken,
	"/agentmesh.v1.PlanService/SetPaused":     reviewerToken,

	"/agentmesh.v1.NodeService/Status": agentToken,
	"/agentmesh.v1.NodeService/Invite": operatorToken,
}

// confinesItself reports a method that names no codebase, and whose handler
// leaves out what a token does not cover.
func confinesItself(method string) bool {
	switch method {
	case "/agentmesh.v1.NodeService/Status", "/agentmesh.v1.ActivityService/WatchActivity", "/agentmesh.v1.ActivityService/CreateDashboardLink":
		return true
	}
	return strings.HasPrefix(method, "/agentmesh.v1.NetworkService/")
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
	switch {
	case rule == operatorToken && principal.Role != auth.Operator:
		return nil, fault.New(fault.Denied, "only an operator may do this: use admin.token from the node's data folder")
	case rule == operatorToken && len(principal.Paths) > 0:
		return nil, fault.New(fault.Denied, "this reaches beyond the token's paths: use an operator's token without them")
	case rule == reviewerToken && principal.Role < auth.Reviewer:
		return nil, fault.New(fault.Denied, "only a reviewer or an operator may do this: ask for such a token (`agentmesh token create`)")
	}
	return context.WithValue(ctx, principalKey{}, principal), s.confine(principal, method, request)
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
	return session.Caller{Identity: p.Identity, TokenHash: p.TokenHash, Operator: p.Role == auth.Operator, Expires: p.Expires, ForAttempt: p.ForAttempt}
}
