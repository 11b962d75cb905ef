package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/agentmesh/agentmesh/node/internal/hosttools"
	"github.com/agentmesh/agentmesh/node/internal/sandbox"
)

// RiskUnsandboxed is the name by which a user accepts Config.NoSandbox.
const RiskUnsandboxed = "no-sandbox"

const (
	// forever stands for no timeout.
	forever = 100 * 365 * 24 * time.Hour
	// With many agents that run for long, looking at every process four times a second would be the runner's main work.
	limitsPoll = 2 * time.Second
)

// machine runs programs for attempts.
type machine struct {
	root, binary string
	agent        Agent
	tools        *hosttools.Tools
	// box is for all that an agent may have touched, and bare for making a folder.
	box, bare *sandbox.Sandbox
	// env and files are for fetching, and hold no login.
	env   []string
	files []hosttools.File
	// checkouts has a place for each folder that is being made. Fifty at once would starve the renewal of their own leases.
	checkouts *semaphore.Weighted
}

func newMachine(cfg Config) (m *machine, err error) {
	m = &machine{binary: cfg.Binary, agent: cfg.Agent, tools: hosttools.Find(), checkouts: semaphore.NewWeighted(int64(2 * runtime.GOMAXPROCS(0)))}
	if m.root, err = filepath.Abs(cfg.Dir); err == nil {
		err = os.MkdirAll(m.downloads(), 0o700)
	}
	if err == nil {
		m.root, err = filepath.EvalSymlinks(m.root)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no place for the agents' folders: name one with --dir: %w", err)
	}
	if m.agent.Command, err = m.tools.ShowCommand(cfg.Agent.Command); err != nil {
		return nil, fmt.Errorf("the agent's program cannot be run: check its name, and that it is executable: %w", err)
	}
	m.env = slices.Concat(hosttools.NetworkVariables(), m.tools.Registries(), hosttools.WithoutLogins(m.tools.GoFetch))
	m.files = hosttools.FetchFiles(m.env)
	visible := append(m.tools.Visible, m.binary)
	for _, path := range cfg.Show {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("--show names nothing that is there: %w", err)
		}
		path, _ = filepath.Abs(path) // it has just been found
		visible = append(visible, path)
	}
	m.box, err = sandbox.New(sandbox.Config{Bare: cfg.NoSandbox, Tools: visible, Hide: append([]string{m.root}, cfg.Hide...)})
	if fault, is := errors.AsType[*sandbox.Error](err); is {
		advice := strings.Replace(strings.TrimSuffix(fault.Advice, ", and restart the node"), "run the node in", "run agents in", 1)
		return nil, fmt.Errorf("agents need a sandbox, and %s: %s.\nWithout one, an agent can read and change all that you can, the node's data and tokens too. "+
			"To go ahead so, add --accept-risk %s", fault.Cause, advice, RiskUnsandboxed)
	} else if err != nil {
		return nil, err
	}
	m.bare, err = sandbox.New(sandbox.Config{Bare: true})
	return m, err
}

// downloads is the package managers' cache. Only the set-up of a new folder writes it, which runs nothing but landed code.
func (m *machine) downloads() string { return filepath.Join(m.root, "downloads") }

// command runs in an attempt's sandbox.
func (m *machine) command(d *attemptDir, args ...string) sandbox.Command {
	modules := filepath.Join(m.downloads(), "go")
	c := sandbox.Command{
		Args: args, Dir: d.work(), Network: true, Timeout: forever, Poll: limitsPoll,
		Env: slices.Concat(m.tools.Env, m.env, []string{
			"HOME=" + d.home(), "AGENTMESH_DATA=" + d.node(), "PATH=" + strings.Join(append([]string{d.programs()}, m.tools.Path...), ":"),
			"LANG=C.UTF-8", "TERM=dumb", "NO_COLOR=1", "USER=agent", "SHELL=" + shell(),
		}),
	}
	for _, file := range m.files {
		c.Mounts = append(c.Mounts, sandbox.Mount{Source: file.Source, Target: file.Name})
	}
	for _, dir := range []string{d.work(), d.home(), d.given(), m.downloads()} {
		c.Mounts = append(c.Mounts, sandbox.Mount{Source: dir, Target: dir, Writable: dir == d.work() || dir == d.home()})
	}
	// The agent cannot replace a mount, so outside the sandbox .git is an empty folder, however the runner ends.
	c.Mounts = append(c.Mounts, sandbox.Mount{Source: d.git(), Target: d.dotGit(), Writable: true})
	// Go keeps dependencies outside the folder, so the agent's own cache fills from the set-up's.
	if m.tools.GoRoot != "" {
		proxies := "file://" + (&url.URL{Path: filepath.Join(modules, "cache", "download")}).EscapedPath()
		if own := valueOf(m.env, "GOPROXY"); own != "" {
			proxies += "," + own
		}
		c.Env = append(c.Env, "GOPROXY="+proxies)
	}
	return c
}

func shell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// withDownloads lets a command fill the shared cache.
func (m *machine) withDownloads(c sandbox.Command) sandbox.Command {
	c.Mounts = append(c.Mounts, sandbox.Mount{Source: m.downloads(), Target: m.downloads(), Writable: true})
	for name, folder := range map[string]string{"GOMODCACHE": "go", "npm_config_cache": "npm", "PIP_CACHE_DIR": "pip", "UV_CACHE_DIR": "uv"} {
		c.Env = append(c.Env, name+"="+filepath.Join(m.downloads(), folder))
	}
	c.Env = append(c.Env, "GOPROXY="+valueOf(m.env, "GOPROXY"), "GOFLAGS=-modcacherw", "UV_LINK_MODE=copy")
	return c
}

func (m *machine) stepCommand(d *attemptDir, name stepName, args ...string) sandbox.Command {
	return m.command(d, slices.Concat([]string{m.binary, StepCommand, string(name)}, args)...)
}

// step returns a step's reply and its log. waiting hears where in the queue a landing is.
func (m *machine) step(ctx context.Context, box *sandbox.Sandbox, c sandbox.Command, waiting func(string)) (reply stepReply, log string, err error) {
	output, input, err := os.Pipe()
	if err != nil {
		return reply, "", fatal("%s", err)
	}
	c.Stdout = input
	replies := make(chan *stepReply)
	go func() {
		var last *stepReply
		for lines := json.NewDecoder(io.LimitReader(output, 4<<20)); last == nil; {
			var line stepReply
			if lines.Decode(&line) != nil {
				break
			} else if line.Waiting == "" {
				last = &line
			} else {
				waiting(line.Waiting)
			}
		}
		output.Close()
		replies <- last
	}()
	result, err := box.Run(ctx, c)
	input.Close()
	_ = output.SetReadDeadline(time.Now().Add(time.Second)) // with no sandbox, a child may hold the pipe still
	switch last := <-replies; {
	case ctx.Err() != nil:
		return reply, "", context.Cause(ctx)
	case err != nil:
		return reply, "", fatal("%s", err)
	case last == nil || !result.OK():
		return reply, result.Output, endOf(fmt.Sprintf("the step %q in the folder", c.Args[2]), result)
	default:
		return *last, result.Output, nil
	}
}

// endOf says why a program has ended that should not have.
func endOf(program string, result sandbox.Result) *ending {
	const shown = 1500
	switch said := strings.TrimSpace(result.Output); {
	case result.NodeFault:
		return fatal("%s could not run on this machine: %s", program, result.Stopped)
	case result.Stopped != "":
		return needsPerson("%s was stopped: it %s", program, result.Stopped)
	case said == "":
		return failed("%s exited with %d", program, result.ExitCode)
	default:
		return failed("%s exited with %d: %s", program, result.ExitCode, said[max(0, len(said)-shown):])
	}
}

// program is an agent's process, with all that it starts.
type program struct {
	in, out *os.File
	kill    context.CancelFunc
	exited  chan struct{}
	// result and err are set once it has exited.
	result sandbox.Result
	err    error
}

func (m *machine) startAgent(d *attemptDir) (*program, error) {
	if err := writeFiles(d.home(), m.agent.Home); err != nil {
		return nil, failed("the agent's home could not be filled: %s", err)
	}
	c := m.command(d, m.agent.Command...)
	c.Env = append(c.Env, m.agent.Env...)
	p := &program{exited: make(chan struct{})}
	var inErr, outErr error
	c.Stdin, p.in, inErr = os.Pipe()
	p.out, c.Stdout, outErr = os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, fatal("%s", err)
	}
	// It outlives the attempt's context, so that a cancelled turn can wind down.
	ctx, kill := context.WithCancel(context.Background())
	p.kill = kill
	go func() {
		p.result, p.err = m.box.Run(ctx, c)
		close(p.exited)
		c.Stdin.Close()
		c.Stdout.Close()
		_ = p.out.SetReadDeadline(time.Now().Add(time.Second)) // as for a step
	}()
	return p, nil
}

func (p *program) stop() {
	p.kill()
	<-p.exited
	p.in.Close()
	p.out.Close()
}

func valueOf(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
