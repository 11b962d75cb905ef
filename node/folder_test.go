package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// folder is a work folder. Like the command line, it opens it anew for each call.
type folder struct {
	gittest.Repo
	t    *testing.T
	node *testNode
}

func (n *testNode) folder(t *testing.T, agent string) folder {
	t.Helper()
	dir := filepath.Join(t.TempDir(), agent)
	made, _, err := workdir.Create(t.Context(), n.Client, dir, workdir.Node{DataDir: n.Dir}, client.Options{Agent: agent, Intent: "the work of " + agent})
	check(t, err)
	check(t, made.Close())
	return folder{gittest.At(t, dir), t, n}
}

func (f folder) open(use func(*workdir.Folder)) {
	f.t.Helper()
	opened, err := workdir.Find(f.Dir)
	check(f.t, err)
	use(opened)
	check(f.t, opened.Close())
}

func (f folder) tryLand(ctx context.Context, l workdir.Landing) (landed workdir.Landed, err error) {
	f.open(func(opened *workdir.Folder) { landed, err = opened.Land(ctx, f.node.Client, l) })
	return landed, err
}

func (f folder) land() workdir.Landed {
	f.t.Helper()
	landed, err := f.tryLand(f.t.Context(), workdir.Landing{})
	check(f.t, err)
	return landed
}

func (f folder) sync() (report workdir.Report) {
	f.t.Helper()
	f.open(func(opened *workdir.Folder) {
		var err error
		report, err = opened.Sync(f.t.Context(), f.node.Client)
		check(f.t, err)
	})
	return report
}

func (f folder) look() (status workdir.Status) {
	f.t.Helper()
	f.open(func(opened *workdir.Folder) {
		var err error
		status, err = opened.Look(f.t.Context(), f.node.Client)
		check(f.t, errors.Join(err, status.Untold))
	})
	return status
}

func (f folder) write(name, content string) { f.Write(map[string]string{name: content}) }

func (f folder) read(name string) string {
	f.t.Helper()
	content, err := os.ReadFile(filepath.Join(f.Dir, name))
	check(f.t, err)
	return string(content)
}

func (f folder) edit(name, old, replacement string) {
	f.t.Helper()
	f.write(name, replaced(f.t, f.read(name), old, replacement))
}

func (f folder) wantStatus(want ...string) {
	f.t.Helper()
	wantSame(f.t, "git status", strings.Join(strings.Fields(f.Git("status", "--porcelain", "--untracked-files=all")), " "), strings.Join(want, " "))
}

func (n *testNode) atHead(path string) string { return n.Agent("reader").MustRead(path) }

func (n *testNode) headPaths() string {
	files, err := n.Agent("reader").List(n.T.Context(), "")
	check(n.T, err)
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return strings.Join(paths, " ")
}

func TestAWorkFolderIsAGitCheckout(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "notes.txt": "one\n"})
	f, other := n.folder(t, "author"), n.Agent("other")
	wantSame(t, "HEAD", f.Git("rev-parse", "HEAD"), n.Status().Codebases[0].Commit)
	f.wantStatus()

	// The folder shares the mirror's packs, and outlasts them.
	packs, err := filepath.Glob(filepath.Join(n.Dir, "git/mirrors/*/objects/pack/*.pack"))
	check(t, err)
	theirs, theirsErr := os.Stat(packs[0])
	ours, oursErr := os.Stat(filepath.Join(f.Dir, ".git/objects/pack", filepath.Base(packs[0])))
	if check(t, errors.Join(theirsErr, oursErr)); !os.SameFile(theirs, ours) {
		t.Error("the pack is a copy")
	}
	check(t, os.RemoveAll(filepath.Join(n.Dir, "git/mirrors")))

	f.edit("price.go", "cents / 5", "cents / 4")
	f.Git("commit", "--all", "--message", "Raise the tax\n\nIt is the law.")
	f.write("new.txt", "new\n")
	f.Git("stash", "--include-untracked")
	f.Git("clean", "-dxff")
	f.Git("stash", "pop")
	other.Replace("price.go", "cents / 10", "cents / 9")
	other.MustLand()
	if report := f.sync(); report.Folded != 1 || report.Updated != 1 {
		t.Errorf("sync gave %+v", report)
	}
	wantSame(t, "HEAD", f.Git("rev-parse", "HEAD"), n.Status().Codebases[0].Commit)
	f.wantStatus("M price.go", "?? new.txt")
	if diff := f.Git("diff"); !strings.Contains(diff, "+\treturn cents / 4") || strings.Contains(diff, "+\treturn cents / 9") {
		t.Errorf("git diff shows:\n%s", diff)
	}
	wantText(t, f.Git("blame", "-l", "price.go"), f.Git("rev-parse", "HEAD"))
	wantText(t, f.Git("log", "-1"), "Agent: other")

	f.Git("add", "new.txt")
	f.Git("commit", "--message", "Add a note")
	f.land()
	f.wantStatus()
	wantText(t, f.Git("log", "-1", "--format=%B"), "the work of author\n\n* Raise the tax\n\nIt is the law.\n\n* Add a note\n")

	// After a checkout of an older version, what has landed since is not undone.
	f.Git("checkout", "--quiet", "--detach", "HEAD~2")
	f.write("notes.txt", "two\n")
	f.land()
	wantText(t, n.atHead("price.go")+n.atHead("new.txt")+n.atHead("notes.txt"), "cents / 4", "cents / 9", "new\ntwo\n")
	wantSame(t, "the subject", f.Git("log", "-1", "--format=%s"), "the work of author")
	f.Git("fsck", "--strict")
}

func TestOnlyWhatWasMeantLands(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, ".gitignore": "*.log\n", "app/.gitignore": "cache/\n", "app/main.txt": "main\n"})
	f, other := n.folder(t, "author"), n.folder(t, "other")
	f.Write(map[string]string{
		".env": "KEY=1\n", "web/.env.local": "KEY=2\n", ".mcp.json": "{}", ".claude/settings.local.json": "{}", "x.orig": "", "dump.bin": strings.Repeat("\x00", 2<<20),
		".env.example": "KEY=\n", "meant.orig": "", "secret.log": "mine\n", "app/cache/big": "mine\n", "draft.tmp": "meant\n",
	})
	check(t, os.Symlink("/somewhere", filepath.Join(f.Dir, "node_modules")))
	f.Git("add", "meant.orig")

	// Another agent changes the rules, and moves a folder that has its own.
	other.write(".gitignore", "*.tmp\n!secret.log\n")
	other.Git("mv", "app", "service")
	other.land()
	f.sync()
	var sent workdir.Edits
	landed, err := f.tryLand(t.Context(), workdir.Landing{Sending: func(edits workdir.Edits) { sent = edits }})
	check(t, err)
	wantSame(t, "the head", n.headPaths(), policyPath+" .env.example .gitignore draft.tmp meant.orig service/.gitignore service/main.txt")
	if len(sent) != 3 || len(landed.LeftOut) != 8 {
		t.Errorf("it sent %v, and left out %v", sent, landed.LeftOut)
	}
	wantSame(t, "the files that were ignored", f.read("secret.log")+f.read("app/cache/big"), "mine\nmine\n")
}

func TestAFolderConvertsAndFiltersAsGitDoes(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, ".gitattributes": "*.bat text eol=crlf\nsecret/** filter=hide\n", "old.bat": "one\n"})
	f := n.folder(t, "author")
	wantSame(t, "the checkout", f.read("old.bat"), "one\r\n")
	f.Write(map[string]string{"new.bat": "two\r\n", "secret/key": "plain\n"})
	_, err := f.tryLand(t.Context(), workdir.Landing{})
	if _, refused := errors.AsType[*workdir.Refused](err); !refused {
		t.Fatalf("with no filter set up, Land gave %v", err)
	}
	f.Git("config", "filter.hide.clean", "tr a-z n-za-m")
	f.Git("config", "filter.hide.smudge", "tr a-z n-za-m")
	f.land()
	wantSame(t, "what landed", n.atHead("new.bat")+n.atHead("secret/key"), "two\ncynva\n")
	wantSame(t, "what stays", f.read("new.bat")+f.read("secret/key"), "two\r\nplain\n")
	f.wantStatus()
}

const refund = "\nfunc Refund() int { return 1 }\n"

func TestAnEditDuringLandIsKeptForTheNext(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "notes.txt": "one\n"})
	f, other := n.folder(t, "author"), n.Agent("other")
	f.Write(map[string]string{"price.go": priceSource + refund, "notes.txt": "one\ntwo\n"})
	other.Replace("price.go", "cents / 10", "cents / 9")
	other.MustLand()
	_, err := f.tryLand(t.Context(), workdir.Landing{Sending: func(workdir.Edits) {
		f.edit("price.go", "Refund", "Repay")
		f.write("notes.txt", "one\n")
	}})
	check(t, err)
	wantText(t, n.atHead("price.go")+n.atHead("notes.txt"), "Refund", "two")
	f.wantStatus("M notes.txt", "M price.go")
	f.land()
	want := replaced(t, priceSource, "cents / 10", "cents / 9") + replaced(t, refund, "Refund", "Repay") + "one\n"
	wantSame(t, "the head", n.atHead("price.go")+n.atHead("notes.txt"), want)
	wantSame(t, "the folder", f.read("price.go")+f.read("notes.txt"), want)
}

func TestALandThatWasInterruptedSaysWhatHappened(t *testing.T) {
	t.Parallel()
	g := startCountedGate(t, "")
	f := g.folder(t, "author")
	f.write("price.go", priceSource+refund)
	release := g.hold()
	ctx, interrupt := context.WithCancel(t.Context())
	if _, err := f.tryLand(ctx, workdir.Landing{Message: "Add refunds", Waiting: func(string) { interrupt() }}); err == nil {
		t.Fatal("it was not interrupted")
	}
	// The change lands after the folder has gone on, and has lost its session.
	f.write("later.txt", "later\n")
	f.sync()
	release()
	eventually(t, "it has landed", func() bool { return f.look().Landed != nil })
	f.open(func(opened *workdir.Folder) {
		s, err := opened.Session(t.Context(), g.Client)
		check(t, errors.Join(err, s.Close(t.Context())))
	})
	other := g.Agent("other")
	other.Replace("price.go", "Refund", "Repay")
	other.MustLand()

	landed := f.land()
	wantSame(t, "the versions", landed.Earlier.GetVersion()+" "+landed.Result.GetLanded().GetMergedVersion(), "v2 v4")
	wantSame(t, "the head", g.atHead("price.go"), priceSource+replaced(t, refund, "Refund", "Repay"))
	wantSame(t, "the subjects", f.Git("log", "-3", "--format=%s"), "the work of author\nthe work of other\nAdd refunds")
	f.wantStatus()
}

func TestAConflictInAFileThatQuotesMarkers(t *testing.T) {
	t.Parallel()
	const guide = "<<<<<<< this folder\nours\n=======\ntheirs\n>>>>>>> other\n\n\n\nlast\n"
	n := startProject(t, map[string]string{policyPath: structural, "guide.txt": guide})
	f, other := n.folder(t, "author"), n.Agent("other")
	other.Replace("guide.txt", "last", "theirs")
	other.MustLand()
	f.edit("guide.txt", "last", "ours")
	for range 2 {
		if _, err := f.tryLand(t.Context(), workdir.Landing{}); !errors.As(err, new(*workdir.Unsettled)) {
			t.Fatalf("Land gave %v", err)
		}
	}
	settled := replaced(t, guide, "last", "both")
	f.write("guide.txt", settled)
	f.land()
	wantSame(t, "the head", n.atHead("guide.txt"), settled)
}

func TestFoldersHearOfEachOthersEditsBeforeAnyLands(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource})
	left, right := n.folder(t, "left"), n.folder(t, "right")
	left.edit("price.go", "cents / 5", "cents / 4")
	right.edit("price.go", "cents / 5", "cents / 3")
	left.look()
	for f, rival := range map[*folder]string{&right: "left", &left: "right"} {
		right.look()
		if overlaps := f.look().Overlaps; len(overlaps) != 1 || overlaps[0].SymbolName != "Tax" || overlaps[0].ConflictingAgent != rival {
			t.Errorf("the overlaps are %v", overlaps)
		}
	}
}

func TestAMessageOutlastsAnApprovalAndASync(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural + "approval_paths: [held/**]\n"})
	f := n.folder(t, "author")
	f.write("held/plan.txt", "plan\n")
	_, err := f.tryLand(t.Context(), workdir.Landing{Message: "Plan ahead"})
	wantSame(t, "the stop", string(client.CodeOf(err)), "approval_required")
	n.LandNote("other")
	f.sync()
	_, err = f.tryLand(t.Context(), workdir.Landing{})
	wantSame(t, "the second stop", string(client.CodeOf(err)), "approval_required")
	oversight := agentmeshv1.NewOversightServiceClient(n.Open(client.AdminToken).Conn())
	open, err := oversight.ListEscalations(t.Context(), &agentmeshv1.ListEscalationsRequest{})
	check(t, err)
	submission, err := oversight.GetSubmission(t.Context(), &agentmeshv1.GetSubmissionRequest{ChangesetId: open.Escalations[0].ChangesetId})
	check(t, err)
	_, err = oversight.ApproveSubmission(t.Context(), &agentmeshv1.ApproveSubmissionRequest{ChangesetId: submission.ChangesetId, Receipt: submission.Receipt})
	check(t, err)
	f.land()
	wantSame(t, "the subject", f.Git("log", "-1", "--format=%s"), "Plan ahead")
}

func TestDiscardingAndClosingAFolder(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "a.txt": "a\n"})
	f := n.folder(t, "author")
	f.write("a.txt", "committed\n")
	f.Git("commit", "--all", "--message", "Change a")
	deep := strings.Repeat("d/", 1000) + "new.txt"
	f.Write(map[string]string{deep: "new\n", ".env": "KEY=1\n"})
	n.LandNote("other")
	f.open(func(opened *workdir.Folder) {
		if err := opened.End(t.Context(), n.Client, false); !errors.As(err, new(*workdir.Refused)) {
			t.Fatalf("End gave %v", err)
		}
		_, _, err := opened.Discard(t.Context(), n.Client)
		check(t, errors.Join(err, opened.End(t.Context(), n.Client, false)))
	})
	f.wantStatus("?? .env")
	wantSame(t, "the files", f.read("a.txt")+f.read("other.txt"), "a\nother\n")
	wantSame(t, "the copy", f.Git("show", workdir.DiscardedRef+":"+deep), "new")
	if _, err := workdir.Find(f.Dir); !errors.Is(err, workdir.ErrNoFolder) {
		t.Errorf("Find gave %v", err)
	}
}

// An update that stops halfway, here at git's own lock, is finished later without harm to what was edited since.
func TestAnInterruptedUpdateIsFinished(t *testing.T) {
	t.Parallel()
	const lines = "one\n\n\n\nfive\n"
	n := startProject(t, map[string]string{policyPath: structural, "merges.txt": lines, "clashes.txt": lines, "goes.txt": "a\n", "plain.txt": "a\n"})
	f, other := n.folder(t, "author"), n.folder(t, "other")
	other.Write(map[string]string{"merges.txt": "ONE\n\n\n\nfive\n", "clashes.txt": "ONE\n\n\n\nfive\n", "plain.txt": "b\n"})
	other.Git("rm", "goes.txt")
	other.land()
	f.write(".git/index.lock", "")
	f.open(func(opened *workdir.Folder) {
		_, err := opened.Sync(t.Context(), n.Client)
		wantText(t, err.Error(), "another git holds")
	})
	check(t, os.Remove(filepath.Join(f.Dir, ".git/index.lock")))
	f.Write(map[string]string{"merges.txt": "one\n\n\n\nFIVE\n", "clashes.txt": "1\n\n\n\nfive\n", "goes.txt": "mine\n"})
	if conflicts := f.look().Conflicts; len(conflicts) != 2 || conflicts[0].Path != "clashes.txt" || conflicts[1].Path != "goes.txt" {
		t.Errorf("the conflicts are %v", conflicts)
	}
	wantSame(t, "the files", f.read("merges.txt")+f.read("goes.txt")+f.read("plain.txt"), "ONE\n\n\n\nFIVE\nmine\nb\n")
	wantText(t, f.read("clashes.txt"), "<<<<<<< this folder\n1\n=======\nONE\n")
}

func TestAProposalIsTakenWithOneCall(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "plan.go": nodetest.PlanSource, "notes.txt": "a\n"})
	f, helped, other := n.folder(t, "author"), n.folder(t, "helped"), n.Agent("other")
	other.Replace("plan.go", "2", "4")
	other.Replace("notes.txt", "a", "theirs")
	other.MustLand()
	f.edit("plan.go", "16", "64")
	f.edit("notes.txt", "a", "ours")
	check(t, os.Chmod(filepath.Join(f.Dir, "plan.go"), 0o755))
	wantText(t, fmt.Sprint(f.sync().Conflicts), "hold a proposal", "resolve --keep proposal")

	both := strings.NewReplacer("2", "4", "16", "64").Replace(nodetest.PlanSource)
	f.open(func(opened *workdir.Folder) {
		wantLeft := func(err error, path string) {
			t.Helper()
			if left, ok := errors.AsType[*workdir.Unsettled](err); !ok || len(left.Conflicts) != 1 || left.Conflicts[0].Path != path {
				t.Errorf("got %v, want a conflict in %s", err, path)
			}
		}
		wantLeft(opened.Resolve(t.Context(), n.Client, filepath.Join(f.Dir, "plan.go")), "plan.go")
		wantLeft(opened.TakeProposals(t.Context(), n.Client), "notes.txt")
		wantSame(t, "the file", f.read("plan.go"), both)
		f.write("notes.txt", "both\n")
		check(t, opened.Resolve(t.Context(), n.Client, filepath.Join(f.Dir, "notes.txt")))
	})
	wantText(t, f.Git("diff", "HEAD", "plan.go"), "new mode 100755")

	helped.edit("plan.go", "16", "64")
	tools := n.mcpIn(t, helped.Dir)
	tools.Refused("mesh_land", nil, "hold a proposal", "call dk_resolve with manual and no content")
	tools.OK("dk_resolve", mcpArgs{"resolution": "manual"}, "No conflict is left")
	tools.OK("mesh_land", nil, "Landed as v3")
	wantSame(t, "the head", n.atHead("plan.go"), both)
}
