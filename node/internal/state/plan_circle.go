package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// moment is an item's start or its end. They differ because a part starts after its parent does, and ends before it.
type moment struct {
	id  string
	end bool
}

// circleSearch walks from a moment to all that must come before it.
type circleSearch struct {
	find   Items
	path   []moment
	onPath map[moment]bool // false once it is known to lead to no circle
}

// RefuseCircles fails, and names the circle, if any of the items could never start.
func (find Items) RefuseCircles(ids ...string) error {
	search := circleSearch{find: find, onPath: map[moment]bool{}}
	for _, id := range ids {
		if err := search.visit(moment{id: id, end: true}); err != nil {
			return err
		}
	}
	return nil
}

func (s *circleSearch) visit(at moment) error {
	if onPath, seen := s.onPath[at]; onPath {
		return s.refusal(s.path[slices.Index(s.path, at):])
	} else if seen {
		return nil
	}
	work, err := s.find(at.id)
	if err != nil {
		return err
	}
	s.path, s.onPath[at] = append(s.path, at), true
	for _, before := range momentsBefore(at, work) {
		if err := s.visit(before); err != nil {
			return err
		}
	}
	s.path, s.onPath[at] = s.path[:len(s.path)-1], false
	return nil
}

func momentsBefore(at moment, work *record.Work) (before []moment) {
	if Landed(work) || Cancelled(work) {
		return nil
	}
	ends := work.After
	if at.end {
		before, ends = append(before, moment{id: at.id}), work.Parts
	} else if work.Parent != "" {
		before = append(before, moment{id: work.Parent})
	}
	for _, id := range ends {
		before = append(before, moment{id: id, end: true})
	}
	return before
}

func (s *circleSearch) refusal(circle []moment) error {
	const mostNamed = 12
	circle = slices.CompactFunc(slices.Clone(circle), func(a, b moment) bool { return a.id == b.id })
	if last := len(circle) - 1; last > 0 && circle[0].id == circle[last].id {
		circle = circle[:last]
	}
	var names []string
	for _, at := range circle[:min(len(circle), mostNamed)] {
		work, err := s.find(at.id)
		if err != nil {
			return err
		}
		names = append(names, fmt.Sprintf("%.60q (%s)", work.Title, work.Id))
	}
	if more := len(circle) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return refuse(record.Refusal_REFUSAL_INVALID, "the items would wait for each other in a circle: %s. Drop one of these dependencies",
		strings.Join(append(names, names[0]), " waits for "))
}
