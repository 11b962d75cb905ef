package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// The actions of audit entries whose version has the evidence.
const (
	AuditLanded = "landed"
	AuditPulled = "pulled"
	AuditPushed = "pushed"
)

func auditSpace(codebase string) space {
	if codebase == "" {
		return clusterAudit
	}
	return spaceOf(codebase)
}

// Audit returns up to limit entries that follow a sequence number, from a
// codebase's record or, with no codebase, the cluster's.
func (s *Store) Audit(codebase string, after uint64, limit int) ([]*record.AuditEntry, error) {
	keys := auditSpace(codebase)
	return list[record.AuditEntry](s, keys.tagged(auditTag, ""), keys.tagged(auditTag, ordered(after)+"\x00"), limit)
}

// ReplacedBy returns the latest version in which an agent changed a path from
// that entry to another, or 0.
func (s *Store) ReplacedBy(codebase, path string, entry gitobj.Entry) (uint64, error) {
	return number(s, spaceOf(codebase).replaced(path, entry))
}

// CreatedBranch reports whether a push of this codebase created an upstream branch.
func (s *Store) CreatedBranch(codebase, branch string) (bool, error) {
	mark, err := s.get(spaceOf(codebase).tagged(branchTag, branch))
	return mark != nil, err
}

func (s space) replaced(path string, entry gitobj.Entry) string {
	digest := sha256.Sum256(slices.Concat([]byte(ordered(uint64(entry.Mode))), entry.Hash[:], []byte(path)))
	return s.tagged(replacedTag, string(digest[:16]))
}

// number reads a stored number, which is 0 if it is missing.
func number(from getter, key string) (uint64, error) {
	value, err := from.get(key)
	if value == nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), err
}

func (a *applier) audit(entry *record.AuditEntry) error {
	return a.auditIn(auditSpace(a.command.Codebase), entry)
}

func (a *applier) auditIn(keys space, entry *record.AuditEntry) error {
	last, err := number(a, keys.tagged(lastAuditTag, ""))
	if err != nil {
		return err
	}
	entry.Sequence, entry.Time = last+1, a.command.Time
	a.set(keys.tagged(lastAuditTag, ""), []byte(ordered(entry.Sequence)))
	return a.put(keys.tagged(auditTag, ordered(entry.Sequence)), entry)
}

// recordLanding audits a version, spends its changeset's grants, and credits it
// to the selected work.
func (a *applier) recordLanding(version *record.Version) error {
	entry := &record.AuditEntry{
		Action:      AuditLanded,
		Identity:    version.Identity,
		Agent:       version.Agent,
		ChangesetId: version.ChangesetId,
		Version:     version.Number,
		Escalations: version.Grants,
	}
	if version.Pull != nil {
		entry.Action = AuditPulled
		return a.audit(entry)
	}
	for _, edit := range version.Edits {
		a.set(a.space.replaced(string(edit.Path), EntryFrom(edit.Before)), []byte(ordered(version.Number)))
	}
	if err := a.retire(version.ChangesetId, version.Grants, allOthers); err != nil {
		return err
	}
	if err := a.creditWork(version); err != nil {
		return err
	}
	return a.audit(entry)
}

func (a *applier) note(c *record.Note) error {
	key, entry := a.space.tagged(noteTag, c.GetId()), c.GetEntry()
	if held, err := a.get(key); held != nil || err != nil {
		return err
	}
	if entry == nil {
		return refuse(record.Refusal_REFUSAL_INVALID, "the note is empty")
	}
	a.set(key, []byte{1})
	if c.CreatedBranch != "" {
		a.set(a.space.tagged(branchTag, c.CreatedBranch), []byte{1})
	}
	if err := a.retire(entry.ChangesetId, entry.Escalations, noOthers); err != nil {
		return err
	}
	return a.audit(entry)
}
