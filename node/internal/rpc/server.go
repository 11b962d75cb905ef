// Package rpc serves the gRPC API. A handler authorises, translates, calls and
// translates back; it decides nothing.
package rpc

import (
	"context"
	"log/slog"
	"net"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/crew"
	"github.com/agentmesh/agentmesh/node/internal/delegation"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/plan"
	"github.com/agentmesh/agentmesh/node/internal/preflight"
	"github.com/agentmesh/agentmesh/node/internal/reclaim"
	"github.com/agentmesh/agentmesh/node/internal/scrub"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

const (
	// maxRequest leaves room above the largest file, so that one which is too
	// large gets our explanation and not gRPC's.
	maxRequest = 64 << 20
	// flowWindow is how much a client may send ahead of the node: 40 MB a second at a round trip of 100 ms.
	flowWindow = 4 << 20
	// stopGrace is how long calls in progress may take at shutdown.
	stopGrace = 3 * time.Second
)

// Config holds the parts that the handlers call.
type Config struct {
	NodeID      string
	Store       *state.Store
	Raft        *consensus.Node
	Cluster     *admin.Cluster
	Authority   *auth.Authority
	Sessions    *session.Manager
	Crew        crew.Roll
	Delegations *delegation.Reporter
	Plan        *plan.Service
	Upstream    *upstream.Service
	Preflight   *preflight.Service
	Logs        *gates.Logs
	Network     *agh.Node
	Scrubber    *scrub.Scrubber
	Reclaimer   *reclaim.Service
	// Diagnose examines the node.
	Diagnose func(context.Context) []*agentmeshv1.Diagnosis
	// DashboardLink makes a link that signs a browser in with a token.
	DashboardLink func(token string) string
	// CallRate is how many calls a second one token may make.
	CallRate int
	Metrics  prometheus.Registerer
	Logger   *slog.Logger
}

// Server is a node's gRPC server.
type Server struct {
	Config
	grpc         *grpc.Server
	health       *health.Server
	events       *cache.Cache[string, *dkodv1.WatchEvent] // by id
	framedEvents *cache.Cache[string, *grpc.PreparedMsg]  // by id
	calls        callMetrics
	rates        callRates
	streams      openStreams
	inspector    *crew.Inspector
	// stopping ends the streams that would otherwise never end.
	stopping context.Context
	stop     context.CancelFunc
}

// New makes a server with every service registered.
func New(cfg Config) *Server {
	s := &Server{Config: cfg, health: health.NewServer(), events: cache.New[string, *dkodv1.WatchEvent](2 << 20), calls: newCallMetrics(cfg.Metrics), rates: newCallRates(cfg.CallRate)}
	s.framedEvents = cache.New[string, *grpc.PreparedMsg](2 << 20)
	s.inspector = s.newInspector()
	s.streams.byToken = map[tokenLife]*streamGroup{}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// A watch whose agent has vanished must end, or its session never lapses.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Minute}),
		// A fixed window turns off gRPC's estimate of the link, which costs a ping and its answer for each call.
		grpc.StaticStreamWindowSize(flowWindow),
		grpc.StaticConnWindowSize(flowWindow),
		grpc.NumStreamWorkers(uint32(4*runtime.GOMAXPROCS(0))),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
	)
	dkodv1.RegisterAgentServiceServer(s.grpc, agentService{Server: s})
	agentmeshv1.RegisterCodebaseServiceServer(s.grpc, codebaseService{Server: s})
	agentmeshv1.RegisterNetworkServiceServer(s.grpc, networkService{Server: s})
	agentmeshv1.RegisterNodeServiceServer(s.grpc, nodeService{Server: s})
	agentmeshv1.RegisterClusterServiceServer(s.grpc, clusterService{Server: s})
	agentmeshv1.RegisterQueueServiceServer(s.grpc, queueService{Server: s})
	agentmeshv1.RegisterGatesServiceServer(s.grpc, gatesService{Server: s})
	agentmeshv1.RegisterOrientationServiceServer(s.grpc, orientationService{Server: s})
	agentmeshv1.RegisterOversightServiceServer(s.grpc, oversightService{Server: s})
	agentmeshv1.RegisterWorkServiceServer(s.grpc, workService{Server: s})
	agentmeshv1.RegisterPlanServiceServer(s.grpc, planService{Server: s})
	agentmeshv1.RegisterTokenServiceServer(s.grpc, tokenService{Server: s})
	agentmeshv1.RegisterSessionServiceServer(s.grpc, sessionService{Server: s})
	agentmeshv1.RegisterFolderServiceServer(s.grpc, folderService{Server: s})
	agentmeshv1.RegisterActivityServiceServer(s.grpc, activityService{Server: s})
	agentmeshv1.RegisterQueryServiceServer(s.grpc, queryService{Server: s})

	for name := range s.grpc.GetServiceInfo() {
		s.health.SetServingStatus(name, healthv1.HealthCheckResponse_SERVING)
	}
	healthv1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	go s.endRevokedStreams()
	return s
}

// Serve answers calls on a listener until Close.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Close lets calls in progress finish briefly, and ends the rest.
func (s *Server) Close() error {
	s.health.Shutdown()
	s.stop()
	force := time.AfterFunc(stopGrace, s.grpc.Stop)
	defer force.Stop()
	s.grpc.GracefulStop()
	return nil
}
