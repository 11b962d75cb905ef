package node

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/rpc"
	"github.com/agentmesh/agentmesh/node/internal/web"
)

func (p *parts) startServers(context.Context) error {
	server := rpc.New(rpc.Config{
		NodeID:    p.host.ID(),
		Store:     p.store,
		Raft:      p.raft,
		Cluster:   p.cluster,
		Authority: p.authority,
		Sessions:  p.sessions,
		Upstream:  p.upstream,
		Network:   p.network,
		Logger:    p.cfg.Logger,
	})
	p.onClose(server.Close)
	for _, listener := range p.grpc {
		go p.serve(func() error { return server.Serve(listener) })
	}

	httpServer := &http.Server{
		Handler:           p.routes(),
		ReadHeaderTimeout: 10 * time.Second,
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

func (p *parts) routes() *http.ServeMux {
	mux := web.New(web.Config{Authority: p.authority, Upstream: p.upstream, Stages: p.readiness(), Logger: p.cfg.Logger})
	return mux
}
