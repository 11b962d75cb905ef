package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type erasureJSON struct {
	NodeID      string `json:"node_id"`
	BytesBefore uint64 `json:"bytes_before"`
	BytesAfter  uint64 `json:"bytes_after"`
	Away        bool   `json:"away,omitempty"`
	Failure     string `json:"failure,omitempty"`
}

type gcJSON struct {
	Records uint64        `json:"records"`
	Nodes   []erasureJSON `json:"nodes"`
}

type purgeJSON struct {
	Codebase     string        `json:"codebase"`
	Paths        []string      `json:"paths"`
	FirstVersion string        `json:"first_version,omitempty"`
	Copies       []string      `json:"copies"`
	Nodes        []erasureJSON `json:"nodes"`
}

func newGCCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Free now, on every node, what would be freed later",
		Long: "Free what nothing needs, and give its disk space back on every node: submissions that were replaced or closed,\n" +
			"closed sessions' files, expired verdicts, the Raft log, and the caches of gates that are not running.\n" +
			"Nodes also do this by themselves. Landings go on meanwhile, and the next run of the gates installs and builds anew.",
		Args: cobra.NoArgs,
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			reply, err := c.CollectGarbage(cmd.Context())
			if err != nil {
				return err
			}
			result := gcJSON{reply.Records, erasuresOf(reply.Nodes)}
			if asJSON {
				return errors.Join(printJSON(cmd, result), unfinished(result.Nodes))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Freed %s of the replicated state.\n", countOf(reply.Records, "record"))
			printErasures(cmd.OutOrStdout(), result.Nodes, "frees its space by itself once it is back", func(n erasureJSON) string {
				return fmt.Sprintf("its data folder went from %.1f MiB to %.1f MiB", float64(n.BytesBefore)/(1<<20), float64(n.BytesAfter)/(1<<20))
			})
			return unfinished(result.Nodes)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newPurgeCommand() *cobra.Command {
	const (
		riskName = "rewrite-history"
		risk     = "Every version from the first that had one of the paths gets a new commit, so clones and the upstream no longer\n" +
			"share that history. Sessions lose their edits to those paths, and keep the rest. With --whole-codebase, all of its\n" +
			"versions and sessions go. Only a backup can undo this."
	)
	var (
		request  agentmeshv1.PurgeRequest
		accepted string
		asJSON   bool
	)
	purge := withClient(client.AdminToken, func(cmd *cobra.Command, paths []string, c *client.Client) error {
		for _, path := range paths {
			request.Paths = append(request.Paths, []byte(path))
		}
		reply, err := c.Purge(cmd.Context(), &request)
		if err != nil {
			return err
		}
		result := purgeJSON{reply.Codebase, textsOf(reply.Paths), reply.FirstVersion, textsOf(reply.Copies), erasuresOf(reply.Nodes)}
		if asJSON {
			printUnreached(cmd.ErrOrStderr(), reply.Upstream)
			return errors.Join(printJSON(cmd, result), unfinished(result.Nodes))
		}
		printPurge(cmd.OutOrStdout(), result)
		printUnreached(cmd.OutOrStdout(), reply.Upstream)
		return unfinished(result.Nodes)
	})
	cmd := &cobra.Command{
		Use:   "purge PATH...",
		Short: "Remove files from every version on every node, or a whole codebase",
		Long:  "Remove files or folders, named from the codebase's root, from every version and from every node's disk.\n" + risk,
		Example: "  agentmesh purge .env config/keys --accept-risk rewrite-history\n" +
			"  agentmesh purge --whole-codebase --codebase old-shop --accept-risk rewrite-history",
		RunE: func(cmd *cobra.Command, paths []string) error {
			switch {
			case request.WholeCodebase == (len(paths) > 0):
				return errors.New("name either the paths to purge, or --whole-codebase: see `agentmesh purge --help`")
			case request.WholeCodebase && !cmd.Flags().Changed("codebase"):
				return errors.New("to remove a whole codebase, name it with --codebase")
			case accepted != riskName:
				return errors.New("purge rewrites history, and has changed nothing.\n" + risk + "\nTo go ahead, add --accept-risk " + riskName)
			}
			return purge(cmd, paths)
		},
	}
	addCodebaseFlag(cmd, &request.Codebase)
	cmd.Flags().BoolVar(&request.WholeCodebase, "whole-codebase", false, "remove the codebase that --codebase names")
	cmd.Flags().StringVar(&accepted, "accept-risk", "", "must be "+riskName)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printPurge(out io.Writer, p purgeJSON) {
	switch {
	case len(p.Paths) == 0:
		fmt.Fprintf(out, "Removed the codebase %s.\n", p.Codebase)
	case p.FirstVersion == "":
		fmt.Fprintf(out, "Purged %s from %s. No version had that, so no commit has changed.\n", quotedList(p.Paths), p.Codebase)
	default:
		fmt.Fprintf(out, "Purged %s from %s. Versions from %s on have new commits; work folders follow at their next command.\n", quotedList(p.Paths), p.Codebase, p.FirstVersion)
	}
	printErasures(out, p.Nodes, "erases it when it is back, before it serves", func(erasureJSON) string { return "erased" })
	if len(p.Copies) > 0 {
		fmt.Fprintf(out, "\nThe same content is also at %s, and stays until you purge that too.\n", quotedList(p.Copies))
	}
}

func printUnreached(out io.Writer, upstream string) {
	if upstream != "" {
		upstream = " (" + harmless(upstream) + ")"
	}
	fmt.Fprintf(out, "\nRotate any secret that was there: whoever has read it still has it.\n"+
		"A purge cannot reach backups, clones, work folders that run no further command (such as those that `run` has kept), or the upstream%s.\n"+
		"It also leaves what agents have quoted in messages or in other files.\n", upstream)
	if upstream != "" {
		fmt.Fprintln(out, "If the upstream has the file, remove it there with `git filter-repo`, then run `agentmesh pull --allow-unrelated`.")
	}
}

func printErasures(out io.Writer, nodes []erasureJSON, later string, done func(erasureJSON) string) {
	for _, node := range nodes {
		outcome := done(node)
		if node.Away {
			outcome = "does not answer, and " + later
		} else if node.Failure != "" {
			outcome = "could not finish: " + harmless(node.Failure)
		}
		fmt.Fprintf(out, "  node %s: %s\n", node.NodeID, outcome)
	}
}

func unfinished(nodes []erasureJSON) error {
	for _, node := range nodes {
		if node.Failure != "" {
			return refusal{fmt.Errorf("node %s has not finished: mend the cause, and run `agentmesh gc`", node.NodeID)}
		}
	}
	return nil
}

func erasuresOf(nodes []*agentmeshv1.NodeErasure) []erasureJSON {
	erasures := make([]erasureJSON, len(nodes))
	for i, n := range nodes {
		erasures[i] = erasureJSON{n.NodeId, n.BytesBefore, n.BytesAfter, n.Away, n.Failure}
	}
	return erasures
}

func textsOf(paths [][]byte) []string {
	texts := make([]string, len(paths))
	for i, path := range paths {
		texts[i] = string(path)
	}
	return texts
}

func quotedList(paths []string) string {
	quoted := make([]string, len(paths))
	for i, path := range paths {
		quoted[i] = strconv.Quote(path)
	}
	return strings.Join(quoted, ", ")
}
