package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const nodeNaming = "NODE is a node's id, the end of its id, or its address, as `agentmesh members` lists them."

func newMembersCommand() *cobra.Command {
	type row struct {
		memberJSON
		Leader bool `json:"leader"`
		Self   bool `json:"self"`
	}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "members",
		Short: "List the cluster's members and guests",
		Args:  cobra.NoArgs,
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			reply, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			rows := []row{}
			for _, m := range statusOf(reply).Members {
				rows = append(rows, row{m, m.NodeID == reply.LeaderId, m.NodeID == reply.NodeId})
			}
			if asJSON {
				return printJSON(cmd, rows)
			}
			w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "NODE\tROLE\tADDRESS\tSTATE")
			for _, r := range rows {
				state := "unreachable"
				if r.Self {
					state = "this node"
				} else if r.Reachable {
					state = "reachable"
				}
				if r.Leader {
					state += ", leader"
				}
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", r.NodeID, r.Role, r.Address, state)
			}
			return w.Flush()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NODE",
		Example: "  agentmesh remove 10.0.0.3:50053",
		Short:   "Take a member or a guest out of the cluster for good",
		Long: "Take a member or a guest out of the cluster for good. It is locked out, and stops if it is running.\n" +
			"A removal that would lose the quorum is refused.\n" + nodeNaming,
		Args: needs("a member's id", 1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			id, err := c.RemoveMember(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "Removed", id)
			return err
		}),
	}
}

func newLeaveCommand() *cobra.Command {
	var req agentmeshv1.LeaveRequest
	cmd := &cobra.Command{
		Use:     "leave",
		Example: "  agentmesh leave --data ~/n2",
		Short:   "Take this node out of its cluster for good, and stop it",
		Long:    "Take this node out of its cluster for good, and stop it. To stop a node for a while, send it SIGTERM instead.",
		Args:    cobra.NoArgs,
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			if err := c.Leave(cmd.Context(), &req); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "This node has left the cluster. Its data folder can be deleted.")
			return err
		}),
	}
	cmd.Flags().BoolVar(&req.DiscardSessions, "discard-sessions", false, "leave even if sessions here hold edits that have not landed")
	return cmd
}

func newTransferLeaderCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "transfer-leader [NODE]",
		Example: "  agentmesh transfer-leader 10.0.0.2:50053",
		Short:   "Hand the leadership to another voter",
		Long:    "Hand the leadership to NODE, or to the voter that is furthest along, and print the new leader's id.\n" + nodeNaming,
		Args:    cobra.MaximumNArgs(1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			var wanted string
			if len(args) == 1 {
				wanted = args[0]
			}
			leader, err := c.TransferLeader(cmd.Context(), wanted)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), leader)
			return err
		}),
	}
}
