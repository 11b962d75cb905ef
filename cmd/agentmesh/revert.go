package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newRevertCommand() *cobra.Command {
	var codebase, message string
	var wait bool
	cmd := &cobra.Command{
		Use:     "revert VERSION",
		Short:   "Land the inverse of a version, through the same gates",
		Long:    "Land a change that takes a version back. It calls with admin.token, since an agent needs a grant to undo another's work.",
		Example: "  agentmesh revert v42",
		Args:    needs("the version to take back", 1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			ctx := cmd.Context()
			shown, err := c.Activity().GetVersion(ctx, &agentmeshv1.GetVersionRequest{Codebase: codebase, Version: args[0]})
			if err != nil {
				return err
			}
			target := shown.Info
			intent := fmt.Sprintf("Revert %s: %s", target.Version, target.Subject)
			return withSession(cmd, c, client.Options{Codebase: codebase, Agent: "revert", Intent: intent}, func(s *client.Session) error {
				conflicts, err := s.Revert(ctx, target.Version)
				if err != nil {
					return asAnswer(err)
				}
				if len(conflicts) > 0 {
					lines := []string{target.Version + " cannot be reverted by itself: revert the later change first, or undo it by hand in a work folder."}
					for _, c := range conflicts {
						lines = append(lines, fmt.Sprintf("  %s: %s was %s", c.FilePath, c.QualifiedName, c.TheirChange.Description))
					}
					return refusal{errors.New(harmless(strings.Join(lines, "\n")))}
				}
				landed, err := landPastStops(cmd, s, cmp.Or(message, fmt.Sprintf("%s\n\nThis reverts commit %s.", intent, target.Commit)), wait)
				if err != nil {
					return asAnswer(err)
				}
				printLanding(cmd, landed)
				return nil
			})
		}),
	}
	addCodebaseFlag(cmd, &codebase)
	cmd.Flags().StringVarP(&message, "message", "m", "", "the commit message")
	cmd.Flags().BoolVar(&wait, "await-decision", false, "if the policy wants a grant or an approval, wait for the decision")
	return cmd
}

// landPastStops lands a session's edits. Its escalations are withdrawn when it
// closes, so a decision can only be waited for here.
func landPastStops(cmd *cobra.Command, s *client.Session, message string, wait bool) (*agentmeshv1.LandResult, error) {
	ctx := cmd.Context()
	for {
		landed, err := s.LandWith(ctx, &agentmeshv1.LandRequest{Message: message}, printWaiting(cmd))
		if err == nil || !isUndecided(ctx, s) {
			return landed, err
		}
		if !wait {
			return nil, refusal{fmt.Errorf("%s\nThat escalation ends with this command: run it with --await-decision", harmless(explain(err)))}
		}
		awaitDecision(cmd, s, err)
	}
}
