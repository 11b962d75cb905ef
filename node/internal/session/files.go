package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Read returns a file. The agent's next write of it is an edit of this content.
func (m *Manager) Read(id, path string) (file workspace.File, err error) {
	err = m.with(id, salvaging, func(s *session) error {
		file, err = s.work.Read(path, s.commitRead)
		return err
	})
	return file, err
}

// Written is the effect of one Write.
type Written struct {
	Path     string
	Symbols  []workspace.SymbolChange
	Warnings []Warning
}

// Warning says that a written symbol is also being changed, or was changed, by
// another agent. It never stops the write.
type Warning struct {
	Path, Symbol, Agent, Alias, Message string
}

// Write applies whole-file writes, all or none.
func (m *Manager) Write(id string, writes []workspace.Write) (results []Written, err error) {
	defer func() { m.publishCall(id, Activity{Kind: ActivityWrite, Err: err, Written: results}) }()
	err = m.with(id, writing, func(s *session) error {
		var events []feed.Event
		var stops []Warning
		err := s.edit(func(e *workspace.Edit) (err error) {
			if err := s.lookAhead(e, writes); err != nil {
				return err
			}
			for _, w := range writes {
				effect, err := s.write(e, w)
				if err != nil {
					return err
				}
				results = append(results, Written{Path: effect.Path, Symbols: effect.Symbols})
				events = append(events, s.fileEvent(effect))
			}
			if err := s.admitEdit(e, e.Paths()); err != nil {
				return err
			}
			stops, err = s.overseeWrite(e)
			return err
		})
		if err != nil {
			return err
		}
		for i := range results {
			m.Presence.Broadcast(events[i])
			if results[i].Warnings, err = s.warnings(results[i].Path); err != nil {
				return err
			}
			results[i].Warnings, stops = append(stops, results[i].Warnings...), nil
		}
		return nil
	})
	return results, err
}

func (s *session) write(e *workspace.Edit, w workspace.Write) (workspace.Effect, error) {
	if w.Symbol != nil {
		if err := s.m.screen("rationale", w.Symbol.Rationale); err != nil {
			return workspace.Effect{}, err
		}
	}
	return e.Write(w)
}

func (s *session) fileEvent(effect workspace.Effect) feed.Event {
	operation := feed.OperationOf(effect.Before, effect.After)
	event := s.event(feed.FileEventType(operation), effect.Path)
	event.Files = []feed.File{{Path: effect.Path, Operation: operation}}
	for _, c := range effect.Symbols[:min(len(effect.Symbols), maxAnnouncedSymbols)] {
		event.Symbols = append(event.Symbols, feed.Symbol{Path: effect.Path, Name: c.Name, Kind: string(c.Kind), Change: string(c.Change)})
	}
	return event
}

func (s *session) warnings(path string) ([]Warning, error) {
	const enough = 100
	conflicts, err := s.work.ConflictsIn(path)
	var warnings []Warning
	for _, c := range conflicts {
		warnings = append(warnings, Warning{path, c.Symbol, c.Agent, c.Alias, c.Describe()})
	}
	d := s.work.Draft(path)
	for _, other := range s.m.Presence.Touching(s.Codebase, path, s.Alias) {
		for _, symbol := range overlap(d.Touched(), other.Files[path]) {
			name := s.nameOf(other.Agent, other.Alias)
			warnings = append(warnings, Warning{path, symbol, name, other.Alias, fmt.Sprintf(
				"%s is also changing %s in %s (%.200s). Your write is kept; whoever merges second may get a conflict",
				name, symbol, path, other.Intent)})
		}
	}
	return warnings[:min(len(warnings), enough)], err
}

func overlap(ours, theirs []string) []string {
	return slices.DeleteFunc(slices.Clone(theirs), func(symbol string) bool { return !slices.Contains(ours, symbol) })
}

// Listed is one path of a listing.
type Listed struct {
	Path     string
	Modified bool
	// ByOthers says who else is changing it, or is empty.
	ByOthers string
}

// List returns the session's files whose path starts with prefix. With
// onlyModified it lists deleted files too.
func (m *Manager) List(id, prefix string, onlyModified bool) (files []Listed, err error) {
	prefix = strings.TrimPrefix(prefix, "./")
	err = m.with(id, salvaging, func(s *session) error {
		add := func(path string, _ gitobj.Entry) error {
			files = append(files, Listed{path, s.work.Draft(path).Modified(), s.byOthers(path)})
			return nil
		}
		if !onlyModified {
			_, view, err := s.work.Trees()
			if err != nil {
				return err
			}
			return view.Walk(prefix, add)
		}
		for _, path := range s.work.Modified() {
			if strings.HasPrefix(path, prefix) {
				_ = add(path, gitobj.Entry{})
			}
		}
		return nil
	})
	return files, err
}

func (s *session) byOthers(path string) string {
	const shown = 5
	var notes []string
	others := s.m.Presence.Touching(s.Codebase, path, s.Alias)
	for _, other := range others[:min(len(others), shown)] {
		symbols := slices.DeleteFunc(slices.Clone(other.Files[path]), func(name string) bool { return name == merge.EntireFile })
		list := strings.Join(symbols[:min(len(symbols), shown)], ", ")
		notes = append(notes, strings.TrimSpace(list+" modified by "+s.nameOf(other.Agent, other.Alias)))
	}
	return strings.Join(notes, "; ")
}

// Status describes a session's overlay.
type Status struct {
	BaseVersion   uint64
	BaseCommit    gitobj.Hash
	Files         []string
	Symbols       []string
	OverlayBytes  uint64
	OtherSessions int
}

// Status describes a session.
func (m *Manager) Status(id string) (status Status, err error) {
	err = m.with(id, polling, func(s *session) error {
		version, err := m.Store.Version(s.Codebase, s.work.Base)
		status = Status{BaseVersion: s.work.Base, BaseCommit: gitobj.HashFrom(version.GetCommit()), Files: slices.Clone(s.work.Modified())}
		for _, path := range status.Files {
			d := s.work.Draft(path)
			for _, symbol := range d.Symbols {
				status.Symbols = append(status.Symbols, symbol.Name)
			}
			if d.Edited != nil {
				status.OverlayBytes += uint64(s.work.Size(d.Edited.Hash))
			}
		}
		if status.OtherSessions = m.Presence.Count(s.Codebase); s.sight == atWork {
			status.OtherSessions--
		}
		return err
	})
	return status, err
}
