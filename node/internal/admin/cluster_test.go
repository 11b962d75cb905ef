package admin

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one that says %q", err, words)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// testNode is the cluster's side of a node, on the real mesh, consensus and state.
type testNode struct {
	*Cluster
	t       *testing.T
	dir, id string
	// These are its command line.
	join    string
	replica bool
	lookAt  []string
	// build is the newest cluster version that it claims to know, or 0 for this build's.
	build uint32

	host  *mesh.Host
	state *state.Store
	raft  *consensus.Node
}

func newNode(t *testing.T, join string) *testNode {
	n := &testNode{t: t, dir: t.TempDir(), join: join}
	t.Cleanup(n.down)
	return n
}

func startNode(t *testing.T, join string) *testNode {
	t.Helper()
	n := newNode(t, join)
	check(t, n.up())
	return n
}

// startCluster returns once three nodes vote.
func startCluster(t *testing.T) (a, b, c *testNode) {
	t.Helper()
	a = startNode(t, "")
	b = startNode(t, a.invite(false))
	c = startNode(t, b.invite(false))
	for _, n := range []*testNode{a, b, c} {
		n.awaitRoles(Voter, Voter, Voter)
	}
	return a, b, c
}

// open goes as far as joining.
func (n *testNode) open(ctx context.Context) (err error) {
	key := must(mesh.LoadKey(filepath.Join(n.dir, "key")))
	host := must(mesh.Start(mesh.Config{Key: key, PortFile: filepath.Join(n.dir, "port")}))
	n.host, n.id = host, host.ID()
	n.Cluster, err = Open(ctx, Config{
		Dir: n.dir, ID: n.id, Addr: host.Addr(), Invite: n.join, Replica: n.replica, LookAt: n.lookAt,
		Join: host.Protocol("join/1", mesh.Stranger), Reachable: host.Reachable,
		Vitals: func() Vitals { return Vitals{} }, newestVersion: n.build,
		SetPeers: func(peers []Peer) {
			var admitted []mesh.Peer
			for _, peer := range peers {
				access := mesh.Member
				if peer.Guest {
					access = mesh.Guest
				}
				admitted = append(admitted, mesh.Peer{ID: peer.ID, Addr: peer.Addr, Access: access})
			}
			host.SetPeers(admitted)
		},
	})
	return err
}

func (n *testNode) up() error {
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	if err := n.open(ctx); err != nil {
		n.down()
		return err
	}
	n.state = must(state.Open(filepath.Join(n.dir, "state"), slog.New(slog.DiscardHandler)))
	n.raft = must(consensus.Open(consensus.Config{
		Dir: filepath.Join(n.dir, "raft"), ID: n.id, Machine: n.state, CheckEntry: n.state.CheckEntry, Bootstrap: n.Founding(),
		Raft: n.host.Protocol("raft/1", mesh.Member), Calls: n.host.Protocol("calls/1", mesh.Member),
	}))
	return n.Start(ctx, n.state, n.raft)
}

func (n *testNode) down() {
	var err error
	if n.Cluster != nil {
		n.Close()
	}
	if n.raft != nil {
		err = errors.Join(n.raft.Close(), n.state.Close())
	}
	if n.host != nil {
		err = errors.Join(err, n.host.Close())
	}
	n.Cluster, n.raft, n.host = nil, nil, nil
	check(n.t, err)
}

func (n *testNode) invite(guest bool) string {
	n.t.Helper()
	text, err := n.Invite(n.t.Context(), guest, 0)
	check(n.t, err)
	return text
}

// awaitRoles takes the roles in alphabetical order.
func (n *testNode) awaitRoles(want ...Role) {
	n.t.Helper()
	eventually(n.t, "the members have their roles", func() bool {
		var roles []Role
		for _, member := range n.Members() {
			roles = append(roles, member.Role)
		}
		slices.Sort(roles)
		return slices.Equal(roles, want)
	})
}

// sees returns a zero Member if the node does not list the other.
func (n *testNode) sees(other *testNode) Member {
	for _, member := range n.Members() {
		if member.ID == other.id {
			return member
		}
	}
	return Member{}
}
