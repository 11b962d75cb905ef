// Package upstream connects a codebase to git: it imports repositories and
// folders, keeps a bare mirror to clone from, and pushes to and pulls from the
// repository that a codebase came from.
//
// The system's git does all transport. Everything runs on the node that was
// asked, with that node's credentials, and off the landing path.
package upstream

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// Config is what a Service works with.
type Config struct {
	Store *state.Store
	Log   state.Log
	// Dir is a private folder of the node, for scratch clones and mirrors.
	Dir string
	// DataDir is the node's whole data folder, which no import may take in.
	DataDir string
	Logger  *slog.Logger

	// Push and Pull also need these.
	Indexes *index.Indexes
	Queue   *landing.Queue
}

// Service is a node's link to git. It is safe for concurrent use.
type Service struct {
	config Config
	getenv func(string) string
	// sweep removes the scratch clones that a crash left.
	sweep sync.Once

	mu      sync.Mutex
	mirrors map[string]*mirror
}

// New makes a Service. It touches no file until it is used.
func New(config Config) *Service {
	if dir, err := filepath.Abs(config.Dir); err == nil {
		config.Dir = dir
	}
	if config.DataDir == "" {
		config.DataDir = config.Dir
	}
	return &Service{config: config, getenv: os.Getenv, mirrors: map[string]*mirror{}}
}

// Current finds a codebase with all that was acknowledged on any node. Without
// a quorum it is this node's own copy, so that the work can still be got out.
func (s *Service) Current(ctx context.Context, name string) (*record.Codebase, error) {
	const patience = 2 * time.Second
	if s.config.Queue != nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := s.config.Queue.Cluster.CatchUp(ctx); err != nil {
			s.config.Logger.Debug("going on from this node's own state", "error", err)
		}
	}
	return s.config.Store.FindCodebase(name)
}

// scratch makes an empty repository. The caller removes its folder.
func (s *Service) scratch(ctx context.Context) (git.Repo, error) {
	parent := s.sweepScratch()
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return git.Repo{}, err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return git.Repo{}, err
	}
	repo, err := git.Init(ctx, dir)
	if err != nil {
		s.remove(dir)
	}
	return repo, err
}

// sweepScratch returns the folder of scratch repositories.
func (s *Service) sweepScratch() string {
	dir := filepath.Join(s.config.Dir, "scratch")
	s.sweep.Do(func() { s.remove(dir) })
	return dir
}

func (s *Service) remove(dir string) {
	if err := os.RemoveAll(dir); err != nil {
		s.config.Logger.Warn("could not remove a scratch folder", "error", err)
	}
}

var notForNames = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// defaultName makes a valid codebase name of a folder's or repository's name.
func defaultName(source string) string {
	const fallback, maxLength = "codebase", 100
	name := source
	if isURL(source) {
		remote, err := git.ParseRemote(source)
		if err != nil {
			return fallback
		}
		name = remote.URL[strings.Index(remote.URL, ":")+1:]
	} else if absolute, err := filepath.Abs(source); err == nil {
		name = absolute
	}
	name = filepath.Base(strings.TrimSuffix(strings.TrimRight(name, "/"), "/.git"))
	name = notForNames.ReplaceAllString(name, "-")
	name = name[:min(len(name), maxLength)]
	for previous := ""; name != previous; {
		previous, name = name, strings.Trim(strings.TrimSuffix(name, ".git"), ".-")
	}
	if name == "" {
		return fallback
	}
	return name
}

// isURL lets a folder with a colon in its name be a folder.
func isURL(source string) bool {
	_, err := os.Lstat(source)
	return err != nil && git.IsURL(source)
}
