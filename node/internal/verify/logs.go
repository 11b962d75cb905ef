package verify

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
)

const (
	maxLogBytes = 128 << 20 // of all logs together
	// maxOneLog lets a log cross to another node in one call.
	maxOneLog = 8 << 20
	// leastLogCost is what a small log counts for, which also bounds the number of files.
	leastLogCost = 16 << 10
)

// ErrNoLog says that this node never had a log, or has dropped it for newer ones.
var ErrNoLog = errors.New("no such log")

var logID = regexp.MustCompile(`^[0-9a-f]{12}$`)

// IsLogID reports whether id has the form of a Step's Log.
func IsLogID(id string) bool { return logID.MatchString(id) }

// logLedger tracks the files in the folder of logs. Its zero value reads the folder on first use.
type logLedger struct {
	mu     sync.Mutex
	loaded bool
	files  []logFile // oldest first
	total  int64
}

type logFile struct {
	path string
	cost int64
}

// logPath holds the codebase, so that an id gives nothing to a caller who names another.
func (r *Runner) logPath(codebase, id string) string {
	owner := sha256.Sum256([]byte(codebase))
	return filepath.Join(r.config.Dir, "logs", fmt.Sprintf("%x-%s.log", owner[:8], id))
}

// keepLog stores a step's whole output. A failure to do so costs only the log, and gives no id.
func (r *Runner) keepLog(codebase, text string) (id string) {
	if text == "" {
		return ""
	}
	if len(text) > maxOneLog {
		text = shorten(text, maxOneLog)
	}
	var random [6]byte
	rand.Read(random[:])
	id = hex.EncodeToString(random[:])
	if err := r.logs.add(r.logPath(codebase, id), text, maxLogBytes); err != nil {
		r.config.Logger.Warn("cannot keep a gate's log", "codebase", codebase, "error", err)
		return ""
	}
	return id
}

// Log returns the output that a Step's Log names, or ErrNoLog.
func (r *Runner) Log(codebase, id string) ([]byte, error) {
	if !IsLogID(id) {
		return nil, ErrNoLog
	}
	text, err := os.ReadFile(r.logPath(codebase, id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoLog
	}
	return text, err
}

// add writes a log, and first removes the oldest until it fits the budget.
func (l *logLedger) add(path, text string, budget int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if !l.loaded {
		if err := l.load(filepath.Dir(path)); err != nil {
			return err
		}
	}
	cost := max(int64(len(text)), leastLogCost)
	for len(l.files) > 0 && l.total+cost > budget {
		if err := os.Remove(l.files[0].path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		l.total -= l.files[0].cost
		l.files = l.files[1:]
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		_ = os.Remove(path) // the part that a full disk took, if any
		return err
	}
	l.files = append(l.files, logFile{path, cost})
	l.total += cost
	return nil
}

func (l *logLedger) load(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range found {
		cost := max(info.Size(), leastLogCost)
		l.files = append(l.files, logFile{filepath.Join(dir, info.Name()), cost})
		l.total += cost
	}
	l.loaded = true
	return nil
}
