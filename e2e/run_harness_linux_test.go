package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/agentmesh/agentmesh/internal/scriptedagent"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// scriptedRun is the command line of a run with the scripted agent.
func scriptedRun(p *process, flags ...string) []string {
	return slices.Concat([]string{"run", "--data", p.dir}, flags, []string{"--", binary, "demo", "agent"})
}

// addItem adds one that has the scripted agent run a command in each turn.
func (p *process) addItem(title string, after []string, turns ...string) string {
	p.t.Helper()
	item, err := p.client.Work().CreateWork(p.t.Context(), &agentmeshv1.CreateWorkRequest{Title: title, After: after, Body: scriptedagent.Script(turns...)})
	check(p.t, err)
	return item.Id
}

func (p *process) item(id string) *agentmeshv1.Work {
	p.t.Helper()
	item, err := p.client.Plan().GetWork(p.t.Context(), &agentmeshv1.GetWorkRequest{Id: id})
	check(p.t, err)
	return item
}

func (p *process) transcript(id string) string {
	p.t.Helper()
	transcript, err := p.dial(client.AdminToken).Plan().GetTranscript(p.t.Context(), &agentmeshv1.GetTranscriptRequest{WorkId: id})
	check(p.t, err)
	return transcript.Text
}

// awaitFile waits until an item's agent has written a file, and returns its path.
func (p *process) awaitFile(id, name string) (path string) {
	p.t.Helper()
	eventually(p.t, id+" has written "+name, func() bool {
		found, _ := filepath.Glob(filepath.Join(p.dir+"-run", id+".*", "work", name))
		path = strings.Join(found, "")
		return len(found) == 1
	})
	return path
}

// background is an `agentmesh run`. It is killed when the test ends.
type background struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func startRun(t testing.TB, args ...string) *background {
	t.Helper()
	b := &background{t: t, cmd: command(context.Background(), args...), log: filepath.Join(t.TempDir(), "run.log"), exited: make(chan struct{})}
	log, err := os.Create(b.log)
	check(t, err)
	defer log.Close()
	b.cmd.Stdout, b.cmd.Stderr = log, log
	check(t, b.cmd.Start())
	go func() {
		_ = b.cmd.Wait()
		close(b.exited)
	}()
	t.Cleanup(func() {
		if b.end(syscall.SIGKILL); t.Failed() || strings.Contains(b.output(), "DATA RACE") {
			t.Errorf("output of the run:\n%s", b.output())
		}
	})
	return b
}

func (b *background) output() string {
	text, _ := os.ReadFile(b.log)
	return string(text)
}

func (b *background) running() bool {
	select {
	case <-b.exited:
		return false
	default:
		return true
	}
}

func (b *background) wait() result {
	b.t.Helper()
	eventually(b.t, "the run has ended", func() bool { return !b.running() })
	return result{stdout: b.output(), code: b.cmd.ProcessState.ExitCode()}
}

func (b *background) end(signal syscall.Signal) result {
	b.t.Helper()
	_ = b.cmd.Process.Signal(signal) // it may have ended
	return b.wait()
}

// descendants lists the processes below one.
func descendants(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			pids = append(append(pids, child), descendants(child)...)
		}
	}
	return pids
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.TrimSpace(strings.ReplaceAll(string(text), "\x00", " "))
}

func (b *background) agents() []int {
	return slices.DeleteFunc(descendants(b.cmd.Process.Pid), func(pid int) bool { return commandLine(pid) != binary+" demo agent" })
}

func anyAlive(pids []int) bool {
	return slices.ContainsFunc(pids, func(pid int) bool { return commandLine(pid) != "" })
}
