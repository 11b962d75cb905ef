package consensus

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/consensus/internal/logstore"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/notify"
)

const (
	// damagedDir holds what was set aside. For as long as it exists, the node has lost its log.
	damagedDir = "damaged"
	// unmendedFile makes the next start take the state from the leader.
	unmendedFile = "UNMENDED"

	never = 100_000 * time.Hour
)

// ErrLostLog is why a node takes no part in elections: with entries missing that it had acknowledged,
// its vote could elect a leader that lacks them too.
var ErrLostLog = errors.New("this node's Raft log was damaged, so it neither votes nor leads until it has caught up with a leader")

// openStorage opens the log and the snapshots, and brings the machine up to the newest snapshot.
// A damaged machine is built anew from them. If they are damaged, the node starts again without them.
func (n *Node) openStorage() error {
	if err := os.MkdirAll(n.config.Dir, 0o700); err != nil {
		return err
	}
	n.applier = newApplier(n.ctx, n.config.Machine, n.fail)
	n.applier.mend = func() bool { return n.machineDamage() != nil && n.mendOrGiveUp() }
	n.applier.awaitRoom = n.awaitRoom
	n.lostLog.Store(n.has(damagedDir))
	err := n.openLog()
	if err == nil {
		err = n.checkStorage()
	}
	if errors.Is(err, badgerdb.ErrDamaged) {
		err = n.setAside(err)
	}
	if n.lostLog.Load() && n.config.Alone {
		n.config.Bootstrap = true
	}
	return err
}

func (n *Node) has(name string) bool {
	_, err := os.Stat(filepath.Join(n.config.Dir, name))
	return err == nil
}

func (n *Node) openLog() (err error) {
	n.store, err = logstore.Open(filepath.Join(n.config.Dir, "log"), logstore.Hooks{Stored: n.applier.wake, Failed: n.fail, AwaitRoom: n.awaitRoom})
	if err != nil {
		return err
	}
	n.applier.store = n.store
	return n.openSnapshots()
}

func (n *Node) checkStorage() error {
	if n.has(unmendedFile) && !n.config.Alone {
		return fmt.Errorf("%s %w, as the node found before it stopped", n.config.Dir, badgerdb.ErrDamaged)
	}
	if err := n.checkLog(); err != nil {
		return err
	}
	if n.machineDamage() != nil {
		if err := n.mendMachine(); err != nil {
			return err
		}
		n.applier.resume()
	}
	return n.restoreNewest()
}

// checkLog finds a log that was cut, deleted or replaced together with its own record of its length.
func (n *Node) checkLog() error {
	newest, err := n.newestSnapshot()
	if err != nil {
		return err
	}
	last, _ := n.store.LastIndex()
	// Raft reads these as it starts, and panics if it cannot.
	if err := n.readEntries(newest.Index+1, last, func([]*raft.Log) error { return nil }); err != nil {
		return err
	}
	applied, end := n.config.Machine.AppliedIndex(), max(last, newest.Index)
	if applied <= end || n.lostLog.Load() || end == 0 && n.config.Bootstrap {
		return nil
	}
	// A snapshot can hold entries beyond its index.
	if newest.ID != "" {
		var header snapshotHeader
		err := n.readSnapshot(newest.ID, func(from io.ReadCloser) (err error) {
			header, err = readSnapshotHeader(from)
			return err
		})
		if err != nil || applied <= header.Applied {
			return err
		}
	}
	return fmt.Errorf("the Raft log in %s %w: it ends at entry %d, and the state has entry %d", n.config.Dir, badgerdb.ErrDamaged, end, applied)
}

// readEntries passes on the entries from first to last, in batches.
func (n *Node) readEntries(first, last uint64, visit func([]*raft.Log) error) error {
	const batchSize = 64
	var batch []*raft.Log
	for index := first; index <= last; index++ {
		entry := &raft.Log{}
		err := n.store.GetLog(index, entry)
		if errors.Is(err, raft.ErrLogNotFound) {
			err = fmt.Errorf("the Raft log in %s %w: it lacks entry %d", n.config.Dir, badgerdb.ErrDamaged, index)
		}
		if err != nil {
			return err
		}
		if batch = append(batch, entry); len(batch) == batchSize || index == last {
			if err := visit(batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}

// setAside goes on with an empty log, and with an empty machine if that is damaged too.
func (n *Node) setAside(cause error) error {
	machineDamage := n.machineDamage()
	if n.config.Alone && machineDamage == nil && n.config.Machine.AppliedIndex() == 0 && !n.config.Bootstrap {
		machineDamage = errors.New("the state is empty")
	}
	if n.config.Alone && machineDamage != nil {
		return fmt.Errorf("%w, and it cannot be built anew: %w. No other member has a copy, so `agentmesh restore` a backup into an empty data folder. "+
			"If the state only ends early, `agentmesh recover` goes on without what is lost", machineDamage, cause)
	}
	n.log.Error("the Raft log is damaged, and is set aside", "damage", cause)
	if n.store != nil {
		_ = n.store.Close() // it is damaged
		n.store = nil
	}
	aside := filepath.Join(n.config.Dir, damagedDir, fmt.Sprint(time.Now().UnixNano()))
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return err
	}
	// The folder must outlast a power cut before anything moves, or the node would vote with an empty log.
	if err := syncDir(n.config.Dir); err != nil {
		return err
	}
	n.lostLog.Store(true)
	// A log without its snapshot still shows as damaged, if this is interrupted.
	for _, name := range []string{"snapshots", "log"} {
		if err := os.Rename(filepath.Join(n.config.Dir, name), filepath.Join(aside, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if machineDamage != nil || n.has(unmendedFile) && !n.config.Alone {
		if err := n.config.Machine.(Mendable).SetAside(aside); err != nil {
			return err
		}
		n.applier.resume()
	}
	if err := os.RemoveAll(filepath.Join(n.config.Dir, unmendedFile)); err != nil {
		return err
	}
	return n.openLog()
}

func syncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// regainLog gives a node that has lost its log its part in elections back, once it has caught up.
func (n *Node) regainLog() {
	var goal position
	warnAt := time.Now().Add(quorumPatience)
	for n.lostLog.Load() && notify.Sleep(n.ctx, retryPause) {
		if term := n.raft.CurrentTerm(); goal.term != term || goal.index == 0 {
			goal = n.leadersEnd(term)
		}
		if ends := n.logEnds(); goal.index > 0 && (!ends.entry.before(goal) || !ends.snapshot.before(goal)) {
			if err := n.rejoinElections(); err != nil {
				n.fail(err)
			}
		} else if time.Now().After(warnAt) && !n.led() {
			warnAt = time.Now().Add(time.Minute)
			n.log.Warn(ErrLostLog.Error() + ". " + LostLogAdvice)
		}
	}
}

// LostLogAdvice is the next step for a node that has lost its log and finds no leader.
const LostLogAdvice = "Start the other voters. If they are too few, or this was the only one, " +
	"stop every member and run `agentmesh recover` on the one with the highest applied index"

// leadersEnd returns where the log of that term's leader ends now, or nothing. That log has every entry
// which this node acknowledged before it started, if the entry is committed or can still be.
func (n *Node) leadersEnd(term uint64) position {
	if leader := n.LeaderID(); leader != "" {
		if r, err := n.fetchReport(n.ctx, leader); err == nil && r.Term == term && n.LeaderID() == leader && n.raft.CurrentTerm() == term {
			return position{r.LastIndex, term}
		}
	}
	return position{}
}

func (n *Node) rejoinElections() error {
	if err := n.logRegained(); err != nil {
		return err
	}
	n.snapshotting.Lock() // a snapshot reloads the configuration too
	defer n.snapshotting.Unlock()
	config := n.raft.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = n.config.Timeout, n.electionTimeout()
	return n.raft.ReloadConfig(config)
}

func (n *Node) logRegained() error {
	if !n.lostLog.Load() {
		return nil
	}
	if err := os.RemoveAll(filepath.Join(n.config.Dir, damagedDir)); err != nil {
		return err
	}
	n.mends.Add(1)
	n.lostLog.Store(false)
	n.log.Info("the Raft log is whole again")
	return nil
}
