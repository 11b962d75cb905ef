package workdir

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
)

// Session returns the folder's session, resuming or replacing one that is gone.
func (f *Folder) Session(ctx context.Context, c *client.Client) (*client.Session, error) {
	if f.isCopy() {
		return f.newSession(ctx, c)
	}
	session := c.Attach(f.state.Session)
	_, err := session.Status(ctx)
	code := status.Code(err)
	if code != codes.NotFound && code != codes.FailedPrecondition && code != codes.Unauthenticated {
		return session, err
	}
	opt := f.options()
	opt.Resume = f.state.Session
	session, err = c.Connect(ctx, opt)
	switch refusal := status.Code(err); {
	case err == nil:
	case code == codes.Unauthenticated:
		// Only its own identity may go on with a folder whose token has ended.
		return nil, fmt.Errorf("the folder's token has expired or was revoked: set AGENTMESH_TOKEN to a new one for the same identity: %w", err)
	case refusal == codes.PermissionDenied:
		return nil, fmt.Errorf("the folder's session has lapsed: set AGENTMESH_TOKEN to a token of the identity that made the folder: %w", err)
	case refusal == codes.NotFound || refusal == codes.FailedPrecondition || refusal == codes.AlreadyExists:
		return f.newSession(ctx, c)
	default:
		return nil, err
	}
	f.state.Session = session.ID
	return session, f.save()
}

// ActAs gives the folder to the agent whose token c has, from a file in the node's data folder.
// It does nothing if the folder is that agent's already.
func (f *Folder) ActAs(ctx context.Context, c *client.Client, token client.TokenFile) error {
	if f.state.Token == token {
		return nil
	}
	earlier, copied := c.Attach(f.state.Session), f.isCopy()
	// Only the session says who the folder is, so a folder that is interrupted here tries again.
	if _, err := f.newSession(ctx, c); err != nil {
		return err
	}
	if !copied {
		_ = earlier.Close(ctx) // if this fails, it lapses by itself
	}
	f.state.Token = token
	return f.save()
}

func (f *Folder) options() client.Options {
	return client.Options{Codebase: f.state.Codebase, Agent: f.state.Agent, Intent: f.state.Intent}
}

func (f *Folder) newSession(ctx context.Context, c *client.Client) (*client.Session, error) {
	opt := f.options()
	// Starting from the folder's commit proves that this is still its codebase.
	opt.Base = f.state.Commit
	// A copy's edits are its own, whatever becomes of the original's.
	if f.isCopy() {
		f.state.Sent = nil
	}
	session, err := c.Connect(ctx, opt)
	if code := status.Code(err); code == codes.InvalidArgument || code == codes.NotFound {
		return nil, fmt.Errorf("the node no longer has this folder's history, as after a restore or the codebase's removal. "+
			"Your files are untouched: make a new work folder, and copy your edits into it: %w", err)
	}
	if err != nil {
		return nil, err
	}
	f.state.Session, f.state.Home = session.ID, f.git.dir
	return session, f.save()
}

// isCopy reports that the folder which this one was copied from still has its session.
// In one session, each would take the other's edits for what has landed.
func (f *Folder) isCopy() bool {
	ours := filepath.Join(f.meta, stateName)
	if _, meta, err := locate(f.state.Home); f.state.Home != "" && err == nil {
		theirs := filepath.Join(meta, stateName)
		var other struct{ Session string }
		if !isSameFile(ours, theirs) && (readJSON(theirs, &other) != nil || other.Session == f.state.Session) {
			return true
		}
	}
	f.state.Home = f.git.dir
	return false
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
