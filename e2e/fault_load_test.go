package e2e

import (
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/e2e/internal/ledger"
	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// slotsFile has a function for each of the ledger's slots.
const slotsFile = "slots.go"

func slotsSource(slots ledger.Slots) string {
	source := "package slots\n"
	for i, mark := range slots {
		source += fmt.Sprintf("\nfunc Slot%d() string { return %q }\n", i, mark)
	}
	return source
}

var slotLine = regexp.MustCompile(`func Slot(\d)\(\) string \{ return "(.*)" \}`)

// withSlots sets the slots that the text has a line for.
func withSlots(slots ledger.Slots, text string) ledger.Slots {
	for _, found := range slotLine.FindAllStringSubmatch(text, -1) {
		slots[found[1][0]-'0'] = found[2]
	}
	return slots
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = cryptorand.Read(data)
	return data
}

func versionNumber(name string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "v")) // the ledger refuses a 0
	return number
}

// What a workload counts. A run goes on until each has happened.
const (
	countMerges    = "merges"
	countConflicts = "conflicts"
	countUnknown   = "Merge calls with an unknown outcome"
	countRepeats   = "repeats of an acknowledged Merge"
	countResumes   = "resumes on another node"
	countReads     = "reads of the head"
	countWatches   = "resumed watches"
)

var workloadCounts = []string{countMerges, countConflicts, countUnknown, countRepeats, countResumes, countReads, countWatches}

// workload is agents on all nodes of a fleet, and the record of what they were told.
type workload struct {
	t        testing.TB
	fleet    *fleet
	ledger   *ledger.Ledger
	ctx      context.Context
	stopping atomic.Bool
	agents   sync.WaitGroup
	// disksFill is set once a disk has been full, which excuses the errors that say so.
	disksFill atomic.Bool

	mu     sync.Mutex
	counts map[string]int
}

func startWorkload(f *fleet, first ledger.Head, seed uint64, gated bool) *workload {
	const writers = 5
	w := &workload{t: f.t, fleet: f, ledger: ledger.New(first), ctx: f.t.Context(), counts: map[string]int{}}
	f.t.Cleanup(w.agents.Wait)
	for i := range writers + 1 {
		c := &caller{workload: w, random: rand.New(rand.NewPCG(seed, uint64(1+i)))}
		w.agents.Go(func() {
			for round := 0; !w.stopping.Load() && w.ctx.Err() == nil; round++ {
				switch {
				case i == writers:
					c.readHead()
				case gated && c.random.IntN(12) == 0:
					c.breakTheTest()
				default:
					c.makeChange(fmt.Sprintf("%d/%d/%d", i, round/100, round), nil)
				}
				time.Sleep(time.Duration(c.random.IntN(300)) * time.Millisecond)
			}
		})
	}
	return w
}

func (w *workload) note(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what]++
}

func (w *workload) tally() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.counts)
}

func (w *workload) merges() int { return w.tally()[countMerges] }

// awaitMerge waits for more acknowledgements than there were.
func (w *workload) awaitMerge(before int) {
	w.t.Helper()
	eventually(w.t, "another merge lands", func() bool { return w.merges() > before || w.t.Failed() })
}

// finish lets each agent learn the outcome of what it has submitted.
func (w *workload) finish() {
	w.t.Helper()
	eventually(w.t, "the agents have done all that they can do", func() bool {
		tally := w.tally()
		return !slices.ContainsFunc(workloadCounts, func(what string) bool { return tally[what] == 0 })
	})
	w.stopping.Store(true)
	done := make(chan struct{})
	go func() {
		w.agents.Wait()
		close(done)
	}()
	eventually(w.t, "every submission has an outcome", func() bool { return closed(done) })
}

// caller is one goroutine's way into the fleet.
type caller struct {
	*workload
	random *rand.Rand
	// timeouts counts those since the last success. Each doubles the next wait, so that a slow machine gets through.
	timeouts int
}

// anyDoor returns nil once the test is over.
func (c *caller) anyDoor() *door {
	for ; c.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if doors := c.fleet.doors(); len(doors) > 0 {
			return doors[c.random.IntN(len(doors))]
		}
	}
	return nil
}

// try reports whether the calls succeeded. No fault excuses an error that says that the node has a bug.
func (c *caller) try(calls func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(c.ctx, time.Second<<min(c.timeouts, 5))
	defer cancel()
	err := calls(ctx)
	switch status.Code(err) {
	case codes.OK:
		c.timeouts = 0
		return true
	case codes.DeadlineExceeded:
		c.timeouts++
	case codes.Unavailable, codes.Canceled, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition:
		time.Sleep(20 * time.Millisecond)
	default:
		// A node's own tokens end with its removal, a moment before it stops.
		removed := status.Code(err) == codes.Unauthenticated && strings.Contains(err.Error(), "revoked")
		if status.Code(err) == codes.ResourceExhausted && c.disksFill.Load() && strings.Contains(err.Error(), "disk space") {
			c.note("calls refused for lack of space")
		} else if !removed {
			c.t.Errorf("an agent was told: %v", err)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

// readHead is a linearizable read: a node is ready only once it has caught up with a leader that a majority confirms.
func (c *caller) readHead() {
	d, called := c.anyDoor(), time.Now()
	if d == nil {
		return
	}
	c.try(func(ctx context.Context) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.info.HTTP+"/readyz", nil)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if ctx.Err() != nil && err != nil {
			return status.FromContextError(ctx.Err()).Err()
		}
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			return status.Error(codes.Unavailable, "not ready")
		}
		now, err := d.Status(ctx)
		if err == nil {
			c.ledger.Record(called, ledger.Read{Head: ledger.Head{Version: versionNumber(now.Codebases[0].Version), Commit: now.Codebases[0].Commit}})
			c.note(countReads)
		}
		return err
	})
}

// submission is an accepted Submit, and the session that has it now, if any.
type submission struct {
	session *client.Session
	door    *door
	// ids are all that the session is known to have had, oldest first.
	ids []string
}

// makeChange gives up on any error before its Submit is accepted, and never after.
// The change also adds the extra files. It returns nil unless it has landed.
func (c *caller) makeChange(name string, extra map[string]string) (landed *ledger.Head) {
	change := ledger.Change{Name: name, Slot: max(ledger.NoSlot, c.random.IntN(5)-2)}
	s := &submission{door: c.anyDoor()}
	var reply *dkodv1.SubmitResponse
	var called time.Time
	if s.door == nil || !c.try(func(ctx context.Context) (err error) {
		if s.session, err = s.door.Connect(ctx, client.Options{Agent: "agent " + name[:1], Intent: name}); err == nil {
			err = c.edit(ctx, s.session, &change)
		}
		for path, content := range extra {
			if err == nil {
				_, err = s.session.Write(ctx, path, []byte(content))
			}
		}
		if called = time.Now(); err == nil {
			reply, err = s.session.Submit(ctx, "")
		}
		return err
	}) {
		return nil
	}
	s.ids = []string{s.session.ID}
	if reply.Status == dkodv1.SubmitStatus_ACCEPTED {
		called = time.Now()
		landed = c.merge(s)
	} else if reply.ConflictBlock == nil {
		c.t.Errorf("Submit gave %v", reply)
	}
	if landed == nil {
		c.ledger.Record(called, ledger.Conflicted{Change: change})
		c.note(countConflicts)
	} else {
		c.ledger.Record(called, ledger.Landed{Change: change, Changeset: reply.ChangesetId, As: *landed})
		c.note(countMerges)
		if c.random.IntN(5) == 0 {
			c.repeat(s, *landed)
		}
	}
	if s.session != nil {
		c.close(s.session)
	}
	return landed
}

// close leaves the next wait as long as it was.
func (c *caller) close(s *client.Session) {
	timeouts := c.timeouts
	c.try(s.Close)
	c.timeouts = timeouts
}

// brokenFile fails the project's test.
const brokenFile = "broken"

// breakTheTest sends the queue a change that must not land, to be tested in a batch with those that must.
func (c *caller) breakTheTest() {
	d := c.anyDoor()
	if d == nil {
		return
	}
	c.try(func(ctx context.Context) error {
		s, err := d.Connect(ctx, client.Options{Agent: "careless"})
		if err != nil {
			return err
		}
		defer c.close(s)
		if _, err := s.Write(ctx, brokenFile, []byte("oops\n")); err != nil {
			return err
		}
		if _, err := s.Submit(ctx, "Break the test"); err != nil {
			return err
		}
		if _, err := s.Approve(ctx, &dkodv1.ApproveRequest{}); err != nil {
			return err
		}
		reply, err := s.Merge(ctx, "")
		if err == nil {
			c.t.Errorf("a change that fails the test got %v", reply)
		} else if strings.Contains(err.Error(), gateFailure) {
			c.note("changes refused by the gate")
			return nil
		}
		return err
	})
}

func (c *caller) edit(ctx context.Context, s *client.Session, change *ledger.Change) error {
	source, err := s.Read(ctx, slotsFile)
	if err != nil {
		return err
	}
	slots := withSlots(ledger.Slots{}, string(source))
	c.ledger.Saw(ledger.View{Version: versionNumber(s.Info.CodebaseVersion), Slots: slots})
	if change.Slot != ledger.NoSlot {
		change.Saw, slots[change.Slot] = slots[change.Slot], change.Name
		time.Sleep(time.Duration(c.random.IntN(100)) * time.Millisecond) // gives rivals their chance
		if _, err := s.Write(ctx, slotsFile, []byte(slotsSource(slots))); err != nil {
			return err
		}
	}
	_, err = s.Write(ctx, "changes/"+change.Name, []byte("made "+change.Name+"\n"))
	return err
}

func (c *caller) repeat(s *submission, first ledger.Head) {
	called, again := time.Now(), ledger.Head{}
	if landed := c.merge(s); landed != nil {
		again = *landed
	}
	c.ledger.Record(called, ledger.Repeated{First: first, Again: again})
	c.note(countRepeats)
}

// merge asks, here or on other nodes, until it is told that the submission has landed, or conflicts (nil).
func (c *caller) merge(s *submission) (landed *ledger.Head) {
	for moving, timeouts := c.random.IntN(8) == 0, 0; c.ctx.Err() == nil; {
		if moving && !c.resume(s) {
			continue
		}
		c.timeouts = timeouts // a quick resume says nothing of how long the gates take
		impatient := c.random.IntN(6) == 0
		if c.try(func(ctx context.Context) error {
			reply, err := c.callMerge(ctx, s.session, impatient)
			if success := reply.GetSuccess(); success != nil {
				landed = &ledger.Head{Version: versionNumber(success.MergedVersion), Commit: success.CommitHash}
			}
			return err
		}) {
			break
		}
		moving, timeouts = !impatient || c.random.IntN(2) == 0, c.timeouts
	}
	return landed
}

// getReady mostly leaves the gates to the queue, which runs them once for a batch.
func (c *caller) getReady(ctx context.Context, s *client.Session) error {
	if c.random.IntN(4) > 0 {
		_, err := s.Approve(ctx, &dkodv1.ApproveRequest{})
		return err
	}
	steps, err := s.Verify(ctx, nil)
	if failed := steps.Failed(); err == nil && len(failed) > 0 {
		c.t.Errorf("a good change failed: %s", failed.Describe())
	}
	return err
}

// callMerge gets ready if it must. An impatient caller hangs up within milliseconds, often too late to stop the landing.
func (c *caller) callMerge(ctx context.Context, s *client.Session, impatient bool) (*dkodv1.MergeResponse, error) {
	reply, err := s.Merge(ctx, "")
	if client.CodeOf(err) == client.NotReady {
		if err := c.getReady(ctx, s); err != nil {
			return nil, err
		}
		if impatient {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			time.AfterFunc(time.Duration(c.random.IntN(5000))*time.Microsecond, cancel)
		}
		reply, err = s.Merge(ctx, "")
	}
	if err != nil && strings.Contains(err.Error(), gateFailure) {
		c.t.Errorf("a good change was refused: %v", err)
	}
	if slices.Contains([]codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable}, status.Code(err)) {
		c.note(countUnknown)
	}
	return reply, err
}

// resume tries to take the submission to any node. The newest id is the likeliest, but a node that was
// cut off may have given out one that the cluster never heard of.
func (c *caller) resume(s *submission) bool {
	d, id := c.anyDoor(), s.ids[len(s.ids)-1]
	if c.random.IntN(4) == 0 {
		id = s.ids[c.random.IntN(len(s.ids))]
	}
	return d != nil && c.try(func(ctx context.Context) error {
		var trailer metadata.MD
		reply, err := dkodv1.NewAgentServiceClient(d.Conn()).Connect(ctx,
			&dkodv1.ConnectRequest{WorkspaceConfig: &dkodv1.WorkspaceConfig{ResumeSessionId: &id}}, grpc.Trailer(&trailer))
		if err != nil {
			for _, next := range trailer.Get("dk-new-session-id") {
				if !slices.Contains(s.ids, next) {
					s.ids = append(s.ids, next)
				}
			}
			return err
		}
		if d.info.NodeID != s.door.info.NodeID {
			c.note(countResumes)
		}
		s.session, s.door, s.ids = d.Attach(reply.SessionId), d, append(s.ids, reply.SessionId)
		return nil
	})
}
