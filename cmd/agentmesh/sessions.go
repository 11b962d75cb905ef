package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newSessionsCommand() *cobra.Command {
	var codebase string
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "List how every agent stands, on every node",
		Long: "List every node's sessions, those that need a person first, and then the symbols in which they meet.\n" +
			"A state is waiting (for a person), conflict, failed, verifying, queued, working or idle.",
		Example: "  agentmesh sessions\n  agentmesh diff --session ALIAS",
		Args:    cobra.NoArgs,
	}
	addCodebaseFlag(cmd, &codebase)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
		reply, err := c.Activity().ListSessions(cmd.Context(), &agentmeshv1.ListSessionsRequest{Codebase: codebase})
		if err != nil {
			return err
		}
		if int(reply.Total) > len(reply.Sessions) {
			fmt.Fprintf(cmd.ErrOrStderr(), "These are the first %d of %d sessions.\n", len(reply.Sessions), reply.Total)
		}
		if *asJSON {
			return printQueryReply(cmd, reply)
		}
		out := cmd.OutOrStdout()
		if err := printSessions(out, reply.Sessions); err != nil {
			return err
		}
		for _, s := range reply.Sessions {
			printTrouble(out, s, codebase)
		}
		printSessionOverlaps(out, reply)
		return nil
	})
	return cmd
}

func printSessions(out io.Writer, sessions []*agentmeshv1.SessionInfo) error {
	const shown = 3
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "AGENT\tALIAS\tSTATE\tACTIVE\tINTENT\tWHY\tCHANGING")
	for _, s := range sessions {
		changing := strings.Join(s.Changing[:min(len(s.Changing), shown)], ", ")
		if len(s.Changing) > shown {
			changing += ", …"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			harmlessLine(s.Agent), s.Alias, s.State, timeAgo(s.LastActive), fitted(s.Intent, 60), fitted(s.Detail, 40), harmlessLine(changing))
	}
	return w.Flush()
}

// printTrouble gives the whole reason of a session that needs a person, and the command to go on with.
func printTrouble(out io.Writer, s *agentmeshv1.SessionInfo, codebase string) {
	next := "diff --session " + s.Alias
	switch {
	case s.State != "waiting" && s.State != "conflict" && s.State != "failed":
		return
	case s.Escalation != "":
		next = "escalations show " + s.Escalation
	case s.Log != "" && s.State == "failed":
		next = "gates --log " + s.Log
	}
	if codebase != "" {
		next += " --codebase " + codebase
	}
	fmt.Fprintf(out, "\n%s, %s: %s\n  agentmesh %s\n", harmlessLine(s.Agent), s.State, harmlessLine(s.Detail), harmlessLine(next))
}

func printSessionOverlaps(out io.Writer, reply *agentmeshv1.ListSessionsResponse) {
	const most = 20
	for _, o := range reply.Overlaps[:min(len(reply.Overlaps), most)] {
		kind := "Overlap"
		if o.Conflict {
			kind = "Conflict"
		}
		fmt.Fprintf(out, "\n%s in %s\n", kind, harmlessLine(o.Symbol))
		for _, side := range o.Sides {
			landed := ""
			if side.Landed {
				landed = " (landed)"
			}
			fmt.Fprintf(out, "  %s%s: %s\n", harmlessLine(side.Agent), landed, fitted(side.Intent, 200))
		}
		if more := int(o.TotalSides) - len(o.Sides); more > 0 {
			fmt.Fprintf(out, "  and %d more\n", more)
		}
	}
	if more := int(reply.TotalOverlaps) - most; more > 0 {
		fmt.Fprintf(out, "\nThere are %d more overlaps. --json lists the first %d.\n", more, len(reply.Overlaps))
	}
}

func fitted(text string, width int) string {
	if runes := []rune(harmlessLine(text)); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return harmlessLine(text)
}

func timeAgo(stamp string) string {
	at, err := time.Parse(time.RFC3339, stamp)
	switch age := max(0, time.Since(at)); {
	case err != nil:
		return ""
	case age < time.Minute:
		return fmt.Sprintf("%ds ago", age/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%dm ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh ago", age/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", age/(24*time.Hour))
	}
}
