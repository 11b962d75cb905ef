package toolchain

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	isNodeManifest = named("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock")
	isNodeSettings = regexp.MustCompile(`(^|/)(\.npmrc|\.yarnrc|\.yarnrc\.yml|\.pnpmfile\.[cm]js|\.yarn/(releases|plugins)/.*)$`).MatchString
	pinnedManager  = regexp.MustCompile(`^(npm|pnpm|yarn)@(\d+\.\d+\.\d+(?:-[\w.]+)?)`)
	yarnRelease    = regexp.MustCompile(`(?m)^yarnPath:.*yarn-(\d+\.\d+\.\d+)\.`)
	oldPnpmLock    = regexp.MustCompile(`^lockfileVersion: '?([56])`)
	localPackage   = regexp.MustCompile(`"(?:file:|\.{1,2}/)[^"]*"`)
	noScripts      = regexp.MustCompile(`(?m)^\s*ignore-scripts\s*=\s*true`)
)

// packageManager is how one of them spells each job.
type packageManager struct {
	name          string
	release       string // its package, at the version to use if neither the project nor the node has one
	frozen, loose string // installs with a lock file and without, which run no scripts
	rebuild       string // runs the dependencies' install scripts
	buildAll      string // builds a workspace's members, each after those that it uses
	exec          string // goes before a dependency's program
	env           []string
}

var (
	npm = packageManager{
		name: "npm", frozen: "npm ci --ignore-scripts", loose: "npm install --ignore-scripts", rebuild: "npm rebuild",
	}
	pnpm = packageManager{
		name: "pnpm", release: "pnpm@10",
		frozen: "pnpm install --frozen-lockfile --ignore-scripts --ignore-pnpmfile", loose: "pnpm install --no-frozen-lockfile --ignore-scripts --ignore-pnpmfile",
		rebuild: "pnpm rebuild --recursive --pending", buildAll: "pnpm --recursive run build",
		// Versions up to 10 read a file, since they blank a false variable for the scripts that they run. Later ones read these.
		env: []string{"npm_config_globalconfig=$DEPS/pnpmrc", "npm_config_store_dir=$CACHE/pnpm", "pnpm_config_store_dir=$CACHE/pnpm",
			"pnpm_config_pm_on_fail=ignore", "pnpm_config_verify_deps_before_run=false", "pnpm_config_side_effects_cache=false"},
	}
	yarnClassic = packageManager{
		name: "yarn", release: "yarn@1", frozen: "yarn install --frozen-lockfile --ignore-scripts", loose: "yarn install --ignore-scripts", rebuild: "npm rebuild",
		env: []string{"YARN_IGNORE_PATH=1"},
	}
	yarn = packageManager{
		name: "yarn", release: "@yarnpkg/cli-dist@4", frozen: "yarn install --immutable --mode=skip-build", loose: "yarn install --no-immutable --mode=skip-build",
		rebuild: "yarn rebuild", buildAll: "yarn workspaces foreach --all --topological-dev run build", exec: "yarn exec ",
		env: []string{"YARN_IGNORE_PATH=1", "YARN_GLOBAL_FOLDER=$DEPS/yarn", "YARN_ENABLE_TELEMETRY=0"},
	}
)

// Without the network, the tools would go on asking for minutes. The fetch has checked the lock file already.
var (
	offline = []string{"COREPACK_ENABLE_NETWORK=0", "npm_config_fetch_retries=0", "pnpm_config_fetch_retries=0", "pnpm_config_trust_lockfile=true"}
	online  = []string{"npm_config_cache=$CACHE/npm", "npm_config_git=git", "npm_config_fetch_retries=2", "pnpm_config_fetch_retries=2", "pnpm_config_trust_lockfile=false"}
)

// keepGoing is the sh that runs install scripts. One that needs the network, such as a browser's, must not stop the others.
const keepGoing = `#!/bin/sh
test -z "$IN_SCRIPT" || exec /bin/sh "$@"
IN_SCRIPT=1 /bin/sh "$@" || echo "the install script of $npm_package_name failed" >>"$TMPDIR/failed"
`

// pnpmSettings keeps pnpm from wanting the network or its store once it has fetched.
const pnpmSettings = "manage-package-manager-versions=false\npackage-manager-strict=false\nverify-deps-before-run=false\nside-effects-cache=false\n"

// chooseManager returns the package manager, the version that the project pins if it does, and its lock file if it has one.
func chooseManager(t *Tree, root packageJSON) (manager packageManager, version, lock string) {
	locks := map[string]string{
		"pnpm": t.first(root.dir, "pnpm-lock.yaml"), "yarn": t.first(root.dir, "yarn.lock"), "npm": t.first(root.dir, "npm-shrinkwrap.json", "package-lock.json"),
	}
	yarnSettings := t.Text(path.Join(root.dir, ".yarnrc.yml"))
	name := "npm"
	switch pin := pinnedManager.FindStringSubmatch(fmt.Sprint(root.PackageManager)); {
	case pin != nil:
		name, version = pin[1], pin[2]
	case locks["pnpm"] != "" || t.first(root.dir, "pnpm-workspace.yaml") != "":
		name = "pnpm"
	case locks["yarn"] != "":
		name = "yarn"
		if release := yarnRelease.FindStringSubmatch(yarnSettings); release != nil {
			version = release[1]
		}
	}
	switch lock = locks[name]; {
	case name == "npm":
		return npm, "", lock
	case name == "pnpm":
		manager = pnpm
		if old := oldPnpmLock.FindStringSubmatch(t.Text(lock)); old != nil {
			manager.release = map[string]string{"5": "pnpm@7", "6": "pnpm@8"}[old[1]]
		}
		return manager, version, lock
	case strings.HasPrefix(version, "1.") || version == "" && !strings.Contains(t.Text(lock), "\n__metadata:"):
		return yarnClassic, version, lock
	}
	return yarn, version, lock
}

// installNode returns a project that is installed and has no gates yet.
func installNode(t *Tree, root packageJSON, members []packageJSON) (Project, packageManager) {
	manager, version, lock := chooseManager(t, root)
	p := Project{
		Dir: root.dir, From: cmp.Or(lock, path.Join(root.dir, "package.json")), isSource: isJavaScript,
		Needs:    []Tool{{"node", "Node.js from https://nodejs.org"}, {"npm", "npm, which comes with Node.js"}},
		Files:    map[string]string{"keep-going/sh": keepGoing, "pnpmrc": pnpmSettings},
		Settings: isNodeSettings, Logins: []string{".npmrc", ".yarnrc", "npm_config_", "NPM_CONFIG_", "NPM_TOKEN", "NODE_AUTH_TOKEN"},
		Env:       []string{"npm_config_update_notifier=false", "npm_config_audit=false", "npm_config_fund=false", "HUSKY=0"},
		Installed: slices.Concat(offline, manager.env),
		Programs:  []string{path.Join("$TREE", root.dir, "node_modules/.bin")},
	}
	if manager.exec != "" {
		p.Logins = nil // Yarn's plugins, which are files of the head, run during its install
	}
	if manager.release != "" {
		p.addManager(manager, version)
	}
	packages := append(slices.Clone(members), root)
	p.Manifests = nodeManifests(t, packages)
	for _, m := range packages {
		p.Refusal = cmp.Or(p.Refusal, m.fault)
	}
	if t.HasFolder(path.Join(p.Dir, "node_modules")) {
		return p, manager
	}
	if manager.release != "" || len(members) > 0 || len(root.Dependencies)+len(root.DevDependencies)+len(root.OptionalDependencies)+len(root.PeerDependencies) > 0 {
		install := Fetch{Script: manager.loose, Env: slices.Clip(online)}
		if lock != "" {
			install.Script = manager.frozen
		}
		p.ByHand = []string{manager.byHand(version, install.Script)}
		if manager.name == "pnpm" && lock != "" { // what the project's hooks did is in the lock file, so they need not run
			install.Gist, install.Script = install.Script, `sed -i.old '/^pnpmfileChecksum:/d' pnpm-lock.yaml && rm pnpm-lock.yaml.old && `+install.Script
		}
		if manager.name == "yarn" && manager.exec == "" {
			install.Env = append(install.Env, "YARN_CACHE_FOLDER=$CACHE/yarn")
		}
		p.Fetch, p.Prepare = append(p.Fetch, install), []Command{{Gist: manager.rebuild,
			Script: `chmod +x "$DEPS/keep-going/sh" && PATH=$DEPS/keep-going:$PATH ` + manager.rebuild + ` && ! cat "$TMPDIR/failed" 2>/dev/null`}}
	}
	if !noScripts.MatchString(t.Text(path.Join(p.Dir, ".npmrc"))) {
		for _, m := range packages {
			for _, name := range []string{"preinstall", "install", "postinstall", "prepare"} {
				// The script named install brings its two hooks along.
				if m.script(name) != "" && (m.script("install") == "" || name == "install" || name == "prepare") {
					p.add(Install, Command{Dir: m.dir, From: path.Join(m.dir, "package.json"), Script: manager.name + " run " + name, Blame: IfHeadPasses})
				}
			}
		}
	}
	return p, manager
}

// scriptsOff matches what keeps an install from running code. A person's own install runs it.
var scriptsOff = regexp.MustCompile(` --(ignore-scripts|ignore-pnpmfile|mode=skip-build)`)

// byHand spells an install for a machine that may lack the package manager.
func (m packageManager) byHand(version, install string) string {
	install = scriptsOff.ReplaceAllString(install, "")
	if m.release == "" {
		return install
	}
	release := m.release
	if version != "" {
		release = release[:strings.LastIndex(release, "@")+1] + version
	}
	return fmt.Sprintf("if command -v %s >/dev/null; then %s; else npx --yes --package %s %[2]s; fi", m.name, install, release)
}

// addManager fetches the package manager itself, unless the node has the right one. If that fails, the node's will do.
func (p *Project) addManager(manager packageManager, version string) {
	at := strings.LastIndex(manager.release, "@") + 1
	release, wanted := manager.release, manager.release[at:]+".*"
	if version != "" {
		release, wanted = release[:at]+version, version
	}
	home := "$DEPS/" + manager.name + "-" + release[at:]
	p.Managers = home + "/bin"
	p.Fetch = append(p.Fetch, Fetch{
		Script: fmt.Sprintf(`case $(%s --version 2>&1) in %s) ;; *) npm install --global --ignore-scripts --prefix "%s" %s; esac`, manager.name, wanted, home, release),
		Gist:   "npm install --global " + release + " # unless the node has it",
		Env:    online, Optional: true,
	})
}

// nodeManifests lists what an install reads of a change: manifests, patches, and the packages that they name by path.
func nodeManifests(t *Tree, packages []packageJSON) []string {
	root := packages[len(packages)-1].dir
	files := t.Under(root, func(file string) bool {
		return isNodeManifest(file) && slices.ContainsFunc(packages, func(m packageJSON) bool { return m.dir == path.Dir(file) }) ||
			path.Ext(file) == ".patch" && !IsFixture(file) || strings.Contains(file, ".yarn/cache/")
	})
	for _, m := range packages {
		for _, spec := range localPackage.FindAllString(fmt.Sprintf("%q", []any{m.Dependencies, m.DevDependencies, m.OptionalDependencies}), -1) {
			local := path.Join(m.dir, strings.TrimPrefix(strings.Trim(spec, `"`), "file:"))
			files = append(files, t.Under(".", func(file string) bool { return isWithin(file, local) })...)
		}
	}
	return files
}
