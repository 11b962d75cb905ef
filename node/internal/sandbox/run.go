package sandbox

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const (
	home = "/home/gate"
	// niceness keeps gates from delaying the node's heartbeats.
	niceness = "5"
)

// Command is one program to run.
type Command struct {
	Args    []string
	Dir     string   // as the command sees it
	Env     []string // all of it; HOME and TMPDIR are empty folders unless they are set here
	Mounts  []Mount
	Network bool // share the host's network: only for fetching, never for a project's own code
	// Relay, if set, answers the command at the URL in RelayVariable, even without Network.
	Relay   http.Handler
	Timeout time.Duration
	// Stdin and Stdout, if set, are for a command that the caller talks to. Result.Output then has only its stderr.
	Stdin, Stdout *os.File
	// Poll is how often the limits are checked. Zero suits a command that ends soon.
	Poll time.Duration
}

// Result is how a command ended.
type Result struct {
	ExitCode int
	Output   string // stdout and stderr; the middle is cut from a long one
	Stopped  string // one line on the limit or the fault that ended it, if one did
	Advice   string // the next step for Stopped, if there is one
	TimedOut bool
	// NodeFault means that the result says nothing of the command: the node's disk
	// or memory ran out, or its sandbox did not start.
	NodeFault bool
}

// OK reports whether the command ran to its end and succeeded.
func (r Result) OK() bool { return r.ExitCode == 0 && r.Stopped == "" }

func (r Result) stoppedBy(s *stop) Result {
	if s != nil {
		r.Stopped, r.Advice, r.NodeFault, r.TimedOut = s.cause, s.advice, s.nodeFault, s.timedOut
	}
	return r
}

// Run returns once the command and all its children have ended.
// An error means that ctx ended, or that the node could not prepare the command.
func (s *Sandbox) Run(ctx context.Context, c Command) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	w := &watch{Sandbox: s, command: c, output: newCapture(), oomKills: oomKills(s.oomCounters)}
	defer w.close()
	if full := w.checkDisks(0); full != nil {
		return Result{ExitCode: -1}.stoppedBy(full), nil
	}
	args := s.arguments(c)
	if nice, err := exec.LookPath("nice"); err == nil {
		args = append([]string{nice, "-n", niceness}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = w.output, w.output
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Dir = "/"
	cmd.Env = []string{"HOME=" + home, "TMPDIR=/tmp"}
	if s.config.Bare {
		scratch, err := os.MkdirTemp("", "agentmesh-gate-")
		if err != nil {
			return Result{}, err
		}
		defer os.RemoveAll(scratch)
		cmd.Env = []string{"HOME=" + scratch, "TMPDIR=" + scratch}
		cmd.WaitDelay = time.Second // a child left in the background holds the output open
		lifeline, held, err := os.Pipe()
		if err != nil {
			return Result{}, err
		}
		defer closeAll([]*os.File{lifeline, held})
		cmd.ExtraFiles = []*os.File{lifeline}
	}
	cmd.Env = append(cmd.Env, c.Env...) // of two with one name, the last counts
	if c.Relay != nil {
		closeRelay, err := s.startRelay(c, cmd)
		if err != nil {
			return Result{}, err
		}
		defer closeRelay()
	}
	return w.run(ctx, cmd)
}

func (w *watch) run(ctx context.Context, cmd *exec.Cmd) (Result, error) {
	report, reporter, err := os.Pipe() // for the prologue
	if err != nil {
		return Result{}, err
	}
	defer report.Close()
	cmd.ExtraFiles = append([]*os.File{reporter}, cmd.ExtraFiles...)

	// --die-with-parent follows the starting thread, which must therefore outlive the command.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Start()
	reporter.Close()
	if err != nil {
		return Result{ExitCode: -1}.stoppedBy(w.notStarted(err.Error())), nil
	}
	w.family.root = cmd.Process.Pid
	started, exited := make(chan struct{}), make(chan struct{})
	var began bool
	go func() {
		n, _ := report.Read(make([]byte, 1)) // ends with nothing if the sandbox failed
		if began = n > 0; began {
			close(started)
		}
		_ = cmd.Wait() // the outcome is in ProcessState
		close(exited)
	}()
	stopped := w.supervise(ctx, started, exited)
	if stopped != nil {
		w.kill(cmd.Process.Pid, exited)
	} else if w.config.Bare {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // usually the group is empty by now
	}
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	result := Result{ExitCode: cmd.ProcessState.ExitCode(), Output: w.output.String()}
	if stopped == nil && result.ExitCode != 0 {
		stopped = w.explain(result.Output)
	}
	if stopped == nil && !began {
		stopped = w.notStarted(result.Output)
	}
	return result.stoppedBy(stopped), nil
}

func (s *Sandbox) notStarted(output string) *stop {
	if s.config.Bare {
		return &stop{cause: "the node could not start a command: " + output, advice: "Check its machine with `agentmesh doctor`.", nodeFault: true}
	}
	fault := diagnose(readFacts(s.bwrap, output))
	return &stop{cause: "the node's sandbox failed: " + fault.Cause, advice: "To mend it, " + fault.Advice + ".", nodeFault: true}
}
