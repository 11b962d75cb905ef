package workdir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	followName = "follow"
	// A follower looks less often once its folder has not changed for a while, and in the end leaves.
	dozeAfter  = 10 * time.Minute
	leaveAfter = 7 * 24 * time.Hour
	// settleTime tells a folder at rest from one in the middle of a checkout or of its deletion.
	settleTime = 200 * time.Millisecond
	// tellPatience bounds how long a command may have to wait for the follower.
	tellPatience = 15 * time.Second
)

// ClaimFollowing returns a locked file for a new Follower to hold, or nil if the folder has one or cannot use one.
// The lock lasts until every copy of the file is closed, so it can go to another process.
func (f *Folder) ClaimFollowing() *os.File {
	if f.first != nil || f.state.Commit == "" {
		return nil
	}
	claim, _ := lockFile(filepath.Join(f.meta, followName), syscall.LOCK_EX|syscall.LOCK_NB)
	return claim
}

// Follower tells a node of a folder's edits and conflicts while no command runs there, so that people and other
// agents see them. It changes none of the folder's files, and runs no program that the folder names.
type Follower struct {
	Client *client.Client
	// Claim is what ClaimFollowing gave, and Session the folder's at that time.
	Claim   *os.File
	Session string
	// Where gives the folder's path now. For a process that is in the folder, os.Getwd follows a move.
	Where func() (string, error)

	settings settingsCopy
	// seen is how the folder looked when it was last read, and told what the node heard then.
	seen, told string
}

var (
	errGone = errors.New("the folder is gone")
	// errDisowned means that only a command can get the folder a session on this node again.
	errDisowned = errors.New("the folder's session has ended, or is on another node")
)

// Run returns once the folder is deleted, closed, or long unused, or ctx ends. It takes about a twentieth of a core at most.
func (w *Follower) Run(ctx context.Context) {
	for changedAt := time.Now(); time.Since(changedAt) < leaveAfter; {
		began, spent := time.Now(), processorTime()
		changed, err := w.look(ctx)
		switch {
		case errors.Is(err, errGone):
			ctx, cancel := context.WithTimeout(ctx, tellPatience)
			defer cancel()
			// If the node does not hear, the session goes idle by itself.
			_, _ = folderService(w.Client.Attach(w.Session)).NoteDeleted(ctx, &agentmeshv1.NoteDeletedRequest{SessionId: w.Session})
			return
		case errors.Is(err, errDisowned):
			return
		case changed:
			changedAt = time.Now()
		}
		// The clock alone would make a follower slowest where most agents keep the machine busy.
		pause := max(time.Second, 20*min(time.Since(began), processorTime()-spent))
		if time.Since(changedAt) > dozeAfter {
			pause *= 5
		}
		if !w.rest(ctx, min(pause, time.Minute)) {
			return
		}
	}
}

// processorTime is this process's so far, with that of the gits that it has run.
func processorTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // fails only for a bad argument
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// rest ends early if the folder goes.
func (w *Follower) rest(ctx context.Context, pause time.Duration) bool {
	for until := time.Now().Add(pause); time.Now().Before(until); {
		if !notify.Sleep(ctx, min(time.Second, time.Until(until))) {
			return false
		}
		if _, err := w.find(); err != nil {
			break
		}
	}
	return true
}

// find knows the folder by its claim, since another may have taken its path.
func (w *Follower) find() (dir string, err error) {
	if dir, err = w.Where(); err != nil {
		return "", errGone
	}
	held, heldErr := w.Claim.Stat()
	there, thereErr := os.Stat(filepath.Join(dir, ".git", metaName, followName))
	if heldErr != nil || thereErr != nil || !os.SameFile(held, there) {
		return "", errGone
	}
	return dir, nil
}

// look tells the node if the folder has changed. What is wrong with a folder is for its next command to say.
func (w *Follower) look(ctx context.Context) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	now, err := w.outline(ctx)
	if err != nil || now == w.seen {
		return false, err
	}
	// A folder that never comes to rest is read all the same.
	for before, tries := "", 0; now != before && tries < 5; tries++ {
		time.Sleep(settleTime)
		before = now
		if now, err = w.outline(ctx); err != nil {
			return false, err
		}
	}
	switch err = w.tell(ctx); {
	case errors.Is(err, ErrBusy), status.Code(err) == codes.Unavailable, status.Code(err) == codes.DeadlineExceeded, status.Code(err) == codes.ResourceExhausted:
		return false, err
	}
	w.seen = now
	return true, err
}

// outline differs whenever the folder's edits may. It costs one git command, and takes no lock.
func (w *Follower) outline(ctx context.Context) (string, error) {
	dir, err := w.find()
	if err != nil {
		return "", err
	}
	git, err := w.settings.standIn(ctx, dir)
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(git.gitDir)
	differing, err := git.names(ctx, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
	var outline strings.Builder
	for _, n := range append(differing, ".git/index", ".git/HEAD", ".git/"+metaName+"/"+stateName) {
		fmt.Fprintln(&outline, n, stampOf(filepath.Join(dir, string(n))))
	}
	return outline.String(), err
}

func (w *Follower) tell(ctx context.Context) error {
	dir, err := w.find()
	if err != nil {
		return err
	}
	f, err := open(dir, filepath.Join(dir, ".git", metaName), forGlance)
	if err != nil {
		return err
	}
	defer f.lock.release()
	ctx, cancel := context.WithTimeout(ctx, tellPatience)
	defer cancel()
	if err := errors.Join(readJSON(filepath.Join(f.meta, stateName), &f.state), f.requireGitAtRest()); err != nil {
		return err
	}
	if w.Session = f.state.Session; f.state.Format != stateFormat || f.state.Updating != nil {
		return nil
	}
	if f.git, err = w.settings.standIn(ctx, dir); err != nil {
		return err
	}
	defer os.RemoveAll(f.git.gitDir)
	f.scratch = f.git.gitDir
	snap, err := f.snapshot(ctx, nil)
	if err != nil {
		return err
	}
	unsettled, err := f.unsettled(ctx, snap)
	holds := func() string { return fmt.Sprint(f.state.Session, snap.base, snap.tree, unsettled) }
	if err != nil || holds() == w.told {
		return err
	}
	s, err := w.session(ctx, f)
	if err == nil {
		_, err = f.share(ctx, s, snap)
	}
	if err == nil {
		w.told = holds()
	}
	return err
}

// session resumes the folder's if that has lapsed. It never opens a new one: the folder may have moved on to another node.
func (w *Follower) session(ctx context.Context, f *Folder) (*client.Session, error) {
	s := w.Client.Attach(f.state.Session)
	_, err := s.Status(ctx)
	if status.Code(err) == codes.FailedPrecondition {
		opt := f.options()
		opt.Resume = s.ID
		if s, err = w.Client.Connect(ctx, opt); err == nil {
			f.state.Session, w.Session = s.ID, s.ID
			err = f.save()
		}
	}
	switch status.Code(err) {
	case codes.NotFound, codes.FailedPrecondition, codes.AlreadyExists, codes.Unauthenticated, codes.PermissionDenied:
		return nil, errDisowned
	}
	return s, err
}
