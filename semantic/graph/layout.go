package graph

import (
	"slices"
	"strings"
	"sync"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// layout caches what follows from a tree's paths, packages, imports and
// manifests alone. Most changes touch none of them, so that a graph shares its
// layout with the one it was made from. It holds paths, never files.
type layout struct {
	modules sync.Map // moduleQuery to module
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
	// The cache outlives this version of the file, and must not keep its names alive.
	query.spec = strings.Clone(spec)
	m := g.moduleFor(from, query.spec)
	g.layout.modules.Store(query, m)
	return m
}

// moduleFor is locate with no cache.
func (g *Graph) moduleFor(from *file, spec string) module {
	rules := from.family.rules()
	if rules == nil {
		return module{state: external}
	}
	return rules.locate(g, from, spec)
}

// projects returns the manifests that give their project this name, in order of path.
func (g *Graph) projects(f family, name string) []*manifest {
	g.note(func(name string) key { return projectProbe(f, name) }, name)
	return g.named()[projectName{f, name}]
}

// byName groups manifests by their projects' names, when it is first called.
func byName(manifests *iradix.Tree[*manifest]) func() map[projectName][]*manifest {
	return sync.OnceValue(func() map[projectName][]*manifest {
		named := map[projectName][]*manifest{}
		manifests.Root().Walk(func(_ []byte, m *manifest) bool {
			if k := (projectName{m.family, m.name}); m.name != "" {
				named[k] = append(named[k], m)
			}
			return false
		})
		return named
	})
}

// sameImports reports whether replacing a by b leaves the layout as it is.
func sameImports(a, b *file) bool {
	return a.family == b.family && (a.Facts == nil) == (b.Facts == nil) &&
		a.Dynamic == b.Dynamic && a.text(a.Package) == b.text(b.Package) &&
		slices.EqualFunc(a.Requires, b.Requires, func(x, y refs.Require) bool {
			return a.text(x.Spec) == b.text(y.Spec) && a.text(x.Member) == b.text(y.Member)
		})
}
