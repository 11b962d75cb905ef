package graph

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// A unit is something that files depend on as a whole: a file, a Go or Java
// package, a Rust crate, all files below a folder, or a whole family.
type unit struct {
	kind unitKind
	name string
}

type unitKind uint8

const (
	fileUnit    unitKind = iota
	packageUnit          // name is a packageScope
	folderUnit           // a workspace package, or a crate
	stemUnit             // any file that an import by this name may mean
	familyUnit
	embeddedUnit // any file below a folder that is not Go
)

func stem(f family, name string) unit { return unit{stemUnit, string(f) + ":" + name} }

// unitID is a hash of a unit. A collision would only add to a change's dependents.
type unitID uint64

func (u unit) id() unitID { return unitID(hashText(hashSeed+uint64(u.kind), u.name)) }

func (id unitID) key() key { return key(id >> 32) }

var buildFolders = setOf("dist build lib out")

// loads returns the units that a file depends on. Where that is not known it errs towards more.
func (t tracer) loads(f *file) []unit {
	var units []unit
	if f.family != "" && (f.Dynamic || !f.family.resolved()) {
		units = append(units, unit{familyUnit, string(f.family)})
	}
	// A file that is too large to read, or a link, may load anything.
	if unread := familyOfPath(f.Path); f.Facts == nil && unread != "" && !IsFixture(f.Path) {
		units = append(units, unit{familyUnit, string(unread)})
	}
	switch f.family {
	case rust:
		return append(units, t.crateUnits(f)...)
	case java:
		units = append(units, unit{packageUnit, f.packageScope()})
	case python:
		units = append(units, pythonAncestors(f.dir, "__init__.py", "conftest.py")...)
	}
	for _, required := range f.Requires {
		spec, member := f.text(required.Spec), f.text(required.Member)
		var m module
		if f.family != java { // its imports name their packages outright
			m = t.locate(f, spec)
		}
		switch {
		case f.family == java && member != "":
			units = append(units, stem(java, spec+"."+member))
		case f.family == java:
			units = append(units, unit{packageUnit, javaScope(spec)})
		case f.family == golang && spec == "embed":
			units = append(units, unit{embeddedUnit, f.dir})
		case f.family == golang:
			if m.path != "" {
				units = append(units, unit{packageUnit, goScope(m.path)})
			}
		case m.project != "":
			units = append(units, unit{folderUnit, m.project})
		case m.state == inModule:
			units = append(units, unit{fileUnit, m.path})
		case f.family == javascript && m.state == missing && (inFolder(spec+"/", buildFolders) || strings.Trim(spec, "./") == ""):
			units = append(units, unit{familyUnit, string(javascript)}) // compiled from sources unknown
		}
		if f.family == python {
			units = append(units, pythonUnits(m, spec, member)...)
		} else if f.family == javascript && m.state != inModule {
			units = append(units, stem(javascript, moduleStem(spec)))
		}
	}
	return units
}

// pythonUnits returns what an import loads beside the module itself.
func pythonUnits(m module, spec, member string) []unit {
	var units []unit
	if m.state == inModule {
		dir := path.Dir(m.path)
		units = pythonAncestors(dir, "__init__.py")
		if member != "" {
			units = append(units, unit{fileUnit, path.Join(dir, member+".py")}, unit{fileUnit, path.Join(dir, member, "__init__.py")})
		}
		// A stub stands beside the module that it describes.
		units = append(units, unit{fileUnit, m.path + "i"})
	}
	if m.state != inModule || m.uncertain {
		for word := range strings.SplitSeq(spec+"."+member, ".") {
			if word != "" && (m.state != external || !pythonStandard[word]) {
				units = append(units, stem(python, word))
			}
		}
	}
	return units
}

func pythonAncestors(dir string, names ...string) []unit {
	var units []unit
	for at := range upwards(dir) {
		for _, name := range names {
			units = append(units, unit{fileUnit, path.Join(at, name)})
		}
	}
	return units
}

// crateUnits returns a Rust file's crate and the crates of the tree that it requires.
// Macros and trait impls act across a crate without any import.
func (g *Graph) crateUnits(f *file) []unit {
	own := g.nearestManifest(f.dir, "Cargo.toml")
	if own == nil {
		return []unit{{familyUnit, string(rust)}}
	}
	units := []unit{{packageUnit, "rust:" + own.dir}}
	for _, required := range own.requires {
		for _, project := range g.projects(rust, crateName(required.name)) {
			units = append(units, unit{packageUnit, "rust:" + project.dir})
		}
	}
	return units
}

// partOf returns the units that a path belongs to. The file need not exist.
func (g *Graph) partOf(p string, f family) []unit {
	units := []unit{{fileUnit, p}, {familyUnit, string(f)}}
	dir := path.Dir(p)
	for at := range upwards(dir) {
		if path.Ext(p) != ".go" {
			units = append(units, unit{embeddedUnit, at})
		}
	}
	switch f {
	case golang:
		if !IsTest(p) {
			units = append(units, unit{packageUnit, goScope(dir)})
		}
	case java:
		if known := g.file(p); known != nil {
			units = append(units, unit{packageUnit, known.packageScope()}, stem(java, known.text(known.Package)+"."+moduleStem(p)))
		}
	case rust:
		if crate := g.nearestManifest(dir, "Cargo.toml"); crate != nil {
			units = append(units, unit{packageUnit, "rust:" + crate.dir})
		}
	case javascript:
		for at := range upwards(dir) {
			if !IsTest(p) {
				units = append(units, unit{folderUnit, at})
			}
		}
		units = append(units, stem(f, moduleStem(p)))
	case python:
		units = append(units, stem(f, moduleStem(p)))
	}
	return units
}

// Dependents returns, sorted, the paths themselves and every file that can
// depend on them, directly or not. It errs towards more: a Go package, a Java
// package and a Rust crate count as wholes. The paths may be new or deleted.
//
// certain is false if other files may depend on them in ways that imports do
// not show: one is a manifest, test data, or not code in a resolved language.
func (g *Graph) Dependents(paths []string) (files []string, certain bool) {
	certain = true
	reached, visited := map[string]bool{}, map[unit]bool{}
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
	case !family.resolved() || IsFixture(p) || f != nil && (f.Facts == nil || f.Partial):
		return false
	case family == java:
		return f != nil // only its text says which package it was in
	case family == javascript:
		// Globals and the configuration of tools act without being imported.
		base := path.Base(p)
		isGlobal := strings.HasSuffix(base, ".d.ts") || f != nil && !f.isModule() && !IsTest(p)
		return !isGlobal && !strings.Contains(base, ".config.") && !strings.Contains(strings.ToLower(base), "setup") && base[0] != '.'
	case family == python:
		return path.Base(p) != "setup.py"
	}
	return true
}
