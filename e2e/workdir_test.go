package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/nodetest"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// folder is a work folder, driven through the command line.
type folder struct {
	t   *testing.T
	dir string
}

func (p *process) workFolder(t *testing.T, agent string, args ...string) folder {
	t.Helper()
	dir := filepath.Join(t.TempDir(), agent)
	p.run(append([]string{"work", dir, "--intent", "the work of " + agent}, args...)...).ok(t)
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
		if err != nil || name == ".git" {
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
	right.write("price.go", settled+nodetest.Unsettled)
	right.run("land").fails(t, 1, "syntax", "price.go")
	right.write("price.go", settled)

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
	check(t, json.Unmarshal([]byte(left.read(".git/agentmesh/state.json")), &stored))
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

	// A person can look into a session and settle its conflict, without reading for its agent.
	a.edit("price.go", "cents / 2", "cents / 9")
	remembered := a.edit("price.go", "return cents\n", "return cents + 1\n")
	right.run("sync").ok(t)
	right.edit("price.go", "return cents\n", "return cents + 2\n")
	right.run("land").ok(t)
	a.submit(dkodv1.SubmitStatus_CONFLICT)
	wantText(t, node.run("cat", "price.go", "--session", a.ID).ok(t), "cents + 2")
	a.write("price.go", replaced(t, remembered, "cents + 1", "cents + 3"))
	node.run("resolve", "--session", a.ID, "--keep", "theirs", "price.go::Tip").fails(t, 2, "price.go::Net")
	node.run("resolve", "--session", a.ID, "--keep", "proposal").fails(t, 2, "price.go::Net has no proposal")
	node.run("resolve", "--session", a.ID, "--keep", "yours", "price.go::Net").ok(t)
	a.merge()
	wantText(t, node.run("cat", "price.go").ok(t), "cents + 3", "cents / 3")

	wantText(t, node.run("completion", "bash").ok(t), "__complete")
	wantText(t, run(t, nil, "__complete", "log", "--data", node.dir, "--codebase", "").ok(t), "project\n")
	node.run("work", left.dir, "--intent", "again").fails(t, 2, "not an empty folder")
	folder{t, outside}.run("land").fails(t, 2, "not a work folder")

	t.Run("a symlink on one side and a folder on the other", func(t *testing.T) {
		node.run("import", writeProject(t, map[string]string{policyPath: structural, "kept/a": "1\n", "given/a": "2\n", "linked/a": "3\n"}), "--name", "links").ok(t)
		they, we := node.workFolder(t, "they", "--codebase", "links"), node.workFolder(t, "we", "--codebase", "links")
		for dir, f := range map[string]folder{"kept": they, "given": they, "linked": we} {
			check(t, errors.Join(os.RemoveAll(f.path(dir)), os.Symlink(outside, f.path(dir))))
		}
		writeFiles(t, they.dir, map[string]string{"linked/a": "changed\n", "linked/b": "new\n"})
		they.run("land").ok(t)
		writeFiles(t, we.dir, map[string]string{"kept/b": "ours\n", "given/b": "ours\n"})
		we.run("land").fails(t, 1, "kept/b", "given/b", "linked")
		check(t, os.RemoveAll(we.path("given")))
		we.run("resolve", "kept/b", "given/b", "linked").ok(t)
		wantText(t, we.run("land").ok(t), "Landed v3")
		they.run("sync").ok(t)
		want := map[string]string{policyPath: structural, "kept/b": "ours\n", "given": outside, "linked": outside}
		if escaped, _ := os.ReadDir(outside); len(escaped) > 0 || !maps.Equal(we.contents(), want) || !maps.Equal(they.contents(), want) {
			t.Errorf("the folders hold %q and %q, and %v is outside", we.contents(), they.contents(), escaped)
		}
	})

	t.Run("a conflict between files stays until it is mended or kept", func(t *testing.T) {
		l := nodetest.Libraries[0].In("lib")
		node.run("import", writeProject(t, map[string]string{policyPath: structural, l.Manifest: l.ManifestText, l.Path: l.Text}), "--name", "across").ok(t)
		mender, keeper := node.workFolder(t, "mender", "--codebase", "across"), node.workFolder(t, "keeper", "--codebase", "across")
		mender.write(l.User, l.UserText)
		keeper.write("lib/other.go", replaced(t, l.UserText, "run", "other"))
		changer := node.agentOn(t, "across", "changer")
		changer.write(l.Path, l.Changed("re-signed"))
		changer.land()

		mender.run("sync").fails(t, 1, "changed its signature", "changer")
		mender.write("unrelated.txt", "x\n")
		mender.run("land").fails(t, 1, "changed its signature", "changer")
		mender.write(l.User, l.AdaptedUser("re-signed"))
		wantText(t, mender.run("land").ok(t), "Landed v3")

		keeper.run("land").fails(t, 1, "changed its signature")
		keeper.run("resolve", "lib/other.go").ok(t)
		keeper.run("sync").ok(t)
		wantText(t, keeper.run("land").ok(t), "Landed v4")
	})
}

func TestAWorkFolderKeepsEditsThatItsSessionHasLost(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural + "approval_paths: [\"held/**\"]\n", "a.txt": "a\n"}))
	first := node.workFolder(t, "first")
	node.run("work", first.path("inner"), "--intent", "nest").fails(t, 2, "inside the work folder")
	first.write("b.txt", "b\n")
	first.run("land").ok(t)
	backup := filepath.Join(t.TempDir(), "backup")
	node.run("backup", backup).ok(t)
	first.write("held/day.txt", "a day's work\n")
	first.run("land").fails(t, 1, "held/day.txt")

	// A copy gets a session of its own.
	second := folder{t, filepath.Join(t.TempDir(), "second")}
	check(t, os.CopyFS(second.dir, os.DirFS(first.dir)))
	check(t, os.RemoveAll(second.path("held")))
	second.write("c.txt", "c\n")
	wantText(t, second.run("land").ok(t), "Landed v3")
	first.run("land").fails(t, 1, "held/day.txt")
	wantText(t, first.read("held/day.txt"), "a day's work")

	// The restored cluster knows only the folder's first submission.
	restored := filepath.Join(t.TempDir(), "data")
	run(t, nil, "restore", backup, "--data", restored).ok(t)
	startIn(t, restored)
	first.run("land", "--data", restored).fails(t, 1, "held/day.txt")
	wantText(t, first.read("held/day.txt"), "a day's work")
}

func TestAWorkFolderFromAFileBackupKeepsItsEdits(t *testing.T) {
	t.Parallel()
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural + "approval_paths: [\"held/**\"]\n"}))
	f, saved := node.workFolder(t, "author"), t.TempDir()
	f.write("held/day.txt", "a day's work\n")
	f.run("land").fails(t, 1, "held/day.txt")
	check(t, os.CopyFS(saved, os.DirFS(f.dir)))
	check(t, os.RemoveAll(f.path("held")))
	f.write("later.txt", "later\n")
	wantText(t, f.run("land").ok(t), "Landed v2")

	check(t, errors.Join(os.RemoveAll(f.dir), os.CopyFS(f.dir, os.DirFS(saved))))
	f.run("land").fails(t, 1, "held/day.txt")
	wantText(t, f.read("held/day.txt"), "a day's work")
}

var folding = flag.String("folding", os.TempDir(), "a folder on a file system that ignores case")

func TestAWorkFolderWhereCaseIsFolded(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp(*folding, "folded")
	check(t, err)
	defer os.RemoveAll(dir)
	if _, err := os.Stat(filepath.Join(*folding, strings.ToUpper(filepath.Base(dir)))); err != nil {
		t.Skip("needs a file system that ignores case: name one with -folding")
	}
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural, "theirs.txt": "1\n", "ours.txt": "2\n", "Docs/a": "3\n"}))
	f, a := folder{t, dir}, node.agent("other")
	node.run("work", dir, "--intent", "Fold").ok(t)

	// Renames that change only case pass in both directions.
	_, err = a.Edit(t.Context(),
		&agentmeshv1.FileEdit{Path: []byte("THEIRS.txt"), Part: &agentmeshv1.FileEdit_RenameFrom{RenameFrom: []byte("theirs.txt")}},
		&agentmeshv1.FileEdit{Path: []byte("docs/a"), Part: &agentmeshv1.FileEdit_RenameFrom{RenameFrom: []byte("Docs/a")}})
	check(t, err)
	a.land()
	gittest.At(t, dir).Git("mv", "ours.txt", "OURS.txt")
	wantText(t, f.run("land").ok(t), "Landed v3")
	want := policyPath + "\nOURS.txt\nTHEIRS.txt\ndocs/a\n"
	wantSame(t, "the head", node.run("ls").ok(t), want)
	wantSame(t, "the folder", strings.Join(slices.Sorted(maps.Keys(f.contents())), "\n")+"\n", want)

	// A second spelling is reported, even with the same content, and never lands as an edit.
	a.write("theirs.txt", "1\n")
	a.write("DOCS/b", "4\n")
	a.land()
	wantText(t, f.run("sync").stderr, `"theirs.txt": "THEIRS.txt" is in its way`, `"DOCS/b": "docs" is in its way`)
	f.write("THEIRS.txt", "5\n")
	wantText(t, f.run("land").ok(t), "Landed v5")
	wantSame(t, "the other spellings", node.run("cat", "theirs.txt").ok(t)+node.run("cat", "DOCS/b").ok(t), "1\n4\n")
}
