package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/cmd/agentmesh/internal/demo"
	"github.com/agentmesh/agentmesh/internal/scriptedagent"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch three nodes and a few agents at work",
		Long: "Start three nodes on loopback and let scripted agents edit a small project: an automatic merge, a true\n" +
			"conflict, the loss of the leader, and a plan that agents work through. It works in a temporary folder, and cleans up.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), binary, cmd.OutOrStdout())
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use: "agent", Short: "Be the demo's scripted ACP agent", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return scriptedagent.Serve(os.Stdin, os.Stdout) },
	})
	return cmd
}
