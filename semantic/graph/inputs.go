package graph

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Inputs follows imports the other way from Dependents, in Go and Python. It remembers
// what it has looked up, so one serves many questions. It is not safe for concurrent use.
type Inputs struct {
	tracer  tracer
	loaded  map[string][]loadable
	members map[loadable][]string
}

// Inputs returns a new Inputs for the graph.
func (g *Graph) Inputs() *Inputs {
	return &Inputs{tracer: g.newTracer(), loaded: map[string][]loadable{}, members: map[loadable][]string{}}
}

// Of returns, sorted, the paths themselves and every file that they can load, directly or not.
// It errs towards more. certain is false if they may load any file.
func (in *Inputs) Of(paths []string) (files []string, certain bool) {
	reached, visited := map[string]bool{}, map[loadable]bool{}
	for queue := slices.Clone(paths); len(queue) > 0; queue = queue[1:] {
		if reached[queue[0]] {
			continue
		}
		reached[queue[0]] = true
		loads, known := in.loadsOf(queue[0])
		if !known {
			return nil, false
		}
		for _, u := range loads {
			if !visited[u] {
				visited[u] = true
				queue = append(queue, in.membersOf(u)...)
			}
		}
	}
	return slices.Sorted(maps.Keys(reached)), true
}

func (in *Inputs) loadsOf(p string) (loads []loadable, known bool) {
	f := in.tracer.file(p)
	if f == nil || !f.importsKnown() || f.family != golang && f.family != python {
		return nil, false
	}
	loads, ok := in.loaded[p]
	if !ok {
		loads = in.tracer.loads(f)
		in.loaded[p] = loads
	}
	return loads, !slices.ContainsFunc(loads, func(u loadable) bool { return u.kind == familyLoadable || u.kind == folderLoadable })
}

// membersOf is the inverse of partOf, for source files.
func (in *Inputs) membersOf(u loadable) []string {
	members, ok := in.members[u]
	if ok {
		return members
	}
	add := func(dir string, keep func(*file) bool) {
		for f := range in.tracer.under(dir) {
			if keep(f) {
				members = append(members, f.Path)
			}
		}
	}
	switch u.kind {
	case fileLoadable:
		if in.tracer.file(u.name) != nil {
			members = []string{u.name}
		}
	case packageLoadable:
		dir := strings.TrimPrefix(u.name, goScope(""))
		add(dir, func(f *file) bool { return path.Dir(f.Path) == dir && path.Ext(f.Path) == ".go" && !f.isGoTest() })
	case embeddedLoadable:
		add(u.name, func(f *file) bool { return path.Ext(f.Path) == ".go" && !IsFixture(f.Path) })
	case stemLoadable:
		add("", func(f *file) bool { return familyOfPath(f.Path) == python && stem(python, moduleStem(f.Path)) == u })
	}
	in.members[u] = members
	return members
}
