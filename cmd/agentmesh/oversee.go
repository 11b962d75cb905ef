package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// answering completes a command that makes one call and prints its reply, as
// text or with --json. A refusal by the node's rules is an answer: exit 1.
func answering[Reply proto.Message](cmd *cobra.Command, token client.TokenFile, call nodeCall[Reply], show func(io.Writer, Reply)) *cobra.Command {
	return printing(cmd, token, call, show, func(cmd *cobra.Command, reply Reply) error { return printQueryReply(cmd, reply) })
}

// listing is answering for a list, whose JSON is an array.
func listing[Item proto.Message](cmd *cobra.Command, token client.TokenFile, call nodeCall[[]Item], show func(io.Writer, ...Item)) *cobra.Command {
	return printing(cmd, token, call, func(out io.Writer, items []Item) { show(out, items...) }, printJSONList)
}

type nodeCall[Reply any] = func(cmd *cobra.Command, args []string, c *client.Client) (Reply, error)

func printing[Reply any](
	cmd *cobra.Command, token client.TokenFile, call nodeCall[Reply], show func(io.Writer, Reply), showJSON func(*cobra.Command, Reply) error,
) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(token, func(cmd *cobra.Command, args []string, c *client.Client) error {
		reply, err := call(cmd, args, c)
		switch {
		case err != nil:
			return asAnswer(err)
		case *asJSON:
			return showJSON(cmd, reply)
		}
		show(cmd.OutOrStdout(), reply)
		return nil
	})
	return cmd
}

// group makes a command that only holds others, and runs the first by default.
func group(use, short string, first *cobra.Command, others ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: first.RunE}
	cmd.Flags().AddFlagSet(first.Flags())
	cmd.AddCommand(append(others, first)...)
	return cmd
}

// showHelp makes a command that only holds others runnable. Otherwise a mistyped one would exit with 0.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// printRows aligns rows. No cell can start a line or a column of its own.
func printRows(out io.Writer, rows [][]string) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = harmless(strings.Join(strings.Fields(cell), " "))
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	w.Flush()
}

// labelled gathers the rows of a record, without those that have no value.
type labelled [][]string

func (l *labelled) add(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			*l, label = append(*l, []string{label, value}), ""
		}
	}
}

func printPatch(out io.Writer, patch string) {
	if patch != "" {
		fmt.Fprintf(out, "\n%s\n", indented(harmless(strings.ReplaceAll(patch, "\r\n", "\n"))))
	}
}

// actorOf puts the identity first: the node vouches for that, and not for the name.
func actorOf(identity, agent string) string {
	if agent == "" {
		return identity
	}
	return fmt.Sprintf("%s, as %q", identity, agent)
}

func describeEvidence(e *agentmeshv1.EvidenceSummary) string {
	if e == nil {
		return "none"
	}
	if e.Verified {
		return fmt.Sprintf("%s, passed on tree %.12s", e.Profile, e.Tree)
	}
	if e.Passed {
		return fmt.Sprintf("%s, passed on tree %.12s, unverified", e.Profile, e.Tree)
	}
	return fmt.Sprintf("%s, FAILED on tree %.12s", e.Profile, e.Tree)
}
