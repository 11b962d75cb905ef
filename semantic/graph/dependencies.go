package graph

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Dependency is a package that a manifest requires.
type Dependency struct {
	Package, Version string
	// UsedBy has the ids of the symbols that use it.
	UsedBy []string
}

// Dependencies returns the required packages that the symbols or their members
// use, in order of name.
func (g *Graph) Dependencies(of []Symbol) []Dependency {
	users := map[requirement][]string{}
	type imported struct {
		file *file
		spec string
	}
	known := map[imported]*requirement{}
	for _, s := range of {
		p, ok := g.placeOf(s)
		if !ok {
			continue
		}
		id := SymbolID(s.Path, s.QualifiedName)
		for i, end := p.index, p.end(); i < end; i++ {
			for _, u := range p.file.UsesFrom(i) {
				at := imported{p.file, p.file.importBehind(u.Expr)}
				required, asked := known[at]
				if !asked && at.spec != "" {
					required = g.dependencyFor(p.file, at.spec)
					known[at] = required
				}
				if required != nil && !slices.Contains(users[*required], id) {
					users[*required] = append(users[*required], id)
				}
			}
		}
	}
	var out []Dependency
	for _, required := range slices.SortedFunc(maps.Keys(users), func(a, b requirement) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.version, b.version))
	}) {
		out = append(out, Dependency{required.name, required.version, users[required]})
	}
	return out
}

// importBehind returns the import that an expression starts from, if any.
func (f *file) importBehind(id refs.ExprID) string {
	for range maxDepth {
		switch e := f.Exprs[id]; e.Op {
		case refs.OpUnknown, refs.OpScope, refs.OpExternal:
			return ""
		case refs.OpModule:
			return f.text(e.Name)
		case refs.OpName:
			name := f.text(e.Name)
			decls := append(f.named(f.text(f.Exprs[e.Of].Name), name), f.named("", name)...)
			switch {
			case len(decls) > 0 && decls[0].forwards() && f.family == rust && f.rootName(decls[0].get().Type) == name:
				return name // use anyhow::anyhow
			case len(decls) > 0 && decls[0].forwards():
				id = decls[0].get().Type
			case len(decls) == 0 && f.family == rust: // a crate needs no import
				return name
			default:
				return ""
			}
		default:
			id = e.Of
		}
	}
	return ""
}

// rootName returns the first name of a path such as a.b.c.
func (f *file) rootName(id refs.ExprID) string {
	for f.Exprs[id].Op == refs.OpMember {
		id = f.Exprs[id].Of
	}
	return f.text(f.Exprs[id].Name)
}

var manifestNames = map[family][]string{
	golang:     {"go.mod"},
	javascript: {"package.json"},
	rust:       {"Cargo.toml"},
	java:       {"pom.xml"},
	python:     {"pyproject.toml", "requirements.txt", "requirements-dev.txt", "requirements-test.txt"},
}

// dependencyFor returns the requirement that supplies an import, or nil. The
// nearest manifest wins, but one further up may hold the version.
func (g *Graph) dependencyFor(from *file, spec string) *requirement {
	var best *requirement
	bestScore := 0
	for dir := range upwards(from.dir) {
		for _, name := range manifestNames[from.family] {
			m := g.manifestAt(path.Join(dir, name))
			if m == nil {
				continue
			}
			for i := range m.requires {
				candidate := &m.requires[i]
				score := supplies(from.family, candidate, spec)
				if score > bestScore || score > 0 && score == bestScore && best.version == "" {
					best, bestScore = candidate, score
				}
			}
		}
	}
	return best
}

// supplies scores how well a requirement explains an import; zero if it does not.
func supplies(f family, required *requirement, spec string) int {
	switch f {
	case python:
		spec, _, _ = strings.Cut(strings.ToLower(spec), ".")
	case java:
		return suppliesJava(required, spec)
	}
	if within(spec, required.imported) {
		return len(required.imported)
	}
	return 0
}

// suppliesJava matches a package with Maven coordinates, which resemble it only by custom.
func suppliesJava(required *requirement, pkg string) (score int) {
	words, group := strings.Split(pkg, "."), strings.Split(required.imported, ".")
	shared := 0
	for shared < min(len(words), len(group)) && words[shared] == group[shared] {
		shared++
	}
	_, artifact, _ := strings.Cut(required.name, ":")
	for word := range strings.SplitSeq(artifact, "-") {
		if slices.Contains(words, word) {
			score++
		}
	}
	// com.google.guava is the group of com.google.common, and junit that of org.junit.
	related := shared == len(group) || shared >= 3 || shared == 2 && (score > 0 || artifact == "guava") ||
		len(group) == 1 && slices.Contains(words, group[0])
	if !related {
		return 0
	}
	return 1 + score + 2*shared
}
