package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newPushCommand() *cobra.Command {
	var req agentmeshv1.PushRequest
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "push",
		Short: "Send landed work to a branch of the upstream, or a pull request",
		Long: "Move a branch of the upstream repository to the head, with the node's git credentials and signing key.\n" +
			"Pushing again updates the same branch and, with --pr, the same pull request. Once the upstream has squashed or rebased\n" +
			"that work, the branch starts anew. A commit that the mesh lacks is never replaced.",
		Example: "  agentmesh push --preview\n  agentmesh push --pr --title \"Speed up the parser\"\n  agentmesh push --squash\n  agentmesh push --branch main",
		Args:    cobra.NoArgs,
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			if req.Title+req.Body != "" && !req.PullRequest && !req.Squash {
				return errors.New("--title and --body describe a pull request or a squash: add --pr or --squash")
			}
			pushed, err := c.Push(cmd.Context(), &req)
			// Only a branch that has moved is an answer. The same code also stands for a set-up that is wrong.
			if _, moved := errors.AsType[*client.BranchMoved](err); moved {
				return asAnswer(err)
			} else if err != nil {
				return err
			}
			printWarnings(cmd, pushed.Warnings)
			if pushed.Replaced {
				fmt.Fprintf(cmd.ErrOrStderr(), "%s starts anew, with only what the upstream lacks.\n", pushed.Branch)
			}
			if pushed.Behind {
				fmt.Fprintln(cmd.ErrOrStderr(), "The upstream has commits that this version lacks: `agentmesh pull` brings them in.")
			}
			out := cmd.OutOrStdout()
			switch {
			case asJSON:
				return printJSON(cmd, map[string]any{
					"branch": pushed.Branch, "version": pushed.Version, "commit": pushed.Commit, "pushed": !req.Preview, "behind": pushed.Behind,
					"changeset_ids": append([]string{}, pushed.ChangesetIds...), "summary": pushed.Summary, "pull_request_url": pushed.PullRequestUrl,
					"replaced": pushed.Replaced,
				})
			case req.Preview:
				fmt.Fprint(out, pushed.Summary)
				fmt.Fprintf(cmd.ErrOrStderr(), "\nNothing was pushed. To push exactly this, put --at %s in place of --preview.\n", pushed.Version)
				return nil
			}
			fmt.Fprintf(out, "Pushed %s (%.12s) to %s: %s\n", pushed.Version, pushed.Commit, pushed.Branch, countOf(uint64(len(pushed.ChangesetIds)), "change"))
			if pushed.PullRequestUrl != "" {
				fmt.Fprintln(out, pushed.PullRequestUrl)
			}
			return nil
		}),
	}
	addCodebaseFlag(cmd, &req.Codebase)
	flags := cmd.Flags()
	flags.StringVar(&req.Branch, "branch", "", "the upstream's `BRANCH` to move (default agentmesh/work)")
	flags.StringVar(&req.Version, "at", "", "the `VERSION` to push, such as v12 (default: the head)")
	flags.BoolVar(&req.PullRequest, "pr", false, "also open or update a pull request on GitHub")
	flags.StringVar(&req.Title, "title", "", "the pull request's title, and a squash's subject (default: the one it has, else the first change's subject)")
	flags.StringVar(&req.Body, "body", "", "Markdown to stand above the pull request's summary, and in a squash's message")
	flags.BoolVar(&req.Squash, "squash", false, "send one commit on the upstream's tip, in place of one for each change")
	flags.BoolVar(&req.Preview, "preview", false, "print the summary of intent, symbols, impact and evidence, and push nothing")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}
