package state

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// marker finds the objects that a codebase's versions and changesets need.
type marker struct {
	content *content
	live    map[gitobj.Hash]bool
	// Facts from before extractor are needed by nothing.
	extractor uint32
	// landed holds the commits of the versions' history, and cuts those where that ends.
	landed, cuts map[gitobj.Hash]bool
	// metBlob, if set, hears of each blob at the first path where it is found.
	metBlob func(path string, blob gitobj.Hash)
}

// newMarker has caches of its own: a walk through all history would empty the shared ones.
func newMarker(from getter, in space) *marker {
	return &marker{content: &content{from, in, newCaches()}, live: map[gitobj.Hash]bool{}, landed: map[gitobj.Hash]bool{}}
}

// cutsOf gives the commits whose parents are no part of history. Those may be stored all the same, without their files, by a pull that failed.
func cutsOf(shallow ...[][]byte) map[gitobj.Hash]bool {
	cuts := map[gitobj.Hash]bool{}
	for _, commit := range slices.Concat(shallow...) {
		cuts[gitobj.HashFrom(commit)] = true
	}
	return cuts
}

// history marks a commit and its ancestors, down to the cuts and to those that a version has. It adds them to walked.
func (m *marker) history(ctx context.Context, tip gitobj.Hash, cuts, walked map[gitobj.Hash]bool) error {
	for unread := []gitobj.Hash{tip}; len(unread) > 0; {
		commit := unread[len(unread)-1]
		unread = unread[:len(unread)-1]
		if walked[commit] || m.landed[commit] {
			continue
		}
		o, err := m.content.Object(commit)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		tree, parents, err := gitobj.Links(o.Data)
		if err != nil {
			return err
		}
		if err := m.folder("", tree); err != nil {
			return err
		}
		m.live[commit], walked[commit] = true, true
		if !cuts[commit] {
			unread = append(unread, parents...)
		}
	}
	return nil
}

// version marks one whose codebase has the marker's cuts.
func (m *marker) version(ctx context.Context, commit []byte) error {
	return m.history(ctx, gitobj.HashFrom(commit), m.cuts, m.landed)
}

func (m *marker) folder(dir string, h gitobj.Hash) error {
	if m.live[h] {
		return nil
	}
	entries, err := gitobj.NewTree(m.content, h).List("")
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch {
		case m.live[e.Hash]:
		case e.Mode == gitobj.ModeDir:
			if err := m.folder(dir+e.Name+"/", e.Hash); err != nil {
				return err
			}
		case e.HasBlob():
			m.live[e.Hash] = true
			if m.metBlob != nil {
				m.metBlob(dir+e.Name, e.Hash)
			}
		}
	}
	m.live[h] = true
	return nil
}

// changeset marks the latest submission, if it is still needed.
func (m *marker) changeset(ctx context.Context, c *record.Changeset) error {
	if needed, err := m.content.needsTree(c); !needed || err != nil {
		return err
	}
	if c.Pull != nil {
		// The next pull may cut the same commits elsewhere.
		cuts := cutsOf(c.Pull.Shallow)
		maps.Copy(cuts, m.cuts)
		if err := m.history(ctx, gitobj.HashFrom(c.Pull.Commit), cuts, map[gitobj.Hash]bool{}); err != nil {
			return err
		}
	}
	return m.folder("", gitobj.HashFrom(c.Tree))
}

// needsTree is also true of a submission that has landed: a work folder may come back at any time,
// and must then tell what it had sent from what it has written since.
func (c *content) needsTree(changeset *record.Changeset) (bool, error) {
	if changeset == nil || changeset.State != Closed {
		return changeset != nil, nil
	}
	landed, err := load[record.Version](c.stored, c.space.version(changeset.LandedVersion))
	return landed.GetSubmission() == changeset.Submission, err
}

// needs reports whether a marked object is that part, or has it as its facts.
func (m *marker) needs(key partKey) bool {
	const end = 1 + len(gitobj.Hash{})
	live := key[0] != chunkTag && len(key) >= end && m.live[gitobj.HashFrom([]byte(key[1:end]))]
	return live && (key[0] != factsTag || extractorOf(key) >= m.extractor)
}

// unmarked are the parts that no marked object is, and what stands on them.
type unmarked struct {
	dead map[partKey]bool
	// below lists, for any part, those of the dead ones that it is stored on top of: its chunks, or the base of its delta.
	below map[partKey][]partKey
}

func (m *marker) unmarked(ctx context.Context, s *Store) (unmarked, error) {
	u := unmarked{dead: map[partKey]bool{}, below: map[partKey][]partKey{}}
	in := m.content.space
	err := s.eachKey(in.tagged(chunkTag, ""), func(key string) { u.dead[partKey(key[len(in):])] = true })
	for _, tag := range []byte{objectTag, factsTag} {
		err = errors.Join(err, s.scan(in.tagged(tag, ""), "", func(stored string, value []byte) (bool, error) {
			key := partKey(stored[len(in):])
			if !m.needs(key) {
				u.dead[key] = true
			}
			if below := slices.DeleteFunc(partsBelow(value), m.needs); len(below) > 0 {
				u.below[key] = below
			}
			return true, ctx.Err()
		}))
	}
	return u, err
}

// spare takes the parts that pass a test off the dead list, with all that is below those and below any living part.
func (u unmarked) spare(test func(partKey) bool) {
	maps.DeleteFunc(u.dead, func(key partKey, _ bool) bool { return test(key) })
	var spareBelow func(partKey)
	spareBelow = func(key partKey) {
		for _, below := range u.below[key] {
			if u.dead[below] {
				delete(u.dead, below)
				spareBelow(below)
			}
		}
	}
	for key := range u.below {
		if !u.dead[key] {
			spareBelow(key)
		}
	}
}

// inOrder lists the dead parts so that each comes before those below it. However many of them
// are deleted, what is left can then be read.
func (u unmarked) inOrder() (keys []partKey) {
	listed := map[partKey]bool{}
	var list func(partKey)
	list = func(key partKey) {
		if u.dead[key] && !listed[key] {
			listed[key] = true
			for _, below := range u.below[key] {
				list(below)
			}
			keys = append(keys, key)
		}
	}
	for key := range u.dead {
		list(key)
	}
	slices.Reverse(keys)
	return keys
}
