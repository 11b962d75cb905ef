package e2e

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agentmesh/agentmesh/e2e/internal/ledger"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// roamingWatch follows the replicated events, and takes its cursor to another node every second or so.
type roamingWatch struct {
	caller
	cursor uint64
	// merged is the changesets in the order of their events, and heard their number.
	merged []string
	heard  atomic.Int64
	stop   context.CancelFunc
	done   chan struct{}
}

// startWatch begins at the codebase's first event.
func (w *workload) startWatch(seed uint64) *roamingWatch {
	ctx, stop := context.WithCancel(w.ctx)
	r := &roamingWatch{caller: caller{workload: w, random: rand.New(rand.NewPCG(seed, 100))}, stop: stop, done: make(chan struct{})}
	w.t.Cleanup(func() { <-r.done })
	go func() {
		defer close(r.done)
		for d := r.anyDoor(); d != nil && ctx.Err() == nil; d = r.anyDoor() {
			r.try(func(ctx context.Context) error { return r.follow(ctx, d) })
		}
	}()
	return r
}

func (r *roamingWatch) follow(ctx context.Context, d *door) error {
	s, err := d.Connect(ctx, client.Options{Agent: "watcher"})
	if err != nil {
		return err
	}
	defer r.close(s)
	after := r.cursor
	stream, err := agentmeshv1.NewSessionServiceClient(d.Conn()).Events(ctx, &agentmeshv1.EventsRequest{SessionId: s.ID, Filter: "changeset.*,history.purged", After: &after})
	for err == nil {
		var message *agentmeshv1.EventsResponse
		if message, err = stream.Recv(); err == nil {
			r.take(message)
		}
	}
	if r.cursor > after {
		r.timeouts = 0
		r.note(countWatches)
	}
	return err
}

func (r *roamingWatch) take(message *agentmeshv1.EventsResponse) {
	kind := message.Event.GetEventType()
	if message.Event == nil || strings.HasPrefix(kind, "changeset.verify_") { // gossip has no cursor of its own
		return
	}
	if message.Cursor != r.cursor+1 {
		r.t.Errorf("the watch got event %d after event %d", message.Cursor, r.cursor)
	}
	if r.cursor = message.Cursor; kind == "changeset.merged" {
		r.merged = append(r.merged, message.Event.ChangesetId)
		r.heard.Add(1)
	}
}

// wantMerges checks that the watch hears of these commits, each once and in order.
func (r *roamingWatch) wantMerges(commits []ledger.Commit) {
	r.t.Helper()
	eventually(r.t, "the watch has reached the head", func() bool { return r.heard.Load() >= int64(len(commits)) })
	r.stop()
	<-r.done
	if !slices.EqualFunc(r.merged, commits, func(changeset string, c ledger.Commit) bool { return changeset == c.Changeset }) {
		r.t.Errorf("the watch heard of other merges than git shows: %v", r.merged)
	}
}
