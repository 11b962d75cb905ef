package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// folder is a work folder, driven through the command line.
type folder struct {
	t   *testing.T
	dir string
}

func (p *process) workFolder(t *testing.T, agent string) folder {
	t.Helper()
	dir := filepath.Join(t.TempDir(), agent)
	p.run("work", dir, "--intent", "the work of "+agent).ok(t)
	return folder{t, dir}
}

// run gives no --data: the folder knows its node.
func (f folder) run(args ...string) result {
	f.t.Helper()
	return run(f.t, func(cmd *exec.Cmd) { cmd.Dir = f.dir }, args...)
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) write(name, content string) { writeFiles(f.t, f.dir, map[string]string{name: content}) }

func (f folder) read(name string) string {
	f.t.Helper()
	content, err := os.ReadFile(f.path(name))
	check(f.t, err)
	return string(content)
}

func (f folder) edit(name, old, replacement string) {
	f.t.Helper()
	f.write(name, replaced(f.t, f.read(name), old, replacement))
}

// contents describes every file and link, apart from the folder's own.
func (f folder) contents() map[string]string {
	found := map[string]string{}
	check(f.t, filepath.WalkDir(f.dir, func(path string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, f.dir+"/")
		if err != nil || name == ".agentmesh-work" {
			return fs.SkipDir
		}
		info, err := d.Info()
		switch {
		case err != nil || d.IsDir():
		case d.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(f.path(name))
		case info.Mode()&0o100 != 0:
			found[name] = "executable " + f.read(name)
		default:
			found[name] = f.read(name)
		}
		return err
	}))
	return found
}

func TestWorkFolders(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{
		policyPath: structural, ".gitignore": "*.log\n", "price.go": priceSource, "doc/old.txt": "one\ntwo\nthree\nfour\nfive\n", "logo.bin": "\x00a",
	}))
	left, right := node.workFolder(t, "left"), node.workFolder(t, "right")

	// Every kind of change lands, and reaches a folder that has edits of its own.
	left.edit("price.go", "cents / 5", "cents / 4")
	left.write("build.log", "ignored")
	left.write("bin/run-\xff.sh", "#!/bin/sh\r\n")
	check(t, os.Chmod(left.path("bin/run-\xff.sh"), 0o755))
	check(t, os.Symlink("price.go", left.path("link")))
	check(t, os.Rename(left.path("doc/old.txt"), left.path("new.txt")))
	wantText(t, left.run("diff").ok(t), "--- a/price.go", "+\treturn cents / 4", "rename from doc/old.txt\nrename to new.txt", "diff --git a/link b/link\nnew file mode 120000")
	wantText(t, left.run("land", "-m", "Raise the tax").ok(t), "Landed v2")
	wantText(t, left.run("land").ok(t), "Nothing to land")
	right.edit("price.go", "cents / 10", "cents / 9")
	right.edit("doc/old.txt", "five", "FIVE")
	right.run("sync").ok(t)
	wantText(t, right.read("price.go"), "cents / 4", "cents / 9")
	wantText(t, right.read("new.txt"), "FIVE")
	right.run("land").ok(t)
	left.run("sync").ok(t)
	want := left.contents()
	delete(want, "build.log")
	if got := right.contents(); !maps.Equal(got, want) || len(got) != 7 {
		t.Fatalf("the folders differ:\n%q\n%q", got, want)
	}

	// Conflicts keep both sides, and nothing lands until they are settled.
	left.edit("price.go", "cents / 4", "cents / 3")
	left.write("logo.bin", "\x00left")
	left.run("land").ok(t)
	right.edit("price.go", "cents / 4", "cents / 7")
	right.write("logo.bin", "\x00right")
	right.run("land").fails(t, 1, "price.go", "logo.bin", "with left")
	wantText(t, right.read("price.go"), "<<<<<<< this folder", "cents / 7", "cents / 3", ">>>>>>> left")
	right.run("land").fails(t, 1, "markers")
	settled := replaced(t, left.read("price.go"), "cents / 3", "cents / 8")
	right.write("price.go", settled)
	right.run("land").fails(t, 1, "agentmesh resolve")
	right.run("resolve", "logo.bin").ok(t)
	wantText(t, right.run("land").ok(t), "Landed v5")
	if node.run("cat", "price.go").ok(t) != settled || node.run("cat", "logo.bin").ok(t) != "\x00right" {
		t.Error("the settled files did not land")
	}

	// A failed gate is an answer, and keeps the edit.
	right.write("broken.go", "package shop\nfunc (")
	right.run("land").fails(t, 1, "syntax", "broken.go")
	check(t, os.Remove(right.path("broken.go")))

	// What the session was not told of is never overwritten, nor written through.
	outside := t.TempDir()
	check(t, os.Symlink(outside, left.path("out.log")))
	a := node.agent("careless")
	a.write("out.log/escape.txt", "x")
	a.write("build.log", "theirs")
	a.land()
	wantText(t, left.run("sync").stderr, "out.log/escape.txt", "build.log")
	if escaped, _ := os.ReadDir(outside); len(escaped) > 0 || left.read("build.log") != "ignored" {
		t.Errorf("sync wrote %v outside, and %q over an ignored file", escaped, left.read("build.log"))
	}

	// The folder outlives its session, and does not take what it skipped for deleted.
	var stored struct{ Session string }
	check(t, json.Unmarshal([]byte(left.read(".agentmesh-work/state.json")), &stored))
	check(t, node.client.Attach(stored.Session).Close(t.Context()))
	left.write("last.txt", "last\n")
	wantText(t, left.run("land").ok(t), "Landed v7")
	wantText(t, node.run("ls").ok(t), "out.log/escape.txt", "last.txt")

	wantText(t, node.run("log").ok(t), "v7", "Raise the tax")
	wantText(t, node.run("show", "v2").ok(t), "Agent: left", "-\treturn cents / 5")
	node.run("revert", "v4").fails(t, 1, "Tax", "right")
	wantText(t, node.run("revert", "v5").ok(t), "Landed v8")
	wantText(t, node.run("cat", "price.go").ok(t), "cents / 3")
	if before := node.run("cat", "price.go", "--at", "v1").ok(t); before != priceSource {
		t.Errorf("v1 holds %s", before)
	}
	a.edit("price.go", "cents / 9", "cents / 2")
	if sessions := node.run("sessions").ok(t); !strings.Contains(sessions, "price.go::Tip") {
		t.Errorf("sessions lists:\n%s", sessions)
	}
	node.run("work", left.dir, "--intent", "again").fails(t, 2, "not an empty folder")
	folder{t, outside}.run("land").fails(t, 2, "not a work folder")
}

func TestAKilledLandLosesNothing(t *testing.T) {
	t.Parallel()
	const rounds, others = 12, 40
	files := map[string]string{policyPath: structural, "price.go": priceSource}
	node := startNode(t, writeProject(t, files))
	victim, mover := node.workFolder(t, "victim"), node.agent("mover")
	whole := time.Duration(0)
	for round := range rounds {
		for i := range others {
			mover.write(fmt.Sprint("other/", i), fmt.Sprint(round))
		}
		mover.edit("price.go", "cents / 10", "cents / 10 + 1")
		mover.land()
		victim.edit("price.go", "cents / 5", "cents / 5 + 2")

		// The first round times a whole land, and the others are killed ever later in one.
		land, began := command(t.Context(), "land"), time.Now()
		land.Dir = victim.dir
		check(t, land.Start())
		if round > 0 {
			time.Sleep(whole * time.Duration(round) / rounds)
			_ = land.Process.Kill()
		}
		if _ = land.Wait(); round == 0 {
			whole = time.Since(began)
		}

		victim.run("land").ok(t)
		want := strings.NewReplacer("/ 5", "/ 5"+strings.Repeat(" + 2", round+1), "/ 10", "/ 10"+strings.Repeat(" + 1", round+1)).Replace(priceSource)
		if got := victim.read("price.go"); got != want || node.agent("reader").read("price.go") != want || victim.read("other/7") != fmt.Sprint(round) {
			t.Fatalf("after round %d the folder holds:\n%s", round, got)
		}
	}
	if head := node.status().Codebases[0].Version; head != fmt.Sprint("v", 1+2*rounds) {
		t.Errorf("the head is %s: an edit landed twice", head)
	}
}
