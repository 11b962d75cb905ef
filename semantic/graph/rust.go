package graph

import (
	"path"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type rustRules struct{}

// locate reads the specs that extraction writes: "crate", "self", "super",
// "mod a/b" for a module in its own file, and "path x.rs" for one with #[path].
func (rustRules) locate(g *Graph, from *file, spec string) module {
	switch word, rest, _ := strings.Cut(spec, " "); word {
	case "self":
		return moduleAt(from)
	case "path":
		return moduleAt(g.file(path.Join(from.dir, rest)))
	case "mod":
		at := path.Join(g.rustChildDir(from), rest)
		return moduleAt(g.firstFile(at+".rs", at+"/mod.rs"))
	case "super":
		if parent := g.rustParent(from); parent != nil {
			return moduleAt(parent)
		}
	case "crate":
		root := from
		for range maxDepth {
			parent := g.rustParent(root)
			if parent == nil {
				break
			}
			root = parent
		}
		if g.isCrateRoot(root) {
			return moduleAt(root)
		}
		// No file declares this module yet, or a macro does.
		for dir := range upwards(from.dir) {
			if f := g.firstFile(path.Join(dir, "lib.rs"), path.Join(dir, "main.rs")); f != nil {
				return module{state: inModule, path: f.Path, uncertain: true}
			}
		}
	}
	return module{state: external}
}

func (g *Graph) isCrateRoot(f *file) bool {
	if base := path.Base(f.Path); base == "lib.rs" || base == "main.rs" {
		return true
	}
	if project := g.nearestManifest(f.dir, "Cargo.toml"); project != nil {
		for _, target := range []string{".", "tests", "examples", "benches", "src/bin"} {
			if f.dir == path.Join(project.dir, target) {
				return true
			}
		}
		return f.Path == path.Join(project.dir, project.entries[0])
	}
	return false
}

// rustChildDir is the folder that holds the files of a file's modules.
func (g *Graph) rustChildDir(f *file) string {
	if path.Base(f.Path) == "mod.rs" || g.isCrateRoot(f) {
		return f.dir
	}
	return strings.TrimSuffix(f.Path, ".rs")
}

// rustParent returns the file that declares this one as a module.
func (g *Graph) rustParent(f *file) *file {
	at := strings.TrimSuffix(strings.TrimSuffix(f.Path, "/mod.rs"), ".rs")
	dir := path.Dir(at)
	for _, candidate := range []string{path.Join(dir, "mod.rs"), dir + ".rs", path.Join(dir, "lib.rs"), path.Join(dir, "main.rs")} {
		parent := g.file(candidate)
		if parent == nil || parent.Path == f.Path {
			continue
		}
		for _, required := range parent.Requires {
			if parent.text(required.Spec) == "mod "+path.Base(at) {
				return parent
			}
		}
	}
	return nil
}

func (rustRules) name(r *resolver, from *file, scope, name string, w want) value {
	v := r.scopeMember(from, scope, name, w)
	if v.found() || v.state != unknown && len(from.named(scope, name)) > 0 {
		return v
	}
	if project := r.crateNamed(from, name); project != nil {
		if root := r.file(path.Join(project.dir, project.entries[0])); root != nil {
			return moduleValue(moduleAt(root))
		}
	}
	if rustPrelude[name] || r.dependencyFor(from, name) != nil {
		return value{state: external}
	}
	return v
}

// crateNamed returns the crate of this tree that a file knows by a name.
func (g *Graph) crateNamed(from *file, name string) *manifest {
	own := g.nearestManifest(from.dir, "Cargo.toml")
	if own == nil || own.name == name {
		return own
	}
	if required, ok := own.dependency(name); ok && required.local {
		if projects := g.projects(rust, crateName(required.name)); len(projects) > 0 {
			return projects[0]
		}
	}
	return nil
}

func crateName(name string) string { return strings.ReplaceAll(name, "-", "_") }

var rustPrelude = setOf(`std core alloc Option Some None Result Ok Err Vec String Box Clone Copy Default Drop Eq PartialEq Ord PartialOrd
	Send Sync Sized Unpin Fn FnMut FnOnce From Into TryFrom TryInto AsRef AsMut Iterator IntoIterator FromIterator Extend
	DoubleEndedIterator ExactSizeIterator ToString ToOwned Future IntoFuture drop size_of align_of
	bool char str u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64`)

func (rustRules) export(r *resolver, _ *file, m module, name string, w want) value {
	f := r.file(m.path)
	if f == nil {
		return value{state: external}
	}
	if name == "super" {
		return moduleValue(r.locate(f, name))
	}
	return r.scopeMember(f, "", name, w)
}

// rustMembers returns a type's fields or variants, and what its impl blocks in any file add.
func (r *resolver) rustMembers(t decl, name string) []decl {
	var own, inherent, fromTraits []decl
	for _, d := range t.file.named(t.path(), name) {
		if d.get().On == 0 {
			own = append(own, d)
		}
	}
	for f := range r.lookup(declaredKey(string(rust), t.name())) {
		for _, d := range f.named(t.name(), name) {
			if d.get().On == 0 {
				continue
			}
			if owner, ok := r.ownerOf(d); !ok || owner != t {
				continue
			}
			if d.has(refs.Overrides) {
				fromTraits = append(fromTraits, d)
			} else {
				inherent = append(inherent, d)
			}
		}
	}
	if len(inherent) > 0 && name != "" {
		return append(own, inherent...)
	}
	return append(append(own, inherent...), fromTraits...)
}
