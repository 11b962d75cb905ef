package plan

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

// reachPatience is how long a claim waits for the graph. Past it, items go by their paths alone.
const reachPatience = 40 * time.Millisecond

// reach is a guess at the files that an item will change, and at those that use its symbols.
type reach struct{ files, near map[string]bool }

// lazyReach is worked out once, off the claim's path.
type lazyReach struct {
	begun atomic.Pointer[chan struct{}]
	known atomic.Pointer[reach]
}

// overlap says how closely two pieces of work may meet.
type overlap int

const (
	apart overlap = iota
	neighbours
	sameFile
)

// rank returns the way to order an offer's candidates, the least overlap first. That runs under the board's lock,
// so that two claims at one moment each see the other's choice.
func (s *Service) rank(ctx context.Context, codebase string, o offer) func(taken []*item) []*item {
	if len(o.candidates) > 1 {
		s.awaitReach(ctx, codebase, slices.Concat(o.underWay, o.candidates))
	}
	return func(taken []*item) []*item {
		var levels [sameFile + 1][]*item
		for _, it := range o.candidates {
			if slices.ContainsFunc(taken, func(other *item) bool { return other.Id == it.Id }) {
				continue
			}
			level := s.overlapOf(codebase, it, taken)
			if levels[level] = append(levels[level], it); level == apart {
				break
			}
		}
		return slices.Concat(levels[:]...)
	}
}

func (s *Service) overlapOf(codebase string, it *item, taken []*item) (most overlap) {
	ours := it.reach.get()
	for file := range ours.files {
		if s.BeingEdited(codebase, file) {
			return sameFile
		}
	}
	for _, other := range taken {
		theirs := other.reach.get()
		switch {
		case len(it.Paths) > 0 && len(other.Paths) > 0 && policy.MayOverlap(it.Paths, other.Paths),
			meets(ours.files, theirs.files, other.Paths), meets(theirs.files, nil, it.Paths):
			return sameFile
		case meets(ours.near, theirs.files, other.Paths), meets(theirs.near, ours.files, it.Paths):
			most = neighbours
		}
	}
	return most
}

// meets reports that any of the files is among the others, or matches a pattern.
func meets(files, others map[string]bool, patterns []string) bool {
	for file := range files {
		if others[file] || policy.Matches(patterns, file) {
			return true
		}
	}
	return false
}

func (l *lazyReach) get() reach {
	if known := l.known.Load(); known != nil {
		return *known
	}
	return reach{}
}

// awaitReach has the items' reach worked out, and waits a short while for it.
func (s *Service) awaitReach(ctx context.Context, codebase string, items []*item) {
	done := make(chan struct{})
	var ours []*item
	for _, it := range items {
		if it.reach.begun.CompareAndSwap(nil, &done) {
			ours = append(ours, it)
		}
	}
	if len(ours) > 0 {
		go func() {
			defer close(done)
			if err := s.findReach(codebase, ours); err != nil {
				s.Logger.Debug("work items are ordered without the graph", "codebase", codebase, "error", err)
			}
		}()
	}
	ctx, cancel := context.WithTimeout(ctx, reachPatience)
	defer cancel()
	for _, it := range items {
		select {
		case <-*it.reach.begun.Load():
		case <-ctx.Done():
		}
	}
}

func (s *Service) findReach(codebase string, items []*item) error {
	stored, err := s.Store.Codebase(codebase)
	if err != nil {
		return err
	}
	head := s.Store.Head(stored)
	g, names, err := s.Indexes.SearchFrom(codebase, head, head)
	if err != nil {
		return err
	}
	for _, it := range items {
		it.reach.known.Store(reachOf(it.Work, g, names))
	}
	return nil
}

// codeWord finds what looks like a name or a path in prose: text in backticks, or a word with an inner capital, dot, slash or underscore.
var codeWord = regexp.MustCompile("`([^`\\s(]+)[^`\\n]*`|(\\w+(?:(?:[./]|::)\\w+)+|\\w+_\\w+|\\w*[a-z][A-Z]\\w*)")

// reachOf goes by an item's targets, then by the code that its text names, and else by a search for its title.
func reachOf(work *record.Work, g *graph.Graph, names *search.Index) *reach {
	const mostNames, mostPerName, mostUsers = 16, 3, 20
	r := &reach{files: map[string]bool{}, near: map[string]bool{}}
	named := slices.Concat(work.Symbols, work.Paths)
	for _, match := range codeWord.FindAllStringSubmatch(work.Title+"\n"+work.Body, mostNames) {
		named = append(named, match[1]+match[2])
	}
	var symbols []graph.Symbol
	for _, name := range named[:min(len(named), mostNames)] {
		if _, isFile := g.File(name); isFile {
			r.files[name] = true
		}
		if !strings.ContainsAny(name, "*?[{") {
			symbols = append(symbols, names.Lookup(g, name, mostPerName)...)
		}
	}
	if len(symbols)+len(r.files)+len(work.Paths) == 0 {
		symbols = names.Search(g, search.Query{Text: work.Title, Limit: mostPerName})
	}
	for _, symbol := range symbols {
		// What lies outside its paths is named as context, and will not change.
		if len(work.Symbols) == 0 && !policy.Within(work.Paths, symbol.Path) {
			r.near[symbol.Path] = true
			continue
		}
		r.files[symbol.Path] = true
		for _, edge := range g.Incoming(symbol, mostUsers) {
			r.near[edge.From.Path] = true
		}
	}
	return r
}
