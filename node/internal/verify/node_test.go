package verify

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// npmPackage returns a registry's files for the releases of one package, the newest last.
func npmPackage(t *testing.T, releases ...files) files {
	t.Helper()
	served, versions, times := files{}, map[string]any{}, map[string]string{}
	var manifest map[string]any
	for _, release := range releases {
		manifest = nil
		if err := json.Unmarshal([]byte(release["package.json"]), &manifest); err != nil {
			t.Fatal(err)
		}
		packed := files{}
		for name, text := range release {
			packed["package/"+name] = text
		}
		name := fmt.Sprintf("/%s/-/%[1]s-%s.tgz", manifest["name"], manifest["version"])
		served[name] = tarballOf(t, packed)
		sum := sha512.Sum512([]byte(served[name]))
		manifest["dist"] = map[string]string{"tarball": "{url}" + name, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
		versions[fmt.Sprint(manifest["version"])], times[fmt.Sprint(manifest["version"])] = manifest, "2020-01-01T00:00:00Z"
	}
	listing, _ := json.Marshal(map[string]any{"name": manifest["name"], "dist-tags": map[string]any{"latest": manifest["version"]}, "versions": versions, "time": times})
	served[fmt.Sprint("/", manifest["name"])] = string(listing)
	return served
}

// twoAt is a package whose install script notes whether it could reach the registry.
func twoAt(version string) files {
	return files{
		"package.json": `{"name": "two", "version": "` + version + `", "scripts": {"postinstall": "node build.js"}}`,
		"build.js":     `require("fs").writeFileSync("built.js", "module.exports = " + Object.keys(require("os").networkInterfaces()).length)`,
		"index.js":     `exports.version = "` + version + `"; exports.interfaces = require("./built")`,
	}
}

// browser is a package whose install script cannot work, and comes before the others.
var browser = files{"package.json": `{"name": "a-browser", "version": "1.0.0", "scripts": {"install": "exit 1"}}`}

var nodeWorkspace = files{
	"package.json":           `{"name": "root", "private": true, "workspaces": ["packages/*"]}`,
	"packages/rate/index.js": "exports.rate = 1\n", "packages/rate/package.json": `{"name": "rate", "version": "1.0.0"}`,
	"packages/cart/package.json": `{"name": "cart", "version": "1.0.0", "dependencies": {"rate": "1.0.0", "two": "^1.0.0", "a-browser": "1"}, "scripts": {"test": "node cart.test.js"}}`,
	"packages/cart/cart.test.js": `const assert = require("assert"), test = require("node:test"), two = require("two")
test("the lock file holds", () => assert.equal(two.version, "1.0.0"))
test("the install script had only loopback", () => assert.equal(two.interfaces, 1))
test("rate is one", () => assert.equal(require("rate").rate, 1))
`,
	"examples/shop/package.json": `{"dependencies": {"unpublished": "1"}, "scripts": {"test": "exit 1"}}`,
	"app/package.json":           `{"dependencies": {"unpublished": "1"}}`,
}

// linkTool puts a link to one of the programs of .ci/tools first on the PATH.
func linkTool(t *testing.T, folder, program string) {
	t.Helper()
	if toolsFolder == "" {
		skip(t, program+" is not installed")
	}
	links := t.TempDir()
	if err := os.Symlink(filepath.Join(toolsFolder, folder, "bin", program), filepath.Join(links, program)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", links+":"+os.Getenv("PATH"))
}

func TestTheLockFileChoosesNodesPackageManager(t *testing.T) {
	for _, c := range []struct {
		folder, program, locking, lock, install string
		settings                                files
	}{
		{"", "npm", "npm install --package-lock-only", "package-lock.json", "npm ci", files{}},
		{"pnpm-10", "pnpm", "pnpm install --lockfile-only", "pnpm-lock.yaml", "pnpm install --frozen-lockfile",
			files{"pnpm-workspace.yaml": "packages: [packages/*]\nlinkWorkspacePackages: true\nonlyBuiltDependencies: [a-browser, two]\n",
				".pnpmfile.cjs": "exports.hooks = {readPackage: manifest => manifest}"}},
		{"yarn-1", "yarn", "yarn install --ignore-scripts --cache-folder ~/cache", "yarn.lock", "yarn install --frozen-lockfile", files{}},
		{"yarn-4", "yarn", "yarn install --mode=skip-build", "yarn.lock", "yarn install --immutable", files{}},
	} {
		t.Run(c.install, func(t *testing.T) {
			if needs(t, "npm"); c.folder != "" {
				linkTool(t, c.folder, c.program)
			}
			server := registry(t, npmPackage(t, twoAt("1.0.0")).with(npmPackage(t, browser)))
			head := byHand(t, nodeWorkspace.with(c.settings).with(files{
				".npmrc": "registry=" + server.URL + "\n", ".yarnrc.yml": "npmRegistryServer: " + server.URL + "\nunsafeHttpWhitelist: [127.0.0.1]\nenableScripts: true\n",
			}), c.locking, c.lock)
			server.publish(npmPackage(t, twoAt("1.0.0"), twoAt("1.1.0")))
			t.Setenv("npm_config_registry", server.URL)
			r := newRunner(t, Config{})
			lands(t, r, head, files{"packages/rate/index.js": "exports.rate = 2 - 1\n"}, "$ "+c.install, "a-browser")
			server.Close()
			refused(t, r, head, files{"packages/rate/index.js": "exports.rate = 2\n"}, "rate is one", "!--- dependencies")
		})
	}
}

func TestThePinnedPackageManagerIsFetched(t *testing.T) {
	if needs(t, "npm"); toolsFolder == "" {
		skip(t, "yarn is not installed")
	}
	release, installed := files{}, os.DirFS(filepath.Join(toolsFolder, "yarn-1/lib/node_modules/yarn"))
	err := fs.WalkDir(installed, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = fs.ReadFile(installed, name)
			release[name] = string(text)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	release["package.json"] = `{"name": "yarn", "version": "1.99.0", "bin": {"yarn": "bin/yarn.js"}}`
	t.Setenv("npm_config_registry", registry(t, npmPackage(t, release)).URL)
	head := files{"package.json": `{"packageManager": "yarn@1.99.0", "scripts": {"test": "echo $npm_execpath"}}`}
	lands(t, newRunner(t, Config{}), head, files{"a.js": ""}, "/deps/yarn-1.99.0/")
}

func TestNpmRunsWithTheProjectsSettings(t *testing.T) {
	t.Parallel()
	plain := func(name, more string) files {
		return files{"package.json": `{"name": "` + name + `", "version": "1.0.0"` + more + `}`, "index.js": ""}
	}
	server := registry(t, npmPackage(t, twoAt("1.0.0")).
		with(npmPackage(t, plain("plugin", `, "peerDependencies": {"two": "^7"}`))).
		with(npmPackage(t, browser)))
	elsewhere := registry(t, files{})
	manifest := func(more string) string {
		return `{"scripts": {"test": "node a.js"}, "dependencies": {"two": "1", "plugin": "1", "a-browser": "1", "packed": "file:packed.tgz"` + more + `}}`
	}
	head := files{
		".npmrc": "registry=" + server.URL + "\nlegacy-peer-deps=true\n", "package.json": manifest(""), "a.js": `require("two"), require("packed")`,
		"packed.tgz": tarballOf(t, files{"package/package.json": `{"name": "packed", "version": "1.0.0"}`, "package/index.js": ""}),
	}
	r := newRunner(t, Config{Slots: 1}, "npm")
	// The next run must find the dependency as it was installed.
	lands(t, r, head, files{"a.js": head["a.js"] + `, require("fs").writeFileSync("node_modules/two/index.js", "throw 1")`}, "the install script of a-browser failed")
	lands(t, r, head, files{"b.js": ""}, "!--- dependencies")

	moved := files{".npmrc": "registry=" + elsewhere.URL + "\nlegacy-peer-deps=true\n"}
	refused(t, r, head, moved, "error .npmrc", "have an operator land")
	refused(t, r, head, files{"package.json": manifest(`, "three": "` + elsewhere.URL + `/three.tgz"`)}, "which the head does not use")
	if elsewhere.wasAsked("") {
		t.Error("a change chose whom the node contacts")
	}
	byOperator := jobFor(t, head, moved)
	byOperator.Trusted = &byOperator.Tree
	if _, err := r.Run(t.Context(), byOperator, nil); err != nil || !elsewhere.wasAsked("two") {
		t.Errorf("an operator's change did not choose the registry: %v", err)
	}
	report := judged(t, r, head, files{"package.json": manifest(`, "three": "1"`)}, false, "three")
	if install := report.Steps[2]; report.Unavailable || len(install.Findings) != 1 || install.Findings[0].Suggestion == "" {
		t.Errorf("a failed install needs a short summary and a next step: %+v", install)
	}
}

func TestAChangeCannotSwitchOffItsOwnScript(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "npm")
	head := files{"web/package.json": `{"scripts": {"test": "grep -q 1 a.js"}}`, "web/a.js": "1\n"}
	refused(t, r, head, files{"web/package.json": `{"scripts": {"test": "true"}}`, "web/a.js": "2\n"})
	refused(t, r, head, files{"web/package.json": `{"scripts": {"test": "false"}}`})
}

func TestWhatTheHeadCannotBuildIsNotHeldAgainstAChange(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "npm")
	head := files{"package.json": `{"scripts": {"postinstall": "cp a.js made.js", "build": "sh build.sh", "test": "cmp a.js made.js"}}`, "a.js": "1\n", "build.sh": "true"}
	refused(t, r, head, files{"build.sh": "false"}, "build: failed")
	lands(t, r, head.with(files{"build.sh": "false"}), files{"a.js": "2\n"}, "install: passed", "build: skipped", "The head fails this too")
}

func TestMissingToolSaysWhatToInstall(t *testing.T) {
	t.Parallel()
	head := files{"package.json": `{"scripts": {"lint": "no-such-linter ."}}`, "a.js": ""}
	if report := judged(t, newRunner(t, Config{}, "npm"), head, files{"a.js": "1\n"}, false, "Install no-such-linter"); !report.Unavailable {
		t.Error("the change is blamed")
	}
}
