package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pubsubpb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/peer"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func configIn(dir string) Config {
	return Config{Key: must(LoadKey(filepath.Join(dir, "key"))), PortFile: filepath.Join(dir, "port")}
}

func start(t *testing.T, config Config) *Host {
	h := must(Start(config))
	t.Cleanup(func() { h.Close() })
	return h
}

func newHost(t *testing.T) *Host { return start(t, configIn(t.TempDir())) }

func as(access Access, h *Host) Peer { return Peer{ID: h.ID(), Addr: h.Addr(), Access: access} }

func next[T any](t *testing.T, values <-chan T) T {
	t.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// greet answers each stream with the id of the node that opened it, then echoes.
func greet(p *Protocol) {
	listener := must(p.Listen())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				fmt.Fprintln(conn, conn.RemoteAddr())
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
}

type subscriber struct {
	messages chan []byte
	joined   chan string
}

func subscribe(h *Host, least Access) subscriber {
	s := subscriber{messages: make(chan []byte, gossipQueue), joined: make(chan string, 64)}
	must(h.Gossip(least).Subscribe("news",
		func(_ string, data []byte) { s.messages <- data },
		func(node string) { s.joined <- node }))
	return s
}

func publish(t *testing.T, h *Host, least Access, data string) {
	t.Helper()
	if err := h.Gossip(least).Publish(t.Context(), "news", []byte(data)); err != nil {
		t.Fatal(err)
	}
}

func TestKeyIsKeptPrivateAndChecked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if first, second := must(LoadKey(path)), must(LoadKey(path)); first.NodeID() != second.NodeID() {
		t.Error("the id changed between loads")
	}
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode %o", mode)
	}
	for text, want := range map[string]string{"": "damaged", keyFormat + " AAAA": "damaged", "agentmesh-node-key-v9 AAAA": "key-v9"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := LoadKey(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPortInUseIsRefused(t *testing.T) {
	config := configIn(t.TempDir())
	config.Listen = newHost(t).Addr()
	if _, err := Start(config); !errors.Is(err, syscall.EADDRINUSE) {
		t.Fatalf("got %v", err)
	}
}

func TestAnAddressWithNoHostIsLoopback(t *testing.T) {
	config := configIn(t.TempDir())
	config.Listen = ":0"
	if addr := start(t, config).Addr(); !strings.HasPrefix(addr, "127.0.0.1:") {
		t.Errorf("it listens at %s", addr)
	}
}

func TestAdvertisedAddress(t *testing.T) {
	bound := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7}
	for configured, want := range map[string]string{
		"": "127.0.0.1:7", "a.example:9": "a.example:9", "[::1]:0": "[::1]:7",
		"0.0.0.0:9": "", "a.example": "", "a.example:99999": "", "a/tcp/1:9": "",
	} {
		if got, err := advertised(configured, bound); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", configured, got, err, want)
		}
	}
}

func TestStreamsNeedAccess(t *testing.T) {
	server := newHost(t)
	clients := []*Host{Stranger: newHost(t), Guest: newHost(t), Member: newHost(t)}
	server.SetPeers([]Peer{as(Guest, clients[Guest]), as(Member, clients[Member])})
	for least := Stranger; least <= Member; least++ {
		greet(server.Protocol(least.String(), least))
		for access, client := range clients {
			conn, err := client.Protocol(least.String(), least).DialAt(t.Context(), server.ID(), server.Addr())
			if allowed := Access(access) >= least; allowed != (err == nil) {
				t.Fatalf("a %v on a stream for a %v: %v", Access(access), least, err)
			}
			if err != nil {
				continue
			}
			var seen string
			if must(fmt.Fscanln(conn, &seen)); seen != client.ID() {
				t.Errorf("the server saw %s, not %s", seen, client.ID())
			}
		}
	}

	greet(clients[Guest].Protocol("code", Stranger))
	if _, err := server.Protocol("code", Member).Dial(t.Context(), clients[Guest].ID()); err == nil {
		t.Error("a members' stream was opened to a guest")
	}
	if _, err := clients[Stranger].Protocol("stranger", Stranger).DialAt(t.Context(), newHost(t).ID(), server.Addr()); err == nil {
		t.Error("a node passed for another")
	}
}

func TestRemovedNodeIsCutOff(t *testing.T) {
	server, client := newHost(t), newHost(t)
	server.SetPeers([]Peer{as(Member, client)})
	client.SetPeers([]Peer{as(Member, server)})
	greet(server.Protocol("raft", Member))
	conn := must(client.Protocol("raft", Member).Dial(t.Context(), server.ID()))

	server.SetPeers(nil)
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.ReadAll(conn); os.IsTimeout(err) {
		t.Error("the open stream survived")
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if _, err := client.Protocol("raft", Member).Dial(ctx, server.ID()); err == nil {
		t.Error("a new stream was accepted")
	}
}

func TestDialAfterCloseFails(t *testing.T) {
	closed, other := newHost(t), newHost(t)
	closed.Close()
	if _, err := closed.Protocol("join", Stranger).DialAt(t.Context(), other.ID(), other.Addr()); err == nil {
		t.Error("a closed host dialled")
	}
}

func TestGossipCarriesBurstsAndFullEnvelopes(t *testing.T) {
	a, b := newHost(t), newHost(t)
	atA, atB := subscribe(a, Member), subscribe(b, Member)
	// They meet as strangers, as in a join.
	greet(a.Protocol("join", Stranger))
	must(b.Protocol("join", Stranger).DialAt(t.Context(), a.ID(), a.Addr()))
	a.SetPeers([]Peer{as(Member, b)})
	b.SetPeers([]Peer{as(Member, a)})
	next(t, atA.joined)

	const burst = 500
	for i := range burst {
		publish(t, a, Member, fmt.Sprint(i))
	}
	large := bytes.Repeat([]byte("x"), maxGossipSize)
	publish(t, a, Member, string(large))
	for i := range burst {
		if got := string(next(t, atB.messages)); got != fmt.Sprint(i) {
			t.Fatalf("message %d is %.20q", i, got)
		}
	}
	if !bytes.Equal(next(t, atB.messages), large) {
		t.Error("the large message changed")
	}
	if len(atA.messages) != 0 {
		t.Error("a node heard itself")
	}
	if err := a.Gossip(Member).Publish(t.Context(), "news", append(large, 0)); err == nil {
		t.Error("a message over the limit was taken")
	}
}

func TestMemberTopicsExcludeGuests(t *testing.T) {
	a, b, guest := newHost(t), newHost(t), newHost(t)
	secretA, secretB, secretGuest := subscribe(a, Member), subscribe(b, Member), subscribe(guest, Member)
	openA, openGuest := subscribe(a, Guest), subscribe(guest, Guest)
	for _, h := range []*Host{a, b, guest} {
		h.SetPeers([]Peer{as(Member, a), as(Member, b), as(Guest, guest)})
	}
	next(t, openA.joined)
	next(t, openGuest.joined)
	if node := next(t, secretA.joined); node != b.ID() {
		t.Fatal("the guest joined a members' topic")
	}

	publish(t, guest, Member, "forged")
	publish(t, a, Member, "code")
	publish(t, guest, Guest, "hello")
	next(t, openA.messages)
	publish(t, a, Guest, "welcome")
	next(t, openGuest.messages)
	if got := string(next(t, secretB.messages)); got != "code" {
		t.Errorf("a member received %q", got)
	}
	if len(secretGuest.messages)+len(secretGuest.joined)+len(secretA.messages)+len(secretA.joined) != 0 {
		t.Error("something crossed between the guest and a members' topic")
	}
}

func TestNodesThatOnlyDialOutHearEachOtherThroughAThird(t *testing.T) {
	server, a, b := newHost(t), newHost(t), newHost(t)
	for _, h := range []*Host{server, a, b} {
		h.SetPeers([]Peer{as(Member, server), {ID: a.ID(), Access: Member}, {ID: b.ID(), Access: Member}})
	}
	subscribe(server, Member)
	atB := subscribe(b, Member)
	for deadline := time.Now().Add(patience); len(atB.messages) == 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("nothing was passed on")
		}
		publish(t, a, Member, "hello")
	}
	if a.Reachable(b.ID()) {
		t.Error("the two have a connection of their own")
	}
}

func TestRestartedNodeIsFoundAgain(t *testing.T) {
	dir := t.TempDir()
	a, b := newHost(t), start(t, configIn(dir))
	atA := subscribe(a, Member)
	a.SetPeers([]Peer{as(Member, b)})
	// More restarts than gossipsub's own four attempts. b has no address for a, so a must redial.
	for round := range 6 {
		atB := subscribe(b, Member)
		b.SetPeers([]Peer{{ID: a.ID(), Access: Member}})
		next(t, atA.joined)
		publish(t, a, Member, fmt.Sprint(round))
		if got := string(next(t, atB.messages)); got != fmt.Sprint(round) || !a.Reachable(b.ID()) {
			t.Fatalf("round %d: received %q, reachable %v", round, got, a.Reachable(b.ID()))
		}
		b.Close()
		b = start(t, configIn(dir))
	}
}

func TestOnlyGuestsAreScreened(t *testing.T) {
	member, guest := newHost(t), newHost(t)
	atMember, atGuest := subscribe(member, Guest), subscribe(guest, Guest)
	member.Gossip(Guest).ScreenGuests(func(node string, relayed bool, data []byte) bool {
		return node == guest.ID() && !relayed && string(data) != "noise"
	})
	guest.Gossip(Guest).ScreenGuests(func(string, bool, []byte) bool { return false })
	member.SetPeers([]Peer{as(Guest, guest)})
	guest.SetPeers([]Peer{as(Member, member)})
	next(t, atMember.joined)
	next(t, atGuest.joined)
	publish(t, guest, Guest, "noise")
	publish(t, guest, Guest, "hello")
	publish(t, member, Guest, "welcome")
	if got := string(next(t, atMember.messages)) + " " + string(next(t, atGuest.messages)); got != "hello welcome" {
		t.Errorf("got %q", got)
	}
}

func TestGuestsSubscriptionsAreBounded(t *testing.T) {
	s := screen{topics: map[peer.ID]map[string]bool{}}
	kept := func(subscribe bool, topics ...string) int {
		call := &pubsub.RPC{}
		for _, topic := range topics {
			call.Subscriptions = append(call.Subscriptions, &pubsubpb.RPC_SubOpts{Subscribe: &subscribe, Topicid: &topic})
		}
		s.trim("guest", call)
		return len(call.Subscriptions)
	}
	var many []string
	for i := range maxGuestTopics + 10 {
		many = append(many, fmt.Sprint(i))
	}
	got := []int{kept(true, strings.Repeat("x", maxTopicSize+1)), kept(true, many...), kept(true, "0", "new"), kept(false, "0"), kept(true, "new", "newer")}
	s.forget("guest")
	if got = append(got, kept(true, "newer")); !slices.Equal(got, []int{0, maxGuestTopics, 1, 1, 1, 1}) {
		t.Errorf("kept %v subscriptions", got)
	}
}
