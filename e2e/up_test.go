package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestUpRefusesBadInput(t *testing.T) {
	t.Parallel()
	node := startNode(t)
	up := func(dir string, args ...string) result {
		return run(t, nil, slices.Concat([]string{"up", "--data", dir}, freePorts, args)...)
	}
	fresh := filepath.Join(t.TempDir(), "data")

	up(node.dir).fails(t, 2, "in use", "--data")
	up(fresh, "--grpc", node.info.GRPC).fails(t, 2, "--grpc", "in use")
	up(fresh, "--http", node.info.HTTP).fails(t, 2, "--http", "in use")
	up(fresh, "--p2p", node.info.P2P).fails(t, 2, "in use")
	up(fresh, "--role", "boss").fails(t, 2, "replica")
	up(fresh, filepath.Join(fresh, "missing")).fails(t, 2, "missing")
	up(fresh, "--join", "nonsense").fails(t, 2, "invite")
	brief := node.invite("--ttl", "1s")
	time.Sleep(time.Second) // not a wait for a result: the invite must grow old
	up(fresh, "--join", brief).fails(t, 2, "expired", "agentmesh invite")
	if members := node.status().Members; len(members) != 1 {
		t.Fatalf("a refused node became a member: %v", members)
	}

	// None of that has spoilt the folder for a real join.
	invite := node.invite()
	joined := &process{t: t, dir: fresh, args: []string{"--join", invite}}
	t.Cleanup(joined.kill)
	joined.start()
	up(t.TempDir(), "--join", invite).fails(t, 2, "already used", "agentmesh invite")
	joined.stop()
	joined.run("status").fails(t, 2, "agentmesh up")
	joined.start()
	wantText(t, joined.run("status").ok(t), node.info.NodeID, joined.info.NodeID)
	for _, name := range []string{"agent.token", "admin.token"} {
		if info, err := os.Stat(filepath.Join(fresh, name)); err != nil || info.Mode() != fs.FileMode(0o600) {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}

	joined.stop()
	writeFiles(t, fresh, map[string]string{"FORMAT": "99\n"})
	up(fresh).fails(t, 2, "format version 99", "upgrade")
	up(writeProject(t, map[string]string{"state/mine.txt": "not the node's"})).fails(t, 2, "not agentmesh's data folder")
	wantText(t, run(t, nil, "version").ok(t), "agentmesh ")
}
