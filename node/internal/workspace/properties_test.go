package workspace_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

var stories = flag.Uint64("stories", 6, "how many seeded stories each property is tested on")

// The codebase is a few files of a few functions. Each edit gives one function
// a number that was never used before, so the test can tell where any edit went.
var paths = []string{"a.go", "pkg/b.go"}

const functions = 3

type (
	numbers [functions]int
	place   struct {
		path     string
		function int
	}
)

func (p place) name() string { return fmt.Sprintf("F%d", p.function) }

func (p place) text(number int) string {
	return fmt.Sprintf("func %s() int { return %d }", p.name(), number)
}

func (n numbers) text() string {
	text := "package p\n"
	for i, number := range n {
		text += "\n" + place{function: i}.text(number) + "\n"
	}
	return text
}

func numbersIn(tree gitobj.Tree, path string) (n numbers) {
	const layout = "package p\n\nfunc F0() int { return %d }\n\nfunc F1() int { return %d }\n\nfunc F2() int { return %d }\n"
	must(fmt.Sscanf(string(must(tree.Read(path))), layout, &n[0], &n[1], &n[2]))
	return n
}

// story is an agent at work while others land changes.
type story struct {
	*rig
	t      *testing.T
	random *rand.Rand
	log    []string
	last   int // the latest number given out
	// retry repeats each accepted call.
	retry bool

	// memory is each file as the agent last read or wrote it.
	memory map[string]numbers
	// known holds the numbers that the agent has written, read or chosen to overwrite.
	known map[int]bool
	// pending holds its accepted edits that it has neither landed nor given up.
	pending map[place]int
	// landing is its submission that has landed, and that the workspace has not taken in.
	landing *workspace.Landing
}

// tell runs seeded stories, and calls after at the end of each step.
func tell(t *testing.T, retry bool, after func(*story)) {
	for seed := range *stories {
		s := &story{t: t, random: rand.New(rand.NewPCG(seed, 0)), retry: retry, log: []string{fmt.Sprint("seed ", seed)}}
		s.memory, s.known, s.pending = map[string]numbers{}, map[int]bool{0: true}, map[place]int{}
		s.rig = newRig(map[string]string{paths[0]: numbers{}.text(), paths[1]: numbers{}.text()})
		steps := []func(place){s.rewrite, s.rewrite, s.modify, s.replace, s.read, s.quote, s.otherLands, s.otherLands, s.follow, s.resolve, s.submit, s.crash}
		for range 40 {
			at := place{paths[s.random.IntN(len(paths))], s.random.IntN(functions)}
			steps[s.random.IntN(len(steps))](at)
			after(s)
		}
	}
}

func (s *story) fail(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("%s\n%s\n%s", fmt.Sprintf(format, args...), strings.Join(s.log, "\n"), s.outward())
}

// call reports whether the workspace accepted a call. A refusal must change nothing.
func (s *story) call(what string, do func() error) bool {
	before := s.outward()
	err := do()
	s.log = append(s.log, fmt.Sprintf("%s: %v", what, err))
	switch {
	case err != nil && fault.KindOf(err) == fault.Internal:
		s.fail("the call broke")
	case err != nil && s.outward() != before:
		s.fail("a refused call changed the workspace from\n%s", before)
	case err == nil && s.retry:
		once := s.outward()
		err := do()
		if err != nil && fault.KindOf(err) == fault.Internal || s.outward() != once {
			s.fail("the retry gave %v, and changed the workspace from\n%s", err, once)
		}
	}
	return err == nil
}

// change has the agent give a function a new number. whole means that the write stands for the whole file.
func (s *story) change(how string, at place, whole bool, write func(number int, file numbers) workspace.Write) {
	s.last++
	file := s.memory[at.path]
	file[at.function] = s.last
	w := write(s.last, file)
	w.Path = at.path
	if !s.call(fmt.Sprint(how, at, s.last), func() error { return s.write(w) }) {
		return
	}
	s.memory[at.path] = file
	s.known[s.last] = true
	s.pending[at] = s.last
	// An agent that has read the other side of a conflict, and writes that back, gives up its own.
	maps.DeleteFunc(s.pending, func(p place, number int) bool { return whole && p.path == at.path && file[p.function] != number })
}

func (s *story) rewrite(at place) {
	s.change("rewrite", at, true, func(_ int, file numbers) workspace.Write { return workspace.Write{Content: []byte(file.text())} })
}

func (s *story) modify(at place) {
	s.change("modify", at, false, func(number int, _ numbers) workspace.Write {
		return workspace.Write{Symbol: &workspace.Change{Symbol: at.name(), Source: at.text(number)}}
	})
}

func (s *story) replace(at place) {
	old, open := at.text(s.memory[at.path][at.function]), s.Draft(at.path).Conflict
	s.change("replace", at, open != nil && open.Read, func(number int, _ numbers) workspace.Write {
		return workspace.Write{Replace: &workspace.Replacement{Old: []byte(old), New: []byte(at.text(number))}}
	})
}

func (s *story) read(at place) {
	s.call("read "+at.path, func() error {
		_, err := s.Read(at.path, s.commit)
		return err
	})
	_, view := s.trees()
	s.memory[at.path] = numbersIn(view, at.path)
	for _, number := range s.memory[at.path] {
		s.known[number] = true
	}
}

func (s *story) quote(at place) {
	s.call(fmt.Sprint("quote", at), func() error { return s.Quote(at.path, at.name()) })
	_, view := s.trees()
	s.known[numbersIn(view, at.path)[at.function]] = true
}

func (s *story) otherLands(at place) {
	s.last++
	file := numbersIn(s.head().Tree, at.path)
	file[at.function] = s.last
	s.land(at.path, file.text())
	s.log = append(s.log, fmt.Sprint("another lands", at, s.last))
}

// follow moves to the head as a session does: by way of its own landing, if there is one.
func (s *story) follow(place) {
	if s.landing == nil || s.HasConflicts() {
		s.call("sync", s.sync)
		return
	}
	landing := *s.landing
	s.landing = nil
	s.log = append(s.log, "take the landing in")
	if err := s.edit(func(e *workspace.Edit) error { return e.TakeLanding(s.head(), landing) }); err != nil {
		s.fail("%v", err)
	}
	maps.DeleteFunc(s.pending, func(p place, number int) bool { return numbersIn(landing.Tree, p.path)[p.function] == number })
}

func (s *story) resolve(at place) {
	chosen, err := s.Choose(at.path + "::" + at.name())
	if err != nil {
		return
	}
	side := []rebase.Side{rebase.Ours, rebase.Theirs}[s.random.IntN(2)]
	s.call(fmt.Sprint("resolve", at, side), func() error {
		if _, err := s.Choose(chosen[0].ID()); err != nil {
			return err
		}
		return s.edit(func(e *workspace.Edit) error { return e.Resolve(chosen[0], rebase.Choice{Side: side}) })
	})
	base, _ := s.trees()
	if side == rebase.Ours {
		s.known[numbersIn(base, at.path)[at.function]] = true
	} else {
		delete(s.pending, at)
	}
}

// submit lands the workspace's edits, if they merge. The agent may go on before it hears of that.
func (s *story) submit(place) {
	if s.landing != nil || s.HasConflicts() {
		return
	}
	base, view := s.trees()
	result := must(rebase.Trees(base, view, s.head().Tree, rebase.Rules{}))
	if len(result.Conflicted) > 0 {
		return
	}
	submitted := s.detach(view)
	s.versions = append(s.versions, s.detach(result.Tree))
	s.landing = &workspace.Landing{Version: s.head().Version, Base: s.Base, Tree: submitted}
	s.log = append(s.log, "the submission lands")
}

func (s *story) crash(place) {
	before := s.outward()
	s.restart()
	s.log = append(s.log, "restart")
	if s.outward() != before {
		s.fail("a restart changed the workspace from\n%s", before)
	}
}

func TestNoAcceptedEditIsLost(t *testing.T) {
	t.Parallel()
	inConflict := 0
	tell(t, false, func(s *story) {
		base, view := s.trees()
		for _, path := range paths {
			landed, shown := numbersIn(base, path), numbersIn(view, path)
			for i := range functions {
				at := place{path, i}
				ours, isPending := s.pending[at]
				held := slices.ContainsFunc(must(s.ConflictsIn(path)), func(c workspace.Conflict) bool {
					return strings.Contains(string(c.Ours.Body), at.text(ours))
				})
				switch {
				case isPending && held:
					inConflict++
				case isPending && shown[i] != ours:
					s.fail("our edit %d of %v is neither in the file nor in a conflict", ours, at)
				}
				if shown[i] != landed[i] && !s.known[landed[i]] {
					s.fail("their edit %d of %v is overwritten, and the agent never saw it", landed[i], at)
				}
			}
		}
	})
	if inConflict == 0 {
		t.Error("no story reached a conflict")
	}
}

func TestARetryChangesNothing(t *testing.T) {
	t.Parallel()
	tell(t, true, func(s *story) {
		// Nor may it leak content, or count some twice.
		named, bytes := map[gitobj.Hash]bool{}, 0
		for path := range s.Drafted() {
			d := s.Draft(path)
			entries := []*gitobj.Entry{d.Seen, d.Edited}
			if c := d.Conflict; c != nil {
				entries = append(entries, &c.Base, &c.Ours, &c.Theirs)
			}
			for _, e := range entries {
				if e != nil {
					named[e.Hash] = true
				}
			}
		}
		for hash, content := range s.blobs {
			bytes += len(content)
			if !named[hash] {
				s.fail("no draft names the stored content %q", content)
			}
		}
		if bytes != s.Bytes() {
			s.fail("%d bytes are stored, and %d counted", bytes, s.Bytes())
		}
	})
}
