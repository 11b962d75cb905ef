package node_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	accepted   = dkodv1.SubmitStatus_ACCEPTED
	rejected   = dkodv1.SubmitStatus_REJECTED
	conflicted = dkodv1.SubmitStatus_CONFLICT
)

// shop is a node whose subtests each land a file of their own to work on.
type shop struct{ *testNode }

// raw is for the requests that the SDK does not make.
func (s shop) raw() dkodv1.AgentServiceClient { return dkodv1.NewAgentServiceClient(s.Client.Conn()) }

func startShop(t *testing.T) shop {
	t.Helper()
	project := writeProject(t, map[string]string{policyPath: structural, "README.md": "# Shop\n"})
	return shop{startNode(t, node.Config{Import: node.Import{Source: project, Name: "acme/shop"}})}
}

// file lands content in a folder of the test's own, and returns its path.
func (s shop) file(t *testing.T, name, content string) string {
	t.Helper()
	path := t.Name() + "/" + name
	author := s.AgentOn(t, "", "author")
	author.MustWrite(path, content)
	author.MustLand()
	check(t, author.Close(t.Context()))
	return path
}

func (s shop) pair(t *testing.T) (agent, agent) {
	t.Helper()
	return s.AgentOn(t, "", "left"), s.AgentOn(t, "", "right")
}

func (s shop) wantHead(t *testing.T, path, want string) {
	t.Helper()
	if got := s.AgentOn(t, "", "reader").MustRead(path); got != want {
		t.Errorf("the head holds:\n%s\nwant:\n%s", got, want)
	}
}

func modify(path, symbol, source string) *dkodv1.Change {
	return &dkodv1.Change{Type: dkodv1.ChangeType_MODIFY_FUNCTION, FilePath: path, SymbolName: symbol, NewSource: source}
}

func TestAgentProtocol(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	for name, test := range map[string]func(*testing.T, shop){
		"tokens":             testTokens,
		"health":             testHealthAndReflection,
		"connect":            testConnect,
		"files":              testFiles,
		"bad_input":          testBadInput,
		"large_file":         testLargeFile,
		"symbol_changes":     testSymbolChanges,
		"rejections":         testRejections,
		"only_verified":      testOnlyVerifiedContentMerges,
		"merge_once":         testMergeLandsOnce,
		"languages":          testDifferentSymbolsMerge,
		"conflict_at_submit": testConflictAtSubmit,
		"conflict_at_merge":  testConflictAtMerge,
		"write_from_memory":  testWriteFromMemory,
		"symbol_from_memory": testSymbolFromMemory,
		"stale_quote":        testStaleQuote,
		"nameless":           testNamelessAgents,
		"secret_rationale":   testSecretInARationale,
		"resolve":            testResolve,
		"several_conflicts":  testSeveralConflicts,
		"random_agents":      testRandomAgents,
		"resume_takes_over":  testResumeTakesOver,
		"close_drops_work":   testCloseDropsWork,
		"watch_filters":      testWatchFilters,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func (s shop) anonymous(t *testing.T) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.Info.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func testTokens(t *testing.T, s shop) {
	ctx, raw := t.Context(), dkodv1.NewAgentServiceClient(s.anonymous(t))
	token, err := client.ReadToken(s.Dir, client.AgentToken)
	check(t, err)
	for _, wrong := range []string{"", "amt_wrong"} {
		_, err = raw.Connect(ctx, &dkodv1.ConnectRequest{AuthToken: wrong})
		wantCode(t, err, codes.Unauthenticated, "agent.token")
	}
	_, err = raw.Connect(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), &dkodv1.ConnectRequest{})
	check(t, err)
	connected, err := raw.Connect(ctx, &dkodv1.ConnectRequest{AuthToken: token})
	check(t, err)
	_, err = raw.FileRead(ctx, &dkodv1.FileReadRequest{SessionId: connected.SessionId, Path: "README.md"})
	check(t, err)
	_, err = s.Client.Invite(ctx, &agentmeshv1.InviteRequest{})
	wantCode(t, err, codes.PermissionDenied, "admin.token")
}

func testHealthAndReflection(t *testing.T, s shop) {
	conn := s.anonymous(t)
	health, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: "dkod.v1.AgentService"})
	if err != nil || health.Status != healthv1.HealthCheckResponse_SERVING {
		t.Errorf("health is %v, %v", health, err)
	}
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	check(t, err)
	check(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	services, err := stream.Recv()
	check(t, err)
	wantText(t, services.String(), "dkod.v1.AgentService", "agentmesh.v1.NodeService")
}

func testConnect(t *testing.T, s shop) {
	ctx := t.Context()
	before := s.Status().Codebases[0]
	path := s.file(t, "price.go", priceSource)
	info := s.AgentOn(t, "shop", "short name").Info
	if info.Summary.TotalFiles != before.Files+1 || info.Summary.TotalSymbols != before.Symbols+3 || !slices.Contains(info.Summary.Languages, "go") {
		t.Errorf("the summary is %v, after adding to %v", info.Summary, before)
	}
	for _, base := range []string{before.Version, before.Commit} {
		old, err := s.Client.Connect(ctx, client.Options{Base: base})
		check(t, err)
		_, err = old.Read(ctx, path)
		wantCode(t, err, codes.NotFound)
	}
	_, err := s.Client.Connect(ctx, client.Options{Base: "v99999"})
	wantCode(t, err, codes.InvalidArgument, "v99999")
	_, err = s.Client.Connect(ctx, client.Options{Codebase: "other/shop"})
	wantCode(t, err, codes.NotFound, "acme/shop")
}

func testFiles(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	edited := replaced(t, priceSource, "cents / 5", "cents / 4") + "\nfunc Levy() int { return 1 }\n"
	written, sum := left.MustWrite("./"+path, edited), sha256.Sum256([]byte(edited))
	if got := fmt.Sprint(written.DetectedChanges); written.NewHash != hex.EncodeToString(sum[:]) || len(written.DetectedChanges) != 2 {
		t.Errorf("FileWrite gave %v", written)
	} else {
		wantText(t, got, "Tax", "modified", "Levy", "added")
	}
	status, err := left.Status(ctx)
	check(t, err)
	if !slices.Equal(status.FilesModified, []string{path}) || len(status.SymbolsModified) != 2 || status.OverlaySizeBytes != uint64(len(edited)) {
		t.Errorf("the status is %v", status)
	}
	listed, err := right.List(ctx, t.Name()+"/pr")
	check(t, err)
	if len(listed) != 1 || listed[0].ModifiedInSession || !strings.HasSuffix(listed[0].ModifiedByOther, "modified by left") {
		t.Errorf("another session lists %v", listed)
	}
	for a, want := range map[*agent]bool{&left: true, &right: false} {
		found, err := a.Context(ctx, &dkodv1.ContextRequest{Query: "Levy"})
		check(t, err)
		if got := len(found.Symbols) > 0 && found.Symbols[0].Symbol.Name == "Levy"; got != want {
			t.Errorf("Context gave %v to the session of %s", found, a.Info.ChangesetId)
		}
	}
	if right.MustRead(path) != priceSource {
		t.Error("another session sees an unmerged edit")
	}
	left.MustWrite(path, priceSource)
	if status, _ := left.Status(ctx); len(status.GetFilesModified()) != 0 {
		t.Errorf("a file that was written back still counts as modified: %v", status)
	}
}

func testBadInput(t *testing.T, s shop) {
	ctx, a := t.Context(), s.AgentOn(t, "", "clumsy")
	for _, path := range []string{"", ".", "/etc/passwd", `\x`, "../x", "a/../../x", ".git/config", "a/.GIT/x", "a\x00b", "README.md/x"} {
		_, err := a.Write(ctx, path, []byte("x"))
		wantCode(t, err, codes.InvalidArgument)
	}
	_, err := a.Write(ctx, "big", make([]byte, 50<<20+1))
	wantCode(t, err, codes.InvalidArgument, "50 MiB")
	_, err = a.Read(ctx, "missing.go")
	wantCode(t, err, codes.NotFound, "missing.go")
	_, err = s.Client.Attach("not-a-session").Read(ctx, "README.md")
	wantCode(t, err, codes.NotFound, "Connect")
	_, err = s.raw().Submit(ctx, &dkodv1.SubmitRequest{SessionId: a.ID, ChangesetId: s.AgentOn(t, "", "other").Info.ChangesetId})
	wantCode(t, err, codes.NotFound, a.Info.ChangesetId)
	if reply := a.WantSubmit(rejected); reply.Errors[0].Message != "No changes to submit" {
		t.Errorf("bad input left something to submit: %v", reply)
	}
}

func testLargeFile(t *testing.T, s shop) {
	// Hashes do not compress, so this takes many Raft entries.
	var content []byte
	for sum := sha256.Sum256(nil); len(content) < 5<<20; sum = sha256.Sum256(sum[:]) {
		content = append(content, sum[:]...)
	}
	path := s.file(t, "noise.bin", string(content))
	if got := s.AgentOn(t, "", "reader").MustRead(path); !bytes.Equal([]byte(got), content) {
		t.Errorf("read %d other bytes for %d", len(got), len(content))
	}
}

func testSymbolChanges(t *testing.T, s shop) {
	path, doomed := s.file(t, "price.go", priceSource), s.file(t, "old.txt", "old\n")
	a := s.AgentOn(t, "", "editor")
	found, err := a.Context(t.Context(), &dkodv1.ContextRequest{Query: path, Depth: dkodv1.ContextDepth_FULL})
	check(t, err)
	net := found.Symbols[slices.IndexFunc(found.Symbols, func(r *dkodv1.SymbolResult) bool { return r.Symbol.Name == "Net" })]
	a.WantSubmit(accepted, modify(path, "Net", net.GetSource()))

	byID := modify(path, "", "func Net(cents int) int {\n\treturn max(cents, 0)\n}")
	byID.OldSymbolId, byID.Rationale = &net.Symbol.Id, "Refunds are handled elsewhere"
	a.MustLand(byID,
		&dkodv1.Change{Type: dkodv1.ChangeType_DELETE_FUNCTION, FilePath: path, SymbolName: "Tip"},
		&dkodv1.Change{Type: dkodv1.ChangeType_ADD_FUNCTION, FilePath: path, SymbolName: "Show", NewSource: "func Show() { fmt.Println() }"},
		&dkodv1.Change{Type: dkodv1.ChangeType_ADD_DEPENDENCY, FilePath: path, NewSource: `import "fmt"`},
		&dkodv1.Change{Type: dkodv1.ChangeType_ADD_FUNCTION, FilePath: t.Name() + "/new.txt", NewSource: "new\n"},
		&dkodv1.Change{Type: dkodv1.ChangeType_DELETE_FUNCTION, FilePath: doomed})
	s.wantHead(t, path, `package shop

import "fmt"

// Net is the price before tax.
func Net(cents int) int {
	return max(cents, 0)
}

// Tax is a fifth of the price.
func Tax(cents int) int {
	return cents / 5
}

func Show() { fmt.Println() }
`)
	s.wantHead(t, t.Name()+"/new.txt", "new\n")
	_, err = a.Read(t.Context(), doomed)
	wantCode(t, err, codes.NotFound)

	// A symbol is named, but the text is plainly the file.
	a.MustLand(modify(path, "Net", priceSource))
	s.wantHead(t, path, priceSource)
}

func testRejections(t *testing.T, s shop) {
	path := s.file(t, "price.go", priceSource)
	a := s.AgentOn(t, "", "editor")
	sound := modify(path, "Net", "func Net(cents int) int { return 0 }")
	for phrase, change := range map[string]*dkodv1.Change{
		"Gross":      modify(path, "Gross", "func Gross() {}"),
		"missing.go": modify("missing.go", "", "package x\n"),
		"Tax":        {Type: dkodv1.ChangeType_ADD_FUNCTION, FilePath: path, SymbolName: "Tax", NewSource: "func Tax() {}"},
		"..":         modify("../price.go", "", "x"),
	} {
		wantText(t, a.WantSubmit(rejected, sound, change).Errors[0].Message, phrase)
	}
	if a.MustRead(path) != priceSource {
		t.Error("a rejected submission was applied in part")
	}
}

func testOnlyVerifiedContentMerges(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	a := s.AgentOn(t, "", "hasty")
	wantRefused := func(phrase string) {
		t.Helper()
		_, err := s.raw().Merge(ctx, &dkodv1.MergeRequest{SessionId: a.ID, Force: true})
		wantCode(t, err, codes.FailedPrecondition, phrase)
	}
	wantRefused("Submit")
	a.Replace(path, "cents / 5", "cents / 4")
	a.WantSubmit(accepted)
	wantRefused("Verify")
	a.Ready()
	a.Replace(path, "cents / 4", "cents / 4\n"+unsettled)
	wantRefused("not submitted")

	a.WantSubmit(accepted)
	steps, err := a.Verify(ctx, nil)
	check(t, err)
	if failed := steps.Failed(); len(failed) == 0 || failed[0].StepOrder != 1 || failed[0].Findings[0].GetFilePath() != path {
		t.Fatalf("Verify of conflict markers gave %v", steps)
	}
	wantRefused("validation_failed")

	// Approve leaves the gates to Merge; it does not skip them.
	a.WantSubmit(accepted)
	_, err = s.raw().Approve(ctx, &dkodv1.ApproveRequest{SessionId: a.ID})
	check(t, err)
	wantRefused("validation_failed")
	s.wantHead(t, path, priceSource)
}

func testMergeLandsOnce(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	a := s.AgentOn(t, "", "anxious")
	a.Replace(path, "cents / 5", "cents / 4")
	a.Ready()
	commits := make(chan string)
	for range 8 {
		go func() {
			reply, err := a.Merge(ctx, "")
			commits <- fmt.Sprint(reply.GetSuccess().GetCommitHash(), " ", err)
		}()
	}
	var replies []string
	for range 8 {
		replies = append(replies, <-commits)
	}
	first := a.MustMerge()
	if want := first.CommitHash + " <nil>"; !slices.Equal(slices.Compact(replies), []string{want}) || s.Status().Codebases[0].Commit != first.CommitHash {
		t.Errorf("concurrent Merges gave %v, want %s", replies, want)
	}
	a.WantSubmit(rejected)

	// The session goes on under the same ids.
	a.Replace(path, "cents / 4", "cents / 3")
	_, err := a.Merge(ctx, "")
	wantCode(t, err, codes.FailedPrecondition, "not submitted")
	if second := a.MustLand(); second.CommitHash == first.CommitHash || second.AutoRebased {
		t.Errorf("the second landing is %v", second)
	}
}

func testWatchFilters(t *testing.T, s shop) {
	path := s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	wanted := map[string][]string{
		"all":         {"file.modified", "changeset.submitted", "changeset.verify_started", "changeset.verify_step", "changeset.verified", "changeset.merged", "symbol.lock.released"},
		"files":       {"file.modified"},
		"*.merged":    {"changeset.merged"},
		"changeset.*": {"changeset.submitted", "changeset.verify_started", "changeset.verify_step", "changeset.verified", "changeset.merged"},
		"symbols":     {"file.modified", "changeset.submitted", "changeset.merged", "symbol.lock.released"},
	}
	var checks []func()
	for filter, want := range wanted {
		events, err := right.Watch(t.Context(), filter)
		check(t, err)
		checks = append(checks, func() {
			missing := slices.Clone(want)
			for event, err := range events {
				check(t, err)
				if event.AgentId != "left" || event.SessionId == left.ID || !slices.Contains(want, event.EventType) {
					t.Fatalf("the filter %q gave %v", filter, event)
				}
				if event.EventType == "changeset.merged" && (!slices.Equal(event.AffectedSymbols, []string{"Tax"}) || event.AffectedFiles[0].Path != path) {
					t.Errorf("the merge's event is %v", event)
				}
				if missing = slices.DeleteFunc(missing, func(name string) bool { return name == event.EventType }); len(missing) == 0 {
					return
				}
			}
		})
	}
	right.MustWrite(t.Name()+"/own.txt", "a session's own events are withheld")
	left.Replace(path, "cents / 5", "cents / 4")
	left.MustLand()
	for _, check := range checks {
		check()
	}
}
