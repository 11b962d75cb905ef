// Package hosttools finds this machine's toolchains, so that a sandbox can show them and little else.
package hosttools

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Tools is what a sandbox needs to run the programs that the user's shell would.
type Tools struct {
	Path     []string // the PATH inside
	Visible  []string // to show, read-only
	Env      []string // tells the tools where their own parts are
	Versions []string

	GoRoot, GoVersion string   // empty without Go
	GoFetch           []string // the operator's settings for fetching modules
	NpmRegistry       func() string

	lastOnPath []string
}

// Find asks each toolchain where it lives.
func Find() *Tools {
	t := &Tools{}
	t.findGo()
	t.findPython()
	t.findNode()
	t.findRust()
	t.findJava()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		t.addPath(dir)
	}
	for _, dir := range append([]string{"/usr/bin", "/bin"}, t.lastOnPath...) {
		t.addPath(dir)
	}
	for _, dir := range t.Path {
		t.showLinked(dir, 2)
	}
	return t
}

// ask runs one of the operator's own tools, outside any tree, and returns its lines.
// Tools are asked where they live because version managers put shims on the PATH.
func ask(lines int, name string, args ...string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "RUSTUP_AUTO_INSTALL=0")
	output, err := cmd.Output()
	answer := strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
	if err != nil || len(answer) != lines {
		return nil
	}
	return answer
}

func (t *Tools) findGo() {
	answer := ask(7, "go", "env", "GOROOT", "GOVERSION", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOTOOLCHAIN")
	if answer == nil {
		return
	}
	t.show(answer[0])
	t.addPath(filepath.Join(answer[0], "bin"))
	t.Versions = append(t.Versions, answer[1])
	t.GoRoot, t.GoVersion = answer[0], answer[1]
	// Going "direct" would let a changeset's go.mod choose the hosts that this node contacts.
	proxy := strings.TrimSuffix(strings.TrimSuffix(answer[2], ",direct"), "|direct")
	t.Env = append(t.Env, "GOTOOLCHAIN="+answer[6], "GOSUMDB="+answer[3]) // a fetched toolchain is checked against it each time
	t.GoFetch = []string{"GOPROXY=" + proxy, "GONOSUMDB=" + answer[4], "GONOPROXY=" + answer[5]}
}

func (t *Tools) findPython() {
	// The last line is for a .pth file.
	const script = `import sys, site
own = [p for p in sys.path if p.endswith("-packages")]
print(sys.executable, sys.prefix, sys.base_prefix, sys.version.split()[0], site.USER_SITE, f"import site; list(map(site.addsitedir, {own}))", sep="\n")`
	if answer := ask(6, "python3", "-c", script); answer != nil {
		t.showPrefix(answer[1])
		t.showPrefix(answer[2])
		t.show(answer[4])
		t.addToolDir(filepath.Dir(answer[0]))
		t.Versions = append(t.Versions, "python "+answer[3])
		t.Env = append(t.Env, "NODE_PYTHON_SITE="+answer[5])
	}
	if managed := ask(1, "uv", "python", "dir"); managed != nil {
		programs, _ := filepath.Glob(filepath.Join(managed[0], "*/bin")) // none, if the folder's name is no pattern
		for _, dir := range programs {
			t.showPrefix(filepath.Dir(dir))
		}
		t.lastOnPath = programs
	}
}

func (t *Tools) findNode() {
	t.NpmRegistry = sync.OnceValue(func() string { return strings.Join(ask(1, "npm", "config", "get", "registry"), "") })
	if answer := ask(2, "node", "-p", `process.execPath + "\n" + process.version`); answer != nil {
		prefix := filepath.Dir(filepath.Dir(answer[0]))
		t.showPrefix(prefix)
		t.addToolDir(filepath.Dir(answer[0]))
		t.Versions = append(t.Versions, "node "+answer[1])
		t.Env = append(t.Env, "npm_config_nodedir="+prefix) // node-gyp would download the headers that lie there
	}
}

// findRust leaves rustup's stand-ins first on the PATH, so that a project's rust-toolchain.toml holds.
func (t *Tools) findRust() {
	root, version := ask(1, "rustc", "--print", "sysroot"), ask(1, "rustc", "--version")
	if root == nil || version == nil {
		return
	}
	t.Versions = append(t.Versions, strings.Split(version[0], " (")[0])
	for _, match := range cargoFolder.FindAllStringSubmatch(CargoMirrors(), -1) {
		t.show(match[1])
	}
	if home := ask(1, "rustup", "show", "home"); home != nil && t.show(home[0]) {
		t.Env = append(t.Env, "RUSTUP_HOME="+home[0], "RUSTUP_AUTO_INSTALL=0")
		return
	}
	t.showPrefix(root[0])
	t.addToolDir(filepath.Join(root[0], "bin"))
}

func (t *Tools) findJava() {
	if home := os.Getenv("JAVA_HOME"); home != "" && t.show(home) {
		t.Env = append(t.Env, "JAVA_HOME="+home)
		t.addToolDir(filepath.Join(home, "bin"))
	}
}

// showLinked shows the installation that a folder of programs belongs to, and those that its links lead into.
func (t *Tools) showLinked(dir string, depth int) {
	if dir == "/usr/bin" || dir == "/bin" || depth < 0 {
		return
	}
	if filepath.Base(dir) == "bin" {
		t.showPrefix(filepath.Dir(dir))
	}
	entries, _ := os.ReadDir(dir) // a folder on the PATH need not exist
	for _, entry := range entries {
		const maxLinks = 8
		for name, hops := filepath.Join(dir, entry.Name()), 0; hops < maxLinks; hops++ {
			target, err := os.Readlink(name)
			if err != nil {
				break
			}
			if !filepath.IsAbs(target) {
				target = filepath.Join(filepath.Dir(name), target)
			}
			name = target
			if info, err := os.Stat(name); err != nil || info.IsDir() || t.shows(name) {
				continue
			}
			if packages, _, ok := strings.Cut(name, "/node_modules/"); ok {
				t.show(packages + "/node_modules")
			} else if filepath.Base(filepath.Dir(name)) == "bin" {
				t.showLinked(filepath.Dir(name), depth-1)
			} else {
				t.show(name) // its folder may be somebody's project, with secrets
			}
		}
	}
}

func (t *Tools) shows(name string) bool {
	return slices.ContainsFunc(t.Visible, func(dir string) bool { return strings.HasPrefix(name, dir+"/") })
}

// showPrefix shows only an installation's programs: a prefix such as ~/.local holds much else.
func (t *Tools) showPrefix(prefix string) {
	for _, part := range []string{"bin", "lib", "lib64", "libexec", "include", "boot", "conf/logging", "pyvenv.cfg"} {
		t.show(filepath.Join(prefix, part))
	}
}

// show makes a path visible, unless that would show the user's home.
func (t *Tools) show(path string) bool {
	home, _ := os.UserHomeDir() // with no home there is none to protect
	path = filepath.Clean(path)
	if !filepath.IsAbs(path) || path == "/" || path == os.TempDir() || strings.HasPrefix(home+"/", path+"/") {
		return false
	}
	t.Visible = append(t.Visible, path)
	return true
}

// addToolDir puts a tool ahead of its shims. System folders keep their place, so that they shadow nothing.
func (t *Tools) addToolDir(dir string) {
	if dir != "/usr/bin" && dir != "/bin" {
		t.addPath(dir)
	}
}

func (t *Tools) addPath(dir string) {
	if filepath.Base(dir) != "shims" && !slices.Contains(t.Path, dir) && t.show(dir) {
		t.Path = append(t.Path, dir)
	}
}
