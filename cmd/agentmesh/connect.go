package main

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
)

func dataDir(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag("data").Value.String(), client.DefaultDataDir())
}

// clientConfig finds the node that the flags name. The token file is used
// unless the environment has a token.
func clientConfig(cmd *cobra.Command, token client.TokenFile) (client.Config, error) {
	return configWith(cmd, strings.TrimSpace(os.Getenv("AGENTMESH_TOKEN")), token)
}

// configWith reads the token file if there is no secret.
func configWith(cmd *cobra.Command, secret string, token client.TokenFile) (cfg client.Config, err error) {
	cfg = client.Config{Addr: cmd.Flag("addr").Value.String(), Token: secret}
	cfg.TLSFingerprint = os.Getenv("AGENTMESH_TLS_FINGERPRINT")
	if cfg.Addr == "" {
		info, err := client.ReadNodeInfo(dataDir(cmd))
		if err != nil {
			return cfg, err
		}
		cfg = info.Config(cfg.Token)
	}
	if cfg.Token == "" {
		cfg.Token, err = client.ReadToken(dataDir(cmd), token)
	}
	return cfg, err
}

// withClient makes a command's RunE out of a function that needs a node.
func withClient(token client.TokenFile, run func(cmd *cobra.Command, args []string, c *client.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := clientConfig(cmd, token)
		if err != nil {
			return err
		}
		c, err := client.Dial(cfg)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd, args, c)
	}
}

// printJSON takes plain structs, not protobuf messages: the keys are an
// interface of their own, and protojson would quote the numbers.
func printJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
