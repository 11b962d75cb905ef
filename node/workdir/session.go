package workdir

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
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
	// After a restore from a backup, what was resumed is an older submission.
	if f.state.Submitted != "" {
		if held, err := heldEdits(ctx, session); err != nil || held.id() != f.state.Held {
			f.state.Submitted = ""
		}
	}
	return session, f.save()
}

func (f *Folder) options() client.Options {
	return client.Options{Codebase: f.state.Codebase, Agent: f.state.Agent, Intent: f.state.Intent}
}

func (f *Folder) newSession(ctx context.Context, c *client.Client) (*client.Session, error) {
	opt := f.options()
	// Starting from the folder's commit proves that this is still its codebase.
	opt.Base = f.state.Commit
	session, err := c.Connect(ctx, opt)
	if err != nil {
		return nil, err
	}
	f.state.Session, f.state.Submitted, f.state.Home = session.ID, "", f.dir
	return session, f.save()
}

// isCopy reports that the folder which this one was copied from still has its session.
// In one session, each would take the other's edits for what has landed.
func (f *Folder) isCopy() bool {
	original := filepath.Join(f.state.Home, stateFile)
	theirs, theirsErr := os.Stat(original)
	ours, oursErr := f.root.Stat(stateFile)
	if f.state.Home != "" && theirsErr == nil && oursErr == nil && !os.SameFile(theirs, ours) {
		var other struct{ Session string }
		if text, err := os.ReadFile(original); err != nil || json.Unmarshal(text, &other) != nil || other.Session == f.state.Session {
			return true
		}
	}
	f.state.Home = f.dir
	return false
}

// requireHeld forgets the submission unless the session still has its edits. With none,
// something has landed, but in a folder that came back from a backup that may be later work.
func (f *Folder) requireHeld(ctx context.Context, s *client.Session) error {
	held, err := heldEdits(ctx, s)
	if err == nil && held.id() != f.state.Held {
		f.state.Submitted = ""
	}
	return err
}

func heldEdits(ctx context.Context, s *client.Session) (changes, error) {
	_, listed, err := listTree(ctx, s)
	return editsIn(listed), err
}

// editsIn lists, without content, the files in which a session differs from its version.
func editsIn(listed map[name]*agentmeshv1.TreePath) changes {
	edits := changes{}
	for n, p := range listed {
		if base, current := fileOnly(p.Base), fileOnly(p.Current); base != current {
			edits[n] = change{base: base, disk: current}
		}
	}
	return edits
}
