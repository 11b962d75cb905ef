package verify

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAStepNamesItsWholeOutput(t *testing.T) {
	r := newRunner(t, Config{})
	head := files{".agentmesh/policy.yaml": "verify:\n  - {name: count, run: seq 20000}\n"}
	report, err := r.Run(t.Context(), jobFor(t, head, files{"a.txt": "a"}), nil)
	if err != nil {
		t.Fatal(err)
	}
	const middle = "\n10000\n"
	step := report.Steps[len(report.Steps)-1]
	log, err := r.Log("shop", step.Log)
	if err != nil || !strings.Contains(string(log), middle) || strings.Contains(step.Output, middle) {
		t.Fatalf("want the middle of the output in the log alone; got %d bytes of log, %d of output, and %v", len(log), len(step.Output), err)
	}
	for _, wrong := range [][2]string{{"other", step.Log}, {"shop", "000000000000"}, {"shop", "x/../" + filepath.Base(strings.TrimSuffix(r.logPath("shop", step.Log), ".log"))}} {
		if _, err := r.Log(wrong[0], wrong[1]); !errors.Is(err, ErrNoLog) {
			t.Errorf("Log%q gave %v, want ErrNoLog", wrong, err)
		}
	}
}

func TestTheOldestLogsMakeRoomEvenAfterARestart(t *testing.T) {
	dir := t.TempDir()
	written := time.Now().Add(-time.Hour)
	add := func(l *logLedger, name string, size int, want string) {
		t.Helper()
		path := filepath.Join(dir, name)
		written = written.Add(time.Second)
		if err := errors.Join(l.add(path, strings.Repeat("x", size), 3*leastLogCost), os.Chtimes(path, written, written)); err != nil {
			t.Fatal(err)
		}
		entries, _ := os.ReadDir(dir)
		got := ""
		for _, entry := range entries {
			got += entry.Name()
		}
		if got != want {
			t.Fatalf("after %s the logs are %q, want %q", name, got, want)
		}
	}
	var before, after logLedger
	add(&before, "d", 1, "d")
	add(&before, "c", 1, "cd")
	add(&before, "b", 1, "bcd")
	add(&before, "a", 1, "abc")
	add(&after, "e", 2*leastLogCost, "ae")
}
