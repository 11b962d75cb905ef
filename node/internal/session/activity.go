package session

import (
	"encoding/json"

	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// ActivityKind is what a session has done, or what has happened to it.
type ActivityKind int

// The kinds of activity.
const (
	// The first four follow each such call, also one that failed.
	ActivityWrite ActivityKind = iota
	ActivitySubmit
	ActivityVerify
	ActivityMerge
	// ActivityStop is a stop by the policy, at the moment that it is made.
	ActivityStop
	// ActivityLapse comes before an idle session goes out of sight.
	ActivityLapse
	// ActivityEnd comes when a session is over, while its peer can still send.
	ActivityEnd
)

// Activity is what a session tells its node's observer. Unlike an event of the
// feed it also covers refusals and conflicts, and never leaves the node.
type Activity struct {
	Kind ActivityKind
	// Err is what a call failed with.
	Err error
	// Written is what a write changed.
	Written []Written
	// Rejected means that a Submit was turned down.
	Rejected bool
	// Refused is the cause of that, if it was a stop or a file that cannot be stored.
	Refused   error
	Conflicts []workspace.Conflict
	// FailedSteps names the steps of a Verify that block a landing.
	FailedSteps []string
	Stop        policy.Code
	NeedsPerson bool
}

// Observe has observer hear of all later activity, with the session locked. It
// must be called before the manager is in use.
func (m *Manager) Observe(observer func(Locked, Activity)) { m.observer = observer }

func (s *session) publish(a Activity) {
	if s.m.observer != nil {
		s.m.observer(Locked{s}, a)
	}
}

// publishCall is for a call that has let go of the lock.
func (m *Manager) publishCall(id string, a Activity) {
	s, err := m.lock(id)
	if err != nil {
		return
	}
	defer s.mu.Unlock()
	if s.usableAs(hashOf(id)) == nil {
		s.noteOutcome(a)
		s.publish(a)
	}
}

// Locked is a session whose lock is held. It is valid only during the call that received it.
type Locked struct{ s *session }

// Ref names a session across calls and resumes.
type Ref struct{ s *session }

// With runs a call on a session that can be written to.
func (m *Manager) With(id string, call func(Locked) error) error {
	return m.with(id, writing, func(s *session) error { return call(Locked{s}) })
}

// Each visits every session, waiting for those that are busy.
func (m *Manager) Each(visit func(Locked)) {
	for _, s := range m.all() {
		s.mu.Lock()
		visit(Locked{s})
		s.mu.Unlock()
	}
}

// IfIdle visits the session unless a call has its lock.
func (r Ref) IfIdle(visit func(Locked)) {
	if r.s.mu.TryLock() {
		defer r.s.mu.Unlock()
		visit(Locked(r))
	}
}

// Ref returns a name for the session that outlives the lock.
func (l Locked) Ref() Ref { return Ref(l) }

// Codebase is the name of the session's codebase.
func (l Locked) Codebase() string { return l.s.Codebase }

// Changeset is the id of the session's changeset.
func (l Locked) Changeset() string { return l.s.Changeset }

// Agent is the name of the session's agent.
func (l Locked) Agent() string { return l.s.Agent }

// Mode is the agent mode in effect.
func (l Locked) Mode() policy.Mode { return l.s.agentMode() }

// Modified lists the paths with unmerged edits. The caller must not change or keep the list.
func (l Locked) Modified() []string { return l.s.work.Modified() }

// Peer is the session's AGH peer, or nil while the session is out of sight.
func (l Locked) Peer() *agh.Peer { return l.s.peer }

// WithPeer runs a call with the session in its channel, also if it is out of sight.
func (l Locked) WithPeer(call func()) {
	if l.s.peer == nil {
		l.s.joinChannel()
		defer l.s.suspendPeer()
	}
	call()
}

// Delegation is the record that SetDelegation stored, or nil.
func (l Locked) Delegation() json.RawMessage { return l.s.Delegation }

// SetDelegation stores a record of delegated work with the session.
func (l Locked) SetDelegation(record json.RawMessage) error {
	return l.s.editHeader(func(h *header) { h.Delegation = record })
}

// ClearDelegation drops the record. After an error it is back at the next start.
func (l Locked) ClearDelegation() error {
	l.s.Delegation = nil
	if l.s.deleted {
		return nil
	}
	return l.SetDelegation(nil)
}
