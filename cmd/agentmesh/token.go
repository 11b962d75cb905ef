package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newTokenCommand() *cobra.Command {
	list := listing(&cobra.Command{Use: "list", Short: "List the tokens, without their secrets", Args: cobra.NoArgs}, client.AdminToken,
		func(cmd *cobra.Command, _ []string, c *client.Client) ([]*agentmeshv1.Token, error) {
			reply, err := c.Tokens().ListTokens(cmd.Context(), &agentmeshv1.ListTokensRequest{})
			return reply.GetTokens(), err
		}, showTokens)
	revoke := answering(&cobra.Command{
		Use:     "revoke ID|IDENTITY",
		Short:   "End a token on every node, with its sessions and streams",
		Example: "  agentmesh token revoke ci-agent",
		Args:    needs("a token's id", 1),
	}, client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Token, error) {
		return c.Tokens().RevokeToken(cmd.Context(), &agentmeshv1.RevokeTokenRequest{Id: args[0]})
	}, func(out io.Writer, token *agentmeshv1.Token) { showTokens(out, token) })
	return group("token", "Create, list and revoke tokens", list, newTokenCreateCommand(), revoke)
}

func newTokenCreateCommand() *cobra.Command {
	const longest = 100 * 365 * 24 * time.Hour
	var req agentmeshv1.CreateTokenRequest
	var ttl time.Duration
	cmd := answering(&cobra.Command{
		Use:     "create IDENTITY",
		Short:   "Print a new token; it is shown only once",
		Example: "  agentmesh token create docs-bot --path 'docs/**' --ttl 24h\n  agentmesh token create second-reader --role reviewer",
		Args:    needs("the holder's name", 1),
	}, client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.CreateTokenResponse, error) {
		if cmd.Flags().Changed("ttl") && (ttl < time.Second || ttl > longest) {
			return nil, fmt.Errorf("--ttl %s is out of range: use at least 1s, or leave it out for a token that never expires", ttl)
		}
		req.Identity, req.TtlSeconds = args[0], uint32(ttl/time.Second)
		return c.Tokens().CreateToken(cmd.Context(), &req)
	}, func(out io.Writer, reply *agentmeshv1.CreateTokenResponse) { fmt.Fprintln(out, reply.Secret) })
	flags := cmd.Flags()
	flags.StringVar(&req.Role, "role", "agent", "agent, reviewer or operator")
	flags.StringArrayVar(&req.Codebases, "codebase", nil, "limit it to this codebase's `NAME`; repeat it for more")
	flags.StringArrayVar(&req.Paths, "path", nil, "limit its writes and decisions to this `PATTERN`; repeat it for more")
	flags.DurationVar(&ttl, "ttl", 0, "how long it holds (default: until revoked)")
	return cmd
}

func showTokens(out io.Writer, tokens ...*agentmeshv1.Token) {
	rows := [][]string{{"ID", "IDENTITY", "ROLE", "STATE", "CODEBASES", "PATHS", "EXPIRES", "NODE"}}
	for _, t := range tokens {
		rows = append(rows, []string{t.Id, t.Identity, t.Role, t.State, listOr(t.Codebases, "all"), listOr(t.Paths, "all"), cmp.Or(t.ExpiresAt, "never"), cmp.Or(t.NodeId, "-")})
	}
	printRows(out, rows)
}
