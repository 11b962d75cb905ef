package consensus

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/mesh"
)

var debug = flag.Bool("debug", false, "print the nodes' logs")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// ledger numbers each distinct command, and chains a digest over everything that it is given.
// It outlives its node, as a state on disk would.
type ledger struct {
	mu       sync.Mutex
	state    ledgerState
	restores int
	broken   error
	// restoring, if set before the node starts, runs at the start of each restore.
	restoring func()
}

type ledgerState struct {
	Applied uint64
	Digest  [32]byte
	Numbers map[string]int
}

func newLedger() *ledger { return &ledger{state: ledgerState{Numbers: map[string]int{}}} }

// nameOf lets a command be padded to any size.
func nameOf(data []byte) string { return string(data[:min(len(data), 32)]) }

func (l *ledger) Apply(entries []Entry) (results [][]byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken != nil {
		return nil, l.broken
	}
	for _, entry := range entries {
		if entry.Index <= l.state.Applied {
			return nil, fmt.Errorf("entry %d came after entry %d", entry.Index, l.state.Applied)
		}
		name := nameOf(entry.Data)
		l.state.Applied = entry.Index
		l.state.Digest = sha256.Sum256(fmt.Append(l.state.Digest[:], entry.Index, name, len(entry.Data)))
		if l.state.Numbers[name] == 0 {
			l.state.Numbers[name] = len(l.state.Numbers) + 1
		}
		results = append(results, []byte(strconv.Itoa(l.state.Numbers[name])))
	}
	return results, nil
}

func (l *ledger) AppliedIndex() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.Applied
}

func (l *ledger) view() ledgerState {
	l.mu.Lock()
	defer l.mu.Unlock()
	view := l.state
	view.Numbers = maps.Clone(view.Numbers)
	return view
}

func (l *ledger) number(data []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.Numbers[nameOf(data)]
}

func (s ledgerState) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(must(json.Marshal(s)))
	return int64(n), err
}

func (l *ledger) Snapshot() (io.WriterTo, func(), error) { return l.view(), func() {}, nil }

func (l *ledger) Restore(r io.Reader) error {
	if l.restoring != nil {
		l.restoring()
	}
	var state ledgerState
	if err := json.NewDecoder(r).Decode(&state); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	l.restores++
	return nil
}

// member is a node on a real libp2p host, with a real log.
type member struct {
	*Node
	id, dir string
	addr    string
	host    *mesh.Host // nil while the node is down
	ledger  *ledger
	replica bool
	cutOff  bool
	mute    sync.RWMutex // while it is locked, the node says nothing, as if it were paused
}

// mutable is a network on which a member can be silenced with its connections open.
type mutable struct {
	Network
	mute *sync.RWMutex
}

func (m mutable) Dial(ctx context.Context, id string) (net.Conn, error) {
	conn, err := m.Network.Dial(ctx, id)
	return mutableConn{conn, m.mute}, err
}

func (m mutable) Listen() (net.Listener, error) {
	listener, err := m.Network.Listen()
	return mutableListener{listener, m.mute}, err
}

type mutableListener struct {
	net.Listener
	mute *sync.RWMutex
}

func (l mutableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return mutableConn{conn, l.mute}, err
}

type mutableConn struct {
	net.Conn
	mute *sync.RWMutex
}

func (c mutableConn) Write(data []byte) (int, error) {
	c.mute.RLock()
	conn := c.Conn
	c.mute.RUnlock()
	return conn.Write(data)
}

type cluster struct {
	t       testing.TB
	members []*member
	adjust  func(*Config)
}

// newCluster returns once every node that should vote does.
func newCluster(t testing.TB, size int, adjust func(*Config)) *cluster {
	c := &cluster{t: t, adjust: adjust}
	for range size {
		c.add(false)
	}
	c.awaitVoters(min(maxVoters, size-1+size%2))
	return c
}

func (c *cluster) add(replica bool) *member {
	m := &member{dir: c.t.TempDir(), ledger: newLedger(), replica: replica}
	c.members = append(c.members, m)
	c.t.Cleanup(func() {
		m.crash()
		if m.Node == nil {
			return
		}
		select {
		case err := <-m.Failed():
			c.t.Errorf("a node failed: %v", err)
		default:
		}
	})
	c.start(m)
	return m
}

func (c *cluster) start(m *member) {
	key := must(mesh.LoadKey(filepath.Join(m.dir, "key")))
	m.host = must(mesh.Start(mesh.Config{Key: key, PortFile: filepath.Join(m.dir, "port")}))
	m.id, m.addr = m.host.ID(), m.host.Addr()
	config := Config{
		Dir: filepath.Join(m.dir, "raft"), ID: m.id, Machine: m.ledger, Bootstrap: len(c.members) == 1,
		Raft:  mutable{m.host.Protocol("raft/1", mesh.Member), &m.mute},
		Calls: mutable{m.host.Protocol("calls/1", mesh.Member), &m.mute},
	}
	if *debug {
		config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("at", m.id[48:])
	}
	if c.adjust != nil {
		c.adjust(&config)
	}
	m.Node = must(Open(config))
	c.publish()
}

// publish tells every running node of the members, and cuts the links between those that are cut off and the rest.
func (c *cluster) publish() {
	for _, m := range c.running() {
		var peers []mesh.Peer
		var members []Member
		for _, other := range c.members {
			members = append(members, Member{ID: other.id, MayVote: !other.replica})
			if other.cutOff == m.cutOff {
				peers = append(peers, mesh.Peer{ID: other.id, Addr: other.addr, Access: mesh.Member})
			}
		}
		m.host.SetPeers(peers)
		m.SetMembers(members)
	}
}

// crash takes the node off the network before it can hand anything over.
func (m *member) crash() {
	if m.host == nil {
		return
	}
	err := m.host.Close()
	if m.Node != nil {
		m.cancel(ErrClosed)
		err = errors.Join(err, m.Close())
	}
	if err != nil {
		panic(err)
	}
	m.host = nil
}

func (c *cluster) running() []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.host == nil })
}

func (c *cluster) leader() (leader *member) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		for _, m := range c.running() {
			if _, err := m.Leadership(context.Background()); err == nil && !m.cutOff {
				leader = m
			}
		}
		return leader != nil
	})
	return leader
}

func (c *cluster) followers() []*member {
	leader := c.leader()
	return slices.DeleteFunc(c.running(), func(m *member) bool { return m == leader })
}

func (c *cluster) awaitVoters(count int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint(count, " nodes vote"), func() bool {
		return !slices.ContainsFunc(c.running(), func(m *member) bool {
			return len(m.voters()) != count || len(m.Servers()) != len(c.members)
		})
	})
}

// propose also checks the promise that the proposer's own state includes the entry.
func (m *member) propose(t testing.TB, data []byte) {
	t.Helper()
	result, err := m.Propose(context.Background(), data)
	if err != nil {
		t.Errorf("propose %q: %v", nameOf(data), err)
	} else if own := strconv.Itoa(m.ledger.number(data)); own != string(result) {
		t.Errorf("%q is number %s, but %s in the proposer's state", nameOf(data), result, own)
	}
}

// awaitAgreement checks that all running nodes come to one history, of so many distinct commands.
func (c *cluster) awaitAgreement(commands int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("all nodes agree on ", commands, " commands"), func() bool {
		want := c.running()[0].ledger.view()
		return len(want.Numbers) == commands && !slices.ContainsFunc(c.running(), func(m *member) bool {
			return m.ledger.view().Digest != want.Digest
		})
	})
}

func padded(size int, name ...any) []byte {
	return append(fmt.Appendf(nil, "%-32s", fmt.Sprint(name...)), make([]byte, size-32)...)
}
