package main

import (
	"cmp"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newAuditCommand() *cobra.Command {
	var req agentmeshv1.AuditRequest
	cmd := listing(&cobra.Command{
		Use:     "audit",
		Example: "  agentmesh audit --after 120 --json\n  agentmesh audit --cluster",
		Short:   "Show who landed, approved, granted or pushed what, on which evidence",
		Args:    cobra.NoArgs,
	}, client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) (all []*agentmeshv1.AuditEntry, _ error) {
		for {
			page, err := c.Oversight().Audit(cmd.Context(), &req)
			if len(page.GetEntries()) == 0 {
				return all, err
			}
			all = append(all, page.Entries...)
			req.After = page.Entries[len(page.Entries)-1].Sequence
		}
	}, showAudit)
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().BoolVar(&req.Cluster, "cluster", false, "show the cluster's own record, of tokens")
	cmd.Flags().Uint32Var(&req.After, "after", 0, "start after the entry with this `NUMBER`")
	return cmd
}

func showAudit(out io.Writer, entries ...*agentmeshv1.AuditEntry) {
	rows := [][]string{{"#", "TIME", "ACTION", "BY", "VERSION", "EVIDENCE", "ESCALATIONS", "DETAIL"}}
	for _, e := range entries {
		evidence := "-"
		if e.Version != "" {
			evidence = describeEvidence(e.Evidence)
		}
		by := e.Identity
		if e.Version != "" || e.Action == "escalated" {
			by = actorOf(e.Identity, e.Agent)
		}
		number := strconv.FormatUint(uint64(e.Sequence), 10)
		rows = append(rows, []string{number, e.Time, e.Action, by, cmp.Or(e.Version, "-"), evidence, cmp.Or(strings.Join(e.Escalations, ","), "-"), e.Detail})
	}
	printRows(out, rows)
}
