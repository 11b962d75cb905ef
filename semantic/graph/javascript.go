package graph

import (
	"path"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type javascriptRules struct{}

func (javascriptRules) locate(g *Graph, from *file, spec string) module {
	spec, _, _ = strings.Cut(spec, "?")
	if spec == "." || spec == ".." || strings.HasPrefix(spec, "./") || strings.HasPrefix(spec, "../") {
		return moduleAt(g.javascriptFile(path.Join(from.dir, spec)))
	}
	aliased := false
	for _, config := range g.typescriptConfigs(from.dir) {
		for _, alias := range config.aliases {
			target, ok := alias.apply(spec)
			if !ok {
				continue
			}
			if f := g.javascriptFile(target); f != nil {
				return moduleAt(f)
			}
			aliased = aliased || alias.pattern != "*"
		}
	}
	name, rest := npmPackage(spec)
	if projects := g.projects(javascript, name); len(projects) > 0 {
		project := projects[0]
		m := moduleAt(g.packageEntry(project, rest))
		if m.state == missing {
			m.state = external // it may be built from any of the package's files
		}
		m.project = project.dir
		return m
	}
	if aliased && g.dependencyFor(from, spec) == nil {
		return module{state: missing}
	}
	return module{state: external}
}

// npmPackage splits an import into the package's name and the path inside it.
func npmPackage(spec string) (name, rest string) {
	name, rest, _ = strings.Cut(spec, "/")
	if strings.HasPrefix(name, "@") {
		inScope, inner, _ := strings.Cut(rest, "/")
		return name + "/" + inScope, inner
	}
	return name, rest
}

var javascriptExtensions = []string{".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs", ".d.ts", ".json"}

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
		return g.firstFile(stem+strings.Replace(ext, "j", "t", 1), stem+".tsx", stem+".d.ts")
	}
	for _, ext := range javascriptExtensions {
		if f := g.file(at + ext); f != nil {
			return f
		}
	}
	return nil
}

// packageEntry finds the source of a workspace package, or of a path inside it.
func (g *Graph) packageEntry(project *manifest, rest string) *file {
	candidates := []string{rest, path.Join("src", rest)}
	if rest == "" {
		candidates = append(append([]string{}, project.entries...), "src/index", "index")
	}
	for _, candidate := range candidates {
		for _, at := range []string{candidate, path.Join(candidate, "index")} {
			if f := g.withExtension(path.Join(project.dir, at)); f != nil {
				return f
			}
		}
	}
	return nil
}

// typescriptConfigs returns the configuration that governs a folder, then those it extends.
func (g *Graph) typescriptConfigs(dir string) []*manifest {
	var chain []*manifest
	for config := g.nearestManifest(dir, "tsconfig.json", "jsconfig.json"); config != nil && len(chain) < 8; {
		chain = append(chain, config)
		config = g.manifestAt(config.extends)
	}
	return chain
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

func (f *file) isModule() bool {
	start, end := f.Members(refs.Exports)
	return start < end || len(f.Requires) > 0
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
