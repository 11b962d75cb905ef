package plan

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/plan/checklist"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// maxTasks keeps an import inside one transaction.
const maxTasks = 2000

// Import asks for a checklist's open tasks to be added.
type Import struct {
	Checklist []byte
	// InOrder has each task wait for the one before it.
	InOrder, DryRun bool
}

// Imported tells what became of the tasks.
type Imported struct {
	Created          []*record.Work
	Existing, Ticked int
	// Items finds the created items too, even after a dry run.
	Items state.Items
}

// Import adds a checklist's open tasks, all or none.
func (s *Service) Import(ctx context.Context, codebase string, by oversight.Actor, req Import) (Imported, error) {
	maker, err := s.token(by)
	if err != nil {
		return Imported{}, err
	}
	if maker.Attempt != 0 {
		return Imported{}, fault.New(fault.Denied, "an attempt's token adds only parts of its own item, one at a time")
	}
	tasks, err := checklist.Read(req.Checklist)
	switch {
	case err != nil:
		return Imported{}, fault.New(fault.Invalid, "%v", err)
	case len(tasks) == 0:
		return Imported{}, fault.New(fault.Invalid, `the file has no tasks: write each as "- [ ] TITLE"`)
	case len(tasks) > maxTasks:
		return Imported{}, fault.New(fault.Limit, "the checklist has %d tasks, and the limit is %d: split it", len(tasks), maxTasks)
	}
	im := &importer{store: s.Store, codebase: codebase, maker: maker, entries: map[*checklist.Task]*entry{}, titled: map[string][]*entry{}, drafts: map[string]*record.Work{}}
	if err := im.draft(tasks, req.InOrder); err != nil || req.DryRun || len(im.Created) == 0 {
		return im.Imported, err
	}
	if err := s.do(ctx, codebase, im.command()); err != nil {
		return Imported{}, err
	}
	im.Items = s.Store.Items(codebase)
	for i, work := range im.Created {
		if im.Created[i], err = im.Items(work.Id); err != nil {
			return Imported{}, err
		}
	}
	return im.Imported, nil
}

// importer turns tasks into items.
type importer struct {
	Imported
	store    *state.Store
	codebase string
	maker    *record.Token
	entries  map[*checklist.Task]*entry
	titled   map[string][]*entry
	drafts   map[string]*record.Work // by id
}

// entry is a task with its item. One that is done has none, unless an earlier import made it.
type entry struct {
	*checklist.Task
	source []byte
	work   *record.Work
	done   bool
}

// spelling is what must stay the same for a task to be the same.
func spelling(title string) string {
	return strings.ToLower(norm.NFC.String(strings.Join(strings.Fields(title), " ")))
}

func (im *importer) draft(tasks []*checklist.Task, inOrder bool) error {
	im.Items = func(id string) (*record.Work, error) {
		if work := im.drafts[id]; work != nil {
			return work, nil
		}
		return im.store.Work(im.codebase, id)
	}
	im.enter(tasks)
	for _, task := range tasks {
		if err := im.draftItem(im.entries[task]); err != nil {
			return atLine(task, err)
		}
	}
	var ids []string
	last := map[*checklist.Task]*entry{} // by parent
	for _, task := range tasks {
		e := im.entries[task]
		if im.drafts[e.work.GetId()] != nil {
			if before := last[task.Parent]; inOrder && before != nil {
				e.work.After = append(e.work.After, before.work.Id)
			}
			if err := im.link(e); err != nil {
				return atLine(task, err)
			}
			ids = append(ids, e.work.Id)
		}
		if !e.done {
			last[task.Parent] = e
		}
	}
	if size := proto.Size(im.command()); size > consensus.MaxEntrySize-1<<10 {
		return fault.New(fault.Limit, "the new items take %d KiB, and one import holds %d: split the checklist", size>>10, consensus.MaxEntrySize>>10-1)
	}
	return im.Items.RefuseCircles(ids...)
}

func atLine(task *checklist.Task, err error) error { return fmt.Errorf("line %d: %w", task.Line, err) }

// enter names each task by its heading or its parent, and its title. A task is done if it or its parent is ticked, or all its parts are.
func (im *importer) enter(tasks []*checklist.Task) {
	repeats := map[string]int{}
	for _, task := range tasks {
		e, place := &entry{Task: task, done: task.Ticked}, spelling(task.Section)
		if parent := im.entries[task.Parent]; parent != nil {
			place, e.done = string(parent.source), e.done || parent.done
		}
		title := spelling(task.Title)
		repeats[place+"\x00"+title]++
		e.source = oversight.Source("task", place, title, strconv.Itoa(repeats[place+"\x00"+title]))
		im.entries[task], im.titled[title] = e, append(im.titled[title], e)
	}
	hasOpenPart := map[*checklist.Task]bool{}
	for _, task := range slices.Backward(tasks) {
		e := im.entries[task]
		e.done = e.done || task.HasParts && !hasOpenPart[task]
		hasOpenPart[task.Parent] = hasOpenPart[task.Parent] || !e.done
	}
}

func (im *importer) draftItem(e *entry) (err error) {
	if e.work, err = im.store.WorkFrom(im.codebase, e.source); err != nil {
		return err
	}
	switch {
	case e.done:
		im.Ticked++
		return nil
	case e.work != nil:
		im.Existing++
		return nil
	}
	var parent *record.Work
	if e.Parent != nil {
		parent = im.entries[e.Parent].work
	}
	// An item that is over takes no more parts, so a task that was added under it since stands alone.
	if parent != nil && (state.Landed(parent) || state.Cancelled(parent)) {
		parent = &record.Work{Paths: parent.Paths, Bounds: parent.Bounds, Needs: parent.Needs, Priority: parent.Priority}
	}
	spec := oversight.WorkSpec{Title: e.Title, Body: e.Body, Paths: e.Paths, Priority: e.Priority, Needs: e.Needs, Source: e.source}
	if e.Section != "" && e.Parent == nil {
		spec.Body = strings.TrimSpace(spec.Body + "\n\nListed under: " + e.Section)
	}
	if e.work, err = oversight.DraftWork(im.maker, spec, parent); err != nil {
		return err
	}
	e.work.Split = e.HasParts
	if drafted := im.drafts[e.work.Parent]; drafted != nil {
		drafted.Parts, drafted.OpenParts = append(drafted.Parts, e.work.Id), drafted.OpenParts+1
	}
	im.drafts[e.work.Id], im.Created = e.work, append(im.Created, e.work)
	return nil
}

var itemID = regexp.MustCompile(`^w-[0-9a-f]{12}$`)

// link turns a task's "after" lines into ids. Each names one task, or else several with commas between.
func (im *importer) link(e *entry) error {
	for _, line := range e.After {
		names := []string{line}
		if im.named(line) == nil {
			names = strings.Split(line, ",")
		}
		for _, name := range names {
			id, err := im.idOf(name, e)
			if err != nil {
				return err
			}
			if id != "" && id != e.work.Parent && !slices.Contains(e.work.After, id) {
				e.work.After = append(e.work.After, id)
			}
		}
	}
	return nil
}

func (im *importer) named(name string) []*entry {
	if found := im.titled[spelling(name)]; found != nil {
		return found
	}
	return im.titled[spelling(strings.Trim(name, " \t\"'`“”"))]
}

// idOf is "" for a task that is done. Of several with one title, it takes the one beside the task that asks.
func (im *importer) idOf(name string, from *entry) (string, error) {
	name = strings.TrimSpace(name)
	found := im.named(name)
	if id := strings.Trim(name, "`"); found == nil && itemID.MatchString(id) {
		_, err := im.store.Work(im.codebase, id)
		return id, err
	}
	if len(found) == 0 {
		return "", fault.New(fault.Invalid, "it comes after %.80q, and no task has that title: copy the title, or give an item's id", name)
	}
	if len(found) > 1 {
		beside := slices.DeleteFunc(slices.Clone(found), func(e *entry) bool { return e == from || e.Parent != from.Parent || e.Section != from.Section })
		if len(beside) != 1 {
			return "", fault.New(fault.Invalid, "it comes after %.80q, and lines %d and %d both have that title: reword one", name, found[0].Line, found[1].Line)
		}
		found = beside
	}
	if found[0].done {
		return "", nil
	}
	return found[0].work.Id, nil
}

// command leaves each parent's list of parts for Apply to make.
func (im *importer) command() *record.Command {
	add := &record.AddWork{}
	for _, work := range im.Created {
		work = proto.CloneOf(work)
		work.Parts, work.OpenParts = nil, 0
		add.Items = append(add.Items, work)
	}
	return &record.Command{Action: &record.Command_AddWork{AddWork: add}}
}
