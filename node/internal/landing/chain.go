package landing

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// A chain takes no more commits past either bound. With the largest possible
// last commit and the content that rides along, it then still fits one Raft entry.
const (
	maxChainCommits = 32
	maxChainBytes   = 96 << 10
	maxRebasedBytes = 16 << 10
)

// chain is a run of commits on top of the head that is not yet proposed.
type chain struct {
	store      *state.Store
	indexes    *index.Indexes
	attributes *attributes.Reader
	codebase   string
	team       gitobj.Person
	authority  uint64
	head, tip  point
	commits    []pending
	bytes      int
}

// point is a version, landed or pending.
type point struct {
	number uint64
	commit gitobj.Hash
	tree   gitobj.Tree
}

// pending is a commit of a chain.
type pending struct {
	*candidate
	version *record.Version
	commit  gitobj.Object
}

// candidate is a submission merged onto a chain's tip.
type candidate struct {
	ticket    *ticket
	changeset *record.Changeset
	onto      point
	policy    policy.Policy // of onto, never of the submission
	plan      rebase.Plan
	grants    []string
	backing   oversight.Backing
	// work is the item that an attempt would land with it.
	work string
}

func (l *lane) newChain() (*chain, error) {
	cluster, err := l.Store.Cluster()
	if err != nil {
		return nil, err
	}
	codebase, err := l.Store.Codebase(l.codebase)
	if err != nil {
		return nil, err
	}
	head := point{codebase.Version, gitobj.HashFrom(codebase.Commit), l.Store.Head(codebase)}
	return &chain{
		store: l.Store, indexes: l.Indexes, attributes: l.Attributes,
		codebase: l.codebase, team: state.Team(codebase), authority: cluster.GetAuthorityRevision(), head: head, tip: head,
	}, nil
}

func (c *chain) full() bool { return len(c.commits) >= maxChainCommits || c.bytes >= maxChainBytes }

func (c *chain) tickets() []*ticket {
	tickets := make([]*ticket, len(c.commits))
	for i, p := range c.commits {
		tickets[i] = p.ticket
	}
	return tickets
}

// paths returns what each commit changes.
func (c *chain) paths() [][]string {
	paths := make([][]string, len(c.commits))
	for i, p := range c.commits {
		paths[i] = gitobj.Paths(p.plan.Changes)
	}
	return paths
}

// changesGates reports that the last commit changes the gates' definition.
func (c *chain) changesGates() bool {
	return len(c.commits) > 0 && slices.ContainsFunc(gitobj.Paths(c.commits[len(c.commits)-1].plan.Changes), verify.DefinesGates)
}

func (l *lane) merge(ctx context.Context, c *chain, t *ticket, changeset *record.Changeset) (*candidate, error) {
	if err := c.refuseRepeat(t.Pushed); err != nil {
		return nil, err
	}
	work, err := c.passFence(changeset.Id)
	if err != nil {
		return nil, err
	}
	rules, err := oversight.RulesOf(c.tip.tree)
	if err != nil {
		return nil, err
	}
	base, err := c.store.VersionTree(c.codebase, changeset.BaseVersion)
	if err != nil {
		return nil, err
	}
	ours := c.store.Tree(c.codebase, gitobj.HashFrom(changeset.Tree))
	plan, err := l.plan(ctx, t, base, ours, c.tip.tree)
	cand := &candidate{ticket: t, changeset: changeset, onto: c.tip, work: work, plan: plan}
	if err != nil || !plan.Clean() {
		return cand, err
	}
	// What a pull brings is stored upstream already.
	if changeset.Pull == nil {
		if err := c.attributes.AdmitMerged(ours, plan.Tree, plan.Changes); err != nil {
			return cand, err
		}
	}
	return cand, c.oversee(cand, rules)
}

// LoadPolicy reads a head's policy. A broken one is a stop, never the defaults.
func LoadPolicy(head gitobj.Tree) (policy.Policy, error) {
	rules, err := oversight.RulesOf(head)
	if err = errors.Join(err, rules.Broken); err != nil {
		return policy.Policy{}, fault.New(fault.Precondition, "%s: %v", policy.OrientationMissing, err)
	}
	return rules.Policy, nil
}

// add makes a candidate the chain's next commit. With no evidence given, it
// lands on its changeset's.
func (c *chain) add(cand *candidate, evidence *record.Evidence) error {
	changeset, now, tree := cand.changeset, time.Now(), cand.plan.Tree.Hash()
	request := cand.ticket.Request
	request.Combined = cand.combined()
	commit, err := describeCommit(request, changeset, c.team, c.tip.commit, tree, now).Encode()
	if err != nil {
		return err
	}
	hash := commit.Hash()
	version := &record.Version{
		Number:       c.tip.number + 1,
		Commit:       hash[:],
		Tree:         tree[:],
		Time:         now.UnixMilli(),
		ChangesetId:  changeset.Id,
		Submission:   changeset.Submission,
		Agent:        changeset.Agent,
		SessionAlias: changeset.SessionAlias,
		Identity:     changeset.Identity,
		Intent:       changeset.Intent,
		Edits:        state.EditRecords(cand.plan.Changes),
		Symbols:      changeset.Symbols,
		Rebased:      c.tip.number != changeset.BaseVersion,
		Evidence:     evidence,
		Grants:       cand.grants,
		Pull:         changeset.Pull,
		Reverts:      changeset.Reverts,
	}
	size := 0
	for _, path := range cand.plan.Both {
		size += len(path)
		if size <= maxRebasedBytes {
			version.RebasedPaths = append(version.RebasedPaths, []byte(path))
		}
	}
	c.commits = append(c.commits, pending{cand, version, commit})
	c.bytes += proto.Size(version)
	c.tip = point{version.Number, hash, cand.plan.Tree}
	return nil
}

func (c *chain) propose(ctx context.Context, log state.Log) error {
	land := &record.Land{Parent: c.head.commit[:], AuthorityRevision: c.authority}
	upload := c.store.NewUpload(log, c.codebase)
	for _, p := range c.commits {
		// Against the head, since only what is stored can be the base of a delta.
		if err := upload.AddTree(ctx, c.head.tree, p.plan.Tree); err != nil {
			return err
		}
		if err := upload.AddObject(ctx, gitobj.HashFrom(p.version.Commit), p.commit); err != nil {
			return err
		}
		land.Versions = append(land.Versions, p.version)
	}
	parts, err := upload.Finish(ctx)
	if err != nil {
		return err
	}
	land.Parts = parts
	return upload.Do(ctx, &record.Command{Action: &record.Command_Land{Land: land}})
}
