package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A purge is one entry, whatever the size of the history, and each node rewrites its own copy. So no reader
// sees half of it, no submission can slip in between, and a node that was away does the same when it returns.

// EventPurged is the type of the event for a purge, and AuditPurged the action of its audit entry.
const (
	EventPurged = "history.purged"
	AuditPurged = "purged"
)

// maxCopies is how many other paths with the same content a purge names.
const maxCopies = 20

func (a *applier) purge(c *record.Purge) error {
	erasures, err := a.erasures()
	if err != nil || slices.ContainsFunc(erasures.Purges, func(p *record.Purge) bool { return p.Id == c.GetId() }) {
		return err
	}
	codebase, err := a.codebase()
	if err != nil {
		return err
	}
	c.FirstVersion, c.Copies = 0, nil
	if c.Whole {
		err = a.removeCodebase(c)
	} else {
		err = a.purgePaths(codebase, c, erasures.Purges)
	}
	if err != nil {
		return err
	}
	count, err := number(a, purgesKey)
	a.set(purgesKey, []byte(ordered(count+1)))
	// A merge that was made before this must be made again.
	return errors.Join(err, a.reviseAuthority(), a.nextEpoch(c))
}

func (a *applier) removeCodebase(c *record.Purge) error {
	a.remove(codebasePrefix + a.command.Codebase)
	// No lease is left to end an attempt's token.
	err := eachRecord(a.store, a.space.tagged(attemptTag, ""), func(_ string, attempt *record.Attempt) error {
		if attempt.Outcome == record.Outcome_OUTCOME_UNSPECIFIED {
			a.remove(tokenPrefix + string(attempt.TokenHash))
		}
		return nil
	})
	if err = errors.Join(err, a.store.eachKey(string(a.space), a.remove)); err != nil {
		return err
	}
	return a.auditIn(clusterAudit, &record.AuditEntry{Action: AuditPurged, Identity: c.Identity, Detail: "the whole codebase " + a.command.Codebase})
}

// purger is one purge of paths.
type purger struct {
	*applier
	*record.Purge
	history *rewriter
	marker  *marker
	// found holds the paths that the codebase has had.
	found map[string]bool
}

func (a *applier) purgePaths(codebase *record.Codebase, c *record.Purge, earlier []*record.Purge) error {
	p := purger{applier: a, Purge: c, marker: newMarker(a, a.space), found: map[string]bool{}}
	p.history = newRewriter(a, p.marker.content, c, p.found)
	p.history.cuts = cutsOf(codebase.Shallow)
	oldHead := codebase.Tree
	changesets, err := p.rewriteRecords(codebase)
	if err != nil {
		return err
	}
	if err := p.requireFound(earlier); err != nil {
		return err
	}
	if err := p.recount(codebase, oldHead); err != nil {
		return err
	}
	if err := p.sweep(codebase, changesets); err != nil {
		return err
	}
	detail := "removed from all history: " + quoted(c.Paths)
	if c.FirstVersion != 0 {
		detail += fmt.Sprintf(". Versions from %s on have new commits", VersionName(c.FirstVersion))
	}
	return errors.Join(
		a.appendEvent(codebase, nil, &record.Event{Type: EventPurged, Details: detail}),
		a.putCodebase(codebase),
		a.audit(&record.AuditEntry{Action: AuditPurged, Identity: c.Identity, Detail: detail}))
}

func quoted(paths [][]byte) string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = fmt.Sprintf("%q", path)
	}
	return strings.Join(names, ", ")
}

// requireFound keeps a mistyped path from passing for a secret that is gone.
func (p *purger) requireFound(earlier []*record.Purge) error {
	unknown := slices.DeleteFunc(slices.Clone(p.Paths), func(path []byte) bool {
		return p.found[string(path)] || slices.ContainsFunc(earlier, func(e *record.Purge) bool { return Covers(e, string(path)) })
	})
	if len(unknown) == 0 && len(p.Paths) > 0 {
		return nil
	}
	return refuse(record.Refusal_REFUSAL_NOT_FOUND, "no version or submission of %s has had %s, so nothing was purged. Give each path from the codebase's root, "+
		"with no wildcards. A file that was never submitted goes with `agentmesh gc`, once its session is closed", p.command.Codebase, quoted(unknown))
}

// recount takes the purged files out of the counts and the digest.
func (p *purger) recount(codebase *record.Codebase, oldHead []byte) error {
	stored := p.marker.content
	changes, err := stored.tree(oldHead).Diff(stored.tree(codebase.Tree))
	t := tally{codebase: codebase, content: stored}
	t.digest.SetBytes(codebase.GraphDigest)
	for _, c := range changes {
		err = errors.Join(err, t.count(c.Path, c.Before, -1))
	}
	codebase.GraphDigest = t.sum()
	return err
}

// sweep deletes every part that the new history does not need, and so also earlier submissions of the same files.
func (p *purger) sweep(codebase *record.Codebase, changesets []*record.Changeset) error {
	ctx, removed := context.Background(), p.history.blobs
	delete(removed, gitobj.BlobHash(nil))
	p.marker.metBlob = func(path string, blob gitobj.Hash) {
		if removed[blob] && len(p.Copies) < maxCopies {
			p.Copies = append(p.Copies, []byte(path))
		}
	}
	// The head comes first, so that a copy is named by the path that it has now.
	p.marker.cuts = cutsOf(codebase.Shallow)
	if err := p.marker.version(ctx, codebase.Commit); err != nil {
		return err
	}
	for _, c := range changesets {
		if err := p.marker.changeset(ctx, c); err != nil {
			return err
		}
	}
	parts, err := p.marker.unmarked(ctx, p.store)
	if err != nil {
		return err
	}
	if err := p.standAlone(parts); err != nil {
		return err
	}
	parts.spare(p.marker.needs)
	for key := range parts.dead {
		p.remove(p.space.part(key))
	}
	for blob := range removed {
		if !p.marker.live[blob] {
			p.set(p.space.purged(blob), []byte{1})
		}
	}
	return nil
}

// standAlone stores whole what is needed and is a delta against something that is not.
func (p *purger) standAlone(parts unmarked) error {
	for _, key := range slices.Sorted(maps.Keys(parts.below)) {
		if parts.dead[key] || parts.below[key][0][0] == chunkTag {
			continue
		}
		content, err := p.marker.content.parts().read(key, 0)
		if err != nil {
			return err
		}
		delete(parts.below, key)
		for _, part := range pack(key, content.Object, uncompressed) {
			p.set(p.space.part(partKey(part.Key)), part.Data)
			delete(parts.dead, partKey(part.Key))
		}
	}
	return nil
}
