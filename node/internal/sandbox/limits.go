package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// The limits are polled. Control groups would be exact, but need rights that a
// node run by an ordinary user lacks, and rlimits break Go's race detector and the JVM.
const (
	pollInterval       = 250 * time.Millisecond
	maxProcesses       = 2048
	defaultMinFreeDisk = 512 << 20 // a full disk would take the node's store down
	minFreeInodes      = 1024
	// diskBurst is more than a command can write between two polls.
	diskBurst = 1 << 30
)

// stop is why a command did not get to its own end.
type stop struct {
	cause, advice       string
	nodeFault, timedOut bool
}

// watch holds one command to the limits.
type watch struct {
	*Sandbox
	command  Command
	output   *capture
	family   family
	oomKills int64      // before the start
	tmpfs    []*os.File // held open, so that they can be measured after the end too
}

// supervise waits for the command to exit, or returns the reason to stop it.
func (w *watch) supervise(ctx context.Context, started, exited <-chan struct{}) *stop {
	deadline := time.NewTimer(w.command.Timeout)
	defer deadline.Stop()
	poll := time.NewTicker(cmp.Or(w.command.Poll, pollInterval))
	defer poll.Stop()
	for {
		select {
		case <-started:
			started = nil
			w.openTmpfs()
		case <-exited:
			return nil
		case <-ctx.Done():
			return &stop{cause: "cancelled"}
		case <-deadline.C:
			return &stop{cause: fmt.Sprintf("timed out after %s", w.command.Timeout.Round(time.Millisecond)), timedOut: true}
		case <-w.output.flooded:
			return &stop{cause: fmt.Sprintf("printed more than %d MiB", maxOutput>>20), advice: "Look for a loop that prints, or have the command log less."}
		case <-poll.C:
			if s := w.check(w.family.list()); s != nil {
				return s
			}
		}
	}
}

func (w *watch) check(pids []int) *stop {
	if len(pids) > maxProcesses {
		return &stop{cause: fmt.Sprintf("started more than %d processes", maxProcesses), advice: "Look for processes that are started and never waited for."}
	}
	if s := w.memory.charge(w, measure(pids, w.tmpfsBytes())); s != nil {
		return s
	}
	return w.checkDisks(0)
}

var noSpace = regexp.MustCompile(`(?i)no space left on device|ENOSPC`)

// explain looks for a limit that made the command fail before a poll saw it.
func (w *watch) explain(output string) *stop {
	if s := w.check(nil); s != nil {
		return s
	}
	if oomKills(w.oomCounters) > w.oomKills {
		return &stop{cause: "failed because the node ran out of memory, and the kernel killed a process", advice: moreMemory + fewerRuns, nodeFault: true}
	}
	// The command may have cleaned up. Its word counts only if the disk is nearly full, since tests print such errors too.
	if noSpace.MatchString(output) {
		return w.checkDisks(diskBurst)
	}
	return nil
}

func (w *watch) checkDisks(margin int64) *stop {
	for _, m := range w.command.Mounts {
		var disk syscall.Statfs_t
		if !m.Writable || w.config.statfs(m.Source, &disk) != nil || disk.Blocks == 0 {
			continue
		}
		needed := w.config.MinFreeDisk + margin
		if free := int64(disk.Bavail * uint64(disk.Bsize)); free < needed {
			return &stop{nodeFault: true,
				cause:  fmt.Sprintf("the node's disk is full: %d MiB are free, and gates need %d", free>>20, needed>>20),
				advice: fmt.Sprintf("Free some space on the disk that `df -h %s` shows. No restart is needed.", m.Source)}
		}
		if disk.Files > 0 && disk.Ffree < minFreeInodes {
			return &stop{nodeFault: true, cause: "the node's disk is full: it has no room for more files",
				advice: fmt.Sprintf("Delete some files on the disk that `df -i %s` shows. No restart is needed.", m.Source)}
		}
	}
	return nil
}

// openTmpfs finds the command's folders in memory, through the root of the sandbox's first process.
func (w *watch) openTmpfs() {
	if w.config.Bare {
		return
	}
	pids := w.family.list()
	if len(pids) < 2 {
		return // it has ended already
	}
	folders := slices.Clone(tmpfsFolders)
	for _, m := range w.command.Mounts {
		// A mount takes the place of an earlier one.
		folders = slices.DeleteFunc(folders, func(folder string) bool { return withinAny(folder, []string{m.Target}) })
		if m.Source == "" {
			folders = append(folders, m.Target)
		}
	}
	for _, folder := range folders {
		if f, err := os.OpenFile(procFile(pids[1], "root"+folder), os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
			w.tmpfs = append(w.tmpfs, f)
		}
	}
}

func (w *watch) tmpfsBytes() (used int64) {
	const tmpfsMagic = 0x01021994
	for _, f := range w.tmpfs {
		var fs syscall.Statfs_t
		if syscall.Fstatfs(int(f.Fd()), &fs) == nil && fs.Type == tmpfsMagic {
			used += int64((fs.Blocks - fs.Bfree) * uint64(fs.Bsize))
		}
	}
	return used
}

func (w *watch) close() {
	w.memory.release(w)
	closeAll(w.tmpfs)
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// kill ends a command and its descendants. Bubblewrap itself is left to exit, which shows that they are all gone.
func (s *Sandbox) kill(root int, exited <-chan struct{}) {
	for {
		tree := (&family{root: root}).list()
		if s.config.Bare || len(tree) == 0 {
			_ = syscall.Kill(-root, syscall.SIGKILL) // fails only for what has already exited
		}
		for _, pid := range tree[min(1, len(tree)):] {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // a group that it leads may have grown since the listing
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		select {
		case <-exited:
			return
		case <-time.After(pollInterval): // it had not started its child yet
		}
	}
}
