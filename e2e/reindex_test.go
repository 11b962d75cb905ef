package e2e

import (
	"path/filepath"
	"testing"
)

// replySource has a function that the first release's extractor does not see.
const replySource = "var res = module.exports = {}\n\nres.send = function send(body) {\n  return body\n}\n"

// wantGraphOfAnImport imports the head's files afresh, and waits for the two graphs to be equal.
func (p *process) wantGraphOfAnImport(t *testing.T) {
	t.Helper()
	reader, files := p.agent("reader"), map[string]string{}
	listed, err := reader.List(t.Context(), "")
	check(t, err)
	for _, file := range listed {
		files[file.Path] = reader.read(file.Path)
	}
	fresh := startNode(t, writeProject(t, files))
	defer fresh.stop()
	want := fresh.status().Codebases[0]
	eventually(t, "the graph is that of an import of the same files", func() bool {
		head := p.status().Codebases[0]
		return head.GraphDigest == want.GraphDigest && head.Symbols == want.Symbols
	})
}

// The backup is the first release's. Its v1 has replySource in reply.js, and v2 adds a status to send.
func TestTheFirstReleasesDataGetsTheNewGraph(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	run(t, nil, "restore", filepath.Join(fixtureDir, "first-javascript.backup"), "--data", dir).ok(t)
	p := startIn(t, dir)
	p.wantGraphOfAnImport(t)
	p.run("gc").ok(t)
	wantText(t, p.run("context", "res.send").ok(t), "reply.js:3")
	wantText(t, p.run("history", "res.send").ok(t), "v2", "v1")
	wantText(t, p.run("fsck").ok(t), "problems 0")
}
