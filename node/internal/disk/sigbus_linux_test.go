//go:build cgo

package disk

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
)

func TestWriteThroughAMapOutlastsAFullDisk(t *testing.T) {
	const variable, mounted = "AGENTMESH_TEST_SMALL_DISK", "the small disk is mounted"
	dir := os.Getenv(variable)
	if dir == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		again.Env = append(os.Environ(), variable+"="+t.TempDir())
		again.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		output, err := again.CombinedOutput()
		if !strings.Contains(string(output), mounted) {
			t.Skipf("skipped: this needs the right to mount in a namespace of its own: %v %s", err, output)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}

	check(t, syscall.Mount("small", dir, "tmpfs", 0, "size=32m"))
	println(mounted)
	floor, filler := Floor{Dir: dir, Bytes: 24 << 20}, filepath.Join(dir, "filler")
	floor.Reserve()
	defer floor.OutlastFullDisk()()
	file, err := os.Create(filepath.Join(dir, "mapped"))
	check(t, err)
	check(t, file.Truncate(8<<20))
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 8<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	check(t, err)
	fill := func() {
		if os.WriteFile(filler, make([]byte, 32<<20), 0o600) == nil {
			t.Fatal("the disk is not full")
		}
	}

	fill()
	copy(mapped, "from the reserve")
	fill()
	freeing := exec.Command("sh", "-c", `sleep 0.3 && rm "$0"`, filler)
	check(t, freeing.Start())
	copy(mapped[4<<20:], "after a wait")
	check(t, freeing.Wait())
	if text, _ := os.ReadFile(file.Name()); !strings.HasPrefix(string(text), "from the reserve") || !strings.Contains(string(text), "after a wait") {
		t.Error("a write is lost")
	}

	check(t, file.Truncate(0))
	if !faults(mapped) {
		t.Error("a fault with another cause does not reach the runtime")
	}
}

func faults(memory []byte) (faulted bool) {
	debug.SetPanicOnFault(true)
	defer func() { faulted = recover() != nil }()
	clear(memory)
	return false
}
