package session

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

type status string

const (
	active status = ""
	// A stranded session has lapsed. It keeps its work until it is resumed.
	stranded status = "stranded"
	// An abandoned session has no work left. It stays a while to say so.
	abandoned status = "abandoned"
)

const (
	// DefaultIdleTimeout is the Agent Protocol's.
	DefaultIdleTimeout = 30 * time.Minute
	// keepID is how long a session with no work left stays to say so.
	keepID = 7 * 24 * time.Hour
)

var (
	errReplaced = fault.New(fault.Precondition, "this session was resumed under a new id: go on with that one")
	errClosed   = fault.New(fault.NotFound, "the session was closed")
)

func (s *session) usableAs(owner ownerHash) error {
	switch {
	case !bytes.Equal(s.Owner, owner[:]):
		return errReplaced
	case s.Status == abandoned:
		return s.errAbandoned(true)
	case s.Status != stranded:
		return nil
	}
	base, err := s.m.Store.Version(s.Codebase, s.work.Base)
	if err != nil {
		return err
	}
	return &fault.Error{
		Kind:    fault.Precondition,
		Message: "the session lapsed while idle, and its work is kept: Connect with this id as resume_session_id",
		Details: map[string]string{
			"dk-error":           "SESSION_STRANDED",
			"dk-changeset-id":    s.Changeset,
			"dk-base-commit":     gitobj.HashFrom(base.Commit).String(),
			"dk-stranded-at":     s.Since.UTC().Format(time.RFC3339),
			"dk-stranded-reason": s.Reason,
		},
	}
}

// leftBehind reports a stranded session whose changeset another node has resumed. It cannot be
// resumed here, so its files must stay readable: they may hold edits that were never submitted.
func (s *session) leftBehind(owner ownerHash) bool {
	return s.Status == stranded && bytes.Equal(s.Owner, owner[:]) && errors.Is(s.readChangeset(), errFenced)
}

func (s *session) errAbandoned(withDetails bool) error {
	details := map[string]string{"dk-error": "SESSION_ABANDONED"}
	if withDetails {
		details["dk-changeset-id"] = s.Changeset
		details["dk-abandoned-reason"] = s.Reason
		details["dk-abandoned-at"] = s.Since.UTC().Format(time.RFC3339)
	}
	return &fault.Error{Kind: fault.Precondition, Message: "the session was abandoned and its work discarded: Connect again for a new one", Details: details}
}

// Close ends a session and discards what it has not merged, but for a held change.
// Only a session with an unmerged submission needs a quorum for that.
func (m *Manager) Close(ctx context.Context, id string) error {
	s, err := m.lockOwned(id)
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	if err := s.withdraw(ctx); err != nil {
		return err
	}
	return s.delete()
}

// withdraw closes the session's unmerged submission, if it still owns one. One that is held stays.
func (s *session) withdraw(ctx context.Context) error {
	if err := s.reconcile(); errors.Is(err, errFenced) {
		return nil
	} else if err != nil {
		return err
	}
	if !s.awaitsMerge() {
		s.endMandate(ctx)
		return nil
	}
	err := s.do(ctx, &record.Command{Action: &record.Command_EndChangeset{
		EndChangeset: &record.EndChangeset{ChangesetId: s.Changeset, Owner: s.changeset.Owner, KeepHeld: true},
	}})
	if state.Refused(err, record.Refusal_REFUSAL_FENCED) {
		return nil
	}
	if err == nil {
		s.discardSubmission()
	}
	return err
}

func (s *session) delete() error {
	if err := s.erase(nil); err != nil {
		return err
	}
	s.deleted = true
	s.recharge()
	s.leaveChannel()
	s.deactivate(errClosed)
	s.m.unregister(s.owners())
	return nil
}

// Abandoned is the outcome of Abandon.
type Abandoned struct{ Changeset, Reason string }

// Abandon discards the work of a session that has lapsed, or has not been used
// since the node started. by is nil if the call came with the session's id alone.
func (m *Manager) Abandon(ctx context.Context, id string, by *Caller) (Abandoned, error) {
	s, err := m.lock(id)
	if err != nil {
		return Abandoned{}, err
	}
	defer s.mu.Unlock()
	if by == nil {
		if err := s.requireToken(); err != nil {
			return Abandoned{}, err
		}
	}
	owner, reason := hashOf(id), "explicit"
	switch {
	case !bytes.Equal(s.Owner, owner[:]):
		return Abandoned{}, errReplaced
	case by != nil && by.Identity != s.Caller.Identity && !by.Operator:
		return Abandoned{}, errNotYours
	case s.Status == abandoned:
		return Abandoned{s.Changeset, s.Reason}, nil
	case s.Status == active && !s.lastUsed.IsZero():
		return Abandoned{}, fault.New(fault.Precondition, "only a stranded session can be abandoned, and this one is active: Close it instead")
	case by != nil && by.Identity != s.Caller.Identity:
		reason = "admin"
	}
	if err := s.readChangeset(); err == nil {
		if err := s.withdrawHold(ctx); err != nil {
			return Abandoned{}, err
		}
	}
	return Abandoned{s.Changeset, reason}, s.abandon(ctx, reason, time.Now())
}

func (s *session) abandon(ctx context.Context, reason string, now time.Time) error {
	if err := s.withdraw(ctx); err != nil {
		return err
	}
	h := s.header
	h.Status, h.Reason, h.Since = abandoned, reason, now
	if err := s.erase(&h); err != nil {
		return err
	}
	s.header = h
	s.recharge()
	s.leaveChannel()
	s.show(hidden)
	return nil
}

// Expire lets idle sessions lapse, and clears long-dead ones, until ctx ends.
func (m *Manager) Expire(ctx context.Context) {
	e := expiry{started: time.Now()}
	ticker := time.NewTicker(min(m.IdleTimeout/4, time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			e.now, e.earlier, e.overdue = now, e.overdue, map[*session]time.Time{}
			e.crowded = m.count() >= m.MaxSessions-m.MaxSessions/10
			m.sweep(ctx, e)
		}
	}
}

// expiry is one sweep.
type expiry struct {
	started, now time.Time
	// crowded means that sessions with no work go at once, so that agents which never Close cannot fill the node.
	crowded bool
	// overdue holds when each session's work was first found past the retention, by this process's own
	// clock. So neither a long stop nor a jump of the date discards work without a warning before.
	overdue, earlier map[*session]time.Time
}

// noticeServed reports whether a session's overdue work may go now.
func (e expiry) noticeServed(s *session) bool {
	since, warned := e.earlier[s]
	if !warned {
		since = e.now
		s.m.Logger.Warn("a stranded session's work will be discarded, unless it is resumed", "codebase", s.Codebase, "changeset", s.Changeset, "in", s.m.Notice.String())
	}
	e.overdue[s] = since
	return e.now.Sub(since) >= s.m.Notice
}

func (m *Manager) sweep(ctx context.Context, e expiry) {
	for _, s := range m.all() {
		// A session that is locked is in use.
		if !s.mu.TryLock() {
			if since, warned := e.earlier[s]; warned {
				e.overdue[s] = since
			}
			continue
		}
		if err := s.age(ctx, e); err != nil && ctx.Err() == nil {
			m.Logger.Warn("cannot expire a session", "changeset", s.Changeset, "error", err)
		}
		s.mu.Unlock()
	}
}

func (s *session) age(ctx context.Context, sweep expiry) error {
	// A session that was resumed on another node gives its peer's name up to that one.
	if s.peer != nil {
		if err := s.readChangeset(); err != nil && !errors.Is(err, errFenced) {
			return err
		}
	}
	if s.Status != active && s.sight != hidden {
		s.showUnused(sweep.now)
	}
	now, lastUsed, hasWork := sweep.now, s.lastUsed, len(s.work.Modified()) > 0
	if lastUsed.IsZero() {
		lastUsed = sweep.started
	}
	switch {
	case s.deleted:
	case s.Status == active && len(s.watches) == 0 && s.calls == 0 && now.Sub(lastUsed) > s.m.IdleTimeout:
		err := s.editHeader(func(h *header) { h.Status, h.Reason, h.Since = stranded, "idle_ttl", now })
		s.publish(Activity{Kind: ActivityLapse})
		s.deactivate(nil)
		s.showUnused(now)
		return err
	case s.Status == stranded && hasWork && now.Sub(s.Since) > s.m.Retention && sweep.noticeServed(s):
		if err := s.abandon(ctx, "auto_ttl", now); err != nil {
			return err
		}
		s.m.Logger.Warn("discarded a stranded session's work", "codebase", s.Codebase, "changeset", s.Changeset)
	case s.Status != active && !hasWork && (sweep.crowded && s.Delegation == nil || now.Sub(s.Since) > min(keepID, s.m.Retention)):
		if err := s.withdraw(ctx); err != nil {
			return err
		}
		return s.delete()
	}
	return nil
}

// hold keeps the session from lapsing during a call that runs without its lock.
func (s *session) hold() (release func()) {
	s.calls++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls--
		s.lastUsed, s.Active = time.Now(), time.Now()
		s.announce()
	}
}
