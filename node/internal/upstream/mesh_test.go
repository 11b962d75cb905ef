package upstream

import (
	"crypto/rand"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const (
	name = "app"
	// gone deletes a file in a landing.
	gone = "<gone>"
)

// team is a codebase on a real cluster of one, its bare upstream, and a
// person's clone of that.
type team struct {
	*fixture
	origin, person gittest.Repo
}

// newTeam lets the test run beside others. With no files, the upstream is empty.
func newTeam(t *testing.T, start files) *team {
	t.Parallel()
	origin := gittest.New(t, "--bare")
	person := gittest.Clone(t, origin.Dir)
	person.Git("symbolic-ref", "HEAD", "refs/heads/main")
	m := &team{newCluster(t), origin, person}
	if start != nil {
		person.Commit("before the import", files{".agentmesh/policy.yaml": "evidence_profile: structural\n"})
		m.commitUpstream(start)
	}
	m.mustImport(origin.Dir, name)
	return m
}

func newCluster(t testing.TB) *fixture {
	dir, logger := t.TempDir(), slog.New(slog.DiscardHandler)
	closeLater := func(c interface{ Close() error }, err error) {
		check(t, err)
		t.Cleanup(func() { check(t, c.Close()) })
	}
	key, err := mesh.LoadKey(filepath.Join(dir, "key"))
	check(t, err)
	host, err := mesh.Start(mesh.Config{Key: key, Listen: "127.0.0.1:0", Logger: logger})
	closeLater(host, err)
	store, err := state.Open(filepath.Join(dir, "state"), logger)
	closeLater(store, err)
	raft, err := consensus.Open(consensus.Config{
		Dir: filepath.Join(dir, "raft"), ID: host.ID(), Machine: store, Bootstrap: true, Logger: logger,
		Raft: host.Protocol("raft/1", mesh.Member), Calls: host.Protocol("calls/1", mesh.Member),
	})
	closeLater(raft, err)
	runner, err := verify.NewRunner(verify.Config{Dir: filepath.Join(dir, "verify"), Logger: logger})
	closeLater(runner, err)
	indexes := index.New(store)
	pool := gates.New(gates.Config{NodeID: host.ID(), Runner: runner, Indexes: indexes, Cluster: raft, Store: store})
	queue := landing.New(landing.Config{Store: store, Cluster: raft, Indexes: indexes, Attributes: attributes.NewReader(), Gates: pool, Logger: logger})
	closeLater(queue, nil)
	// A proposal waits for the election.
	found := &record.Found{ClusterId: "test", Member: &record.Member{NodeId: host.ID(), Role: record.NodeRole_NODE_ROLE_VOTER}}
	check(t, state.Log(raft.Propose).Do(t.Context(), &record.Command{Action: &record.Command_Found{Found: found}}))
	for version := state.FirstClusterVersion + 1; version <= state.NewestClusterVersion; version++ {
		term, err := raft.Leadership(t.Context())
		check(t, err)
		check(t, state.Log(term.Append).Do(t.Context(), state.Raise(version, []string{host.ID()})))
	}
	service := New(Config{Store: store, Log: raft.Propose, Dir: filepath.Join(dir, "git"), Logger: logger, Indexes: indexes, Queue: queue})
	service.getenv = func(string) string { return "" }
	return &fixture{Service: service, t: t, store: store}
}

func (m *team) head() *record.Codebase {
	m.t.Helper()
	codebase, err := m.store.Codebase(name)
	check(m.t, err)
	return codebase
}

// land lands an agent's whole files on the head, and returns the changeset's id.
func (m *team) land(intent string, edits files) string {
	m.t.Helper()
	var puts []gitobj.Put
	for path, content := range edits {
		if content == gone {
			puts = append(puts, gitobj.Put{Path: path})
		} else {
			puts = append(puts, gitobj.PutFile(path, gitobj.ModeFile, []byte(content)))
		}
	}
	ctx, head, id := m.t.Context(), m.head(), rand.Text()
	tree, err := m.store.Head(head).With(puts)
	check(m.t, err)
	upload, hash := m.store.NewUpload(m.config.Log, name), tree.Hash()
	check(m.t, upload.AddTree(ctx, m.store.Head(head), tree))
	check(m.t, upload.Flush(ctx))
	changeset := &record.Changeset{Id: id, Submission: 1, Owner: []byte(id), Agent: "fixer", Intent: intent, BaseVersion: head.Version, Tree: hash[:]}
	check(m.t, upload.Do(ctx, &record.Command{Action: &record.Command_Submit{Submit: &record.Submit{Changeset: changeset}}}))
	check(m.t, m.config.Log.Do(ctx, &record.Command{Codebase: name, Action: &record.Command_Approve{Approve: &record.Approve{ChangesetId: id, Submission: 1}}}))
	outcome, err := m.config.Queue.Merge(ctx, landing.Request{Codebase: name, Changeset: id, Submission: 1})
	check(m.t, err)
	equal(m.t, "landed version", outcome.Version, head.Version+1)
	return id
}

func (m *team) commitUpstream(edits files) string {
	m.t.Helper()
	commit := m.person.Commit("a person's commit", edits)
	m.person.Git("push", "origin", "HEAD")
	return commit
}

func (m *team) push() PushResult {
	m.t.Helper()
	return m.pushAs(PushRequest{})
}

func (m *team) pushAs(request PushRequest) PushResult {
	m.t.Helper()
	result, err := m.Push(m.t.Context(), request)
	check(m.t, err)
	m.person.Git("fetch")
	return result
}

// pull must land, and leave a mirror that is sound and descends from the upstream.
func (m *team) pull(request PullRequest) PullResult {
	m.t.Helper()
	result, err := m.Pull(m.t.Context(), request)
	check(m.t, err)
	if len(result.Conflicts) > 0 {
		m.t.Fatalf("the pull has conflicts: %+v", result.Conflicts[0].Conflicts)
	}
	m.soundMirror().Git("merge-base", "--is-ancestor", result.Commit.String(), hex(m.head().Commit))
	return result
}

func (m *team) soundMirror() gittest.Repo {
	m.t.Helper()
	repo, err := m.mirror(m.t.Context(), m.head())
	check(m.t, err)
	mirror := gittest.At(m.t, repo.Dir)
	equal(m.t, "fsck", mirror.Git("fsck", "--strict", "--full"), "")
	equal(m.t, "mirror's head", mirror.Git("rev-parse", "main"), hex(m.head().Commit))
	return mirror
}

// holds checks files at the head.
func (m *team) holds(want files) {
	m.t.Helper()
	for path, content := range want {
		got, err := m.store.Head(m.head()).Read(path)
		if err != nil {
			got = []byte(gone)
		}
		equal(m.t, path, string(got), content)
	}
}

// program is a Go file whose functions A and B, on adjacent lines, return these.
func program(a, b string) string {
	return "package app\n\nfunc A() int { return " + a + " }\nfunc B() int { return " + b + " }\n"
}
