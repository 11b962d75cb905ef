package rpc

import (
	"errors"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func TestACallThatAPurgeOvertakes(t *testing.T) {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "project", map[string]string{"a": "1", "b": "2", "kept": "3"})
	s := &Server{Config: Config{Store: store}}
	head := func() *record.Codebase {
		codebase, err := store.Codebase("project")
		if err != nil {
			t.Fatal(err)
		}
		return codebase
	}
	read := func(codebase *record.Codebase) error {
		_, err := store.Head(codebase).File("kept")
		return err
	}
	// readAcross takes the head, and reads it once the path has been purged.
	readAcross := func(path string) func() error {
		return func() error {
			before := head()
			return errors.Join(log.Do(t.Context(), &record.Command{Codebase: "project", Action: &record.Command_Purge{
				Purge: &record.Purge{Id: path, Paths: [][]byte{[]byte(path)}},
			}}), read(before))
		}
	}
	first := head()

	if err := s.despitePurges(readAcross("a")); err != nil {
		t.Errorf("a single call got %v", err)
	}
	if err := s.unlessPurged(readAcross("b")); !errors.Is(err, errOvertaken) {
		t.Errorf("a stream got %v", err)
	}
	if err := s.despitePurges(func() error { return read(first) }); !state.Missing(err) {
		t.Errorf("with no purge during the call, a missing tree gave %v", err)
	}
}
