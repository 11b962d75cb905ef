package workdir

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"strconv"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	stateFile   = metaDir + "/state.json"
	stateFormat = 1
)

// Git's modes.
const (
	modeFile       = 0o100644
	modeExecutable = 0o100755
	modeSymlink    = 0o120000
	modeSubmodule  = 0o160000
)

// state is what a folder remembers. Its JSON is a stored format.
type state struct {
	Format   int    `json:"format"`
	Node     Node   `json:"node"`
	Codebase string `json:"codebase"`
	Agent    string `json:"agent"`
	Intent   string `json:"intent"`
	Session  string `json:"session"`
	// Home is where the folder was when it last used that session.
	Home string `json:"home,omitempty"`
	// Version is what the folder was last brought to, and Commit is its commit.
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
	// Origin is the earlier version that the present edits were begun on, if any.
	// The node looks for conflicts between files with all that has landed since.
	Origin string `json:"origin,omitempty"`
	// Kept holds the ids of such conflicts that Resolve has settled.
	Kept [][]byte `json:"kept,omitempty"`
	// Files holds what each file on disk is, or is an edit of. That is Version's
	// content, except for a file that could not be brought to it.
	Files     byName[tracked]  `json:"files"`
	Conflicts byName[conflict] `json:"conflicts,omitempty"`
	// Updating lists the files being replaced. It outlives a command only if
	// that was interrupted.
	Updating byName[step] `json:"updating,omitempty"`
	// Submitted identifies the edits that the session holds for a submission
	// that has not been seen to land. While the folder has just those, they are not
	// sent again, so the submission and any approval of it stand.
	Submitted string `json:"submitted,omitempty"`
	// Held identifies those edits as the session has them, merged with what had landed.
	Held string `json:"held,omitempty"`
}

func newState(dir string, node Node, opt client.Options, session *client.Session) state {
	return state{
		Format: stateFormat, Node: node, Codebase: opt.Codebase, Agent: opt.Agent, Intent: opt.Intent,
		Session: session.ID, Home: dir, Version: session.Info.CodebaseVersion,
		Files: byName[tracked]{}, Conflicts: byName[conflict]{},
	}
}

// name is a path from the folder's root.
type name string

// byName is a map whose keys are stored as quoted Go strings, since a path need
// not be the valid UTF-8 that JSON holds.
type byName[T any] map[name]T

func (m byName[T]) MarshalJSON() ([]byte, error) {
	quoted := make(map[string]T, len(m))
	for n, value := range m {
		text := strconv.Quote(string(n))
		quoted[text[1:len(text)-1]] = value
	}
	return json.Marshal(quoted)
}

func (m *byName[T]) UnmarshalJSON(text []byte) error {
	var quoted map[string]T
	if err := json.Unmarshal(text, &quoted); err != nil {
		return err
	}
	*m = make(byName[T], len(quoted))
	for key, value := range quoted {
		plain, err := strconv.Unquote(`"` + key + `"`)
		if err != nil {
			return fmt.Errorf("the path %q: %w", key, err)
		}
		(*m)[name(plain)] = value
	}
	return nil
}

// entry is a file as git sees it. The zero value is no file.
type entry struct {
	Mode uint32 `json:"mode,omitempty"`
	Hash string `json:"hash,omitempty"`
}

func entryOf(e *agentmeshv1.TreeEntry) entry {
	return entry{e.GetMode(), hex.EncodeToString(e.GetHash())}
}

func (e entry) exists() bool { return e.Mode != 0 }

func (e entry) rawHash() []byte {
	raw, _ := hex.DecodeString(e.Hash) // a damaged hash is one that the node will not know
	return raw
}

type tracked struct {
	entry
	// Stamp is how the file looked when it was last found unchanged.
	Stamp stamp `json:"stamp,omitzero"`
}

// conflict keeps a folder from landing until it is settled.
type conflict struct {
	Reasons []string     `json:"reasons"`
	Kind    conflictKind `json:"kind"`
	// Edits identifies the folder's edits when a conflict across files was found.
	Edits string `json:"edits,omitempty"`
	// IDs are the node's, for a conflict across files.
	IDs [][]byte `json:"ids,omitempty"`
	// Displaced holds the landed files above or below the path, where it is a file
	// on one side and a folder on the other. Keeping ours deletes them.
	Displaced byName[entry] `json:"displaced,omitempty"`
}

type conflictKind string

const (
	// inText is settled by removing the markers.
	inText conflictKind = "text"
	// acrossFiles is put to the node again after any further edit.
	acrossFiles conflictKind = "across_files"
	// wholeFile has no markers to show it, so only Resolve settles it.
	wholeFile conflictKind = "whole_file"
)

// step is the replacement of one file.
type step struct {
	// Disk is what the file becomes, and Base what it is then an edit of.
	Disk     entry     `json:"disk"`
	Base     entry     `json:"base"`
	Conflict *conflict `json:"conflict,omitempty"`
}

// record notes that a file on disk is now as a step leaves it.
func (s *state) record(n name, done step) {
	switch {
	case !done.Base.exists():
		delete(s.Files, n)
	case s.Files[n].entry != done.Base:
		s.Files[n] = tracked{entry: done.Base}
	}
	if done.Conflict != nil {
		s.Conflicts[n] = *done.Conflict
	}
}

func (f *Folder) load() error {
	text, err := f.root.ReadFile(stateFile)
	if err != nil {
		return errDamaged(f.dir, err)
	}
	var version struct{ Format int }
	if json.Unmarshal(text, &version) == nil && version.Format != stateFormat {
		return fmt.Errorf("the work folder %s has format version %d, and this build reads version %d: upgrade agentmesh", f.dir, version.Format, stateFormat)
	}
	f.state = state{Files: byName[tracked]{}, Conflicts: byName[conflict]{}}
	if err := json.Unmarshal(text, &f.state); err != nil {
		return errDamaged(f.dir, err)
	}
	// An interrupted update got as far as the files that look finished. The others
	// keep their old base, which at worst shows a conflict again.
	for n, interrupted := range f.state.Updating {
		if onDisk, _, err := f.read(n); err == nil && onDisk == interrupted.Disk {
			f.state.record(n, interrupted)
		}
	}
	f.state.Updating = nil
	return nil
}

func errDamaged(dir string, err error) error {
	return fmt.Errorf("%s is damaged: your files are untouched; make a new work folder and copy your edits into it: %w", path.Join(dir, stateFile), err)
}

func (f *Folder) save() error {
	text, err := json.Marshal(f.state)
	if err != nil {
		return err
	}
	meta, err := f.root.OpenRoot(metaDir)
	if err != nil {
		return err
	}
	defer meta.Close()
	if err := atomicfile.WriteIn(meta, path.Base(stateFile), text); err != nil {
		return err
	}
	return f.flush([]name{metaDir})
}
