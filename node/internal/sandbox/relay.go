package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
)

// RelayVariable names the variable that holds the base URL of Command.Relay, with no slash at its end.
const RelayVariable = "AGENTMESH_RELAY"

// A socket stays in the network where it was made. So the node's own program runs in the sandbox for a moment,
// ahead of the command, listens on the loopback there, and hands the socket out to the node.
const (
	// relayAddress is fixed because build tools file what they fetched under its URL.
	relayAddress  = "127.0.0.1:28517"
	relayArgument = "open-sandbox-relay"
	relayChannel  = 4 // the descriptor that leads to the node; the next is the node's program
	openRelay     = `/proc/self/fd/5 ` + relayArgument + ` || exit; exec 4>&- 5<&-; `

	maxRelayConnections = 256
)

// This is not left to main, so that any program which links the package can serve, a test too.
func init() {
	if len(os.Args) != 2 || os.Args[1] != relayArgument {
		return
	}
	if err := sendListener(); err != nil {
		fmt.Fprintln(os.Stderr, "open the relay:", err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func sendListener() error {
	listener, err := net.Listen("tcp4", relayAddress)
	if err != nil {
		return err
	}
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return err
	}
	var sent error
	err = socket.Control(func(fd uintptr) { sent = syscall.Sendmsg(relayChannel, []byte{0}, syscall.UnixRights(int(fd)), nil, 0) })
	return errors.Join(err, sent)
}

func receiveListener(channel *net.UnixConn) (net.Listener, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	_, size, _, _, err := channel.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the sandbox sent no socket")
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fds[0]), "relay")
	defer socket.Close()
	return net.FileListener(socket)
}

// relaysInside reports whether the command has a relay, and a loopback of its own to put it on.
func (s *Sandbox) relaysInside(c Command) bool { return c.Relay != nil && !s.config.Bare && !c.Network }

// startRelay gives cmd what it needs to reach c.Relay.
func (s *Sandbox) startRelay(c Command, cmd *exec.Cmd) (stop func(), err error) {
	if !s.relaysInside(c) {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("open the relay: %w", err)
		}
		secret := "/" + rand.Text() // the machine's other users share this loopback
		cmd.Env = append(cmd.Env, RelayVariable+"=http://"+listener.Addr().String()+secret)
		return serve(http.StripPrefix(secret, c.Relay), func() (net.Listener, error) { return listener, nil }), nil
	}
	// This name holds even if an upgrade has replaced the file.
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, fmt.Errorf("open the relay: %w", err)
	}
	ours, theirs, err := socketPair()
	if err != nil {
		program.Close()
		return nil, fmt.Errorf("open the relay: %w", err)
	}
	cmd.Env = append(cmd.Env, RelayVariable+"=http://"+relayAddress)
	cmd.ExtraFiles = []*os.File{theirs, program}
	stopServing := serve(c.Relay, func() (net.Listener, error) { return receiveListener(ours) })
	return func() {
		ours.Close()
		theirs.Close()
		program.Close()
		stopServing()
	}, nil
}

func serve(handler http.Handler, listen func() (net.Listener, error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// A sandbox that sent no listener did not start its command, and is reported as that.
		if listener, err := listen(); err == nil {
			_ = server.Serve(netutil.LimitListener(listener, maxRelayConnections)) // ends with ErrServerClosed
		}
	}()
	return func() {
		cancel()
		server.Close()
		<-done
	}
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	// Not every system can set the flag as it makes the pair, and no other command may inherit it.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "relay"), os.NewFile(uintptr(fds[1]), "relay")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}
