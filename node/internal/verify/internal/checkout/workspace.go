package checkout

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/repository"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Timeout bounds each command of a detected gate.
const Timeout = 10 * time.Minute

// Spec is a tree to check out, and how to install its dependencies.
type Spec struct {
	// Tree is a change to Head. Trusted chooses where dependencies come from, and is usually Head.
	Trusted, Head, Tree *toolchain.Tree
	Projects            []toolchain.Project
	Setup               string   // the policy's script, which takes the place of the projects' installs
	Scripts             bool     // the gates are scripts, which need not use every project
	Env                 []string // for every command
}

// Workspace is a tree, checked out in a slot. It is valid until the slot's next Open.
type Workspace struct {
	*Slot
	Spec
	layer       *layer
	uninstalled []string // the projects that the gates do without, by From
	relay       *repository.Proxy
	golang      goState

	mu sync.Mutex // parallel steps share the workspace
}

// Open checks a tree out with its dependencies, and removes whatever earlier runs left in the slot.
// The outcome is the install's, if one was needed. The workspace is nil if no gate can run.
func (s *Slot) Open(ctx context.Context, spec Spec) (*Workspace, Outcome) {
	w := &Workspace{Slot: s, Spec: spec}
	installed, outcome := w.install(ctx)
	if w.layer = installed; installed != nil && outcome.Err == nil {
		w.relay, w.uninstalled = w.newRelay(), append(w.uninstalled, installed.broken...)
		if outcome.Err = s.checkOut(spec.Tree, installed); outcome.Err == nil && slices.ContainsFunc(spec.Projects, toolchain.Project.IsGo) {
			outcome.Err = w.enableGo()
		}
	}
	if err := outcome.Err; errors.Is(err, syscall.ENOSPC) || err != nil && strings.Contains(err.Error(), "No space left on device") {
		outcome = Refused(toolchain.Refusal{Cause: "the node's disk is full", Advice: "Free space on the disk of " + s.store.dir + "."})
		outcome.Unavailable = true
		return nil, outcome
	}
	if installed == nil || outcome.Err != nil {
		return nil, outcome
	}
	return w, outcome
}

// Lacks returns, as warnings, the parts of the install that failed and that the workspace does without.
func (w *Workspace) Lacks() []findings.Finding {
	lacks := findings.AsWarnings(w.layer.lacks.Findings)
	for i := range lacks {
		lacks[i].Check = "dependencies"
	}
	return lacks
}

// Complete reports whether every project is installed.
func (w *Workspace) Complete() bool { return len(w.uninstalled) == 0 }

// Distrust has the next run install again, if this install lacked something: a gate has failed on it.
func (w *Workspace) Distrust() {
	if w.layer.lacks.Failed {
		w.store.drop(w.layer)
	}
}

// Check runs a detected gate of every project, but for the units whose result is known.
func (w *Workspace) Check(ctx context.Context, gate toolchain.Gate, selected toolchain.Selection, known Known) (outcome Outcome) {
	for _, p := range w.Projects {
		if slices.Contains(w.uninstalled, p.From) {
			continue
		}
		for _, c := range p.Gates[gate] {
			if p.Bystander {
				c.Blame = toolchain.IfHeadPasses
			}
			id := c.Dir + " " + c.Script
			if slices.Contains(selected.Except, id) {
				continue
			}
			own := w.runNarrowed(ctx, &p, c, selected, known)
			if own.OK() && own.Ran {
				own.Passed = []string{id}
			} else if own.Failed {
				own.Failures = []string{id}
			}
			if outcome = outcome.and(own); own.Err != nil || own.Stopped || own.Unavailable {
				return outcome
			} else if own.Failed && c.CompilesGo {
				break // the next command would say the same
			}
		}
	}
	if gate == toolchain.Lint && outcome.Ran && !w.golang.mayKeep {
		outcome.Err = w.tree.Repair(w.Tree.Files, w.Tree.Blob) // a linter may fix what it finds, but the tests are of what will land
	}
	return outcome
}

func (w *Workspace) runNarrowed(ctx context.Context, p *toolchain.Project, c toolchain.Command, selected toolchain.Selection, known Known) Outcome {
	switch {
	case p.IsGo():
		return w.runGo(ctx, p, c, selected, known)
	case c.Narrow != toolchain.Never:
		return w.runPython(ctx, p, c, selected, known)
	}
	return w.run(ctx, p, c, nil, Timeout)
}

// Shell runs a script at the root of the tree.
func (w *Workspace) Shell(ctx context.Context, script string, timeout time.Duration) Outcome {
	return w.run(ctx, nil, toolchain.Command{Dir: ".", Script: script}, nil, timeout)
}

// run runs a command with args, or whole if there are none. p is nil for a script.
func (w *Workspace) run(ctx context.Context, p *toolchain.Project, c toolchain.Command, args []string, timeout time.Duration) Outcome {
	const maxArguments = 100 << 10 // well below what the kernel takes
	if len(args) == 0 || len(strings.Join(args, " ")) > maxArguments {
		c.Script, args = strings.TrimSpace(c.Script+" "+c.Whole), nil
	}
	result, err := w.execute(ctx, p, c, args, timeout)
	if err != nil {
		return Outcome{Err: err}
	}
	return w.outcomeOf(c, args, result)
}

// execute runs a command that may have further mounts.
func (w *Workspace) execute(ctx context.Context, p *toolchain.Project, c toolchain.Command, args []string, timeout time.Duration, mounts ...sandbox.Mount) (sandbox.Result, error) {
	use := anyCommand
	if c.CompilesGo {
		use = compiler
	}
	command := w.withGoCache(w.command(p, c, args, timeout), use)
	command.Mounts = append(command.Mounts, mounts...)
	return w.host.box.Run(ctx, command)
}

// command returns c as the sandbox takes it, with no network. A project's command has that project's
// settings and programs. A script or a Makefile may use any project, so it has those of all.
func (w *Workspace) command(p *toolchain.Project, c toolchain.Command, args []string, timeout time.Duration) sandbox.Command {
	projects := w.Projects
	if p != nil && !p.UsesOthers {
		projects = []toolchain.Project{*p}
	}
	env := slices.Concat([]string{"CI=true", "LANG=C.UTF-8", "TERM=dumb", "NO_COLOR=1", "USER=gate", "SHELL=/bin/sh"}, w.host.tools.Env, w.Env)
	var own, programs, imports []string
	for _, p := range projects {
		if p.Managers != "" {
			programs = append(programs, p.Managers)
		}
		if programs, imports = append(programs, p.Programs...), append(imports, p.Imports...); w.Setup == "" {
			own = slices.Concat(p.Installed, own) // the first project's come last, and so count
		}
		own = slices.Concat(p.Env, own)
	}
	if w.Setup != "" {
		own = append(own, "HOME=$DEPS/home") // where a setup script's tools put what they fetch
	}
	if w.Setup != "" && !c.CompilesGo {
		programs = append(programs, "$DEPS/home/.local/bin", "$DEPS/home/go/bin")
	}
	own = append(own, "DEPS=$DEPS", "PATH="+strings.Join(append(programs, w.host.tools.Path...), ":"), "PYTHONPATH="+strings.Join(imports, ":"))
	if len(args) > 0 {
		c.Script += ` "$@"`
	}
	command := sandbox.Command{
		Args: append([]string{"/bin/sh", "-c", c.Script, "sh"}, args...), Dir: w.inside(c.Dir), Timeout: timeout,
		Env: append(env, w.expand(own)...), Mounts: []sandbox.Mount{w.treeMount(), w.depsMount(), w.cacheMount(), w.git.mount()},
	}
	if w.relay != nil && !c.CompilesGo {
		command.Relay = w.relay
	}
	return command
}

func (w *Workspace) expand(variables []string) []string {
	box := w.host.box
	places := strings.NewReplacer("$TREE", box.Path(w.treeMount()), "$DEPS", box.Path(w.depsMount()), "$CACHE", box.Path(w.cacheMount()))
	expanded := make([]string, len(variables))
	for i, variable := range variables {
		expanded[i] = places.Replace(variable)
	}
	return expanded
}

func (s *Slot) treeMount() sandbox.Mount {
	return sandbox.Mount{Source: s.tree.Dir, Target: "/workspace", Writable: true}
}

func (s *Slot) depsMount() sandbox.Mount {
	return sandbox.Mount{Source: s.deps.Dir, Target: "/deps", Writable: true}
}

func (s *Slot) cacheMount() sandbox.Mount {
	return sandbox.Mount{Source: s.store.cache(), Target: "/cache"}
}

func writable(m sandbox.Mount) sandbox.Mount {
	m.Writable = true
	return m
}

// inside returns a path of the tree as commands see it.
func (s *Slot) inside(name string) string { return path.Join(s.host.box.Path(s.treeMount()), name) }
