package graph

import (
	"crypto/sha1"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// A loadable is something that files depend on as a whole: a file, a Go or Java
// package, a Rust crate, all files below a folder, or a whole family.
type loadable struct {
	kind loadableKind
	name string
}

type loadableKind uint8

const (
	fileLoadable    loadableKind = iota
	packageLoadable              // name is a packageScope
	folderLoadable               // a workspace package, or a crate
	stemLoadable                 // any file that an import by this name may mean
	familyLoadable
	embeddedLoadable // any file below a folder that is not Go
)

func stem(f family, name string) loadable { return loadable{stemLoadable, string(f) + ":" + name} }

// loadableID is a hash of a loadable. A collision would only add to a change's dependents.
type loadableID uint64

func (u loadable) id() loadableID { return loadableID(hashText(hashSeed+uint64(u.kind), u.name)) }

func (id loadableID) key() key { return key(id >> 32) }

var buildFolders = setOf("dist build lib out")

// loads returns the loadables that a file depends on. Where that is not known it errs towards more.
func (t tracer) loads(f *file) []loadable {
	var loadables []loadable
	if f.family != "" && (f.Dynamic || !f.family.resolved()) {
		loadables = append(loadables, loadable{familyLoadable, string(f.family)})
	}
	// A file that is too large to read, or a link, may load anything.
	if unread := familyOfPath(f.Path); f.Facts == nil && unread != "" && !IsFixture(f.Path) {
		loadables = append(loadables, loadable{familyLoadable, string(unread)})
	}
	switch f.family {
	case rust:
		return append(loadables, t.crateLoadables(f)...)
	case java:
		loadables = append(loadables, loadable{packageLoadable, f.packageScope()})
	case python:
		loadables = append(loadables, pythonAncestors(f.dir, "__init__.py", "conftest.py")...)
	}
	for _, required := range f.Requires {
		spec, member := f.text(required.Spec), f.text(required.Member)
		var m module
		if f.family != java { // its imports name their packages outright
			m = t.locate(f, spec)
		}
		switch {
		case f.family == java && member != "":
			loadables = append(loadables, stem(java, spec+"."+member))
		case f.family == java:
			loadables = append(loadables, loadable{packageLoadable, javaScope(spec)})
		case f.family == golang && spec == "embed":
			loadables = append(loadables, loadable{embeddedLoadable, f.dir})
		case f.family == golang:
			if m.path != "" {
				loadables = append(loadables, loadable{packageLoadable, goScope(m.path)})
			}
		case m.project != "":
			loadables = append(loadables, loadable{folderLoadable, m.project}, loadable{fileLoadable, m.path})
		case m.state == inModule:
			loadables = append(loadables, loadable{fileLoadable, m.path})
		case f.family == javascript && m.state == missing && (inFolder(spec+"/", buildFolders) || strings.Trim(spec, "./") == ""):
			loadables = append(loadables, loadable{familyLoadable, string(javascript)}) // compiled from sources unknown
		}
		if f.family == python {
			loadables = append(loadables, pythonLoadables(m, spec, member)...)
		} else if f.family == javascript && m.state != inModule {
			loadables = append(loadables, stem(javascript, moduleStem(spec)))
		}
	}
	return loadables
}

// pythonLoadables returns what an import loads beside the module itself.
func pythonLoadables(m module, spec, member string) []loadable {
	var loadables []loadable
	if m.state == inModule {
		dir := path.Dir(m.path)
		loadables = pythonAncestors(dir, "__init__.py")
		if member != "" {
			loadables = append(loadables, loadable{fileLoadable, path.Join(dir, member+".py")}, loadable{fileLoadable, path.Join(dir, member, "__init__.py")})
		}
		// A stub stands beside the module that it describes.
		loadables = append(loadables, loadable{fileLoadable, m.path + "i"})
	}
	if m.state != inModule || m.uncertain {
		for word := range strings.SplitSeq(spec+"."+member, ".") {
			if word != "" && (m.state != external || !pythonStandard[word]) {
				loadables = append(loadables, stem(python, word))
			}
		}
	}
	return loadables
}

func pythonAncestors(dir string, names ...string) []loadable {
	var loadables []loadable
	for at := range upwards(dir) {
		for _, name := range names {
			loadables = append(loadables, loadable{fileLoadable, path.Join(at, name)})
		}
	}
	return loadables
}

// crateLoadables returns a Rust file's crate and the crates of the tree that it requires.
// Macros and trait impls act across a crate without any import.
func (g *Graph) crateLoadables(f *file) []loadable {
	own := g.nearestManifest(f.dir, "Cargo.toml")
	if own == nil {
		return []loadable{{familyLoadable, string(rust)}}
	}
	loadables := []loadable{{packageLoadable, "rust:" + own.dir}}
	for _, required := range own.requires {
		for _, project := range g.projects(rust, crateName(required.name)) {
			loadables = append(loadables, loadable{packageLoadable, "rust:" + project.dir})
		}
	}
	return loadables
}

// partOf returns the loadables that a path belongs to. The file need not exist.
func (g *Graph) partOf(p string, f family) []loadable {
	loadables := []loadable{{fileLoadable, p}, {familyLoadable, string(f)}}
	dir := path.Dir(p)
	for at := range upwards(dir) {
		if path.Ext(p) != ".go" {
			loadables = append(loadables, loadable{embeddedLoadable, at})
		}
	}
	switch f {
	case golang:
		if !IsTest(p) {
			loadables = append(loadables, loadable{packageLoadable, goScope(dir)})
		}
	case java:
		if known := g.file(p); known != nil {
			loadables = append(loadables, loadable{packageLoadable, known.packageScope()}, stem(java, known.text(known.Package)+"."+moduleStem(p)))
		}
	case rust:
		if crate := g.nearestManifest(dir, "Cargo.toml"); crate != nil {
			loadables = append(loadables, loadable{packageLoadable, "rust:" + crate.dir})
		}
	case javascript:
		for at := range upwards(dir) {
			if !IsTest(p) {
				loadables = append(loadables, loadable{folderLoadable, at})
			}
		}
		loadables = append(loadables, stem(f, moduleStem(p)))
	case python:
		loadables = append(loadables, stem(f, moduleStem(p)))
	}
	return loadables
}

// Dependents returns, sorted, the paths themselves and every file that can
// depend on them, directly or not. It errs towards more: a Go package, a Java
// package and a Rust crate count as wholes. The paths may be new or deleted.
//
// certain is false if other files may depend on them in ways that imports do
// not show: one is a manifest, test data, or not code in a resolved language.
func (g *Graph) Dependents(paths []string) (files []string, certain bool) {
	certain = true
	reached, visited := map[string]bool{}, map[loadable]bool{}
	type siblings struct {
		dir       string
		testsOnly bool
	}
	grouped := map[siblings]bool{}
	var queue []string
	reach := func(p string) {
		if !reached[p] {
			reached[p] = true
			queue = append(queue, p)
		}
	}
	for _, p := range paths {
		reach(p)
		certain = certain && g.followable(p)
	}
	for i := 0; i < len(queue); i++ {
		p := queue[i]
		family := familyOfPath(p)
		// Assembly, C and embedded files belong to the Go package of their folder.
		if family != golang && i < len(paths) && g.hasGoFiles(path.Dir(p)) && !family.resolved() {
			family = golang
		}
		if group := (siblings{path.Dir(p), strings.HasSuffix(p, "_test.go")}); family == golang && !grouped[group] {
			grouped[group] = true
			for _, sibling := range g.goFiles(group.dir) {
				if !group.testsOnly || sibling.isGoTest() {
					reach(sibling.Path)
				}
			}
		}
		for _, u := range g.partOf(p, family) {
			if !visited[u] {
				visited[u] = true
				for _, importer := range g.importers(u) {
					reach(importer)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(reached)), certain
}

// followable reports whether imports show all that can depend on a path.
func (g *Graph) followable(p string) bool {
	family, f := familyOfPath(p), g.file(p)
	switch {
	case !family.resolved() || IsFixture(p) || f != nil && !f.importsKnown():
		return false
	case family == java:
		return f != nil // only its text says which package it was in
	case family == javascript:
		// Globals and the configuration of tools act without being imported, and so may a component: by its path, or a registry.
		base := path.Base(p)
		isGlobal := strings.HasSuffix(base, ".d.ts") || syntax.LanguageOf(p).IsComponent() || f != nil && !f.isModule() && !IsTest(p)
		return !isGlobal && !strings.Contains(base, ".config.") && !strings.Contains(strings.ToLower(base), "setup") && base[0] != '.'
	case family == python:
		return path.Base(p) != "setup.py"
	}
	return true
}

// emptyBlob is git's id of a file with no text, whose facts say that it was read in part.
var emptyBlob = sha1.Sum([]byte("blob 0\x00"))

func (f *file) importsKnown() bool { return f.Facts != nil && (!f.Partial || f.Blob == emptyBlob) }
