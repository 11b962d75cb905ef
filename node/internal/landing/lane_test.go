package landing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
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
func (q testQueue) submit(t *testing.T, id string) Request { return q.submitFile(t, id, id+".txt", id) }

func (q testQueue) submitFile(t *testing.T, id, path, content string) Request {
	codebase, err := q.Store.Codebase(shop)
	check(t, err)
	head, log := q.Store.Head(codebase), state.Log(q.Cluster.Propose)
	tree, err := head.With([]gitobj.Put{gitobj.PutFile(path, gitobj.ModeFile, []byte(content))})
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

// slowMerge has "slow" change a file that has changed since, and holds that merge up until release is closed.
func slowMerge(t *testing.T) (q testQueue, l *lane, slow Request, begun, release chan struct{}) {
	const source = "def f():\n    a = %d\n    g()\n    b = %d\n"
	q = newTestQueue(t, "evidence_profile: structural\n")
	term, err := q.Cluster.Leadership(t.Context())
	check(t, err)
	l, err = q.lane(shop, term)
	check(t, err)
	begun, release = make(chan struct{}), make(chan struct{})
	hold := sync.OnceValue(func() bool {
		close(begun)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return true
	})
	l.mergeRules = func(string, gitobj.Tree) rebase.Rules { return rebase.Rules{WithinSymbols: hold} }
	q.mustLand(t, q.submitFile(t, "first", "a.py", fmt.Sprintf(source, 0, 0)), 2)
	slow = q.submitFile(t, "slow", "a.py", fmt.Sprintf(source, 1, 0))
	q.mustLand(t, q.submitFile(t, "other", "a.py", fmt.Sprintf(source, 0, 1)), 3)
	return q, l, slow, begun, release
}

func (q testQueue) mustLand(t *testing.T, request Request, version uint64) {
	t.Helper()
	if outcome, err := q.Merge(t.Context(), request); err != nil || outcome.Version != version {
		t.Errorf("%s: got %+v and %v, want version %d", request.Changeset, outcome, err, version)
	}
}

func TestASlowMergeHoldsUpNoOtherLanding(t *testing.T) {
	t.Parallel()
	q, _, slow, begun, release := slowMerge(t)
	var caller sync.WaitGroup
	caller.Go(func() { q.mustLand(t, slow, 5) })
	<-begun
	q.mustLand(t, q.submit(t, "quick"), 4)
	close(release)
	caller.Wait()
	head, err := q.Store.VersionTree(shop, 5)
	check(t, err)
	if text, err := head.Read("a.py"); err != nil || strings.Count(string(text), "= 1") != 2 {
		t.Errorf("the head has %q, %v", text, err)
	}
}

func TestASlowMergeStopsWithoutItsCaller(t *testing.T) {
	t.Parallel()
	q, l, slow, begun, release := slowMerge(t)
	ctx, giveUp := context.WithCancel(t.Context())
	go q.Merge(ctx, slow) //nolint:errcheck // it is given up
	<-begun
	left := l.lookUp([]schedule.Ticket{slow.key()})[0]
	giveUp()
	<-left.done
	close(release)
	<-left.asides[0].done
	if err := left.asides[0].err; !errors.Is(err, context.Canceled) {
		t.Errorf("the merge ended with %v", err)
	}
	q.mustLand(t, slow, 4)
}
