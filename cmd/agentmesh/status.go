package main

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type statusJSON struct {
	NodeID               string         `json:"node_id"`
	ClusterID            string         `json:"cluster_id"`
	ClusterVersion       uint32         `json:"cluster_version"`
	NewestClusterVersion uint32         `json:"newest_cluster_version"`
	LeaderID             string         `json:"leader_id"`
	AppliedIndex         uint64         `json:"applied_index"`
	FailureTolerance     uint32         `json:"failure_tolerance"`
	Members              []memberJSON   `json:"members"`
	Codebases            []codebaseJSON `json:"codebases"`
}

type memberJSON struct {
	NodeID    string `json:"node_id"`
	Role      string `json:"role"`
	Reachable bool   `json:"reachable"`
	Address   string `json:"address"`
}

type codebaseJSON struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Commit      string `json:"commit"`
	Files       uint64 `json:"files"`
	Symbols     uint64 `json:"symbols"`
	GraphDigest string `json:"graph_digest"`
}

func newStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster and its codebases, as this node knows them",
		Args:  cobra.NoArgs,
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			reply, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, statusOf(reply))
			}
			return printStatus(cmd.OutOrStdout(), statusOf(reply))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func statusOf(reply *agentmeshv1.StatusResponse) statusJSON {
	s := statusJSON{
		NodeID: reply.NodeId, ClusterID: reply.ClusterId, LeaderID: reply.LeaderId,
		// A node of the first release does not say.
		ClusterVersion: max(reply.ClusterVersion, 1), NewestClusterVersion: max(reply.NewestClusterVersion, 1),
		AppliedIndex: reply.AppliedIndex, FailureTolerance: reply.FailureTolerance,
		Members: []memberJSON{}, Codebases: []codebaseJSON{},
	}
	for _, m := range reply.Members {
		s.Members = append(s.Members, memberJSON{m.NodeId, m.Role, m.Reachable, m.Address})
	}
	for _, c := range reply.Codebases {
		s.Codebases = append(s.Codebases, codebaseJSON{c.Name, c.Version, c.Commit, c.Files, c.Symbols, c.GraphDigest})
	}
	return s
}

func printStatus(out io.Writer, s statusJSON) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Node\t%s\n", s.NodeID)
	fmt.Fprintf(w, "Leader\t%s\n", cmp.Or(s.LeaderID, "none: Submit and Merge wait for a majority of voters"))
	fmt.Fprintf(w, "Applied index\t%d\n", s.AppliedIndex)
	fmt.Fprintf(w, "Failures survived\t%d\n", s.FailureTolerance)
	fmt.Fprintf(w, "Cluster version\t%d", s.ClusterVersion)
	if s.ClusterVersion < s.NewestClusterVersion {
		fmt.Fprintf(w, ", and %d once every member is upgraded and running: `agentmesh doctor` names the rest", s.NewestClusterVersion)
	}
	fmt.Fprintln(w)

	fmt.Fprintln(w, "\nMEMBER\tROLE\tADDRESS\tREACHABLE")
	for _, m := range s.Members {
		fmt.Fprintf(w, "%s\t%s\t%s\t%t\n", m.NodeID, m.Role, m.Address, m.Reachable)
	}
	if len(s.Codebases) == 0 {
		fmt.Fprintln(w, "\nNo codebase yet: add one with `agentmesh import REPO`.")
		return w.Flush()
	}
	fmt.Fprintln(w, "\nCODEBASE\tVERSION\tCOMMIT\tFILES\tSYMBOLS\tGRAPH DIGEST")
	for _, c := range s.Codebases {
		fmt.Fprintf(w, "%s\t%s\t%.12s\t%d\t%d\t%.12s\n", c.Name, c.Version, c.Commit, c.Files, c.Symbols, c.GraphDigest)
	}
	return w.Flush()
}
