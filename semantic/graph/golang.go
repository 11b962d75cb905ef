package graph

import (
	"go/token"
	"path"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type goRules struct{}

func goScope(dir string) string { return "go:" + dir }

func (f *file) isGoTest() bool { return strings.HasSuffix(f.Path, "_test.go") }

// goFiles returns the Go files of a folder.
func (g *Graph) goFiles(dir string) []*file {
	var files []*file
	for f := range g.lookup(declaredKey(goScope(dir), "")) {
		if f.family == golang && f.dir == dir {
			files = append(files, f)
		}
	}
	return files
}

func (g *Graph) hasGoFiles(dir string) bool {
	g.note(pathProbe, dir)
	for f := range g.lookup(declaredKey(goScope(dir), "")) {
		if f.family == golang && f.dir == dir {
			return true
		}
	}
	return false
}

func (goRules) locate(g *Graph, from *file, spec string) module {
	own := g.nearestManifest(from.dir, "go.mod")
	if own == nil {
		return g.guessGoPackage(spec)
	}
	if dir := path.Join(own.dir, "vendor", spec); g.hasGoFiles(dir) {
		return module{state: inModule, path: dir}
	}
	if first, _, _ := strings.Cut(spec, "/"); !strings.Contains(first, ".") {
		for _, std := range g.projects(golang, "std") {
			if dir := path.Join(std.dir, spec); g.hasGoFiles(dir) {
				return module{state: inModule, path: dir}
			}
		}
	}
	// The module with the longest path has the package.
	for prefix := range upwards(spec) {
		candidates := g.projects(golang, prefix)
		if prefix == own.name {
			candidates = []*manifest{own}
		}
		var gone module
		for _, m := range candidates {
			dir := path.Join(m.dir, strings.TrimPrefix(spec, prefix))
			// Without a replacement or a workspace, the build uses a published version.
			published := m != own && !own.replaces[prefix] && g.nearestManifest(own.dir, "go.work") == nil
			if g.hasGoFiles(dir) {
				return module{state: inModule, path: dir, uncertain: published}
			} else if !published {
				gone = module{state: missing, path: dir}
			}
		}
		if gone.path != "" {
			return gone
		}
		if _, required := own.dependency(prefix); required {
			break
		}
	}
	return module{state: external}
}

// guessGoPackage matches an import with a folder when no go.mod gives the module's path.
func (g *Graph) guessGoPackage(spec string) module {
	for rest, more := spec, true; more; _, rest, more = strings.Cut(rest, "/") {
		if g.hasGoFiles(rest) {
			return module{state: inModule, path: rest, uncertain: true}
		}
	}
	return module{state: external}
}

// goImportPath returns the path by which a folder is imported, if a go.mod tells.
func (g *Graph) goImportPath(dir string) (string, bool) {
	if i := strings.LastIndex("/"+dir, "/vendor/"); i >= 0 {
		return dir[i+len("vendor/"):], true
	}
	m := g.nearestManifest(dir, "go.mod")
	if m == nil || m.name == "" {
		return "", false
	}
	rest := dir
	if m.dir != "." {
		rest = "./" + strings.TrimPrefix(dir, m.dir)
	}
	if m.name == "std" {
		return path.Clean(rest), true
	}
	return path.Join(m.name, rest), true
}

var goUniverse = setOf("any cap clear close comparable complex complex64 complex128 copy delete imag max min new print println real recover")

func (goRules) name(r *resolver, from *file, _, name string, w want) value {
	if imports := from.named("", name); len(imports) > 0 && imports[0].forwards() {
		return r.choose(imports, w)
	}
	if decls := r.goPackageDecls(from, "", name); len(decls) > 0 {
		return r.choose(decls, w)
	}
	if goUniverse[name] {
		return value{state: external}
	}
	result := value{state: missing}
	for _, dot := range from.named("", "") {
		if v := r.member(from, r.eval(from, dot.get().Type, wantValue), name, w); v.found() {
			return v
		} else if v.state != missing && token.IsExported(name) {
			result.state = external
		}
	}
	// A package need not be named like its folder.
	for _, required := range from.Requires {
		m := r.locate(from, from.text(required.Spec))
		if m.state == inModule && r.goPackageName(m.path) == name {
			return moduleValue(m)
		}
	}
	if r.mayHide(goScope(from.dir), name) {
		result.state = external
	}
	return result
}

func (g *Graph) goPackageName(dir string) string {
	for f := range g.lookup(declaredKey(goScope(dir), "")) {
		if f.dir == dir && f.importable() && !f.isGoTest() {
			return f.text(f.Package)
		}
	}
	return ""
}

func (f *file) importable() bool {
	name := f.text(f.Package)
	return f.family == golang && name != "main" && !strings.HasSuffix(name, "_test") && f.text(f.Constraint) != "ignore"
}

func (goRules) export(r *resolver, from *file, m module, name string, w want) value {
	var decls []decl
	for f := range r.lookup(declaredKey(goScope(m.path), name)) {
		// An external test also sees what the package's own tests export.
		if f.dir == m.path && f.importable() && (!f.isGoTest() || from.dir == f.dir) {
			decls = appendOwn(decls, f.named("", name))
		}
	}
	if len(decls) == 0 && r.mayHide(goScope(m.path), name) {
		return value{state: external}
	}
	return r.choose(decls, w)
}

func appendOwn(decls, more []decl) []decl {
	for _, d := range more {
		if !d.has(refs.Imported) {
			decls = append(decls, d)
		}
	}
	return decls
}

// goPackageDecls returns the declarations in a file's package with this owner
// and name. The file's own hide the rest, which are then for other builds.
func (r *resolver) goPackageDecls(from *file, owner, name string) []decl {
	if own := appendOwn(nil, from.named(owner, name)); len(own) > 0 || name == "" {
		return own
	}
	indexed := owner
	if owner == "" {
		indexed = name
	}
	var decls []decl
	for f := range r.lookup(declaredKey(goScope(from.dir), indexed)) {
		// Tests may add methods to a type, but only tests see their other names.
		if samePackage(f, from) && (owner != "" || !f.isGoTest() || from.isGoTest()) {
			decls = appendOwn(decls, f.named(owner, name))
		}
	}
	return decls
}

// goAliasMethods returns the methods that are declared on another name for a type.
func (r *resolver) goAliasMethods(t decl, name string) []decl {
	var methods []decl
	for f := range r.lookup(declaredKey(goScope(t.file.dir), "."+name)) {
		id, ok := f.Names.Find(name)
		for i := 0; ok && i < len(f.Decls); i++ {
			if d := (decl{f, i}); d.get().Name == id && d.kind() == refs.Func && d.owner() != t.name() {
				if owner, known := r.ownerOf(d); known && owner == t {
					methods = append(methods, d)
				}
			}
		}
	}
	return methods
}

func samePackage(a, b *file) bool {
	return a.family == b.family && a.text(a.Package) == b.text(b.Package) && (a.family != golang || a.dir == b.dir)
}

var goPlatforms = setOf("aix android darwin dragonfly freebsd hurd illumos ios js linux netbsd openbsd plan9 solaris wasip1 windows zos " +
	"386 amd64 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x sparc64 wasm")

// goBuild describes the builds that have a file: its constraint and the
// platform in its name. It is empty for a file that every build has.
func (f *file) goBuild() string {
	build := f.text(f.Constraint)
	words := strings.Split(strings.TrimSuffix(strings.TrimSuffix(path.Base(f.Path), ".go"), "_test"), "_")
	for i := len(words) - 1; i > 0 && i >= len(words)-2 && goPlatforms[words[i]]; i-- {
		build += " " + words[i]
	}
	return build
}

// builtTogether reports whether some build surely has both Go files.
func builtTogether(a, b *file) bool {
	for _, f := range []*file{a, b} {
		if base := path.Base(f.Path); base[0] == '_' || base[0] == '.' || f.text(f.Constraint) == "ignore" || IsFixture(f.Path) {
			return false
		}
	}
	return a.goBuild() == "" || b.goBuild() == "" || a.goBuild() == b.goBuild()
}
