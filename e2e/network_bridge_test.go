package e2e

import (
	"bufio"
	"crypto/ed25519"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/agentmesh/agentmesh/envelope"
)

// bridgedMesh is two nodes that bridge one broker. The peer "fixer" is on far, whose bridge stands by.
type bridgedMesh struct {
	broker    *testBroker
	near, far *process
}

func TestBridgedMesh(t *testing.T) {
	t.Parallel()
	m := bridgedMesh{broker: startSecureBroker(t)}
	flags := append([]string{"--require-verified", "audit"}, m.broker.flags...)
	m.near = startNode(t, append([]string{writeProject(t, map[string]string{policyPath: structural})}, flags...)...)
	m.far = startNode(t, append([]string{"--join", m.near.invite(), "--role", "replica"}, flags...)...)
	m.far.run("peers", "join", "fixer", "--capability", "fix.go").ok(t)
	m.near.run("peers", "join", "boss").ok(t)
	m.near.awaitPeer("fixer")
	m.far.awaitPeer("boss")

	t.Run("nothing repeats", m.testNothingRepeats)
	t.Run("commands reach another node", m.testCommands)
	t.Run("signed in both directions", m.testSigned)
	t.Run("a channel requires verified", m.testRequireVerified)
	t.Run("refused envelopes are not delivered", m.testRefusals)
	t.Run("full size and a full inbox", m.testFullInbox)
	t.Run("automatic receipts", m.testAutomaticReceipts)
	t.Run("a bridge and the broker go away", m.testOutages)
}

type inboxListing []struct {
	Cursor, Trust string
	Envelope      aghMessage
	Undelivered   string `json:"undelivered_reason"`
}

// take reads and acknowledges a peer's inbox by command, and checks that it has one entry.
func (p *process) take(t *testing.T, args ...string) (m aghMessage, trust string) {
	t.Helper()
	entries := decodeJSON[inboxListing](t, p.run(append([]string{"inbox", "--json", "--ack", "--wait", patience.String(), "--as"}, args...)...).ok(t))
	if len(entries) != 1 {
		t.Fatalf("the inbox has %.200v", entries)
	}
	return entries[0].Envelope, entries[0].Trust
}

// wantNext checks what a peer in "project" gets next.
func (p *process) wantNext(t *testing.T, peer, id string) {
	t.Helper()
	if got := nextMessage(t, p.client.Peer("project", peer)); got.ID != id {
		t.Fatalf("%s got %.200v, want %s", peer, got, id)
	}
}

func (p *process) line(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(p.run(args...).ok(t))
}

func (m bridgedMesh) testNothingRepeats(t *testing.T) {
	c := newBrokerClient(t, m.broker)
	c.find("fix.go")
	for range 3 {
		said := c.publish(c.compose("say", jsonObject{"text": "from the broker"}, nil))
		m.far.wantNext(t, "fixer", said.ID)
		m.near.wantNext(t, "boss", said.ID)
		id := m.far.line(t, "say", "from the mesh", "--as", "fixer")
		m.near.wantNext(t, "boss", id)
		if got := c.next(); got.ID != id {
			t.Errorf("the broker got %s", c.last)
		}
		asked := c.publish(c.direct("fixer", "hello", nil))
		m.far.wantNext(t, "fixer", asked.ID)
		m.far.run("interactions", "reply", asked.Interaction, "completed", "--as", "fixer").ok(t)
		wantReports(t, c.next, "completed")
	}
}

func (m bridgedMesh) testCommands(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"lint.yaml": "id: lint.go\nsummary: Lint a Go module\noutcome: A list of findings\n"})
	const digest = "sha256:ab512fad1fe96a8dc237a61333757dba561dd20db36786f88bba7e143f71a259"
	catalog := filepath.Join(dir, "lint.yaml")
	wantText(t, m.far.line(t, "capability", "digest", catalog), digest)
	m.far.run("peers", "join", "linter", "--catalog", catalog).ok(t)
	m.near.awaitPeer("linter")
	wantText(t, m.near.line(t, "peers", "--json"), `"summary": "Lint a Go module"`, m.far.info.NodeID)
	wantText(t, m.near.line(t, "whois", "--to", "linter", "--catalog", "--json", "--wait", "1m"), digest)
	m.near.run("peers", "join", "linter").fails(t, 2, "taken")

	m.near.run("capability", "send", catalog, "--to", "linter", "--as", "boss").ok(t)
	if got, _ := m.far.take(t, "linter"); got.Kind != "capability" {
		t.Errorf("got %+v", got)
	}
	m.far.run("capability", "remove", "lint.go", "--as", "linter").ok(t)
	if left := m.near.line(t, "capability", "list", "linter", "--json"); left != "[]" {
		t.Errorf("the catalog still has %s", left)
	}

	follow := command(t.Context(), "inbox", "--follow", "--json", "--as", "linter", "--data", m.far.dir)
	stdout, err := follow.StdoutPipe()
	check(t, err)
	check(t, follow.Start())
	t.Cleanup(func() { _ = follow.Wait() })
	send := []string{"send", "linter", "first", "--id", "sent-twice", "--as", "boss"}
	job := m.near.line(t, send...)
	if again := m.near.line(t, send...); again != job {
		t.Errorf("a retry named the interaction %s, not %s", again, job)
	}
	m.near.run("send", "linter", "second", "--interaction", job, "--as", "boss").ok(t)
	lines := bufio.NewScanner(stdout)
	var cursors []string
	for _, want := range []string{"first", "second"} {
		lines.Scan()
		wantText(t, lines.Text(), want)
		cursors = append(cursors, decodeJSON[struct{ Cursor string }](t, lines.Text()).Cursor)
	}
	if rest := m.far.line(t, "inbox", "--as", "linter", "--after", cursors[0]); strings.Contains(rest, "first") || !strings.Contains(rest, "second") {
		t.Errorf("after the cursor comes %s", rest)
	}

	m.far.run("peers", "leave", "linter").ok(t)
	if got, _ := m.near.take(t, "boss"); got.Body.State != "failed" || got.Interaction != job {
		t.Errorf("work that a leaving peer owed ended as %+v", got)
	}
	eventually(t, "the peer that left is out of sight", func() bool { return !strings.Contains(m.near.line(t, "peers"), "linter") })
}

// signing returns a client's handle, and a function that signs an envelope as that.
func signing(t *testing.T) (handle string, sign func(string) string) {
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	signer, err := envelope.NewSigner("outsider", key)
	check(t, err)
	return signer.Handle(), func(unsigned string) string {
		e, err := envelope.Parse([]byte(unsigned))
		check(t, err)
		signed, err := signer.Sign(e)
		check(t, err)
		return string(signed)
	}
}

func (m bridgedMesh) testSigned(t *testing.T) {
	c, notary := newBrokerClient(t, m.broker), m.far.line(t, "peers", "join", "notary", "--signed")
	m.near.awaitPeer(notary)
	handle, sign := signing(t)
	signed := sign(c.direct(notary, "genuine", jsonObject{"protocol": "agh-network/v1"}))
	c.publish(strings.Replace(signed, "genuine", "altered", 1))
	asked := c.publish(signed)
	if got, trust := m.far.take(t, "notary"); got.Body.Text != "genuine" || got.From != handle || trust != "verified" {
		t.Errorf("got %+v, %s", got, trust)
	}
	m.far.run("interactions", "reply", asked.Interaction, "completed", "sealed", "--as", "notary").ok(t)
	if got := c.next(); got.From != notary || got.To != handle {
		t.Errorf("the broker got %s", c.last)
	}
	run(t, withInput(c.last), "envelope", "check").ok(t)
	run(t, withInput(strings.Replace(c.last, "sealed", "broken", 1)), "envelope", "check").fails(t, 1, "verification_failed")
}

func (m bridgedMesh) testRequireVerified(t *testing.T) {
	c, auditor := newBrokerClient(t, m.broker), m.far.line(t, "peers", "join", "auditor", "--channel", "audit")
	m.near.awaitPeer(auditor)
	inAudit := jsonObject{"protocol": "agh-network/v1", "channel": "audit"}
	c.publish(c.compose("say", jsonObject{"text": "unsigned"}, inAudit))
	c.wantReceipt(c.direct(auditor, "unsigned", inAudit), "rejected verification_failed")
	_, sign := signing(t)
	c.publish(sign(c.compose("say", jsonObject{"text": "signed"}, inAudit)))
	if got, trust := m.far.take(t, "auditor", "--channel", "audit"); got.Body.Text != "signed" || trust != "verified" {
		t.Errorf("got %+v, %s", got, trust)
	}
	m.near.run("send", auditor, "from a command", "--channel", "audit").ok(t)
	if _, trust := m.far.take(t, "auditor", "--channel", "audit"); trust != "verified" {
		t.Errorf("a local peer's envelope arrived as %s", trust)
	}
}

func (m bridgedMesh) testRefusals(t *testing.T) {
	c := newBrokerClient(t, m.broker)
	handle, _ := signing(t)
	for _, name := range []string{"boss", "fixer", handle} {
		c.publish(c.direct("fixer", "under another's name", jsonObject{"from": name, "protocol": "agh-network/v1"}))
		c.publish(c.greet(name))
	}
	c.publish(c.direct("fixer", "too deep", jsonObject{"x": decodeJSON[any](t, strings.Repeat("[", 64)+strings.Repeat("]", 64))}))
	// The log has one refusal a second.
	eventually(t, "the log names the revision", func() bool {
		c.publish(c.direct("fixer", "scoped", jsonObject{"workspace_id": "w"}))
		return strings.Contains(m.near.log(), "workspace revision")
	})
	m.far.wantNext(t, "fixer", c.publish(c.direct("fixer", "nothing came before", nil)).ID)
	for _, node := range []*process{m.near, m.far} {
		if peers := node.line(t, "peers"); strings.Contains(peers, "from.nats") {
			t.Errorf("a greet took over a name:\n%s", peers)
		}
	}
}

func (m bridgedMesh) testFullInbox(t *testing.T) {
	const mebibyte, inboxMebibytes = 1 << 20, 64
	c := newBrokerClient(t, m.broker)
	fullSize := func(to string) string {
		small := c.direct(to, "PADDING", nil)
		return strings.Replace(small, "PADDING", "PADDING"+strings.Repeat("x", mebibyte-len(small)), 1)
	}
	c.publish(fullSize("fixer"))
	page, err := m.far.client.Peer("project", "fixer").Inbox(t.Context(), "", time.Minute)
	check(t, err)
	if len(page.Entries) != 1 || len(page.Entries[0].Envelope) != mebibyte {
		t.Fatalf("got %.200v", page)
	}
	text := nextMessage(t, m.far.client.Peer("project", "fixer")).Body.Text[:mebibyte-1000]
	sendFrom := func(node *process, as, to, text string) result {
		return run(t, withInput(text), "send", to, "-", "--as", as, "--data", node.dir)
	}
	sendFrom(m.far, "fixer", c.name, text).ok(t)
	if got := c.next(); got.Body.Text != text {
		t.Errorf("the broker got %d bytes of text, not %d", len(got.Body.Text), len(text))
	}
	sendFrom(m.far, "fixer", c.name, text+strings.Repeat("x", 1000)).fails(t, 1, "1048576 bytes")

	t.Run("busy", func(t *testing.T) {
		longTest(t)
		m.near.run("peers", "join", "swamped").ok(t)
		m.far.awaitPeer("swamped")
		for range inboxMebibytes - 1 { // each is stored with a note
			c.publish(fullSize("swamped"))
		}
		c.wantReceipt(fullSize("swamped"), "rejected busy")
		sendFrom(m.near, "boss", "swamped", text).fails(t, 1, "busy", "inbox of swamped is full")
		sendFrom(m.far, "fixer", "swamped", text).ok(t)
		if got, _ := m.far.take(t, "fixer"); got.Body.Reason != "busy" {
			t.Errorf("got %.200v", got)
		}
		if kept := strings.Count(m.near.line(t, "inbox", "--as", "swamped", "--ack"), "PADDING"); kept != inboxMebibytes-1 {
			t.Errorf("the inbox kept %d envelopes", kept)
		}
		sendFrom(m.near, "boss", "swamped", text).ok(t)
	})
}

func (m bridgedMesh) testAutomaticReceipts(t *testing.T) {
	c := newBrokerClient(t, m.broker)
	c.wantReceipt(c.direct("fixer", " ", nil), "rejected malformed")
	c.wantReceipt(c.direct("fixer", "late", jsonObject{"expires_at": 1}), "expired expired")
	c.wantReceipt(c.direct("fixer", "old", jsonObject{"ts": time.Now().Unix() - 301}), "expired expired")
	opening := c.direct("fixer", "hello", nil)
	asked := c.publish(opening)
	c.wantReceipt(opening, "duplicate duplicate")
	m.far.run("interactions", "reply", asked.Interaction, "completed", "--as", "fixer").ok(t)
	wantReports(t, c.next, "completed")

	m.far.stop()
	m.far.start()
	c.publish(opening)
	c.publish(c.direct("fixer", "more", jsonObject{"interaction_id": asked.Interaction}))
	for _, want := range []string{"duplicate", "interaction_closed"} {
		if got := c.nextNew(); got.Body.Reason != want {
			t.Errorf("after a restart, want %s and got %s", want, c.last)
		}
	}
	if got, _ := m.far.take(t, "fixer"); got.ID != asked.ID {
		t.Errorf("after a restart the inbox has %+v", got)
	}
}

func (m bridgedMesh) testOutages(t *testing.T) {
	m.far.awaitPeer("boss")
	m.near.kill()
	m.far.run("send", "boss", "anybody there?", "--ttl", "2s", "--as", "fixer").ok(t)
	newBrokerClient(t, m.broker).find("fix.go")

	m.broker.Shutdown()
	m.broker.start(t)
	c := newBrokerClient(t, m.broker)
	c.find("fix.go")
	wantText(t, m.far.line(t, "inbox", "--as", "fixer", "--ack", "--wait", "1m"), "WAS NOT DELIVERED to boss: expired")
	asked := c.publish(c.direct("fixer", "hello", nil))
	m.far.wantNext(t, "fixer", asked.ID)
	m.far.run("interactions", "reply", asked.Interaction, "completed", "--as", "fixer").ok(t)
	wantReports(t, c.next, "completed")
}

func TestBrokerPasswordAndPeerRate(t *testing.T) {
	t.Parallel()
	broker := &testBroker{options: server.Options{Username: "mesh", Password: "open-sesame"}}
	broker.start(t)
	url := fmt.Sprintf("nats://mesh:open-sesame@%s", broker.Addr())
	refused := run(t, nil, slices.Concat([]string{"up", "--data", filepath.Join(t.TempDir(), "data"), "--nats", strings.Replace(url, "@", "!@", 1)}, freePorts)...)
	refused.fails(t, 2, "Authorization Violation", "check the credentials")

	const burst = 10
	n := startNodeWith(t, []string{"AGENTMESH_NATS=" + url}, "--peer-rate", "1")
	n.run("peers", "join", "fixer", "--channel", "project").ok(t)
	broker.dialOptions = append(broker.dialOptions, nats.UserInfo("mesh", "open-sesame"))
	c := newBrokerClient(t, broker)
	for range burst + 5 {
		c.publish(c.direct("fixer", "hello", nil))
	}
	if got := c.next(); got.Body.Reason != "busy" {
		t.Errorf("a client past its rate got %s", c.last)
	}
	if strings.Contains(refused.stderr+n.log(), "sesame") {
		t.Errorf("the password is in a log:\n%s%s", refused.stderr, n.log())
	}
}

func TestSilentPeersExpire(t *testing.T) {
	longTest(t)
	t.Parallel()
	broker := startBroker(t)
	near := startNode(t, writeProject(t, map[string]string{policyPath: structural}), "--nats", broker.ClientURL())
	stays, dies := startNode(t, "--join", near.invite(), "--role", "replica"), startNode(t, "--join", near.invite(), "--role", "replica")
	stays.joined("steady")
	near.awaitPeer("steady")
	c, start := newBrokerClient(t, broker), time.Now()
	c.publish(c.greet(c.name))
	dies.joined("mortal")
	near.awaitPeer("mortal")
	near.awaitPeer(c.name)
	dies.kill()

	time.Sleep(time.Until(start.Add(55 * time.Second)))
	wantText(t, near.line(t, "peers"), "steady", "mortal", c.name)
	time.Sleep(time.Until(start.Add(70 * time.Second)))
	eventually(t, "only the steady peer is in sight", func() bool {
		peers := near.line(t, "peers")
		return strings.Contains(peers, "steady") && !strings.Contains(peers, "mortal") && !strings.Contains(peers, c.name)
	})
	greets := 0
	for message, err := c.heard.NextMsg(time.Second); err == nil; message, err = c.heard.NextMsg(time.Second) {
		if m := decodeJSON[aghMessage](t, string(message.Data)); m.Kind == "greet" && m.From == "steady" {
			greets++
		}
	}
	if greets < 2 {
		t.Errorf("in 70 s the broker heard %d greets from a peer that stayed", greets)
	}
}
