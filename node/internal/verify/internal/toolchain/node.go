package toolchain

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
)

type node struct{}

func (node) name() string           { return "node" }
func (node) roots(t *Tree) []string { return dirsWith(t, nil, "package.json") }

func (node) isSource(file string) bool {
	return withExtension(".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")(file)
}

type packageJSON struct {
	Scripts                                                               map[string]any
	Workspaces                                                            any
	Dependencies, DevDependencies, OptionalDependencies, PeerDependencies map[string]string
	Overrides                                                             json.RawMessage
}

func readPackageJSON(t *Tree, dir string) (packageJSON, error) {
	var manifest packageJSON
	err := json.Unmarshal([]byte(cmp.Or(t.text(path.Join(dir, "package.json")), "{}")), &manifest)
	return manifest, err
}

func (m packageJSON) script(name string) string {
	script, _ := m.Scripts[name].(string)
	return strings.TrimSpace(script)
}

// installRoot returns the folder in which npm installs for dir: the workspace's root, if it is in one.
func installRoot(t *Tree, dir string) string {
	for above := dir; above != "." && !t.has(path.Join(dir, "package-lock.json")); {
		above = path.Dir(above)
		if manifest, err := readPackageJSON(t, above); err == nil && manifest.Workspaces != nil {
			return above
		}
	}
	return dir
}

var (
	remoteSpec   = regexp.MustCompile(`://|^(git|github|gitlab|bitbucket|gist)[:+@]|^[\w-][\w.-]*/`)
	isNpmLock    = named("package-lock.json", "npm-shrinkwrap.json")
	isNpmInstall = named("package.json", "package-lock.json", "npm-shrinkwrap.json")
)

func (node) fetch(ctx context.Context, w *Workspace, p Project) Outcome {
	if !w.host.has("node") {
		return missingTool("node", "Node.js from https://nodejs.org")
	}
	// pnpm and Corepack would try to download the version that package.json pins, for minutes.
	w.env = append(w.env, "npm_config_manage_package_manager_versions=false", "COREPACK_ENABLE_NETWORK=0")
	root := installRoot(w.files, p.Dir)
	modules := path.Join(root, "node_modules")
	committed := w.files.has(modules) || len(w.files.under(modules, func(string) bool { return true })) > 0
	if committed || slices.Contains(w.modules, modules) {
		return Outcome{}
	}
	manifests := w.files.under(root, func(file string) bool {
		return isNpmInstall(file) && !IsFixture(file) && installRoot(w.files, path.Dir(file)) == root
	})
	if needed, outcome := needsInstall(w.files, manifests); !needed {
		return outcome
	}
	if !w.host.has("npm") {
		return missingTool("npm", "npm, which comes with Node.js")
	}
	cache, err := w.storeDir("npm")
	if err != nil {
		return Outcome{Err: err}
	}
	verb := "install"
	if slices.ContainsFunc(manifests, func(file string) bool { return isNpmLock(file) && path.Dir(file) == root }) {
		verb = "ci"
	}
	env := []string{"npm_config_cache=" + w.host.box.Path(cache), "npm_config_update_notifier=false", "npm_config_git=false",
		"npm_config_replace_registry_host=always"}
	if registry := w.host.npmRegistry(); registry != "" {
		env = append(env, "npm_config_registry="+registry)
	}
	installed, outcome := w.fetched(ctx, download{
		files: w.files.texts(manifests), dir: root, env: env, mounts: []sandbox.Mount{writable(cache)},
		args: []string{"npm", verb, "--ignore-scripts", "--no-audit", "--no-fund"},
	})
	for _, file := range manifests {
		if outcome.OK() && path.Base(file) == "package.json" {
			outcome.Err = w.attachModules(installed, path.Join(path.Dir(file), "node_modules"))
		}
	}
	return outcome
}

func needsInstall(t *Tree, manifests []string) (bool, Outcome) {
	needed := false
	for _, file := range manifests {
		if isNpmLock(file) {
			continue
		}
		manifest, err := readPackageJSON(t, path.Dir(file))
		if err != nil {
			return false, refusal(file, "package.json cannot be read: "+err.Error(), "Correct the file.")
		}
		if strings.Contains(string(manifest.Overrides), "://") {
			return false, notFromRegistry(file, "in overrides")
		}
		needed = needed || manifest.Workspaces != nil
		for _, specs := range []map[string]string{manifest.Dependencies, manifest.DevDependencies, manifest.OptionalDependencies, manifest.PeerDependencies} {
			for _, name := range slices.Sorted(maps.Keys(specs)) {
				if remoteSpec.MatchString(specs[name]) {
					return false, notFromRegistry(file, name)
				}
				needed = true
			}
		}
	}
	return needed, Outcome{}
}

// attachModules shows an installed node_modules in the tree, read-only but for the folders that tools use as caches.
func (w *Workspace) attachModules(installed, modules string) error {
	source, target := filepath.Join(installed, modules), filepath.Join(w.tree.Dir, modules)
	if !isRealDir(installed, modules) || w.files.has(modules) || slices.Contains(w.modules, modules) {
		return nil
	}
	w.modules = append(w.modules, modules)
	if w.host.box.Bare() {
		return os.CopyFS(target, os.DirFS(source))
	}
	w.use(sandbox.Mount{Source: source, Target: w.inside(modules)})
	for _, cache := range []string{".cache", ".tmp", ".vite", ".vite-temp"} {
		if err := os.MkdirAll(filepath.Join(source, cache), 0o755); err != nil {
			return err
		}
		w.use(sandbox.Mount{Target: w.inside(path.Join(modules, cache))})
	}
	return os.MkdirAll(target, 0o755)
}

func (l node) check(ctx context.Context, w *Workspace, p Project, gate Gate, selected Selection) Outcome {
	manifest, err := readPackageJSON(p.settings, p.Dir)
	if err != nil { // a change that repairs the file brings its own scripts
		manifest, _ = readPackageJSON(w.files, p.Dir)
	}
	var script string
	switch gate {
	case Typecheck:
		script = cmp.Or(manifest.script("typecheck"), manifest.script("type-check"))
		if script == "" && p.settings.has(path.Join(p.Dir, "tsconfig.json")) {
			script = "tsc --noEmit --pretty false"
		}
	case Lint:
		script = manifest.script("lint")
	case Tests:
		script = l.testScript(w.files, p, manifest, selected)
	}
	if script == "" {
		return Outcome{}
	}
	return w.run(ctx, command{dir: p.Dir, args: []string{"sh", "-c", script}})
}

var (
	isNodeTest     = regexp.MustCompile(`(^|/)(test|__tests__)/|(^|/)test[-.][^/]*$|(^|[-_./])(test|spec)\.\w+$`).MatchString
	isTestConfig   = regexp.MustCompile(`(^|/)(jest|vite|vitest)\.(config|workspace)\.\w+$`).MatchString
	hiddenImports  = regexp.MustCompile(`setupFiles|globalSetup|moduleNameMapper|alias|testMatch|testRegex|include|preset|projects`)
	narrowableTest = map[string]string{
		"node --test": "node --test",
		"jest":        "jest --passWithNoTests --runTestsByPath",
		"vitest":      "vitest run --passWithNoTests",
		"vitest run":  "vitest run --passWithNoTests",
	}
)

// testScript narrows the test script only where it is a known runner with nothing that hides an import.
func (l node) testScript(t *Tree, p Project, manifest packageJSON, selected Selection) string {
	script := manifest.script("test")
	if script == "" || strings.Contains(script, "no test specified") {
		return ""
	}
	if before := manifest.script("pretest"); before != "" {
		return "(" + before + "\n) && (" + script + "\n)"
	}
	runner, known := narrowableTest[script]
	settings := p.settingsText("package.json")
	for _, file := range t.under(p.Dir, isTestConfig) {
		settings += t.text(file)
	}
	if selected.All || !known || hiddenImports.MatchString(settings) {
		return script
	}
	tests := t.under(p.Dir, func(file string) bool {
		return l.isSource(file) && isNodeTest(file) && (selected.has(file) || nodeLaunches.MatchString(t.text(file)))
	})
	if len(tests) == 0 {
		return ""
	}
	// Given a file by name, node runs it even if it would not have picked it itself.
	if script == "node --test" && slices.ContainsFunc(tests, func(file string) bool {
		return !withExtension(".js", ".mjs", ".cjs")(file) || strings.Contains(path.Base(file), "spec.") || strings.Contains(file, "__tests__")
	}) {
		return script
	}
	return runner + " " + shellWords(arguments(tests, p.Dir))
}
