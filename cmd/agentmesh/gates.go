package main

import (
	"cmp"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"
)

type gatesOptions struct {
	codebase, log string
}

func newGatesCommand() *cobra.Command {
	var opt gatesOptions
	cmd := &cobra.Command{
		Use:     "gates",
		Short:   "Print a gate's whole log",
		Example: "  agentmesh gates --log 3fa9c2e1b07d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := opt.adoptFolder(cmd); err != nil {
				return err
			}
			return withClient(client.AgentToken, opt.do)(cmd, args)
		},
	}
	addCodebaseFlag(cmd, &opt.codebase)
	cmd.Flags().StringVar(&opt.log, "log", "", "print the whole output of the step that named this `ID`")
	return cmd
}

// adoptFolder takes the node and the codebase of the work folder around the current one, unless the flags name a node.
func (opt *gatesOptions) adoptFolder(cmd *cobra.Command) error {
	flags := cmd.Flags()
	if flags.Changed("data") || flags.Changed("addr") {
		return nil
	}
	node, codebase, err := workdir.Origin(".")
	if err != nil {
		return err
	}
	opt.codebase = cmp.Or(opt.codebase, codebase)
	return errors.Join(flags.Set("data", node.DataDir), flags.Set("addr", node.Addr))
}

func (opt *gatesOptions) do(cmd *cobra.Command, _ []string, c *client.Client) error {
	log, err := c.GateLog(cmd.Context(), opt.codebase, opt.log)
	if err != nil {
		return err
	}
	// Also for a pipe, which usually ends in a pager or in tail.
	_, err = io.WriteString(cmd.OutOrStdout(), harmless(string(log)))
	return err
}
