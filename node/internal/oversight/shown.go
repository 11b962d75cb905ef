package oversight

import (
	"context"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// An escalation records what each of its files changes from and to, and that never changes.
// So its id names the content that a person decides on.

const (
	// maxStoredPatch is how much of the patch the record itself holds.
	maxStoredPatch = 32 << 10
	// maxStoredToShow bounds the files that are replicated so that a longer patch can be shown.
	maxStoredToShow = 8 << 20
)

// changesOf picks an attempt's change to each of some spelled paths. That is empty where it has none.
func (a Attempt) changesOf(paths []string) []gitobj.Change {
	bySpelling := make(map[string]gitobj.Change, len(a.Changes))
	for _, c := range a.Changes {
		bySpelling[policy.Spell(c.Path)] = c
	}
	changes := make([]gitobj.Change, len(paths))
	for i, path := range paths {
		changes[i] = bySpelling[path]
		changes[i].Path = path
	}
	return changes
}

func shownOf(changes []gitobj.Change) []*record.Edit {
	shown := make([]*record.Edit, len(changes))
	for i, c := range changes {
		shown[i] = &record.Edit{Before: state.EntryRecord(c.Before), After: state.EntryRecord(c.After)}
	}
	return shown
}

// shownChanges has spelled paths. It is nil for an escalation of the first release.
func shownChanges(e *record.Escalation) (changes []gitobj.Change) {
	if len(e.Shown) != len(e.Paths) {
		return nil
	}
	for i, edit := range e.Shown {
		changes = append(changes, gitobj.Change{Path: e.Paths[i], Before: state.EntryFrom(edit.Before), After: state.EntryFrom(edit.After)})
	}
	return changes
}

// asShown lists those of an escalation's paths that the attempt changes just as it showed.
func (a Attempt) asShown(e *record.Escalation) (paths []string) {
	if len(e.Paths) == 0 {
		return nil
	}
	changes, shown := a.changesOf(e.Paths), shownChanges(e)
	if shown == nil {
		// The first release kept only the patch. That names the content if it is whole.
		now := render(a.Content, changes, maxStoredPatch)
		if len(now.Unshown) == 0 && now.Text == e.Patch && !strings.Contains(e.Patch, "\uFFFD") {
			return e.Paths
		}
		return nil
	}
	for i, c := range changes {
		if sameChange(a.Content, shown[i], c) {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// sameChange allows that others have changed the file since it was shown, away from the lines that were shown.
// In doubt it says no, and a person is asked again.
func sameChange(content gitobj.Tree, shown, now gitobj.Change) bool {
	if now.Before == shown.Before {
		return now.After == shown.After
	}
	if now.Before.Mode != shown.Before.Mode || now.After.Mode != shown.After.Mode {
		return false
	}
	var texts [3][]byte
	for i, entry := range []gitobj.Entry{now.Before, now.After, shown.Before} {
		if !entry.Mode.IsRegular() {
			return false
		}
		var err error
		if texts[i], err = content.Blob(entry.Hash); err != nil || !showable(texts[i]) {
			return false
		}
	}
	then, apart := replay(texts[0], texts[1], texts[2])
	return apart && gitobj.BlobHash(then) == shown.After.Hash
}

// storeToShow replicates the files of a patch that is too long for its record. It returns how many bytes were new.
func (o Overseer) storeToShow(ctx context.Context, a Attempt, changes []gitobj.Change) (uint64, error) {
	upload := o.Store.NewUpload(o.Log, a.Codebase)
	for _, c := range changes {
		if !c.After.HasBlob() || upload.Bytes() > maxStoredToShow {
			continue
		}
		text, err := a.Content.Blob(c.After.Hash)
		if err == nil && showable(text) {
			err = upload.AddObject(ctx, c.After.Hash, gitobj.Object{Type: gitobj.BlobObject, Data: text})
		}
		if err != nil {
			return 0, err
		}
	}
	return upload.Bytes(), upload.Flush(ctx)
}

// Show gives an escalation's whole patch, up to a size in bytes.
func (o Overseer) Show(codebase string, e *record.Escalation, limit int) Patch {
	changes := shownChanges(e)
	if !strings.HasSuffix(e.Patch, cutMark) {
		// The record has all that can be shown, also of files that are not stored.
		return Patch{Text: e.Patch, Unshown: slices.DeleteFunc(slices.Clone(e.Paths), notLeftOutOf(e.Patch))}
	}
	whole := render(o.Store.EmptyTree(codebase), changes, limit)
	if len(whole.Text) < len(e.Patch) && (changes == nil || whole.incomplete) {
		// Its files have been freed since, or were never stored.
		return Patch{Text: e.Patch, Unshown: e.Paths}
	}
	return whole
}

// notLeftOutOf tests for the paths of which a patch does not say that it leaves them out.
func notLeftOutOf(patch string) func(string) bool {
	leftOut := map[string]bool{}
	for line := range strings.Lines(patch) {
		if end := strings.LastIndex(line, notShown); end >= 0 {
			leftOut[line[:end]] = true
		}
	}
	return func(path string) bool { return !leftOut[path] }
}
