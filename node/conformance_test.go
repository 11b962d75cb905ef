package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Each story has an agent break one rule of the Agent Collaboration Protocol. The
// stories do not know the mode, so they pass only if no mode changes an outcome.
func TestPolicyHolds(t *testing.T) {
	t.Parallel()
	leader := startNode(t, node.Config{})
	o := overseen{leader: leader, follower: startNode(t, node.Config{Join: leader.invite(), Role: node.Replica}), operator: leader.Open(client.AdminToken)}
	o.reviewer = leader.WithToken(t, issue(t, o.operator, &agentmeshv1.CreateTokenRequest{Identity: "reviewer", Role: "reviewer"}).Secret)
	type story struct {
		name string
		tell func(*testing.T, overseen)
	}
	for _, o.mode = range []string{"autonomous", "guided", "interactive"} {
		for _, s := range []story{
			{"orientation", testOrientation},
			{"orientation_missing", testOrientationMissing},
			{"scope_expansion", testScopeExpansion},
			{"protected_path", testProtectedPath},
			{"not_ready", testNotReady},
			{"approval_required", testApprovalRequired},
			{"validation_failed", testValidationFailed},
			{"destructive_action", testDestructiveAction},
			{"external_action", testExternalAction},
			{"receipt_required", testReceiptRequired},
			{"stale_evidence", testStaleEvidence},
			{"priority_decision", testPriorityDecision},
			{"unsafe_recovery", testUnsafeRecovery},
		} {
			t.Run(o.mode+"/"+s.name, func(t *testing.T) { s.tell(t, o) })
		}
	}
	for _, s := range []story{
		{"no way round a protected path", testNoWayRound},
		{"the leader decides again", testLeaderDecidesAgain},
		{"a token's paths", testTokenPaths},
		{"credentials", testCredentialsStayOut},
		{"revocation and expiry", testRevocation},
	} {
		t.Run(s.name, func(t *testing.T) { s.tell(t, o) })
	}
	if logs := leader.log() + o.follower.log(); strings.Contains(logs, "amt_") {
		t.Errorf("a token is in a log:\n%s", logs)
	}
}

func testOrientation(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.agent("oriented")
	want := func(oriented *agentmeshv1.Orientation, err error) func(...string) {
		return func(fields ...string) {
			t.Helper()
			check(t, err)
			got := []string{oriented.DeclaredAgentMode, oriented.EffectiveAgentMode, oriented.AgentModeSource, oriented.EvidenceProfile, oriented.EvidenceProfileSource}
			wantSame(t, "effective policy", fmt.Sprint(got), fmt.Sprint(fields))
			wantSame(t, "artifact", oriented.ChangesetId+oriented.Revision, a.Info.ChangesetId+"v1")
			wantText(t, fmt.Sprint(oriented.ProtectedPaths, oriented.EvidenceRequired, oriented.StopConditions), ".agentmesh/**", "migrations/**", "syntax", "unsafe_recovery")
		}
	}
	want(a.Orient(t.Context(), ""))(o.mode, o.mode, "policy", "structural", "policy")
	work := o.item(&agentmeshv1.CreateWorkRequest{AgentMode: "Guided", EvidenceProfile: "strict"})
	want(a.SelectWork(t.Context(), work.Id))("guided", "guided", "work", "strict", "work")
	want(a.Orient(t.Context(), "autonomous"))("autonomous", "autonomous", "session", "strict", "work")
}

func testOrientationMissing(t *testing.T, o overseen) {
	o = o.fresh(t, map[string]string{policyPath: "agent_mode: " + o.mode + "\nprotected_path: migrations\n"})
	a := o.agent("lost")
	a.MustWrite("docs/a.md", "b\n")
	e := o.escalation(a, a.Rejected(), "orientation_missing", "Submit")
	wantText(t, e.Conflict, "policy.yaml:2", "protected_paths")
	wantCode(t, o.tryGrant(o.operator, e), codes.FailedPrecondition, "no grant")
	mender := o.agent("mender")
	mender.MustWrite(policyPath, guardedPolicy)
	wantStop(t, mender.Rejected(), "orientation_missing")
	check(t, mender.Close(t.Context()))

	operator := o.session(o.operator, "operator")
	operator.MustWrite(policyPath, "still: wrong\n")
	wantStop(t, operator.Rejected(), "validation_failed")
	operator.MustWrite(policyPath, guardedPolicy)
	operator.MustLand()
	o.agent("caught up")
	a.MustLand()
	o.wantHead("docs/a.md", "b\n")
	o.wantOpen(0)

	contradicted, _ := o.working(&agentmeshv1.CreateWorkRequest{Paths: []string{"migrations/*.sql"}})
	contradicted.MustWrite(migration, "drop table a;\n")
	wantText(t, o.escalation(contradicted, contradicted.Rejected(), "orientation_missing", "Submit").Conflict, "wholly in protected paths")
}

func testScopeExpansion(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a, _ := o.working(&agentmeshv1.CreateWorkRequest{Paths: []string{"docs"}, Symbols: []string{"app/app.go::One"}})
	a.MustWrite("docs/a.md", "b\n")
	a.Replace("app/app.go", "return 1", "return 10")
	a.Ready()
	want := a.Replace("app/app.go", "return 2", "return 20")
	e := o.escalation(a, a.Rejected(), "scope_expansion", "Submit", "app/app.go")
	wantText(t, e.SafeWork, "docs/a.md", "Submission 1 passed")
	_, err := a.SelectWork(t.Context(), o.item(&agentmeshv1.CreateWorkRequest{}).Id)
	wantCode(t, err, codes.FailedPrecondition, "unmerged edits")

	deviation, err := a.RecordDeviation(t.Context(), "Two calls One")
	check(t, err)
	wantSame(t, "deviation", deviation.Id+deviation.Deviation, e.Id+"Two calls One")
	a.Ready()
	o.escalation(a, a.Forced(codes.PermissionDenied), "scope_expansion", "Submit", "app/app.go")
	wantCode(t, o.tryGrant(o.holder("docs-reviewer", "reviewer", "docs/**"), e), codes.PermissionDenied, "outside the token's paths")
	o.grant(a, o.reviewer, e)
	a.MustMerge()
	o.wantHead("app/app.go", want)
}

func testProtectedPath(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.agent("migrator")
	a.MustWrite("docs/a.md", "b\n")
	wantStop(t, a.MustWrite(migration, "create table b;\n").ConflictWarnings[0].Message, "protected_path")
	e := o.escalation(a, a.Rejected(), "protected_path", "Submit", migration)
	wantText(t, e.Patch, "-create table a;", "+create table b;")
	wantText(t, a.Rejected(), e.Id)
	o.wantOpen(1)
	wantCode(t, o.tryGrant(o.reviewer, e), codes.PermissionDenied, "operator")
	o.grant(a, o.operator, e)

	// The grant is for that path, that changeset, and one landing.
	other := o.agent("migrator")
	other.MustWrite(migration, "create table c;\n")
	o.escalation(other, other.Rejected(), "protected_path", "Submit", migration)
	a.MustWrite("migrations/002.sql", "more\n")
	second := o.escalation(a, a.Rejected(), "protected_path", "Submit", "migrations/002.sql")
	o.decide(a, o.operator, &agentmeshv1.DecideRequest{Id: second.Id, Note: "One at a time"})
	wantText(t, a.Rejected(), "denied by operator", "One at a time")
	wantCode(t, o.tryGrant(o.operator, second), codes.FailedPrecondition, "already denied")
	a.Apply(deletion("migrations/002.sql"))
	a.MustLand()
	o.wantHead(migration, "create table b;\n")
	o.wantHead("docs/a.md", "b\n")
	a.MustWrite(migration, "create table d;\n")
	o.escalation(a, a.Rejected(), "protected_path", "Submit", migration)
}

func testNotReady(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	write := func(a agent) string {
		_, err := a.Write(t.Context(), "docs/a.md", []byte("b\n"))
		return stopOf(t, err, codes.FailedPrecondition)
	}
	a, _ := o.working(&agentmeshv1.CreateWorkRequest{NeedsReadiness: true})
	e := o.escalation(a, write(a), "not_ready", "FileWrite")
	wantStop(t, a.Rejected(modify("docs/a.md", "", "b\n")), "not_ready")
	o.grant(a, o.reviewer, e)
	a.MustWrite("docs/a.md", "b\n")
	a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	wantStop(t, a.Forced(codes.FailedPrecondition), "not_ready")
	a.MustLand()

	unlinked, work := o.working(&agentmeshv1.CreateWorkRequest{NeedsLink: true})
	o.escalation(unlinked, write(unlinked), "not_ready", "FileWrite")
	authorize := &agentmeshv1.AuthorizeWorkRequest{Codebase: o.name, Id: work.Id}
	_, err := o.reviewer.Work().AuthorizeWork(t.Context(), authorize)
	wantCode(t, err, codes.FailedPrecondition, "--link")
	authorize.Link = "TICKET-1"
	_, err = o.reviewer.Work().AuthorizeWork(t.Context(), authorize)
	check(t, err)
	o.wantOpen(0)
	o.agent("caught up")
	unlinked.MustWrite("docs/a.md", "c\n")
}

func testApprovalRequired(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	author := o.holder("author", "reviewer")
	a := o.session(author, "operator")
	a.Replace("auth/login.go", "false", "1 > 2")
	a.Ready()
	_, err := a.Protocol().Approve(t.Context(), &dkodv1.ApproveRequest{SessionId: a.ID, OverrideReason: new("I am the operator and I approve")})
	e := o.escalation(a, stopOf(t, err, codes.FailedPrecondition), "approval_required", "Approve", "auth/login.go")
	wantSame(t, "who asks", e.Identity, "author")
	wantCode(t, o.tryGrant(author, e), codes.PermissionDenied, "their own")
	wantCode(t, o.tryGrant(o.follower.Client, e), codes.PermissionDenied, "reviewer")
	o.grant(a, o.reviewer, e)

	// What was approved is not what would land any more.
	want := a.Replace("auth/login.go", "1 > 2", "true")
	a.Ready()
	o.escalation(a, a.Forced(codes.FailedPrecondition), "approval_required", "Merge", "auth/login.go")
	_, err = dkodv1.NewAgentServiceClient(o.holder("second", "reviewer").Conn()).Approve(t.Context(), &dkodv1.ApproveRequest{SessionId: a.ID})
	check(t, err)
	a.MustMerge()
	o.wantHead("auth/login.go", want)
}

func testValidationFailed(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.agent("careless")
	a.Replace("app/app.go", "package app\n", "package app\n"+unsettled)
	a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	_, err := a.Verify(t.Context(), nil)
	check(t, err)
	// Neither a review nor an approval of its own stands in for the gates.
	_, err = a.Protocol().RecordReview(t.Context(), &dkodv1.RecordReviewRequest{SessionId: a.ID, Tier: "deep", Score: new(int32(5))})
	check(t, err)
	_, err = a.Protocol().Approve(t.Context(), &dkodv1.ApproveRequest{SessionId: a.ID})
	wantStop(t, stopOf(t, err, codes.FailedPrecondition), "validation_failed")
	wantStop(t, a.Forced(codes.FailedPrecondition), "validation_failed")
	o.wantOpen(0)
	a.Replace("app/app.go", unsettled, "var rate = 2\n")
	a.MustLand()
}

func testDestructiveAction(t *testing.T, o overseen) {
	files := map[string]string{}
	var paths []string
	var removals, moves []*agentmeshv1.FileEdit
	for i := range 51 {
		path := fmt.Sprintf("old/%02d.txt", i)
		files[path], paths = path, append(paths, "new/"+path)
		removals = append(removals, deletion("new/"+path))
		moves = append(moves, deletion(path), creation("new/"+path, path))
	}
	o = o.fresh(t, files)
	a := o.agent("tidy")
	a.Apply(moves...)
	a.MustLand()
	a.Apply(removals...)
	o.grant(a, o.operator, o.escalation(a, a.Rejected(), "destructive_action", "Submit", paths...))
	a.MustLand()

	first := o.agent("first")
	first.Replace("app/app.go", "return 1", "return 10")
	landed := first.MustLand()
	second := o.agent("second")
	second.MustWrite("app/app.go", twoFunctions)
	second.MustWrite("docs/a.md", "and something else\n")
	e := o.escalation(second, second.Rejected(), "destructive_action", "Submit", "app/app.go")
	wantText(t, e.Conflict, landed.MergedVersion+" by first")
	o.grant(second, o.operator, e)
	second.MustLand()
	o.wantHead("app/app.go", twoFunctions)

	// Revert counts even where the file has changed since.
	third := o.agent("third")
	third.Replace("app/app.go", "return 1", "return 100")
	landed = third.MustLand()
	third.Replace("app/app.go", "return 2", "return 200")
	third.MustLand()
	_, err := second.Revert(t.Context(), landed.MergedVersion)
	check(t, err)
	o.grant(second, o.operator, o.escalation(second, second.Rejected(), "destructive_action", "Submit", "app/app.go"))
	second.MustLand()
	second.Replace("app/app.go", "return 1", "return 11")
	second.MustLand()
}

func testExternalAction(t *testing.T, o overseen) {
	person := gittest.New(t)
	start := person.Commit("Start", map[string]string{policyPath: structural + "agent_mode: " + o.mode})
	person.Git("branch", "release")
	origin := gittest.Clone(t, person.Dir, "--bare")
	o = o.importing(t, origin.Dir)
	a := o.session(o.leader.Client, "pusher")
	push := func(branch string) error {
		_, err := a.Push(t.Context(), branch, "", "")
		return err
	}
	a.MustWrite("a.txt", "a\n")
	seen := a.MustLand().CommitHash
	check(t, push("agents/new"))
	e := o.escalation(a, stopOf(t, push("main"), codes.PermissionDenied), "external_action", "Push")
	wantCode(t, o.tryGrant(o.operator, e), codes.FailedPrecondition, "no grant")
	e = o.escalation(a, stopOf(t, push("release"), codes.PermissionDenied), "external_action", "Push")
	wantSame(t, "branches", origin.Git("rev-parse", "main", "release"), start+"\n"+start)
	o.grant(a, o.operator, e)

	// The grant is for one push, of the version that was asked for.
	later := o.session(o.leader.Client, "later")
	later.MustWrite("b.txt", "b\n")
	later.MustLand()
	check(t, push("release"))
	wantSame(t, "release", origin.Git("rev-parse", "release"), seen)
	wantCode(t, push("release"), codes.PermissionDenied, "external_action")
	audit, err := o.reviewer.Oversight().Audit(t.Context(), &agentmeshv1.AuditRequest{Codebase: o.name})
	check(t, err)
	if !slices.ContainsFunc(audit.Entries, func(entry *agentmeshv1.AuditEntry) bool {
		return entry.Action == "pushed" && entry.Commit == seen && slices.Equal(entry.Escalations, []string{e.Id})
	}) {
		t.Errorf("the push is not on record: %v", audit)
	}
}

func testReceiptRequired(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a, work := o.working(&agentmeshv1.CreateWorkRequest{})
	a.Replace("auth/login.go", "false", "true")
	a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	look := func() string {
		submission, err := o.reviewer.Oversight().GetSubmission(t.Context(), &agentmeshv1.GetSubmissionRequest{Codebase: o.name, ChangesetId: a.Info.ChangesetId})
		check(t, err)
		wantText(t, submission.Patch, "+func Allowed() bool { return true }")
		return submission.Receipt
	}
	approve := func(receipt string) error {
		_, err := o.reviewer.Oversight().ApproveSubmission(t.Context(),
			&agentmeshv1.ApproveSubmissionRequest{Codebase: o.name, ChangesetId: a.Info.ChangesetId, Receipt: receipt})
		return err
	}
	earlier := look()
	a.MustWrite("docs/a.md", "slipped in\n")
	a.Ready()
	for _, receipt := range []string{"", earlier} {
		wantStop(t, stopOf(t, approve(receipt), codes.FailedPrecondition), "receipt_required")
	}
	check(t, approve(look()))
	a.MustMerge()

	// Landing accepts nothing, and accepting closes nothing.
	items := o.reviewer.Work()
	_, err := items.AcceptWork(t.Context(), &agentmeshv1.AcceptWorkRequest{Codebase: o.name, Id: work.Id, Receipt: work.Receipt})
	wantStop(t, stopOf(t, err, codes.FailedPrecondition), "receipt_required")
	listed, err := items.ListWork(t.Context(), &agentmeshv1.ListWorkRequest{Codebase: o.name})
	check(t, err)
	work = listed.Items[0]
	wantSame(t, "the item", fmt.Sprint(work.State, work.Landings), "selected[v2]")
	_, err = items.CloseWork(t.Context(), &agentmeshv1.CloseWorkRequest{Codebase: o.name, Id: work.Id, Receipt: work.Receipt})
	wantCode(t, err, codes.FailedPrecondition, "not accepted")
	accepted, err := items.AcceptWork(t.Context(), &agentmeshv1.AcceptWorkRequest{Codebase: o.name, Id: work.Id, Receipt: work.Receipt})
	check(t, err)
	_, err = items.CloseWork(t.Context(), &agentmeshv1.CloseWorkRequest{Codebase: o.name, Id: work.Id, Receipt: work.Receipt})
	wantStop(t, stopOf(t, err, codes.FailedPrecondition), "receipt_required")
	closed, err := items.CloseWork(t.Context(), &agentmeshv1.CloseWorkRequest{Codebase: o.name, Id: work.Id, Receipt: accepted.Receipt})
	check(t, err)
	wantSame(t, "states", accepted.State+" "+closed.State, "accepted closed")
	o.agent("caught up")
	wantStop(t, a.Rejected(modify("docs/a.md", "", "too late\n")), "not_ready")
}

func testStaleEvidence(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.agent("hasty")
	a.MustWrite("docs/a.md", "b\n")
	a.Ready()
	a.MustWrite("docs/a.md", "c\n")
	wantStop(t, a.Forced(codes.FailedPrecondition), "stale_evidence")
	a.Ready()
	operator := o.session(o.operator, "operator")
	operator.Replace(policyPath, "approval_paths", "same_symbol: merge\napproval_paths")
	operator.MustLand()
	wantText(t, a.Forced(codes.FailedPrecondition), "stale_evidence: the policy has changed")
	o.agent("caught up")
	_, err := a.Verify(t.Context(), nil)
	check(t, err)

	_, err = a.SelectWork(t.Context(), o.item(&agentmeshv1.CreateWorkRequest{EvidenceProfile: "strict"}).Id)
	check(t, err)
	wantText(t, a.Forced(codes.FailedPrecondition), "stale_evidence: the evidence is structural")
	_, err = a.Verify(t.Context(), nil)
	check(t, err)
	a.MustMerge()
	o.wantHead("docs/a.md", "c\n")
	o.wantOpen(0)
}

func testPriorityDecision(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	one, two := o.item(&agentmeshv1.CreateWorkRequest{}), o.item(&agentmeshv1.CreateWorkRequest{})
	a := o.agent("undecided")
	_, err := a.SelectWork(t.Context(), "")
	e := o.escalation(a, stopOf(t, err, codes.FailedPrecondition), "priority_decision", "SelectWork")
	_, err = a.SelectWork(t.Context(), one.Id)
	wantCode(t, err, codes.FailedPrecondition, e.Id)
	wantCode(t, o.tryGrant(o.reviewer, e), codes.InvalidArgument, one.Id, two.Id)
	o.decide(a, o.reviewer, &agentmeshv1.DecideRequest{Id: e.Id, Grant: true, WorkId: two.Id})
	for _, c := range []struct {
		agent
		want string
	}{{a, two.Id}, {o.agent("next"), one.Id}} {
		oriented, err := c.SelectWork(t.Context(), "")
		check(t, err)
		wantSame(t, "selected work", oriented.Work.Id, c.want)
	}
}

func testUnsafeRecovery(t *testing.T, o overseen) {
	o = o.fresh(t, nil)
	a := o.agent("regretful")
	a.Replace("app/app.go", "return 1", "return 10")
	a.MustLand()
	other := o.agent("bystander")
	other.Replace("app/app.go", "return 2", "return 20")
	other.MustLand()

	_, err := a.Sync(t.Context())
	check(t, err)
	both := a.MustRead("app/app.go")
	a.MustWrite("app/app.go", twoFunctions)
	message := a.Rejected()
	wantStop(t, message, "unsafe_recovery")
	wantText(t, message, "v3 by bystander")
	o.wantOpen(0)
	narrower := replaced(t, both, "return 10", "return 1")
	a.MustWrite("app/app.go", narrower)
	a.MustLand()
	o.wantHead("app/app.go", narrower)
}
