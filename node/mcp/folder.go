package mcp

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// folder is the work folder that a bridge serves. The disk holds the work. Before each tool, and now and then,
// the session is told what is there, so that tools which read answer about the same files as the agent's editor.
type folder struct {
	*bridge
	dir string

	mu      sync.Mutex
	current *session
	status  workdir.Status
	// intent is the one that the agent has given since it last landed.
	intent string
	// told holds the overlaps that the agent has heard of.
	told map[string]bool
}

// with opens the folder for one use, as the bridge's agent.
func (f *folder) with(ctx context.Context, open func(string) (*workdir.Folder, error), use func(*workdir.Folder) error) error {
	opened, err := open(f.dir)
	if errors.Is(err, workdir.ErrBusy) {
		return fmt.Errorf("%w. If that is your own mesh_land, call it again", err)
	} else if err != nil {
		return err
	}
	if f.Token != "" {
		err = opened.ActAs(ctx, f.Client, f.Token)
	}
	if err == nil {
		err = use(opened)
	}
	return errors.Join(err, opened.Close())
}

// share tells the session what is on disk.
func (f *folder) share(ctx context.Context) error {
	// Commands in the folder wait for this.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return f.with(ctx, workdir.Glance, func(opened *workdir.Folder) error {
		status, err := opened.Look(ctx, f.Client)
		if err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.status = status
		return status.Untold
	})
}

// keepSharing lets other agents hear of edits while this one calls no tool. It takes a twentieth of the time at most.
func (f *folder) keepSharing(ctx context.Context) {
	for pause := 2 * time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		start := time.Now()
		_ = f.share(ctx) // the next tool says what is wrong
		pause = max(2*time.Second, 20*time.Since(start))
	}
}

// session returns the folder's, which knows what is on disk unless a landing has the folder.
func (f *folder) session(ctx context.Context) (*session, error) {
	if err := f.share(ctx); err != nil && !errors.Is(err, workdir.ErrBusy) {
		return nil, err
	}
	place, err := workdir.Locate(f.dir)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A landing gives its result in the session that it began in.
	if s := f.current; s == nil || s.ID != place.Session && !s.isLanding() {
		if s != nil {
			f.forget(s.ID)
		}
		f.current = f.keep(f.Client.Attach(place.Session), place.Codebase, f.status.Changeset)
	}
	return f.current, nil
}

// setIntent returns the one before.
func (f *folder) setIntent(intent string) (earlier string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, f.intent = f.intent, intent
	return earlier
}

func (f *folder) lastStatus() workdir.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// news returns the overlaps that neither a result nor an earlier one has told of. f may be nil.
func (f *folder) news(result string) string {
	if f == nil {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var fresh []string
	for _, overlap := range f.status.Overlaps {
		if !f.told[overlap.Message] && !strings.Contains(result, overlap.Message) {
			fresh = append(fresh, overlap.Message)
		}
		f.told[overlap.Message] = true
	}
	var r report
	list(&r, fresh, 5, func(message string) string { return "\nWarning: " + clip(inToolWords(message), 400) })
	return r.String()
}

// relative takes a path as the agent's own tools do too. f may be nil.
func (f *folder) relative(path string) string {
	if f == nil {
		return path
	}
	return strings.TrimPrefix(path, f.dir+"/")
}

func (f *folder) connect(ctx context.Context, in connectInput) (string, error) {
	s, err := f.session(ctx)
	switch {
	case err != nil:
		return "", err
	case in.Repo != "" && !strings.HasSuffix("/"+s.codebase, "/"+in.Repo):
		return "", fmt.Errorf("these tools serve the work folder %s, which holds %s: leave out repo", f.dir, s.codebase)
	case in.Resume != "" && in.Resume != s.ID:
		return "", fmt.Errorf("these tools serve the work folder %s, which holds its work itself: leave out resume_session_id", f.dir)
	}
	f.setIntent(in.Intent)
	return fmt.Sprintf("session_id: %s\nchangeset_id: %s\n%sNext: edit the files with any tool, then mesh_land.", s.ID, s.changeset, f.describe()), nil
}

func (f *folder) describe() string {
	status := f.lastStatus()
	var r report
	r.add("The work folder %s holds %s at %s, for %q. Files that would land: %d.", f.dir, status.Codebase, status.Version, status.Intent, len(status.Edits))
	if status.Obstacle != "" {
		r.add("Before it can: %s.", status.Obstacle)
	}
	listEdits(&r, status.Edits)
	listLeftOut(&r, status.LeftOut)
	listConflicts(&r, status.Conflicts)
	r.addHeld(status.Held)
	if status.Landed != nil {
		r.add("An earlier call has landed as %s: mesh_sync brings the folder there.", status.Landed.Version)
	}
	return r.String()
}

// edit returns a line more if the file will not land.
func (f *folder) edit(ctx context.Context, edit *agentmeshv1.FileEdit) (reply *agentmeshv1.EditResponse, note string, err error) {
	err = f.with(ctx, workdir.Glance, func(opened *workdir.Folder) error {
		reply, err = opened.Edit(ctx, f.Client, edit)
		return err
	})
	if err != nil || f.share(ctx) != nil || edit.Delete {
		return reply, "", err
	}
	isIt := func(n workdir.Note) bool { return n.Path == filepath.Clean(string(edit.Path)) }
	if !slices.ContainsFunc(f.lastStatus().Edits, isIt) && !(workdir.Place{Dir: f.dir}).Tracks(ctx, filepath.Join(f.dir, string(edit.Path))) {
		note = "It is on disk, but it is ignored or left out, and lands only after `git add --force`.\n"
	}
	return reply, note, nil
}
