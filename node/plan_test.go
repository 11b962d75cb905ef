package node_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// planned is one codebase of a cluster. People steer it on one node, and its workers are on another.
type planned struct {
	t        *testing.T
	name     string
	operator *client.Client
	workers  nodetest.Node
}

type newItem = agentmeshv1.CreateWorkRequest

func (p planned) fresh(t *testing.T, more map[string]string) planned {
	files := map[string]string{policyPath: structural, "app/app.go": twoFunctions, "docs/a.md": "a\n"}
	maps.Copy(files, more)
	p.t, p.name = t, fmt.Sprint("planned", overseenCodebases.Add(1))
	_, err := p.operator.Import(t.Context(), &agentmeshv1.ImportRequest{Source: []byte(writeProject(t, files)), Name: p.name}, nil)
	check(t, err)
	return p
}

func (p planned) add(req *newItem) string {
	p.t.Helper()
	req.Codebase = p.name
	work, err := p.operator.Work().CreateWork(p.t.Context(), req)
	check(p.t, err)
	return work.Id
}

func (p planned) want(id, stage string, phrases ...string) *agentmeshv1.Work {
	p.t.Helper()
	work, err := p.operator.Plan().GetWork(p.t.Context(), &agentmeshv1.GetWorkRequest{Codebase: p.name, Id: id})
	check(p.t, err)
	wantSame(p.t, "the stage of "+work.Title, work.Stage, stage)
	wantText(p.t, work.Detail, phrases...)
	return work
}

// attempt is a claim, with a session that its token has opened.
type attempt struct {
	*client.Lease
	agent
}

func (p planned) claim(want string) attempt { p.t.Helper(); return p.claimWith(p.workers.Client, want) }

func (p planned) claimWith(worker *client.Client, want string, capabilities ...string) attempt {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	lease, _, err := worker.Claim(ctx, &agentmeshv1.ClaimWorkRequest{Codebase: p.name, Agent: "worker", Capabilities: capabilities})
	check(p.t, err)
	if lease.Work.Id != want {
		p.t.Fatalf("the worker was given %q", lease.Work.Title)
	}
	return attempt{lease, p.connect(lease.Token)}
}

func (p planned) connect(token string) agent {
	p.t.Helper()
	s, err := p.workers.WithToken(p.t, token).Connect(p.t.Context(), client.Options{Agent: "agent", Intent: "do the item"})
	check(p.t, err)
	return agent{Session: s, T: p.t}
}

func (a attempt) release(outcome client.Outcome, reason string) *agentmeshv1.Work {
	a.T.Helper()
	work, err := a.Release(a.T.Context(), outcome, reason, nil)
	check(a.T, err)
	return work
}

func (a attempt) finish(path string) {
	a.T.Helper()
	a.MustWrite(path, a.Work.Title+"\n")
	a.MustLand()
	a.release("", "")
}

func wantUnlanded(t *testing.T, a agent, code client.ErrorCode) {
	t.Helper()
	if _, err := a.Merge(t.Context(), ""); client.CodeOf(err) != code {
		t.Fatalf("Merge gave %v, want %s", err, code)
	}
}

func TestPlan(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, map[string]string{policyPath: structural})
	p := planned{operator: nodes[0].Open(client.AdminToken), workers: nodes[1]}
	for name, test := range map[string]func(*testing.T, planned){
		"a landing frees what waits for it": testLandingFrees,
		"an attempt lands once":             testAttemptLandsOnce,
		"the policy holds for an attempt":   testPolicyHoldsForAttempt,
		"a token's paths bound its items":   testBounds,
		"an agent splits its work":          testSplit,
		"past a limit it waits":             testLimits,
		"overlap orders and never blocks":   testOverlap,
		"a checklist is imported once":      testImport,
		"a direct becomes an item":          testIntake,
		"agents' settings are protected":    testAgentSettings,
		"a purge takes what attempts left":  testPurgeOfAttempts,
	} {
		t.Run(name, func(t *testing.T) { test(t, p) })
	}
	// A pause holds for every codebase, so it runs alone.
	t.Run("pause", func(t *testing.T) { testPause(t, p) })
}

func testLandingFrees(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	first := p.add(&newItem{Title: "First", Body: "Write it down."})
	second := p.add(&newItem{Title: "Second", After: []string{first}, Priority: 9})
	special := p.add(&newItem{Title: "Special", Needs: "GPU", Priority: 5})
	p.want(second, "blocked", first)

	_, err := p.operator.Plan().EditWork(t.Context(), &agentmeshv1.EditWorkRequest{Codebase: p.name, Id: first, AddAfter: []string{second}})
	wantCode(t, err, codes.InvalidArgument, fmt.Sprintf(`"First" (%s) waits for "Second" (%s) waits for "First"`, first, second))

	byHand := p.workers.AgentOn(t, p.name, "by-hand")
	_, err = byHand.SelectWork(t.Context(), second)
	check(t, err)
	_, err = byHand.Write(t.Context(), "early.txt", []byte("early\n"))
	wantCode(t, err, codes.FailedPrecondition, "not_ready", "comes after "+first)
	check(t, byHand.Close(t.Context()))

	a := p.claim(first)
	wantSame(t, "the body", a.Work.Body, "Write it down.")
	next := make(chan *client.Lease)
	go func() {
		lease, _, _ := p.workers.Client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Codebase: p.name, UntilIdle: true})
		next <- lease
	}()
	a.MustWrite("first.txt", "first\n")
	landed := a.MustLand()
	freed := <-next
	if freed == nil || freed.Work.Id != second {
		t.Fatalf("after the landing, the worker got %v", freed)
	}
	work, err := a.Release(t.Context(), client.OutcomeFailed, "too late to matter", &agentmeshv1.AttemptProgress{Turns: 2, Cost: 0.25})
	check(t, err)
	got := work.Attempts[0]
	wantSame(t, "the attempt", fmt.Sprint(work.Stage, work.Cost, got.Outcome, got.Commit, got.ChangesetId, got.NodeId, got.Progress.Turns),
		fmt.Sprint("landed", 0.25, "landed", landed.CommitHash, a.Info.ChangesetId, p.workers.Info.NodeID, 2))
	if work.AcceptedBy != "" {
		t.Error("a landing accepted the item")
	}
	_, err = p.operator.Work().AcceptWork(t.Context(), &agentmeshv1.AcceptWorkRequest{Codebase: p.name, Id: first, Receipt: work.Receipt})
	check(t, err)

	attempt{freed, p.connect(freed.Token)}.finish("second.txt")
	p.claimWith(p.workers.Client, special, "gpu").finish("special.txt")
	lease, status, err := p.workers.Client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Codebase: p.name, UntilIdle: true})
	if lease != nil || err != nil || status.Landed != 3 || len(status.Leases) > 0 {
		t.Errorf("with all landed, a claim gave %v, %v, %v", lease, status, err)
	}
}

func testAttemptLandsOnce(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	id := p.add(&newItem{Title: "Once"})
	late := p.claim(id)
	late.MustWrite("late.txt", "late\n")
	late.Ready()
	late.release(client.OutcomeInterrupted, "")
	_, err := late.Merge(t.Context(), "")
	wantCode(t, err, codes.Unauthenticated)
	_, err = late.Renew(t.Context(), nil)
	if !client.LeaseEnded(err) {
		t.Errorf("renewing an ended lease gave %v", err)
	}

	// The worker's own token can resume the session, and still cannot land it.
	resumed, err := p.workers.Client.Connect(t.Context(), client.Options{Codebase: p.name, Resume: late.ID})
	check(t, err)
	kept := agent{Session: resumed, T: t}
	current := p.claim(id)
	wantUnlanded(t, kept, client.AttemptOver)
	_, err = kept.SelectWork(t.Context(), id)
	wantCode(t, err, codes.FailedPrecondition, "an agent is at work")

	twin := p.connect(current.Token)
	current.MustWrite("one.txt", "one\n")
	twin.MustWrite("two.txt", "two\n")
	current.Ready()
	twin.Ready()
	outcomes := make(chan error)
	for _, a := range []agent{current.agent, twin} {
		go func() {
			_, err := a.Merge(t.Context(), "")
			outcomes <- err
		}()
	}
	if one, other := <-outcomes, <-outcomes; (one == nil) == (other == nil) || client.CodeOf(one)+client.CodeOf(other) != client.AttemptOver {
		t.Fatalf("two sessions of one attempt gave %v and %v", one, other)
	}
	if work := current.release("", ""); len(work.Landings) != 1 {
		t.Errorf("it landed as %v", work.Landings)
	}
}

func testPolicyHoldsForAttempt(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	id := p.add(&newItem{Title: "Docs", Paths: []string{"docs/**"}, NeedsReadiness: true})
	other := p.add(&newItem{Title: "Anything", Priority: -1})
	p.want(id, "waiting", "items ready")
	_, err := p.operator.Work().AuthorizeWork(t.Context(), &agentmeshv1.AuthorizeWorkRequest{Codebase: p.name, Id: id})
	check(t, err)

	// An operator's worker gives its agent no more than any other does.
	a := p.claimWith(p.workers.Open(client.AdminToken), id)
	oriented, err := a.Orient(t.Context(), "")
	check(t, err)
	wantSame(t, "the orientation", oriented.Role+" "+oriented.Work.Id, "agent "+id)
	_, err = a.SelectWork(t.Context(), other)
	wantCode(t, err, codes.PermissionDenied, id+" alone")
	_, _, err = a.Client().Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{})
	wantCode(t, err, codes.PermissionDenied, "worker's own")
	_, err = p.workers.Client.Plan().ReleaseWork(t.Context(), &agentmeshv1.ReleaseWorkRequest{Codebase: p.name, WorkId: id, Attempt: 1})
	wantCode(t, err, codes.PermissionDenied, "claimed by operator")

	// Nor does it get what else that identity has on the node.
	own := p.workers.Open(client.AdminToken)
	_, err = own.Peer(p.name, "lead").Join(t.Context(), &agentmeshv1.JoinChannelRequest{})
	check(t, err)
	_, err = a.Client().Peer(p.name, "lead").Inbox(t.Context(), "", 0)
	wantCode(t, err, codes.PermissionDenied, "only as its sessions")
	left, err := own.Connect(t.Context(), client.Options{Codebase: p.name})
	check(t, err)
	agent{Session: left, T: t}.MustWrite("left.txt", "left\n")
	_, err = agentmeshv1.NewSessionServiceClient(own.Conn()).Offer(t.Context(), &agentmeshv1.OfferRequest{SessionId: left.ID})
	check(t, err)
	_, err = a.Client().Connect(t.Context(), client.Options{Resume: left.Info.ChangesetId})
	wantCode(t, err, codes.NotFound)

	a.MustWrite("app/extra.txt", "extra\n")
	wantStop(t, a.Rejected(), "scope_expansion")
	asked, err := a.RecordDeviation(t.Context(), "the docs name it")
	check(t, err)
	reviewer := p.workers.WithToken(t, issue(t, p.operator, &agentmeshv1.CreateTokenRequest{Identity: "rita", Role: "reviewer"}).Secret)
	_, err = reviewer.Oversight().Decide(t.Context(), &agentmeshv1.DecideRequest{Codebase: p.name, Id: asked.Id, Grant: true})
	check(t, err)
	a.finish("docs/b.md")

	cancelled := p.claim(other)
	cancelled.MustWrite("no.txt", "no\n")
	after := p.add(&newItem{Title: "After", After: []string{other}})
	_, err = reviewer.Plan().CancelWork(t.Context(), &agentmeshv1.CancelWorkRequest{Codebase: p.name, Id: other})
	check(t, err)
	_, err = cancelled.Submit(t.Context(), "")
	wantCode(t, err, codes.Unauthenticated)
	p.want(after, "waiting", other, "cancelled")
}

func testBounds(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	writer := p.workers.WithToken(t, issue(t, p.operator, &agentmeshv1.CreateTokenRequest{Identity: "writer", Paths: []string{"docs/**"}}).Secret)
	work, err := writer.Work().CreateWork(t.Context(), &newItem{Codebase: p.name, Title: "Rewrite the app"})
	check(t, err)
	a := p.claim(work.Id)
	a.MustWrite("app/extra.txt", "extra\n")
	wantText(t, a.Rejected(), "outside the token's scope (docs/**)")
}

func testSplit(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	whole := p.add(&newItem{Title: "Whole", Paths: []string{"docs/**"}, Limits: &agentmeshv1.WorkLimits{MaxCost: 1}})
	last := p.add(&newItem{Title: "Last", After: []string{whole}})
	a := p.claim(whole)
	addPart := func(req *newItem) (*agentmeshv1.Work, error) { return a.Client().Work().CreateWork(t.Context(), req) }
	_, err := addPart(&newItem{Title: "Wider", Paths: []string{"app/**"}})
	wantCode(t, err, codes.PermissionDenied, "inside its parent's targets")
	_, err = addPart(&newItem{Title: "Round", After: []string{last}})
	wantCode(t, err, codes.InvalidArgument, "circle", `"Round"`, `"Last"`, `"Whole"`)
	one, err := addPart(&newItem{Title: "One", Priority: 7, Limits: &agentmeshv1.WorkLimits{MaxCost: 100, MaxAttempts: 100}})
	check(t, err)
	wantSame(t, "the part", fmt.Sprint(one.Parent, one.Paths, one.Priority, one.Limits.MaxAttempts), fmt.Sprint(whole, []string{"docs/**"}, 0, 3))
	two, err := addPart(&newItem{Title: "Two", After: []string{one.Id}})
	check(t, err)
	again, err := addPart(&newItem{Title: "Two"})
	check(t, err)
	wantSame(t, "a repeated part", again.Id, two.Id)
	tools := p.workers.MCPWith(t, a.Token)
	tools.OK("dk_connect", mcpArgs{"intent": "Split it"})
	tools.OK("mesh_add_item", mcpArgs{"title": "Two"}, two.Id+" as a part of "+whole)
	tools.OK("mesh_items", mcpArgs{"id": whole}, "Its parts: "+one.Id+", "+two.Id)
	p.want(one.Id, "blocked", "its parent")
	_, err = a.Release(t.Context(), client.OutcomeSplit, "", &agentmeshv1.AttemptProgress{Cost: 0.25})
	check(t, err)

	part := p.claim(one.Id)
	wantSame(t, "what is left", fmt.Sprint(part.GetCostLeft(), part.Parents[0].Title), fmt.Sprint(0.75, "Whole"))
	renewed, err := part.Renew(t.Context(), &agentmeshv1.AttemptProgress{Cost: 0.8})
	if err != nil || renewed.CostLeft == nil || *renewed.CostLeft != 0 {
		t.Fatalf("past the parent's limit, a renewal gave %v, %v", renewed, err)
	}
	part.finish("docs/one.md")
	p.want(two.Id, "waiting", whole, "limit on cost")
	p.want(last, "blocked")
	_, err = p.operator.Plan().RetryWork(t.Context(), &agentmeshv1.RetryWorkRequest{Codebase: p.name, Id: two.Id})
	check(t, err)
	p.claim(two.Id).finish("docs/two.md")
	p.want(whole, "landed")
	p.want(last, "ready")
}

func testLimits(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	id := p.add(&newItem{Title: "Hard", Limits: &agentmeshv1.WorkLimits{MaxAttempts: 2}})
	p.claim(id).release(client.OutcomeFailed, "it hung")
	p.claim(id).release(client.OutcomeInterrupted, "")
	a := p.claim(id)
	a.MustWrite("half.txt", "half\n")
	check(t, a.AppendTranscript(t.Context(), []byte("I was given "+a.Token+"\n")))
	_, err := a.ReleaseWithPatch(t.Context(), client.OutcomeFailed, "the tests fail", &agentmeshv1.AttemptProgress{Folder: "/work/hard"}, []byte("+half\n"))
	check(t, err)
	work := p.want(id, "waiting", "limit on attempts (2)", "the tests fail")
	wantSame(t, "the folder", work.Attempts[2].Progress.Folder, "/work/hard")

	transcript, err := p.operator.Plan().GetTranscript(t.Context(), &agentmeshv1.GetTranscriptRequest{Codebase: p.name, WorkId: id})
	check(t, err)
	wantSame(t, "the transcript, on another node", transcript.Text, "I was given (a token)\n")
	_, err = p.operator.Plan().RetryWork(t.Context(), &agentmeshv1.RetryWorkRequest{Codebase: p.name, Id: id, Note: "Try the other way"})
	check(t, err)
	next := p.claim(id)
	wantSame(t, "the note", next.Work.RetryNote, "Try the other way")
	patch, err := p.operator.Plan().GetPatch(t.Context(), &agentmeshv1.GetPatchRequest{Codebase: p.name, WorkId: id})
	check(t, err)
	wantSame(t, "the patch, on another node", string(patch.Patch), "+half\n")
	next.release(client.OutcomeWaiting, "it asks for a password")
	p.want(id, "waiting", "it asks for a password")

	resumed, err := p.workers.Client.Connect(t.Context(), client.Options{Codebase: p.name, Resume: a.ID})
	check(t, err)
	_, err = resumed.SelectWork(t.Context(), id)
	check(t, err)
	agent{Session: resumed, T: t}.MustLand()
	p.want(id, "landed")
}

func testOverlap(t *testing.T, p planned) {
	p = p.fresh(t, map[string]string{
		"go.mod":       "module shop\n",
		"tax/tax.go":   "package tax\n\nfunc RateFor() int { return 1 }\n\nfunc RoundUp() int { return 2 }\n",
		"cart/cart.go": "package cart\n\nimport \"shop/tax\"\n\nfunc GrandTotal() int { return tax.RateFor() }\n",
		"mail/mail.go": "package mail\n\nfunc SendNote() {}\n",
	})
	// A claim does not wait for the indexes to be built.
	_, err := p.workers.AgentOn(t, p.name, "reader").Context(t.Context(), &dkodv1.ContextRequest{Query: "rate"})
	check(t, err)
	var ids []string
	for _, title := range []string{"Make RateFor exact", "Fix RoundUp", "Speed up GrandTotal", "Retry in SendNote"} {
		ids = append(ids, p.add(&newItem{Title: title}))
	}
	urgent := p.add(&newItem{Title: "Document RateFor", Priority: 1})
	for _, id := range []string{urgent, ids[3], ids[2], ids[0], ids[1]} {
		p.claim(id)
	}
}

func testPause(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	first, second := p.add(&newItem{Title: "First"}), p.add(&newItem{Title: "Second"})
	a := p.claim(first)
	a.MustWrite("first.txt", "first\n")
	a.Ready()
	watch, err := p.workers.Client.Plan().WatchPlan(t.Context(), &agentmeshv1.WatchPlanRequest{Codebase: p.name})
	check(t, err)
	_, err = p.operator.Plan().SetPaused(t.Context(), &agentmeshv1.SetPausedRequest{Paused: true, Reason: "the bill"})
	check(t, err)
	for status := (*agentmeshv1.PlanStatus)(nil); !strings.Contains(status.GetPause().GetReason(), "the bill"); {
		status, err = watch.Recv()
		check(t, err)
	}
	claimed := make(chan *client.Lease, 1)
	go func() {
		lease, _, _ := p.workers.Client.Claim(t.Context(), &agentmeshv1.ClaimWorkRequest{Codebase: p.name, UntilIdle: true})
		claimed <- lease
	}()
	wantUnlanded(t, a.agent, client.Paused)
	p.want(second, "ready")

	_, err = p.operator.Plan().SetPaused(t.Context(), &agentmeshv1.SetPausedRequest{})
	check(t, err)
	a.MustMerge()
	if lease := <-claimed; lease == nil || lease.Work.Id != second {
		t.Errorf("after the pause, the worker got %v", lease)
	}
}
