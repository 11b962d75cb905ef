package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newPauseCommand() *cobra.Command {
	req := agentmeshv1.SetPausedRequest{Paused: true}
	cmd := settingPause(&cobra.Command{
		Use:     "pause",
		Short:   "Stop the agents of `agentmesh run`, on every node",
		Long:    "Stop the agents of `agentmesh run`, on every node and for every codebase. No item is handed out and none of theirs lands\nuntil `agentmesh resume`. Their edits are kept. Sessions that people have opened go on.",
		Example: `  agentmesh pause --reason "the release is being cut"`,
		Args:    cobra.NoArgs,
	}, &req)
	cmd.Flags().StringVar(&req.Reason, "reason", "", "a few words for those who run them, and the audit record")
	return cmd
}

func newResumeCommand() *cobra.Command {
	return settingPause(&cobra.Command{Use: "resume", Short: "Let paused agents go on", Example: "  agentmesh resume", Args: cobra.NoArgs}, &agentmeshv1.SetPausedRequest{})
}

func settingPause(cmd *cobra.Command, req *agentmeshv1.SetPausedRequest) *cobra.Command {
	return answering(cmd, client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) (*agentmeshv1.SetPausedResponse, error) {
		return c.Plan().SetPaused(cmd.Context(), req)
	}, func(out io.Writer, reply *agentmeshv1.SetPausedResponse) { showPause(out, reply.Pause) })
}

func showPause(out io.Writer, pause *agentmeshv1.Pause) {
	if pause == nil {
		fmt.Fprintln(out, "Agents may work.")
		return
	}
	why := ""
	if pause.Reason != "" {
		why = " (" + harmlessLine(pause.Reason) + ")"
	}
	fmt.Fprintf(out, "Agents are paused, by %s since %s%s. `agentmesh resume` lets them go on.\n", pause.By, pause.At, why)
}

// tellIfPaused explains why ready items stay ready. A listing is whole without it, so its failure is not reported.
func tellIfPaused(cmd *cobra.Command, c *client.Client, codebase string) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	watch, err := c.Plan().WatchPlan(ctx, &agentmeshv1.WatchPlanRequest{Codebase: codebase})
	if err != nil {
		return
	}
	if status, _ := watch.Recv(); status.GetPause() != nil {
		showPause(cmd.ErrOrStderr(), status.Pause)
	}
}
