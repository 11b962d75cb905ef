package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/delegation"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/plan"
	"github.com/agentmesh/agentmesh/node/internal/preflight"
	"github.com/agentmesh/agentmesh/node/internal/reclaim"
	"github.com/agentmesh/agentmesh/node/internal/reindex"
	"github.com/agentmesh/agentmesh/node/internal/scrub"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// parts is a node while it starts. Each step uses what those before it made.
type parts struct {
	*Node
	cfg       Config
	published atomic.Bool

	dir *dataDir
	// stillborn means that this start founded a cluster and then failed to import.
	stillborn  bool
	grpc, http []net.Listener
	host       *mesh.Host
	// certificate is nil without TLS.
	certificate *x509.Certificate
	dashboard   url.URL

	store     *state.Store
	raft      *consensus.Node
	log       state.Log
	cluster   *admin.Cluster
	authority *auth.Authority

	network     *agh.Node
	indexes     *index.Indexes
	runner      *verify.Runner
	queue       *landing.Queue
	preflight   *preflight.Service
	sessions    *session.Manager
	delegations *delegation.Reporter
	plan        *plan.Service
	upstream    *upstream.Service
	janitor     *admin.Janitor
	scrubber    *scrub.Scrubber
	reclaimer   *reclaim.Service
	metrics     *prometheus.Registry
}

// claim takes the data folder and the ports, before a cluster is founded or an
// invite is spent.
func (p *parts) claim(context.Context) (err error) {
	if p.dir, err = openDataDir(p.cfg.DataDir); err != nil {
		return err
	}
	p.onClose(p.dir.Close)
	p.onClose(p.unfound)
	stopOutlasting := p.floor().OutlastFullDisk()
	p.onClose(func() error { stopOutlasting(); return nil })
	if err := p.checkRoomToStart(); err != nil {
		return err
	}
	if p.grpc, err = p.listen("--grpc", p.cfg.GRPC); err != nil {
		return err
	}
	if p.http, err = p.listen("--http", p.cfg.HTTP); err != nil {
		return err
	}
	key, err := mesh.LoadKey(p.dir.path(keyFile))
	if err != nil {
		return err
	}
	p.host, err = mesh.Start(mesh.Config{Key: key, Listen: p.cfg.P2P, Advertise: p.cfg.Advertise, PortFile: p.dir.path(portFile), Logger: p.cfg.Logger})
	if err != nil {
		return err
	}
	p.onClose(p.host.Close)
	p.info = client.NodeInfo{NodeID: p.host.ID(), PID: os.Getpid(), GRPC: p.grpc[0].Addr().String(), HTTP: p.http[0].Addr().String(), P2P: p.host.Addr()}
	return p.secure()
}

func (p *parts) listen(flag, address string) ([]net.Listener, error) {
	listeners, err := listen(flag, address)
	for _, listener := range listeners {
		p.onClose(func() error {
			// Its server has usually closed it already.
			if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
				return err
			}
			return nil
		})
	}
	return listeners, err
}

func (p *parts) startCluster(ctx context.Context) (err error) {
	p.cluster, err = admin.Open(ctx, admin.Config{
		Dir:       p.dir.root,
		ID:        p.host.ID(),
		Addr:      p.host.Addr(),
		Invite:    p.cfg.Join,
		LookAt:    p.cfg.Members,
		Replica:   p.cfg.Role == Replica,
		Join:      p.host.Protocol("join/1", mesh.Stranger),
		SetPeers:  p.admit,
		Reachable: p.host.Reachable,
		Vitals:    p.vitals,
		Logger:    p.cfg.Logger,
	})
	if err != nil {
		return err
	}
	if err := p.openReplica(); err != nil {
		p.cluster.Close()
		return err
	}
	p.onClose(func() error { p.cluster.Close(); return nil })
	if err := p.cluster.Start(ctx, p.store, p.raft); err != nil {
		return err
	}
	p.watch(p.raft.Failed())
	p.watch(p.cluster.Failed())
	p.authority = &auth.Authority{NodeID: p.host.ID(), Store: p.store, Log: p.log, CatchUp: p.raft.CatchUp, Secrets: p.cfg.Security.secrets()}
	if err := p.authority.EnsureTokenFile(ctx, p.dir.path(string(client.AgentToken)), "agent", auth.Agent); err != nil {
		return err
	}
	return p.authority.EnsureTokenFile(ctx, p.dir.path(string(client.AdminToken)), "operator", auth.Operator)
}

func (p *parts) openReplica() (err error) {
	if p.store, err = state.Open(p.dir.path(stateDir), p.cfg.Logger); err != nil {
		return err
	}
	p.onClose(p.store.Close)
	forgot, err := p.hasForgottenItsCluster()
	if err != nil {
		return err
	}
	p.raft, err = consensus.Open(consensus.Config{
		Dir:          p.dir.path(raftDir),
		ID:           p.host.ID(),
		Raft:         p.host.Protocol("raft/1", mesh.Member),
		Calls:        p.host.Protocol("calls/1", mesh.Member),
		Machine:      p.store,
		CheckEntry:   p.store.CheckEntry,
		Bootstrap:    p.cluster.Founding() && !forgot,
		Alone:        p.cluster.Alone() && !forgot,
		Timeout:      p.cfg.LeaderTimeout,
		FreeBytes:    p.floor().Sampled(),
		MinFreeBytes: p.floor().Bytes,
		MakeRoom:     p.floor().Release,
		Frees:        state.Frees,
		Logger:       p.cfg.Logger,
	})
	if err != nil {
		return err
	}
	p.onClose(p.raft.Close)
	p.log = p.raft.Propose
	return nil
}

// hasForgottenItsCluster mends the state first if only that can tell. A member that took itself to be alone
// would apply entries that were never committed, or begin a log of its own.
func (p *parts) hasForgottenItsCluster() (bool, error) {
	forgot, damage := p.cluster.Forgot(p.store), p.store.Damage()
	if damage == nil || !p.cluster.Founding() {
		return forgot, nil
	}
	if err := consensus.MendStopped(p.dir.path(raftDir), p.store, p.cfg.Logger); errors.Is(err, badgerdb.ErrDamaged) {
		return false, fmt.Errorf("%w, and it cannot be built anew: %w. Nothing is left that names this node's cluster. `agentmesh remove` it on "+
			"another member and join again with an empty data folder or, if there is none, `agentmesh restore` a backup", damage, err)
	} else if err != nil {
		return false, err
	}
	return p.cluster.Forgot(p.store), nil
}

func (p *parts) floor() disk.Floor {
	return disk.Floor{Dir: p.dir.root, Bytes: int64(p.cfg.MinFreeMiB) << 20}
}

// checkRoomToStart spares the operator whichever small file would be the first to fail.
func (p *parts) checkRoomToStart() error {
	const least = 8 << 20
	if free := p.floor().Free(); free < least {
		return fmt.Errorf("the node cannot start until disk space is freed: the disk of %s has %d MiB free. Nothing is lost", p.dir.root, free>>20)
	}
	return nil
}

func (p *parts) admit(peers []admin.Peer) {
	admitted := make([]mesh.Peer, len(peers))
	for i, peer := range peers {
		admitted[i] = mesh.Peer{ID: peer.ID, Addr: peer.Addr, Access: mesh.Member}
		if peer.Guest {
			admitted[i].Access = mesh.Guest
		}
	}
	p.host.SetPeers(admitted)
}

func (p *parts) startWork(ctx context.Context) error {
	logger := p.cfg.Logger
	local, err := disk.OpenOrSalvage(p.dir.path(localDir), logger)
	if err != nil {
		return err
	}
	p.onClose(local.Close)
	p.loop(local.Reclaim)
	p.scrubber = &scrub.Scrubber{Store: p.store, Raft: p.raft, Local: local, Logger: logger}
	p.loop(p.scrubber.Run)
	p.loop(func(ctx context.Context) { disk.LimitWriteback(ctx, p.dir.root) })
	if err := p.startNetwork(local); err != nil {
		return err
	}

	p.indexes = index.New(p.store)
	p.loop(func(ctx context.Context) { p.indexes.Follow(ctx, logger) })
	p.loop(func(ctx context.Context) { reindex.Run(ctx, p.store, p.raft, logger) })
	p.runner, err = verify.NewRunner(p.cfg.gates(p.dir.path(verifyDir), p.dir.root))
	if err != nil {
		return err
	}
	p.onClose(p.runner.Close)
	pool := gates.New(gates.Config{NodeID: p.host.ID(), Runner: p.runner, Indexes: p.indexes, Cluster: p.raft, Store: p.store})
	rules := attributes.NewReader()
	p.queue = landing.New(landing.Config{Store: p.store, Cluster: p.raft, Indexes: p.indexes, Attributes: rules, Gates: pool, Logger: logger})
	p.onClose(p.queue.Close)
	p.loop(p.queue.LandHeld)
	p.preflight = preflight.Open(preflight.Config{
		NodeID: p.host.ID(), Store: p.store, List: p.runner.List, SetupByHand: p.runner.SetupByHand, Run: pool.Run, Logger: logger,
		File: filepath.Join(p.dir.path(verifyDir), "heads.json"), Setting: Version() + " " + string(p.cfg.Sandbox),
	})
	p.onClose(p.preflight.Close)
	p.upstream = upstream.New(upstream.Config{
		Store: p.store, Log: p.log, Indexes: p.indexes, Queue: p.queue, Dir: p.dir.path(gitDir), DataDir: p.dir.root, Logger: logger,
	})
	p.loop(p.upstream.Follow)

	feeds := feed.New(p.store)
	p.loop(func(ctx context.Context) { feeds.Run(ctx, logger) })
	present := presence.New(p.host.ID(), feeds.Deliver)
	p.run(func(ctx context.Context) error { return present.Run(ctx, p.host.Gossip(mesh.Member), logger) })
	p.sessions, err = session.Open(session.Config{
		Store:       p.store,
		Log:         p.log,
		CatchUp:     p.raft.CatchUp,
		Refresh:     p.raft.Refresh,
		Local:       local,
		Floor:       p.floor(),
		Indexes:     p.indexes,
		Attributes:  rules,
		Queue:       p.queue,
		Gates:       pool,
		Presence:    present,
		Feeds:       feeds,
		Network:     p.network,
		Logger:      logger,
		IdleTimeout: p.cfg.SessionTimeout,
		MaxSessions: p.cfg.MaxSessions,
		MaxUnlanded: int64(p.cfg.MaxUnlandedMiB) << 20,
		Retention:   p.cfg.Retention,
		Notice:      p.cfg.notice(),
	})
	if err != nil {
		return err
	}
	p.plan = plan.New(plan.Config{
		NodeID: p.host.ID(), Store: p.store, Log: p.log, Cluster: p.raft, Indexes: p.indexes, Dir: p.dir.path(attemptsDir), Floor: p.floor(), Logger: logger,
		BeingEdited: func(codebase, path string) bool { return len(present.Touching(codebase, path, "")) > 0 },
	})
	p.loop(p.plan.ExpireLeases)
	p.delegations, err = delegation.Open(delegation.Config{Sessions: p.sessions, Store: p.store, Network: p.network, Logger: logger})
	if err == nil {
		p.loop(p.sessions.Expire)
		p.loop(p.delegations.Run)
		p.loop(delegation.Intake{NodeID: p.host.ID(), Store: p.store, Log: p.log, Plan: p.plan, Network: p.network, Logger: logger}.Run)
		p.loop(p.sessions.EndRevoked)
		p.janitor = p.cluster.NewJanitor(p.cfg.Retention, p.cfg.notice(), p.sessions.Holds)
		p.loop(p.janitor.Run)
		err = p.startReclaiming(ctx, local, feeds)
	}
	return err
}

func (p *parts) importSource(ctx context.Context) error {
	source := p.cfg.Import
	if source.Source == "" {
		return nil
	}
	request := upstream.ImportRequest{Source: source.Source, Name: source.Name, Identity: "operator"}
	if source.Progress != nil {
		request.Progress = func(progress upstream.Progress) { source.Progress(ImportProgress(progress)) }
	}
	_, err := p.upstream.Import(ctx, request)
	if err == nil || fault.KindOf(err) == fault.Exists {
		return nil
	}
	codebases, listErr := p.store.Codebases()
	p.stillborn = !p.dir.hadState && p.cfg.Join == "" && listErr == nil && len(codebases) == 0 && len(p.cluster.Members()) == 1
	return err
}

func (p *parts) tryGates(context.Context) error {
	codebases, err := p.store.Codebases()
	for _, codebase := range codebases {
		p.preflight.Begin(codebase)
	}
	return err
}

// unfound takes back an empty cluster, so that after a mistyped REPO the folder
// can still be anything, also a node that joins.
func (p *parts) unfound() error {
	if !p.stillborn {
		return nil
	}
	return p.dir.remove(admin.MembershipFile, raftDir, stateDir, localDir, string(client.AgentToken), string(client.AdminToken))
}

func (p *parts) publish(context.Context) error {
	p.floor().Reserve()
	p.onClose(func() error { p.floor().ReleaseIfShort(); return nil })
	p.loop(p.floor().KeepReserve)
	// Clients stop finding the node before any part of it stops.
	p.onClose(p.dir.unpublish)
	p.published.Store(true)
	return p.dir.publish(p.info)
}
