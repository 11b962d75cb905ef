package checkout

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Slot is the folders that one run at a time uses for one codebase.
type Slot struct {
	host       *Host
	store      *store
	tree, deps *folder.Folder
	goRun      string // holds what one run adds to the Go cache, and its test programs
	git        *gitIndex
	holds      *layer // what was last copied in
}

// Dir is the folder below root that holds a codebase's slots and all that they share.
func Dir(root, codebase string) string { return filepath.Join(root, toolchain.Digest(codebase)) }

// NewSlot returns the codebase's slot of that number, below dir.
func (h *Host) NewSlot(dir, codebase string, number int) *Slot {
	dir = Dir(dir, codebase)
	shared, _ := h.stores.LoadOrStore(dir, &store{dir: dir, held: map[*Slot]*layer{}})
	own := filepath.Join(dir, fmt.Sprintf("slot-%d", number))
	return &Slot{
		host: h, store: shared.(*store), git: &gitIndex{dir: filepath.Join(own, "git")},
		tree: folder.New(filepath.Join(own, "tree")), deps: folder.New(filepath.Join(own, "deps")), goRun: filepath.Join(own, "go-run"),
	}
}

// Abandon is for each slot of a codebase whose folder is about to be deleted.
func (s *Slot) Abandon() { s.host.stores.Delete(s.store.dir) }

// Clear removes what commands have written in the slot. No command may be running in it.
func (s *Slot) Clear() error {
	return errors.Join(s.tree.Scrub(), s.deps.Scrub(), folder.RemoveAll(s.goRun))
}

// checkOut makes the slot hold a tree and what was installed for it, and nothing that an earlier run has left.
func (s *Slot) checkOut(tree *toolchain.Tree, installed *layer) error {
	if installed != s.holds && len(installed.deps) > 0 {
		s.tree.Forget() // a source file that is older than the layer's build output would pass for built
	}
	s.holds = installed
	files := tree.Files
	if len(installed.tree)+len(installed.Programs) > 0 {
		files = maps.Clone(files)
		for name, file := range installed.tree {
			if !collides(tree, name) {
				files[name] = file
			}
		}
		for _, name := range installed.Programs {
			if file := files[name]; file.Mode == 0o644 {
				files[name] = folder.File{Mode: 0o755, Blob: file.Blob}
			}
		}
	}
	written, err := s.tree.Sync(files, tree.Blob)
	if err != nil {
		return err
	}
	if _, err := s.deps.Sync(installed.deps, nil); err != nil {
		return err
	}
	if err := os.MkdirAll(s.store.cache(), 0o755); err != nil {
		return err
	}
	return s.git.show(s.tree.Dir, tree, written, s.host.box.Path(s.git.mount()))
}

// collides reports whether the tree has something of its own where an installed file would go.
func collides(tree *toolchain.Tree, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if tree.Has(dir) && !tree.Files[dir].Mode.IsDir() {
			return true
		}
	}
	return tree.Has(name) || tree.HasFolder(name)
}

func writeFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range files {
		full := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(full), 0o755), os.WriteFile(full, []byte(text), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
