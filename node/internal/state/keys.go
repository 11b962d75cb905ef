package state

import (
	"encoding/binary"
	"path"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// The cluster's keys start with a capital letter.
const (
	// versionKey holds the cluster version, in decimal.
	versionKey     = "F"
	appliedKey     = "A"
	clusterKey     = "C"
	memberPrefix   = "M"
	removedPrefix  = "R"
	invitePrefix   = "I"
	tokenPrefix    = "T"
	codebasePrefix = "B"
	// nodeTokensPrefix lists, for a node, the hashes of the tokens in its data folder.
	nodeTokensPrefix = "N"
	// pauseKey is set while agents are paused.
	pauseKey       = "Z"
	erasuresPrefix = "E"
	// purgesKey counts the purges of all codebases.
	purgesKey = "X"
	// partialKey is there while a commit that takes several transactions is unfinished.
	partialKey = "!"
	// clusterAudit is the space of the audit record that belongs to no codebase.
	clusterAudit space = "U"
)

// Tags of the keys that belong to one codebase.
const (
	objectTag    = 'o'
	factsTag     = 'f'
	chunkTag     = 'k'
	versionTag   = 'v'
	commitTag    = 'h'
	changesetTag = 's'
	ownerTag     = 'w'
	eventTag     = 'e'
	purgedTag    = 'z'
	reindexTag   = 'X'

	mandateTag    = 'm'
	escalationTag = 'x'
	workTag       = 'i'
	auditTag      = 'a'
	lastAuditTag  = 'l'
	noteTag       = 'n'
	replacedTag   = 'p'
	endedTag      = 'y'
	branchTag     = 'b'
	reviewTag     = 'r'
	// heldTag marks each changeset whose hold waits. heldByTag lists an agent's latest changesets that were held.
	heldTag   = 'H'
	heldByTag = 'G'

	attemptTag      = 'A'
	workSourceTag   = 'S'
	planRevisionTag = 'P'
	planJournalTag  = 'J'

	verdictTag      = 'd'
	verdictOrderTag = 'q'
	lastVerdictTag  = 't'
)

// space is the prefix of one codebase's keys. Nothing is shared between
// codebases, so that one can move to another Raft group whole.
type space string

func spaceOf(codebase string) space { return space("c" + codebase + "\x00") }

func (s space) tagged(tag byte, rest string) string { return string(s) + string(tag) + rest }

func (s space) version(number uint64) string   { return s.tagged(versionTag, ordered(number)) }
func (s space) commit(h gitobj.Hash) string    { return s.tagged(commitTag, string(h[:])) }
func (s space) changeset(id string) string     { return s.tagged(changesetTag, id) }
func (s space) owner(hash []byte) string       { return s.tagged(ownerTag, string(hash)) }
func (s space) event(sequence uint64) string   { return s.tagged(eventTag, ordered(sequence)) }
func (s space) purged(blob gitobj.Hash) string { return s.tagged(purgedTag, string(blob[:])) }

// ordered spells a number so that keys sort by it.
func ordered(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

func unordered(spelled string) uint64 { return binary.BigEndian.Uint64([]byte(spelled)) }

// partKey names write-once content within a space.
type partKey string

func isPartKey(key []byte) bool {
	return len(key) > 0 && (key[0] == objectTag || key[0] == factsTag || key[0] == chunkTag)
}

func objectKey(h gitobj.Hash) partKey { return partKey(string(objectTag) + string(h[:])) }

// factsKey holds the file's name where its language would do, because Apply
// must find the facts without consulting this build's table of languages.
func factsKey(filePath string, blob gitobj.Hash, extractor uint32) partKey {
	return partKey(string(factsTag) + string(blob[:]) + ordered(uint64(extractor)) + path.Base(filePath))
}

// extractorOf is for a key of facts.
func extractorOf(key partKey) uint32 {
	const start = 1 + len(gitobj.Hash{})
	return uint32(unordered(string(key[start:])))
}

func chunkKey(digest []byte, index uint64) partKey {
	return partKey(string(chunkTag) + string(digest) + ordered(index))
}

func (s space) part(key partKey) string { return string(s) + string(key) }
