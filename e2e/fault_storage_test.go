package e2e

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// drive is a disk that holds one node's data folder, and nothing else.
type drive interface {
	// cutPower drops all that was written and not synced. The folder cannot be used until powerOn.
	cutPower()
	powerOn()
	// fill has another program take every free block, and may be called again. free gives them back.
	fill()
	free()
	remove()
}

// driveFaults need each node to have a drive.
var driveFaults = map[string]func(*nemesis){
	"power cut":            func(n *nemesis) { n.cutPower(n.target()) },
	"power cut of all":     func(n *nemesis) { n.cutPower(n.nodes...) },
	"full disk":            (*nemesis).fillDisk,
	"full disk at a start": (*nemesis).startOnFullDisk,
}

func (n *nemesis) cutPower(victims ...*process) {
	for _, p := range victims {
		n.drafts.extend(p)
	}
	// A process syncs nothing as it is killed, so this is one moment as far as its disk can tell.
	for _, p := range victims {
		p.signal(syscall.SIGKILL)
	}
	for _, p := range victims {
		<-p.exited
		n.drives[p].cutPower()
	}
	for _, p := range victims {
		n.drives[p].powerOn()
	}
	if len(victims) == 1 {
		n.hold()
	}
	n.start(victims...)
}

// fillDisk is a program that stops at its first error, or one that also takes the reserve when the node gives it up.
func (n *nemesis) fillDisk() {
	p, greedy := n.target(), n.coin()
	n.load.disksFill.Store(true)
	// Without its reserve, a node that is caught in the middle of a write stands still.
	reserved := len(p.filesOf("RESERVE")) > 0
	n.drives[p].fill()
	if reserved && !greedy {
		n.drafts.check(p) // reads go on
	}
	for began := time.Now(); greedy && time.Since(began) < n.outage; time.Sleep(5 * time.Millisecond) {
		n.drives[p].fill()
	}
	n.hold()
	n.drives[p].free()
	n.drafts.extend(p)
}

func (n *nemesis) startOnFullDisk() {
	n.recover()
	p := n.target()
	n.load.disksFill.Store(true)
	p.kill()
	n.drives[p].fill()
	refusal := n.tryStart(p)
	time.Sleep(n.outage)
	n.drives[p].free()
	if refusal != "" {
		wantText(n.t, refusal, "disk space")
		n.load.note("starts refused for lack of space")
		n.start(p)
	}
}

func badgerFiles(dir string) []string {
	return []string{dir + "/*.mem", dir + "/*.sst", dir + "/*.vlog", dir + "/MANIFEST"}
}

const (
	snapshotStore = "snapshot"
	sessionStore  = "sessions"
)

// storeFiles has a pattern for each kind of file in a store.
var storeFiles = map[string][]string{
	"state":       badgerFiles("state/[0-9]*"),
	"Raft log":    badgerFiles("raft/log"),
	snapshotStore: {"raft/snapshots/*[0-9]/meta.json", "raft/snapshots/*[0-9]/state.bin"},
	sessionStore:  badgerFiles("local"),
	"small files": {
		"FORMAT", "cluster.json", "node.key", "p2p.port", "*.token", "raft/log.term", "state/CURRENT", "state/APPLIED", "verify/heads.json", "PURGED",
		"*/ACKNOWLEDGED", "*/*/ACKNOWLEDGED", "*/DISCARD", "*/*/DISCARD", "*/KEYREGISTRY", "*/*/KEYREGISTRY", "raft/snapshots/*[0-9]/meta.sum",
	},
}

// repairs are what an operator is told to do about the files that a node cannot make again by itself.
var repairs = map[string]func(file string, sound []byte) error{
	"FORMAT":       putBack,
	"node.key":     putBack,
	"cluster.json": func(file string, _ []byte) error { return os.Remove(file) },
}

func putBack(file string, sound []byte) error { return os.WriteFile(file, sound, 0o600) }

// syncAll passes over a file that is gone.
func syncAll(t testing.TB, names ...string) {
	for _, name := range names {
		if file, err := os.Open(name); err == nil {
			check(t, errors.Join(file.Sync(), file.Close()))
		}
	}
}

func damageFaults() map[string]func(*nemesis) {
	kinds := map[string]func(*nemesis){}
	for store := range storeFiles {
		kinds["flip: "+store] = func(n *nemesis) { n.harm(store, false) }
		kinds["cut: "+store] = func(n *nemesis) { n.harm(store, true) }
	}
	return kinds
}

// harm flips one bit of a store, or cuts one of its files short, while its node is down. The cluster
// is whole before it, since damage to a majority's logs at once is a lost quorum.
func (n *nemesis) harm(store string, cut bool) {
	n.settle()
	p := n.anyNode()
	n.drafts.ensure(p)
	if store == snapshotStore && len(p.filesOf(storeFiles[store][0])) == 0 {
		cluster{p}.outgrow()
	}
	n.drafts.extend(p)
	if n.random.IntN(3) == 0 {
		p.stop()
	} else {
		p.kill()
	}
	n.wantNoOtherDamage()

	file := n.fileOf(p, store)
	sound := n.spoil(file, cut)
	p.harmed, n.suspect[p] = true, true
	if store == sessionStore {
		n.drafts.mayBeRefused(p)
	}
	if refusal := n.tryStart(p); refusal != "" {
		repair := repairs[filepath.Base(file)]
		if repair == nil || !strings.Contains(refusal, filepath.Base(file)) || !strings.Contains(refusal, "damaged") {
			n.t.Fatalf("with damage in %s, the node does not start: %s", file, refusal)
		}
		n.load.note("starts refused until a named file was repaired")
		check(n.t, repair(file, sound))
		syncAll(n.t, file, filepath.Dir(file)) // or a power cut would undo it
		n.start(p)
	}
	n.settle()
	// A start does not read large values or the snapshot. Half of such damage is left for later faults to meet.
	if name := filepath.Base(file); name == "state.bin" || filepath.Ext(name) == ".vlog" {
		if n.latent[p] = true; n.coin() {
			n.scrub(p)
		}
	}
	n.wantNoOtherDamage()
	n.suspect[p] = n.latent[p]
}

func (p *process) filesOf(pattern string) []string {
	files, err := filepath.Glob(filepath.Join(p.dir, pattern))
	check(p.t, err)
	return slices.DeleteFunc(files, func(file string) bool {
		info, err := os.Stat(file)
		return err != nil || info.Size() == 0 || strings.Contains(file, ".damaged-")
	})
}

// fileOf draws a kind of file first, so that the many tables do not crowd out the one write-ahead log.
func (n *nemesis) fileOf(p *process, store string) string {
	patterns := storeFiles[store]
	for _, i := range n.random.Perm(len(patterns)) {
		if files := p.filesOf(patterns[i]); len(files) > 0 {
			return files[n.random.IntN(len(files))]
		}
	}
	n.t.Fatalf("%s has none of %q", p.dir, patterns)
	return ""
}

// spoil returns what the file held, without the zeros that most of Badger's logs are.
func (n *nemesis) spoil(name string, cut bool) (sound []byte) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	check(n.t, err)
	defer file.Close()
	sound = writtenPart(name)
	sound = sound[:max(1, len(bytes.TrimRight(sound, "\x00")))]
	at := n.random.IntN(len(sound))
	if cut {
		n.t.Logf("  %s is cut at byte %d of %d", name, at, len(sound))
		err = file.Truncate(int64(at))
	} else {
		bit := n.random.IntN(8)
		n.t.Logf("  %s has bit %d of byte %d flipped, of %d", name, bit, at, len(sound))
		_, err = file.WriteAt([]byte{sound[at] ^ 1<<bit}, int64(at))
	}
	check(n.t, err)
	check(n.t, file.Sync()) // or a power cut would undo it
	return sound
}

// scrub has a node read back and mend all its stores. Only closing a session is a cure for damage to its files.
func (n *nemesis) scrub(p *process) {
	n.drafts.check(p)
	n.drafts.close(p)
	n.insist(p, "fsck")
	n.latent[p] = false
}

// wantNoOtherDamage reads on in each node's log. A kill, a power cut or a full disk must never look like damage.
func (n *nemesis) wantNoOtherDamage() {
	for _, p := range n.nodes {
		news := p.logFrom(n.logRead[p])
		news = news[:strings.LastIndexByte(news, '\n')+1]
		n.logRead[p] += int64(len(news))
		for line := range strings.Lines(news) {
			if strings.Contains(line, " damage=") && !n.suspect[p] {
				n.t.Fatalf("node %s found damage that the test did not do: %s", p.info.NodeID, line)
			}
		}
	}
}

func (p *process) logFrom(offset int64) string {
	log, err := os.Open(p.dir + ".log")
	check(p.t, err)
	defer log.Close()
	text, err := io.ReadAll(io.NewSectionReader(log, offset, 1<<40))
	check(p.t, err)
	return string(text)
}
