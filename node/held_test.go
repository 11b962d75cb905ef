package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	newMigration = "migrations/002.sql"
	createIndex  = "CREATE INDEX by_day ON orders (day);\n"
	dropTable    = "DROP TABLE orders;\n"
	tenLines     = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n"
)

// lead decides on one codebase's escalations.
type lead struct {
	t        *testing.T
	client   *client.Client
	codebase string
}

func (o overseen) lead() lead { return lead{o.t, o.operator, o.name} }

func (n *testNode) lead(t *testing.T) lead { return lead{t, n.Open(client.AdminToken), ""} }

// show takes any text that names the escalation.
func (l lead) show(named string) *agentmeshv1.Escalation {
	l.t.Helper()
	e, err := l.client.Oversight().GetEscalation(l.t.Context(), &agentmeshv1.GetEscalationRequest{Codebase: l.codebase, Id: nodetest.EscalationID.FindString(named)})
	check(l.t, err)
	return e
}

func (l lead) decide(named string, grant bool, note string) error {
	_, err := l.client.Oversight().Decide(l.t.Context(), &agentmeshv1.DecideRequest{Codebase: l.codebase, Id: nodetest.EscalationID.FindString(named), Grant: grant, Note: note})
	return err
}

// outcome waits until the held change has ended, or waits for a person.
func (l lead) outcome(named, want string, phrases ...string) (held *agentmeshv1.HeldChange) {
	l.t.Helper()
	eventually(l.t, "the held change is through the queue", func() bool {
		held = l.show(named).Held
		return held.GetState() != client.HeldLanding
	})
	if held.GetState() != want {
		l.t.Fatalf("the held change is %v, want %s", held, want)
	}
	wantText(l.t, held.Detail, phrases...)
	return held
}

func (l lead) grant(named, want string, phrases ...string) *agentmeshv1.HeldChange {
	l.t.Helper()
	check(l.t, l.decide(named, true, ""))
	return l.outcome(named, want, phrases...)
}

func wantRefusal(t *testing.T, err error, code client.ErrorCode, phrases ...string) {
	t.Helper()
	wantCode(t, err, codes.FailedPrecondition, phrases...)
	wantSame(t, "the refusal's code", string(client.CodeOf(err)), string(code))
}

// heldAtLand returns the message of the stop.
func heldAtLand(a agent) string {
	a.T.Helper()
	_, err := a.Land(a.T.Context(), "Speed up the report")
	if err == nil {
		a.T.Fatal("the change has landed")
	}
	wantText(a.T, err.Error(), "is held")
	return err.Error()
}

func TestWhatIsShownIsWhatLands(t *testing.T) {
	t.Parallel()
	leader := startNode(t, node.Config{})
	o := overseen{mode: "guided", leader: leader, follower: startNode(t, node.Config{Join: leader.invite(), Role: node.Replica}), operator: leader.Open(client.AdminToken)}
	o.reviewer = leader.WithToken(t, issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "reviewer", Role: "reviewer"}).Secret)
	for name, story := range map[string]func(*testing.T, overseen){
		"a changed request is shown again":           testChangedRequest,
		"a grant covers no other content":            testGrantOfOtherContent,
		"only a landing nearby voids a grant":        testGrantAndOtherLandings,
		"a deviation is granted for its content":     testDeviationContent,
		"a long patch is shown whole":                testLongPatch,
		"one of two decisions loses, and is told":    testDecisionsRace,
		"a held change lands once, without agent":    testHeldLandsOnce,
		"a held change that does not land":           testHeldDoesNotLand,
		"a held change is taken back":                testHeldIsTakenBack,
		"a held change outlives its attempt":         testHeldAttempt,
		"a held change is kept by gc, and is purged": testHeldIsReclaimed,
	} {
		t.Run(name, func(t *testing.T) { story(t, o) })
	}
}

func testChangedRequest(t *testing.T, o overseen) {
	for route, stop := range map[string]func(agent) string{"Submit": func(a agent) string { return a.Rejected() }, "Land": heldAtLand} {
		o := o.fresh(t, nil)
		a, l := o.agent("migrator"), o.lead()
		a.MustWrite(newMigration, createIndex)
		first := l.show(stop(a))
		wantText(t, first.Patch, "+"+createIndex)
		wantText(t, stop(a), first.Id)
		a.MustWrite(newMigration, dropTable)
		second := l.show(stop(a))
		wantText(t, second.Patch, "+"+dropTable)
		o.wantOpen(1)

		wantRefusal(t, l.decide(first.Id, true, ""), client.RequestChanged, second.Id)
		wantSame(t, route+": the first's successor", l.show(first.Id).ReplacedBy, second.Id)
		check(t, l.decide(second.Id, false, "Keep the orders"))
		wantText(t, a.Rejected(), "denied by operator. Keep the orders")
		wantSame(t, route+": the head", o.head(), "v1")

		// A denial, too, is of what was shown.
		a.MustWrite(newMigration, createIndex)
		check(t, l.decide(stop(a), true, ""))
		_, err := a.Land(t.Context(), "")
		check(t, err)
		o.wantHead(newMigration, createIndex)
		wantSame(t, route+": the head", o.head(), "v2")
	}
}

func testGrantOfOtherContent(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	first := o.agent("first")
	first.Replace("app/app.go", "return 1", "return 10")
	first.MustLand()
	for code, c := range map[string]struct {
		agent
		path string
	}{
		"protected_path":     {o.agent("a"), newMigration},
		"scope_expansion":    {o.session(o.holder("writer", "agent", "docs/"), "b"), "outside.txt"},
		"destructive_action": {o.agent("c"), "app/app.go"},
	} {
		shown := "package app\n"
		if code == "destructive_action" {
			_, err := c.Revert(t.Context(), "v2")
			check(t, err)
			shown = c.MustRead(c.path)
		}
		c.MustWrite(c.path, shown)
		granted := o.escalation(c.agent, c.Rejected(), code, "Submit", c.path)
		o.grant(c.agent, o.operator, granted)
		c.MustWrite(c.path, shown+"// slipped in\n")
		wantText(t, o.escalation(c.agent, c.Rejected(), code, "Submit", c.path).Patch, "+// slipped in")
		c.MustWrite(c.path, shown)
		c.MustLand()
		o.wantHead(c.path, shown)
	}
}

// The session's node has accepted these submissions, so it is the leader that decides.
func testGrantAndOtherLandings(t *testing.T, o overseen) {
	for _, path := range []string{migration, "auth/rules.txt"} {
		o := o.fresh(t, map[string]string{path: tenLines})
		a, l := o.agent("patient"), o.lead()
		landByOperator := func(old, replacement string) {
			operator := o.session(o.operator, "operator")
			operator.Replace(path, old, replacement)
			if _, err := operator.Land(t.Context(), ""); err != nil {
				lead{t, o.reviewer, o.name}.grant(err.Error(), client.HeldLanded)
			}
			o.agent("caught up")
		}
		submitGranted := func() {
			if path == migration {
				o.grant(a, o.operator, l.show(a.Rejected()))
				a.Ready()
			} else {
				a.Ready()
				o.grant(a, o.operator, l.show(a.Forced(codes.FailedPrecondition)))
			}
		}
		a.Replace(path, "9\n", "nine\n")
		submitGranted()
		landByOperator("1\n", "0\none\n")
		a.MustMerge()

		a.Replace(path, "5\n", "five\n")
		submitGranted()
		landByOperator("3\n", "three\n")
		_, err := a.Merge(t.Context(), "")
		again := l.show(fmt.Sprint(err))
		wantText(t, again.Patch, " three\n 4\n-5\n+five\n")
		o.grant(a, o.operator, again)
		a.MustMerge()
		o.wantHead(path, "0\none\n2\nthree\n4\nfive\n6\n7\n8\nnine\n10\n")
	}
}

func testDeviationContent(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a, _ := o.working(&agentmeshv1.CreateWorkRequest{Paths: []string{"docs"}})
	l := o.lead()
	ahead, err := a.RecordDeviation(t.Context(), "The docs need a note", "note.txt")
	check(t, err)
	o.grant(a, o.reviewer, ahead)
	a.MustWrite("note.txt", "first\n")
	a.Ready()
	first := o.escalation(a, a.Forced(codes.PermissionDenied), "scope_expansion", "Merge", "note.txt")
	wantText(t, first.Deviation+first.Patch, "The docs need a note", "+first")

	a.MustWrite("note.txt", "second\n")
	second := heldAtLand(a)
	wantRefusal(t, l.decide(first.Id, true, ""), client.RequestChanged)
	l.grant(second, client.HeldLanded)
	o.wantHead("note.txt", "second\n")
}

func testLongPatch(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.agent("wordy")
	a.MustWrite(newMigration, strings.Repeat("-- a harmless comment\n", 4000)+dropTable)
	a.MustWrite("migrations/seed.bin", "\x00\x01")
	stop := a.Rejected()
	o.leader.gc()
	e := o.lead().show(stop)
	wantText(t, e.Patch, "+"+dropTable)
	wantSame(t, "what is not shown", fmt.Sprint(e.Unshown), "[migrations/seed.bin]")
}

func testDecisionsRace(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	deciders := []lead{o.lead(), {t, o.holder("olga", "operator"), o.name}}
	for round := range 4 {
		a := o.agent("racer")
		a.MustWrite(fmt.Sprint("migrations/", round), createIndex)
		stop := a.Rejected()
		var answers [2]error
		var deciding sync.WaitGroup
		for i, l := range deciders {
			deciding.Go(func() { answers[i] = l.decide(stop, i == round%2, "My word") })
		}
		deciding.Wait()
		e, winner := deciders[0].show(stop), slices.Index(answers[:], nil)
		want := map[bool]string{true: "granted", false: "denied"}[winner == round%2] + " by " + []string{"operator", "olga"}[winner]
		wantSame(t, "the decision", e.State+" by "+e.DecidedBy, want)
		wantRefusal(t, answers[1-winner], client.AlreadyDecided, "already "+want, "My word")
	}
}

func testHeldLandsOnce(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a, l := o.agent("leaver"), o.lead()
	a.MustWrite(newMigration, createIndex)
	a.Replace("auth/login.go", "false", "true")
	stop := heldAtLand(a)
	_, err := a.Verify(t.Context(), nil)
	wantCode(t, err, codes.PermissionDenied, "protected_path")
	// What it writes afterwards was never shown.
	a.MustWrite(newMigration, dropTable)
	check(t, a.Close(t.Context()))

	approval := l.show(l.grant(stop, client.HeldWaiting).WaitsFor[0])
	wantText(t, approval.Code+approval.Patch, "approval_required", "return true")
	wantSame(t, "the landing", l.grant(approval.Id, client.HeldLanded).Version, "v2")
	o.wantHead(newMigration, createIndex)
	shown, err := o.operator.Activity().GetVersion(t.Context(), &agentmeshv1.GetVersionRequest{Codebase: o.name})
	check(t, err)
	wantSame(t, "the version", shown.Info.Agent+": "+shown.Info.Subject, "leaver: Speed up the report")

	// The agent's own call races the leader's.
	for round := range 5 {
		b := o.agent("eager")
		b.MustWrite(fmt.Sprint("migrations/", round), createIndex)
		check(t, l.decide(heldAtLand(b), true, ""))
		landed, err := b.Land(t.Context(), "")
		check(t, err)
		wantSame(t, "the version", landed.MergedVersion, fmt.Sprint("v", 3+round))
	}
	wantSame(t, "the head", o.head(), "v7")
	o.wantOpen(0)
}

func testHeldDoesNotLand(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	l := o.lead()
	held := func(c *client.Client, path, text string) (agent, string) {
		a := o.session(c, "gone")
		a.MustRead(migration)
		a.MustRead("app/app.go")
		a.MustWrite(migration, "ours\n")
		a.MustWrite(path, text)
		stop := heldAtLand(a)
		check(t, a.Close(t.Context()))
		return a, stop
	}
	_, failing := held(o.follower.Client, "app/app.go", twoFunctions+unsettled)
	l.grant(failing, "gates_failed", "failed on top of v1")

	_, denied := held(o.follower.Client, "a.txt", "a\n")
	check(t, l.decide(denied, false, "Not today"))
	l.outcome(denied, "denied", "by operator. Not today")

	token := issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "fired"})
	_, revoked := held(o.follower.WithToken(t, token.Secret), "b.txt", "b\n")
	_, err := o.operator.Tokens().RevokeToken(t.Context(), &agentmeshv1.RevokeTokenRequest{Id: token.Token.Id})
	check(t, err)
	_ = l.decide(revoked, true, "") // the leader may have withdrawn it by now
	l.outcome(revoked, "stopped", "revoked")

	a, conflicting := held(o.follower.Client, "c.txt", "c\n")
	operator := o.session(o.operator, "operator")
	operator.Replace(migration, "table a", "table theirs")
	operator.MustLand()
	l.grant(conflicting, "conflict", migration+" (v2 by operator)")
	wantSame(t, "the head", o.head(), "v2")
	o.wantOpen(0)

	// The agent hears of all three on any node, and its work is not lost.
	back := o.leader.MCP(t)
	back.OK("dk_connect", map[string]any{"repo": o.name, "intent": "Go on", "agent_name": "gone"}, "(conflict)", "(denied)", "Not today", "(gates_failed)", a.Info.ChangesetId)
	back.OK("dk_connect", map[string]any{"repo": o.name, "intent": "Go on", "resume_session_id": a.Info.ChangesetId}, "Edited and not landed: c.txt")
}

func testHeldIsTakenBack(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a, l := o.agent("doubter"), o.lead()
	a.MustWrite(newMigration, createIndex)
	stop := heldAtLand(a)
	_, err := a.Withdraw(t.Context())
	check(t, err)
	wantRefusal(t, l.decide(stop, true, ""), client.RequestWithdrawn)

	stop = heldAtLand(a)
	a.Apply(deletion(newMigration))
	_, err = a.Land(t.Context(), "")
	wantText(t, fmt.Sprint(err), "No changes")
	wantRefusal(t, l.decide(stop, true, ""), client.RequestWithdrawn)

	a.MustWrite(newMigration, createIndex)
	stop = heldAtLand(a)
	a.Apply(deletion(newMigration), creation("docs/b.md", "b\n"))
	a.Ready()
	wantRefusal(t, l.decide(stop, true, ""), client.RequestWithdrawn)
	wantSame(t, "the head", o.head(), "v1")
}

func testHeldAttempt(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	p, l := planned{t: t, name: o.name, operator: o.operator, workers: o.follower.Node}, o.lead()
	leave := func(title string) (item, stop string) {
		item = p.add(&newItem{Title: title})
		a := p.claim(item)
		a.MustWrite("migrations/"+title, createIndex)
		stop = heldAtLand(a.agent)
		a.release(client.OutcomeInterrupted, "the run was interrupted")
		p.want(item, "waiting", "lands once that is granted")
		return item, stop
	}
	pause := func(paused bool) {
		_, err := o.operator.Plan().SetPaused(t.Context(), &agentmeshv1.SetPausedRequest{Paused: paused})
		check(t, err)
	}
	item, stop := leave("granted")
	pause(true)
	check(t, l.decide(stop, true, ""))
	eventually(t, "the change waits for the pause", func() bool { return strings.Contains(l.show(stop).Held.Detail, "paused") })
	pause(false)
	l.outcome(stop, client.HeldLanded)
	last := p.want(item, "landed").Attempts[0]
	wantSame(t, "the attempt", last.Outcome+" "+last.Version, "landed v2")

	item, stop = leave("denied")
	check(t, l.decide(stop, false, "No"))
	p.want(item, "waiting", "denied by operator", "items retry")

	// Only an item's latest attempt lands.
	item, stop = leave("retried")
	_, err := o.operator.Plan().RetryWork(t.Context(), &agentmeshv1.RetryWorkRequest{Codebase: o.name, Id: item})
	check(t, err)
	p.claim(item)
	l.grant(stop, "stopped", "attempt_over")
	wantSame(t, "the head", o.head(), "v2")
}

func testHeldIsReclaimed(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	const secret = "the passphrase is correct horse"
	a := o.agent("leaver")
	a.MustWrite(newMigration, createIndex)
	a.MustWrite("migrations/secret.sql", secret)
	stop := heldAtLand(a)
	check(t, a.Close(t.Context()))
	o.leader.gc()
	purged, err := o.operator.Purge(t.Context(), &agentmeshv1.PurgeRequest{Codebase: o.name, Paths: [][]byte{[]byte("migrations/secret.sql")}})
	check(t, err)
	o.leader.wantErased(purged.Nodes)
	wantGone(t, o.leader.Dir, secret)
	o.lead().grant(stop, client.HeldLanded)
	o.wantHead(newMigration, createIndex)
	_, err = o.agent("reader").Read(t.Context(), "migrations/secret.sql")
	wantCode(t, err, codes.NotFound)
}

func TestAHeldChangeOutlivesItsNodeAndItsLeader(t *testing.T) {
	t.Parallel()
	first := startProject(t, map[string]string{policyPath: guardedPolicy})
	second, third := startNode(t, node.Config{Join: first.invite()}), startNode(t, node.Config{Join: first.invite()})
	nodetest.AwaitThreeVoters(first.Node, second.Node, third.Node)
	a := first.Agent("stranded")
	a.MustWrite(newMigration, createIndex)
	stop := heldAtLand(a)
	first.stop()

	l := third.lead(t)
	eventually(t, "the others have a leader, and the grant", func() bool {
		err := l.decide(stop, true, "")
		return err == nil || client.CodeOf(err) == client.AlreadyDecided
	})
	nodetest.AgreeOn("v2", second.Node, third.Node)
	first.start()
	nodetest.AgreeOn("v2", first.Node)
	result, err := first.Client.Attach(a.ID).LandWith(t.Context(), &agentmeshv1.LandRequest{}, nil)
	check(t, err)
	wantSame(t, "the outcome", fmt.Sprintf("%s %t", result.GetLanded().MergedVersion, result.LandedEarlier), "v2 true")
}

func TestAHeldChangeOutlivesItsSessionAndItsToken(t *testing.T) {
	t.Parallel()
	n := startNode(t, node.Config{Import: project(t, map[string]string{policyPath: guardedPolicy}), SessionTimeout: time.Second, Retention: time.Second})
	l := n.lead(t)
	brief := n.WithToken(t, issue(t, l.client, &agentmeshv1.CreateTokenRequest{Identity: "brief", TtlSeconds: 5}).Secret)
	s, err := brief.Connect(t.Context(), client.Options{Intent: "Add an index"})
	check(t, err)
	a := agent{Session: s, T: t}
	a.MustWrite(newMigration, createIndex)
	stop := heldAtLand(a)
	eventually(t, "the token has expired, and the session's work is discarded", func() bool {
		_, err := brief.Status(t.Context())
		return err != nil && strings.Contains(n.log(), "discarded a stranded session's work")
	})
	wantSame(t, "the landing", l.grant(stop, client.HeldLanded).Version, "v2")
}

func TestAFolderAndAnMCPAgentHearOfTheirHeldChanges(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: guardedPolicy, migration: tenLines})
	f, l := n.folder(t, "migrator"), n.lead(t)
	held := func(path, text string) string {
		f.write(path, text)
		_, err := f.tryLand(t.Context(), workdir.Landing{})
		if _, stopped := errors.AsType[*client.NotLanded](err); !stopped {
			t.Fatalf("land gave %v", err)
		}
		return err.Error()
	}
	first := held(newMigration, createIndex)
	second := held(newMigration, dropTable)
	wantRefusal(t, l.decide(first, true, ""), client.RequestChanged)
	check(t, l.decide(second, false, "Keep the orders"))
	wantText(t, f.look().Held.GetDetail(), "Keep the orders")

	// What is edited after the stop stays an edit.
	stop := held(newMigration, createIndex)
	f.write(newMigration, createIndex+dropTable)
	l.grant(stop, client.HeldLanded)
	wantSame(t, "the head's file", n.atHead(newMigration), createIndex)
	wantSame(t, "what the folder hears", f.sync().Landed.GetVersion(), "v2")
	f.wantStatus("M", newMigration)

	stop = held(newMigration, createIndex+dropTable)
	f.Git("checkout", "--", ".")
	wantSame(t, "what land says", f.land().Withdrawn.GetState(), client.HeldWithdrawn)
	wantRefusal(t, l.decide(stop, true, ""), client.RequestWithdrawn)

	stop = held(newMigration, dropTable)
	f.open(func(opened *workdir.Folder) { check(t, opened.End(t.Context(), n.Client, true)) })
	wantRefusal(t, l.decide(stop, true, ""), client.RequestWithdrawn)

	claude := n.MCP(t)
	write := func(text string) string {
		claude.OK("dk_file_write", map[string]any{"path": "migrations/003.sql", "content": text})
		return claude.Refused("mesh_land", nil, "protected_path", "is held")
	}
	claude.OK("dk_connect", map[string]any{"intent": "Add an index"})
	first, second = write(dropTable), write(createIndex)
	wantRefusal(t, l.decide(first, true, ""), client.RequestChanged)
	l.grant(second, client.HeldLanded)
	claude.OK("dk_watch", map[string]any{"filter": "escalation.landed", "wait": true}, "landed as v3")
	claude.OK("dk_status", nil, "landed as v3")
	claude.OK("mesh_land", nil, "Landed as v3")
}
