package session

import (
	"encoding/json"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// header is what is stored of a session besides its workspace. The JSON names
// are part of the data folder's format.
type header struct {
	// Key is the session's place in the local store.
	Key       string `json:"key"`
	Owner     []byte `json:"owner"`
	Codebase  string `json:"codebase"`
	Changeset string `json:"changeset"`
	Alias     string `json:"alias"`
	Agent     string `json:"agent"`
	Intent    string `json:"intent"`
	Caller    Caller `json:"caller"`
	// Mode is the agent mode that the session declared, if any.
	Mode policy.Mode `json:"mode,omitempty"`
	// WrittenFor is the number of the submission that would carry the last write.
	WrittenFor uint64 `json:"draft,omitempty"`
	// SubmitIntent is that of the last Submit, which Resolve repeats.
	SubmitIntent string    `json:"submit_intent,omitempty"`
	Status       status    `json:"status,omitempty"`
	Reason       string    `json:"reason,omitempty"`
	Since        time.Time `json:"since"`
	Resumed      []resumed `json:"resumed,omitempty"`
	// Offered lets another session of the same identity take the work over, once nothing watches this one.
	Offered bool `json:"offered,omitempty"`
	// Purges is how many of its codebase's the session has followed.
	Purges int `json:"purges,omitempty"`
	// Damage says why the session may have lost edits. It can then only be read and closed.
	Damage string `json:"damage,omitempty"`
	// Delegation is package delegation's record of whom the session reports to, if anyone.
	Delegation json.RawMessage `json:"delegation,omitempty"`

	// The rest is for people, and is as in presence.Session. Active is stored only along with something else.
	Active        time.Time `json:"active,omitzero"`
	Edited        time.Time `json:"edited,omitzero"`
	Refusal       string    `json:"refusal,omitempty"`
	FolderDeleted bool      `json:"folder_deleted,omitempty"`
	// Unsettled are the conflicts that have gone into its work folder, which has yet to settle them.
	Unsettled []presence.Conflict `json:"unsettled,omitempty"`
}

// storedHeader is one JSON object with the fields of both.
type storedHeader struct {
	header
	workspace.Header
}

// Caller is whose token opened a session.
type Caller = oversight.Actor
