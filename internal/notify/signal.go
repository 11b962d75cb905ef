// Package notify wakes goroutines that wait for something to change.
package notify

import "sync"

// Signal is a condition variable that works in a select. Its zero value is ready for use.
type Signal struct {
	mu      sync.Mutex
	waiting chan struct{} // nil while nobody waits, so that Raise allocates nothing
}

// Next returns a channel that the next Raise closes. To miss no change, call it before
// looking at what may change, or under the lock that guards it.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

// Raise wakes everyone who waits. It never blocks on them.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
