package alert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/internal/notify"
)

const (
	lookEvery = 2 * time.Second
	// DefaultTimeout is how long one run of the command may take.
	DefaultTimeout = 30 * time.Second
	// The command runs this often in a burst, and then once in each pause. What has to wait is told later, if it still holds.
	burst, pause = 20, 3 * time.Second
	// maxComplaint is how much of a failed command's stderr goes into the log.
	maxComplaint = 1 << 10
)

// Notifier runs the command, once at a time. Nothing else in the node waits for it.
type Notifier struct {
	// Command is a line for sh. It is never logged, since a chat's address is often a secret.
	Command string
	Timeout time.Duration
	Sources []func(context.Context) ([]Need, error)
	Ledger  *Ledger
	// Dashboard is the address of this node's.
	Dashboard url.URL
	Logger    *slog.Logger
}

// Run tells of needs until ctx ends. Looking for them takes a twentieth of the time at most.
func (t Notifier) Run(ctx context.Context) {
	allowance := rate.NewLimiter(rate.Every(pause), burst)
	for {
		began := time.Now()
		needs := t.untold(ctx)
		rest := max(lookEvery, min(20*time.Since(began), time.Minute))
		if !t.tellSome(ctx, needs, allowance) {
			rest /= 4
		}
		if !notify.Sleep(ctx, rest) {
			return
		}
	}
}

func (t Notifier) untold(ctx context.Context) (needs []Need) {
	for _, source := range t.Sources {
		found, err := source(ctx)
		if err != nil && ctx.Err() == nil {
			t.Logger.Warn("cannot tell all that needs a person", "error", err)
		}
		needs = append(needs, slices.DeleteFunc(found, t.Ledger.isTold)...)
	}
	slices.SortStableFunc(needs, func(a, b Need) int {
		return cmp.Compare(slices.Index(byUrgency, a.Kind), slices.Index(byUrgency, b.Kind))
	})
	return needs
}

// tellSome stops once the list is old, so that what has been met meanwhile is not told, and what is more urgent goes first.
func (t Notifier) tellSome(ctx context.Context, needs []Need, allowance *rate.Limiter) (all bool) {
	began := time.Now()
	for _, n := range needs {
		// Several nodes may have reported one need.
		if t.Ledger.isTold(n) {
			continue
		}
		if time.Since(began) > lookEvery || allowance.Wait(ctx) != nil {
			return false
		}
		if t.Ledger.isTold(n) || !t.Ledger.win(ctx, n) {
			continue
		}
		logger := t.Logger.With("kind", n.Kind, "id", n.ID)
		if err := t.tell(ctx, n); err != nil {
			logger.Warn("the notify command failed, and is not run again for this", "error", err, "next", n.Next)
		} else {
			logger.Info("ran the notify command")
		}
	}
	return true
}

func (t Notifier) tell(ctx context.Context, n Need) error {
	input, err := json.Marshal(t.complete(n))
	if err != nil {
		return err
	}
	// The need is claimed, so a node that stops gives the command a moment to end.
	running, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	complaint := &firstBytes{}
	cmd := exec.CommandContext(running, "/bin/sh", "-c", t.Command)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(input, '\n')), complaint
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return strings.HasPrefix(name, "AGENTMESH_") && name != "AGENTMESH_DATA"
	})
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err = cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(running.Err(), context.DeadlineExceeded):
		return fmt.Errorf("it was ended after %s", t.Timeout)
	}
	return fmt.Errorf("%w: %s", err, fitToLeave(string(complaint.kept)))
}

// complete adds what this node knows, and makes agents' text fit to leave it.
func (t Notifier) complete(n Need) Need {
	n.Text, n.Agent, n.Intent = fitToLeave(n.Text), fitToLeave(n.Agent), fitToLeave(n.Intent)
	n.Time = time.Now().UTC().Format(time.RFC3339)
	page := url.Values{"page": {"overview"}}
	switch {
	case n.Escalation != "":
		page = url.Values{"page": {"escalations"}, "id": {n.Escalation}}
	case n.Alias != "":
		page = url.Values{"page": {"agents"}, "alias": {n.Alias}}
	case n.Item != "":
		page = url.Values{"page": {"board"}, "id": {n.Item}}
	}
	if n.Codebase != "" {
		page.Set("codebase", n.Codebase)
		n.Next += " --codebase " + n.Codebase
	}
	n.URL = t.Dashboard.String() + "#" + page.Encode()
	return n
}

type firstBytes struct{ kept []byte }

func (b *firstBytes) Write(data []byte) (int, error) {
	b.kept = append(b.kept, data[:min(len(data), maxComplaint-len(b.kept))]...)
	return len(data), nil
}
