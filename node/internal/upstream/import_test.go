package upstream

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

type files = map[string]string

func TestMain(m *testing.M) {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	// These would win over the settings that tests give their clones.
	for _, variable := range strings.Fields("GIT_SSH_COMMAND GIT_ASKPASS SSH_ASKPASS GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL") {
		os.Unsetenv(variable)
	}
	os.Exit(m.Run())
}

type fixture struct {
	*Service
	t        testing.TB
	store    *state.Store
	warnings []string
	last     Progress
}

func newFixture(t testing.TB) *fixture {
	store, log := statetest.Open(t)
	return &fixture{t: t, store: store, Service: New(Config{Store: store, Log: log, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})}
}

func (f *fixture) tryImport(request ImportRequest) (*record.Codebase, error) {
	f.warnings = nil
	request.Progress = func(p Progress) {
		if f.last = p; p.Warning != "" {
			f.warnings = append(f.warnings, p.Warning)
		}
	}
	return f.Import(f.t.Context(), request)
}

func (f *fixture) mustImport(source, name string) *record.Codebase {
	f.t.Helper()
	codebase, err := f.tryImport(ImportRequest{Source: source, Name: name})
	check(f.t, err)
	return codebase
}

// paths lists the head's files, and checks that each one's content is stored.
func (f *fixture) paths(codebase *record.Codebase) (paths []string) {
	f.t.Helper()
	tree := f.store.Head(codebase)
	check(f.t, tree.Walk("", func(path string, e gitobj.Entry) error {
		paths = append(paths, path)
		if !e.HasBlob() {
			return nil
		}
		content, err := tree.Blob(e.Hash)
		equal(f.t, "hash of "+path, gitobj.BlobHash(content), e.Hash)
		return err
	}))
	return paths
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func refused(t testing.TB, err error, kind fault.Kind, text string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v (kind %d), want kind %d with %q", err, fault.KindOf(err), kind, text)
	}
}

func hex(raw []byte) string { return gitobj.HashFrom(raw).String() }

// writeAwkward fills a folder with what tools tend to damage.
func writeAwkward(t testing.TB, r gittest.Repo) {
	r.Write(files{
		"main.go": "package main\n\nfunc main() {}\n", "copy/other.go": "package main\n\nfunc main() {}\n",
		"empty": "", "binary": "\x00\xff\x01", "crlf.txt": "a\r\nb\r\n", "latin1.txt": "caf\xe9\n",
		"naïve/日本語.md": "x", "new\nline": "x", "-dash": "x", "a.b": "x", "a/b": "x", "run.sh": "#!/bin/sh\n",
		"large": strings.Repeat("0123456789", 100_000),
	})
	check(t, os.Chmod(filepath.Join(r.Dir, "run.sh"), 0o755))
	check(t, os.Symlink("../outside", filepath.Join(r.Dir, "link")))
	check(t, os.Symlink("a", filepath.Join(r.Dir, "folder-link")))
}

func TestImportRepositoryKeepsTheTipCommit(t *testing.T) {
	t.Parallel()
	f, repo := newFixture(t), gittest.New(t)
	first := repo.Commit("first", files{"old.txt": "old"})
	writeAwkward(t, repo)
	repo.Git("add", "--all")
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+first+",vendored")
	repo.Git("commit", "--message", "second")
	repo.Git("checkout", "--", "vendored")
	tip := repo.Git("rev-parse", "HEAD")
	bare := gittest.Clone(t, repo.Dir, "--bare")
	bare.Git("symbolic-ref", "HEAD", "refs/heads/never-pushed")

	for name, source := range (files{"work": repo.Dir, "gitdir": repo.Dir + "/.git", "bare": bare.Dir, "url": "file://" + bare.Dir}) {
		codebase := f.mustImport(source, name)
		equal(t, name+" commit", hex(codebase.Commit), tip)
		equal(t, name+" files", len(f.paths(codebase)), 17)
		equal(t, name+" symbols", codebase.Symbols, 2)
		equal(t, name+" upstream", codebase.Upstream.Url+" "+codebase.Upstream.Branch, source+" main")
		equal(t, name+" cut", hex(slices.Concat(codebase.Shallow...)), tip)
		equal(t, name+" warnings", strings.Join(f.warnings, ""), "")
		equal(t, name+" progress", f.last, Progress{StageStore, 16, 16, f.last.TotalBytes, f.last.TotalBytes, ""})
	}

	whole, err := f.tryImport(ImportRequest{Source: "file://" + bare.Dir, Name: "whole", FullHistory: true})
	check(t, err)
	equal(t, "cuts in a full history", len(whole.Shallow), 0)
	var firstHash gitobj.Hash
	check(t, firstHash.UnmarshalText([]byte(first)))
	_, err = f.store.Head(whole).Object(firstHash)
	check(t, err)
}

func TestImportCloneFollowsItsRemote(t *testing.T) {
	t.Parallel()
	f, origin := newFixture(t), gittest.New(t)
	origin.Commit("first", files{"a": "1"})
	pushed := origin.Commit("second", files{"a": "2"})
	clone := gittest.Clone(t, origin.Dir)
	clone.Git("remote", "set-url", "origin", "https://user:hunter2@example.com/team/repo.git")
	clone.Git("checkout", "-b", "topic")
	tip := clone.Commit("not pushed", files{"a": "3"})
	clone.Write(files{"a": "not committed"})

	codebase := f.mustImport(clone.Dir, "clone")
	equal(t, "commit", hex(codebase.Commit), tip)
	equal(t, "upstream", codebase.Upstream.Url+" "+codebase.Upstream.Branch, "https://example.com/team/repo.git main")
	equal(t, "cut", hex(slices.Concat(codebase.Shallow...)), pushed)
	equal(t, "warnings", strings.Join(f.warnings, ""), `uncommitted changes are not imported (1, such as "a"): only the last commit is`)
}

func TestImportWarnsOfABrokenPolicy(t *testing.T) {
	t.Parallel()
	f, origin := newFixture(t), gittest.New(t)
	origin.Commit("sound", files{".agentmesh/policy.yaml": "agent_mode: guided\n"})
	f.mustImport(origin.Dir, "sound")
	equal(t, "warnings for a sound policy", len(f.warnings), 0)

	origin.Commit("mistyped", files{".agentmesh/policy.yaml": "\nagent_mod: guided\n"})
	f.mustImport(origin.Dir, "broken")
	if got := strings.Join(f.warnings, ""); !strings.Contains(got, "policy.yaml:2") || !strings.Contains(got, "agent_mode") {
		t.Errorf("want the line and the nearest key, got %q", got)
	}
}

func TestImportEmptySources(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for name, source := range (files{"work": gittest.New(t).Dir, "url": "file://" + gittest.New(t, "--bare").Dir, "folder": t.TempDir()}) {
		codebase := f.mustImport(source, name)
		equal(t, name+" version", codebase.Version, 1)
		equal(t, name+" files", codebase.Files, 0)
	}
}

func TestImportFolderGivesGitsOwnTree(t *testing.T) {
	t.Parallel()
	f, folder := newFixture(t), gittest.At(t, t.TempDir())
	writeAwkward(t, folder)
	folder.Write(files{
		".gitignore": "*.log\r\n/build/\n!keep.log\n", "x.log": "", "keep.log": "", "build/out": "", "src/build/in": "",
		"src/.gitignore": "\xef\xbb\xbfsecret\n", "src/secret": "", "nested/file": "x",
	})
	nested := gittest.At(t, filepath.Join(folder.Dir, "nested"))
	nested.Git("init")
	nested.Commit("nested", nil)

	codebase := f.mustImport(folder.Dir, "folder")
	folder.Git("init")
	folder.Git("add", "--all")
	equal(t, "tree", hex(codebase.Tree), folder.Git("write-tree"))
	equal(t, "files", len(f.paths(codebase)), 20)
	equal(t, "warnings", len(f.warnings), 1)
}

func TestImportFolderAppliesNoFilters(t *testing.T) {
	t.Parallel()
	f, folder := newFixture(t), gittest.At(t, t.TempDir())
	folder.Write(files{".gitattributes": "* text eol=lf ident\n", "a.txt": "$Id: x $\r\n"})
	content, err := f.store.Head(f.mustImport(folder.Dir, "folder")).Read("a.txt")
	check(t, err)
	equal(t, "content", string(content), "$Id: x $\r\n")
}

func TestImportSubfolder(t *testing.T) {
	t.Parallel()
	f, repo := newFixture(t), gittest.New(t)
	repo.Commit("first", files{"sub/tracked.log": "", "sub/deleted": "", "sub/dir/file": "", "outside/file": ""})
	repo.Write(files{".gitignore": "*.log\nignored\n", "sub/new.log": "", "sub/new": "", "ignored/file": ""})
	check(t, os.Remove(repo.Dir+"/sub/deleted"))
	check(t, os.RemoveAll(repo.Dir+"/sub/dir"))
	check(t, os.Symlink("../outside", repo.Dir+"/sub/dir"))

	equal(t, "files", strings.Join(f.paths(f.mustImport(repo.Dir+"/sub", "")), " "), "dir new tracked.log")
	equal(t, "files of an ignored folder", strings.Join(f.paths(f.mustImport(repo.Dir+"/ignored", "")), " "), "file")
}

func TestImportLeavesDataFoldersOut(t *testing.T) {
	t.Parallel()
	f, folder := newFixture(t), gittest.At(t, t.TempDir())
	folder.Write(files{"data/key": "secret", "database.go": "package x", "second/admin.token": "secret", "second/agent.token": "", "second/key": ""})
	f.config.DataDir = filepath.Join(folder.Dir, "data")
	equal(t, "files", strings.Join(f.paths(f.mustImport(folder.Dir, "x")), " "), "database.go")
	_, err := f.tryImport(ImportRequest{Source: f.config.DataDir})
	refused(t, err, fault.Invalid, "own data folder")
}

func TestImportRefusalsSendNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.mustImport(t.TempDir(), "taken")
	applied := f.store.AppliedIndex()

	large := gittest.At(t, t.TempDir())
	large.Write(files{"a": "small", "video.mp4": ""})
	check(t, os.Truncate(large.Dir+"/video.mp4", state.MaxFileSize+1))
	badPath := gittest.At(t, t.TempDir())
	badPath.Write(files{"GIT~1/config": ""})
	sha256 := gittest.New(t, "--object-format=sha256")
	sha256.Commit("first", nil)
	broken := gittest.At(t, t.TempDir())
	broken.Write(files{".git": "gitdir: gone"})

	for _, c := range []struct {
		source, name string
		kind         fault.Kind
		text         string
	}{
		{"/no/such/folder", "taken", fault.Exists, "--name"},
		{"/no/such/folder", "", fault.NotFound, "no folder"},
		{"", "", fault.Invalid, "nothing to import"},
		{large.Dir, "../x", fault.Invalid, "cannot name a codebase"},
		{large.Dir + "/a", "", fault.Invalid, "is a file"},
		{large.Dir, "", fault.Limit, `"video.mp4" (52428801 bytes)`},
		{badPath.Dir, "", fault.Invalid, "GIT~1/config"},
		{sha256.Dir, "", fault.Invalid, "SHA-256"},
		{"file://" + sha256.Dir, "", fault.Invalid, "SHA-256"},
		{broken.Dir, "", fault.Precondition, "cannot open the repository"},
		{"file:///no/such/repository", "", fault.Precondition, "git ls-remote"},
	} {
		_, err := f.tryImport(ImportRequest{Source: c.source, Name: c.name})
		refused(t, err, c.kind, c.text)
	}
	equal(t, "applied index", f.store.AppliedIndex(), applied)
}

func TestImportKeepsNoCredential(t *testing.T) {
	t.Parallel()
	f, repo := newFixture(t), gittest.New(t)
	tip := repo.Commit("first", files{"a": "1"})
	server := gittest.NewGitHub(t, repo, `p@ss "$w/rd`)
	withUser := func(user string) string {
		return strings.Replace(server.URL, "//", "//"+user+"@", 1)
	}

	for _, user := range []string{"me:hunter2", "hunter2", "me:hunter2/x"} {
		if _, err := f.tryImport(ImportRequest{Source: withUser(user)}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with a wrong credential: %v", err)
		}
	}
	codebase := f.mustImport(withUser("me:p%40ss%20%22$w%2Frd"), "")
	equal(t, "name", codebase.Name, "repo")
	equal(t, "commit", hex(codebase.Commit), tip)
	equal(t, "upstream", codebase.Upstream.Url, server.URL)
	left, err := os.ReadDir(filepath.Join(f.config.Dir, "scratch"))
	check(t, err)
	equal(t, "scratch clones left", len(left), 0)
}

// Early versions of git wrote modes that are spelled otherwise today.
func TestImportOldStyleTrees(t *testing.T) {
	t.Parallel()
	f, repo := newFixture(t), gittest.New(t)
	store := func(kind, content string) (string, gitobj.Hash) {
		repo.Write(files{"object": content})
		var h gitobj.Hash
		check(t, h.UnmarshalText([]byte(repo.Git("hash-object", "-w", "--literally", "-t", kind, "object"))))
		return string(h[:]), h
	}
	blob, _ := store("blob", "package old\n\nfunc F() {}\n")
	folder, _ := store("tree", "100664 old.go\x00"+blob)
	_, root := store("tree", "040000 dir\x00"+folder)
	repo.Git("update-ref", "HEAD", repo.Git("commit-tree", "-m", "old", root.String()))

	codebase := f.mustImport(repo.Dir, "old")
	equal(t, "files", strings.Join(f.paths(codebase), " "), "dir/old.go")
	equal(t, "symbols", codebase.Symbols, 1)
}

func TestDefaultName(t *testing.T) {
	for source, want := range (files{
		"/src/app/": "app", "/src/app/.git": "app", "/src/app.git": "app", "/src/My App (2)": "My-App-2", "/src/.dotfiles": "dotfiles",
		"/": "codebase", "/src/日本語": "codebase", "/src/a.git.git": "a", ".": "upstream", "/" + strings.Repeat("x", 200): strings.Repeat("x", 100),
		"git@example.com:repo.git": "repo", "https://example.com/team/repo.git/": "repo", "https://me:secret@example.com": "example.com",
	}) {
		equal(t, source, defaultName(source), want)
		check(t, state.CheckCodebaseName(want))
	}
}
