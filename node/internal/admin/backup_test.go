package admin

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

var quiet = slog.New(slog.DiscardHandler)

func (n *testNode) importFiles(name string) {
	statetest.Import(n.t, n.state, n.raft.Propose, name, map[string]string{"a.go": "package a\n\nfunc A() {}\n"})
}

func TestRestoreFoundsANewClusterWithOldInvitesVoid(t *testing.T) {
	t.Parallel()
	a := startNode(t, "")
	b := startNode(t, a.invite(false))
	unspent := must(parseInvite(a.invite(false)))
	a.importFiles("repo")
	var backup bytes.Buffer
	if current := must(b.Backup(t.Context(), &backup)); !current {
		t.Error("the backup is not known to be current")
	}

	file, sound := filepath.Join(t.TempDir(), "backup"), backup.Bytes()
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2] ^= 1
	for _, bad := range [][]byte{nil, sound[:len(sound)/2], sound[:len(sound)-1], flipped, append(slices.Clone(sound), 0)} {
		check(t, os.WriteFile(file, bad, 0o600))
		wantError(t, CheckBackup(file), "not a sound backup")
	}
	check(t, os.WriteFile(file, sound, 0o600))
	check(t, CheckBackup(file))

	restored := newNode(t, "")
	check(t, Restore(file, restored.dir, filepath.Join(restored.dir, "state"), quiet))
	restored.join = unspent.String()
	wantError(t, restored.up(), "join with an empty data folder")
	restored.join = ""
	check(t, restored.up())
	restored.awaitRoles(Voter)
	fresh := must(parseInvite(restored.invite(false)))
	if fresh.clusterID == unspent.clusterID {
		t.Error("the cluster kept its id")
	}
	unspent.clusterID, unspent.contacts = fresh.clusterID, fresh.contacts
	wantError(t, newNode(t, unspent.String()).up(), "did not issue")

	joined := startNode(t, fresh.String())
	if !bytes.Equal(must(joined.state.Codebase("repo")).GraphDigest, must(a.state.Codebase("repo")).GraphDigest) {
		t.Error("the codebase changed")
	}
}

func TestLoneSurvivorRecovers(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t)
	c.importFiles("repo")
	a.down()
	b.down()
	c.down()

	store := must(state.Open(filepath.Join(c.dir, "state"), quiet))
	for range 2 { // as after an interruption
		check(t, Recover(c.dir, filepath.Join(c.dir, "raft"), store))
	}
	check(t, store.Close())
	check(t, c.up())
	c.awaitRoles(Voter)
	c.importFiles("second")
	if got := len(must(startNode(t, c.invite(false)).state.Codebases())); got != 2 {
		t.Errorf("%d codebases", got)
	}

	check(t, a.up())
	a.awaitRemoval()
}
