package checkout

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/hosttools"
	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// These are the only commands that have the network: a detected install's steps, and the policy's setup.

// fetch runs one step of a project's install.
func (w *Workspace) fetch(ctx context.Context, p *toolchain.Project, step toolchain.Fetch, answers []string) Outcome {
	c := toolchain.Command{Dir: p.Dir, Script: step.Script, Gist: step.Gist}
	safe := *p
	safe.Programs, safe.Imports = nil, nil
	command := w.command(&safe, c, nil, installTimeout)
	command.Args, command.Relay = append(command.Args, answers...), nil
	if step.Ask != nil {
		for i := range command.Mounts {
			command.Mounts[i].Writable = false
		}
	} else {
		home := sandbox.Mount{Source: w.deps.Dir + "-home", Target: "/fetch-home", Writable: true}
		defer func() { _ = folder.RemoveAll(home.Source) }() // no other command can see what is left
		logins := w.host.logins(*p)
		if err := logins.write(home.Source, w.store.cache()); err != nil {
			return Outcome{Err: err}
		}
		w.connect(&command, logins.env)
		command.Env = slices.Concat(command.Env, w.expand(step.Env), []string{"HOME=" + w.host.box.Path(home)})
		command.Mounts = append(command.Mounts, home, writable(w.cacheMount()))
	}
	return w.runConnected(ctx, c, command)
}

// connect gives a command the network, with the node's proxies and certificates and the given variables.
func (w *Workspace) connect(command *sandbox.Command, variables []string) {
	variables = append(hosttools.NetworkVariables(), variables...)
	command.Network, command.Env = true, slices.Concat(variables, command.Env, w.host.tools.GoFetch)
	for _, file := range hosttools.FetchFiles(variables) {
		command.Mounts = append(command.Mounts, sandbox.Mount{Source: file.Source, Target: file.Name})
	}
}

func (w *Workspace) runConnected(ctx context.Context, c toolchain.Command, command sandbox.Command) Outcome {
	result, err := w.host.box.Run(ctx, command)
	if err != nil {
		return Outcome{Err: err}
	}
	result.Output = urlPassword.ReplaceAllString(result.Output, "://***@")
	return w.outcomeOf(c, nil, result)
}

// runSetup runs the policy's script, and notes which files it read. It may run a change's code, so it gets no logins.
func (w *Workspace) runSetup(ctx context.Context) Outcome {
	c := toolchain.Command{Dir: ".", Script: w.Setup}
	command := w.command(nil, c, nil, installTimeout)
	w.connect(&command, w.host.tools.Registries())
	if err := os.MkdirAll(filepath.Join(w.deps.Dir, "home"), 0o755); err != nil {
		return Outcome{Err: err}
	}
	read, err := w.tree.WatchReads()
	if err != nil {
		return Outcome{Err: err}
	}
	outcome := w.runConnected(ctx, c, command)
	w.layer.Read = map[string][20]byte{}
	for _, name := range append(read(), w.Tree.Under(".", func(name string) bool { return w.Tree.Files[name].Mode.IsDir() })...) {
		w.layer.Read[name] = w.Tree.Files[name].Blob
	}
	return outcome
}
