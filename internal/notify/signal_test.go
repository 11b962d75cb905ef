package notify

import "testing"

func woken(next <-chan struct{}) bool {
	select {
	case <-next:
		return true
	default:
		return false
	}
}

func TestRaiseWakesAllWhoWaitedAndNobodyLater(t *testing.T) {
	var s Signal
	s.Raise()
	first, second := s.Next(), s.Next()
	if woken(first) {
		t.Error("woken by an earlier Raise")
	}
	s.Raise()
	if !woken(first) || !woken(second) {
		t.Error("a waiter was not woken")
	}
	if woken(s.Next()) {
		t.Error("the signal stays raised")
	}
}
