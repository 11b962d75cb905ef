package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Report says what bringing a folder up to date did.
type Report struct {
	Version string
	// Updated counts the files that were written or removed.
	Updated int
	// Skipped lists the files that were left as they are, with why. A later Sync
	// tries them again.
	Skipped []Note
	// Conflicts lists those that now keep the folder from landing.
	Conflicts []Note
}

// Note is something to know about one path.
type Note struct{ Path, Text string }

// updater brings a folder to what its session holds. It replaces a file only if
// that still is what the session was told.
type updater struct {
	*Folder
	sent   changes
	listed map[name]*agentmeshv1.TreePath
	report Report
	// unsynced holds the files and folders whose changes may not be on the disk yet.
	unsynced map[name]bool
}

func (f *Folder) update(ctx context.Context, s *client.Session, sent changes) (Report, error) {
	status, err := s.Status(ctx)
	if err != nil {
		return Report{}, err
	}
	u := updater{Folder: f, sent: sent, unsynced: map[name]bool{}}
	if u.report.Version, u.listed, err = listTree(ctx, s); err != nil {
		return Report{}, err
	}
	// Each file has its own base, so the new version holds however far this gets.
	u.moveTo(status.BaseCommit)
	f.state.Updating = u.plan()
	if err := f.save(); err != nil {
		return Report{}, err
	}
	err = u.apply(ctx, s)
	err = errors.Join(err, f.flush(slices.Collect(maps.Keys(u.unsynced))))
	unshown := u.unshownConflicts()
	f.state.Updating = nil
	if err == nil {
		err = f.markEdits(ctx)
	}
	u.report.Conflicts = append(f.conflictNotes(), unshown...)
	return u.report, errors.Join(err, f.save())
}

// unshownConflicts lists those in files that were left as they are. They keep the folder from landing all the same.
func (u *updater) unshownConflicts() (notes []Note) {
	for _, skipped := range u.report.Skipped {
		if c := u.state.Updating[name(skipped.Path)].Conflict; c != nil {
			notes = append(notes, Note{skipped.Path, strings.Join(c.Reasons, "; ") + " (`agentmesh sync` shows it)"})
		}
	}
	return notes
}

// moveTo takes on the session's version, and carries over what the folder knows
// of the edits that are left.
func (u *updater) moveTo(commit string) {
	s, left, conflicted := &u.state, editsIn(u.listed), false
	for _, p := range u.listed {
		conflicted = conflicted || p.Conflict != nil
	}
	if s.Origin = cmp.Or(s.Origin, s.Version); len(left) == 0 && !conflicted {
		s.Origin, s.Kept = "", nil
	}
	if len(left) == 0 || conflicted {
		s.Submitted = ""
	} else if s.Submitted != "" {
		s.Submitted, s.Held = left.id(), left.id()
	}
	s.Version, s.Commit = u.report.Version, commit
}

// told is what the session believes to be on disk.
func (u *updater) told(n name) entry {
	if c, edited := u.sent[n]; edited {
		return c.disk
	}
	return u.state.Files[n].entry
}

// plan records the files that are as they should be, and returns the rest.
func (u *updater) plan() map[name]step {
	names := slices.Concat(slices.Collect(maps.Keys(u.listed)), slices.Collect(maps.Keys(u.state.Files)), u.sent.names())
	slices.Sort(names)
	steps := map[name]step{}
	for _, n := range slices.Compact(names) {
		switch next := u.target(n); {
		case n.isMeta():
			u.skip(n, "the name is the work folder's own")
		case next.Disk == u.told(n):
			u.state.record(n, next)
		default:
			steps[n] = next
		}
	}
	return steps
}

func (u *updater) target(n name) step {
	p, ours := u.listed[n], u.told(n)
	next := step{Disk: fileOnly(p.GetCurrent()), Base: fileOnly(p.GetBase())}
	c := p.GetConflict()
	switch {
	case c == nil:
	case c.AcrossFiles:
		next.Conflict = &conflict{Reasons: c.Reasons, Kind: acrossFiles, IDs: c.Ids}
	case c.Markers != nil:
		next.Disk, next.Conflict = entryFor(next.Disk.Mode, c.Markers), &conflict{Reasons: c.Reasons, Kind: inText}
	default:
		// Ours may be the only copy, and theirs has landed, so ours stays on disk.
		if next.Conflict = (&conflict{Reasons: c.Reasons, Kind: wholeFile}); ours.exists() {
			next.Disk, next.Conflict.Displaced = ours, u.displacedBy(n)
		}
	}
	return next
}

func (u *updater) displacedBy(n name) byName[entry] {
	displaced := byName[entry]{}
	for other, p := range u.listed {
		if theirs := fileOnly(p.Base); theirs.exists() && (other.isBelow(n) || n.isBelow(other)) {
			displaced[other] = theirs
		}
	}
	return displaced
}

// fileOnly drops a submodule, which a folder neither holds nor changes.
func fileOnly(e *agentmeshv1.TreeEntry) entry {
	if e.GetMode() == modeSubmodule {
		return entry{}
	}
	return entryOf(e)
}

func (u *updater) skip(n name, why string) {
	u.report.Skipped = append(u.report.Skipped, Note{string(n), why})
}

// apply writes before it removes, where it can, so that an edit which follows a
// rename is on disk at its new path before its old one goes.
func (u *updater) apply(ctx context.Context, s *client.Session) error {
	var removals, early, late []name
	steps := u.state.Updating
	for _, n := range slices.Sorted(maps.Keys(steps)) {
		if !steps[n].Disk.exists() {
			removals = append(removals, n)
		} else if blocked, err := u.isBlocked(n); err != nil {
			return err
		} else if blocked {
			late = append(late, n)
		} else {
			early = append(early, n)
		}
	}
	if err := u.writeAll(ctx, s, early); err != nil {
		return err
	}
	// An edited file may have moved to a path that has not been written.
	holdsEdit := func(n name) bool { return steps[n].Disk != steps[n].Base }
	keepEdited := slices.ContainsFunc(late, holdsEdit) || slices.ContainsFunc(u.report.Skipped, func(note Note) bool { return holdsEdit(name(note.Path)) })
	for _, n := range removals {
		if _, edited := u.sent[n]; edited && keepEdited {
			u.skip(n, "it was renamed, and a file that your edit may belong in could not be written")
		} else if err := u.replace(n, nil); err != nil {
			return err
		}
	}
	return u.writeAll(ctx, s, late)
}

func (u *updater) writeAll(ctx context.Context, s *client.Session, names []name) error {
	var fetched []name
	var entries []entry
	for _, n := range names {
		if markers := u.listed[n].GetConflict().GetMarkers(); markers == nil {
			fetched, entries = append(fetched, n), append(entries, u.state.Updating[n].Disk)
		} else if err := u.replace(n, markers); err != nil {
			return err
		}
	}
	return readBlobs(ctx, s, entries, func(i int, content []byte) error { return u.replace(fetched[i], content) })
}

// isBlocked reports a folder at a path, anything but folders above it, or another
// spelling of one of these.
func (f *Folder) isBlocked(n name) (bool, error) {
	if f.foldsInto(n) != "" {
		return true, nil
	}
	for at := string(n); at != "."; at = path.Dir(at) {
		info, err := f.lstat(name(at), realFolders{})
		if err != nil || info != nil {
			return err == nil && info.IsDir() == (at == string(n)), err
		}
	}
	return false, nil
}

// replace carries out one step, unless that would overwrite what the session was
// not told of.
func (u *updater) replace(n name, content []byte) error {
	next := u.state.Updating[n]
	onDisk, _, err := u.read(n)
	if err != nil {
		return err
	}
	blocked, err := u.isBlocked(n)
	switch {
	case err != nil:
		return err
	case onDisk == next.Disk:
	case onDisk != u.told(n) && u.told(n).exists():
		err = errEditedMeanwhile
	case onDisk != u.told(n):
		u.skip(n, "a new or ignored file of yours has that name: move it")
		return nil
	case !next.Disk.exists():
		err = u.remove(n)
	case blocked && u.foldsInto(n) != "":
		u.skip(n, fmt.Sprintf("%q is in its way, since this file system ignores case: rename one of them", u.foldsInto(n)))
		return nil
	case blocked:
		u.skip(n, "a file, folder or link of yours is in its way: move that")
		return nil
	default:
		err = u.overwrite(n, content)
	}
	if errors.Is(err, errEditedMeanwhile) {
		u.skip(n, err.Error())
		return nil
	}
	if refusesFile(err) {
		u.skip(n, "the file system refuses it: "+err.Error())
		return nil
	}
	if err == nil {
		u.state.record(n, next)
		u.report.Updated++
		for dir := string(n); dir != "."; u.unsynced[name(dir)] = true {
			dir = path.Dir(dir)
		}
	}
	return err
}

var errEditedMeanwhile = errors.New("it was edited while the command ran")

// overwrite replaces a file atomically. One that holds the user's edits is synced
// first; any other waits for flush.
func (u *updater) overwrite(n name, content []byte) error {
	next := u.state.Updating[n]
	_, edited := u.sent[n]
	precious := edited || next.Disk != next.Base
	if err := u.stage(next.Disk.Mode, content, precious); err != nil {
		return err
	}
	// A sync takes long enough for an editor to save.
	if onDisk, _, err := u.read(n); err != nil || onDisk != u.told(n) {
		return cmp.Or(err, errEditedMeanwhile)
	}
	if !precious && next.Disk.Mode != modeSymlink {
		u.unsynced[n] = true
	}
	return u.place(n)
}
