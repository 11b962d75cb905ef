package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/cmd/agentmesh/internal/mcpsetup"
	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/mcp"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

var agentName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// tokenFileOf is where, in the data folder, an agent's own token is kept. The
// agent's settings then hold no secret.
func tokenFileOf(agent string) (client.TokenFile, error) {
	if !agentName.MatchString(agent) {
		return "", fmt.Errorf("%q cannot name an agent: use up to 64 letters, digits, '.', '_' and '-'", agent)
	}
	return client.TokenFile(filepath.Join("agents", agent+".token")), nil
}

func newMCPCommand() *cobra.Command {
	var cfg mcp.Config
	cmd := &cobra.Command{
		Use:     "mcp",
		Short:   "Serve the MCP tools on stdin and stdout",
		Long:    "Serve the MCP tools to a coding agent. `agentmesh mcp config` sets an agent up to start this.",
		Example: "  agentmesh mcp config claude --write",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			token := client.AgentToken
			if cfg.Agent != "" {
				if token, err = tokenFileOf(cfg.Agent); err != nil {
					return err
				}
			}
			return withClient(token, func(cmd *cobra.Command, _ []string, c *client.Client) error {
				cfg.Client = c
				return mcp.Serve(cmd.Context(), cfg, os.Stdin, os.Stdout)
			})(cmd, args)
		},
	}
	cmd.Flags().StringVar(&cfg.Agent, "agent", "", "act as this agent, with the token that the config command made for it")
	cmd.Flags().DurationVar(&cfg.Patience, "patience", mcp.DefaultPatience, "how long a call waits for the gates before it returns its place in the queue")
	cmd.AddCommand(newMCPConfigCommand())
	return cmd
}

func newMCPConfigCommand() *cobra.Command {
	var name string
	var write bool
	cmd := &cobra.Command{
		Use:   "config claude|codex|cursor",
		Short: "Print or write a coding agent's set-up, with an identity of its own",
		Long: "Make a token for the agent, keep it in the data folder, and print the settings that start `agentmesh mcp` with it.\n" +
			"With --write they go into the agent's file in the current folder: .mcp.json, .codex/config.toml or .cursor/mcp.json.",
		Example:   "  agentmesh mcp config claude --write\n  agentmesh mcp config codex --agent reviewer-1",
		Args:      needs("the coding agent", 1),
		ValidArgs: []string{"claude", "codex", "cursor"},
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			kind := strings.TrimSuffix(strings.ToLower(args[0]), "-code")
			agent, known := mcpsetup.Agents[kind]
			if !known {
				return fmt.Errorf("there is no set-up for %q: choose claude, codex or cursor", args[0])
			}
			name = cmp.Or(name, kind)
			text, err := mcpSettings(cmd, agent, name, write)
			if err != nil {
				return err
			}
			if err := ensureAgentToken(cmd, c, name); err != nil {
				return err
			}
			if !write {
				fmt.Fprintf(cmd.ErrOrStderr(), "Put this into %s, or run again with --write:\n", agent.File)
				_, err := cmd.OutOrStdout().Write(text)
				return err
			}
			if err := replaceFile(agent.File, text); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s now starts agentmesh as the agent %q.\n", agent.File, name)
			return err
		}),
	}
	cmd.Flags().StringVar(&name, "agent", "", "the agent's identity and name (default: claude, codex or cursor)")
	cmd.Flags().BoolVar(&write, "write", false, "add it to the agent's settings in the current folder")
	return cmd
}

func mcpSettings(cmd *cobra.Command, agent mcpsetup.Agent, name string, keepExisting bool) ([]byte, error) {
	binary, binaryErr := os.Executable()
	data, err := filepath.Abs(dataDir(cmd))
	if err = errors.Join(binaryErr, err); err != nil {
		return nil, err
	}
	server := mcpsetup.Server{Command: binary, Args: []string{"mcp", "--data", data, "--agent", name}}
	if addr := cmd.Flag("addr").Value.String(); addr != "" {
		server.Args = append(server.Args, "--addr", addr)
	}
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
		cfg, err := clientConfig(cmd, file)
		if err != nil {
			return err
		}
		cfg.Token = secret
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
