// Package gitpush lands the commits that a git client has pushed. Their net change
// goes through a session, so it meets the same merge, policy and gates as any other.
package gitpush

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Lander lands pushes. It is safe for concurrent use.
type Lander struct {
	Sessions *session.Manager
	Logger   *slog.Logger

	// busy holds, for each session that a push is using, a channel that is closed when it is done.
	busy sync.Map
}

// Push is one client's request.
type Push struct {
	// Token is the secret that By holds.
	Token string
	By    auth.Principal
	// Objects holds the history of Tip.
	Objects *upstream.Quarantine
	Tip     gitobj.Hash
	// Waiting is called once the push needs only the queue, and again each time that its place there changes.
	Waiting func(place string)
}

// Land returns what to tell of a push that has landed, now or earlier. Any other outcome is an error.
// If ctx ends first, the change is taken out of the queue.
func (l *Lander) Land(ctx context.Context, push Push) (string, error) {
	// Each further round follows another push of these commits, which changes what is left to land.
	for {
		change, err := push.Objects.NetChange(ctx, push.Tip)
		switch {
		case err != nil:
			return "", err
		case !change.Clean():
			return "", errConflicts(conflictsOf(change.Plan))
		case len(change.Changes) == 0:
			return describeNothing(change), nil
		}
		change.Commits = ownWork(change.Commits)
		report, err := l.landAlone(ctx, push, change)
		if fault.CodeOf(err) != landing.AlreadyPushed {
			return report, err
		}
		if err := push.Objects.Refresh(ctx); err != nil {
			return "", err
		}
	}
}

// sessionID is the same for each push of one piece of work, so that a later push finds the grants of an earlier one.
// The first commit's author, time and subject survive a rebase. The token makes the id a secret.
func sessionID(push Push, first upstream.Commit) string {
	mac := hmac.New(sha256.New, []byte(push.Token))
	fmt.Fprintf(mac, "git push %q", []string{push.Objects.Codebase(), first.Name, first.Email, first.Time, subjectOf(first)})
	return uuid.NewSHA1(uuid.NameSpaceOID, mac.Sum(nil)).String()
}

// landAlone keeps two pushes from using one session at once.
func (l *Lander) landAlone(ctx context.Context, push Push, change upstream.NetChange) (string, error) {
	id, done := sessionID(push, change.Commits[0]), make(chan struct{})
	if other, busy := l.busy.LoadOrStore(id, done); busy {
		push.Waiting("behind another push of this work")
		select {
		case <-other.(chan struct{}):
			return "", fault.Coded(fault.Exists, landing.AlreadyPushed, "another push of this work has ended")
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	defer close(done)
	defer l.busy.Delete(id)
	return l.land(ctx, id, push, change)
}

func (l *Lander) land(ctx context.Context, id string, push Push, change upstream.NetChange) (string, error) {
	folder, err := folderOf(change)
	if err != nil {
		return "", err
	}
	by, first := push.By, change.Commits[0]
	err = l.Sessions.Reopen(id, session.Connection{
		Caller:   session.Caller{Identity: by.Identity, TokenHash: by.TokenHash, Operator: by.Role == auth.Operator, Expires: by.Expires},
		Codebase: push.Objects.Codebase(),
		Agent:    by.Identity,
		Intent:   cmp.Or(fmt.Sprintf("%.500s", strings.ToValidUTF8(subjectOf(first), "?")), "git push"),
	})
	if err != nil {
		return "", err
	}
	defer l.close(ctx, id)
	if err := l.Sessions.Replace(ctx, id, folder); err != nil {
		return "", err
	}
	request := session.MergeRequest{Message: messageOf(change.Commits), AuthorName: first.Name, AuthorEmail: first.Email, Pushed: change.Pushed}
	request.Combined = change.Combined
	count := len(change.Pushed.Commits)
	push.Waiting(fmt.Sprintf("%s on %s", plural(count, "commit"), state.VersionName(change.Version)))
	stopFollowing := l.follow(ctx, id, push.Waiting)
	landed, err := l.Sessions.Land(ctx, id, session.LandRequest{MergeRequest: request})
	stopFollowing()
	if stopped, is := errors.AsType[*oversight.Stopped](err); is {
		return "", fmt.Errorf("%w\n%s", err, adviceAfterStop(stopped.Held))
	}
	if err != nil {
		return "", err
	}
	return describe(landed, count)
}

// follow tells the session's place in the queue. Nothing is told after stop has returned.
func (l *Lander) follow(ctx context.Context, id string, tell func(string)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		l.Sessions.FollowPlace(ctx, id, func(place schedule.Place) { tell(fmt.Sprintf("%s: %s", place.Stage, place.Reason)) })
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// close also runs for a client that has gone.
func (l *Lander) close(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := l.Sessions.CloseUnlessEscalated(ctx, id); err != nil {
		l.Logger.Warn("the session of a git push stays until it lapses", "error", err)
	}
}

func folderOf(change upstream.NetChange) (session.Folder, error) {
	folder := session.Folder{Version: state.VersionName(change.Version)}
	if count := len(change.Changes); count > workspace.MaxModifiedFiles {
		return folder, fault.New(fault.Limit, "these commits change %d files, and a landing may change %d: push them in parts", count, workspace.MaxModifiedFiles)
	}
	for _, c := range change.Changes {
		write := workspace.Write{Path: c.Path, Mode: c.After.Mode, Delete: !c.After.Exists()}
		if c.After.Exists() {
			var err error
			write.Content, err = change.Tree.Blob(c.After.Hash)
			if err != nil {
				return folder, err
			}
		}
		folder.Writes = append(folder.Writes, workspace.BasedWrite{Write: write, Base: c.Before})
	}
	return folder, nil
}
