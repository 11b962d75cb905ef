// Package checkout puts a tree on disk with its dependencies, and runs commands on it in the sandbox.
package checkout

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Host is this machine's toolchains, and the sandbox in which they run.
type Host struct {
	// Environment names the system, the sandbox and the toolchains, for the evidence.
	Environment string

	box        *sandbox.Sandbox
	path       []string // the gates' PATH
	lastOnPath []string
	visible    []string
	versions   []string
	shared     string // a folder for what all of this user's nodes can share
	goID       string
	goFetch    []string // the operator's settings for fetching modules
	env        []string // tells the tools where their own parts are

	npmRegistry func() string
	stores      sync.Map // of *store, by folder
}

// NewHost finds the toolchains and tries the sandbox. The error says why there is none.
func NewHost(config sandbox.Config, sharedCache string) (*Host, error) {
	h := &Host{shared: sharedCache}
	h.findGo()
	h.findPython()
	h.findNode()
	h.findRust()
	h.findJava()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		h.addPath(dir)
	}
	for _, dir := range append([]string{"/usr/bin", "/bin"}, h.lastOnPath...) {
		h.addPath(dir)
	}
	for _, dir := range h.path {
		h.showLinked(dir, 2)
	}
	config.Tools = h.visible
	var err error
	if h.box, err = sandbox.New(config); err != nil {
		return nil, err
	}
	isolation := "bubblewrap"
	if config.Bare {
		isolation = "no sandbox"
	}
	h.Environment = strings.Join(append([]string{runtime.GOOS + "/" + runtime.GOARCH, isolation}, h.versions...), ", ")
	return h, nil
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

func (h *Host) findGo() {
	answer := ask(7, "go", "env", "GOROOT", "GOVERSION", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOTOOLCHAIN")
	if answer == nil {
		return
	}
	h.show(answer[0])
	h.addPath(filepath.Join(answer[0], "bin"))
	h.versions = append(h.versions, answer[1])
	h.goID = toolchain.Digest(answer[0], answer[1])
	// Going "direct" would let a changeset's go.mod choose the hosts that this node contacts.
	proxy := strings.TrimSuffix(strings.TrimSuffix(answer[2], ",direct"), "|direct")
	h.env = append(h.env, "GOTOOLCHAIN="+answer[6], "GOSUMDB="+answer[3]) // a fetched toolchain is checked against it each time
	h.goFetch = []string{"GOPROXY=" + proxy, "GONOSUMDB=" + answer[4], "GONOPROXY=" + answer[5]}
}

func (h *Host) findPython() {
	// The last line is for a .pth file.
	const script = `import sys, site
own = [p for p in sys.path if p.endswith("-packages")]
print(sys.executable, sys.prefix, sys.base_prefix, sys.version.split()[0], site.USER_SITE, f"import site; list(map(site.addsitedir, {own}))", sep="\n")`
	if answer := ask(6, "python3", "-c", script); answer != nil {
		h.showPrefix(answer[1])
		h.showPrefix(answer[2])
		h.show(answer[4])
		h.addToolDir(filepath.Dir(answer[0]))
		h.versions = append(h.versions, "python "+answer[3])
		h.env = append(h.env, "NODE_PYTHON_SITE="+answer[5])
	}
	if managed := ask(1, "uv", "python", "dir"); managed != nil {
		programs, _ := filepath.Glob(filepath.Join(managed[0], "*/bin")) // none, if the folder's name is no pattern
		for _, dir := range programs {
			h.showPrefix(filepath.Dir(dir))
		}
		h.lastOnPath = programs
	}
}

func (h *Host) findNode() {
	h.npmRegistry = sync.OnceValue(func() string { return strings.Join(ask(1, "npm", "config", "get", "registry"), "") })
	if answer := ask(2, "node", "-p", `process.execPath + "\n" + process.version`); answer != nil {
		prefix := filepath.Dir(filepath.Dir(answer[0]))
		h.showPrefix(prefix)
		h.addToolDir(filepath.Dir(answer[0]))
		h.versions = append(h.versions, "node "+answer[1])
		h.env = append(h.env, "npm_config_nodedir="+prefix) // node-gyp would download the headers that lie there
	}
}

// findRust leaves rustup's stand-ins first on the PATH, so that a project's rust-toolchain.toml holds.
func (h *Host) findRust() {
	root, version := ask(1, "rustc", "--print", "sysroot"), ask(1, "rustc", "--version")
	if root == nil || version == nil {
		return
	}
	h.versions = append(h.versions, strings.Split(version[0], " (")[0])
	for _, match := range cargoFolder.FindAllStringSubmatch(cargoMirrors(), -1) {
		h.show(match[1])
	}
	if home := ask(1, "rustup", "show", "home"); home != nil && h.show(home[0]) {
		h.env = append(h.env, "RUSTUP_HOME="+home[0], "RUSTUP_AUTO_INSTALL=0")
		return
	}
	h.showPrefix(root[0])
	h.addToolDir(filepath.Join(root[0], "bin"))
}

func (h *Host) findJava() {
	if home := os.Getenv("JAVA_HOME"); home != "" && h.show(home) {
		h.env = append(h.env, "JAVA_HOME="+home)
		h.addToolDir(filepath.Join(home, "bin"))
	}
}

// showLinked shows the installation that a folder of programs belongs to, and those that its links lead into.
func (h *Host) showLinked(dir string, depth int) {
	if dir == "/usr/bin" || dir == "/bin" || depth < 0 {
		return
	}
	if filepath.Base(dir) == "bin" {
		h.showPrefix(filepath.Dir(dir))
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
			if info, err := os.Stat(name); err != nil || info.IsDir() || h.shows(name) {
				continue
			}
			if packages, _, ok := strings.Cut(name, "/node_modules/"); ok {
				h.show(packages + "/node_modules")
			} else if filepath.Base(filepath.Dir(name)) == "bin" {
				h.showLinked(filepath.Dir(name), depth-1)
			} else {
				h.show(name) // its folder may be somebody's project, with secrets
			}
		}
	}
}

func (h *Host) shows(name string) bool {
	return slices.ContainsFunc(h.visible, func(dir string) bool { return strings.HasPrefix(name, dir+"/") })
}

// showPrefix shows only an installation's programs: a prefix such as ~/.local holds much else.
func (h *Host) showPrefix(prefix string) {
	for _, part := range []string{"bin", "lib", "lib64", "libexec", "include", "boot", "conf/logging", "pyvenv.cfg"} {
		h.show(filepath.Join(prefix, part))
	}
}

// show makes a path visible to gates, unless that would show the user's home.
func (h *Host) show(path string) bool {
	home, _ := os.UserHomeDir() // with no home there is none to protect
	path = filepath.Clean(path)
	if !filepath.IsAbs(path) || path == "/" || path == os.TempDir() || strings.HasPrefix(home+"/", path+"/") {
		return false
	}
	h.visible = append(h.visible, path)
	return true
}

// addToolDir puts a tool ahead of its shims. System folders keep their place, so that they shadow nothing.
func (h *Host) addToolDir(dir string) {
	if dir != "/usr/bin" && dir != "/bin" {
		h.addPath(dir)
	}
}

func (h *Host) addPath(dir string) {
	if filepath.Base(dir) != "shims" && !slices.Contains(h.path, dir) && h.show(dir) {
		h.path = append(h.path, dir)
	}
}

// Lacks returns the first of a project's tools that this machine does not have.
func (h *Host) Lacks(p toolchain.Project) (toolchain.Tool, bool) {
	for _, tool := range p.Needs {
		if !slices.ContainsFunc(h.path, func(dir string) bool {
			_, err := exec.LookPath(filepath.Join(dir, tool.Program))
			return err == nil
		}) {
			return tool, true
		}
	}
	return toolchain.Tool{}, false
}
