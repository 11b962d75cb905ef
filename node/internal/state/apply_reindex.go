package state

import (
	"bytes"
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A reindex under way is stored as a second record.Codebase: the counts and the digest that a later extractor's
// facts give for the first files of one version. It grows by bounded entries, so no landing waits for a whole tree.

func (s space) reindex() string { return s.tagged(reindexTag, "") }

// reindexOf returns the reindex to an extractor that can go on, or nil. It cannot if its version was rewritten.
func reindexOf(from getter, keys space, extractor uint32) (*record.Codebase, error) {
	totals, err := load[record.Codebase](from, keys.reindex())
	if err != nil || totals.GetExtractor() != extractor {
		return nil, err
	}
	version, err := load[record.Version](from, keys.version(totals.GetVersion()))
	if err != nil || version == nil || !bytes.Equal(version.Tree, totals.GetTree()) {
		return nil, err
	}
	return totals, nil
}

// reindexing returns the codebase, or nil if it has the extractor already, and its reindex if one is under way.
func (a *applier) reindexing(extractor uint32) (codebase, totals *record.Codebase, err error) {
	if agreed := a.store.steps[a.clusterVersion].extractor; extractor > agreed {
		return nil, nil, refuse(record.Refusal_REFUSAL_VERSION, "cluster version %d has extractor %d, not %d", a.clusterVersion, agreed, extractor)
	}
	if codebase, err = a.codebase(); err != nil || codebase.Extractor >= extractor {
		return nil, nil, err
	}
	totals, err = reindexOf(a, a.space, extractor)
	return codebase, totals, err
}

func (a *applier) countFacts(c *record.CountFacts) error {
	codebase, totals, err := a.reindexing(c.GetExtractor())
	if codebase == nil || err != nil {
		return err
	}
	version, err := load[record.Version](a, a.space.version(c.GetVersion()))
	if err != nil {
		return err
	}
	if totals == nil {
		totals = &record.Codebase{Extractor: c.GetExtractor(), Version: c.GetVersion(), Tree: c.GetTree()}
	}
	if version == nil || !bytes.Equal(version.Tree, c.GetTree()) || totals.Version != c.GetVersion() || totals.Files != c.GetCounted() {
		return refuse(record.Refusal_REFUSAL_STALE, "the reindex has moved on since these files were read")
	}
	files, err := filesAfter(a.content().tree(totals.Tree), totals.Files, int(c.GetFiles()))
	if err != nil {
		return err
	}
	if err := a.countChanges(totals, files); err != nil {
		return err
	}
	return a.put(a.space.reindex(), totals)
}

func (a *applier) switchExtractor(c *record.SwitchExtractor) error {
	codebase, totals, err := a.reindexing(c.GetExtractor())
	if codebase == nil || err != nil {
		return err
	}
	if totals == nil {
		return refuse(record.Refusal_REFUSAL_STALE, "no reindex is under way")
	}
	landed, err := a.content().tree(totals.Tree).Diff(a.content().tree(codebase.Tree))
	if err != nil {
		return err
	}
	if err := a.countChanges(totals, landed); err != nil {
		return err
	}
	if totals.Files != codebase.Files {
		return refuse(record.Refusal_REFUSAL_STALE, "the reindex has not counted every file")
	}
	codebase.Extractor, codebase.GraphDigest = totals.Extractor, totals.GraphDigest
	codebase.Symbols, codebase.Languages = totals.Symbols, totals.Languages
	a.remove(a.space.reindex())
	// An upload that began before the reindex has only the earlier facts.
	return errors.Join(a.putCodebase(codebase), a.nextEpoch())
}

// filesAfter lists, as additions, up to limit files of a tree that follow the first so many.
func filesAfter(tree gitobj.Tree, first uint64, limit int) ([]gitobj.Change, error) {
	var files []gitobj.Change
	enough := errors.New("enough")
	err := tree.Walk("", func(path string, e gitobj.Entry) error {
		switch {
		case first > 0:
			first--
		case len(files) == limit:
			return enough
		default:
			files = append(files, gitobj.Change{Path: path, After: e})
		}
		return nil
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return files, err
}
