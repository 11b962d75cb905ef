package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// printJSONList prints messages as an array, with the schema's field names.
func printJSONList[M proto.Message](cmd *cobra.Command, messages []M) (err error) {
	list := make([]json.RawMessage, len(messages))
	for i, message := range messages {
		if list[i], err = queryJSON(message); err != nil {
			return err
		}
	}
	return printJSON(cmd, list)
}

func newShowCommand() *cobra.Command {
	var codebase string
	cmd := &cobra.Command{Use: "show [VERSION]", Short: "Show a version's message, evidence and patch", Example: "  agentmesh show v42", Args: cobra.MaximumNArgs(1)}
	addCodebaseFlag(cmd, &codebase)
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with the patch in base64")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
		shown, err := c.Activity().GetVersion(cmd.Context(), &agentmeshv1.GetVersionRequest{Codebase: codebase, Version: strings.Join(args, "")})
		if err != nil {
			return err
		}
		if *asJSON {
			return printQueryReply(cmd, shown)
		}
		out, info := cmd.OutOrStdout(), shown.Info
		fmt.Fprintf(out, "%s, commit %s, %s\n\n", info.Version, info.Commit, info.Time)
		for line := range strings.Lines(harmless(shown.Message)) {
			fmt.Fprintln(out, strings.TrimRight("    "+line, " \n"))
		}
		if evidence := shown.Evidence; evidence != nil {
			fmt.Fprintf(out, "\nEvidence: %s, on top of %s\n", evidence.Profile, evidence.BaseVersion)
			for _, step := range evidence.Steps {
				log := ""
				if step.Log != "" {
					log = " (agentmesh gates --log " + step.Log + ")"
				}
				fmt.Fprintf(out, "    %s: %s%s\n", harmlessLine(step.Name), step.Status, harmless(log))
			}
			if !info.Verified {
				fmt.Fprintf(out, "It is unverified: %s.\n", harmless(info.WhyUnverified))
			}
		}
		if shown.PatchTruncated {
			fmt.Fprintln(cmd.ErrOrStderr(), "The patch is cut: `git clone` the codebase to see all of it.")
		}
		_, err = fmt.Fprintf(out, "\n%s", exactUnlessTerminal(out, string(shown.Patch)))
		return err
	})
	return cmd
}

func newWatchCommand() *cobra.Command {
	opt := client.Options{Agent: "watcher", Intent: "agentmesh watch"}
	cmd := &cobra.Command{
		Use:     "watch [FILTER]",
		Short:   "Print events as they happen",
		Long:    "Print every node's events until interrupted. FILTER is a type, a pattern such as changeset.*, files or symbols.",
		Example: "  agentmesh watch changeset.merged",
		Args:    cobra.MaximumNArgs(1),
	}
	addCodebaseFlag(cmd, &opt.Codebase)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
		return withSession(cmd, c, opt, func(s *client.Session) error {
			events, err := s.Watch(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "Watching from", s.Info.CodebaseVersion)
			out := cmd.OutOrStdout()
			for event, err := range events {
				if err == nil && *asJSON {
					var encoded json.RawMessage
					if encoded, err = queryJSON(event); err == nil {
						err = json.NewEncoder(out).Encode(encoded)
					}
				} else if err == nil {
					_, err = fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", event.EventType, harmlessLine(event.AgentId), harmlessLine(event.Details), harmlessLine(strings.Join(event.AffectedSymbols, ", ")))
				}
				if err != nil && cmd.Context().Err() == nil {
					return err
				}
			}
			return nil
		})
	})
	return cmd
}
