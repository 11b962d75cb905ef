package landing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const (
	loadMethod   = "landing.load"
	verifyMethod = "landing.verify"

	// A node that is slow to say how busy it is gets no work, unless no other can take it.
	quickAnswer = time.Second
	slowAnswer  = 10 * time.Second
)

// Load is what a node's verify runner is doing.
type Load struct {
	NodeID string `json:"node_id"`
	// Sandbox says that the node takes other nodes' jobs.
	Sandbox bool `json:"sandbox"`
	// Free slots; negative when jobs wait.
	Free int          `json:"free"`
	Runs []verify.Run `json:"runs,omitempty"`
}

// remoteJob is a subject as edits on a version, which every node has.
type remoteJob struct {
	Codebase    string            `json:"codebase"`
	Changeset   string            `json:"changeset"`
	BaseVersion uint64            `json:"base_version"`
	Edits       []remoteEdit      `json:"edits"`
	Least       policy.Profile    `json:"least,omitempty"`
	Backing     oversight.Backing `json:"backing,omitempty"`
	Proposed    bool              `json:"proposed,omitempty"`
}

type remoteEdit struct {
	Path []byte     `json:"path"`
	Mode state.Mode `json:"mode"`
	Hash []byte     `json:"hash"`
	// Content is null for a blob that is replicated already, as all are but those that a merge has just made.
	Content []byte `json:"content"`
}

// serve lets the gates use other nodes, and other nodes use them.
func (g *Gates) serve(cluster *consensus.Node, store *state.Store) {
	g.cluster, g.store = cluster, store
	cluster.Handle(loadMethod, func(context.Context, string, []byte) ([]byte, error) {
		runs, free := g.Runner.Line()
		return json.Marshal(Load{NodeID: g.NodeID, Sandbox: g.Runner.Isolated(), Free: free, Runs: runs})
	})
	cluster.Handle(verifyMethod, func(ctx context.Context, _ string, request []byte) ([]byte, error) {
		subject, err := g.decodeSubject(ctx, request)
		if err != nil {
			return nil, err
		}
		v, err := g.runHere(ctx, subject, nil)
		if err != nil {
			return nil, err
		}
		return json.Marshal(v)
	})
}

// runAnywhere runs a subject on this node if it has a free slot, and otherwise on the least busy one.
func (g *Gates) runAnywhere(ctx context.Context, s Subject) (verdict, error) {
	nodes := []string{g.NodeID}
	if _, free := g.Runner.Line(); free <= 0 {
		loads := slices.DeleteFunc(g.survey(ctx, quickAnswer), func(load Load) bool { return !load.Sandbox || load.Free <= free })
		if len(loads) > 0 {
			nodes = []string{loads[0].NodeID, g.NodeID}
		}
	}
	return g.judge(ctx, s, nodes, &stream{})
}

// runOnFirst tries the given nodes, and then every other that has a sandbox, until one gives a
// verdict on the tree. If all fail by a fault of their own, the verdict is Unavailable.
func (g *Gates) runOnFirst(ctx context.Context, s Subject, nodes []string, out *stream) (verdict, error) {
	var unable *verdict
	var failures error
	for i, surveyed := 0, false; ctx.Err() == nil; i++ {
		if i == len(nodes) && !surveyed {
			surveyed = true
			for _, load := range g.survey(ctx, slowAnswer) {
				if load.Sandbox && !slices.Contains(nodes, load.NodeID) {
					nodes = append(nodes, load.NodeID)
				}
			}
		}
		if i == len(nodes) {
			break
		}
		v, err := g.runOn(ctx, nodes[i], s, out)
		switch {
		case err != nil:
			failures = errors.Join(failures, err)
		case !v.Report.Unavailable:
			return v, nil
		default:
			unable = &v
		}
	}
	switch {
	case ctx.Err() != nil:
		return verdict{}, ctx.Err()
	case unable == nil:
		return verdict{}, fault.New(fault.Unavailable, "no node could run the gates, and your change is not the cause: %v. "+
			"Try again; if it lasts, an operator runs `agentmesh doctor`", failures)
	}
	return *unable, nil
}

func (g *Gates) runOn(ctx context.Context, node string, s Subject, out *stream) (verdict, error) {
	if node == g.NodeID {
		return g.runHere(ctx, s, out.step)
	}
	request, err := g.encodeSubject(s)
	if err != nil {
		return verdict{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		g.follow(ctx, node, s)
		cancel()
	})
	answer, err := g.cluster.Call(ctx, node, verifyMethod, request)
	if err != nil {
		return verdict{}, fmt.Errorf("node %s did not finish: %w", node, err)
	}
	var v verdict
	if err := json.Unmarshal(answer, &v); err != nil {
		return verdict{}, fmt.Errorf("decode the verdict of node %s: %w", node, err)
	}
	if state.HashFrom(v.Tree) != s.Tree.Hash() {
		return verdict{}, fmt.Errorf("node %s verified another tree than it was sent", node)
	}
	return v, nil
}

// follow passes on that another node's run is overdue, until ctx ends or that node falls silent.
// Gates may run for long, so only silence tells a frozen node from a busy one.
func (g *Gates) follow(ctx context.Context, node string, s Subject) {
	isOverdue := func(run verify.Run) bool {
		return run.Overdue && run.Codebase == s.Codebase && run.Changeset == s.Changeset
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(quickAnswer):
		}
		load, ok := g.loadOf(ctx, node, slowAnswer)
		if !ok {
			return
		}
		if s.overdue != nil && slices.ContainsFunc(load.Runs, isOverdue) {
			s.overdue()
		}
	}
}

// survey returns the load of each node that answers in time, the least busy first.
func (g *Gates) survey(ctx context.Context, patience time.Duration) []Load {
	servers := g.cluster.Servers()
	loads := make([]Load, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { loads[i], _ = g.loadOf(ctx, server.ID, patience) })
	}
	asking.Wait()
	loads = slices.DeleteFunc(loads, func(load Load) bool { return load.NodeID == "" })
	slices.SortStableFunc(loads, func(a, b Load) int { return b.Free - a.Free })
	return loads
}

func (g *Gates) loadOf(ctx context.Context, node string, patience time.Duration) (Load, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var load Load
	answer, err := g.cluster.Call(ctx, node, loadMethod, nil)
	if err != nil || json.Unmarshal(answer, &load) != nil {
		return Load{}, false
	}
	return load, true
}

func (g *Gates) encodeSubject(s Subject) ([]byte, error) {
	changes, err := s.Base.Diff(s.Tree)
	if err != nil {
		return nil, err
	}
	job := remoteJob{Codebase: s.Codebase, Changeset: s.Changeset, BaseVersion: s.BaseVersion, Least: s.Least, Backing: s.Backing, Proposed: s.proposed}
	replicated := g.store.EmptyTree(s.Codebase)
	for _, change := range changes {
		after := change.After
		edit := remoteEdit{Path: []byte(change.Path), Mode: after.Mode, Hash: after.Hash[:]}
		if after != (state.Entry{}) && after.Mode != state.ModeSubmodule {
			if _, missing := replicated.Blob(after.Hash); missing != nil {
				if edit.Content, err = s.Tree.Blob(after.Hash); err != nil {
					return nil, err
				}
			}
		}
		job.Edits = append(job.Edits, edit)
	}
	return json.Marshal(job)
}

func (g *Gates) decodeSubject(ctx context.Context, request []byte) (Subject, error) {
	var job remoteJob
	if err := json.Unmarshal(request, &job); err != nil {
		return Subject{}, fmt.Errorf("decode a verify request: %w", err)
	}
	if err := g.cluster.CatchUp(ctx); err != nil {
		return Subject{}, err
	}
	base, err := g.store.VersionTree(job.Codebase, job.BaseVersion)
	if err != nil {
		return Subject{}, err
	}
	puts := make([]state.Put, len(job.Edits))
	for i, edit := range job.Edits {
		puts[i] = state.Put{Path: string(edit.Path), Entry: state.Entry{Mode: edit.Mode, Hash: state.HashFrom(edit.Hash)}, Content: edit.Content}
	}
	tree, err := base.With(puts)
	return Subject{
		Codebase: job.Codebase, Changeset: job.Changeset, BaseVersion: job.BaseVersion, Base: base, Tree: tree,
		Least: job.Least, Backing: job.Backing, proposed: job.Proposed,
	}, err
}
