package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFaultsOnLoopback(t *testing.T) {
	t.Parallel()
	run := faultRun{first: []string{"snapshot", "kill the leader", "one-way partition", "flip: Raft log", "cut: sessions", "purge"}}
	if os.Getenv(insideVariable) != "" {
		run.first, run.newDrive = append(run.first, "power cut of all", "full disk"), newLoopDrives(t)
	} else if err := probeDrives(t); err == nil {
		again := withOwnMounts(testAgain(t.Name(), binary))
		again.Stdout, again.Stderr = t.Output(), t.Output()
		check(t, again.Run())
		return
	} else {
		t.Run("power cuts and full disks", func(t *testing.T) { t.Skip(err) })
	}
	run.wiring = newProxies(t, 0)
	run.run(t)
}

// withOwnMounts runs a command in a mount namespace, so that its file systems go when it ends, however it ends.
func withOwnMounts(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	return cmd
}

func probeDrives(t *testing.T) error {
	probe := exec.Command("sh", "-c", `mount -t tmpfs images "$0" && cd "$0" && mkdir disk && mkfs.ext4 -q image 8M && mount -o loop image disk`, t.TempDir())
	if output, err := withOwnMounts(probe).CombinedOutput(); err != nil {
		return fmt.Errorf("skipped: power cuts and full disks need root, mkfs.ext4 and loop devices: %w %s", err, output)
	}
	return nil
}

// loopDrive is an ext4 image of the test's own, mounted as one node's data folder.
type loopDrive struct {
	t          testing.TB
	image, dir string
	// device is 0 while it is not mounted.
	device uint64
}

// newLoopDrives keeps the images in memory: what counts is which writes have reached them, not how long that takes.
func newLoopDrives(t testing.TB) func(*process) drive {
	images := t.TempDir()
	check(t, syscall.Mount("images", images, "tmpfs", 0, "size=90%"))
	t.Cleanup(func() { check(t, syscall.Unmount(images, syscall.MNT_DETACH)) })
	made := 0
	return func(p *process) drive {
		made++
		d := &loopDrive{t: t, image: filepath.Join(images, fmt.Sprint(made)), dir: p.dir}
		check(t, os.Mkdir(d.dir, 0o700))
		d.run("mkfs.ext4", "-q", "-b4096", "-m0", "-Jsize=16", "-Elazy_itable_init=1,lazy_journal_init=1", d.image, "2G")
		d.mount()
		t.Cleanup(func() {
			p.kill()
			d.remove()
		})
		return d
	}
}

func (d *loopDrive) run(name string, args ...string) {
	d.t.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		d.t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}

func (d *loopDrive) mount() {
	// By default ext4 makes up for a missing sync before a rename.
	d.run("mount", "-o", "loop,noauto_da_alloc,noinit_itable,discard", d.image, d.dir)
	var stat unix.Stat_t
	check(d.t, unix.Stat(d.dir, &stat))
	d.device = stat.Dev
}

// backs reports whether a block device is a loop over this image.
func (d *loopDrive) backs(device uint64) bool {
	file, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(device), unix.Minor(device)))
	return strings.TrimSpace(string(file)) == d.image
}

// cutPower shuts the file system down without its journal, as xfstests does: no dirty page, mapped or not, reaches the image.
func (d *loopDrive) cutPower() {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	root, err := os.Open(d.dir)
	check(d.t, err)
	defer root.Close()
	var stat unix.Stat_t
	check(d.t, unix.Fstat(int(root.Fd()), &stat))
	if !d.backs(stat.Dev) {
		d.t.Fatalf("%s is not on the test's image, and no other file system may be shut down", d.dir)
	}
	check(d.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
}

func (d *loopDrive) powerOn() {
	check(d.t, syscall.Unmount(d.dir, syscall.MNT_DETACH))
	// A sandbox that is being set up or torn down holds it a moment longer.
	eventually(d.t, "the image is free", func() bool { return !d.backs(d.device) })
	d.mount()
}

func (d *loopDrive) filler() string { return filepath.Join(d.dir, "another program's") }

func (d *loopDrive) fill() {
	file, err := os.OpenFile(d.filler(), os.O_WRONLY|os.O_CREATE, 0o600)
	check(d.t, err)
	defer file.Close()
	end, err := file.Seek(0, unix.SEEK_END)
	check(d.t, err)
	for step := int64(1 << 30); step >= 4096; {
		if unix.Fallocate(int(file.Fd()), 0, end, step) == nil {
			end += step
		} else {
			step /= 8
		}
	}
}

func (d *loopDrive) free() {
	check(d.t, os.Remove(d.filler()))
	syncAll(d.t, d.dir)
}

func (d *loopDrive) remove() {
	if d.device != 0 {
		d.device = 0
		check(d.t, syscall.Unmount(d.dir, syscall.MNT_DETACH))
		check(d.t, os.Remove(d.image))
	}
}

// TestFaultCheckerCatchesAMissingSync cuts the power under builds that leave out one store's sync.
func TestFaultCheckerCatchesAMissingSync(t *testing.T) {
	longTest(t)
	if err := probeDrives(t); err != nil {
		t.Skip(err)
	}
	for _, c := range []struct{ name, file, syncs, verdict string }{
		{"log", "consensus/internal/logstore/store.go", "false", `found damage that the test did not do: .*the Raft log`},
		{"sessions", "node/internal/disk/db.go", "threshold != valueThreshold", `has lost an acknowledged write`},
	} {
		t.Run(c.name, func(t *testing.T) {
			mutant := buildMutant(t, []mutation{{c.file, regexp.MustCompile(`WithSyncWrites\(true\)`), "WithSyncWrites(" + c.syncs + ")"}})
			wantCaught(t, mutant, []string{"-fault-kinds=^power cut", "-faults=6"}, c.verdict)
		})
	}
}
