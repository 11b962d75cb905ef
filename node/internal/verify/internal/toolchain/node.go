package toolchain

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
)

var isJavaScript = withExtension(".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")

type packageJSON struct {
	dir                                                                   string
	fault                                                                 *Refusal
	Scripts                                                               map[string]any
	Workspaces, PackageManager                                            any
	Dependencies, DevDependencies, OptionalDependencies, PeerDependencies map[string]any
}

func readPackage(t *Tree, dir string) packageJSON {
	manifest := packageJSON{dir: dir}
	file := path.Join(dir, "package.json")
	text := t.Text(file)
	// A field of another type than we expect is the package manager's to judge.
	if broken, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &manifest)); ok && t.Has(file) {
		line := 1 + strings.Count(text[:broken.Offset], "\n")
		manifest.fault = &Refusal{file, fmt.Sprintf("line %d is not valid JSON: %v", line, broken), "Correct the file."}
	}
	return manifest
}

func (m packageJSON) script(name string) string {
	if script, _ := m.Scripts[name].(string); !strings.Contains(script, "no test specified") {
		return strings.TrimSpace(script)
	}
	return ""
}

// withHooks returns a script between those that run before and after it.
func (m packageJSON) withHooks(name string) string {
	parts := slices.DeleteFunc([]string{m.script("pre" + name), m.script(name), m.script("post" + name)}, func(s string) bool { return s == "" })
	if len(parts) < 2 {
		return m.script(name)
	}
	return "(" + strings.Join(parts, "\n) && (") + "\n)"
}

// scriptNames are the usual names of each gate's script, the likeliest first.
var scriptNames = map[Gate][]string{
	Build:     {"build"},
	Typecheck: {"typecheck", "type-check", "check-types", "check:types", "type", "types:check", "test:types", "tsc"},
	Lint:      {"lint"},
	Tests:     {"test"},
}

func (m packageJSON) scriptFor(gate Gate) string {
	if i := slices.IndexFunc(scriptNames[gate], func(name string) bool { return m.script(name) != "" }); i >= 0 {
		return scriptNames[gate][i]
	}
	return ""
}

// members returns the packages of the workspace whose root this is.
func (m packageJSON) members(t *Tree) []packageJSON {
	var listed struct{ Packages []string }
	spelled, _ := json.Marshal(m.Workspaces)
	if file := t.first(m.dir, "pnpm-workspace.yaml"); file != "" {
		_ = yaml.Unmarshal([]byte(t.Text(file)), &listed) // pnpm will say what is wrong with it
	} else if json.Unmarshal(spelled, &listed.Packages) != nil {
		_ = json.Unmarshal(spelled, &listed) // Yarn's longer form
	}
	var members []packageJSON
	for _, file := range t.Under(m.dir, named("package.json")) {
		dir, in := path.Dir(file), false
		for _, pattern := range listed.Packages {
			pattern, excludes := strings.CutPrefix(pattern, "!")
			if doublestar.MatchUnvalidated(path.Clean(pattern), relative(dir, m.dir)) {
				in = !excludes
			}
		}
		if in && dir != m.dir && !strings.Contains(file, "node_modules/") {
			members = append(members, readPackage(t, dir))
		}
	}
	return members
}

func nodeProjects(head, t *Tree) []Project {
	var projects []Project
	taken := map[string]bool{}
	for _, dir := range t.dirsWith(named("package.json")) {
		root := readPackage(t, dir)
		// A package inside a tested one, and without tests of its own, is a demo whatever its name.
		if outer := enclosing(projects, dir); taken[dir] || outer != nil && len(outer.Gates[Tests]) > 0 &&
			(root.script("test") == "" || isAside(relative(dir, outer.Dir)+"/")) {
			continue
		}
		members := root.members(t)
		for _, member := range members {
			taken[member.dir] = true
		}
		p, manager := installNode(t, root, members)
		members = slices.DeleteFunc(members, func(m packageJSON) bool { return IsFixture(m.dir+"/") || inExample(m.dir+"/") })
		for gate := range scriptNames {
			if p.addScript(gate, manager, readPackage(head, dir), root) {
				continue
			}
			if gate == Build && manager.buildAll != "" && slices.ContainsFunc(members, func(m packageJSON) bool { return m.script("build") != "" }) {
				p.add(Build, Command{Script: manager.buildAll, Blame: IfHeadPasses})
				continue
			}
			for _, member := range members {
				p.addScript(gate, manager, readPackage(head, member.dir), member)
			}
		}
		if len(p.Gates[Typecheck]) == 0 && (len(members) == 0 || len(p.Gates[Build]) == 0) {
			for _, m := range append(members, root) {
				p.addTsc(t, manager, m)
			}
		}
		// Documentation that has only to be built is no reason to install a second toolchain.
		if len(p.Gates[Tests]) > 0 || !isAside(dir+"/") {
			projects = append(projects, p)
		}
	}
	return projects
}

// addScript adds a package's script for a gate, and reports whether it has one.
// A change that rewrites the script must pass the head's too, so it cannot switch its own gate off.
func (p *Project) addScript(gate Gate, manager packageManager, before, now packageJSON) bool {
	blame := map[Gate]Blame{Build: IfHeadPasses, Typecheck: ForNewFindings, Lint: ForNewFindings}[gate]
	oldName, name := before.scriptFor(gate), now.scriptFor(gate)
	if name != "" {
		p.add(gate, Command{Dir: now.dir, From: path.Join(now.dir, "package.json"), Script: manager.name + " run " + name, Blame: blame})
	}
	if old := before.withHooks(oldName); oldName != "" && gate != Build && old != now.withHooks(name) {
		p.add(gate, Command{Dir: now.dir, Script: manager.exec + "sh -c " + Quote(old), Blame: blame})
	}
	return name != "" || oldName != "" && gate != Build
}

var runsTsc = regexp.MustCompile(`\btsc\b`)

// addTsc checks the types of a package that has no script for it.
func (p *Project) addTsc(t *Tree, manager packageManager, m packageJSON) {
	settings := t.first(m.dir, "tsconfig.json")
	root := readPackage(t, p.Dir)
	compiler := cmp.Or(m.DevDependencies["typescript"], m.Dependencies["typescript"], root.DevDependencies["typescript"])
	if settings == "" || compiler == nil || runsTsc.MatchString(m.script("build")) {
		return
	}
	script := "tsc --noEmit"
	if strings.Contains(t.Text(settings), `"references"`) {
		script = "tsc --build" // otherwise it would skip the projects that it refers to
	}
	p.add(Typecheck, Command{Dir: m.dir, Script: manager.exec + script, Blame: IfHeadPasses})
}
