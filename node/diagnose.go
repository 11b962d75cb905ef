package node

import (
	"context"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/agentmesh/agentmesh/internal/version"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/doctor"
	"github.com/agentmesh/agentmesh/node/internal/verify"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// divergedMark is where package consensus notes that a node's state differs.
const divergedMark = raftDir + "/DIVERGED"

var secretFiles = []string{keyFile, string(client.AgentToken), string(client.AdminToken)}

// Version is the program's version.
func Version() string { return version.String() }

// Diagnose looks for what would keep a node with that configuration from starting or from working, and
// leaves its data folder as it is. For a running node, it returns ErrInUse: use the client's Diagnose.
func Diagnose(ctx context.Context, cfg Config) (*agentmeshv1.DiagnoseResponse, error) {
	root, err := filepath.Abs(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	dir := &dataDir{root: root}
	if dir.isHeld() {
		return nil, dir.errInUse()
	}
	var r doctor.Report
	r.OK("node", "none is running here, so this is what `agentmesh up` would meet")
	if err := cfg.complete(); err != nil {
		r.Problem("settings", "mend that flag, or its key in the config file", "%v", err)
		return &agentmeshv1.DiagnoseResponse{Findings: r.Findings}, nil
	}
	dir.diagnose(&r)
	r.Folder(disk.Floor{Dir: root, Bytes: int64(cfg.MinFreeMiB) << 20}, secretFiles...)
	diagnosePorts(&r, cfg)
	var certificate *x509.Certificate
	if cfg.Security.CertFile != "" {
		pair, err := cfg.Security.loadCertificate()
		if certificate = pair.Leaf; err != nil {
			r.Problem("tls", "name files that the node's user can read", "%v", err)
		}
	}
	diagnoseTransport(&r, cfg, certificate)
	r.Git(ctx)
	if err := diagnoseSandbox(&r, cfg); err != nil {
		return nil, err
	}
	return &agentmeshv1.DiagnoseResponse{Findings: r.Findings}, nil
}

// diagnose finds what makes a start refuse the folder. One that cannot be read is left to Report.Folder.
func (d *dataDir) diagnose(r *doctor.Report) {
	if _, err := os.ReadDir(d.root); err != nil {
		return
	}
	if _, err := d.checkFormat(); err != nil {
		r.Problem("data", "name the right folder with --data, or run the build that wrote this one", "%v", err)
	} else if err := admin.CheckMembership(d.root); errors.Is(err, ErrRemoved) {
		r.Problem("data", "join with a new invite and an empty data folder", "this node has left its cluster or was removed")
	} else if err != nil {
		r.Problem("data", "mend that file, then start the node", "%v", err)
	}
	if _, err := os.Stat(d.path(divergedMark)); err == nil {
		r.Problem("data", "run `agentmesh remove` for it on another member, then join with a new invite and an empty data folder",
			"this node's state was found to differ from the cluster's, so it will not start")
	}
}

func diagnosePorts(r *doctor.Report, cfg Config) {
	free := true
	for _, port := range [][2]string{{"--grpc", cfg.GRPC}, {"--http", cfg.HTTP}, {"--p2p", cfg.P2P}} {
		listeners, err := listen(port[0], port[1])
		if err != nil {
			free = false
			r.Problem("ports", "give "+port[0]+" another address, or stop what holds this one", "%v", err)
		}
		for _, listener := range listeners {
			// They stay open to the end, so that two flags with one port are found out.
			defer listener.Close()
		}
	}
	if free {
		r.OK("ports", "%s, %s and %s are free", cfg.GRPC, cfg.HTTP, cfg.P2P)
	}
}

func diagnoseTransport(r *doctor.Report, cfg Config, certificate *x509.Certificate) {
	switch {
	case certificate != nil:
		r.Certificate(certificate, time.Now())
	case cfg.Security.CertFile != "":
	case beyondLoopback(cfg.GRPC) || beyondLoopback(cfg.HTTP):
		r.Warn("tls", "give --tls-cert and --tls-key, unless the network itself is encrypted", "tokens and code cross the network in the clear")
	default:
		r.OK("tls", "not needed: gRPC and HTTP are on loopback")
	}
}

func diagnoseSandbox(r *doctor.Report, cfg Config) error {
	scratch, err := os.MkdirTemp("", "agentmesh-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	runner, err := verify.NewRunner(cfg.gates(scratch))
	if err != nil {
		return err
	}
	r.Sandbox(runner, false)
	return runner.Close()
}

func (p *parts) vitals() admin.Vitals {
	return admin.Vitals{
		Version: Version(), Clock: time.Now(), AppliedIndex: p.store.AppliedIndex(),
		LeaderTimeout: p.cfg.LeaderTimeout, FreeBytes: p.floor().Free(), FloorBytes: p.floor().Bytes,
	}
}

// diagnose is Diagnose from inside, where the node's own PATH and rights count.
func (p *parts) diagnose(ctx context.Context) []*agentmeshv1.Diagnosis {
	var r doctor.Report
	r.OK("node", "%s is running, as process %d", p.info.NodeID, p.info.PID)
	r.Folder(p.floor(), secretFiles...)
	scrubbed, _ := p.scrubber.Last()
	r.Storage(p.raft, scrubbed)
	r.OK("ports", "gRPC is on %s, HTTP on %s and p2p on %s", p.info.GRPC, p.info.HTTP, p.info.P2P)
	diagnoseTransport(&r, p.cfg, p.certificate)
	r.Git(ctx)
	r.Policies(p.store)
	answers, err := p.cluster.Survey(ctx)
	r.Unreadable("members", err)
	gated := r.Heads(p.store, p.preflight, len(answers) == 1)
	r.Sandbox(p.runner, gated && len(answers) == 1)
	r.Cluster(doctor.Cluster{Self: p.host.ID(), Leader: p.raft.LeaderID(), Members: p.cluster.Members(), Answers: answers})
	// It fails while a member is away, which has its own finding.
	orphans, _ := p.janitor.Orphans(ctx, time.Now())
	r.Work(p.sessions.Census().Unlanded, orphans, p.cfg.Retention)
	r.Tokens(p.store)
	return r.Findings
}
