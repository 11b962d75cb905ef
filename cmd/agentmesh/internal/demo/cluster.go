package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// patience bounds each wait for the nodes.
const patience = 2 * time.Minute

// node is a process of its own, so that it can really be killed.
type node struct {
	name, dir string
	command   []string

	info   client.NodeInfo
	client *client.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

func newNode(binary, root string, number int, args ...string) *node {
	dir := filepath.Join(root, fmt.Sprint("node", number))
	up := []string{binary, "up", "--data", dir, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--p2p", "127.0.0.1:0"}
	return &node{name: fmt.Sprint("node ", number), dir: dir, command: slices.Concat(up, args)}
}

// environment leaves out the user's own settings, such as a broker, which are not for these nodes.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "AGENTMESH_") })
}

func (n *node) start(ctx context.Context) error {
	log, err := os.Create(n.dir + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.Command(n.command[0], n.command[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = environment()
	if err := cmd.Start(); err != nil {
		return err
	}
	n.cmd, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the log says why it ended
		close(exited)
	}()
	err = await(ctx, n.name+" to serve", func() (bool, error) {
		if !n.running() {
			text, _ := os.ReadFile(log.Name())
			return false, fmt.Errorf("%s did not start:\n%s", n.name, text)
		}
		n.info, _ = client.ReadNodeInfo(n.dir)
		return n.info.PID == cmd.Process.Pid, nil
	})
	if err == nil {
		n.client, err = client.Open(n.dir, client.AgentToken)
	}
	return err
}

func (n *node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

func (n *node) kill() {
	if n.client != nil {
		_ = n.client.Close()
	}
	if n.running() {
		_ = n.cmd.Process.Kill() // fails only if it has just ended
		<-n.exited
	}
}

func (n *node) invite(ctx context.Context) (string, error) {
	operator, err := client.Open(n.dir, client.AdminToken)
	if err != nil {
		return "", err
	}
	defer operator.Close()
	return operator.Invite(ctx, &agentmeshv1.InviteRequest{})
}

// awaitStatus returns the node's first status that satisfies a condition.
func (n *node) awaitStatus(ctx context.Context, what string, holds func(*agentmeshv1.StatusResponse) bool) (status *agentmeshv1.StatusResponse, err error) {
	err = await(ctx, what, func() (bool, error) {
		status, err = n.client.Status(ctx)
		return err == nil && holds(status), err
	})
	return status, err
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("gave up waiting for "+what))
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
