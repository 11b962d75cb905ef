package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history SYMBOL",
		Short:   "Show who changed a symbol, when and why",
		Example: "  agentmesh history Cart.Checkout\n  agentmesh history cart/cart.go::Cart.Checkout",
		Args:    needs("a symbol's name, its id or path::name", 1),
	}
	limit := cmd.Flags().UintP("limit", "n", 20, "the most changes to show; 0 for all")
	ask := func(cmd *cobra.Command, args []string, code client.Code) (*agentmeshv1.SymbolHistoryResponse, error) {
		reply := &agentmeshv1.SymbolHistoryResponse{}
		for revision, err := range code.History(cmd.Context(), args[0]) {
			if err != nil {
				return nil, err
			}
			if reply.Revisions = append(reply.Revisions, revision); uint(len(reply.Revisions)) == *limit {
				break
			}
		}
		return reply, nil
	}
	return codeCommand(cmd, ask, showHistory)
}

func showHistory(out, notes io.Writer, reply *agentmeshv1.SymbolHistoryResponse) error {
	if len(reply.Revisions) == 0 {
		fmt.Fprintln(notes, "No version has this symbol.")
	}
	for _, r := range reply.Revisions {
		fmt.Fprintln(out, strings.Join([]string{r.Version, r.Time, r.Change, r.Path + "::" + r.QualifiedName}, "  "))
		for _, note := range [][2]string{{"Agent", r.Agent}, {"Intent", r.Intent}, {"Rationale", r.Rationale}} {
			if note[1] != "" {
				fmt.Fprintln(out, indented(note[0]+": "+note[1]))
			}
		}
	}
	return nil
}
