package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"
)

// awaitExit waits for a node that stops by itself.
func (p *process) awaitExit(code int, phrases ...string) {
	p.t.Helper()
	eventually(p.t, "the node has stopped", func() bool { return !p.running() })
	result{stderr: p.log(), code: p.cmd.ProcessState.ExitCode()}.fails(p.t, code, phrases...)
}

// upFails runs the node's data folder once more, in the foreground.
func (p *process) upFails(phrases ...string) {
	p.t.Helper()
	p.run(slices.Concat([]string{"up"}, freePorts, p.args)...).fails(p.t, 2, phrases...)
}

// wantTokensOn tries the tokens of one node's data folder on another node.
func (p *process) wantTokensOn(other *process, want codes.Code) {
	p.t.Helper()
	for _, file := range []client.TokenFile{client.AgentToken, client.AdminToken} {
		token, err := client.ReadToken(p.dir, file)
		check(p.t, err)
		c, err := client.Dial(other.info.Config(token))
		check(p.t, err)
		_, err = c.Status(p.t.Context())
		wantCode(p.t, err, want)
		check(p.t, c.Close())
	}
}

func TestOperatorReplacesMembers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, notesProject(t))
	first, second, third := c[0], c[1], c[2]

	wantText(t, third.run("transfer-leader", second.info.P2P).ok(t), second.info.NodeID)
	var members []struct {
		ID   string `json:"node_id"`
		Role string
		Self bool
	}
	check(t, json.Unmarshal([]byte(third.run("members", "--json").ok(t)), &members))
	for _, m := range members {
		if len(members) != 3 || m.Role != "voter" || m.Self != (m.ID == third.info.NodeID) {
			t.Errorf("members: %+v", members)
		}
	}
	_, err := first.client.RemoveMember(t.Context(), third.info.NodeID)
	wantCode(t, err, codes.PermissionDenied, "operator")
	first.run("remove", "nobody").fails(t, 2, "there is no node", "agentmesh members")

	first.doctor().wantOnly(t)
	second.wantMetrics(map[string]float64{`raft_is_leader`: 1, `failure_tolerance`: 1, `raft_member_lag{node="` + third.info.NodeID + `"}`: 0})
	if scraped := first.metrics(); scraped["agentmesh_raft_leader_changes_total"] < 2 || scraped["agentmesh_raft_term"] < 3 {
		t.Errorf("the metrics miss the change of leader: %v", scraped)
	}

	third.kill()
	first.wantMetrics(map[string]float64{`members_unreachable{role="voter"}`: 1, `failure_tolerance`: 0})
	findings := first.doctor()
	findings.want(t, "quorum warning", "one more voter")
	findings.want(t, "members warning", "does not answer", "agentmesh remove "+third.info.NodeID)
	third.wantTokensOn(first, codes.OK)
	first.run("remove", second.info.NodeID).fails(t, 2, "would lose the quorum", third.info.NodeID)
	spare := startNode(t, "--join", first.invite())
	first.run("remove", third.info.NodeID[len(third.info.NodeID)-8:]).ok(t)
	eventually(t, "the spare votes", func() bool { return spare.status().FailureTolerance == 1 })
	third.launch()
	third.awaitExit(0, "was removed")
	third.upFails("was removed", "empty data folder")
	third.doctor().want(t, "data problem", "was removed", "new invite")
	third.wantTokensOn(first, codes.Unauthenticated)
	spare.wantTokensOn(first, codes.OK)

	busy := second.agent("busy")
	busy.write("draft.txt", "not landed yet\n")
	second.run("leave").fails(t, 2, "would lose work", "--discard-sessions")
	busy.land()
	second.run("leave").ok(t)
	second.awaitExit(0)
	spare.landNote("after")
	cluster{first, spare}.agreeOn("v3")
	second.wantTokensOn(spare, codes.Unauthenticated)
	if got := strings.Count(first.run("members").ok(t), "\n"); got != 3 {
		t.Errorf("members has %d lines, want a heading and two nodes", got)
	}
}

func TestBackupRestoresAsANewCluster(t *testing.T) {
	t.Parallel()
	old := startNode(t, notesProject(t))
	folder := t.TempDir()
	file := filepath.Join(folder, "monday.backup")
	old.run("backup", file).ok(t)
	old.landNote("kept")
	head, invite := cluster{old}.agreeOn("v2"), old.invite()
	old.run("backup", file).ok(t)
	old.landNote("later")

	sound, err := os.ReadFile(file)
	check(t, err)
	writeFiles(t, folder, map[string]string{"cut": string(sound[:len(sound)-1]), "essay.txt": "my essay"})
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2] ^= 1
	writeFiles(t, folder, map[string]string{"flipped": string(flipped), "longer": string(sound) + "\n", "empty": ""})
	old.run("backup", filepath.Join(folder, "essay.txt")).fails(t, 2, "left alone")
	old.run("restore", file).fails(t, 2, "is not empty")
	restored := &process{t: t, dir: filepath.Join(t.TempDir(), "data")}
	t.Cleanup(restored.kill)
	for _, name := range []string{"cut", "flipped", "longer", "empty", "essay.txt"} {
		restored.run("restore", filepath.Join(folder, name)).fails(t, 2, "not a sound backup")
	}
	if _, err := os.Stat(restored.dir); !os.IsNotExist(err) {
		t.Errorf("a refused restore made the data folder: %v", err)
	}

	old.stop()
	restored.run("restore", file).ok(t)
	restored.start()
	if got := (cluster{restored}).agreeOn("v2"); got.Commit != head.Commit || got.GraphDigest != head.GraphDigest {
		t.Errorf("restored %v, want %v", got, head)
	}
	if members := restored.status().Members; len(members) != 1 || members[0].NodeId == old.info.NodeID {
		t.Errorf("members: %v", members)
	}
	old.wantTokensOn(restored, codes.OK)
	restored.doctor().want(t, "tokens warning", "before a restore", "agentmesh token revoke")
	restored.stop()
	restored.run(slices.Concat([]string{"up", "--join", invite}, freePorts)...).fails(t, 2, "another cluster")
	restored.start()
	joined := startNode(t, "--join", restored.invite())
	joined.landNote("again")
	cluster{restored, joined}.agreeOn("v3")
	wantText(t, joined.run("fsck").ok(t), "versions 3", "problems 0", "agrees")
}

func TestSurvivorRecoversFromALostQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, notesProject(t))
	survivor := c[2]
	survivor.landNote("acknowledged")
	waiting := survivor.agent("waiting")
	waiting.write("draft.txt", "not submitted\n")
	invite := survivor.invite()
	c[0].kill()
	c[1].kill()
	survivor.doctor().want(t, "quorum problem", "majority", "agentmesh recover")
	eventually(t, "the node is not ready", func() bool {
		status, text := survivor.httpGet("/readyz", "")
		return status == http.StatusServiceUnavailable && strings.Contains(text, "start: ok\nleader: there is none")
	})

	survivor.run("recover", "--accept-risk", "lose-writes").fails(t, 2, "in use")
	survivor.kill()
	survivor.run("recover").fails(t, 2, "can lose work", "--accept-risk lose-writes")
	survivor.run("recover", "--accept-risk", "lose-writes").ok(t)
	survivor.args = append(survivor.args, "--p2p", survivor.info.P2P)
	survivor.start()
	c[0].wantTokensOn(survivor, codes.Unauthenticated)
	run(t, nil, slices.Concat([]string{"up", "--data", t.TempDir(), "--join", invite}, freePorts)...).fails(t, 2, "did not issue")
	resumed, err := survivor.client.Connect(t.Context(), client.Options{Agent: "waiting", Resume: waiting.ID})
	check(t, err)
	agent{resumed, t}.land()

	fresh := startNode(t, "--join", survivor.invite())
	cluster{survivor, fresh}.agreeOn("v3")
	c[0].launch()
	eventually(t, "an old member is turned away", func() bool { return !c[0].running() })
	wantText(t, c[0].log(), "was removed")
}

// alterRecord changes a stopped node's record of a landing in a way that no checksum shows, as failing memory might.
func (p *process) alterRecord() {
	p.t.Helper()
	folders, err := filepath.Glob(filepath.Join(p.dir, "state", "[0-9]*"))
	check(p.t, err)
	db, err := badger.Open(badger.DefaultOptions(folders[0]).WithLogger(nil))
	check(p.t, err)
	defer db.Close()
	check(p.t, db.Update(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte("cproject\x00v")})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if value, err := it.Item().ValueCopy(nil); err == nil && strings.Contains(string(value), "victim") {
				value[strings.Index(string(value), "victim")]++
				return txn.Set(it.Item().KeyCopy(nil), value)
			}
		}
		return fmt.Errorf("%s has no such record", folders[0])
	}))
}

func TestDamagedNodeIsFoundAndStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, notesProject(t))
	damaged := c[2]
	damaged.landNote("victim")
	damaged.stop()
	wantText(t, damaged.run("fsck").ok(t), "The log: ", "sound", "problems 0", "not running")
	tables, err := filepath.Glob(filepath.Join(damaged.dir, "local", "*.sst"))
	check(t, err)
	damaged.harmed = true
	check(t, os.Truncate(tables[0], 10))
	damaged.run("fsck").fails(t, 1, "The sessions: ", "is damaged", "start the node again")
	damaged.alterRecord()

	damaged.start()
	eventually(t, "the comparison names the node", func() bool {
		return strings.Contains(c[0].run("fsck").stdout, "differs") || !damaged.running()
	})
	damaged.awaitExit(2, "differs from the cluster's", "agentmesh remove "+damaged.info.NodeID)
	damaged.upFails("differs from the cluster's")
	damaged.doctor().want(t, "data problem", "differ", "agentmesh remove")
	c[0].landNote("meanwhile")
	c.agreeOn("v3")
}

func TestPlainListsAreJSONArrays(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural}))
	for _, list := range []string{"audit", "escalations", "interactions", "items", "log", "members", "peers", "token"} {
		if decodeJSON[[]jsonObject](t, node.run(list, "--json").ok(t)) == nil {
			t.Errorf("%s gives null", list)
		}
	}
}

func TestWritesAreRefusedBelowTheFreeSpaceFloor(t *testing.T) {
	t.Parallel()
	p := startNode(t, notesProject(t))
	a := p.agent("writer")
	a.write("draft.txt", "written in time\n")
	a.ready()
	restart := func(args ...string) {
		p.stop()
		p.args = append(args, "--grpc", p.info.GRPC)
		p.start()
		eventually(t, "the session's connection is back", func() bool {
			_, err := a.Read(t.Context(), "draft.txt")
			return err == nil
		})
	}

	restart("--min-free-mib", "4000000000")
	_, err := a.Write(t.Context(), "more.txt", []byte("refused\n"))
	wantCode(t, err, codes.ResourceExhausted, "disk space", "MiB free")
	_, err = a.Merge(t.Context(), "")
	wantCode(t, err, codes.ResourceExhausted, "disk space", "MiB free")
	p.run("invite").fails(t, 2, "disk space")
	p.doctor().want(t, "disk problem", "writes are refused", "no restart")
	p.run("backup", filepath.Join(t.TempDir(), "still.backup")).ok(t)

	restart()
	a.merge()
}
