package graph

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type javaRules struct{}

func javaScope(pkg string) string { return "java:" + pkg }

func (javaRules) locate(g *Graph, from *file, spec string) module {
	for f := range g.lookup(declaredKey(javaScope(spec), "")) {
		if f.family == java && f.text(f.Package) == spec {
			return module{state: inModule, path: spec}
		}
	}
	if strings.HasPrefix(spec, "java.") || strings.HasPrefix(spec, "javax.") || g.dependencyFor(from, spec) != nil {
		return module{state: external}
	}
	return module{state: missing}
}

func (rules javaRules) name(r *resolver, from *file, scope, name string, w want) value {
	inherited := false // a base type outside the codebase may have the name
	for ; scope != ""; scope, _ = splitPath(scope) {
		if enclosing := r.scope(from, scope); enclosing.state == declared {
			v := r.typeMember(enclosing.decls[0], name, w, false)
			if v.found() {
				return v
			}
			inherited = inherited || v.state != missing
		}
	}
	if own := from.named("", name); len(own) > 0 {
		return r.choose(own, w)
	}
	inPackage := rules.export(r, from, module{path: from.text(from.Package)}, name, w)
	if inPackage.found() {
		return inPackage
	}
	v := r.scopeMember(from, "", name, w)
	if !v.found() && inPackage.state == external {
		return inPackage
	}
	// Outside classes rarely hand down a nested type, and java.lang has few that projects declare too.
	isType := name[0] >= 'A' && name[0] <= 'Z' && strings.ToUpper(name) != name
	if v.state == external && isType && !from.MayHide(name) && !javaStandard[name] && !from.hasForeignWildcard(r) {
		return value{state: missing}
	}
	if v.state == missing && (inherited && !isType || javaLang[name]) {
		return value{state: external}
	}
	return v
}

// hasForeignWildcard reports whether the file imports all classes of a package
// that is neither the codebase's nor the platform's.
func (f *file) hasForeignWildcard(r *resolver) bool {
	return slices.ContainsFunc(f.named("", ""), func(d decl) bool {
		e := f.Exprs[d.get().Type]
		return e.Op == refs.OpModule && !strings.HasPrefix(f.text(e.Name), "java.") && r.locate(f, f.text(e.Name)).state != inModule
	})
}

// javaStandard has the classes of the platform's other packages that projects also declare.
var javaStandard = setOf(`List ArrayList LinkedList Map HashMap Entry Set HashSet Queue Deque Stack Vector Collection Collections Arrays
	Objects Optional Iterator Comparator Random Date Calendar Timer Locale Currency Base64 Properties Scanner Formatter Observer
	Function BiFunction Supplier Consumer Predicate Stream Collectors Callable Future Executor Flow Lock Condition Semaphore
	File Files Path Paths Reader Writer Closeable Console Buffer Channel Socket Proxy Duration Instant Period Clock Pattern Matcher
	Logger Level Handler Filter Connection Statement Driver Time Timestamp Array Field Method Type Parameter Modifier Annotation
	Point Color Image Event Component Container Key Signature Principal Permission Provider`)

var javaLang = setOf(`Object String StringBuilder Boolean Byte Character Short Integer Long Float Double Number Void Math System Thread
	Runnable Iterable Comparable Cloneable AutoCloseable CharSequence Class ClassLoader Enum Record Module Package Process Runtime
	Throwable Exception RuntimeException Error AssertionError IllegalArgumentException IllegalStateException NullPointerException
	UnsupportedOperationException InterruptedException IndexOutOfBoundsException ClassNotFoundException Override Deprecated
	SuppressWarnings FunctionalInterface SafeVarargs`)

func (javaRules) export(r *resolver, from *file, m module, name string, w want) value {
	var decls []decl
	for f := range r.lookup(declaredKey(javaScope(m.path), name)) {
		if f.family == java && f.text(f.Package) == m.path {
			decls = appendOwn(decls, f.named("", name))
		}
	}
	if len(decls) == 0 && (r.mayHide(javaScope(m.path), name) || r.listedUnread(javaScope(""), "")) { // its package may be unread too
		return value{state: external}
	}
	if len(decls) < 2 {
		return r.choose(decls, w)
	}
	// Several projects of the tree have the class: the nearest is the likeliest.
	nearest := slices.MaxFunc(decls, func(a, b decl) int {
		return sharedFolders(a.file.Path, from.Path) - sharedFolders(b.file.Path, from.Path)
	})
	return r.choose([]decl{nearest}, w)
}

// sharedFolders counts the folders, from the root down, that hold both paths.
func sharedFolders(a, b string) (n int) {
	for i := 0; i < len(a) && i < len(b) && a[i] == b[i]; i++ {
		if a[i] == '/' {
			n++
		}
	}
	return n
}

// javaRoot is the source folder that a file's package starts from.
func (f *file) javaRoot() string {
	return strings.TrimSuffix(f.dir, strings.ReplaceAll(f.text(f.Package), ".", "/"))
}
