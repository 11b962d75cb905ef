package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/cmd/agentmesh/internal/demo"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch three nodes and a few agents at work",
		Long: "Start three nodes on loopback and let scripted agents edit a small project: an automatic merge, a true\n" +
			"conflict, and the loss of the leader. It works in a temporary folder, and cleans up.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), binary, cmd.OutOrStdout())
		},
	}
}
