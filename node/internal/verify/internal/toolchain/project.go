// Package toolchain finds the projects in a tree, and says which of their own
// tools' commands install and check them. It runs nothing.
package toolchain

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Gate is one of the detected gates.
type Gate string

// The detected gates.
const (
	Install   Gate = "install" // the part of an install that runs the project's own code
	Build     Gate = "build"
	Typecheck Gate = "typecheck"
	Lint      Gate = "lint"
	Tests     Gate = "affected_tests"
)

// Gates lists them in the order in which they run.
var Gates = []Gate{Install, Build, Typecheck, Lint, Tests}

// Blame says when a command's failure is held against a change.
type Blame int

// The kinds of blame, from the strictest.
const (
	Always Blame = iota
	// ForNewFindings excuses the findings that the head has too.
	ForNewFindings
	// IfHeadPasses also excuses a failure of the head that names no findings.
	// It is for commands that may need the network, or that the project never asked for.
	IfHeadPasses
)

// Command is a script for sh.
//
// In a set-up command, and in a variable's value, $TREE is the checkout, $DEPS a folder for
// what is installed outside it, and $CACHE a folder for downloads, which only a Fetch may write.
type Command struct {
	Dir, Script string
	Gist        string // as in Fetch
	From        string // the file that defines it, if that is not the project's
	// Whole follows Script when a run is not narrowed.
	Whole  string
	Narrow Narrowing
	Blame  Blame
	// NoTests is the exit code by which a test runner says that it had nothing to run.
	NoTests int
	// CompilesGo marks a command that runs none of the project's code.
	CompilesGo bool
}

// Line returns the command as one would type it in its folder, for a whole run.
func (c Command) Line() string {
	return strings.TrimSpace(cmp.Or(c.Gist, c.Script) + " " + c.Whole)
}

// Fetch is a step of an install. It has the network, so it must run none of the project's code.
type Fetch struct {
	Script string
	// Gist, if set, is what a person would type in place of a script that is mostly plumbing.
	Gist string
	Env  []string
	// Optional lets the gates show whether they needed what the step failed to get.
	Optional bool
	// Ask marks a step that has no network and can write nothing, and so may run the project's code.
	// What the pattern's group matches in its output are the arguments of the steps after it.
	Ask *regexp.Regexp
}

// Line returns the step as it is shown to people.
func (f Fetch) Line() string { return cmp.Or(f.Gist, f.Script) }

// Tool is a program that a project needs on the node.
type Tool struct{ Program, Install string }

// Project is a folder that one set of tools builds.
type Project struct {
	Dir   string
	From  string // the file that chose the tools
	Needs []Tool

	// Manifests are the files of the change that the install reads.
	Manifests []string
	// Settings matches those that it reads from the head, since they choose registries or are programs.
	Settings func(string) bool
	// Logins are the node's own settings for the tools: files in its home, and prefixes of variables.
	Logins []string
	Files  map[string]string // written to $DEPS before the install
	Fetch  []Fetch
	// Prepare runs once after Fetch, with no network, for the dependencies' install scripts and builds.
	Prepare []Command
	// ByHand is the same install for a person's own checkout, outside the sandbox: lines for sh, in Dir.
	ByHand []string
	// Repositories is not nil for a build that resolves as it runs. These are the ones that the head names.
	Repositories []string

	Gates map[Gate][]Command
	// Env is for every command, and Installed too unless the policy's setup has replaced the install.
	Env, Installed []string
	// Managers is a folder that the install puts its own tool in.
	Managers string
	// Programs and Imports go on PATH and PYTHONPATH, but not for Fetch: they hold code that a change chooses.
	Programs, Imports []string

	UsesOthers bool   // its commands may run those of any project
	GoPrefix   string // goes before each go command

	// Bystander says that the change is to other projects. This one then counts only as far as it works on the head.
	Bystander bool

	// Narrows matches the files whose effect on the gates the graph can follow. It is nil if there are none.
	Narrows func(string) bool
	// Refusal, if set, is why the project cannot be checked.
	Refusal *Refusal

	isSource func(string) bool
}

// Refusal is a fault in a tree, and the next step.
type Refusal struct{ Path, Cause, Advice string }

// IsGo reports whether the project is a Go module.
func (p Project) IsGo() bool { return path.Base(p.From) == "go.mod" }

func (p *Project) add(gate Gate, c Command) {
	if p.Gates == nil {
		p.Gates = map[Gate][]Command{}
	}
	if c.Dir == "" {
		c.Dir = p.Dir
	}
	p.Gates[gate] = append(p.Gates[gate], c)
}

// finder returns the projects of one kind in tree. head says what a change may not choose for itself.
type finder func(head, tree *Tree) []Project

// Detect returns the projects of tree, and those of the head whose code is still there.
// A change can therefore add gates, but cannot shed them by deleting a manifest.
func Detect(head, tree *Tree) []Project {
	var projects []Project
	withoutTests := func(_, tree *Tree) []Project { return makefiles(tree, projects) }
	// Submodules come first, since a workspace may have members in them.
	for _, find := range []finder{submodules, goModules, pythonProjects, nodeProjects, cargoProjects, mavenProjects, gradleProjects, withoutTests} {
		current := find(head, tree)
		if head != tree {
			current = append(current, stranded(find(head, head), current, tree)...)
		}
		projects = append(projects, current...)
	}
	return projects
}

// MarkBystanders sets Bystander on the projects that none of the changed files belongs to.
func MarkBystanders(projects []Project, changed []string) []Project {
	touched := make([]bool, len(projects))
	for _, file := range changed {
		holds := func(p Project) bool { return isUnder(file, p.Dir) && len(p.Gates) > 0 }
		owns := func(p Project) bool { return holds(p) && p.isSource != nil && p.isSource(file) }
		if !slices.ContainsFunc(projects, owns) {
			owns = holds
		}
		for i, p := range projects {
			touched[i] = touched[i] || owns(p) || slices.Contains(p.Manifests, file) || !slices.ContainsFunc(projects, holds)
		}
	}
	for i := range projects {
		projects[i].Bystander = len(changed) > 0 && !touched[i]
	}
	return projects
}

// stranded returns the old projects that have source files in tree which no current project holds.
func stranded(old, current []Project, tree *Tree) []Project {
	return slices.DeleteFunc(old, func(p Project) bool {
		return p.isSource == nil || len(tree.own(p.Dir, func(file string) bool {
			return p.isSource(file) && !slices.ContainsFunc(current, func(c Project) bool { return isUnder(file, c.Dir) })
		})) == 0
	})
}

// enclosing returns the innermost of the projects above dir. They are in the order of dirsWith.
func enclosing(projects []Project, dir string) *Project {
	for i := len(projects) - 1; i >= 0; i-- {
		if isUnder(dir, projects[i].Dir) {
			return &projects[i]
		}
	}
	return nil
}

// IsSettings reports whether a file can change which commands the detected gates run, or what they install.
func IsSettings(file string) bool {
	return isPythonSettings(file) || isNodeManifest(file) || isNodeSettings(file) || isCargoManifest(file) || isCargoSettings(file) ||
		isGoManifest(file) || isJVMBuild(file) || isMakefile(file) || named("tsconfig.json", "clippy.toml", ".gitmodules")(file)
}
