package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newUpstreamCommand() *cobra.Command {
	var req agentmeshv1.SetUpstreamRequest
	var from string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "upstream [URL]",
		Short: "Show or change the repository to push to and pull from",
		Long: "Show or change, for every node, a codebase's upstream, its fork and the identity in its commits. A credential in a URL is dropped.\n" +
			"--from asks git in a clone for all of them, as an import does. This node then also uses that clone's ssh and signing settings.",
		Example: "  agentmesh upstream\n  agentmesh upstream --from .\n  agentmesh upstream git@github.com:team/app.git --push-url git@github.com:me/app.git\n" +
			"  agentmesh upstream --branch develop\n  agentmesh upstream --author \"Shop team <dev@example.com>\"",
		Args: cobra.MaximumNArgs(1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (err error) {
			if len(args) == 1 {
				if req.Url, err = absoluteUnlessURL(args[0]); err != nil {
					return err
				}
			}
			if req.PushUrl, err = absoluteUnlessURL(req.PushUrl); err != nil {
				return err
			}
			if from != "" {
				if from, err = filepath.Abs(from); err != nil {
					return err
				}
			}
			req.Clone = []byte(from)
			var origin *agentmeshv1.Upstream
			if req.Url+req.Branch+req.PushUrl+req.Author+from == "" {
				origin, err = c.Upstream(cmd.Context(), req.Codebase)
			} else {
				origin, err = c.SetUpstream(cmd.Context(), &req)
			}
			if err != nil {
				return err
			}
			printWarnings(cmd, origin.Warnings)
			if asJSON {
				return printJSON(cmd, map[string]string{"url": origin.Url, "branch": origin.Branch, "push_url": origin.PushUrl, "author": origin.Author})
			}
			printUpstream(cmd, origin)
			return nil
		}),
	}
	addCodebaseFlag(cmd, &req.Codebase)
	flags := cmd.Flags()
	flags.StringVar(&req.Branch, "branch", "", "the `BRANCH` to pull from and open pull requests against (default: the repository's own)")
	flags.StringVar(&req.PushUrl, "push-url", "", "the `URL` to push branches to, such as a fork's (default: the upstream's)")
	flags.StringVar(&req.Author, "author", "", "the team's `IDENTITY` in new commits, as \"NAME <EMAIL>\"")
	flags.StringVar(&from, "from", "", "a `CLONE` on the node's machine, to take the remotes, the identity and git's settings from")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

// printUpstream keeps standard output to the one line that scripts read.
func printUpstream(cmd *cobra.Command, origin *agentmeshv1.Upstream) {
	notes := cmd.ErrOrStderr()
	if origin.Url == "" {
		fmt.Fprintln(notes, "The codebase has no upstream: name one with `agentmesh upstream URL`.")
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), origin.Url, origin.Branch)
	}
	if origin.PushUrl != "" {
		fmt.Fprintln(notes, "Pushes go to", origin.PushUrl)
	}
	if origin.Author == "" {
		fmt.Fprintln(notes, "Commits have no identity of the team's: name one with `agentmesh upstream --author \"NAME <EMAIL>\"`.")
	} else {
		fmt.Fprintln(notes, "Commits are by", origin.Author)
	}
}
