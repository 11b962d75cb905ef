package state

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// TokenID names a token in public: the start of its hash.
func TokenID(hash []byte) string { return hex.EncodeToString(hash[:min(len(hash), 6)]) }

// RoleName is a role as users write it.
func RoleName(role record.Role) string {
	return strings.ToLower(strings.TrimPrefix(role.String(), "ROLE_"))
}

// TokenStatus says whether a token holds.
type TokenStatus string

// The statuses.
const (
	TokenActive  TokenStatus = "active"
	TokenExpired TokenStatus = "expired"
	TokenRevoked TokenStatus = "revoked"
)

// TokenStatusAt counts a token that is not stored as revoked.
func TokenStatusAt(token *record.Token, now time.Time) TokenStatus {
	switch {
	case token == nil || token.RevokedAt != 0:
		return TokenRevoked
	case token.ExpiresAt != 0 && now.UnixMilli() >= token.ExpiresAt:
		return TokenExpired
	}
	return TokenActive
}

// Tokens lists every token, revoked and expired ones too.
func (s *Store) Tokens() ([]*record.Token, error) { return list[record.Token](s, tokenPrefix, "", 0) }

func (a *applier) addToken(c *record.AddToken) error {
	token := c.GetToken()
	key := tokenPrefix + string(token.GetHash())
	if held, err := a.get(key); held != nil || err != nil {
		return err
	}
	if token.GetNodeId() != "" {
		if err := a.bindToken(token); err != nil {
			return err
		}
	}
	if err := a.put(key, token); err != nil {
		return err
	}
	return a.audit(&record.AuditEntry{Action: "token_created", Identity: token.GetCreatedBy(), Detail: describeToken(token)})
}

func (a *applier) revokeToken(c *record.RevokeToken) error {
	key := tokenPrefix + string(c.GetHash())
	token, err := load[record.Token](a, key)
	switch {
	case err != nil || token.GetRevokedAt() != 0:
		return err
	case token == nil:
		return refuse(record.Refusal_REFUSAL_NOT_FOUND, "there is no such token: `agentmesh token list` shows them")
	}
	token.RevokedAt = a.command.Time
	if err := a.put(key, token); err != nil {
		return err
	}
	if err := a.audit(&record.AuditEntry{Action: "token_revoked", Identity: c.GetIdentity(), Detail: describeToken(token)}); err != nil {
		return err
	}
	return a.reviseAuthority()
}

func describeToken(token *record.Token) string {
	return fmt.Sprintf("%s token %s for %s", RoleName(token.GetRole()), TokenID(token.GetHash()), token.GetIdentity())
}

// reviseAuthority voids every landing that was judged before this command, so
// that the leader judges it again.
func (a *applier) reviseAuthority() error {
	cluster, err := load[record.Cluster](a, clusterKey)
	if err != nil || cluster == nil {
		return err
	}
	cluster.AuthorityRevision++
	return a.put(clusterKey, cluster)
}
