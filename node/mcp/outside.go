package mcp

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/workdir"
)

// outside is the agent's folder, where that is no work folder.
type outside struct {
	// noted closes once the files have been noted, which must not hold up the client's handshake.
	noted chan struct{}
	mu    sync.Mutex
	// disk is nil if the folder cannot be watched.
	disk *workdir.Outside
}

func watchOutside(ctx context.Context, cfg Config) *outside {
	o := &outside{noted: make(chan struct{})}
	go func() {
		defer close(o.noted)
		o.disk = workdir.WatchOutside(ctx, cfg.Dir, cfg.DataDir)
	}()
	return o
}

// requireNoEdits stops a landing that would lack what the agent has edited on disk, unless it knows that. o may be nil.
func (o *outside) requireNoEdits(ctx context.Context, s *session, known bool) error {
	if o == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.disk == nil {
		return nil
	}
	edited, accept := o.disk.Edited(ctx)
	const mostCompared = 200
	if !known && len(edited) <= mostCompared {
		edited = slices.DeleteFunc(edited, func(path string) bool { return s.holds(ctx, path, filepath.Join(o.disk.Dir, path)) })
	}
	if known || len(edited) == 0 {
		accept()
		return nil
	}
	var r report
	r.add("Nothing has landed. These files have changed on disk in %s, which is not a work folder, so they would not land:", o.disk.Dir)
	list(&r, edited, 30, func(path string) string { return "  " + path })
	r.add("Next: make those edits with mesh_edit or dk_file_write, and call again. If they are not meant to land, pass without_disk_edits.")
	_, refusal := r.refusal()
	return refusal
}

// holds reports whether the session has a file as it is on disk, or lacks it as the disk does.
func (s *session) holds(ctx context.Context, path, file string) bool {
	held, err := s.Code().Lines(ctx, path, 0, 0)
	if err != nil {
		_, missing := os.Lstat(file)
		return missing != nil && status.Code(err) == codes.NotFound
	}
	content, err := os.ReadFile(file)
	return err == nil && bytes.Equal(content, held.Content)
}
