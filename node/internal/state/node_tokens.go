package state

import (
	"crypto/sha256"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// The tokens in a node's data folder hold only while the node is a member. Apply
// cannot scan, so one key for each node lists their hashes.

// bindToken ties a node's own token to its membership.
func (a *applier) bindToken(token *record.Token) error {
	member, err := a.get(memberPrefix + token.NodeId)
	if err != nil {
		return err
	}
	if member == nil {
		return refuse(record.Refusal_REFUSAL_NOT_FOUND, "node %s is not a member", token.NodeId)
	}
	hashes, err := a.get(nodeTokensPrefix + token.NodeId)
	a.set(nodeTokensPrefix+token.NodeId, slices.Concat(hashes, token.Hash))
	return err
}

// expel is removeMember, and revokes the node's own tokens.
func (a *applier) expel(id string) error {
	hashes, err := a.get(nodeTokensPrefix + id)
	if err != nil {
		return err
	}
	for hash := range slices.Chunk(hashes, sha256.Size) {
		if err := a.revokeToken(&record.RevokeToken{Hash: hash, Identity: NodeIdentity}); err != nil {
			return err
		}
	}
	a.remove(nodeTokensPrefix + id)
	return a.removeMember(id)
}
