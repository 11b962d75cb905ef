package node

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitpush"
	"github.com/agentmesh/agentmesh/node/internal/monitor"
	"github.com/agentmesh/agentmesh/node/internal/rpc"
	"github.com/agentmesh/agentmesh/node/internal/web"
	"github.com/agentmesh/agentmesh/node/internal/web/dashboard"
	"github.com/agentmesh/agentmesh/node/mcp"
)

func (p *parts) startServers(context.Context) error {
	p.metrics = prometheus.NewRegistry()
	board, err := p.newDashboard()
	if err != nil {
		return err
	}
	p.dashboard = board.Home()
	server := rpc.New(rpc.Config{
		NodeID:      p.host.ID(),
		Store:       p.store,
		Raft:        p.raft,
		Cluster:     p.cluster,
		Authority:   p.authority,
		Sessions:    p.sessions,
		Crew:        p.crew(),
		Delegations: p.delegations,
		Plan:        p.plan,
		Upstream:    p.upstream,
		Preflight:   p.preflight,
		Logs:        gates.NewLogs(p.raft, p.runner),
		Network:     p.network,
		Scrubber:    p.scrubber,
		Reclaimer:   p.reclaimer,
		Diagnose:    p.diagnose,
		CallRate:    p.cfg.CallRate,
		Metrics:     p.metrics,
		Logger:      p.cfg.Logger,

		DashboardLink: board.Link,
	})
	p.onClose(server.Close)
	for _, listener := range p.grpc {
		go p.serve(func() error { return server.Serve(listener) })
	}

	httpServer := &http.Server{
		Handler:           p.routes(board),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(p.cfg.Logger.Handler(), slog.LevelDebug),
	}
	p.onClose(httpServer.Close)
	for _, listener := range p.http {
		go p.serve(func() error { return httpServer.Serve(listener) })
	}
	return nil
}

func (p *parts) serve(accept func() error) {
	if err := accept(); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
		p.fail(err)
	}
}

func (p *parts) routes(board *dashboard.Dashboard) *http.ServeMux {
	pushes := &gitpush.Lander{Sessions: p.sessions, Logger: p.cfg.Logger}
	git := web.NewGit(web.GitConfig{Authority: p.authority, Upstream: p.upstream, Pushes: pushes, Logger: p.cfg.Logger})
	p.onClose(git.Close)
	mux := web.New(web.Config{Git: git, Stages: p.readiness()})
	tools := mcp.NewHandler(p.dialSelf)
	p.onClose(tools.Close)
	mux.Handle("/mcp", tools)
	mux.Handle("GET /metrics", monitor.Metrics(p.metrics, monitor.Parts{
		NodeID: p.host.ID(), Version: Version(), Store: p.store, Raft: p.raft, Cluster: p.cluster, Queue: p.queue, Runner: p.runner,
		Sessions: p.sessions, Network: p.network, Floor: p.floor(), Scrubber: p.scrubber,
	}, p.cfg.Logger))
	mux.Handle("GET /debug/pprof/", monitor.Profiles(p.authority))
	board.Register(mux)
	return mux
}

func (p *parts) newDashboard() (*dashboard.Dashboard, error) {
	self, err := p.dialSelf("")
	if err != nil {
		return nil, err
	}
	p.onClose(self.Close)
	return dashboard.New(dashboard.Config{Node: self, Asked: p.cfg.HTTP, Bound: p.info.HTTP, TLS: p.info.TLSFingerprint != ""})
}

// dialSelf gives MCP over HTTP the same API, and the same checks, as any client.
func (p *parts) dialSelf(token string) (*client.Client, error) {
	return client.Dial(p.info.Config(token))
}
