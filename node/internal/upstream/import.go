package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// ImportRequest asks for a new codebase.
type ImportRequest struct {
	// Source is a git repository, by path or URL, or a plain folder.
	Source string
	// Name defaults to defaultName(Source).
	Name     string
	Identity string
	// FullHistory also brings the commits before the tip.
	FullHistory bool
	// Progress may be nil. It is never called concurrently.
	Progress func(Progress)
}

// Import adds a codebase. The source is checked in full before anything is
// sent, and the codebase becomes visible by one last entry.
func (s *Service) Import(ctx context.Context, request ImportRequest) (*record.Codebase, error) {
	if request.Source == "" {
		return nil, fault.New(fault.Invalid, "there is nothing to import: give a git repository's path or URL, or a folder")
	}
	if request.Name == "" {
		request.Name = defaultName(request.Source)
	}
	if err := state.CheckCodebaseName(request.Name); err != nil {
		return nil, err
	}
	if _, err := s.config.Store.Codebase(request.Name); err == nil {
		return nil, fault.New(fault.Exists, "the codebase %q exists: import under another name with --name", request.Name)
	} else if fault.KindOf(err) != fault.NotFound {
		return nil, err
	}

	im, id := importer{Service: s, request: request}, rand.Text()
	if err := s.config.Store.DespiteErasures(request.Name, func() error { return im.create(ctx, id) }); err != nil {
		return nil, err
	}
	codebase, err := s.config.Store.Codebase(request.Name)
	if err != nil {
		return nil, err
	}
	if err := s.rememberSource(ctx, request.Name, request.Source); err != nil {
		im.report.warn("a push will not use the folder's git settings, and work folders will not find the files that .worktreeinclude names: %v", err)
	}
	if _, err := policy.Load(s.config.Store.Head(codebase).Read); err != nil {
		im.report.warn("agents cannot work until an operator lands or pulls a mended policy: %v", err)
	}
	return codebase, nil
}

// importer is one run of Import. Each kind of source has a method that uploads
// its content and returns the command that makes it a codebase.
type importer struct {
	*Service
	transfer
	request ImportRequest
	scratch git.Repo
	// author is the team's identity, or "".
	author string
}

// create can be repeated with the same id, and then sends only what is missing.
func (im *importer) create(ctx context.Context, id string) (err error) {
	if im.scratch, err = im.Service.scratch(ctx); err != nil {
		return err
	}
	defer im.remove(im.scratch.Dir)
	im.transfer = im.newTransfer(im.request.Name, im.request.Progress)
	create, err := im.run(ctx)
	if err != nil {
		return err
	}
	if err := im.upload.Flush(ctx); err != nil {
		return err
	}
	if origin := create.Upstream; !utf8.ValidString(origin.GetUrl() + origin.GetBranch() + origin.GetPushUrl()) {
		im.report.warn("the codebase has no upstream, because its path or branch is not UTF-8: name one with `agentmesh upstream`")
		create.Upstream = nil
	}
	if create.Extractor, err = im.upload.Extractor(); err != nil {
		return err
	}
	create.ImportId, create.Identity, create.Author = id, im.request.Identity, im.author
	return im.upload.Do(ctx, &record.Command{Action: &record.Command_CreateCodebase{CreateCodebase: create}})
}

func (im *importer) run(ctx context.Context) (*record.CreateCodebase, error) {
	if isURL(im.request.Source) {
		im.author = authorOf(ctx, im.scratch)
		return im.fromURL(ctx)
	}
	dir, err := resolveFolder(im.request.Source)
	if err != nil {
		return nil, err
	}
	im.report.begin(StageScan, 0, 0)
	repo := git.Repo{Dir: dir}.With("-c", "core.fsmonitor=false")
	im.author = authorOf(ctx, repo)
	kind, err := classify(ctx, repo)
	switch {
	case err != nil:
		return nil, err
	case kind == workTree || kind == bareRepository:
		return im.fromLocalRepository(ctx, repo, kind)
	case kind == plainFolder:
		repo = im.scratch.With("--work-tree=" + dir)
		repo.Dir = dir
	}
	return im.fromFolder(ctx, repo)
}

// resolveFolder gives a folder's absolute path, without symlinks.
func resolveFolder(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(absolute)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fault.New(fault.NotFound, "there is no folder %q on the node's machine: give a path there, or a git URL", absolute)
	case err != nil:
		return "", unreadable(err)
	case !info.IsDir():
		return "", fault.New(fault.Invalid, "%q is a file: give a folder or a git repository", absolute)
	}
	return filepath.EvalSymlinks(absolute)
}

func unreadable(err error) error {
	return fault.New(fault.Precondition, "%v: let the node's user read it, or list it in .gitignore", err)
}

type sourceKind int

const (
	plainFolder sourceKind = iota
	// subfolder lies in a work tree, whose ignore rules apply to it.
	subfolder
	workTree
	// bareRepository is also a work tree's .git folder.
	bareRepository
)

func classify(ctx context.Context, repo git.Repo) (sourceKind, error) {
	gitDir, err := repo.Run(ctx, "rev-parse", "--absolute-git-dir")
	if _, refused := errors.AsType[*git.Error](err); refused {
		// Importing a repository's files as if they had no history would hide the problem.
		if looksLikeRepository(repo.Dir) {
			return 0, fault.New(fault.Precondition, "git cannot open the repository %q: %v", repo.Dir, err)
		}
		return plainFolder, nil
	}
	if err != nil {
		return 0, err
	}
	if sameFile(gitDir, repo.Dir) {
		return bareRepository, nil
	}
	top, err := repo.Run(ctx, "rev-parse", "--show-toplevel")
	if git.Said(err, "must be run in a work tree") {
		return plainFolder, nil
	}
	if err != nil || sameFile(top, repo.Dir) {
		return workTree, err
	}
	// A folder that its repository ignores is no part of it.
	_, err = repo.Run(ctx, "check-ignore", "--quiet", "--", repo.Dir)
	if git.Exited(err, 1) {
		return subfolder, nil
	}
	return plainFolder, err
}

func looksLikeRepository(dir string) bool {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	return has(".git") || has("HEAD") && has("objects") && has("refs")
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// dataWithin gives the data folder's path from dir, or "" if it lies outside.
func (im *importer) dataWithin(dir string) string {
	data, err := resolveFolder(im.config.DataDir)
	if err != nil {
		return ""
	}
	relative, err := filepath.Rel(dir, data)
	if err != nil || !filepath.IsLocal(relative) {
		return ""
	}
	return relative
}

// firstCommit uploads the folders above files that are uploaded already, and a
// commit with no parent.
func (im *importer) firstCommit(ctx context.Context, files []gitobj.Put) (*record.CreateCodebase, error) {
	tree, err := im.empty.With(files)
	if err != nil {
		return nil, err
	}
	if err := im.upload.AddTree(ctx, im.empty, tree); err != nil {
		return nil, err
	}
	treeHash := tree.Hash()
	team, _ := gitobj.ParsePerson(cmp.Or(im.author, gitobj.Nobody.String()))
	commit, err := gitobj.Commit{
		Tree: treeHash, Name: team.Name, Email: team.Email, Committer: team, Time: time.Now(), Message: "Import " + im.request.Name + "\n",
	}.Encode()
	if err != nil {
		return nil, err
	}
	commitHash := commit.Hash()
	return &record.CreateCodebase{Commit: commitHash[:], Tree: treeHash[:]}, im.upload.AddObject(ctx, commitHash, commit)
}
