package workdir

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentmesh/agentmesh/node/client"
)

// DiscardedRef names what Discard threw away last. Its reflog has the earlier ones.
const DiscardedRef = "refs/agentmesh/discarded"

// Discard throws the folder's edits and local commits away, withdraws what it has in the queue, and brings it
// to the head. Ignored files and those that are left out stay. It returns the edits that are gone.
func (f *Folder) Discard(ctx context.Context, c *client.Client) (Edits, Report, error) {
	s, err := f.begin(ctx, c)
	if err != nil {
		return nil, Report{}, err
	}
	snap, err := f.snapshot(ctx, s)
	if err != nil {
		return nil, Report{}, err
	}
	if err := f.keepDiscarded(ctx, snap); err != nil {
		return nil, Report{}, err
	}
	if _, err := s.Withdraw(ctx); err != nil {
		return nil, Report{}, err
	}
	// A new session is the one way to take a submission back.
	if len(f.state.Sent) > 0 {
		if err := s.Close(ctx); err != nil {
			return nil, Report{}, err
		}
		if s, err = f.newSession(ctx, c); err != nil {
			return nil, Report{}, err
		}
	}
	f.state.Sent, f.state.Markers = nil, nil
	if _, err := f.sendAndSync(ctx, s, &snapshot{base: f.state.Commit}); err != nil {
		return nil, Report{}, err
	}
	at, err := f.readStanding(ctx, s, plain)
	if err == nil {
		_, err = f.catchUp(ctx, s, at.commit)
	}
	if err != nil {
		return nil, Report{}, err
	}
	report, err := f.apply(ctx, snap, at)
	if err == nil {
		f.state.Message, f.state.Folded, f.state.FoldedCommits = "", nil, nil
		err = f.save()
	}
	if errors.Is(err, errEditedMeanwhile) {
		err = errors.New("a file changed meanwhile, so nothing was thrown away: run the command again")
	}
	return describe(snap), report, err
}

func (f *Folder) keepDiscarded(ctx context.Context, snap *snapshot) error {
	if len(snap.edits) == 0 {
		return nil
	}
	commit, err := f.git.run(ctx, "commit-tree", "--no-gpg-sign", "-p", snap.head, "-m", "Discarded edits", snap.tree)
	if err == nil {
		_, err = f.git.run(ctx, "update-ref", "--create-reflog", DiscardedRef, commit)
	}
	return err
}

// End closes the folder's session, and leaves a plain git checkout. Unless told to discard them, it refuses while there are edits.
func (f *Folder) End(ctx context.Context, c *client.Client, discard bool) error {
	s, err := f.begin(ctx, c)
	if err != nil {
		return err
	}
	if !discard {
		snap, err := f.snapshot(ctx, s)
		if err != nil {
			return err
		}
		if edits := describe(snap); len(edits) > 0 {
			return &Refused{fmt.Sprintf("the folder has edits that have not landed, such as to %q: run `agentmesh land`, or close it with --discard", edits[0].Path)}
		}
	}
	if _, err := s.Withdraw(ctx); err != nil {
		return err
	}
	if err := s.Close(ctx); err != nil {
		return err
	}
	return os.RemoveAll(f.meta)
}
