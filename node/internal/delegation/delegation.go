// Package delegation ties a session to work that an AGH direct asked for. It
// watches the session, and reports its progress to whoever asked. That changes
// whom a session reports to, and never what it may do. Where the policy allows
// it, a direct can also become an item of the plan.
package delegation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// Config holds a reporter's parts.
type Config struct {
	Sessions *session.Manager
	Store    *state.Store
	Network  *agh.Node
	Logger   *slog.Logger
}

// Reporter follows the sessions of a node that have taken delegated work. It is safe for concurrent use.
type Reporter struct {
	Config

	mu sync.Mutex
	// takers holds which session has taken each request.
	takers map[request]session.Ref
}

// record is stored with a session. Its JSON names are part of the data folder's format.
type record struct {
	request
	// Own means that the direct went to the session's own peer.
	Own bool `json:"own,omitempty"`
	// Landed is the session's last landing before it took the work.
	Landed uint64 `json:"landed,omitempty"`
}

// request names an interaction at the local peer that was asked.
type request struct {
	Channel     string `json:"channel"`
	Peer        string `json:"peer"`
	Interaction string `json:"interaction"`
}

// job is a locked session with the work that it has taken.
type job struct {
	session.Locked
	record
}

// Open starts to watch the sessions, which must not be in use yet.
func Open(cfg Config) (*Reporter, error) {
	r := &Reporter{Config: cfg, takers: map[request]session.Ref{}}
	var damage error
	cfg.Sessions.Each(func(s session.Locked) {
		if s.Delegation() == nil {
			return
		}
		var stored record
		if err := json.Unmarshal(s.Delegation(), &stored); err != nil {
			damage = fmt.Errorf("the stored delegation of changeset %s is damaged: %w", s.Changeset(), err)
			return
		}
		r.claim(stored.request, s.Ref())
	})
	cfg.Sessions.Observe(r.observe)
	return r, damage
}

// jobOf is false for a session with no delegated work.
func jobOf(s session.Locked) (job, bool) {
	if s.Delegation() == nil {
		return job{}, false
	}
	j := job{Locked: s}
	err := json.Unmarshal(s.Delegation(), &j.record) // Open has refused a damaged one
	return j, err == nil
}

// claim is false if another session has taken the request.
func (r *Reporter) claim(wanted request, taker session.Ref) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, taken := r.takers[wanted]; taken {
		return false
	}
	r.takers[wanted] = taker
	return true
}

func (r *Reporter) release(taken request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.takers, taken)
}

// Run reports the landings that no call of Merge saw through, because the node
// crashed or the changeset moved to another, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.mu.Lock()
		takers := slices.Collect(maps.Values(r.takers))
		r.mu.Unlock()
		for _, taker := range takers {
			// A busy session has its turn at a later tick.
			taker.IfIdle(r.endIfOver)
		}
	}
}

// observe reports a session's activity, if it has delegated work.
func (r *Reporter) observe(s session.Locked, a session.Activity) {
	j, ok := jobOf(s)
	if !ok {
		return
	}
	switch {
	case a.Kind == session.ActivityEnd:
		r.sessionEnded(s)
	case a.Kind == session.ActivityMerge && a.Err == nil && len(a.Conflicts) == 0:
		r.endIfOver(s)
	case a.Kind == session.ActivityLapse && s.Peer() == nil:
		// The work goes on in the session that resumed it on another node.
	default:
		// With no submission, or none that can be read, nothing is verified.
		submitted, _ := r.Store.Changeset(s.Codebase(), s.Changeset())
		rep, ok := reportOn(a, s.Modified(), submitted.GetEvidence().Verified())
		if ok && rep.isDue(s.Mode) {
			r.send(j, rep)
		}
	}
}

// sessionEnded fails the work, unless it has landed.
func (r *Reporter) sessionEnded(s session.Locked) {
	r.endIfOver(s)
	if j, ok := jobOf(s); ok {
		r.send(j, closed("the session ended before its change landed"))
	}
	// Even if that report could not be sent: there will be no other chance.
	if j, ok := jobOf(s); ok {
		r.end(j)
	}
}

// endIfOver ends the work if the replicated changeset, or the peer that asked, has ended it.
func (r *Reporter) endIfOver(s session.Locked) {
	j, ok := jobOf(s)
	if !ok {
		return
	}
	c, err := r.Store.Changeset(s.Codebase(), s.Changeset())
	switch {
	case err != nil:
	case c.GetLandedVersion() > j.Landed:
		err = r.sendLanding(j, c.LandedVersion)
	case c != nil && c.State == state.Closed:
		r.send(j, closed("the session was closed before its change landed"))
	case r.interactionHasEnded(j):
		r.end(j)
	}
	if err != nil && !errors.Is(err, state.ErrClosed) {
		r.Logger.Warn("cannot follow delegated work", "changeset", s.Changeset(), "error", err)
	}
}

func (r *Reporter) interactionHasEnded(j job) bool {
	asked, found := r.Network.Find(j.Channel, j.request.Peer)
	if !found {
		// A session's own peer comes back when the session is resumed.
		return !j.Own
	}
	work, err := asked.Interaction(j.Interaction)
	return work.State.Terminal() || envelope.ReasonOf(err) == envelope.NotFound
}

func (r *Reporter) end(j job) {
	r.release(j.request)
	// If this fails the record comes back at a restart, and the work ends again.
	if err := j.ClearDelegation(); err != nil {
		r.Logger.Warn("cannot record the end of delegated work", "changeset", j.Changeset(), "error", err)
	}
}

func (r *Reporter) sendLanding(j job, number uint64) error {
	version, err := r.Store.Version(j.Codebase(), number)
	if err != nil {
		return err
	}
	r.send(j, landed(number, gitobj.HashFrom(version.Commit).String(), version.Verified()))
	return nil
}

// sendPatience bounds how long a report may hold up its session.
const sendPatience = 5 * time.Second

// send sends a report, and ends the work once its interaction has ended. If the
// report of a landing cannot be stored, Run tries again.
func (r *Reporter) send(j job, rep report) {
	if j.Own {
		j.WithPeer(func() { r.sendAsAsked(j, rep) })
	} else {
		r.sendAsAsked(j, rep)
	}
}

func (r *Reporter) sendAsAsked(j job, rep report) {
	asked, found := r.Network.Find(j.Channel, j.request.Peer)
	if !found {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), sendPatience)
	defer cancel()
	err := asked.Send(ctx, &envelope.Envelope{InteractionID: j.Interaction, Body: rep.trace(j.Codebase(), j.Changeset())})
	switch reason := envelope.ReasonOf(err); {
	case err == nil && rep.state.Terminal(), reason == envelope.InteractionClosed, reason == envelope.NotFound:
		r.end(j)
	case err != nil:
		r.Logger.Warn("cannot report on delegated work", "changeset", j.Changeset(), "step", rep.result.Step, "error", err)
	}
}
