package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// maxOthersListed bounds Connect's reply; the count is always exact.
const maxOthersListed = 100

// Connection is a call of Connect.
type Connection struct {
	Caller   Caller
	Codebase string
	// Agent is the agent's name. Without one, the session gets a name of its own
	// from AgentID or from its token's identity, which many agents may share.
	Agent, AgentID string
	Intent         string
	// Base, if set, is the version or commit to start from instead of the head.
	Base string
	// Resume, if set, is the id of the session whose work to take over, or a changeset that Offer has listed.
	Resume string
}

// Connected describes a new or resumed session.
type Connected struct {
	// ID is a secret: whoever has it can act as the session.
	ID                   string
	Changeset, Workspace string
	Version              uint64
	Codebase             *record.Codebase
	// Active counts this session too.
	Active int
	Others []Other
}

// Other is another active session, on any node.
type Other struct {
	Agent, Intent string
	Files         []string
}

// Connect opens a session, which copies nothing, or resumes one.
func (m *Manager) Connect(ctx context.Context, c Connection) (Connected, error) {
	if err := m.checkConnection(c); err != nil {
		return Connected{}, err
	}
	m.catchUp(ctx)
	codebase, err := m.Store.FindCodebase(c.Codebase)
	if err != nil {
		return Connected{}, err
	}
	id := uuid.NewString()
	if c.Resume != "" {
		err = m.resume(ctx, c, codebase.Name, id)
	} else {
		err = m.open(c, codebase, id)
	}
	if err != nil {
		return Connected{}, err
	}
	var result Connected
	err = m.with(id, writing, func(s *session) error {
		result = Connected{
			ID:        id,
			Changeset: s.Changeset,
			Workspace: uuid.NewSHA1(uuid.NameSpaceOID, []byte("workspace "+s.Changeset)).String(),
			Version:   s.work.Base,
			Codebase:  codebase,
			Active:    m.Presence.Count(s.Codebase),
			Others:    s.others(),
		}
		return m.overseer().JoinAttempt(ctx, s.Codebase, s.Changeset, s.Caller)
	})
	return result, err
}

func (m *Manager) checkConnection(c Connection) error {
	if err := errors.Join(checkText("agent's name", cmp.Or(c.Agent, c.AgentID), maxAgentName), checkText("intent", c.Intent, maxIntent)); err != nil {
		return err
	}
	return m.screen("agent's name or intent", c.Agent, c.Intent)
}

func (m *Manager) open(c Connection, codebase *record.Codebase, id string) error {
	version := codebase.Version
	if c.Base != "" {
		base, err := m.Store.FindVersion(codebase.Name, c.Base)
		if err != nil {
			return fault.New(fault.Invalid, "base_commit: %v", err)
		}
		version = base.Number
	}
	alias := randomHex(6)
	h := newHeader(c, codebase.Name, id)
	h.Changeset, h.Alias = uuid.NewString(), alias
	h.Agent = cmp.Or(strings.Join(strings.Fields(c.Agent), " "), strings.Join(strings.Fields(cmp.Or(strings.TrimSpace(c.AgentID), c.Caller.Identity, "agent")), "-")+"-"+alias)
	return m.create(h, workspace.Header{Origin: version, Base: version}, func(*workspace.Edit) error { return nil })
}

func newHeader(c Connection, codebase, id string) header {
	owner := hashOf(id)
	return header{Key: randomHex(16), Owner: owner[:], Codebase: codebase, Intent: c.Intent, Caller: c.Caller, Since: time.Now()}
}

// create stores a new session with its first edit.
func (m *Manager) create(h header, work workspace.Header, first func(*workspace.Edit) error) error {
	if m.count() >= m.MaxSessions {
		return fault.New(fault.Limit, "this node holds %d sessions, its limit: Close those that are done, use another node, or raise --max-sessions", m.MaxSessions)
	}
	h.Purges = m.Store.Purges(h.Codebase)
	s := m.newSession(h, work)
	e, err := s.work.Begin()
	if err == nil {
		err = first(e)
	}
	if err != nil {
		return err
	}
	// A session that has nothing to lose yet can do without the disk, so that reads go on when that is full.
	commit := s.commit
	if len(h.Resumed) == 0 {
		commit = s.commitRead
	}
	if err := commit(e); err != nil {
		return err
	}
	m.register(s)
	return nil
}

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	rand.Read(random)
	return hex.EncodeToString(random)
}
