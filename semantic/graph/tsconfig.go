package graph

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// tsConfig is what a tsconfig.json says about imports. Its folders are paths from
// the root of the tree, or start with configDir. What it leaves to another is nil or empty.
type tsConfig struct {
	extends    []string // as written
	references []string
	paths      []pathAlias // the most specific first; the targets are as written
	pathsDir   string      // where those start if there is no baseURL
	baseURL    string
	include    []string // folders and files
	rootDir    string
	outputs    []string
}

// configDir stands for the folder of the configuration that inherits a setting.
const configDir = "${configDir}"

// maxConfigs bounds those that one configuration extends, and those that it refers to.
const maxConfigs = 16

// isTSConfig also knows the folders in which monorepos keep the configurations that their packages extend.
func isTSConfig(p string) bool {
	base, folder := path.Base(p), path.Base(path.Dir(p))
	return path.Ext(p) == ".json" && base != "package-lock.json" &&
		(strings.Contains(base, "tsconfig") || strings.HasPrefix(base, "jsconfig") || strings.Contains(folder, "tsconfig") || strings.Contains(folder, "typescript-config"))
}

func (m *manifest) readTSConfig(content []byte) {
	o, c := parseJSON(content), &m.ts
	options := o.object("compilerOptions")
	folder := func(written string) string {
		if written == "" || strings.HasPrefix(written, configDir) {
			return written
		}
		return path.Join(m.dir, written)
	}
	if c.extends = o.texts("extends"); o.text("extends") != "" {
		c.extends = []string{o.text("extends")}
	}
	references, _ := o["references"].([]any)
	for _, reference := range references {
		if reference, ok := reference.(map[string]any); ok {
			c.references = append(c.references, folder(object(reference).text("path")))
		}
	}
	c.baseURL, c.rootDir = folder(options.text("baseUrl")), folder(options.text("rootDir"))
	for _, option := range []string{"outDir", "declarationDir"} {
		if options.text(option) != "" {
			c.outputs = append(c.outputs, folder(options.text(option)))
		}
	}
	if options["paths"] != nil {
		c.pathsDir = m.dir
	}
	for _, pattern := range mostSpecificFirst(options.object("paths").keys()) {
		for _, target := range options.object("paths").texts(pattern) {
			c.paths = append(c.paths, pathAlias{pattern, target})
		}
	}
	if o["include"] != nil || o["files"] != nil {
		c.include = []string{}
	}
	for _, pattern := range append(o.texts("include"), o.texts("files")...) {
		if fixed, _, wild := strings.Cut(pattern, "*"); wild {
			pattern = path.Dir(fixed + "x")
		}
		c.include = append(c.include, folder(pattern))
	}
}

// effectiveConfig adds to a configuration, which may be nil, what it inherits.
func (g *Graph) effectiveConfig(m *manifest) (c tsConfig) {
	if m == nil {
		return c
	}
	// The first to have a setting decides: a configuration, then what it extends, from the last to the first.
	for stack, visited := []*manifest{m}, 0; len(stack) > 0 && visited < maxConfigs; visited++ {
		at := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		c.baseURL, c.rootDir = cmp.Or(c.baseURL, at.ts.baseURL), cmp.Or(c.rootDir, at.ts.rootDir)
		if c.pathsDir == "" {
			c.paths, c.pathsDir = at.ts.paths, at.ts.pathsDir
		}
		if c.include == nil {
			c.include = slices.Clone(at.ts.include)
		}
		if c.outputs == nil {
			c.outputs = slices.Clone(at.ts.outputs)
		}
		for _, spec := range at.ts.extends[:min(len(at.ts.extends), maxConfigs)] {
			if extended := g.extendedConfig(at.dir, spec); extended != nil {
				stack = append(stack, extended)
			}
		}
	}
	if c.include == nil {
		c.include = []string{m.dir}
	}
	c.baseURL, c.rootDir = m.inOwnFolder(c.baseURL), m.inOwnFolder(c.rootDir)
	for _, folders := range [][]string{c.include, c.outputs} {
		for i := range folders {
			folders[i] = m.inOwnFolder(folders[i])
		}
	}
	return c
}

func (m *manifest) inOwnFolder(folder string) string {
	if rest, ok := strings.CutPrefix(folder, configDir); ok {
		return path.Join(m.dir, rest)
	}
	return folder
}

func (g *Graph) extendedConfig(dir, spec string) *manifest {
	if !strings.HasPrefix(spec, ".") {
		name, rest := npmPackage(spec)
		project := g.npmProject(dir, name)
		if project == nil {
			return nil
		}
		targets, _ := targetsOf(project.npm.exports, strings.TrimSuffix("./"+rest, "/"))
		dir, spec = project.dir, append(targets, rest)[0]
	}
	return g.configAt(path.Join(dir, spec))
}

// configAt finds a configuration by its path, with or without the extension, or by its folder.
func (g *Graph) configAt(p string) *manifest {
	return cmp.Or(g.manifestAt(strings.TrimSuffix(p, ".json")+".json"), g.manifestAt(path.Join(p, "tsconfig.json")))
}

// configsFor returns the nearest configuration and those that it refers to, if they include files of a folder; else just the nearest.
func (g *Graph) configsFor(dir string) []*manifest {
	nearest := g.nearestManifest(dir, "tsconfig.json", "jsconfig.json")
	if nearest == nil || len(nearest.ts.references) == 0 {
		return slices.DeleteFunc([]*manifest{nearest}, func(m *manifest) bool { return m == nil })
	}
	configs := []*manifest{nearest}
	for i := 0; i < len(configs); i++ {
		for _, reference := range configs[i].ts.references {
			// A folder that is referred to has a configuration of its own, which would be the nearest.
			if len(configs) < maxConfigs && path.Ext(reference) == ".json" {
				if m := g.configAt(reference); m != nil && !slices.Contains(configs, m) {
					configs = append(configs, m)
				}
			}
		}
	}
	return append(slices.DeleteFunc(configs, func(m *manifest) bool {
		return !slices.ContainsFunc(g.effectiveConfig(m).include, func(p string) bool { return within(dir, p) || path.Ext(p) != "" && path.Dir(p) == dir })
	}), nearest)
}

// aliasedFile follows an import through paths and baseUrl. aliased reports that a pattern is meant for it.
func (g *Graph) aliasedFile(dir, spec string) (f *file, aliased bool) {
	for _, m := range g.configsFor(dir) {
		c := g.effectiveConfig(m)
		targets, pattern := targetsOf(c.paths, spec)
		aliased = aliased || pattern != "" && pattern != "*"
		for i, target := range targets {
			if targets[i] = m.inOwnFolder(target); !strings.HasPrefix(target, configDir) {
				targets[i] = path.Join(cmp.Or(c.baseURL, c.pathsDir), target)
			}
		}
		if c.baseURL != "" {
			targets = append(targets, path.Join(c.baseURL, spec))
		}
		for _, target := range targets {
			if f := g.javascriptFile(target); f != nil {
				return f, true
			}
		}
	}
	return nil, aliased
}
