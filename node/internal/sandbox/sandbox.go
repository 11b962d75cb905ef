// Package sandbox runs untrusted commands under bubblewrap, with limits on
// time, memory, processes, disk and output.
package sandbox

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Mount shows a folder of the host inside the sandbox.
type Mount struct {
	Source   string // on the host; empty for a new folder in memory
	Target   string
	Writable bool
}

// Config describes what every command may see and use.
type Config struct {
	Bare  bool     // no isolation; the limits still apply
	Tools []string // host folders that are visible, read-only, at their own paths
	Hide  []string // host folders that stay invisible, even inside a visible one

	// The limits, in bytes. Zero is a default that fits the machine, or the container that the node runs in.
	Memory      int64 // for a command with its children and its files in memory
	TotalMemory int64 // for all running commands together
	MinFreeDisk int64 // what commands must leave free on the disks that they write to

	// statfs is syscall.Statfs, unless a test needs a disk whose free space holds still.
	statfs func(string, *syscall.Statfs_t) error
}

// Sandbox starts commands. It is safe for concurrent use.
type Sandbox struct {
	config      Config
	bwrap       string
	view        []string // bubblewrap's arguments for the system and the tools
	seal        []string // makes what covers the hidden folders read-only, once a command's mounts are in them
	sizedTmpfs  bool     // bubblewrap has --size, which came with 0.7
	memory      *budget
	oomCounters []string
}

var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/localtime",
	"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/os-release", "/etc/mime.types",
	"/etc/protocols", "/etc/services", "/etc/fonts", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
	"/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates", "/etc/maven/m2.conf", "/etc/maven/logging",
}

// New returns a sandbox that has been seen to work, or an *Error that says why this machine has none.
func New(config Config) (*Sandbox, error) {
	m := thisMachine()
	config.MinFreeDisk = cmp.Or(config.MinFreeDisk, defaultMinFreeDisk)
	if config.statfs == nil {
		config.statfs = syscall.Statfs
	}
	s := &Sandbox{config: config, oomCounters: oomCounters(readText("/proc/self/cgroup"))}
	s.memory = &budget{
		each:    cmp.Or(config.Memory, m.forOne()),
		total:   cmp.Or(config.TotalMemory, max(m.spare(), config.Memory)),
		running: map[*watch]usage{},
	}
	if config.Bare {
		return s, nil
	}
	var err error
	if s.bwrap, err = exec.LookPath("bwrap"); err != nil {
		return nil, diagnose(readFacts("", ""))
	}
	help, _ := exec.Command(s.bwrap, "--help").Output() // a bubblewrap that cannot run fails the trial below
	s.sizedTmpfs = strings.Contains(string(help), "--size")
	s.view, s.seal = hostView(config)
	trial, err := s.Run(context.Background(), Command{Args: []string{"/bin/sh", "-c", ":"}, Dir: "/", Timeout: time.Minute})
	if err != nil {
		return nil, diagnose(readFacts(s.bwrap, err.Error()))
	}
	if !trial.OK() {
		return nil, diagnose(readFacts(s.bwrap, cmp.Or(trial.Output, trial.Stopped)))
	}
	return s, nil
}

// Bare reports whether commands run without isolation.
func (s *Sandbox) Bare() bool { return s.config.Bare }

// Path returns where a command finds the mount.
func (s *Sandbox) Path(m Mount) string {
	if s.config.Bare {
		return m.Source
	}
	return m.Target
}

func hostView(config Config) (args, seal []string) {
	javaSettings, _ := filepath.Glob("/etc/java*") // the pattern is well formed
	var visible []string
	for _, paths := range [][]string{systemPaths, javaSettings, config.Tools} {
		for _, path := range paths {
			if _, err := os.Stat(path); err != nil || withinAny(path, visible) || withinAny(resolve(path), resolveAll(config.Hide)) {
				continue
			}
			visible = append(visible, path)
			args = append(args, "--ro-bind", path, path)
		}
	}
	hide := resolveAll(append([]string{"/usr/etc", "/usr/local/etc"}, config.Hide...))
	slices.Sort(hide)
	for i, hidden := range hide {
		for _, path := range visible {
			if rest, ok := relativeTo(resolve(path), hidden); ok && !withinAny(hidden, hide[:i]) {
				args = append(args, "--tmpfs", filepath.Join(path, rest))
				seal = append(seal, "--remount-ro", filepath.Join(path, rest))
			}
		}
	}
	return args, seal
}

// lowerSession is needed because Linux may schedule a new session as a group, whose share ignores its
// members' niceness. It takes ten such requests a second from the whole machine, and refuses the rest.
const lowerSession = `(for try in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do test -e /proc/self/autogroup || break; ` +
	`echo ` + niceness + ` >/proc/self/autogroup && break; sleep 0.$((try % 4 + 1)); done >/dev/null 2>&1 &);`

// prologue reports on descriptor 3 that the sandbox stands: whatever fails after that is the command's doing,
// a missing folder too. It also has a kernel that is out of memory kill the command rather than the node.
// If nobody hears the report, the caller died before bubblewrap could tie the command to it.
const prologue = `echo >&3 || exit; exec 3>&-; { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; cd "$1" || exit; unset OLDPWD; shift; `

// dieWithCaller stands in for bubblewrap's --die-with-parent. Descriptor 4 ends when the caller does, however that happens.
const dieWithCaller = `( (read -r _ <&4; kill -KILL 0) >/dev/null 2>&1 & ); exec 4<&-; `

var tmpfsFolders = []string{"/tmp", "/dev/shm", home}

func (s *Sandbox) arguments(c Command) []string {
	if s.config.Bare {
		// The shell looks the program up on the command's PATH, not on the node's.
		return append([]string{"/bin/sh", "-c", prologue + dieWithCaller + `exec "$@"`, "sh", c.Dir}, c.Args...)
	}
	args := []string{s.bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
		"--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"}
	for _, target := range tmpfsFolders {
		args = append(args, s.tmpfs(target)...)
	}
	args = append(args, s.view...)
	if c.Network {
		args = append(args, "--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf")
	}
	for _, m := range c.Mounts {
		switch {
		case m.Source == "":
			args = append(args, s.tmpfs(m.Target)...)
		case m.Writable:
			args = append(args, "--bind", m.Source, m.Target)
		default:
			args = append(args, "--ro-bind", m.Source, m.Target)
		}
	}
	args = append(args, s.seal...)
	args = append(args, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/")
	// With a shell as process 1, bubblewrap exits only when the kernel has emptied the namespace.
	script := prologue + lowerSession + ` "$@"; exit`
	if s.relaysInside(c) {
		script = openRelay + script
	}
	args = append(args, "--as-pid-1", "--", "/bin/sh", "-c", script, "sh", c.Dir)
	return append(args, c.Args...)
}

func (s *Sandbox) tmpfs(target string) []string {
	if s.sizedTmpfs {
		return []string{"--size", strconv.FormatInt(min(s.memory.each, s.memory.total), 10), "--tmpfs", target}
	}
	return []string{"--tmpfs", target}
}

func resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// resolveAll returns the real paths of those that exist.
func resolveAll(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			resolved = append(resolved, resolve(path))
		}
	}
	return resolved
}

func relativeTo(dir, path string) (string, bool) {
	rest, err := filepath.Rel(dir, path)
	return rest, err == nil && filepath.IsLocal(rest)
}

func withinAny(path string, dirs []string) bool {
	for _, dir := range dirs {
		if _, ok := relativeTo(dir, path); ok {
			return true
		}
	}
	return false
}
