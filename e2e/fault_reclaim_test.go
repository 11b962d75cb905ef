package e2e

import (
	"bytes"
	"crypto/rand"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/e2e/internal/ledger"
)

// reclaimFaults are an operator's commands that rewrite the stores of every node.
var reclaimFaults = map[string]func(*nemesis){
	"gc":    func(n *nemesis) { n.reclaim("gc") },
	"purge": (*nemesis).purge,
}

// reclaim runs a command while the agents work. Two times in three, another node is down for it or is killed during it.
func (n *nemesis) reclaim(command ...string) {
	n.recover()
	asked := n.anyNode()
	other, how := n.oneOf(n.nodes.without(asked)), n.random.IntN(3)
	switch how {
	case 0:
		other.kill()
	case 1:
		running := other.cmd.Process
		defer time.AfterFunc(n.outage/4, func() { _ = running.Kill() }).Stop()
	}
	if n.insist(asked, command...); how < 2 {
		other.kill()
		n.start(other)
	}
	for _, p := range n.nodes {
		n.drafts.check(p)
	}
}

// purge lands a secret, and has it removed from every node's disk.
func (n *nemesis) purge() {
	n.recover()
	secret, path := rand.Text(), "secrets/"+rand.Text()
	careless := &caller{workload: n.load, random: mathrand.New(mathrand.NewPCG(n.random.Uint64(), 0))}
	var landed *ledger.Head
	eventually(n.t, "the secret lands", func() bool {
		landed = careless.makeChange("secret/"+rand.Text(), map[string]string{path: secret + "\n"})
		return landed != nil
	})
	if n.nodes.fileWith(secret) == "" {
		n.t.Fatal("the search does not find a secret that is there")
	}
	n.reclaim("purge", path, "--accept-risk", "rewrite-history")
	var head int
	for _, p := range n.nodes {
		head = max(head, versionNumber(p.status().Codebases[0].Version))
	}
	n.load.ledger.Rewritten(landed.Version, head)

	// A node that was down erases it once it has heard of the purge.
	var file string
	defer func() {
		if file != "" {
			n.t.Errorf("%s still holds the secret", file)
		}
	}()
	eventually(n.t, "no data folder holds the secret", func() bool {
		file = n.nodes.fileWith(secret)
		return file == ""
	})
	n.secrets = append(n.secrets, secret)
}

// fileWith returns a file in a node's data folder that holds one of the texts, or "".
func (c cluster) fileWith(texts ...string) (found string) {
	for _, p := range c {
		check(p.t, filepath.WalkDir(p.dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return nil //nolint:nilerr // files come and go
			}
			if data := writtenPart(name); slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(data, []byte(text)) }) {
				found = name
			}
			return nil
		}))
	}
	return found
}

// writtenPart leaves out the zeros that most of a log of Badger's is, from the first 64 KiB of them. It is empty if the file has gone.
func writtenPart(name string) (data []byte) {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	isLog := slices.Contains([]string{".mem", ".vlog"}, filepath.Ext(name)) || filepath.Base(name) == "RESERVE"
	for chunk := make([]byte, 64<<10); ; {
		read, _ := io.ReadFull(file, chunk)
		data = append(data, chunk[:read]...)
		if read == 0 || isLog && bytes.Count(chunk[:read], []byte{0}) == read {
			return data
		}
	}
}
