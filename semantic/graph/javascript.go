package graph

import (
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type javascriptRules struct{}

func (javascriptRules) locate(g *Graph, from *file, spec string) module {
	spec, _, _ = strings.Cut(spec, "?")
	if spec == "." || spec == ".." || strings.HasPrefix(spec, "./") || strings.HasPrefix(spec, "../") {
		return moduleAt(g.javascriptFile(path.Join(from.dir, spec)))
	}
	f, aliased := g.aliasedFile(from.dir, spec)
	if f != nil {
		return moduleAt(f)
	}
	if strings.HasPrefix(spec, "#") {
		if m, ok := g.privateImport(from.dir, spec); ok {
			return m
		}
	}
	name, rest := npmPackage(spec)
	if project := g.npmProject(from.dir, name); project != nil {
		return g.packageModule(project, rest)
	}
	if aliased && g.dependencyFor(from, spec) == nil {
		return module{state: missing}
	}
	if f := g.byCustom(from.dir, spec); f != nil {
		return module{state: inModule, path: f.Path, uncertain: true}
	}
	return module{state: external}
}

// customaryAliases are set by frameworks in files that are generated, or by a bundler's configuration, which is code.
var customaryAliases = map[string][]string{"@": {"src", "app", "."}, "~": {"src", "app", "."}, "~~": {"."}, "@site": {"."}, "$lib": {"src/lib"}}

func (g *Graph) byCustom(dir, spec string) *file {
	alias, rest, _ := strings.Cut(spec, "/")
	for _, folder := range customaryAliases[alias] {
		if project := g.nearestManifest(dir, "package.json"); project != nil {
			if f := g.javascriptFile(path.Join(project.dir, folder, rest)); f != nil {
				return f
			}
		}
	}
	return nil
}

var javascriptExtensions = []string{".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs", ".d.ts", ".json", ".vue"}

// javascriptFile finds the file that a path means, with or without its extension.
func (g *Graph) javascriptFile(at string) *file {
	if f := g.withExtension(at); f != nil {
		return f
	}
	if project := g.manifestAt(path.Join(at, "package.json")); project != nil {
		return g.packageEntry(project, "")
	}
	return g.withExtension(path.Join(at, "index"))
}

func (g *Graph) withExtension(at string) *file {
	if f := g.file(at); f != nil {
		return f
	}
	// TypeScript sources are imported by the name that they have once compiled.
	if ext := path.Ext(at); ext == ".js" || ext == ".jsx" || ext == ".mjs" || ext == ".cjs" {
		stem := strings.TrimSuffix(at, ext)
		typed := strings.Replace(ext, "j", "t", 1)
		return g.firstFile(stem+typed, stem+".tsx", stem+".d"+typed)
	}
	for _, ext := range javascriptExtensions {
		if f := g.file(at + ext); f != nil {
			return f
		}
	}
	return nil
}

func (g *Graph) fileOrIndex(at string) *file {
	if f := g.withExtension(at); f != nil {
		return f
	}
	return g.withExtension(path.Join(at, "index"))
}

func (javascriptRules) name(r *resolver, from *file, scope, name string, w want) value {
	for ; ; scope, _ = splitPath(scope) {
		if own := from.named(scope, name); len(own) > 0 {
			return r.choose(own, w)
		}
		if scope == "" {
			break
		}
	}
	if name == "exports" && len(from.named(refs.Exports, refs.CommonJS)) > 0 {
		return moduleValue(moduleAt(from))
	}
	if from.MayHide(name) || javascriptGlobals[name] {
		return value{state: external}
	}
	// A script or a declaration file shares its top-level names with every other.
	for f := range r.lookup(declaredKey(string(javascript), name)) {
		if f.family == javascript && !f.isModule() {
			if decls := appendOwn(nil, f.named("", name)); len(decls) > 0 {
				return r.choose(decls, w).doubted(true)
			}
		}
	}
	return value{state: missing}
}

// isModule does not count open exports alone: a script's top-level this opens them too.
func (f *file) isModule() bool {
	start, end := f.Members(refs.Exports)
	return len(f.Requires) > 0 || slices.ContainsFunc(f.Decls[start:end], func(d refs.Decl) bool { return d.Name != 0 })
}

func (javascriptRules) export(r *resolver, _ *file, m module, name string, w want) value {
	f := r.file(m.path)
	if f == nil {
		return value{state: external}
	}
	v := r.scopeMember(f, refs.Exports, name, w)
	if name == "default" && !v.found() && len(f.named(refs.Exports, refs.CommonJS)) > 0 {
		return moduleValue(m) // the default import of a CommonJS module is all that it exports
	}
	return v
}

// javascriptGlobals are supplied by runtimes and test runners. The list has
// those that projects also declare or import, and may stop doing so.
var javascriptGlobals = setOf(`fetch Request Response Headers FormData URL URLSearchParams Blob File Event EventTarget CustomEvent
	AbortController AbortSignal TextEncoder TextDecoder WebSocket Worker Buffer process console crypto performance structuredClone
	atob btoa setTimeout clearTimeout setInterval clearInterval setImmediate queueMicrotask Promise Map Set WeakMap WeakSet Symbol Error
	AggregateError Array Object String Number Boolean Date RegExp Function Iterator Iterable Record Partial Required Readonly Pick Omit
	Exclude Extract Awaited NonNullable NoInfer ReturnType Parameters ReadableStream WritableStream TransformStream Node Element Text
	Document Window Range Image Storage window document navigator location history name require module exports __dirname __filename
	describe it test expect before after beforeEach afterEach beforeAll afterAll jest vi React JSX`)
