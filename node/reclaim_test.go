package node_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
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
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func randomBytes(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return string(random)
}

func (n *testNode) backupSize() int {
	var backup bytes.Buffer
	_, err := n.Open(client.AdminToken).Backup(n.T.Context(), &backup)
	check(n.T, err)
	return backup.Len()
}

func (n *testNode) gc() []*agentmeshv1.NodeErasure {
	n.T.Helper()
	reply, err := n.Open(client.AdminToken).CollectGarbage(n.T.Context())
	check(n.T, err)
	n.wantErased(reply.Nodes)
	return reply.Nodes
}

func (n *testNode) purge(paths ...string) *agentmeshv1.PurgeResponse {
	n.T.Helper()
	request := &agentmeshv1.PurgeRequest{Codebase: "project", WholeCodebase: len(paths) == 0}
	for _, path := range paths {
		request.Paths = append(request.Paths, []byte(path))
	}
	reply, err := n.Open(client.AdminToken).Purge(n.T.Context(), request)
	check(n.T, err)
	n.wantErased(reply.Nodes)
	return reply
}

func (n *testNode) wantErased(nodes []*agentmeshv1.NodeErasure) {
	n.T.Helper()
	for _, erasure := range nodes {
		if erasure.Failure != "" {
			n.T.Fatalf("node %s: %s", erasure.NodeId, erasure.Failure)
		}
	}
}

func (n *testNode) wantSound() {
	n.T.Helper()
	reply, err := n.Open(client.AdminToken).Check(n.T.Context())
	check(n.T, err)
	for _, store := range reply.Stores {
		wantSame(n.T, "damage in the "+store.Name, store.Damage, "")
	}
	if reply.Diverged || reply.Comparison == nil {
		n.T.Errorf("the members' states are not found equal: %v", reply)
	}
	for _, digest := range reply.Comparison.GetDigests() {
		if digest != reply.Comparison.Agreed {
			n.T.Errorf("the members' states differ: %v", reply.Comparison)
		}
	}
}

// holders lists the places below a folder that have the text: files, and the objects of git repositories.
func holders(t testing.TB, dir, text string) (places []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == "objects":
			content, _ = exec.Command("git", "--git-dir", filepath.Dir(path), "cat-file", "--batch-all-objects", "--batch").Output()
		case entry.Type().IsRegular():
			content = withoutHoles(path)
		}
		if bytes.Contains(content, []byte(text)) {
			places = append(places, strings.TrimPrefix(path, dir))
		}
		return nil // files come and go
	}))
	return places
}

// withoutHoles reads a file up to its first long run of zeros, which is where Badger's mapped files end.
func withoutHoles(path string) (content []byte) {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	piece, zeros := make([]byte, 1<<20), make([]byte, 1<<20)
	for {
		n, err := io.ReadFull(file, piece)
		content = append(content, piece[:n]...)
		if err != nil || bytes.Equal(piece, zeros) {
			return content
		}
	}
}

func wantGone(t testing.TB, dir, text string) {
	t.Helper()
	if places := holders(t, dir, text); len(places) > 0 {
		t.Errorf("%s still has the secret in %v", dir, places)
	}
}

func TestAbandonedSubmissionsAreFreedAndLiveWorkIsNot(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "data": randomBytes(20 << 10)})
	waiting, drafting := n.Agent("waiting"), n.Agent("drafting")
	waiting.MustWrite("waiting.txt", "submitted\n")
	waiting.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	draft := randomBytes(600 << 10)
	drafting.MustWrite("draft", draft)
	before, unlanded := n.backupSize(), rand.Text()

	large, a := randomBytes(2<<20), n.Agent("retrying")
	for i := range 5 {
		a.MustWrite("large", fmt.Sprint(i, unlanded, large))
		a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	}
	check(t, a.Close(t.Context()))
	abandoned := 20
	if *long {
		abandoned = 10_000
	}
	for i := range abandoned {
		a := n.Agent("abandoning")
		a.MustWrite("new.go", fmt.Sprintf("package shop\n\nfunc New%d() {}\n", i))
		a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
		check(t, a.Close(t.Context()))
	}
	grown := n.backupSize()
	erased := n.gc()[0]
	after := n.backupSize()
	t.Logf("backups of %d, %d and %d bytes; the data folder went from %d to %d", before, grown, after, erased.BytesBefore, erased.BytesAfter)
	if grown < before+10<<20 || after > before+before/10 || erased.BytesAfter > erased.BytesBefore/2 {
		t.Error("that is not freed")
	}
	wantGone(t, n.Dir, unlanded)

	// A watch resumes across the freed events.
	waiting.MustLand()
	events, err := agentmeshv1.NewSessionServiceClient(n.Client.Conn()).Events(t.Context(), &agentmeshv1.EventsRequest{SessionId: drafting.ID, After: new(uint64(1)), Filter: "changeset.merged"})
	check(t, err)
	for event := (*dkodv1.WatchEvent)(nil); event == nil; {
		message, err := events.Recv()
		check(t, err)
		event = message.Event
	}
	n.restart()
	if n.Resume(t, drafting).MustRead("draft") != draft {
		t.Error("the draft has changed")
	}
	n.wantSound()
}

func TestGarbageGoesByItself(t *testing.T) {
	t.Parallel()
	n := startNode(t, node.Config{Import: project(t, map[string]string{policyPath: structural}), Retention: 2 * time.Second})
	before, a := n.backupSize(), n.Agent("abandoning")
	a.MustWrite("large", randomBytes(1<<20))
	a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED)
	check(t, a.Close(t.Context()))
	eventually(t, "the submission is freed", func() bool { return n.backupSize() < before+1<<10 })
}

func TestATokensUnlandedBytesAreBounded(t *testing.T) {
	t.Parallel()
	n := startNode(t, node.Config{Import: project(t, map[string]string{policyPath: structural}), MaxUnlandedMiB: 2})
	const size = 800 << 10
	first, second, third := n.Agent("first"), n.Agent("second"), n.Agent("third")
	first.MustWrite("a", randomBytes(size))
	second.MustWrite("b", randomBytes(size))
	_, err := third.Write(t.Context(), "c", []byte(randomBytes(size)))
	wantCode(t, err, codes.ResourceExhausted, "--max-unlanded-mib")

	other, err := n.Open(client.AdminToken).Connect(t.Context(), client.Options{Agent: "other token"})
	check(t, err)
	_, err = other.Write(t.Context(), "d", []byte(randomBytes(size)))
	check(t, err)

	check(t, second.Close(t.Context()))
	third.MustWrite("c", randomBytes(size))
	check(t, third.Close(t.Context()))

	// Submissions that are replaced count too, until they can have been freed.
	for err = nil; err == nil; {
		if _, err = first.Write(t.Context(), "a", []byte(randomBytes(size))); err == nil {
			_, err = first.Submit(t.Context(), "")
		}
		if n.backupSize() > 5*size {
			t.Fatal("there is no bound")
		}
	}
	wantCode(t, err, codes.ResourceExhausted, "--max-unlanded-mib")
}

func TestPurgeLeavesNoByteOnAnyNodeAndKeepsAllOtherWork(t *testing.T) {
	t.Parallel()
	const gates = "verify:\n  - name: print\n    run: cat config/keys.go; test ! -e broken\n"
	first := startProject(t, map[string]string{policyPath: gates, "price.go": priceSource, "config/app.txt": "app\n"})
	second, away := startNode(t, node.Config{Join: first.invite()}), startNode(t, node.Config{Join: first.invite()})
	nodetest.AwaitThreeVoters(first.Node, second.Node, away.Node)
	secret := "S" + rand.Text()

	leaker := away.Agent("leaker")
	leaker.MustWrite("config/keys.go", "package config\n\nconst "+secret+" = 1\n")
	leaker.MustWrite("dump/large", secret+randomBytes(600<<10))
	leaker.MustLand()
	nodetest.AgreeOn("v2", first.Node, second.Node, away.Node)
	failing := second.Agent("failing")
	failing.MustWrite("broken", "")
	_, refusal := failing.Land(t.Context(), "")
	wantText(t, fmt.Sprint(refusal), secret)
	waiting := second.Agent("waiting")
	waiting.Replace("price.go", "cents / 5", "cents / 4")
	waiting.Replace("config/keys.go", "= 1", "= 2")
	waiting.Ready()
	editing := away.Agent("editing")
	editing.MustWrite("notes.txt", "kept\n")
	editing.MustWrite("dump/large", secret+randomBytes(600<<10))
	f, stale := first.folder(t, "folder"), first.clone(t, "cloner")
	f.Commit("Raise the tip", map[string]string{"price.go": replaced(t, priceSource, "cents / 10", "cents / 9")})
	f.Git("branch", "left-behind")
	f.write("uncommitted.txt", "kept\n")
	for _, n := range []*testNode{first, second, away} {
		if len(holders(t, n.Dir, secret)) == 0 {
			t.Fatal("the search cannot find the secret")
		}
	}
	away.stop()

	reply := second.purge("config/keys.go", "dump/")
	if reply.FirstVersion != "v2" || len(reply.Nodes) != 3 {
		t.Errorf("got %v", reply)
	}
	wantGone(t, first.Dir, secret)
	wantGone(t, second.Dir, secret)
	away.start()
	wantGone(t, away.Dir, secret)

	waiting.MustMerge()
	away.Resume(t, editing).MustLand()
	landed := f.land()
	if len(landed.Purged) != 3 { // the two files, and the branch that keeps them
		t.Errorf("the folder reports %v", landed.Purged)
	}
	f.wantStatus()
	wantText(t, f.Git("log", "-1"), "Raise the tip")
	wantText(t, f.read("price.go"), "cents / 4", "cents / 9")
	wantSame(t, "the head", first.headPaths(), policyPath+" config/app.txt notes.txt price.go uncommitted.txt")
	nodetest.AgreeOn("v5", first.Node, second.Node, away.Node)

	// Nothing from before brings it back.
	stale.Commit("More", map[string]string{"more.txt": "more\n"})
	stale.refused(forMain, "an operator has rewritten", "git rebase --onto")
	f.Git("checkout", "--quiet", "left-behind")
	_, err := f.tryLand(t.Context(), workdir.Landing{})
	wantText(t, fmt.Sprint(err), "an operator has rewritten")
	_, err = first.Agent("again").Write(t.Context(), "moved.go", []byte("package config\n\nconst "+secret+" = 1\n"))
	wantCode(t, err, codes.FailedPrecondition, "purged")
	fresh := first.clone(t, "fresh")
	fresh.Git("fsck", "--strict")
	for _, dir := range []string{fresh.Dir, first.Dir, second.Dir, away.Dir} {
		wantGone(t, dir, secret)
	}
	first.wantSound()
}

func TestAFolderKeepsItsEditOfAPurgedFileAndLandsOnce(t *testing.T) {
	t.Parallel()
	secret := rand.Text()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "keys/old": secret, "local.conf": "a\n"})
	f := n.folder(t, "author")
	f.write("local.conf", "mine\n")
	f.edit("price.go", "cents / 5", "cents / 4")
	n.purge("keys", "local.conf")
	if looked, landed := f.look().Purged, f.land().Purged; len(looked) != 2 || len(landed) != 2 || len(f.sync().Purged) > 0 {
		t.Errorf("the folder tells of %v, and then of %v", looked, landed)
	}
	f.wantStatus()
	wantSame(t, "the edit", f.read("local.conf"), "mine\n")
	wantSame(t, "the head", n.headPaths(), policyPath+" price.go")
	wantText(t, n.atHead("price.go"), "cents / 4")
	wantGone(t, f.Dir, secret)
}

func TestAPurgeDuringALandingLosesNoCommitOfTheFolder(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "price.go": priceSource, "key": rand.Text()})
	f := n.folder(t, "author")
	f.Git("checkout", "--quiet", "--detach")
	experiment := f.Commit("Try something", map[string]string{"idea.txt": "only here\n"})
	f.Git("checkout", "--quiet", "work")
	f.edit("price.go", "cents / 5", "cents / 4")
	purge := sync.OnceFunc(func() { n.purge("key") })
	landed, err := f.tryLand(t.Context(), workdir.Landing{Sending: func(workdir.Edits) { purge() }})
	check(t, err)
	wantSame(t, "the folder's version", landed.Version, "v2")
	f.wantStatus()
	wantText(t, f.Git("show", experiment), "only here")
}

func TestAWholeCodebaseCanBeRemovedAndItsNameUsedAgain(t *testing.T) {
	t.Parallel()
	secret := rand.Text()
	n := startProject(t, map[string]string{policyPath: structural, "key": secret})
	a := n.Agent("old")
	a.MustWrite("draft", secret)
	n.LandNote("note")
	n.clone(t, "cloner")
	n.purge()
	wantGone(t, n.Dir, secret)
	if codebases := n.Status().Codebases; len(codebases) != 0 {
		t.Errorf("%v is left", codebases)
	}
	_, err := a.Read(t.Context(), "draft")
	wantCode(t, err, codes.NotFound)

	n.config.Import = project(t, map[string]string{policyPath: structural, "price.go": priceSource})
	n.restart()
	n.LandNote("note")
	wantText(t, n.clone(t, "fresh").Git("ls-files"), "price.go")
	n.wantSound()
}
