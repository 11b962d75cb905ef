package rebase

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// maxLayoutClashes is more than anybody reads before mending the first.
const maxLayoutClashes = 20

// LayoutClashes finds the conflicts that lie in the names of files: one that is new in a folder which the other side
// renamed, and two that take one number of a series. changes lead from head to merged, and both sides began at base.
func LayoutClashes(base, head, merged gitobj.Tree, changes []gitobj.Change) ([]graph.Clash, error) {
	l := layout{base: base, head: head, merged: merged, strays: map[string]bool{}}
	folders := map[string]bool{}
	for _, c := range changes {
		for name := c.Path; c.Before.Exists() != c.After.Exists() && name != "."; name = path.Dir(name) {
			folders[path.Dir(name)] = true
		}
	}
	// A folder comes after those in it, whose clashes say more.
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		if folder == "." {
			folder = ""
		}
		if err := errors.Join(l.checkSeries(folder), l.checkRenamed(folder)); err != nil || len(l.clashes) >= maxLayoutClashes {
			return l.clashes, err
		}
	}
	return l.clashes, nil
}

type layout struct {
	base, head, merged gitobj.Tree
	clashes            []graph.Clash
	strays             map[string]bool
	added              []string // the files of merged that base lacks, once they are needed
}

// numbered matches the name of a step in a series: 0003_add_tax.sql, adr-007-queues.md, or Flyway's V1_2__tax.sql.
var numbered = regexp.MustCompile(`\A(?:([VU])(\d+(?:[._]\d+)*)__|([A-Za-z]+-)?(\d+)[_-])([^\d.][^.]*)`)

// step is a name in a series. Files that differ only after the title, such as .up.sql and .down.sql, are one step.
type step struct {
	number, title string
	// marked says that the name alone shows a series. Otherwise the number before must be in use: 500-page.html is no step.
	marked bool
	before string
}

func stepOf(name string) (step, bool) {
	match := numbered.FindStringSubmatch(name)
	if match == nil {
		return step{}, false
	}
	digits := match[2] + match[4]
	// Many notes are written on one day.
	if isDate := len(digits) == len("20060102") && strings.HasPrefix(digits, "20"); isDate && path.Ext(name) != ".sql" {
		return step{}, false
	}
	number := match[1] + match[3] + strings.TrimLeft(strings.ReplaceAll(digits, "_", "."), "0")
	s := step{number: number, title: match[5], marked: match[1] != "" || len(digits) > 1 && digits[0] == '0' || len(digits) >= len("20060102")}
	if n, err := strconv.Atoi(digits); err == nil && (n < 1900 || n > 2100) { // years follow each other too
		s.before = match[3] + strings.TrimLeft(strconv.Itoa(n-1), "0")
	}
	return s, true
}

// checkSeries finds a number that each side gave to a step of its own, in a folder where no two had shared one.
func (l *layout) checkSeries(folder string) error {
	now, err := l.merged.List(folder)
	if err != nil {
		return err
	}
	names := map[string][]string{}
	for _, e := range now {
		if s, ok := stepOf(e.Name); ok {
			names[s.number] = append(names[s.number], e.Name)
		}
	}
	var found []graph.Clash
	for _, number := range slices.Sorted(maps.Keys(names)) {
		if len(names[number]) < 2 {
			continue
		}
		// The first name of each title, by who has it.
		var old, ours, theirs []string
		titles := map[string]bool{}
		for _, name := range names[number] {
			s, _ := stepOf(name)
			file := path.Join(folder, name)
			inBase, baseErr := l.base.Entry(file)
			inHead, headErr := l.head.Entry(file)
			switch err := errors.Join(baseErr, headErr); {
			case err != nil:
				return err
			case titles[s.title] || !s.marked && (s.before == "" || names[s.before] == nil):
			case inBase.Exists():
				old = append(old, file)
			case inHead.Exists():
				theirs = append(theirs, file)
			default:
				ours = append(ours, file)
			}
			titles[s.title] = true
		}
		if len(old) > 1 {
			return nil
		}
		if len(ours) > 0 && len(theirs) > 0 {
			reason := fmt.Sprintf("%s and %s take one number of a series: give yours the next", ours[0], theirs[0])
			found = append(found, graph.Clash{Path: l.firstFile(ours[0]), OtherPath: l.firstFile(theirs[0]), Reason: reason})
		}
	}
	l.clashes = append(l.clashes, found...)
	return nil
}

var errEnough = errors.New("enough files were seen")

// firstFile is a file, or the first one in a folder.
func (l *layout) firstFile(name string) string {
	// If the walk fails, the folder's name still tells the place.
	_ = l.merged.Walk(name+"/", func(file string, _ gitobj.Entry) error {
		name = file
		return errEnough
	})
	return name
}

// checkRenamed finds the files that one side added to a folder whose files the other took away, most of them to one new folder.
func (l *layout) checkRenamed(folder string) error {
	if now, err := l.merged.Entry(folder); err != nil || folder == "" || now.Mode != gitobj.ModeDir {
		return err
	}
	former := map[string]bool{}
	err := l.base.Walk(folder+"/", func(file string, _ gitobj.Entry) error {
		former[strings.TrimPrefix(file, folder+"/")] = true
		kept, err := l.merged.File(file)
		if err == nil && kept.Exists() {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) || err == nil && len(former) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	target, witness, err := l.newName(folder, former)
	if err != nil || witness == "" {
		return err
	}
	inHead, err := l.head.File(witness)
	if err != nil {
		return err
	}
	theyRenamed := inHead.Exists()
	return l.merged.Walk(folder+"/", func(stray string, _ gitobj.Entry) error {
		theirs, err := l.head.File(stray)
		if err != nil || theirs.Exists() == theyRenamed || l.strays[stray] || len(l.clashes) >= maxLayoutClashes {
			return err
		}
		l.strays[stray] = true
		c := graph.Clash{Path: stray, OtherPath: witness}
		c.Reason = fmt.Sprintf("you added it, and they renamed %s/ to %s/: move it there", folder, target)
		if !theyRenamed {
			c.OtherPath, c.Reason = stray, fmt.Sprintf("they added it, and you renamed %s/ to %s/: move it there", folder, target)
		}
		l.clashes = append(l.clashes, c)
		return nil
	})
}

// newName finds the folder that has more than half of another's former files, and one of those. It gives "" if none has.
func (l *layout) newName(folder string, former map[string]bool) (target, witness string, err error) {
	if l.added == nil {
		changes, err := l.base.Diff(l.merged)
		if err != nil {
			return "", "", err
		}
		l.added = gitobj.Paths(slices.DeleteFunc(changes, func(c gitobj.Change) bool { return c.Before.Exists() }))
	}
	counts := map[string]int{}
	for _, file := range l.added {
		for at := range len(file) {
			if file[at] != '/' || !former[file[at+1:]] || strings.HasPrefix(file, folder+"/") {
				continue
			}
			if counts[file[:at]]++; 2*counts[file[:at]] > len(former) {
				return file[:at], file, nil
			}
		}
	}
	return "", "", nil
}
