package gates

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// The names of the calls between nodes are part of the wire format.
const (
	loadMethod   = "landing.load"
	verifyMethod = "landing.verify"
	logMethod    = "landing.log"
)

// remoteSubject is a subject as edits on a version, which every node has.
type remoteSubject struct {
	Codebase    string            `json:"codebase"`
	Changeset   string            `json:"changeset"`
	BaseVersion uint64            `json:"base_version"`
	Edits       []remoteEdit      `json:"edits"`
	Least       policy.Profile    `json:"least,omitempty"`
	Backing     oversight.Backing `json:"backing,omitempty"`
	Proposed    bool              `json:"proposed,omitempty"`
}

type remoteEdit struct {
	Path []byte      `json:"path"`
	Mode gitobj.Mode `json:"mode"`
	Hash []byte      `json:"hash"`
	// Content is null for a blob that is replicated already, as all are but those that a merge has just made.
	Content []byte `json:"content"`
}

func (p *Pool) handleVerify(ctx context.Context, _ string, request []byte) ([]byte, error) {
	subject, err := p.decodeSubject(ctx, request)
	if err != nil {
		return nil, err
	}
	v, err := p.runHere(ctx, subject, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(v)
}

// RunAnywhere runs a subject on this node if it runs nothing else, and otherwise on an idle one, or the least busy.
func (p *Pool) RunAnywhere(ctx context.Context, s Subject) (Verdict, error) {
	nodes := []string{p.nodeID}
	if runs, free := p.runner.Line(); len(runs) > 0 {
		loads := p.survey(ctx, quickAnswer)
		i := slices.IndexFunc(loads, Load.isIdle)
		if i < 0 && free <= 0 {
			i = slices.IndexFunc(loads, func(load Load) bool { return load.Sandbox && load.Free > free })
		}
		if i >= 0 {
			nodes = slices.Compact([]string{loads[i].NodeID, p.nodeID})
		}
	}
	return p.judge(ctx, s, nodes, &progress{})
}

// runOnFirst tries the given nodes, and then every other that has a sandbox, until one gives a
// verdict on the tree. If all fail by a fault of their own, the verdict is Unavailable.
func (p *Pool) runOnFirst(ctx context.Context, s Subject, nodes []string, out *progress) (Verdict, error) {
	var unable *Verdict
	var failures error
	for i, surveyed := 0, false; ctx.Err() == nil; i++ {
		if i == len(nodes) && !surveyed {
			surveyed = true
			for _, load := range p.survey(ctx, slowAnswer) {
				if load.Sandbox && !slices.Contains(nodes, load.NodeID) {
					nodes = append(nodes, load.NodeID)
				}
			}
		}
		if i == len(nodes) {
			break
		}
		v, err := p.runOn(ctx, nodes[i], s, out)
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
		return Verdict{}, ctx.Err()
	case unable == nil:
		return Verdict{}, fault.New(fault.Unavailable, "no node could run the gates, and your change is not the cause: %v. "+
			"Try again; if it lasts, an operator runs `agentmesh doctor`", failures)
	}
	return *unable, nil
}

func (p *Pool) runOn(ctx context.Context, node string, s Subject, out *progress) (Verdict, error) {
	if node == p.nodeID {
		return p.runHere(ctx, s, out.step)
	}
	request, err := p.encodeSubject(s)
	if err != nil {
		return Verdict{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		p.follow(ctx, node, s)
		cancel()
	})
	answer, err := p.cluster.Call(ctx, node, verifyMethod, request)
	if err != nil {
		return Verdict{}, fmt.Errorf("node %s did not finish: %w", node, err)
	}
	var v Verdict
	if err := json.Unmarshal(answer, &v); err != nil {
		return Verdict{}, fmt.Errorf("decode the verdict of node %s: %w", node, err)
	}
	if gitobj.HashFrom(v.Tree) != s.Tree.Hash() {
		return Verdict{}, fmt.Errorf("node %s verified another tree than it was sent", node)
	}
	return v, nil
}

// follow passes on that another node's run is overdue, until ctx ends or that node falls silent.
// Gates may run for long, so only silence tells a frozen node from a busy one.
func (p *Pool) follow(ctx context.Context, node string, s Subject) {
	isOverdue := func(run verify.Run) bool {
		return run.Overdue && run.Codebase == s.Codebase && run.Changeset == s.Changeset
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(quickAnswer):
		}
		load, ok := p.loadOf(ctx, node, slowAnswer)
		if !ok {
			return
		}
		if s.Overdue != nil && slices.ContainsFunc(load.Runs, isOverdue) {
			s.Overdue()
		}
	}
}

func (p *Pool) encodeSubject(s Subject) ([]byte, error) {
	changes, err := s.Base.Diff(s.Tree)
	if err != nil {
		return nil, err
	}
	job := remoteSubject{Codebase: s.Codebase, Changeset: s.Changeset, BaseVersion: s.BaseVersion, Least: s.Least, Backing: s.Backing, Proposed: s.proposed}
	replicated := p.store.EmptyTree(s.Codebase)
	for _, change := range changes {
		after := change.After
		edit := remoteEdit{Path: []byte(change.Path), Mode: after.Mode, Hash: after.Hash[:]}
		if after != (gitobj.Entry{}) && after.Mode != gitobj.ModeSubmodule {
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

func (p *Pool) decodeSubject(ctx context.Context, request []byte) (Subject, error) {
	var job remoteSubject
	if err := json.Unmarshal(request, &job); err != nil {
		return Subject{}, fmt.Errorf("decode a verify request: %w", err)
	}
	if err := p.cluster.CatchUp(ctx); err != nil {
		return Subject{}, err
	}
	base, err := p.store.VersionTree(job.Codebase, job.BaseVersion)
	if err != nil {
		return Subject{}, err
	}
	puts := make([]gitobj.Put, len(job.Edits))
	for i, edit := range job.Edits {
		puts[i] = gitobj.Put{Path: string(edit.Path), Entry: gitobj.Entry{Mode: edit.Mode, Hash: gitobj.HashFrom(edit.Hash)}, Content: edit.Content}
	}
	tree, err := base.With(puts)
	return Subject{
		Codebase: job.Codebase, Changeset: job.Changeset, BaseVersion: job.BaseVersion, Base: base, Tree: tree,
		Least: job.Least, Backing: job.Backing, proposed: job.Proposed,
	}, err
}
