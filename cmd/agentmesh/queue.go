package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type queueJSON struct {
	Codebase      string            `json:"codebase"`
	Merges        []queuedMergeJSON `json:"merges"`
	Runs          []gateRunJSON     `json:"runs"`
	TotalRuns     uint64            `json:"total_runs"`
	TotalRejected uint64            `json:"total_rejected"`
	TotalFlakes   uint64            `json:"total_flakes"`
}

type queuedMergeJSON struct {
	ChangesetID string `json:"changeset_id"`
	Agent       string `json:"agent"`
	Intent      string `json:"intent"`
	Stage       string `json:"stage"`
	Reason      string `json:"reason"`
	WaitedMS    uint64 `json:"waited_ms"`
}

type gateRunJSON struct {
	NodeID      string `json:"node_id"`
	ChangesetID string `json:"changeset_id"`
	Agent       string `json:"agent"`
	Place       uint32 `json:"place"`
}

func newQueueCommand() *cobra.Command {
	var asJSON bool
	var codebase string
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "Show the merges that wait for gates, and why",
		Example: "  agentmesh queue --codebase shop --json",
		Args:    cobra.NoArgs,
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			reply, err := c.Queue(cmd.Context(), codebase)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, queueOf(reply))
			}
			return printQueue(cmd.OutOrStdout(), queueOf(reply))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&codebase, "codebase", "", "the codebase, if there are several")
	return cmd
}

func queueOf(reply *agentmeshv1.GetQueueResponse) queueJSON {
	q := queueJSON{reply.Codebase, []queuedMergeJSON{}, []gateRunJSON{}, reply.TotalRuns, reply.TotalRejected, reply.TotalFlakes}
	for _, m := range reply.Merges {
		q.Merges = append(q.Merges, queuedMergeJSON{m.ChangesetId, m.Agent, m.Intent, m.Stage, m.Reason, m.WaitedMs})
	}
	for _, r := range reply.Runs {
		q.Runs = append(q.Runs, gateRunJSON{r.NodeId, r.ChangesetId, r.Agent, r.Place})
	}
	return q
}

// printQueue quotes what agents wrote, so that it cannot steer the terminal.
func printQueue(out io.Writer, q queueJSON) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(q.Merges) == 0 {
		fmt.Fprintf(table, "No merge of %s waits for gates.\n", q.Codebase)
	} else {
		fmt.Fprintln(table, "AGENT\tINTENT\tSTAGE\tWAITED\tWHY")
	}
	for _, m := range q.Merges {
		waited := (time.Duration(m.WaitedMS) * time.Millisecond).Round(time.Second)
		fmt.Fprintf(table, "%.30q\t%.40q\t%s\t%s\t%s\n", m.Agent, m.Intent, m.Stage, waited, m.Reason)
	}
	if len(q.Runs) > 0 {
		fmt.Fprintln(table, "\nNODE\tGATES OF\tPLACE IN LINE")
	}
	for _, r := range q.Runs {
		place := "running"
		if r.Place > 0 {
			place = fmt.Sprint(r.Place)
		}
		whose := fmt.Sprintf("%.30q", r.Agent)
		if r.ChangesetID == "" {
			whose = "the head"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.NodeID, whose, place)
	}
	fmt.Fprintf(table, "\nUnder this leader: %d runs, %d rejected, %d flaky.\n", q.TotalRuns, q.TotalRejected, q.TotalFlakes)
	return table.Flush()
}
