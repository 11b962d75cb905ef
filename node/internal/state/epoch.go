package state

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// An upload leaves out what is stored, and sends the rest ahead of the command that refers to it. Either may be
// deleted meanwhile. So a codebase has an epoch, which rises with each deletion, and Apply refuses the commands
// of an upload that began in an earlier one.

// Erasures returns nil if nothing was ever deleted under that name.
func (s *Store) Erasures(codebase string) (*record.Erasures, error) {
	return shared[record.Erasures](s, erasuresPrefix+codebase)
}

// epoch is 0 if it cannot be read, which no other read survives either.
func (s *Store) epoch(codebase string) uint64 {
	erasures, _ := s.Erasures(codebase)
	return erasures.GetEpoch()
}

// Purges counts those under a codebase's name. What was derived from its history before the latest one is void.
func (s *Store) Purges(codebase string) int {
	erasures, _ := s.Erasures(codebase) // as in epoch
	return len(erasures.GetPurges())
}

// AllPurges counts those of all codebases.
func (s *Store) AllPurges() (uint64, error) { return number(s, purgesKey) }

// PurgedCodebases gives the count of Purges for each name that has any.
func (s *Store) PurgedCodebases() (map[string]int, error) {
	counts := map[string]int{}
	return counts, s.scan(erasuresPrefix, "", func(key string, value []byte) (bool, error) {
		erasures, err := decode[record.Erasures](key, value)
		if count := len(erasures.GetPurges()); count > 0 {
			counts[key[len(erasuresPrefix):]] = count
		}
		return true, err
	})
}

// DespiteErasures runs work again if it has failed while some of the codebase's content was being deleted.
func (s *Store) DespiteErasures(codebase string, work func() error) (err error) {
	const tries = 10
	for range tries {
		epoch := s.epoch(codebase)
		if err = work(); err == nil || s.epoch(codebase) == epoch {
			break
		}
	}
	return err
}

// WasPurged reports whether a purge has deleted that file content.
func (s *Store) WasPurged(codebase string, blob gitobj.Hash) (bool, error) {
	if s.Purges(codebase) == 0 {
		return false, nil
	}
	mark, err := s.get(spaceOf(codebase).purged(blob))
	return mark != nil, err
}

// CodePurged is the code of a refusal to take purged content back.
const CodePurged = "purged_content"

// ErrPurged refuses a file whose content was purged.
func ErrPurged(path string) error {
	return fault.Coded(fault.Precondition, CodePurged, "an operator has purged the very content of %q from the codebase: leave the file out, or take the secret out of it", path)
}

// Covers reports whether a file is one of a purge's paths, or lies below one.
func Covers(purge *record.Purge, file string) bool {
	return slices.ContainsFunc(purge.Paths, func(path []byte) bool { return within(file, string(path)) })
}

func within(file, path string) bool {
	rest, ok := strings.CutPrefix(file, path)
	return ok && (rest == "" || rest[0] == '/')
}

func (a *applier) erasures() (*record.Erasures, error) {
	erasures, err := load[record.Erasures](a, erasuresPrefix+a.command.Codebase)
	if erasures == nil {
		erasures = &record.Erasures{}
	}
	return erasures, err
}

func (a *applier) checkEpoch() error {
	erasures, err := a.erasures()
	if err == nil && erasures.Epoch != a.command.Epoch {
		return refuse(record.Refusal_REFUSAL_STALE, "some of the codebase's content was deleted while this was being sent: try again")
	}
	return err
}

func (a *applier) nextEpoch(purges ...*record.Purge) error {
	erasures, err := a.erasures()
	if err != nil {
		return err
	}
	erasures.Epoch++
	erasures.Purges = append(erasures.Purges, purges...)
	return a.put(erasuresPrefix+a.command.Codebase, erasures)
}
