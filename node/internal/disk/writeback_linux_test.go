package disk

import (
	"context"
	"log/slog"
	"os"
	"regexp"
	"testing"
)

func TestWriteAheadLogsAreNotReadAhead(t *testing.T) {
	dir := t.TempDir()
	db, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	advised := func() bool {
		maps, err := os.ReadFile("/proc/self/smaps")
		flags := regexp.MustCompile(regexp.QuoteMeta(dir) + `/\d+\.mem\n(?s:.*?)VmFlags:(.*)`).FindSubmatch(maps)
		if flags == nil {
			t.Fatalf("Badger has mapped no log: %v", err)
		}
		return regexp.MustCompile(`\brr\b`).Match(flags[1])
	}
	if advised() {
		t.Fatal("Badger now gives this advice itself: LimitWriteback can go")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if LimitWriteback(ended, dir); !advised() {
		t.Error("the log is still read ahead")
	}
}
