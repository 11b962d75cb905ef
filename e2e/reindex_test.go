package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

// replySource has a function that the first release's extractor does not see.
const replySource = "var res = module.exports = {}\n\nres.send = function send(body) {\n  return body\n}\n"

func (p *process) awaitReindex() {
	p.t.Helper()
	eventually(p.t, "the codebase is reindexed", func() bool { return strings.Contains(p.log(), "reindexed a codebase") })
}

// wantGraphOfAnImport imports the head's files afresh, and compares the two graphs.
func (p *process) wantGraphOfAnImport(t *testing.T) {
	t.Helper()
	head, reader, files := p.status().Codebases[0], p.agent("reader"), map[string]string{}
	listed, err := reader.List(t.Context(), "")
	check(t, err)
	for _, file := range listed {
		files[file.Path] = reader.read(file.Path)
	}
	fresh := startNode(t, writeProject(t, files))
	defer fresh.stop()
	if want := fresh.status().Codebases[0]; head.GraphDigest != want.GraphDigest || head.Symbols != want.Symbols {
		t.Errorf("the head is %v, and an import of its files %v", head, want)
	}
}

// The backup is the first release's. Its v1 has replySource in reply.js, and v2 adds a status to send.
func TestTheFirstReleasesDataGetsTheNewGraph(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	run(t, nil, "restore", filepath.Join(fixtureDir, "first-javascript.backup"), "--data", dir).ok(t)
	p := startIn(t, dir)
	p.awaitReindex()
	p.wantGraphOfAnImport(t)
	p.run("gc").ok(t)
	wantText(t, p.run("fsck").ok(t), "problems 0")
}
