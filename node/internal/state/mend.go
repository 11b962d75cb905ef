package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/agentmesh/agentmesh/consensus"
)

// mendingDir is where Mend builds the state anew.
const mendingDir = "mending"

var _ consensus.Mendable = (*Store)(nil)

// mendCurrent writes CURRENT again if it is cut or changed, and there is only one folder that it can have named.
func (s *Store) mendCurrent() error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) != 1 {
		return nil
	}
	if named, err := s.currentGeneration(); err == nil && named == numbers[0] {
		return nil
	}
	return s.setCurrentGeneration(numbers[0])
}

// Mend replaces the state by one that replay builds. Reads go on meanwhile, and nothing may be applied.
func (s *Store) Mend(replay func(empty consensus.StateMachine, index uint64) error) error {
	scratch := filepath.Join(s.dir, mendingDir)
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	fresh, err := Open(scratch, s.logger)
	if err != nil {
		return err
	}
	fresh.steps = s.steps
	if err := errors.Join(replay(fresh, s.reached.Value()), fresh.Close()); err != nil {
		return err
	}
	built, err := fresh.currentGeneration()
	if err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err = s.takeOver(fresh.generationDir(built), nil)
	return err
}

// takeOver makes the store in dir the next generation, with some last writes. The channel closes once the old one is deleted.
func (s *Store) takeOver(dir string, last map[string][]byte) (<-chan struct{}, error) {
	number, err := s.currentGeneration()
	if err != nil {
		return nil, err
	}
	next := s.generationDir(number + 1)
	if err := errors.Join(os.RemoveAll(next), os.Rename(dir, next)); err != nil {
		return nil, err
	}
	gen, applied, err := s.openGeneration(number + 1)
	if err != nil {
		return nil, err
	}
	if len(last) > 0 {
		applied, err = s.AppliedIndex(), gen.commit(last)
	}
	if err == nil {
		err = s.setCurrentGeneration(gen.number)
	}
	if err != nil {
		return nil, errors.Join(err, gen.close())
	}
	old := s.swap(gen)
	s.advance(applied)
	retired := make(chan struct{})
	// Apply may be waiting for this, and a snapshot that holds the old generation for Apply.
	s.retiring.Go(func() {
		defer close(retired)
		if old != nil {
			_ = old.discard() // whatever it leaves is deleted next
		}
		_ = os.RemoveAll(s.generationDir(number)) // or else at the next start
	})
	return retired, nil
}

// SetAside moves the state into dir, and starts again from nothing. The store must not be in use.
func (s *Store) SetAside(dir string) error {
	number, err := s.currentGeneration()
	if err != nil {
		return err
	}
	if old := s.swap(nil); old != nil {
		_ = old.close() // it is damaged
	}
	if err := os.Rename(s.generationDir(number), filepath.Join(dir, "state")); err != nil {
		return err
	}
	if err := s.reached.Set(0); err != nil {
		return err
	}
	gen, applied, err := s.openGeneration(number)
	if err == nil {
		s.swap(gen)
		s.advance(applied)
	}
	return err
}

// AcceptLoss makes a state that has only lost its end count as sound. It refuses one with other damage.
func (s *Store) AcceptLoss() error {
	switch damage := s.Damage(); {
	case damage == nil:
		return nil
	case !errors.Is(damage, errShort):
		return fmt.Errorf("%w. Start the node, which mends that if it can; or else use another member, or `agentmesh restore` a backup", damage)
	}
	s.current.damage.Store(nil)
	return s.reached.Set(s.AppliedIndex())
}
