package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newInviteCommand() *cobra.Command {
	const longest = 30 * 24 * time.Hour
	var guest bool
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:     "invite",
		Short:   "Print a single-use invite for another node",
		Example: "  agentmesh invite --ttl 10m",
		Args:    cobra.NoArgs,
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			if ttl < time.Second || ttl > longest {
				return fmt.Errorf("--ttl %s is out of range: use at least 1s and at most 720h", ttl)
			}
			invite, err := c.Invite(cmd.Context(), &agentmeshv1.InviteRequest{Guest: guest, TtlSeconds: uint32(ttl / time.Second)})
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), invite)
			return err
		}),
	}
	cmd.Flags().BoolVar(&guest, "guest", false, "admit another runtime, to AGH channels only")
	cmd.Flags().DurationVar(&ttl, "ttl", time.Hour, "how long the invite is good for")
	return cmd
}
