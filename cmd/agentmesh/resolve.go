package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func newResolveCommand() *cobra.Command {
	var keep, file string
	cmd := &cobra.Command{
		Use:   "resolve PATH... | --keep proposal [PATH...] | --session ID --keep SIDE [CONFLICT]",
		Short: "Settle conflicts, in a work folder or in a session",
		Long: "In a work folder, take the named files as they are on disk. A file with markers needs editing instead,\n" +
			"unless their two halves are the same: that is a proposal with both edits, and `--keep proposal` takes it.\n" +
			"With --session, settle the conflict FILE::SYMBOL by a side or by a file's text. `--keep yours` or `--keep proposal` alone settles all.",
		Example: "  agentmesh resolve logo.png\n  agentmesh resolve --keep proposal\n  agentmesh resolve --session \"$ID\" --keep theirs price.go::Tax",
		RunE: func(cmd *cobra.Command, args []string) error {
			if keep == "proposal" && sessionFlag(cmd) == "" {
				return inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
					err := folder.TakeProposals(cmd.Context(), c, args...)
					if _, left := errors.AsType[*workdir.Unsettled](err); left {
						fmt.Fprintln(cmd.ErrOrStderr(), "What is left has no proposal, and needs an edit.")
					} else if err == nil {
						fmt.Fprintln(cmd.OutOrStdout(), "Took the proposals. Check the result, then run: agentmesh land")
					}
					return err
				})(cmd, args)
			}
			if (keep == "yours" || keep == "theirs") && sessionFlag(cmd) == "" {
				return fmt.Errorf("--keep %s needs --session. In a work folder, edit the file so that it has the text you want and no markers, "+
					"then run `agentmesh resolve PATH`", keep)
			}
			if keep != "" || file != "" || cmd.Flags().Changed("session") {
				return withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
					return resolveInSession(cmd, c, args, keep, file)
				})(cmd, args)
			}
			if err := needs("the files whose conflicts are settled", 0)(cmd, args); err != nil {
				return err
			}
			return inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
				return folder.Resolve(cmd.Context(), c, args...)
			})(cmd, args)
		},
	}
	addSessionFlag(cmd)
	cmd.Flags().StringVar(&keep, "keep", "", "yours, theirs, or the conflict's proposal")
	cmd.Flags().StringVar(&file, "file", "", "a file with the text that replaces what is in conflict")
	completeFlag(cmd, "keep", "yours", "theirs", "proposal")
	cmd.MarkFlagsMutuallyExclusive("keep", "file")
	return cmd
}

func resolveInSession(cmd *cobra.Command, c *client.Client, args []string, keep, file string) error {
	request := &dkodv1.ResolveRequest{}
	if len(args) == 1 {
		request.ConflictId = &args[0]
	}
	switch {
	case sessionFlag(cmd) == "" || len(args) > 1:
		return errors.New("--keep and --file settle one conflict of a session: " + cmd.UseLine())
	case file != "":
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		request.Resolution, request.ManualContent = dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL, new(strings.TrimPrefix(string(text), "\ufeff"))
	case keep == "yours" && len(args) == 0:
		request.Resolution = dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED
	case keep == "yours":
		request.Resolution = dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_YOURS
	case keep == "theirs":
		request.Resolution = dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_THEIRS
	case keep == "proposal":
		request.Resolution = dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL
	default:
		return errors.New("say how to settle it: --keep yours, --keep theirs, --keep proposal or --file FILE")
	}
	reply, err := c.Attach(sessionFlag(cmd)).Resolve(cmd.Context(), request)
	if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), harmless(reply.Message))
	if !reply.Success {
		return errRefused
	}
	return nil
}
