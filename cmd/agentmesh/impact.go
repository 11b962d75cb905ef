package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newImpactCommand() *cobra.Command {
	req := &agentmeshv1.ImpactRequest{}
	cmd := &cobra.Command{
		Use:   "impact [SYMBOL|FILE...]",
		Short: "Show the code and the tests that a change can reach",
		Long: "Show the code and the tests that a change to these symbols or files can reach.\n" +
			"With none, and a session, show those of the session's own changes.",
		Example: "  agentmesh impact Cart.Total --depth 1\n  agentmesh impact --session ID",
	}
	cmd.Flags().Uint32Var(&req.Depth, "depth", 3, "how many uses to follow")
	cmd.Flags().Uint32Var(&req.Limit, "limit", 100, "the most symbols, and the most tests, to show, up to 2000")
	ask := func(cmd *cobra.Command, args []string, code client.Code) (*agentmeshv1.ImpactResponse, error) {
		req.Targets = args
		return code.Impact(cmd.Context(), req)
	}
	return codeCommand(cmd, ask, showImpact)
}

func showImpact(out, notes io.Writer, reply *agentmeshv1.ImpactResponse) error {
	names := make(map[string]string)
	fmt.Fprintf(out, "Changed (%d)\n", len(reply.Changed))
	for _, s := range reply.Changed {
		names[s.Id] = s.QualifiedName
		fmt.Fprintln(out, " ", placeOf(s))
	}
	fmt.Fprintf(out, "Affected (%d)\n", len(reply.Affected))
	for _, a := range reply.Affected {
		names[a.Symbol.Id] = a.Symbol.QualifiedName
		verb := "uses"
		if !a.Certain {
			verb = "may use"
		}
		fmt.Fprintln(out, " ", placeOf(a.Symbol), verb, names[a.UsesId])
	}
	fmt.Fprintf(out, "Tests (%d)\n", len(reply.Tests))
	for _, s := range reply.Tests {
		fmt.Fprintln(out, " ", placeOf(s))
	}
	if reply.Truncated {
		fmt.Fprintln(notes, "There are more: raise --limit to see them.")
	}
	return nil
}

func newWatchDependenciesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "watch-dependencies",
		Short:   "Report other agents' changes to the symbols that a session's changes use",
		Example: "  agentmesh watch-dependencies --session ID",
		Args:    cobra.NoArgs,
	}
	addSessionFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one line of JSON for each event")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
		if sessionFlag(cmd) == "" {
			return errors.New("say whose changes to follow: give --session, or set AGENTMESH_SESSION")
		}
		events, err := c.Attach(sessionFlag(cmd)).WatchDependencies(cmd.Context())
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "Watching. Press Ctrl-C to stop.")
		for event, err := range events {
			if err == nil {
				err = showDependencyEvent(cmd.OutOrStdout(), event, *asJSON)
			}
			if err != nil && cmd.Context().Err() == nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func showDependencyEvent(out io.Writer, reply *agentmeshv1.WatchDependenciesResponse, asJSON bool) error {
	if asJSON {
		encoded, err := queryJSON(reply)
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(encoded)
	}
	for _, change := range reply.Changes {
		s := change.Symbol
		line := fmt.Sprintf("%s: %s %s %s::%s, used by %s",
			reply.Event.EventType, reply.Event.AgentId, s.ChangeType, s.FilePath, s.SymbolName, strings.Join(change.UsedBy, ", "))
		if _, err := fmt.Fprintln(out, harmless(line)); err != nil {
			return err
		}
	}
	return nil
}
