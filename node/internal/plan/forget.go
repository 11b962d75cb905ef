package plan

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Forget follows a codebase's latest purges. Its transcripts go, since an agent may have read any file.
// A patch may be the only copy of some work, so it loses only the purged files.
func (s *Service) Forget(codebase string, purges []*record.Purge) error {
	whole := slices.ContainsFunc(purges, (*record.Purge).GetWhole)
	// A purge changes items without a word in the journal.
	b := s.board(codebase)
	b.mu.Lock()
	b.following = false
	b.mu.Unlock()
	s.files.mu.Lock()
	defer s.files.mu.Unlock()
	kept, err := s.files.list()
	for _, info := range kept {
		switch file := filepath.Join(s.files.dir, info.Name()); {
		case !strings.HasPrefix(info.Name(), ownerOf(codebase)):
		case whole || !strings.HasSuffix(file, patchFile):
			err = errors.Join(err, os.Remove(file))
		default:
			err = errors.Join(err, purgePatch(file, purges))
		}
	}
	return err
}

func purgePatch(file string, purges []*record.Purge) error {
	patch, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var kept []byte
	dropping := false
	for line := range bytes.Lines(patch) {
		if names, ok := bytes.CutPrefix(line, []byte("diff --git")); ok {
			dropping = namesPurged(string(names), purges)
		}
		if !dropping {
			kept = append(kept, line...)
		}
	}
	if len(kept) == len(patch) {
		return nil
	}
	return atomicfile.Write(file, kept, 0o600)
}

var quotedName = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// namesPurged takes " a/OLD b/NEW\n", in which git quotes an unusual name as C would.
func namesPurged(names string, purges []*record.Purge) bool {
	names = quotedName.ReplaceAllStringFunc(names, func(quoted string) string {
		name, _ := strconv.Unquote(quoted) // anything else names no file
		return name
	})
	for _, purge := range purges {
		for _, path := range purge.Paths {
			before, after := " a/"+string(path), " b/"+string(path)
			if strings.HasPrefix(names, before+" b/") || strings.HasPrefix(names, before+"/") || strings.HasSuffix(names, after+"\n") || strings.Contains(names, after+"/") {
				return true
			}
		}
	}
	return false
}
