package sandbox

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestLimits(t *testing.T) {
	s := newSandbox(t, Config{Memory: 150 << 20})
	const memory, raise = "used more than 150 MiB of memory", "--gate-memory-mib 300"
	for name, c := range map[string]struct {
		command         Command
		stopped, advice string
	}{
		"time":   {Command{Args: shell("sleep 300"), Timeout: 100 * time.Millisecond}, "timed out after 100ms", ""},
		"output": {Command{Args: shell("head -c 300000000 /dev/zero; sleep 300")}, "printed more than 256 MiB", "log less"},
		"memory": {Command{Args: []string{self(t)}, Env: []string{"ROLE=grow"}}, memory, raise},
		"files in memory": {Command{Args: shell("for dir in /tmp /dev/shm ~ /scratch; do head -c 40M /dev/zero >$dir/f; done; sleep 300"),
			Mounts: []Mount{{Target: "/scratch"}}}, memory, raise},
	} {
		result := run(t, s, c.command)
		if result.Stopped != c.stopped || result.OK() || result.NodeFault || result.TimedOut != (name == "time") || len(result.Output) > 3*keptOutput+100 {
			t.Errorf("%s: got %q (%+v) with %d bytes", name, result.Stopped, []bool{result.NodeFault, result.TimedOut}, len(result.Output))
		}
		mentions(t, result.Advice, c.advice)
	}
}

// Eight subshells inherit one large variable, as the workers of a test runner that forks do.
func TestSharedPagesCountOnce(t *testing.T) {
	if _, ok := numberIn(readText("/proc/self/smaps_rollup"), "Pss_Anon:"); !ok {
		t.Skip("skipped: this kernel does not tell shared pages apart")
	}
	ready := filepath.Join(t.TempDir(), "ready")
	cmd := exec.Command("sh", "-c", `big=$(head -c 20M /dev/zero | tr '\0' x); for i in 1 2 3 4 5 6 7 8; do (sleep 300; :) & done; touch "$0"; wait`, ready)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	}()
	eventually(t, "the workers to start", func() bool { return exists(ready) })
	u := measure((&family{root: cmd.Process.Pid}).list(), 0)
	b := &budget{each: 150 << 20, total: 150 << 20, running: map[*watch]usage{}}
	if stopped := b.charge(&watch{}, u); stopped != nil || u.rough < b.each || u.exact() < 20<<20 {
		t.Errorf("stopped: %v, at roughly %d MiB and exactly %d", stopped, u.rough>>20, u.exact()>>20)
	}
}

func TestTheLargestCommandGivesWayWhenTheNodeIsOutOfMemory(t *testing.T) {
	s := newSandbox(t, Config{Memory: 100 << 20, TotalMemory: 100 << 20})
	work := Mount{Source: t.TempDir(), Target: "/work", Writable: true}
	small := make(chan Result, 1)
	go func() {
		result, _ := s.Run(t.Context(), Command{Args: shell("head -c 30M /dev/zero >/tmp/f; until test -e done; do sleep 0.05; done"),
			Dir: work.Target, Mounts: []Mount{work}, Timeout: time.Minute})
		small <- result
	}()
	large := run(t, s, Command{Args: shell("head -c 80M /dev/zero >/tmp/f; sleep 300")})
	if !large.NodeFault {
		t.Errorf("the large command: %+v", large)
	}
	mentions(t, large.Stopped+large.Advice, "node is out of memory", "100 MiB", "--gate-runs")
	write(t, filepath.Join(work.Source, "done"), "")
	if result := <-small; !result.OK() {
		t.Errorf("the small command: %+v", result)
	}
	if len(s.memory.running) > 0 {
		t.Errorf("still charged: %v", s.memory.running)
	}
}

func TestDefaultsFitTheMachine(t *testing.T) {
	const GiB = 1 << 30
	for m, want := range map[machine][3]int64{ // runs, memory for one, memory for all
		{cpus: 16, memory: 32 * GiB}: {8, 16 * GiB, 24 * GiB},
		{cpus: 64, memory: 8 * GiB}:  {3, 4 * GiB, 6 * GiB},
		{cpus: 1, memory: 1 * GiB}:   {2, 2 * GiB, 768 << 20}, // the node's limit comes first, and takes the blame
	} {
		if got := [3]int64{int64(m.runs()), m.forOne(), m.spare()}; got != want {
			t.Errorf("%+v: got %v, want %v", m, got, want)
		}
	}
}

func TestAKillByTheKernelIsTheNodesFault(t *testing.T) {
	s := newSandbox(t, Config{})
	work := Mount{Source: t.TempDir(), Target: "/work", Writable: true}
	s.oomCounters = []string{filepath.Join(work.Source, "absent"), filepath.Join(work.Source, "events")}
	write(t, s.oomCounters[1], "oom_kill_disable 0\noom_kill 4\n")
	for _, c := range []struct {
		script    string
		nodeFault bool
	}{
		{"kill -9 $$", false},
		{"echo oom_kill 5 >/work/events; kill -9 $$", true},
		{"echo oom_kill 6 >/work/events", false},
	} {
		if result := run(t, s, Command{Args: shell(c.script), Mounts: []Mount{work}}); result.NodeFault != c.nodeFault {
			t.Errorf("%s: %+v", c.script, result)
		}
	}
	if result := run(t, s, Command{Args: shell("cat /proc/self/oom_score_adj")}); result.Output != "1000\n" {
		t.Errorf("the kernel might kill the node first: %+v", result)
	}
	for cgroups, want := range map[string]string{
		"0::/system.slice/a.service\n": "/sys/fs/cgroup/system.slice/a.service/memory.events",
		"0::/\n4:memory:/docker/ab\n":  "/sys/fs/cgroup/memory/docker/ab/memory.oom_control",
		"":                             "/proc/vmstat",
	} {
		if got := oomCounters(cgroups); got[0] != want {
			t.Errorf("%q: got %v", cgroups, got)
		}
	}
}

func TestAFullDiskIsTheNodesFault(t *testing.T) {
	work := Mount{Source: t.TempDir(), Target: "/work", Writable: true}
	const complain = "touch /work/ran; echo 'write x: no space left on device'; exit 1"
	result := run(t, newSandbox(t, Config{MinFreeDisk: 1 << 60}), Command{Args: shell(complain), Mounts: []Mount{work}})
	if !result.NodeFault || result.OK() || exists(filepath.Join(work.Source, "ran")) {
		t.Errorf("the command should not have started: %+v", result)
	}
	mentions(t, result.Stopped+result.Advice, "disk is full", "df -h "+work.Source)

	withFree := func(bytes uint64) *Sandbox {
		return newSandbox(t, Config{statfs: func(_ string, disk *syscall.Statfs_t) error {
			*disk = syscall.Statfs_t{Bsize: 1, Blocks: 1 << 40, Bavail: bytes}
			return nil
		}})
	}
	roomy, tight := withFree(defaultMinFreeDisk+2*diskBurst), withFree(defaultMinFreeDisk+diskBurst/2)
	var blamed []bool
	for _, c := range []struct {
		s      *Sandbox
		script string
	}{{tight, complain}, {tight, "exit 1"}, {roomy, complain}} {
		blamed = append(blamed, run(t, c.s, Command{Args: shell(c.script), Mounts: []Mount{work}}).NodeFault)
	}
	if !slices.Equal(blamed, []bool{true, false, false}) {
		t.Errorf("the node is at fault only if the command complains and the disk is nearly full: %v", blamed)
	}
}

func TestOnlyASandboxThatDoesNotStartIsTheNodesFault(t *testing.T) {
	s := newSandbox(t, Config{})
	result := run(t, s, Command{Args: shell(":"), Mounts: []Mount{{Source: filepath.Join(t.TempDir(), "gone"), Target: "/gone"}}})
	if !result.NodeFault || result.Advice == "" {
		t.Errorf("%+v", result)
	}
	mentions(t, result.Stopped, "sandbox failed", "gone")
	for _, c := range []Command{
		{Args: shell("echo 'bwrap: setting up uid map: Permission denied'; exit 1"), Dir: "/"},
		{Args: []string{"no-such-program"}, Dir: "/"},
		{Args: shell(":"), Dir: "/no/such/folder"},
	} {
		c.Timeout = time.Minute
		if result, err := s.Run(context.Background(), c); err != nil || result.ExitCode == 0 || result.NodeFault {
			t.Errorf("%v: %+v, %v", c.Args, result, err)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
