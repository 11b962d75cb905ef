package state

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// freedPerEntry bounds how long one Free holds up other proposals. It also keeps the entry small enough, since a file's name has at most 255 bytes.
const freedPerEntry = 1024

// GuardedLog is a Log that appends an entry only if a condition holds on the very state that it will be applied to.
// consensus.Term.AppendIf is one.
type GuardedLog func(ctx context.Context, entry []byte, condition func() error) ([]byte, error)

// Garbage is what one codebase stores and nothing needs. It is found while landings go on, so each
// deletion first looks at what has been submitted since.
type Garbage struct {
	store    *Store
	codebase string
	epoch    uint64
	marker   *marker
	// version and event are how far the marks have followed the codebase.
	version, event uint64
	chunked        uint64

	parts unmarked
	// records are dead keys of other kinds, without their space, in the order in which to delete them.
	records []string
}

// Spaces lists the names under which anything is stored. An import that was cut short has left one with no codebase.
func (s *Store) Spaces() (names []string, err error) {
	for from := ""; ; {
		keys, err := s.keys("c", from, 1)
		if err != nil || len(keys) == 0 {
			return names, err
		}
		name, _, _ := strings.Cut(keys[0][1:], "\x00")
		names, from = append(names, name), "c"+name+"\x01"
	}
}

// FindGarbage reads all of a codebase's history.
func (s *Store) FindGarbage(ctx context.Context, codebase string, now time.Time) (*Garbage, error) {
	in := spaceOf(codebase)
	g := &Garbage{store: s, codebase: codebase, epoch: s.epoch(codebase), marker: newMarker(fromDisk{s}, in), chunked: s.chunked.Load()}
	head, err := load[record.Codebase](s, codebasePrefix+codebase)
	if err != nil {
		return nil, err
	}
	g.event, g.marker.extractor = head.GetLastEvent(), head.GetExtractor()
	if err := g.follow(ctx); err != nil {
		return nil, err
	}
	closed := map[string]*record.Changeset{}
	err = eachRecord(s, in.tagged(changesetTag, ""), func(_ string, c *record.Changeset) error {
		if c.State == Closed {
			closed[c.Id] = &record.Changeset{State: Closed, LandedVersion: c.LandedVersion}
		}
		return g.marker.changeset(ctx, c)
	})
	if err != nil {
		return nil, err
	}
	err = eachRecord(s, in.tagged(mandateTag, ""), func(_ string, m *record.Mandate) error { return g.markShown(m) })
	if err != nil {
		return nil, err
	}
	if g.parts, err = g.marker.unmarked(ctx, s); err != nil {
		return nil, err
	}
	g.parts.spare(g.marker.needs)
	return g, g.findRecords(in, closed, now)
}

// follow marks the versions and submissions that have come since it last did.
func (g *Garbage) follow(ctx context.Context) error {
	head, err := load[record.Codebase](g.store, codebasePrefix+g.codebase)
	if err != nil || head == nil {
		return err
	}
	g.marker.cuts = cutsOf(head.Shallow)
	// Oldest first, since each object is stored on top of the one before.
	for ; g.version < head.Version; g.version++ {
		version, err := load[record.Version](g.marker.content.stored, g.marker.content.space.version(g.version+1))
		if err != nil {
			return err
		}
		if err := g.marker.version(ctx, version.GetCommit()); err != nil {
			return err
		}
	}
	if head.LastEvent-g.event > keptEvents/2 {
		return errors.New("submissions come faster than they can be followed")
	}
	events, err := g.store.Events(g.codebase, g.event, 0)
	for _, event := range events {
		g.event = event.Sequence
		if event.Type == EventSubmitted && err == nil {
			var changeset *record.Changeset
			changeset, err = g.store.Changeset(g.codebase, event.ChangesetId)
			err = errors.Join(err, g.marker.changeset(ctx, changeset))
		}
		if event.Type == EventEscalated && err == nil {
			var mandate *record.Mandate
			mandate, err = g.store.Mandate(g.codebase, event.ChangesetId)
			err = errors.Join(err, g.markShown(mandate))
		}
	}
	return err
}

// markShown keeps the files that a mandate's escalations show, which may be in no submission.
func (g *Garbage) markShown(mandate *record.Mandate) error {
	for _, id := range mandate.GetEscalations() {
		e, err := g.store.Escalation(g.codebase, id)
		if err != nil {
			return err
		}
		for _, edit := range e.Shown {
			if after := EntryFrom(edit.After); after.HasBlob() {
				g.marker.live[after.Hash] = true
			}
		}
	}
	return nil
}

// forgettable keeps a changeset that has ever landed. Its record is what stops a session on another node from landing that work again.
func forgettable(c *record.Changeset) bool { return c.GetState() == Closed && c.LandedVersion == 0 }

func (g *Garbage) findRecords(in space, closed map[string]*record.Changeset, now time.Time) error {
	add := func(key string) { g.records = append(g.records, key[len(in):]) }
	sinceLanding := map[string][]string{}
	err := eachRecord(g.store, in.tagged(eventTag, ""), func(key string, e *record.Event) error {
		switch {
		case closed[e.ChangesetId] == nil:
		case e.Type == EventMerged:
			delete(sinceLanding, e.ChangesetId)
		case e.Type == EventSubmitted || e.Type == EventVerified || e.Type == EventReviewed:
			sinceLanding[e.ChangesetId] = append(sinceLanding[e.ChangesetId], key)
		}
		return nil
	})
	for _, keys := range sinceLanding {
		for _, key := range keys {
			add(key)
		}
	}
	err = errors.Join(err, eachRecord(g.store, in.tagged(verdictTag, ""), func(key string, v *record.Verdict) error {
		if v.Expires <= now.UnixMilli() {
			add(key)
		}
		return nil
	}), g.store.scan(in.tagged(ownerTag, ""), "", func(key string, id []byte) (bool, error) {
		if forgettable(closed[string(id)]) {
			add(key)
		}
		return true, nil
	}))
	for id, c := range closed {
		if forgettable(c) {
			add(in.changeset(id))
		}
	}
	return err
}

// Keys names all that is dead.
func (g *Garbage) Keys() map[string]bool {
	keys := map[string]bool{}
	for key := range g.parts.dead {
		keys[string(key)] = true
	}
	for _, key := range g.records {
		keys[key] = true
	}
	return keys
}

// Only spares what is not among an earlier search's Keys. That gives uploads time to finish, and watchers time to read.
func (g *Garbage) Only(earlier map[string]bool) {
	g.parts.spare(func(key partKey) bool { return !earlier[string(key)] })
	g.records = slices.DeleteFunc(g.records, func(key string) bool { return !earlier[key] })
}

var errRevived = errors.New("some of it is needed again")

// Free deletes the garbage, and returns how many keys that was. It must run on the leader, and alone.
func (g *Garbage) Free(ctx context.Context, log GuardedLog) (freed int, err error) {
	for parts := g.parts.inOrder(); len(parts) > 0; {
		batch := parts[:min(len(parts), freedPerEntry)]
		switch err := g.freeParts(ctx, log, batch); {
		case errors.Is(err, errRevived):
			g.parts.spare(g.revived)
			parts = slices.DeleteFunc(parts, func(key partKey) bool { return !g.parts.dead[key] })
		case err != nil:
			return freed, err
		default:
			parts, freed = parts[len(batch):], freed+len(batch)
		}
	}
	for batch := range slices.Chunk(g.records, freedPerEntry) {
		if err := g.propose(ctx, log, freeOf(batch), func() error { return nil }); err != nil {
			return freed, err
		}
		freed += len(batch)
	}
	return freed, nil
}

// revived counts every chunk once a large value has been stored since the search, as that may be made of them.
func (g *Garbage) revived(key partKey) bool {
	return g.marker.needs(key) || key[0] == chunkTag && g.store.chunked.Load() != g.chunked
}

func (g *Garbage) freeParts(ctx context.Context, log GuardedLog, keys []partKey) error {
	stillDead := func() error {
		if err := g.follow(ctx); err != nil || !slices.ContainsFunc(keys, g.revived) {
			return err
		}
		return errRevived
	}
	// This leaves little to do while other proposals wait.
	if err := stillDead(); err != nil {
		return err
	}
	free := &record.Free{}
	for _, key := range keys {
		free.Parts = append(free.Parts, []byte(key))
	}
	return g.propose(ctx, log, free, stillDead)
}

func (g *Garbage) propose(ctx context.Context, log GuardedLog, free *record.Free, condition func() error) error {
	guarded := Log(func(ctx context.Context, entry []byte) ([]byte, error) {
		return log(ctx, entry, func() error {
			if err := g.store.CheckEntry(entry); err != nil {
				return err
			}
			return condition()
		})
	})
	err := guarded.Do(ctx, &record.Command{Codebase: g.codebase, Epoch: g.epoch, Action: &record.Command_Free{Free: free}})
	if err == nil && endsEpoch(free) {
		g.epoch++
	}
	return err
}

// endsEpoch is true for changesets too, so that a late copy of a first Submit cannot bring one back.
func endsEpoch(free *record.Free) bool { return len(free.Parts)+len(free.Changesets) > 0 }

func freeOf(records []string) *record.Free {
	free := &record.Free{}
	for _, key := range records {
		switch rest := key[1:]; key[0] {
		case eventTag:
			free.Events = append(free.Events, unordered(rest))
		case verdictTag:
			free.Verdicts = append(free.Verdicts, []byte(rest))
		case ownerTag:
			free.Owners = append(free.Owners, []byte(rest))
		case changesetTag:
			free.Changesets = append(free.Changesets, rest)
		}
	}
	return free
}
