package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	bodyUsage        = "what to do, as `TEXT`, or - for standard input"
	afterUsage       = "the `ID` of an item that must land first; repeat it for more"
	priorityUsage    = "of ready items, the one with the higher `N` goes first"
	needsUsage       = "a `CAPABILITY` that its worker must have"
	maxAttemptsUsage = "wait for a person after `N` failed attempts (default: the worker's, else 3)"
	maxCostUsage     = "wait for a person once it and its parts have cost this many US `DOLLARS` (default: the worker's)"
)

// maxItemInput is above the node's limits, so that it is the node which names them.
const maxItemInput = 4 << 20

func bodyText(cmd *cobra.Command, body string) (string, error) {
	if body == "-" {
		text, err := io.ReadAll(transform.NewReader(io.LimitReader(cmd.InOrStdin(), maxItemInput), unicode.BOMOverride(encoding.Nop.NewDecoder())))
		if err != nil {
			return "", err
		}
		body = string(text)
	}
	if !utf8.ValidString(body) {
		return "", errors.New("the body is not UTF-8 text: convert it")
	}
	return strings.TrimRight(body, "\r\n"), nil
}

func newItemImportCommand() *cobra.Command {
	var req agentmeshv1.ImportWorkRequest
	cmd := answering(&cobra.Command{
		Use:   "import FILE",
		Short: "Add the open tasks of a Markdown checklist",
		Long: "Add each open task (\"- [ ] TITLE\") as a work item, all or none. FILE may be - for standard input.\n" +
			"The lines under a task are its body, and the tasks under it are its parts. Lines that start with\n" +
			"after:, priority:, needs: or paths: set those. A task that is an item already is left as it is.",
		Example: "  agentmesh items import PLAN.md --dry-run",
		Args:    needs("a checklist's file", 1),
	}, client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (_ *agentmeshv1.ImportWorkResponse, err error) {
		if req.Checklist, err = readChecklist(cmd, args[0]); err != nil {
			return nil, err
		}
		return c.Plan().ImportWork(cmd.Context(), &req)
	}, func(out io.Writer, reply *agentmeshv1.ImportWorkResponse) { showImported(out, reply, req.DryRun) })
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would be added, and add nothing")
	cmd.Flags().BoolVar(&req.InOrder, "in-order", false, "have each task wait for the one before it")
	return cmd
}

func readChecklist(cmd *cobra.Command, name string) ([]byte, error) {
	from := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	return io.ReadAll(io.LimitReader(from, maxItemInput))
}

// showImported numbers the items of a dry run, whose ids mean nothing.
func showImported(out io.Writer, reply *agentmeshv1.ImportWorkResponse, dryRun bool) {
	verb, numbers := "Added", map[string]string{}
	if dryRun {
		verb = "Would add"
		for i, w := range reply.Created {
			numbers[w.Id] = fmt.Sprint("#", i+1)
		}
	}
	names := func(ids ...string) (named []string) {
		for _, id := range ids {
			if number, renamed := numbers[id]; renamed {
				id = number
			}
			if id != "" {
				named = append(named, id)
			}
		}
		return named
	}
	rows := [][]string{{"ID", "STAGE", "PART OF", "AFTER", "TITLE"}}
	for _, w := range reply.Created {
		rows = append(rows, []string{names(w.Id)[0], w.Stage, listOr(names(w.Parent), "-"), listOr(names(w.After...), "-"), w.Title})
	}
	if len(reply.Created) > 0 {
		printRows(out, rows)
	}
	fmt.Fprintf(out, "%s %d. Already in the plan: %d. Ticked: %d.\n", verb, len(reply.Created), reply.Existing, reply.Ticked)
}

func newItemEditCommand() *cobra.Command {
	req := agentmeshv1.EditWorkRequest{}
	var body, capability string
	var priority int32
	var attempts uint32
	var cost float64
	cmd := newItemStep("edit", "Change an item that has not landed", &req.Codebase, &req.Id, func(cmd *cobra.Command, c *client.Client) (_ *agentmeshv1.Work, err error) {
		if body, err = bodyText(cmd, body); err != nil {
			return nil, err
		}
		req.Body, req.Priority, req.Needs = ifGiven(cmd, "body", body), ifGiven(cmd, "priority", priority), ifGiven(cmd, "needs", capability)
		req.MaxAttempts, req.MaxCost = ifGiven(cmd, "max-attempts", attempts), ifGiven(cmd, "max-cost", cost)
		return c.Plan().EditWork(cmd.Context(), &req)
	})
	cmd.Example = "  agentmesh items edit ID --priority 5 --after OTHER"
	flags := cmd.Flags()
	flags.StringVar(&body, "body", "", bodyUsage)
	flags.StringSliceVar(&req.AddAfter, "after", nil, afterUsage)
	flags.StringSliceVar(&req.RemoveAfter, "not-after", nil, "the `ID` of an item that it need no longer wait for")
	flags.Int32Var(&priority, "priority", 0, priorityUsage)
	flags.StringVar(&capability, "needs", "", needsUsage)
	flags.Uint32Var(&attempts, "max-attempts", 0, maxAttemptsUsage)
	flags.Float64Var(&cost, "max-cost", 0, maxCostUsage)
	cmd.MarkFlagsOneRequired("body", "after", "not-after", "priority", "needs", "max-attempts", "max-cost")
	return cmd
}

func ifGiven[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}

func newItemRetryCommand() *cobra.Command {
	var req agentmeshv1.RetryWorkRequest
	cmd := newItemStep("retry", "Have an item that waits for a person tried again", &req.Codebase, &req.Id, func(cmd *cobra.Command, c *client.Client) (*agentmeshv1.Work, error) {
		return c.Plan().RetryWork(cmd.Context(), &req)
	})
	cmd.Example = `  agentmesh items retry ID --note "The fixture is in testdata/old"`
	cmd.Flags().StringVar(&req.Note, "note", "", "a few words for the next agent")
	return cmd
}

func newItemCancelCommand() *cobra.Command {
	var req agentmeshv1.CancelWorkRequest
	cmd := newItemStep("cancel", "Drop an item that has not landed, with its parts, and stop their agents", &req.Codebase, &req.Id,
		func(cmd *cobra.Command, c *client.Client) (*agentmeshv1.Work, error) {
			return c.Plan().CancelWork(cmd.Context(), &req)
		})
	cmd.Example = "  agentmesh items cancel ID"
	return cmd
}
