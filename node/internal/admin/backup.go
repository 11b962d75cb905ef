package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// A backup is a snapshot of the state, which carries the cluster version and ends with a checksum.

// Backup writes the whole replicated state while landings go on. It reports whether the leader confirmed
// that nothing acknowledged before the call is missing. Without a quorum, the backup is what this node has.
func (c *Cluster) Backup(ctx context.Context, to io.Writer) (current bool, err error) {
	if err := c.refuseGuest("back up the cluster"); err != nil {
		return false, err
	}
	// Wait out an election, so that the next leader can confirm the backup.
	for try := 0; try < 20 && !current && (try == 0 || notify.Sleep(ctx, 5*pollEvery)); try++ {
		current = c.node.CatchUp(ctx) == nil
	}
	view, release, err := c.store.Snapshot()
	if err != nil {
		return false, err
	}
	defer release()
	_, err = view.WriteTo(to)
	return current, err
}

// CheckBackup reads a backup to its end.
func CheckBackup(file string) error {
	backup, err := os.Open(file)
	if err != nil {
		return err
	}
	defer backup.Close()
	// ReadSnapshot keeps to a reader this large, and so leaves in it whatever follows the snapshot.
	in := bufio.NewReaderSize(backup, 1<<20)
	err = state.ReadSnapshot(in, func(_, _ []byte) error { return nil })
	if _, beyond := in.ReadByte(); err == nil && !errors.Is(beyond, io.EOF) {
		err = errors.New("it goes on after its checksum")
	}
	if err != nil {
		return fault.New(fault.Invalid, "%s is not a sound backup: %v", file, err)
	}
	return nil
}

// RestoringSuffix marks the folder that Restore works in.
const RestoringSuffix = ".restoring"

// Restore builds the state folder of the data folder dir from a backup. It appears whole or not at all.
// A node that starts on it founds a new cluster.
func Restore(file, dir, stateDir string, logger *slog.Logger) error {
	backup, err := os.Open(file)
	if err != nil {
		return err
	}
	defer backup.Close()
	restoring := stateDir + RestoringSuffix
	if err := os.RemoveAll(restoring); err != nil {
		return err
	}
	defer os.RemoveAll(restoring)
	store, err := state.Open(restoring, logger)
	if err != nil {
		return err
	}
	if err := errors.Join(store.Restore(backup), store.Close()); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if err := os.Rename(restoring, stateDir); err != nil {
		return err
	}
	// With a membership the node refuses to join a cluster, whose log would not fit this state.
	return membership{Founding: true}.save(dir)
}
