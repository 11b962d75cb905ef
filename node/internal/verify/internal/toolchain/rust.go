package toolchain

import (
	"path"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	isCargoManifest = named("Cargo.toml", "Cargo.lock", "rust-toolchain.toml", "rust-toolchain")
	isCargoSettings = regexp.MustCompile(`(^|/)\.cargo/config(\.toml)?$`).MatchString
	rustChannel     = regexp.MustCompile(`(?m)^\s*channel\s*=\s*["']([\w.-]+)["']|\A\s*([\w.-]+)\s*\z`)
)

func cargoProjects(_, t *Tree) []Project {
	var projects []Project
	for _, dir := range t.dirsWith(named("Cargo.toml")) {
		p := Project{
			Dir: dir, From: path.Join(dir, "Cargo.toml"), isSource: withExtension(".rs"),
			Needs:     []Tool{{"cargo", "Rust from https://rustup.rs"}},
			Manifests: t.Under(".", isCargoManifest), Settings: isCargoSettings, Logins: []string{"CARGO_REGISTRIES_", "CARGO_HTTP_"},
			Env:       []string{"CARGO_INCREMENTAL=0"},
			Installed: []string{"CARGO_HOME=$CACHE/cargo", "CARGO_TARGET_DIR=$DEPS/cargo", "CARGO_NET_OFFLINE=true"},
		}
		workspace := cargoWorkspace(t, p.From)
		if outer := enclosing(projects, dir); outer != nil && (isAside(relative(p.From, outer.Dir)) || workspace == nil && cargoWorkspace(t, outer.From) != nil) {
			continue
		}
		// A project's settings can name a program of its own as the compiler, or as a toolchain.
		fetch := Fetch{Script: "cargo fetch", Env: []string{"CARGO_NET_OFFLINE=false", "RUSTC=rustc", "RUSTC_WRAPPER=", "RUSTC_WORKSPACE_WRAPPER="}}
		if file := t.nearest(dir, "rust-toolchain", "rust-toolchain.toml"); file != "" {
			channel := "stable"
			if match := rustChannel.FindStringSubmatch(t.Text(file)); match != nil {
				channel = match[1] + match[2]
			}
			fetch.Env = append(fetch.Env, "RUSTUP_TOOLCHAIN="+channel)
		}
		if t.first(dir, "Cargo.lock") != "" {
			fetch.Script += " --locked"
		}
		members := ""
		if workspace != nil && workspace["default-members"] == nil {
			members = " --workspace"
		}
		p.ByHand = []string{fetch.Script}
		p.Fetch, p.Prepare = []Fetch{fetch}, []Command{{Script: "cargo test --no-run" + members}}
		p.add(Typecheck, Command{Script: "cargo test --no-run" + members})
		if strings.Contains(t.Text(p.From), "lints.clippy") || t.first(dir, "clippy.toml", ".clippy.toml") != "" {
			p.Prepare = append(p.Prepare, Command{Script: "cargo clippy" + members})
			p.add(Lint, Command{Script: "cargo clippy" + members, Blame: ForNewFindings})
		}
		p.add(Tests, Command{Script: "cargo test --no-fail-fast" + members})
		projects = append(projects, p)
	}
	return projects
}

// cargoWorkspace returns a manifest's workspace table, or nil.
func cargoWorkspace(t *Tree, file string) map[string]any {
	var manifest map[string]any
	_ = toml.Unmarshal([]byte(t.Text(file)), &manifest) // cargo will say what is wrong with it
	workspace, _ := manifest["workspace"].(map[string]any)
	return workspace
}
