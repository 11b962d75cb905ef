// Package preflight tries a codebase's gates on its head, so that a person learns
// what they are and whether they work before an agent's change depends on them.
package preflight

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Config holds a Service's parts.
type Config struct {
	NodeID string
	Store  *state.Store
	// List says what would run, and Run runs it, here or on another node.
	List func(verify.Job) (verify.Listing, error)
	Run  func(context.Context, gates.Subject, func(verify.Step)) (*record.Evidence, error)
	// SetupByHand is the install for a checkout outside the sandbox.
	SetupByHand func(verify.Job) ([]string, error)
	// File keeps the last results across a restart.
	File string
	// Setting names what else a result depends on, such as the node's build. Under another, the head is tried again.
	Setting string
	Logger  *slog.Logger
}

// Service lists and runs the gates of heads. It is safe for concurrent use.
type Service struct {
	config  Config
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	// turn lets one background try run at a time, which leaves the other slots to agents.
	turn chan struct{}

	mu      sync.Mutex
	trying  map[string]int // background tries that have not ended, by codebase
	runs    map[runKey]*run
	results map[string]Result
}

// Open starts nothing.
func Open(config Config) *Service {
	s := &Service{config: config, turn: make(chan struct{}, 1), trying: map[string]int{}, runs: map[runKey]*run{}}
	s.life, s.end = context.WithCancel(context.Background())
	s.results = s.load()
	return s
}

// Close ends every run, and waits for it.
func (s *Service) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

// Head is a codebase's head, with what this node knows of its gates.
type Head struct {
	Codebase string
	Version  uint64
	Profile  policy.Profile
	verify.Listing
	// Trying says that a run is under way, or waits for its turn.
	Trying bool
	// Last is nil until a run has ended.
	Last *Result

	tree     gitobj.Tree
	verified bool
	// identity changes with anything but the code that could change a result.
	identity string
}

// Head runs none of the project's code.
func (s *Service) Head(name string) (Head, error) {
	store := s.config.Store
	codebase, err := store.FindCodebase(name)
	if err != nil {
		return Head{}, err
	}
	version, err := store.Version(codebase.Name, codebase.Version)
	if err != nil {
		return Head{}, err
	}
	h := Head{Codebase: codebase.Name, Version: codebase.Version, tree: store.Head(codebase), verified: version.Verified()}
	rules, err := oversight.RulesOf(h.tree)
	switch {
	case err != nil:
	case rules.Broken != nil:
		h.Problems = []string{fmt.Sprintf("%v. Land a mended file with an operator's token", rules.Broken)}
	default:
		h.Profile = rules.Policy.EvidenceProfile
		h.Listing, err = s.config.List(verify.Job{Codebase: h.Codebase, Base: h.tree, Tree: h.tree, Policy: rules.Policy})
	}
	if err != nil {
		return Head{}, err
	}
	h.identity = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %#v %#v %q", s.config.Setting, h.Profile, h.Setup, h.Gates, h.Problems)))

	s.mu.Lock()
	defer s.mu.Unlock()
	h.Trying = s.trying[h.Codebase] > 0
	for key, r := range s.runs {
		h.Trying = h.Trying || key.codebase == h.Codebase && !r.ended
	}
	if last, ok := s.results[h.Codebase]; ok {
		h.Last = &last
	}
	return h, nil
}

// Trouble returns the last result if the gates failed or could not run, and that may still hold. Otherwise it is nil.
func (s *Service) Trouble(codebase string) *Result {
	isBad := func(r Result) bool { return r.Outcome == Failed || r.Outcome == CannotRun }
	s.mu.Lock()
	last := s.results[codebase]
	s.mu.Unlock()
	if !isBad(last) {
		return nil
	}
	if h, err := s.Head(codebase); err == nil && h.Last != nil && isBad(*h.Last) && !h.Trying && !h.Outdated() {
		return h.Last
	}
	return nil
}

// SetupByHand returns the lines for sh that install a version's dependencies in a checkout of one's own.
func (s *Service) SetupByHand(codebase, version string) ([]string, error) {
	found, err := s.config.Store.FindVersion(codebase, version)
	if err != nil {
		return nil, err
	}
	tree := s.config.Store.Tree(codebase, gitobj.HashFrom(found.Tree))
	rules, err := oversight.RulesOf(tree)
	if err != nil {
		return nil, err
	}
	return s.config.SetupByHand(verify.Job{Codebase: codebase, Tree: tree, Policy: rules.Policy})
}

// Outdated reports that the last result may no longer hold: the gates have
// changed, or it was no pass and a later head has passed them.
func (h Head) Outdated() bool {
	return h.Last != nil && (h.Last.Identity != h.identity || h.Last.Outcome != Passed && h.verified && h.Last.Tree != h.tree.Hash().String())
}

// worthTrying reports that a run could tell something that the last one did not.
func (h Head) worthTrying() bool {
	switch {
	case h.Last == nil || h.Last.Identity != h.identity:
		return true
	case h.Last.Outcome == Failed:
		return h.Last.Tree != h.tree.Hash().String()
	}
	// A restart is how a node is mended. After a pass, each landing has been through the gates itself.
	return h.Last.Outcome == CannotRun
}

// Begin tries a head's gates in the background, if there is something to learn, and logs the result.
func (s *Service) Begin(codebase *record.Codebase) {
	// A policy that cannot be read is for the try to report.
	if rules, _ := oversight.RulesOf(s.config.Store.Head(codebase)); rules.Policy.EvidenceProfile == policy.Structural {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return
	}
	s.trying[codebase.Name]++
	s.running.Go(func() {
		if err := s.try(codebase.Name); err != nil && s.life.Err() == nil {
			s.config.Logger.Warn("cannot try the gates on the head", "codebase", codebase.Name, "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trying[codebase.Name]--
	})
}

func (s *Service) try(codebase string) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-s.life.Done():
		return s.life.Err()
	}
	h, err := s.Head(codebase)
	if err != nil {
		return err
	}
	logger := s.config.Logger.With("codebase", codebase)
	if !h.worthTrying() {
		h.Last.log(logger.With("tried", h.Last.Time))
		return nil
	}
	if h.RunsCommands() {
		logger.Info("trying the gates on the head, in the background")
	}
	result, err := s.follow(s.life, h, nil)
	if result.Outcome == "" {
		return err
	}
	result.log(logger)
	return nil
}

// RunsCommands reports that some gate needs a sandbox.
func (h Head) RunsCommands() bool {
	return slices.ContainsFunc(h.Gates, func(gate verify.Listed) bool { return gate.Run != "" })
}
