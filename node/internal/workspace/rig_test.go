package workspace_test

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a workspace with a codebase and a store in memory.
type rig struct {
	*workspace.Workspace
	versions []gitobj.Tree   // from version 1
	own      map[uint64]bool // the versions that are the agent's own
	// header, drafts and blobs are what the updates have stored.
	header []byte
	drafts map[string][]byte
	blobs  map[gitobj.Hash][]byte
}

func newRig(files map[string]string) *rig {
	r := &rig{versions: []gitobj.Tree{gitobj.MemoryTree(files)}, drafts: map[string][]byte{}, blobs: map[gitobj.Hash][]byte{}}
	r.header = must(json.Marshal(workspace.Header{Origin: 1, Base: 1}))
	r.restart()
	return r
}

// restart makes the workspace again from what was stored.
func (r *rig) restart() {
	drafts, sizes := map[string]workspace.Draft{}, map[gitobj.Hash]int{}
	for path, stored := range r.drafts {
		drafts[path] = decode[workspace.Draft](stored)
	}
	for hash, content := range r.blobs {
		sizes[hash] = len(content)
	}
	r.Workspace = workspace.Load(source{r}, decode[workspace.Header](r.header), drafts, sizes)
}

func decode[T any](stored []byte) T {
	var value T
	err := json.Unmarshal(stored, &value)
	return must(value, err)
}

type source struct{ r *rig }

func (s source) Version(number uint64) (gitobj.Tree, error) { return s.r.versions[number-1], nil }
func (s source) Blob(hash gitobj.Hash) ([]byte, error)      { return s.r.blobs[hash], nil }
func (source) MergeRules(gitobj.Tree) rebase.Rules          { return rebase.Rules{} }

func (s source) LastChange(upTo uint64, path string) (*workspace.Landed, error) {
	for ; upTo > 1; upTo-- {
		if before, after := must(s.r.versions[upTo-2].File(path)), must(s.r.versions[upTo-1].File(path)); before != after {
			return &workspace.Landed{Version: upTo, Before: before, After: after, Own: s.r.own[upTo]}, nil
		}
	}
	return nil, nil
}

func (source) Normalize(_ gitobj.Files, _ string, content []byte, _ gitobj.Entry) ([]byte, error) {
	return content, nil
}

func (source) LastAuthor(_, _ uint64, _, _ string) (*workspace.Author, error) {
	return &workspace.Author{Agent: "other"}, nil
}

func (r *rig) commit(e *workspace.Edit) error {
	u, err := e.Finish()
	if err != nil {
		return err
	}
	r.header = must(json.Marshal(u.Header))
	for path, d := range u.Drafts {
		if d.Empty() {
			delete(r.drafts, path)
		} else {
			r.drafts[path] = must(json.Marshal(d))
		}
	}
	maps.Copy(r.blobs, u.Added)
	for _, hash := range u.Dropped {
		delete(r.blobs, hash)
	}
	r.Apply(u)
	return nil
}

func (r *rig) edit(change func(*workspace.Edit) error) error {
	e := must(r.Begin())
	if err := change(e); err != nil {
		return err
	}
	return r.commit(e)
}

func (r *rig) write(writes ...workspace.Write) error {
	return r.edit(func(e *workspace.Edit) error {
		for _, w := range writes {
			if _, err := e.Write(w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *rig) trees() (base, view gitobj.Tree) {
	base, view, err := r.Trees()
	return must(base, err), view
}

func (r *rig) head() workspace.Head {
	return r.HeadAt(uint64(len(r.versions)), r.versions[len(r.versions)-1])
}

// detach returns the head made equal to a tree, with content of its own.
func (r *rig) detach(tree gitobj.Tree) gitobj.Tree {
	head := r.versions[len(r.versions)-1]
	var puts []gitobj.Put
	for _, c := range must(head.Diff(tree)) {
		puts = append(puts, gitobj.Put{Path: c.Path, Entry: c.After, Content: must(rebase.Load(tree, c.After)).Content})
	}
	return must(head.With(puts))
}

// land is another agent's change of one file.
func (r *rig) land(path, content string) {
	head := r.versions[len(r.versions)-1]
	r.versions = append(r.versions, must(head.With([]gitobj.Put{gitobj.PutFile(path, gitobj.ModeFile, []byte(content))})))
}

// sync moves to the head, unless conflicts are open.
func (r *rig) sync() error {
	if r.HasConflicts() {
		return nil
	}
	base, view := r.trees()
	h := r.head()
	plan := rebase.Plan{Result: must(rebase.Trees(base, view, h.Tree, h.Rules))}
	return r.edit(func(e *workspace.Edit) error {
		_, err := e.Follow(h, plan)
		return err
	})
}

// outward is all that an agent can learn of the workspace.
func (r *rig) outward() string {
	_, view := r.trees()
	text := fmt.Sprintln("on", r.Base, "modified", r.Modified(), "has conflicts:", r.HasConflicts())
	err := view.Walk("", func(path string, _ gitobj.Entry) error {
		text += fmt.Sprintf("%s: %q %v\n", path, must(view.Read(path)), r.Draft(path).Symbols)
		return nil
	})
	text += fmt.Sprintln(must(r.EditedPaths()), err)
	for _, c := range must(r.Conflicts()) {
		text += fmt.Sprintf("%s: ours %q, theirs %q\n", c.ID(), c.Ours.Body, c.Theirs.Body)
	}
	return text
}
