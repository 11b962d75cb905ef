package landing

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const shop = "shop"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testQueue is a queue on a real cluster of one. Its pool takes that member for another node,
// so a test can play that node by replacing its handlers.
type testQueue struct {
	*Queue
	member string
	runner *verify.Runner
}

func newTestQueue(t *testing.T, rules string) testQueue {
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
	cluster, err := consensus.Open(consensus.Config{
		Dir: filepath.Join(dir, "raft"), ID: host.ID(), Machine: store, Bootstrap: true, Logger: logger,
		Raft: host.Protocol("raft/1", mesh.Member), Calls: host.Protocol("calls/1", mesh.Member),
	})
	closeLater(cluster, err)
	runner, err := verify.NewRunner(verify.Config{Dir: filepath.Join(dir, "verify"), Sandbox: verify.SandboxNone, Logger: logger})
	closeLater(runner, err)
	indexes := index.New(store)
	pool := gates.New(gates.Config{NodeID: "leader", Runner: runner, Indexes: indexes, Cluster: cluster, Store: store})
	queue := New(Config{Store: store, Cluster: cluster, Indexes: indexes, Attributes: attributes.NewReader(), Gates: pool, Logger: logger})
	closeLater(queue, nil)
	statetest.Import(t, store, cluster.Propose, shop, map[string]string{policy.Path: rules})
	return testQueue{queue, host.ID(), runner}
}

// submit stores a changeset that adds a file, and leaves its gates to the queue.
func (q testQueue) submit(t *testing.T, id string) Request {
	codebase, err := q.Store.Codebase(shop)
	check(t, err)
	head, log := q.Store.Head(codebase), state.Log(q.Cluster.Propose)
	tree, err := head.With([]gitobj.Put{gitobj.PutFile(id+".txt", gitobj.ModeFile, []byte(id))})
	check(t, err)
	upload, hash := q.Store.NewUpload(log, shop), tree.Hash()
	check(t, upload.AddTree(t.Context(), head, tree))
	check(t, upload.Flush(t.Context()))
	changeset := &record.Changeset{Id: id, Submission: 1, Owner: []byte(id), Agent: "agent", BaseVersion: codebase.Version, Tree: hash[:]}
	check(t, log.Do(t.Context(), &record.Command{Codebase: shop, Action: &record.Command_Submit{Submit: &record.Submit{Changeset: changeset}}}))
	check(t, log.Do(t.Context(), &record.Command{Codebase: shop, Action: &record.Command_Approve{Approve: &record.Approve{ChangesetId: id, Submission: 1}}}))
	return Request{Codebase: shop, Changeset: id, Submission: 1}
}

func TestMergeIsAnsweredWhenTheNodeWithItsRunFallsSilent(t *testing.T) {
	t.Parallel()
	q := newTestQueue(t, "verify: [exit 0]\n")
	check(t, q.runner.Close()) // so the run goes to the other node
	var running atomic.Bool
	q.Cluster.Handle("landing.load", func(context.Context, string, []byte) ([]byte, error) {
		if running.Load() {
			return nil, errors.New("silent")
		}
		return json.Marshal(gates.Load{NodeID: q.member, Sandbox: true, Free: 1})
	})
	q.Cluster.Handle("landing.verify", func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
		running.Store(true)
		<-ctx.Done()
		return nil, ctx.Err()
	})

	_, err := q.Merge(t.Context(), q.submit(t, "a"))
	refusal, ok := errors.AsType[*fault.Error](err)
	if !ok || refusal.Kind != fault.Unavailable || !strings.Contains(refusal.Message, q.member) {
		t.Fatalf("want UNAVAILABLE that names the silent node, got %v", err)
	}
}

func TestMergeLandsAfterAnInterruptionThatTheTermOutlives(t *testing.T) {
	t.Parallel()
	for _, interruption := range []error{context.Canceled, consensus.ErrNotLeader, state.ErrClosed} {
		t.Run(interruption.Error(), func(t *testing.T) {
			t.Parallel()
			q := newTestQueue(t, "evidence_profile: structural\n")
			request := q.submit(t, "a")
			term, err := q.Cluster.Leadership(t.Context())
			check(t, err)
			l, err := q.lane(shop, term)
			check(t, err)
			proposals := 0
			l.log = func(ctx context.Context, entry []byte) ([]byte, error) {
				proposals++
				if proposals == 1 {
					return nil, interruption
				}
				return term.Append(ctx, entry)
			}

			outcome, err := q.Merge(t.Context(), request)
			if err != nil || outcome.Version != 2 || proposals != 2 {
				t.Fatalf("got %+v and %v after %d proposals", outcome, err, proposals)
			}
		})
	}
}
