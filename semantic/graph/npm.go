package graph

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// npmSettings is what a package.json or a pnpm-workspace.yaml says about imports.
type npmSettings struct {
	// exports and imports have the most specific pattern first, and then the likeliest target. An empty one blocks the pattern.
	exports, imports []pathAlias
	workspaces       []string          // patterns of folders; those after "!" are left out
	links            map[string]string // the folders of dependencies that are given by path
	renames          map[string]string // the true names of workspace packages that are installed under another
}

func (m *manifest) readPackageJSON(content []byte) {
	o := parseJSON(content)
	m.name = o.text("name")
	m.entries = slices.DeleteFunc([]string{o.text("source"), o.text("module"), o.text("main"), o.text("types")}, func(entry string) bool { return entry == "" })
	exports := o.object("exports")
	if keys := exports.keys(); len(keys) == 0 || !strings.HasPrefix(keys[0], ".") {
		exports = object{".": o["exports"]}
	}
	if o["exports"] != nil {
		m.npm.exports = subpaths(exports)
	}
	m.npm.imports = subpaths(o.object("imports"))
	m.npm.workspaces = append(o.texts("workspaces"), o.object("workspaces").texts("packages")...)
	m.npm.links, m.npm.renames = map[string]string{}, map[string]string{}
	for _, section := range []string{"dependencies", "devDependencies", "peerDependencies", "optionalDependencies"} {
		for _, name := range o.object(section).keys() {
			version := o.object(section).text(name)
			m.requires = append(m.requires, requirement{name: name, imported: name, version: version})
			switch protocol, target, _ := strings.Cut(version, ":"); {
			case protocol == "file" || protocol == "link" || protocol == "portal" || protocol == "workspace" && strings.HasPrefix(target, "."):
				m.npm.links[name] = path.Join(m.dir, target)
			case protocol == "workspace" && strings.LastIndexByte(target, '@') > 0:
				m.npm.renames[name] = target[:strings.LastIndexByte(target, '@')]
			}
		}
	}
}

func (m *manifest) readPNPMWorkspace(content []byte) {
	var settings struct{ Packages []string }
	if yaml.Unmarshal(content, &settings) == nil {
		m.npm.workspaces = settings.Packages
	}
}

// subpaths flattens an exports or imports map.
func subpaths(entries object) (aliases []pathAlias) {
	for _, pattern := range mostSpecificFirst(entries.keys()) {
		if entries[pattern] == nil {
			aliases = append(aliases, pathAlias{pattern: pattern})
		}
		for _, target := range conditionalTargets(entries[pattern]) {
			aliases = append(aliases, pathAlias{pattern, target})
		}
	}
	return aliases
}

// conditions are in order of how likely they lead to the code that runs. Those of a project's own, which name its sources, go first.
var conditions = []string{"source", "development", "import", "module", "node", "require", "default", "production", "browser", "deno", "bun", "worker", "react-server", "react-native", "types"}

func conditionalTargets(value any) (targets []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, alternative := range value {
			targets = append(targets, conditionalTargets(alternative)...)
		}
	case map[string]any:
		keys := object(value).keys()
		slices.SortStableFunc(keys, func(a, b string) int { return conditionRank(a) - conditionRank(b) })
		for _, condition := range keys {
			targets = append(targets, conditionalTargets(value[condition])...)
		}
	}
	return targets
}

func conditionRank(condition string) int {
	if rank := slices.Index(conditions, condition); rank >= 0 || strings.Contains(condition, "source") {
		return rank
	}
	return len(conditions)
}

// targetsOf returns where the first pattern that matches an import leads.
func targetsOf(aliases []pathAlias, spec string) (targets []string, pattern string) {
	for _, alias := range aliases {
		if target, ok := alias.apply(spec); ok && (pattern == "" || pattern == alias.pattern) {
			if pattern = alias.pattern; target != "" {
				targets = append(targets, target)
			}
		}
	}
	return targets, pattern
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

// npmProject finds the package of this tree that a name means in a folder, or nil.
func (g *Graph) npmProject(dir, name string) *manifest {
	var workspace *manifest
	required := false
	for at := range upwards(dir) {
		if workspace == nil {
			workspace = g.manifestAt(path.Join(at, "pnpm-workspace.yaml"))
		}
		m := g.manifestAt(path.Join(at, "package.json"))
		switch {
		case m == nil:
			continue
		case m.name == name:
			return m
		case m.npm.links[name] != "":
			return g.manifestAt(path.Join(m.npm.links[name], "package.json"))
		case workspace == nil && len(m.npm.workspaces) > 0:
			workspace = m
		}
		_, listed := m.dependency(name)
		name, required = cmp.Or(m.npm.renames[name], name), required || listed
	}
	projects := g.projects(javascript, name)
	if workspace != nil {
		if at := slices.IndexFunc(projects, workspace.hasMember); at >= 0 {
			return projects[at]
		} else if required {
			return nil // it comes from a registry, and what the tree has is a namesake
		}
	}
	if len(projects) == 0 {
		return nil
	}
	return slices.MaxFunc(projects, func(a, b *manifest) int { return sharedFolders(a.dir+"/", dir+"/") - sharedFolders(b.dir+"/", dir+"/") })
}

func (m *manifest) hasMember(project *manifest) (member bool) {
	for _, pattern := range m.npm.workspaces {
		pattern, excluded := strings.CutPrefix(pattern, "!")
		if matchesFolder(strings.Split(path.Join(m.dir, pattern), "/"), strings.Split(project.dir, "/")) {
			if excluded {
				return false
			}
			member = true
		}
	}
	return member
}

// matchesFolder matches the parts of a path with those of a pattern, in which "**" is any number of them.
func matchesFolder(pattern, parts []string) bool {
	reached := make([]bool, len(parts)+1) // how many parts the pattern so far can take
	reached[0] = true
	for _, piece := range pattern {
		next := make([]bool, len(reached))
		for i := range next {
			if piece == "**" {
				next[i] = reached[i] || i > 0 && next[i-1]
			} else if i > 0 && reached[i-1] {
				next[i], _ = path.Match(piece, parts[i-1])
			}
		}
		reached = next
	}
	return reached[len(parts)]
}

// packageModule finds a package of this tree, or a path inside it.
func (g *Graph) packageModule(project *manifest, rest string) module {
	m := moduleAt(g.packageEntry(project, rest))
	if m.state == missing {
		m.state = external // it may be built from any of the package's files
	}
	m.project = project.dir
	return m
}

func (g *Graph) packageEntry(project *manifest, rest string) *file {
	candidates, pattern := targetsOf(project.npm.exports, strings.TrimSuffix("./"+rest, "/"))
	switch {
	case pattern != "" && len(candidates) == 0:
	case rest == "":
		candidates = slices.Concat(candidates, project.entries, []string{"src/index", "index"})
	default:
		candidates = append(candidates, rest, path.Join("src", rest))
	}
	for _, candidate := range candidates {
		if f := g.sourceOf(project, candidate); f != nil {
			return f
		}
	}
	return nil
}

// privateImport follows an import that starts with "#".
func (g *Graph) privateImport(dir, spec string) (module, bool) {
	project := g.nearestManifest(dir, "package.json")
	if project == nil {
		return module{}, false
	}
	targets, pattern := targetsOf(project.npm.imports, spec)
	m := module{state: missing}
	for _, target := range targets {
		if strings.HasPrefix(target, ".") {
			if f := g.sourceOf(project, target); f != nil {
				m = moduleAt(f)
				break
			}
		} else if name, rest := npmPackage(target); g.npmProject(dir, name) != nil {
			return g.packageModule(g.npmProject(dir, name), rest), true
		} else {
			m.state = external
		}
	}
	if len(targets) > 1 || m.state == missing && len(targets) == 1 && inFolder(targets[0], buildFolders) {
		m.project = project.dir // other conditions, or a build, may load any of its files
	}
	return m, pattern != ""
}

// outputFolders hold what a build writes, alone or one in another.
var outputFolders = setOf("dist build out lib output es esm cjs mjs commonjs umd types typings dts module node browser")

// sourceOf finds the file at a path of a package or, for one that a build writes, its source.
func (g *Graph) sourceOf(project *manifest, target string) *file {
	target = path.Clean(target)
	at := path.Join(project.dir, target)
	written := g.fileOrIndex(at)
	if first, _, _ := strings.Cut(target, "/"); written != nil && first != "dist" && first != "build" && first != "out" {
		return written
	}
	for _, name := range []string{"tsconfig.build.json", "tsconfig.lib.json", "tsconfig.json"} {
		config := g.effectiveConfig(g.manifestAt(path.Join(project.dir, name)))
		for _, output := range config.outputs {
			if inner, ok := strings.CutPrefix(at, output+"/"); ok {
				if f := g.compiledFrom(inner, cmp.Or(config.rootDir, path.Join(project.dir, "src")), project.dir); f != nil && f != written {
					return f
				}
			}
		}
	}
	for {
		folder, inner, ok := strings.Cut(target, "/")
		if target = inner; !ok || !outputFolders[folder] {
			return written
		}
		if f := g.compiledFrom(inner, path.Join(project.dir, "src"), path.Join(project.dir, "source"), path.Join(project.dir, "lib"), project.dir); f != nil {
			return f
		}
	}
}

// compiledFrom finds, in one of some folders, the source of an output such as a/b.d.ts or index.esm.js.
func (g *Graph) compiledFrom(output string, folders ...string) *file {
	dir, name := path.Split(output)
	stem := strings.TrimSuffix(strings.TrimSuffix(name, path.Ext(name)), ".d")
	bare, _, _ := strings.Cut(name, ".")
	for _, name := range slices.Compact([]string{stem, name, bare}) {
		for _, folder := range folders {
			if f := g.fileOrIndex(path.Join(folder, dir, name)); f != nil {
				return f
			}
		}
	}
	return nil
}
