package mcp

import (
	"fmt"
	"strings"
	"testing"
)

func TestALongLogIsReadByPagesFromItsEnd(t *testing.T) {
	var log strings.Builder
	for line := 1; line <= 5000; line++ {
		fmt.Fprintf(&log, "%015d\n", line)
	}
	for first, lines := range map[int][2]int{0: {3977, 5000}, 1: {1, 1024}, 4999: {4999, 5000}} {
		want := log.String()[16*(lines[0]-1):16*lines[1]] + fmt.Sprintf("[Lines %d-%d of 5000. Give first_line for others.]", lines[0], lines[1])
		if got, err := logPage(log.String(), first); err != nil || got != want {
			t.Errorf("from line %d: got %.20q to %q, %v", first, got, got[max(0, len(got)-80):], err)
		}
	}
	if _, err := logPage(log.String(), 5001); err == nil {
		t.Error("a line past the end gave a page")
	}
}
