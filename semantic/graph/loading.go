package graph

import (
	"path"
	"reflect"
	"slices"
	"strings"
)

// loading is where a file's imports lead in one tree. Both lists are sorted, and the index has a key for each item.
type loading struct {
	loadables []loadableID
	// probes stand for the questions about the tree that led there. The loadables
	// hold in any later tree that answers those questions the same way.
	probes []key
}

// importers returns the paths of the files that load a loadable, sorted.
func (g *Graph) importers(u loadable) (paths []string) {
	id := u.id()
	for f := range g.lookup(id.key()) {
		if _, loads := slices.BinarySearch(f.loading.loadables, id); loads {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// pathProbe stands for whether a file exists, or a folder has code. The many
// paths that one import may mean share a probe, which keeps a file's list short.
func pathProbe(p string) key {
	p = strings.TrimSuffix(p, path.Ext(p))
	return makeKey('P', "", strings.TrimSuffix(strings.TrimSuffix(p, "/index"), "/__init__"))
}

// manifestProbe stands for what the manifest at a path says, if there is one.
func manifestProbe(p string) key { return makeKey('M', "", p) }

// projectProbe stands for the manifests that give their project a name.
func projectProbe(f family, name string) key { return makeKey('N', string(f), name) }

// stemProbe stands for the Python files that a module of this name could be.
func stemProbe(stem string) key { return makeKey('S', "", stem) }

// tracer works out loadings. Its graph notes a probe for each question.
type tracer struct {
	*Graph
	located map[moduleQuery]tracedModule
}

type tracedModule struct {
	module
	probes []key
}

func (g *Graph) newTracer() tracer {
	noting := &Graph{files: g.files, manifests: g.manifests, index: g.index, named: g.named, probes: new([]key)}
	return tracer{noting, map[moduleQuery]tracedModule{}}
}

// note records that the answer at hand rests on the probe of a name.
func (g *Graph) note(probe func(string) key, name string) {
	if g.probes != nil {
		*g.probes = append(*g.probes, probe(name))
	}
}

func (t tracer) loadingOf(f *file) loading {
	*t.probes = (*t.probes)[:0]
	var loadables []loadableID
	for _, u := range t.loads(f) {
		loadables = append(loadables, u.id())
	}
	return loading{slices.Clone(sortedSet(loadables)), slices.Clone(sortedSet(*t.probes))}
}

// locate notes an import's probes for each file that has it.
func (t tracer) locate(from *file, spec string) module {
	query := moduleQuery{from.family, from.dir, spec}
	if known, ok := t.located[query]; ok {
		*t.probes = append(*t.probes, known.probes...)
		return known.module
	}
	first := len(*t.probes)
	m := t.moduleFor(from, spec)
	t.located[query] = tracedModule{m, slices.Clone(sortedSet(slices.Clone((*t.probes)[first:])))}
	return m
}

// reloaded returns the edits that bring the loadings of g up to date, once these edits have made it from before.
func (g *Graph) reloaded(before *Graph, edits []edit) []edit {
	var stale []string
	var probes []key
	for _, e := range edits {
		if e.after != nil && !e.keepsImports() {
			stale = append(stale, e.after.Path)
		}
		probes = append(probes, changedProbes(before, g, e)...)
	}
	for _, probe := range sortedSet(probes) {
		stale = append(stale, g.index.paths(probe)...)
	}
	var more []edit
	t := g.newTracer()
	for _, p := range sortedSet(stale) {
		f := g.file(p)
		if f == nil {
			continue
		}
		next := *f
		next.loading = t.loadingOf(f)
		if !slices.Equal(next.loading.loadables, f.loading.loadables) || !slices.Equal(next.loading.probes, f.loading.probes) {
			more = append(more, edit{f, &next})
		}
	}
	return more
}

// changedProbes returns the probes of the questions about an edit's path that two graphs answer differently.
func changedProbes(before, after *Graph, e edit) (probes []key) {
	p := e.path()
	was, now := before.manifestAt(p), after.manifestAt(p)
	if was != now && !reflect.DeepEqual(was.withoutVersions(), now.withoutVersions()) {
		probes = append(probes, manifestProbe(p))
		for _, m := range []*manifest{was, now} {
			if m != nil {
				probes = append(probes, projectProbe(m.family, m.name))
			}
		}
	}
	if e.before != nil && e.after != nil && e.before.family == e.after.family {
		return probes
	}
	probes = append(probes, pathProbe(p))
	dir := path.Dir(p)
	if e.involves(golang) && before.hasGoFiles(dir) != after.hasGoFiles(dir) {
		probes = append(probes, pathProbe(dir))
	}
	if e.involves(python) {
		probes = append(probes, stemProbe(moduleStem(p)))
		for at := range upwards(dir) {
			if before.hasPythonUnder(at) == after.hasPythonUnder(at) {
				break
			}
			probes = append(probes, pathProbe(at))
		}
	}
	return probes
}

// withoutVersions is all of a manifest that can decide where an import leads.
func (m *manifest) withoutVersions() *manifest {
	if m == nil {
		return nil
	}
	bare := *m
	bare.requires = slices.Clone(m.requires)
	for i := range bare.requires {
		bare.requires[i].version = ""
	}
	return &bare
}
