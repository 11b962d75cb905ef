package upstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

const (
	mainRef = "refs/heads/" + mainBranch
	// maxPacks is how many fills a mirror takes before its small packs are joined.
	maxPacks = 24
)

// mirror is a codebase as a bare git repository. It is derived from the
// replicated state, and rebuilt if it is lost or damaged.
type mirror struct {
	store    *state.Store
	codebase string
	dir      string
	// filling is a lock that a caller can stop waiting for. It guards the rest.
	filling chan struct{}
	repo    git.Repo
	tip     gitobj.Hash // zero until the folder has been checked
}

// lockMirror returns a codebase's mirror as it is, and the function that releases it.
func (s *Service) lockMirror(ctx context.Context, codebase string) (*mirror, func(), error) {
	s.mu.Lock()
	m := s.mirrors[codebase]
	if m == nil {
		// The hash keeps names apart on a file system that folds case.
		sum := sha256.Sum256([]byte(codebase))
		dir := filepath.Join(s.config.Dir, "mirrors", fmt.Sprintf("%s-%x.git", path.Base(codebase), sum[:8]))
		m = &mirror{store: s.config.Store, codebase: codebase, dir: dir, filling: make(chan struct{}, 1)}
		s.mirrors[codebase] = m
	}
	s.mu.Unlock()

	select {
	case m.filling <- struct{}{}:
		return m, func() { <-m.filling }, nil
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

// Forget deletes what this node keeps of a codebase in git's form. The mirror is made anew when it is next needed.
func (s *Service) Forget(ctx context.Context, codebase string) error {
	s.sweepScratch()
	m, unlock, err := s.lockMirror(ctx, codebase)
	if err != nil {
		return err
	}
	defer unlock()
	if _, gone := s.config.Store.Codebase(codebase); fault.KindOf(gone) == fault.NotFound {
		err = s.forgetSource(codebase)
	}
	return errors.Join(err, os.RemoveAll(m.dir))
}

// mirror returns a codebase's mirror, which holds at least the given head.
func (s *Service) mirror(ctx context.Context, codebase *record.Codebase) (git.Repo, error) {
	m, unlock, err := s.lockMirror(ctx, codebase.Name)
	if err != nil {
		return git.Repo{}, err
	}
	defer unlock()
	err = m.fill(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, state.ErrClosed) {
		s.config.Logger.Warn("rebuilding a git mirror", "codebase", codebase.Name, "error", err)
		if err = os.RemoveAll(m.dir); err == nil {
			err = m.fill(ctx)
		}
	}
	return m.repo, err
}

// fill adds the commits that the mirror lacks, and moves its branch last.
func (m *mirror) fill(ctx context.Context) (err error) {
	codebase, err := m.store.Codebase(m.codebase)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			m.tip = gitobj.Hash{}
		}
	}()
	if _, missing := os.Stat(m.dir); missing != nil || m.tip == (gitobj.Hash{}) {
		if err := m.open(ctx); err != nil {
			return err
		}
	}
	if err := m.checkTip(); err != nil {
		return err
	}
	head := gitobj.HashFrom(codebase.Commit)
	if head == m.tip {
		return nil
	}
	walk := newObjectWalk(m.store, codebase)
	if err := walk.commits(head, m.holds(ctx)); err != nil {
		return err
	}
	if err := m.repo.AddPack(ctx, walk.found, m.store.Head(codebase).Object); err != nil {
		return err
	}
	if err := addCuts(m.dir, walk.cutsMet); err != nil {
		return err
	}
	if _, err := m.repo.Run(ctx, "update-ref", mainRef, head.String()); err != nil {
		return err
	}
	m.tip = head
	if packs, _ := os.ReadDir(filepath.Join(m.dir, "objects", "pack")); len(packs) > 2*maxPacks { // each has an index
		_, err = m.repo.Run(ctx, "repack", "--quiet", "-d", "-n", "--geometric=2", "--no-write-bitmap-index")
	}
	return err
}

// checkTip finds a mirror of another history, as after a restore from a backup or a purge.
func (m *mirror) checkTip() error {
	if m.tip == (gitobj.Hash{}) {
		return nil
	}
	version, err := m.store.FindVersion(m.codebase, m.tip.String())
	if err == nil && gitobj.HashFrom(version.Commit) != m.tip {
		return errRewritten
	}
	return err
}

// open reads where the mirror stands.
func (m *mirror) open(ctx context.Context) (err error) {
	if m.repo, err = git.Init(ctx, m.dir); err != nil {
		return err
	}
	// A fill that was cut short has left half a pack.
	packs := filepath.Join(m.dir, "objects", "pack")
	entries, _ := os.ReadDir(packs)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "tmp_") {
			if err := os.Remove(filepath.Join(packs, entry.Name())); err != nil {
				return err
			}
		}
	}
	m.tip, _, err = m.repo.Lookup(ctx, mainRef)
	return err
}

// holds returns a test for whether the mirror has a commit. The main line ends
// at its tip; only a pull's second parent makes it list its history.
func (m *mirror) holds(ctx context.Context) func(commit gitobj.Hash, mainLine bool) (bool, error) {
	var history map[gitobj.Hash]bool
	return func(commit gitobj.Hash, mainLine bool) (bool, error) {
		if mainLine || m.tip == (gitobj.Hash{}) {
			return commit == m.tip, nil
		}
		if history == nil {
			commits, err := m.repo.Hashes(ctx, "", "rev-list", m.tip.String())
			if err != nil {
				return false, err
			}
			history = setOf(commits)
		}
		return history[commit], nil
	}
}

func setOf(hashes []gitobj.Hash) map[gitobj.Hash]bool {
	set := make(map[gitobj.Hash]bool, len(hashes))
	for _, h := range hashes {
		set[h] = true
	}
	return set
}

// readCuts reads git's list of the commits where a repository's history is cut.
func readCuts(dir string) ([]gitobj.Hash, error) {
	text, err := os.ReadFile(filepath.Join(dir, "shallow"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return git.ParseHashes(string(text))
}

func addCuts(dir string, cuts []gitobj.Hash) error {
	if len(cuts) == 0 {
		return nil
	}
	known, err := readCuts(dir)
	if err != nil {
		return err
	}
	for _, cut := range cuts {
		if !slices.Contains(known, cut) {
			known = append(known, cut)
		}
	}
	return atomicfile.Write(filepath.Join(dir, "shallow"), []byte(git.Lines("", known, "")), 0o600)
}

// Exchange is one round of git's stateless protocol for clone and fetch.
type Exchange struct {
	Codebase string
	// Protocol is the client's Git-Protocol header.
	Protocol string
	// Request is nil for the opening round, which advertises the branch.
	Request io.Reader
	Reply   io.Writer
}

// UploadPack answers a git client from the codebase's mirror, which it brings
// up to the head first.
func (s *Service) UploadPack(ctx context.Context, exchange Exchange) error {
	codebase, err := s.Current(ctx, exchange.Codebase)
	if err != nil {
		return err
	}
	repo, err := s.mirror(ctx, codebase)
	if err != nil {
		return err
	}
	args := []string{"upload-pack", "--strict", "--stateless-rpc"}
	if exchange.Request == nil {
		args = append(args, "--advertise-refs")
	}
	// The branch may have moved between a client's rounds.
	repo = repo.With("-c", "uploadpack.allowAnySHA1InWant=true", "-c", "uploadpack.allowFilter=true")
	_, err = repo.WithEnv("GIT_PROTOCOL="+exchange.Protocol).Stream(ctx, exchange.Request, exchange.Reply, append(args, repo.Dir)...)
	return err
}
