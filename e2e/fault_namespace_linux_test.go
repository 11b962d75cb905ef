package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// insideVariable is set for the copy of the test that runs in a namespace of its own.
const insideVariable = "AGENTMESH_TEST_IN_NAMESPACE"

func TestFaultsAcrossNamespaces(t *testing.T) {
	t.Parallel()
	if os.Getenv(insideVariable) != "" {
		faultRun{wiring: newNamespaces(t), first: []string{"partition", "one-way partition"}}.run(t)
		return
	}
	inside := newNetwork()
	probe := exec.Command("sh", "-c", "ip link add hub type bridge && ip link add near type veth peer name far && nsenter --version")
	probe.SysProcAttr = inside
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("skipped: this needs ip, nsenter and the right to make network namespaces: %v %s", err, output)
	}
	again := testAgain(t.Name(), binary)
	again.SysProcAttr, again.Env = inside, append(os.Environ(), insideVariable+"=1")
	output, err := again.CombinedOutput()
	t.Logf("inside a network namespace:\n%s", output)
	check(t, err)
}

// newNetwork starts a process in a network namespace that has only a loopback, which is down.
func newNetwork() *syscall.SysProcAttr {
	inside := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		inside.Cloneflags |= syscall.CLONE_NEWUSER
		inside.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		inside.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return inside
}

// namespaces is a wiring in which each node has a network namespace, joined by a veth pair to a bridge
// in the test's own. A cut sends one direction's packets to a hardware address that nobody has.
type namespaces struct {
	t     testing.TB
	made  int
	hosts map[*process]namespace
	cuts  map[[2]namespace]bool
}

// namespace lasts as long as the process that holds it.
type namespace struct{ pid, ip string }

func newNamespaces(t testing.TB) *namespaces {
	w := &namespaces{t: t, hosts: map[*process]namespace{}, cuts: map[[2]namespace]bool{}}
	// A bridge with no address of its own would change it with its ports.
	w.ip(nil, "link set lo up", "link add hub address 02:00:00:00:00:01 type bridge", "address add 10.77.0.1/16 dev hub", "link set hub up")
	return w
}

func (n namespace) enter() []string { return []string{"nsenter", "--target", n.pid, "--net"} }

func (w *namespaces) ip(within []string, commands ...string) {
	w.t.Helper()
	line := append(within, "ip", "-batch", "-")
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("ip %q: %v\n%s", commands, err, output)
	}
}

func (w *namespaces) place(p *process, hidden bool) []string {
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	release, err := holder.StdinPipe()
	check(w.t, err)
	check(w.t, holder.Start())
	w.t.Cleanup(func() {
		_ = release.Close()
		_ = holder.Wait()
	})

	w.made++
	n := namespace{fmt.Sprint(holder.Process.Pid), fmt.Sprintf("10.77.%d.%d", 1+w.made/250, 1+w.made%250)}
	w.ip(nil, fmt.Sprintf("link add port%d type veth peer name eth0 netns %s", w.made, n.pid), fmt.Sprintf("link set port%d master hub up", w.made))
	w.ip(n.enter(), "link set lo up", "address add "+n.ip+"/16 dev eth0", "link set eth0 up")
	w.hosts[p], p.within = n, n.enter()
	p.within[0], err = exec.LookPath(p.within[0])
	check(w.t, err)

	args := []string{"--allow-plaintext", "--grpc", n.ip + ":0", "--http", n.ip + ":0"}
	if hidden {
		return append(args, "--advertise", n.ip+":50053") // while it listens on its loopback alone
	}
	return append(args, "--p2p", n.ip+":50053")
}

func (*namespaces) started(*process) {}
func (*namespaces) serving(*process) {}

func (w *namespaces) cut(from, to *process) {
	w.cuts[[2]namespace{w.hosts[from], w.hosts[to]}] = true
	w.ip(w.hosts[from].enter(), "neighbour replace "+w.hosts[to].ip+" lladdr 02:00:00:00:de:ad dev eth0 nud permanent")
}

func (w *namespaces) heal() {
	for cut := range w.cuts {
		w.ip(cut[0].enter(), "neighbour delete "+cut[1].ip+" dev eth0")
	}
	clear(w.cuts)
}
