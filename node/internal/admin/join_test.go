package admin

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/mesh"
)

func TestClusterFormsAndFindsItselfAfterARestart(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t)
	eventually(t, "one failure is survivable", func() bool { return Tolerance(c.Members()) == 1 })
	a.down()
	b.down()
	c.down()

	// All three come back on other ports.
	for _, n := range []*testNode{a, b, c} {
		check(t, os.Remove(filepath.Join(n.dir, "port")))
	}
	check(t, c.up()) // alone, and with a spent invite
	if got := Tolerance(c.Members()); got != -1 {
		t.Errorf("tolerance %d with two voters down", got)
	}
	a.lookAt = []string{c.host.Addr()}
	b.lookAt = a.lookAt
	check(t, b.up())
	eventually(t, "the new addresses are known", func() bool { return b.sees(c).Addr == c.host.Addr() })
	// An invite works through any member that it names.
	late := b.invite(false)
	check(t, a.up())
	b.down()
	startNode(t, late).awaitRoles(Replica, Voter, Voter, Voter)
}

func TestBadInvitesAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	a, other := startNode(t, ""), startNode(t, "")
	spent := a.invite(false)
	startNode(t, spent)
	expired := must(a.Invite(t.Context(), false, time.Nanosecond))
	good := a.invite(false)
	forged, misdirected := must(parseInvite(good)), must(parseInvite(other.invite(false)))
	forged.secret, misdirected.contacts = "GUESSED", forged.contacts

	n := newNode(t, "")
	for _, bad := range []struct {
		invite, want string
		logged       bool
	}{
		{"hello", "not an invite", false},
		{good[:len(good)-9], "garbled", false},
		{forged.String(), "did not issue", false},
		{misdirected.String(), "did not issue", false},
		{expired, "expired", true},
		{spent, "already used", true},
	} {
		before := a.state.AppliedIndex()
		n.join = bad.invite
		wantError(t, n.up(), bad.want)
		if !bad.logged && a.state.AppliedIndex() != before {
			t.Errorf("%s: a stranger wrote to the log", bad.want)
		}
	}
	a.awaitRoles(Replica, Voter)

	n.join = good
	check(t, n.up())
	n.down()
	n.join = other.invite(false)
	wantError(t, n.up(), "another cluster")
}

func TestJoinSurvivesACrashAtEachStep(t *testing.T) {
	t.Parallel()
	a := startNode(t, "")
	b := newNode(t, a.invite(false))
	check(t, b.open(t.Context()))
	b.down()
	// Admitted, but it never heard so; and it comes back on another port.
	check(t, os.Remove(filepath.Join(b.dir, MembershipFile)))
	check(t, os.Remove(filepath.Join(b.dir, "port")))
	check(t, b.open(t.Context()))
	b.down()
	// It has its membership, but no state.
	check(t, b.up())
	eventually(t, "the new address is known", func() bool { return a.sees(b).Addr == b.host.Addr() })
	a.awaitRoles(Replica, Voter)
}

func TestMemberThatWasAwayLearnsOfANewLeader(t *testing.T) {
	t.Parallel()
	a := startNode(t, "")
	laptop := newNode(t, a.invite(false))
	laptop.replica = true
	check(t, laptop.up())
	laptop.down()

	b := startNode(t, a.invite(false))
	startNode(t, a.invite(false)).awaitRoles(Replica, Voter, Voter, Voter)
	eventually(t, "a node that the laptop never met leads", func() bool {
		if term, err := a.raft.Leadership(t.Context()); err == nil {
			_ = term.TransferLeadership(t.Context(), b.id)
		}
		return a.raft.LeaderID() == b.id
	})
	check(t, laptop.up())
	laptop.invite(false)
	if role := laptop.sees(laptop).Role; role != Replica {
		t.Errorf("the laptop is a %s", role)
	}
}

func TestGuestGetsThePeersAndNothingElse(t *testing.T) {
	t.Parallel()
	a := startNode(t, "")
	guest := startNode(t, a.invite(true))
	a.awaitRoles(Guest, Voter)
	if must(guest.state.Cluster()).Id == must(a.state.Cluster()).Id || len(a.raft.Servers()) != 1 {
		t.Error("the guest holds the cluster's state")
	}
	if _, err := guest.host.Protocol("raft/1", mesh.Stranger).Dial(t.Context(), a.id); err == nil {
		t.Error("the guest opened a Raft stream")
	}
	_, err := guest.Invite(t.Context(), false, 0)
	wantError(t, err, "is a guest")

	guest.down()
	check(t, os.Remove(filepath.Join(guest.dir, "port")))
	b := startNode(t, a.invite(false))
	check(t, guest.up())
	eventually(t, "the guest and the new member know each other", func() bool {
		return guest.sees(b).Reachable && b.sees(guest).Addr == guest.host.Addr()
	})
}

func TestStrangersLearnNothing(t *testing.T) {
	t.Parallel()
	a, stranger := startNode(t, ""), startNode(t, "")
	id := a.currentRoster().ClusterID
	for text, want := range map[string]string{
		"not JSON": "malformed",
		`{"secret":"` + strings.Repeat("x", maxQuestionSize) + `"}`:        "too large",
		fmt.Sprintf(`{"cluster_id":%q,"address":"127.0.0.1:1"}`, id):       "not a member",
		fmt.Sprintf(`{"cluster_id":%q,"address":"a b\u001b[2J:1"}`, id):    "HOST:PORT",
		`{"cluster_id":"another","secret":"s","address":"127.0.0.1:1234"}`: "did not issue",
	} {
		conn := must(stranger.config.Join.DialAt(t.Context(), a.id, a.host.Addr()))
		must(fmt.Fprint(conn, text))
		var got answer
		check(t, json.NewDecoder(conn).Decode(&got))
		if !strings.Contains(got.Refusal, want) || len(got.Roster.Peers) > 0 {
			t.Errorf("%.40s: got %+v, want %q", text, got, want)
		}
		conn.Close()
	}
}

func TestUnreadableMembershipIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{`{"format":7,"roster":3}`: "version 7", `{"form`: "damaged", `{}`: "damaged"} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, MembershipFile), []byte(text), 0o600))
		_, err := loadMembership(dir)
		wantError(t, err, want)
	}
}
