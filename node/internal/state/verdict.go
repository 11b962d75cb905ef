package state

import (
	"encoding/binary"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// keptVerdicts is how many of its latest verdicts a codebase keeps.
const keptVerdicts = 20_000

func (s space) verdict(key []byte) string { return s.tagged(verdictTag, string(key)) }

func (s space) verdictAt(sequence uint64) string { return s.tagged(verdictOrderTag, ordered(sequence)) }

// Verdict returns the one recorded under a key, or nil. It may have expired.
func (s *Store) Verdict(codebase string, key []byte) (*record.Verdict, error) {
	return load[record.Verdict](s, spaceOf(codebase).verdict(key))
}

func (a *applier) recordVerdicts(c *record.RecordVerdicts) error {
	if _, err := a.codebase(); err != nil {
		return err
	}
	lastKey := a.space.tagged(lastVerdictTag, "")
	stored, err := a.get(lastKey)
	if err != nil {
		return err
	}
	var last uint64
	if len(stored) == 8 {
		last = binary.BigEndian.Uint64(stored)
	}
	for _, verdict := range c.GetVerdicts() {
		if len(verdict.Key) == 0 {
			return refuse(record.Refusal_REFUSAL_INVALID, "a verdict has no key")
		}
		held, err := load[record.Verdict](a, a.space.verdict(verdict.Key))
		if err != nil {
			return err
		}
		if held.GetStands() && held.Expires > a.command.Time {
			continue
		}
		if held != nil {
			a.remove(a.space.verdictAt(held.Sequence))
		}
		last++
		verdict.Sequence = last
		if err := a.keepVerdict(verdict); err != nil {
			return err
		}
	}
	a.set(lastKey, []byte(ordered(last)))
	return nil
}

// keepVerdict stores a verdict, and drops the one that is then too old.
func (a *applier) keepVerdict(verdict *record.Verdict) error {
	if verdict.Sequence > keptVerdicts {
		oldest := a.space.verdictAt(verdict.Sequence - keptVerdicts)
		key, err := a.get(oldest)
		if err != nil {
			return err
		}
		if key != nil {
			a.remove(oldest)
			a.remove(a.space.verdict(key))
		}
	}
	a.set(a.space.verdictAt(verdict.Sequence), verdict.Key)
	return a.put(a.space.verdict(verdict.Key), verdict)
}
