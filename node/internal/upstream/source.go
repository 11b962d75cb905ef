package upstream

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
)

// A path means something only on one machine, so where a codebase came from is not replicated.
func (s *Service) sourceFile(codebase string) string {
	return filepath.Join(s.config.Dir, "sources", fmt.Sprintf("%x", sha256.Sum256([]byte(codebase))))
}

func (s *Service) rememberSource(request ImportRequest) error {
	file := s.sourceFile(request.Name)
	if isURL(request.Source) {
		return os.RemoveAll(file)
	}
	dir, err := resolveFolder(request.Source)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700)); err != nil {
		return err
	}
	return atomicfile.Write(file, []byte(dir), 0o600)
}

// Source is the folder that this node imported a codebase from, or "".
func (s *Service) Source(codebase string) string {
	dir, _ := os.ReadFile(s.sourceFile(codebase)) // another node may have imported it
	return string(dir)
}
