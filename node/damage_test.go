package node_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// The stores' files, below the data folder.
const (
	stateTables = "state/*/*.sst"
	stateValues = "state/*/*.vlog"
	stateLogs   = "state/*/*.mem"
	raftTables  = "raft/log/*.sst"
	raftLogs    = "raft/log/*.mem"
	localLogs   = "local/*.mem"
)

// kill leaves the folder of an idle node as SIGKILL would: with nothing flushed.
func (n *testNode) kill() {
	n.T.Helper()
	copied := n.Dir + ".killed"
	stores := []string{"local", "raft", "state"}
	eventually(n.T, "the stores hold still for a copy", func() bool {
		check(n.T, errors.Join(os.RemoveAll(copied), os.Mkdir(copied, 0o700)))
		before := n.progress()
		copying := exec.Command("cp", slices.Concat([]string{"-R"}, stores, []string{copied})...)
		copying.Dir = n.Dir
		return copying.Run() == nil && n.progress() == before
	})
	n.halt()
	for _, store := range stores {
		check(n.T, os.RemoveAll(filepath.Join(n.Dir, store)))
		check(n.T, os.Rename(filepath.Join(copied, store), filepath.Join(n.Dir, store)))
	}
	check(n.T, os.Remove(copied))
}

// progress changes with each acknowledged write, and as a store's files come and go.
func (n *testNode) progress() (text string) {
	for _, pattern := range []string{"local/*", "raft/log/*", "state/*", "state/*/*"} {
		names, err := filepath.Glob(filepath.Join(n.Dir, pattern))
		check(n.T, err)
		for _, name := range names {
			text += name
			if slices.Contains([]string{"ACKNOWLEDGED", "APPLIED", "MANIFEST"}, filepath.Base(name)) {
				content, err := os.ReadFile(name)
				check(n.T, err)
				text += string(content)
			}
		}
	}
	return text
}

func (n *testNode) halt() {
	n.stop()
	n.running = nil
}

// flip changes one bit of a text, in place, in the first megabyte of each of the files that has it.
func (n *testNode) flip(pattern, text string) {
	n.T.Helper()
	names, err := filepath.Glob(filepath.Join(n.Dir, pattern))
	check(n.T, err)
	found := false
	for _, name := range names {
		file, err := os.OpenFile(name, os.O_RDWR, 0)
		if errors.Is(err, os.ErrNotExist) {
			continue // a node that has mended itself deletes its old state in the background
		}
		check(n.T, err)
		data, err := io.ReadAll(io.LimitReader(file, 1<<20))
		check(n.T, err)
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
			check(n.T, err)
			found = true
		}
		check(n.T, file.Close())
	}
	if !found {
		n.T.Fatalf("%q is in none of %v", text, names)
	}
}

// damageOf is what fsck says of a stopped node's stores.
func (n *testNode) damageOf() (damage string) {
	n.T.Helper()
	reply, err := node.Check(n.T.Context(), n.Dir)
	check(n.T, err)
	for _, store := range reply.Stores {
		if store.Damage != "" {
			damage += store.Name + ": " + store.Damage + "\n"
		}
	}
	return damage
}

// noise does not compress, so it is stored as it is.
func noise(lines int) (text string) {
	for range lines {
		text += rand.Text() + "\n"
	}
	return text
}

func TestDamagedFollowerIsMendedAndSpreadsNothing(t *testing.T) {
	t.Parallel()
	text := noise(3)
	first := startProject(t, map[string]string{policyPath: structural, "a.txt": text})
	second, damaged := startNode(t, node.Config{Join: first.invite()}), startNode(t, node.Config{Join: first.invite()})
	nodetest.AwaitThreeVoters(first.Node, second.Node, damaged.Node)

	// The first time its own log mends it, and the second time the leader.
	for round, harmed := range [][]string{{stateTables}, {stateTables, raftTables}} {
		damaged.halt()
		for _, files := range harmed {
			damaged.flip(files, text[:20])
		}
		wantText(t, damaged.damageOf(), "state: ", "is damaged")
		damaged.start()
		nodetest.AgreeOn(fmt.Sprint("v", round+1), first.Node, damaged.Node)
		a := damaged.Agent("writer")
		wantSame(t, "the file", a.MustRead("a.txt"), text)
		text += "an unrelated line\n"
		a.MustWrite("a.txt", text)
		a.MustLand()
		wantSame(t, "the file", first.Agent("reader").MustRead("a.txt"), text)
	}
	reply, err := damaged.Open(client.AdminToken).Check(t.Context())
	check(t, err)
	if c := reply.Comparison; c.GetAgreed() == "" || c.Digests[damaged.Info.NodeID] != c.Agreed {
		t.Errorf("the mended node does not agree: %v", reply)
	}
}

func TestMemberThatLostItsLogAndItsRosterStaysInItsCluster(t *testing.T) {
	t.Parallel()
	text := noise(3)
	first := startProject(t, map[string]string{policyPath: structural, "a.txt": text})
	damaged := startNode(t, node.Config{Join: first.invite()})
	nodetest.AgreeOn("v1", first.Node, damaged.Node)
	damaged.halt()
	damaged.flip(raftTables, text[:20])
	check(t, os.Remove(filepath.Join(damaged.Dir, "cluster.json")))
	damaged.config.Join = ""
	damaged.start()
	damaged.LandNote("seen-by-both")
	nodetest.AgreeOn("v2", first.Node, damaged.Node)
}

func TestDamageUnderARunningNodeIsNeverServedOrBackedUp(t *testing.T) {
	t.Parallel()
	one, two := noise(2000), noise(2000) // large enough for the value log
	n := startProject(t, map[string]string{policyPath: structural, "one.txt": one, "two.txt": two})
	n.restart() // empties the caches
	n.flip(stateValues, one[:20])
	a := n.Agent("reader")
	eventually(t, "the file is served", func() bool {
		content, err := a.Read(t.Context(), "one.txt")
		if err != nil {
			wantCode(t, err, codes.Unavailable, "object", "is damaged")
		} else {
			wantSame(t, "the file", string(content), one)
		}
		return err == nil
	})

	// Now the log's copy goes too.
	operator := n.Open(client.AdminToken)
	_, err := operator.Backup(t.Context(), io.Discard)
	check(t, err)
	n.flip(stateValues, two[:20])
	n.flip(raftTables, two[:20])
	_, err = operator.Backup(t.Context(), io.Discard)
	wantCode(t, err, codes.FailedPrecondition, "object", "cannot mend")
	_, err = a.Read(t.Context(), "two.txt")
	wantCode(t, err, codes.Unavailable, "object "+gitobj.BlobHash([]byte(two)).String(), "agentmesh restore")
	findings, err := operator.Diagnose(t.Context())
	check(t, err)
	wantText(t, fmt.Sprint(findings), "cannot be mended", "agentmesh restore")
	wantSame(t, "the file", a.MustRead("one.txt"), one)
}

func TestLoneVoterLosesNoMergeWithADamagedStore(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural})
	landSome := func(round int) (first string) {
		for i := range 3 {
			n.LandNote(fmt.Sprintf("note-%d-%d", round, i))
		}
		return fmt.Sprintf("note-%d-0", round)
	}
	for round, store := range []struct{ name, files string }{{"state: ", stateLogs}, {"log: ", raftLogs}} {
		note := landSome(round)
		n.kill()
		n.flip(store.files, note)
		wantText(t, n.damageOf(), store.name, "is damaged")
		n.start()
		nodetest.AgreeOn(fmt.Sprint("v", 4+3*round), n.Node)
	}
	joined := startNode(t, node.Config{Join: n.invite()})
	nodetest.AgreeOn("v7", n.Node, joined.Node)
	wantSame(t, "the file", joined.Agent("reader").MustRead("note-1-2.txt"), "note-1-2\n")
}

func TestLoneVoterWithNoSoundCopyRefusesToStart(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural})
	n.LandNote("kept")
	n.LandNote("lost-twice")
	n.kill()
	n.flip(stateLogs, "lost-twice")
	n.flip(raftLogs, "lost-twice")
	for range 2 {
		_, err := node.Start(t.Context(), n.config)
		wantText(t, fmt.Sprint(err), "ends early", "agentmesh restore", "agentmesh recover")
	}
	check(t, node.Recover(n.Dir))
	n.start()
	wantSame(t, "the file", n.Agent("reader").MustRead("kept.txt"), "kept\n")
}

func TestSessionLandsWholeOrIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural})
	id := n.Agent("writer").ID
	attached := func() agent { return agent{Session: n.Client.Attach(id), T: t} }
	for i := range 6 {
		if i == 1 {
			n.kill() // by itself, this harms nothing
			n.start()
		}
		attached().MustWrite(fmt.Sprint(i, ".txt"), fmt.Sprint("the text of file ", i))
	}
	later := n.Agent("later").ID
	n.kill()
	n.flip(localLogs, "the text of file 3")
	wantText(t, n.damageOf(), "sessions: ", "is damaged")

	n.start()
	_, err := n.Client.Attach(later).Status(t.Context())
	wantCode(t, err, codes.NotFound, "damaged")
	n.restart()
	_, err = attached().Submit(t.Context(), "")
	wantCode(t, err, codes.FailedPrecondition, "SESSION_DAMAGED", "store of sessions damaged")
	_, err = n.Client.Connect(t.Context(), client.Options{Resume: id})
	wantCode(t, err, codes.FailedPrecondition, "SESSION_DAMAGED")
	wantSame(t, "the file", attached().MustRead("2.txt"), "the text of file 2")
	check(t, attached().Close(t.Context()))
	n.LandNote("afterwards")
}

func TestWorkFolderKeepsItsEditsWhenItsSessionIsDamaged(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural, "old.txt": "old\n"})
	f := n.folder(t, "author")
	f.write("first.txt", "sent before the damage\n")
	f.look()
	f.write("old.txt", "the edit that the node loses\n")
	f.look()
	n.kill()
	n.flip(localLogs, "the edit that the node loses")
	n.start()
	f.write("last.txt", "made afterwards\n")
	f.land()
	for _, name := range []string{"first.txt", "old.txt", "last.txt"} {
		wantSame(t, name, n.atHead(name), f.read(name))
	}
	wantText(t, f.read("old.txt"), "the edit that the node loses")
}

func TestMemberThatLostItsStateAndItsRosterDoesNotGoOnAlone(t *testing.T) {
	t.Parallel()
	text := noise(3)
	first := startProject(t, map[string]string{policyPath: structural, "a.txt": text})
	damaged := startNode(t, node.Config{Join: first.invite()})
	damaged.config.Join = ""
	harm := func(version string, stores ...string) {
		nodetest.AgreeOn(version, first.Node, damaged.Node)
		damaged.halt()
		for _, files := range stores {
			damaged.flip(files, text[:20])
		}
		check(t, os.Remove(filepath.Join(damaged.Dir, "cluster.json")))
	}
	harm("v1", stateTables)
	damaged.start()
	damaged.LandNote("seen-by-both")

	harm("v2", stateTables, raftTables)
	for range 2 {
		_, err := node.Start(t.Context(), damaged.config)
		wantText(t, fmt.Sprint(err), "cannot be built anew", "`agentmesh remove` it on another member")
	}
}

func TestDamagedSmallFileIsMadeAgainOrNamed(t *testing.T) {
	t.Parallel()
	n := startProject(t, map[string]string{policyPath: structural})
	n.LandNote("kept")
	n.halt()
	for name, harm := range map[string]func([]byte) []byte{
		"FORMAT":       func([]byte) []byte { return nil },
		"cluster.json": func(text []byte) []byte { return bytes.Replace(text, []byte(`"peers"`), []byte(`"peerq"`), 1) },
		"node.key":     func(text []byte) []byte { return slices.Concat(text[:40], text[41:50], text[40:41], text[50:]) },
	} {
		file := filepath.Join(n.Dir, name)
		sound, err := os.ReadFile(file)
		check(t, errors.Join(err, os.WriteFile(file, harm(sound), 0o600)))
		_, err = node.Start(t.Context(), n.config)
		wantText(t, fmt.Sprint(err), name, "damaged")
		check(t, os.WriteFile(file, sound, 0o600))
	}

	for _, current := range []string{"", "3\n"} {
		nodetest.WriteFiles(t, n.Dir, map[string]string{"state/CURRENT": current, "admin.token": "amt_A"})
		wantSame(t, "the damage", n.damageOf(), "")
	}
	n.start()
	wantSame(t, "the file", n.atHead("kept.txt"), "kept\n")
	_, err := n.WithToken(t, "amt_A").Status(t.Context())
	wantCode(t, err, codes.Unauthenticated)
	_, err = n.Open(client.AdminToken).Diagnose(t.Context())
	check(t, err)
}
