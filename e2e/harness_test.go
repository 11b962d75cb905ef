package e2e

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
)

// freePorts keeps a node off the default ports, and on loopback.
var freePorts = []string{"--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--p2p", "127.0.0.1:0"}

// result is what one run of the binary gave.
type result struct {
	stdout, stderr string
	code           int
}

// command is a run of the binary that no setting of the user's can reach.
func command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "AGENTMESH_") })
	cmd.Env = append(cmd.Env, "AGENTMESH_DATA="+filepath.Join(filepath.Dir(binary), "no-data"), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run runs the binary to its end. prepare may set the command's folder, input
// or environment.
func run(t testing.TB, prepare func(*exec.Cmd), args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if prepare != nil {
		prepare(cmd)
	}
	if err := cmd.Run(); err != nil && cmd.ProcessState == nil {
		t.Fatalf("agentmesh %s: %v", strings.Join(args, " "), err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok returns the output of a run that must have succeeded.
func (r result) ok(t testing.TB) string {
	t.Helper()
	if r.code != 0 {
		t.Fatalf("exit %d\n%s%s", r.code, r.stdout, r.stderr)
	}
	return r.stdout
}

// fails checks the exit code, and that the output has each of the phrases.
func (r result) fails(t testing.TB, code int, phrases ...string) {
	t.Helper()
	if r.code != code {
		t.Fatalf("exit %d, want %d\n%s%s", r.code, code, r.stdout, r.stderr)
	}
	wantText(t, r.stdout+r.stderr, phrases...)
}

// process is one `agentmesh up`. It is killed when the test ends, and its log is
// shown if the test failed.
type process struct {
	t    testing.TB
	dir  string
	args []string
	env  []string
	// within, if set, is a command that runs the node in its own place, such as nsenter.
	within []string
	// build, if set, is another binary than the one under test.
	build string
	// harmed is set by a test that damages the data folder. Any other fails if the node takes something for damage.
	harmed bool
	info   client.NodeInfo
	// client calls with the node's agent token. It is replaced by a restart.
	client *client.Client

	cmd    *exec.Cmd
	exited chan struct{}
}

// startNode runs a node in a new data folder, and waits until it serves.
func startNode(t testing.TB, args ...string) *process {
	t.Helper()
	return startNodeWith(t, nil, args...)
}

// startNodeWith is startNode with further environment variables.
func startNodeWith(t testing.TB, env []string, args ...string) *process {
	t.Helper()
	p := newProcess(t, env, args...)
	p.start()
	return p
}

// newProcess is a node that has not been started yet.
func newProcess(t testing.TB, env []string, args ...string) *process {
	p := &process{t: t, dir: filepath.Join(t.TempDir(), "data"), args: args, env: env}
	t.Cleanup(func() {
		p.kill()
		if log := p.log(); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || !p.harmed && strings.Contains(log, " damage=") {
			t.Errorf("log of node %s:\n%s", p.info.NodeID, log)
		}
	})
	return p
}

// start runs the node's command line, for the first time or again.
func (p *process) start() {
	p.t.Helper()
	p.launch()
	p.awaitServing()
	p.awaitTries()
}

func (p *process) launch() {
	p.t.Helper()
	log, err := os.OpenFile(p.dir+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(p.t, err)
	defer log.Close()
	cmd, exited := command(context.Background(), slices.Concat([]string{"up", "--data", p.dir}, freePorts, p.args)...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(cmd.Env, p.env...)
	if p.build != "" {
		cmd.Path, cmd.Args[0] = p.build, p.build
	}
	if len(p.within) > 0 {
		cmd.Path, cmd.Args = p.within[0], slices.Concat(p.within, cmd.Args)
	}
	check(p.t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

func (p *process) awaitServing() {
	p.t.Helper()
	eventually(p.t, "the node serves", func() bool {
		if !p.running() {
			p.t.Fatalf("the node exited with %v", p.cmd.ProcessState)
		}
		p.info, _ = client.ReadNodeInfo(p.dir)
		return p.info.PID == p.cmd.Process.Pid
	})
	p.client = p.dial(client.AgentToken)
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

func (p *process) signal(sig syscall.Signal) {
	if err := p.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("send %v: %v", sig, err)
	}
}

// kill ends the node with no warning.
func (p *process) kill() {
	if p.running() {
		p.signal(syscall.SIGKILL)
		<-p.exited
	}
}

// stop ends the node as an operator would, and checks that it went quietly.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	eventually(p.t, "the node has stopped", func() bool { return !p.running() })
	if code := p.cmd.ProcessState.ExitCode(); code != 0 {
		p.t.Errorf("the node exited with %d on SIGTERM", code)
	}
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.dir + ".log")
	return string(text)
}

// run runs a client command against the node.
func (p *process) run(args ...string) result {
	p.t.Helper()
	return run(p.t, nil, append(slices.Clone(args), "--data", p.dir)...)
}

func (p *process) invite(args ...string) string {
	p.t.Helper()
	return strings.TrimSpace(p.run(append([]string{"invite"}, args...)...).ok(p.t))
}

// cluster is nodes that have joined each other.
type cluster []*process

// startCluster runs three nodes and waits until all vote. The first gets args.
func startCluster(t testing.TB, args ...string) cluster {
	t.Helper()
	c := cluster{startNode(t, args...)}
	for range 2 {
		c = append(c, startNode(t, "--join", c[0].invite()))
	}
	nodetest.AwaitThreeVoters(c.apis()...)
	return c
}

func (c cluster) running() cluster {
	return slices.DeleteFunc(slices.Clone(c), func(p *process) bool { return !p.running() })
}

// leader waits for a running node that knows itself to lead.
func (c cluster) leader() (leader *process) {
	c[0].t.Helper()
	eventually(c[0].t, "there is a leader", func() bool {
		for _, p := range c.running() {
			if p.status().LeaderId == p.info.NodeID {
				leader = p
			}
		}
		return leader != nil
	})
	return leader
}

// followers are the running nodes that do not lead.
func (c cluster) followers() cluster {
	leader := c.leader()
	return slices.DeleteFunc(c.running(), func(p *process) bool { return p == leader })
}

// goSource copies a folder of the Go toolchain's src ("" for all of it) into a
// new project with the structural policy.
func goSource(t testing.TB, folder string) string {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(t, err)
	dir := writeProject(t, map[string]string{policyPath: structural})
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src", folder))))
	return dir
}
