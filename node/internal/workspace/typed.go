package workspace

import (
	"bytes"
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// Content is typed unless git has made it. It gets its line ends here, before any merge compares it with what is stored.

// Files returns the workspace without its edits, and as the edit has left it so far.
func (e *Edit) Files() (base, edited gitobj.Files) { return e.base, editedFiles{e} }

// FromGit is that of a path's draft, as the edit has left it so far.
func (e *Edit) FromGit(path string) bool { return e.draft(path).FromGit }

type editedFiles struct{ e *Edit }

func (f editedFiles) Above(path, name string) (map[string]gitobj.Hash, error) {
	found, err := f.e.base.Above(path, name)
	if err != nil {
		return nil, err
	}
	for end := range len(path) {
		if end > 0 && path[end-1] != '/' {
			continue
		}
		at := path[:end] + name
		switch edited := f.e.draft(at).Edited; {
		case edited == nil:
		case edited.Mode.IsRegular():
			found[at] = edited.Hash
		default:
			delete(found, at)
		}
	}
	return found, nil
}

func (f editedFiles) Blob(hash gitobj.Hash) ([]byte, error) {
	file, err := f.e.load(gitobj.Entry{Mode: gitobj.ModeFile, Hash: hash})
	return file.Content, err
}

// typed gives content the line ends that git would store at a path, and notes that git has not made it.
func (e *Edit) typed(path string, content []byte) ([]byte, error) {
	e.update(path, func(d *Draft) { d.FromGit = false })
	stored, err := e.base.File(path)
	if err != nil {
		return nil, err
	}
	return e.w.source.Normalize(editedFiles{e}, path, content, stored)
}

// writeTyped is writeContent for typed content.
func (e *Edit) writeTyped(path string, mode gitobj.Mode, content []byte) error {
	content, err := e.typed(path, content)
	if err != nil {
		return err
	}
	return e.writeContent(path, mode, content)
}

// Normalize gives a typed file the line ends that another tree's rules ask for, and reports whether that changed it.
func (e *Edit) Normalize(rules gitobj.Files, path string) (bool, error) {
	return e.normalize(rules, path, path)
}

// normalize takes the path at which the file has landed, if it has.
func (e *Edit) normalize(rules gitobj.Files, path, landedAt string) (bool, error) {
	stored, storedErr := e.base.File(landedAt)
	seen, current, err := e.seenAndCurrent(path)
	if err := errors.Join(storedErr, err); err != nil || !current.Mode.IsRegular() {
		return false, err
	}
	content, err := e.w.source.Normalize(rules, path, current.Content, stored)
	if err != nil || bytes.Equal(content, current.Content) {
		return false, err
	}
	if seen.Mode.IsRegular() {
		// Otherwise the agent's next write would be merged with the change of every line.
		remembered, err := e.w.source.Normalize(rules, path, seen.Content, stored)
		if err != nil {
			return false, err
		}
		e.setSeen(path, rebase.NewFile(seen.Mode, remembered))
	}
	return true, e.put(path, rebase.NewFile(current.Mode, content))
}
