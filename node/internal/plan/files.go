package plan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
)

const (
	maxKeptBytes = 1 << 30
	// A transcript is its first piece and its last two, each of about this size.
	pieceBytes = 1 << 20
	// leastFileCost is what a small file counts for, which also bounds their number.
	leastFileCost = 16 << 10
)

// The ends of an attempt's files' names.
const (
	firstPiece = ".first"
	olderPiece = ".older"
	lastPiece  = ".last"
	gapMark    = ".gap"
	patchFile  = ".patch"
)

// files keeps what attempts leave in one folder, up to a limit. Transcripts make way before patches, the oldest first.
type files struct {
	dir   string
	limit int64

	mu sync.Mutex
	// room is how much may be written before the folder is measured again.
	room int64
}

func (f *files) path(l Lease, end string) string {
	work := sha256.Sum256([]byte(l.Work))
	return filepath.Join(f.dir, fmt.Sprintf("%s%x-%d%s", ownerOf(l.Codebase), work[:12], l.Attempt, end))
}

// ownerOf starts the names of a codebase's files.
func ownerOf(codebase string) string {
	sum := sha256.Sum256([]byte(codebase))
	return fmt.Sprintf("%x-", sum[:8])
}

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (f *files) appendTranscript(l Lease, text []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	path := f.path(l, firstPiece)
	if sizeOf(path) >= pieceBytes {
		path = f.path(l, lastPiece)
	}
	if sizeOf(path) >= pieceBytes {
		if sizeOf(f.path(l, olderPiece)) > 0 {
			if err := os.WriteFile(f.path(l, gapMark), []byte("\n[The middle of the transcript is left out.]\n"), 0o600); err != nil {
				return err
			}
		}
		if err := os.Rename(path, f.path(l, olderPiece)); err != nil {
			return err
		}
	}
	if err := f.makeRoom(path, len(text)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

func (f *files) transcript(l Lease) (text []byte, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, end := range []string{firstPiece, gapMark, olderPiece, lastPiece} {
		piece, err := readIfThere(f.path(l, end))
		if err != nil {
			return nil, err
		}
		text = append(text, piece...)
	}
	return text, nil
}

func (f *files) putPatch(l Lease, patch []byte) error {
	path := f.path(l, patchFile)
	f.mu.Lock()
	err := f.makeRoom(path, len(patch))
	f.mu.Unlock()
	if err != nil {
		return err
	}
	return atomicfile.Write(path, patch, 0o600)
}

func (f *files) patch(l Lease) ([]byte, error) { return readIfThere(f.path(l, patchFile)) }

func readIfThere(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// makeRoom is called before each write. When it must remove files it frees a tenth of the limit, so that it seldom lists them.
func (f *files) makeRoom(path string, size int) error {
	cost := int64(size)
	if sizeOf(path) == 0 {
		cost = max(cost, leastFileCost)
	}
	if f.room -= cost; f.room >= 0 {
		return nil
	}
	kept, err := f.list()
	if err != nil {
		return err
	}
	room := f.limit - cost
	for _, info := range kept {
		room -= max(info.Size(), leastFileCost)
	}
	for ; room < f.limit/10 && len(kept) > 0; kept = kept[1:] {
		if err := os.Remove(filepath.Join(f.dir, kept[0].Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		room += max(kept[0].Size(), leastFileCost)
	}
	f.room = room
	return nil
}

// list puts first what goes first.
func (f *files) list() ([]fs.FileInfo, error) {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(f.dir)
	var transcripts, patches []fs.FileInfo
	for _, entry := range entries {
		switch info, err := entry.Info(); {
		case err != nil || strings.HasPrefix(entry.Name(), "."): // a patch is being written
		case strings.HasSuffix(entry.Name(), patchFile):
			patches = append(patches, info)
		default:
			transcripts = append(transcripts, info)
		}
	}
	older := func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) }
	slices.SortFunc(transcripts, older)
	slices.SortFunc(patches, older)
	return slices.Concat(transcripts, patches), err
}
