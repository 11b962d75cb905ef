package scrub

import (
	"context"
	"testing"
	"time"
)

func TestAPassKeepsToItsRate(t *testing.T) {
	var slept time.Duration
	pace := paced(t.Context(), 1<<20, func(_ context.Context, spell time.Duration) bool {
		slept += spell
		return true
	})
	for range 10 << 10 {
		if err := pace(1 << 10); err != nil {
			t.Fatal(err)
		}
	}
	if slept.Round(100*time.Millisecond) != 10*time.Second {
		t.Errorf("10 MiB at 1 MiB a second took %v", slept)
	}
}
