package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for a gate's program.
func TestMain(m *testing.M) {
	switch os.Getenv("ROLE") {
	case "dial":
		if _, err := net.Dial(os.Args[1], os.Args[2]); err != nil {
			os.Exit(1)
		}
	case "loopback":
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			_, err = net.Dial("tcp", listener.Addr().String())
		}
		if err != nil {
			os.Exit(1)
		}
	case "get":
		get(os.Args[1])
	case "grow":
		held := strings.Repeat("x", 200<<20)
		time.Sleep(time.Minute)
		fmt.Println(len(held))
	default:
		os.Exit(m.Run())
	}
	syscall.Exit(0) // without the race detector's pause
}

func newSandbox(t *testing.T, config Config) *Sandbox {
	t.Helper()
	config.Tools = append(config.Tools, self(t))
	s, err := New(config)
	if err != nil && exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run() != nil {
		t.Skipf("skipped: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return s
}

func self(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, s *Sandbox, c Command) Result {
	t.Helper()
	c.Dir, c.Env = "/", append(c.Env, "PATH=/usr/bin:/bin")
	if c.Timeout == 0 {
		c.Timeout = time.Minute
	}
	result, err := s.Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func TestListenersOfTheHostAreOutOfReach(t *testing.T) {
	isolated, bare := newSandbox(t, Config{}), newSandbox(t, Config{Bare: true})
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		listener, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		dial := Command{Args: []string{self(t), network, listener.Addr().String()}, Env: []string{"ROLE=dial"}}
		if result := run(t, bare, dial); !result.OK() {
			t.Fatalf("%s: the listener does not answer even without a sandbox: %+v", network, result)
		}
		if result := run(t, isolated, dial); result.ExitCode != 1 {
			t.Errorf("%s: the sandbox reached the host's listener: %+v", network, result)
		}
	}
	if result := run(t, isolated, Command{Args: []string{self(t)}, Env: []string{"ROLE=loopback"}}); !result.OK() {
		t.Errorf("the sandbox has no loopback of its own: %+v", result)
	}
}

func TestFilesAndEnvironmentOfTheHostAreOutOfReach(t *testing.T) {
	tools, elsewhere := t.TempDir(), t.TempDir()
	data := filepath.Join(tools, "data")
	files := map[string]string{filepath.Join(tools, "tool"): "visible", filepath.Join(data, "token"): "secret", filepath.Join(elsewhere, "file"): "secret"}
	script := "env; echo changed > " + tools + "/tool;"
	for path, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
		script += "cat " + path + ";"
	}
	t.Setenv("NODE_TOKEN", "secret")
	result := run(t, newSandbox(t, Config{Tools: []string{tools}, Hide: []string{data}}), Command{Args: shell(script)})
	if strings.Contains(result.Output, "secret") || !strings.Contains(result.Output, "visible") {
		t.Errorf("output:\n%s", result.Output)
	}
}

// The child holds a lock for as long as it lives, which shows its death in any PID namespace.
func TestEndingACommandKillsItsDetachedChildren(t *testing.T) {
	for _, bare := range []bool{false, true} {
		s := newSandbox(t, Config{Bare: bare})
		work := Mount{Source: t.TempDir(), Target: "/work", Writable: true}
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			_, err := s.Run(ctx, Command{Args: shell("setsid flock lock sh -c 'touch held; sleep 300' & wait"),
				Dir: s.Path(work), Mounts: []Mount{work}, Env: []string{"PATH=/usr/bin:/bin"}, Timeout: time.Minute})
			ended <- err
		}()
		eventually(t, "the child to start", func() bool {
			_, err := os.Stat(filepath.Join(work.Source, "held"))
			return err == nil
		})
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("bare %v: got %v", bare, err)
		}
		lock, err := os.Open(filepath.Join(work.Source, "lock"))
		if err != nil {
			t.Fatal(err)
		}
		eventually(t, "the child to die", func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
		lock.Close()
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestCommandsRunAtLowPriority(t *testing.T) {
	own, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0) // the kernel gives 20 less the niceness
	want := fmt.Sprintln(min(19, 20-own+5))
	if result := run(t, newSandbox(t, Config{}), Command{Args: []string{"nice"}}); result.Output != want {
		t.Errorf("niceness %q, want %q", result.Output, want)
	}
}

// The second command asks sooner after the first than the kernel allows.
func TestSessionsRunAtLowPriority(t *testing.T) {
	if _, err := os.Stat("/proc/self/autogroup"); err != nil {
		t.Skip("skipped: this kernel does not group sessions")
	}
	s := newSandbox(t, Config{})
	for range 2 {
		if result := run(t, s, Command{Args: shell("until grep -q 'nice 5' /proc/self/autogroup; do sleep 0.01; done")}); !result.OK() {
			t.Fatalf("%+v", result)
		}
	}
}

func TestEnvMayMoveHome(t *testing.T) {
	for _, bare := range []bool{false, true} {
		if result := run(t, newSandbox(t, Config{Bare: bare}), Command{Args: shell("echo $HOME"), Env: []string{"HOME=/elsewhere"}}); result.Output != "/elsewhere\n" {
			t.Errorf("bare %v: %+v", bare, result)
		}
	}
}
