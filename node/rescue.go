package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/rpc"
	"github.com/agentmesh/agentmesh/node/internal/scrub"
	"github.com/agentmesh/agentmesh/node/internal/state"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

var (
	// ErrRemoved is what Failed delivers, and Start returns, once the node is out of its cluster.
	ErrRemoved = admin.ErrRemoved
	// ErrInUse means that another process holds the data folder.
	ErrInUse = errors.New("is in use")
)

// CheckBackup reads a backup to its end, and says what is wrong with it.
func CheckBackup(file string) error { return admin.CheckBackup(file) }

// Restore fills an empty data folder from a backup. Start then runs it as a new
// cluster of one. If the backup is unsound, nothing is changed.
func Restore(root, file string) error {
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// These are what a new disk, or an interrupted restore, has in it.
	harmless := []string{"lost+found", ConfigFile, "config.yml", formatFile, lockFile, stateDir + admin.RestoringSuffix}
	for _, entry := range entries {
		if !slices.Contains(harmless, entry.Name()) {
			return fmt.Errorf("%s is not empty, and a restore never replaces anything: name an empty folder with --data", root)
		}
	}
	if err := CheckBackup(file); err != nil {
		return err
	}
	backup, err := os.Stat(file)
	if err != nil {
		return err
	}
	dir, err := openDataDir(root)
	if err != nil {
		return err
	}
	defer dir.Close()
	// The state and Raft's first snapshot each take about as much as the backup.
	if err := (disk.Floor{Dir: dir.root, Bytes: DefaultMinFreeMiB << 20}).Check(2 * backup.Size()); err != nil {
		return err
	}
	return admin.Restore(file, dir.root, dir.path(stateDir), slog.New(slog.DiscardHandler))
}

// Recover makes a stopped member a cluster of one, after a majority of the voters
// is gone for good. What the others acknowledged without this member is lost.
func Recover(root string) error {
	return withStoppedNode(root, func(dir *dataDir, store *state.Store) error {
		return admin.Recover(dir.root, dir.path(raftDir), store)
	})
}

// Check reads back the stores of a stopped node. For a running one, it returns
// ErrInUse: use the client's Check.
func Check(ctx context.Context, root string) (reply *agentmeshv1.CheckResponse, err error) {
	err = withStoppedNode(root, func(dir *dataDir, store *state.Store) error {
		founding, err := admin.IsFounding(dir.root)
		if err != nil {
			return err
		}
		pass, err := scrub.Stopped(ctx, store,
			func(pace badgerdb.Pace) error {
				return consensus.VerifyStopped(dir.path(raftDir), store, founding, pace)
			},
			func(pace badgerdb.Pace) error { return disk.VerifyStopped(dir.path(localDir), pace) })
		reply = rpc.CheckOf(pass)
		reply.NotCompared = "the node is not running"
		return err
	})
	return reply, err
}

func withStoppedNode(root string, work func(*dataDir, *state.Store) error) error {
	if _, err := os.Stat(filepath.Join(root, stateDir)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no node's state: name the data folder with --data", root)
	}
	dir, err := openDataDir(root)
	if err != nil {
		return err
	}
	defer dir.Close()
	store, err := state.Open(dir.path(stateDir), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(work(dir, store), store.Close())
}
