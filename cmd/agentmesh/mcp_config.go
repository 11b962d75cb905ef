package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/cmd/agentmesh/internal/mcpsetup"
	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newMCPConfigCommand() *cobra.Command {
	var name string
	var write bool
	cmd := &cobra.Command{
		Use:   "config claude|codex|cursor",
		Short: "Print or write a coding agent's set-up, with an identity of its own",
		Long: "Make a token for the agent, keep it in the data folder, and print the settings that start `agentmesh mcp` with it.\n" +
			"With --write they go into the agent's file in the current folder: .mcp.json, .codex/config.toml or .cursor/mcp.json.\n" +
			"It also prints the command that runs the agent with nobody at the keyboard, in any folder.",
		Example:   "  agentmesh mcp config claude --write\n  agentmesh mcp config codex --agent reviewer-1",
		Args:      needs("the coding agent", 1),
		ValidArgs: []string{"claude", "codex", "cursor"},
		RunE: func(cmd *cobra.Command, args []string) error {
			kind := strings.TrimSuffix(strings.ToLower(args[0]), "-code")
			agent, known := mcpsetup.Agents[kind]
			if !known {
				return fmt.Errorf("there is no set-up for %q: choose claude, codex or cursor", args[0])
			}
			place, err := adoptPlace(cmd)
			if err != nil {
				return err
			}
			if write && place.Dir != "" && place.Tracks(cmd.Context(), agent.File) {
				return fmt.Errorf("%s is part of the codebase, so this machine's settings would land with it: run without --write, and start the agent as that prints", agent.File)
			}
			return withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
				if err := setUpAgent(cmd, c, agent, cmp.Or(name, kind), write); err != nil || !write || place.Dir == "" {
					return err
				}
				return place.Ignore(cmd.Context(), agent.File)
			})(cmd, args)
		},
	}
	cmd.Flags().StringVar(&name, "agent", "", "the agent's identity and name (default: claude, codex or cursor)")
	cmd.Flags().BoolVar(&write, "write", false, "add it to the agent's settings in the current folder")
	return cmd
}

func setUpAgent(cmd *cobra.Command, operator *client.Client, agent mcpsetup.Agent, name string, write bool) error {
	server, err := mcpServer(cmd, name)
	if err != nil {
		return err
	}
	text, err := mcpSettings(agent, server, write)
	if err != nil {
		return err
	}
	if err := ensureAgentToken(cmd, operator, name); err != nil {
		return err
	}
	if write {
		if err := replaceFile(agent.File, text); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s now starts agentmesh as the agent %q.\n", agent.File, name)
	} else {
		fmt.Fprintf(cmd.ErrOrStderr(), "Put this into %s, or run again with --write:\n", agent.File)
		fmt.Fprintf(cmd.OutOrStdout(), "%s", text)
	}
	if agent.Headless != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s To run it headless, in any work folder:\n  %s\n", agent.Consent, agent.Headless(server))
	}
	return nil
}

func mcpServer(cmd *cobra.Command, name string) (mcpsetup.Server, error) {
	binary, binaryErr := os.Executable()
	data, dataErr := filepath.Abs(dataDir(cmd))
	server := mcpsetup.Server{Command: binary, Args: []string{"mcp", "--data", data, "--agent", name}}
	if addr := cmd.Flag("addr").Value.String(); addr != "" {
		server.Args = append(server.Args, "--addr", addr)
	}
	return server, errors.Join(binaryErr, dataErr)
}

func mcpSettings(agent mcpsetup.Agent, server mcpsetup.Server, keepExisting bool) (_ []byte, err error) {
	var existing []byte
	if keepExisting {
		if existing, err = os.ReadFile(agent.File); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	text, err := agent.Add(existing, server)
	if err != nil {
		return nil, fmt.Errorf("%s is left as it is: run without --write and add the settings by hand: %w", agent.File, err)
	}
	return text, nil
}

// ensureAgentToken keeps an agent's token if the cluster still honours it.
func ensureAgentToken(cmd *cobra.Command, operator *client.Client, agent string) error {
	file, err := tokenFileOf(agent)
	if err != nil {
		return err
	}
	if secret, err := client.ReadToken(dataDir(cmd), file); err == nil {
		cfg, err := configWith(cmd, secret, file)
		if err != nil {
			return err
		}
		c, err := client.Dial(cfg)
		if err != nil {
			return err
		}
		defer c.Close()
		if _, err := c.Status(cmd.Context()); status.Code(err) != codes.Unauthenticated {
			return err
		}
	}
	made, err := operator.Tokens().CreateToken(cmd.Context(), &agentmeshv1.CreateTokenRequest{Identity: agent})
	if err != nil {
		return err
	}
	path := filepath.Join(dataDir(cmd), string(file))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(made.Secret+"\n"), 0o600)
}

// replaceFile never leaves a file half written, and keeps its mode and a link to it.
func replaceFile(name string, content []byte) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return atomicfile.Rewrite(name, content)
}
