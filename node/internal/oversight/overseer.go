// Package oversight applies a codebase's policy to the replicated state. It
// gathers the facts of a case for package policy to decide, files the
// escalations that follow, and carries out what people decide about them.
//
// A session asks at each write and at Submit. The leader asks again at the
// landing, and only that answer counts.
package oversight

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// maxText bounds a title, a reason or a note, in bytes.
const maxText = 4 << 10

// Overseer applies policy to the state. It holds nothing of its own, so any
// number may exist. One that only judges needs no Log.
type Overseer struct {
	Store *state.Store
	Log   state.Log
}

// Actor is whose token acts. It is stored with a session and crosses the wire
// between nodes, as JSON.
type Actor struct {
	Identity string `json:"identity"`
	// TokenHash is empty for the shared secret and for a JWT, which are not stored.
	TokenHash []byte `json:"token_hash"`
	Operator  bool   `json:"operator,omitempty"`
	// Expires is in Unix milliseconds; zero is never.
	Expires int64 `json:"expires,omitempty"`
	// ForAttempt is as in auth.Principal.
	ForAttempt bool `json:"for_attempt,omitempty"`
}

// Token returns what an actor's token allows now. The error is an
// Unauthenticated fault once it has expired or was revoked.
func (o Overseer) Token(by Actor) (*record.Token, error) {
	token := &record.Token{Identity: by.Identity, Role: record.Role_ROLE_AGENT, ExpiresAt: by.Expires}
	if by.Operator {
		token.Role = record.Role_ROLE_OPERATOR
	}
	if len(by.TokenHash) > 0 {
		var err error
		if token, err = o.Store.Token(by.TokenHash); err != nil {
			return nil, err
		}
	}
	if status := state.TokenStatusAt(token, time.Now()); status != state.TokenActive {
		return nil, fault.New(fault.Unauthenticated,
			"the session's token is %s. Its work is kept: Connect with a new token for %s, and this session's id as resume_session_id", status, by.Identity)
	}
	return token, nil
}

func (o Overseer) do(ctx context.Context, codebase string, command *record.Command) error {
	command.Codebase = codebase
	return o.Log.Do(ctx, command)
}

// Note adds an entry to the audit record, and spends the grants that it names.
func (o Overseer) Note(ctx context.Context, codebase string, note *record.Note) error {
	if err := ScreenText("note", note.Entry.Detail); err != nil {
		return err
	}
	note.Id, note.Entry.Detail = rand.Text(), cut(note.Entry.Detail, maxText)
	return o.do(ctx, codebase, &record.Command{Action: &record.Command_Note{Note: note}})
}

// mandate is a changeset's replicated mandate, with all that it names.
type mandate struct {
	work        *record.Work
	attempt     uint32
	escalations []*record.Escalation
}

func (o Overseer) mandate(codebase, changeset string) (m mandate, err error) {
	stored, err := o.Store.Mandate(codebase, changeset)
	if stored == nil {
		return m, err
	}
	for _, id := range stored.Escalations {
		escalation, err := o.Store.Escalation(codebase, id)
		if err != nil {
			return m, err
		}
		m.escalations = append(m.escalations, escalation)
	}
	if stored.WorkId != "" {
		m.attempt = stored.Attempt
		m.work, err = o.Store.Work(codebase, stored.WorkId)
	}
	return m, err
}

// grants gives what holds for an attempt's changes.
func (m mandate) grants(a Attempt) []policy.Grant {
	var grants []policy.Grant
	for _, e := range m.escalations {
		grant := policy.Grant{ID: e.Id, Code: policy.Code(e.Code), Subject: e.Subject}
		if e.State == state.Granted {
			grant.Paths = a.asShown(e)
			grants = append(grants, grant)
		}
		if e.Deviation != "" && e.State != state.Denied {
			grant.Paths, grant.Pending = e.Paths, true
			grants = append(grants, grant)
		}
	}
	return grants
}

// SelectedWork is what the policy knows of a changeset's work item, if it has one.
func (o Overseer) SelectedWork(codebase, changeset string) (policy.Work, error) {
	stored, err := o.Store.Mandate(codebase, changeset)
	if stored.GetWorkId() == "" {
		return policy.Work{}, err
	}
	work, err := o.Store.Work(codebase, stored.WorkId)
	return workOf(work), err
}

// EndMandate withdraws a closed session's escalations and frees its work item.
func (o Overseer) EndMandate(ctx context.Context, codebase, changeset string) error {
	if stored, err := o.Store.Mandate(codebase, changeset); stored == nil {
		return err
	}
	return o.do(ctx, codebase, &record.Command{Action: &record.Command_EndMandate{EndMandate: &record.EndMandate{ChangesetId: changeset}}})
}

// newID is short enough to type, and long enough never to repeat in a codebase.
func newID(prefix string) string {
	var random [6]byte
	rand.Read(random[:])
	return prefix + hex.EncodeToString(random[:])
}
