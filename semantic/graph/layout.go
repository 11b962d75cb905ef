package graph

import (
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// layout caches what follows from a tree's paths, packages, imports and
// manifests alone. Most changes touch none of them, so that a graph shares its
// layout with the one it was made from. It holds paths, never files.
type layout struct {
	modules sync.Map // moduleQuery to module

	projectsOnce sync.Once
	projects     map[projectName][]*manifest

	importersOnce sync.Once
	importers     importers
}

type moduleQuery struct {
	family     family
	from, spec string
}

type projectName struct {
	family family
	name   string
}

// module is what an import means.
type module struct {
	state state // inModule, external or missing
	// path is a file, or Go's folder, or Java's package name. A Python package
	// is its __init__.py, whether or not that exists.
	path      string
	project   string // the folder of the workspace package that it was reached through
	uncertain bool
}

func moduleAt(f *file) module {
	if f == nil {
		return module{state: missing}
	}
	return module{state: inModule, path: f.Path}
}

func (g *Graph) locate(from *file, spec string) module {
	query := moduleQuery{from.family, from.dir, spec}
	if from.family == rust {
		query.from = from.Path
	}
	if m, ok := g.layout.modules.Load(query); ok {
		return m.(module)
	}
	rules := from.family.rules()
	if rules == nil {
		return module{state: external}
	}
	// The cache outlives this version of the file, and must not keep its names alive.
	query.spec = strings.Clone(spec)
	m := rules.locate(g, from, query.spec)
	g.layout.modules.Store(query, m)
	return m
}

// projects returns the manifests that give their project this name, in order of path.
func (g *Graph) projects(f family, name string) []*manifest {
	g.layout.projectsOnce.Do(func() {
		g.layout.projects = map[projectName][]*manifest{}
		g.manifests.Root().Walk(func(_ []byte, m *manifest) bool {
			if k := (projectName{m.family, m.name}); m.name != "" {
				g.layout.projects[k] = append(g.layout.projects[k], m)
			}
			return false
		})
	})
	return g.layout.projects[projectName{f, name}]
}

// sameImports reports whether replacing a by b leaves the layout as it is.
func sameImports(a, b *file) bool {
	return a.family == b.family && a.Dynamic == b.Dynamic && a.text(a.Package) == b.text(b.Package) &&
		slices.EqualFunc(a.Requires, b.Requires, func(x, y refs.Require) bool {
			return a.text(x.Spec) == b.text(y.Spec) && a.text(x.Member) == b.text(y.Member)
		})
}
