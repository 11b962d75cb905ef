package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/mcp"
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
		Use:   "mcp",
		Short: "Serve the MCP tools on stdin and stdout",
		Long: "Serve the MCP tools to a coding agent. `agentmesh mcp config` sets an agent up to start this.\n" +
			"In a work folder, the tools serve that folder: they see what the agent's own editor writes, and mesh_land lands it.",
		Example: "  agentmesh mcp config claude --write",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			place, _ := adoptPlace(cmd) // each tool says what is wrong with the folder
			find := func() (client.Config, error) { return clientConfig(cmd, cmp.Or(place.Token, client.AgentToken)) }
			if cfg.Agent != "" {
				if cfg.Token, err = tokenFileOf(cfg.Agent); err != nil {
					return err
				}
				find = func() (client.Config, error) { return agentConfig(cmd, cfg.Agent, cfg.Token) }
			}
			if cfg.Dir, err = os.Getwd(); err != nil {
				return err
			}
			if cfg.DataDir, err = filepath.Abs(dataDir(cmd)); err != nil {
				return err
			}
			cfg.Client = client.Follow(find)
			defer cfg.Client.Close()
			return mcp.Serve(cmd.Context(), cfg, os.Stdin, os.Stdout)
		},
	}
	cmd.Flags().StringVar(&cfg.Agent, "agent", "", "act as this agent, with the token that the config command made for it")
	cmd.Flags().DurationVar(&cfg.Patience, "patience", mcp.DefaultPatience, "how long a call waits for the gates before it returns its place in the queue")
	cmd.AddCommand(newMCPConfigCommand())
	return cmd
}

// agentConfig never takes the environment's token, which a person's shell may hand down.
func agentConfig(cmd *cobra.Command, agent string, token client.TokenFile) (client.Config, error) {
	secret, err := client.ReadToken(dataDir(cmd), token)
	if err != nil {
		return client.Config{}, fmt.Errorf("the agent %q has no token in %s: make one with `agentmesh mcp config claude|codex|cursor --agent %[1]s`", agent, dataDir(cmd))
	}
	return configWith(cmd, secret, token)
}
