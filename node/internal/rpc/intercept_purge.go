package rpc

import (
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// A purge deletes the old history's trees at once, from under any call that is reading them.

var errOvertaken = fault.New(fault.Unavailable, "a purge rewrote the history during this call: your work is kept, so call again")

// unlessPurged gives errOvertaken for a call that has lost its trees to a purge.
func (s *Server) unlessPurged(call func() error) error {
	before, _ := s.Store.AllPurges() // if this cannot be read, the call fails by itself
	err := call()
	if !state.Missing(err) {
		return err
	}
	if after, _ := s.Store.AllPurges(); after > before {
		return errOvertaken
	}
	return err
}

// despitePurges makes such a call again. That will not do for a stream, which may have sent a part of its answer.
func (s *Server) despitePurges(call func() error) error {
	for {
		if err := s.unlessPurged(call); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}
