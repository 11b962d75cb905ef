package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

var errNoSessionNamed = errors.New("this is a session's command: give its id in $AGENTMESH_SESSION, or with --session")

func newItemsCommand() *cobra.Command {
	var wanted agentmeshv1.ListWorkRequest
	list := listing(&cobra.Command{Use: "list", Short: "List the work items with their stages and receipts", Args: cobra.NoArgs}, client.AgentToken,
		func(cmd *cobra.Command, _ []string, c *client.Client) ([]*agentmeshv1.Work, error) {
			reply, err := c.Work().ListWork(cmd.Context(), &wanted)
			if err == nil {
				tellIfPaused(cmd, c, wanted.Codebase)
			}
			return reply.GetItems(), err
		}, showWork)
	addCodebaseFlag(list, &wanted.Codebase)
	list.Flags().BoolVar(&wanted.All, "all", false, "list the closed ones too")

	var ready agentmeshv1.AuthorizeWorkRequest
	var accept agentmeshv1.AcceptWorkRequest
	var closing agentmeshv1.CloseWorkRequest
	readyCmd := newItemStep("ready", "Authorize work on an item to begin", &ready.Codebase, &ready.Id,
		func(cmd *cobra.Command, c *client.Client) (*agentmeshv1.Work, error) {
			return c.Work().AuthorizeWork(cmd.Context(), &ready)
		})
	acceptCmd := newItemStep("accept", "Accept what has landed for an item", &accept.Codebase, &accept.Id,
		func(cmd *cobra.Command, c *client.Client) (*agentmeshv1.Work, error) {
			return c.Work().AcceptWork(cmd.Context(), &accept)
		})
	closeCmd := newItemStep("close", "Close an item that is accepted, or that nothing landed for", &closing.Codebase, &closing.Id,
		func(cmd *cobra.Command, c *client.Client) (*agentmeshv1.Work, error) {
			return c.Work().CloseWork(cmd.Context(), &closing)
		})
	readyCmd.Example = "  agentmesh items ready ID --link SHOP-12"
	acceptCmd.Example = "  agentmesh items accept ID --receipt RECEIPT"
	closeCmd.Example = "  agentmesh items close ID --receipt RECEIPT"
	const receiptUsage = "the item's current receipt, as 'agentmesh items list' shows it"
	readyCmd.Flags().StringVar(&ready.Link, "link", "", "its ticket or parent, if it has none")
	acceptCmd.Flags().StringVar(&accept.Receipt, "receipt", "", receiptUsage)
	closeCmd.Flags().StringVar(&closing.Receipt, "receipt", "", receiptUsage)

	return group("items", "Add work items, follow them, steer them and accept them",
		list, newItemCreateCommand(), newItemImportCommand(), newItemShowCommand(), newTranscriptCommand(), newItemPatchCommand(),
		newItemEditCommand(), newItemRetryCommand(), newItemCancelCommand(),
		newItemSelectCommand(), newDeviateCommand(), readyCmd, acceptCmd, closeCmd)
}

func newItemStep(verb, short string, codebase, id *string, call func(*cobra.Command, *client.Client) (*agentmeshv1.Work, error)) *cobra.Command {
	cmd := answering(&cobra.Command{Use: verb + " ID", Short: short, Args: needs("a work item's id", 1)}, client.AdminToken,
		func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Work, error) {
			*id = args[0]
			return call(cmd, c)
		}, func(out io.Writer, work *agentmeshv1.Work) { showWork(out, work) })
	addCodebaseFlag(cmd, codebase)
	return cmd
}

func newItemCreateCommand() *cobra.Command {
	req := agentmeshv1.CreateWorkRequest{Limits: &agentmeshv1.WorkLimits{}}
	cmd := answering(&cobra.Command{
		Use:     "create TITLE",
		Short:   "Add a work item",
		Example: "  agentmesh items create 'Fix the date parser' --body 'It rejects 29 February.' --path 'parse/**'\n  agentmesh items create 'Document it' --after ID",
		Args:    needs("a title", 1),
	}, client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (_ *agentmeshv1.Work, err error) {
		req.Title = args[0]
		if req.Body, err = bodyText(cmd, req.Body); err != nil {
			return nil, err
		}
		return c.Work().CreateWork(cmd.Context(), &req)
	}, func(out io.Writer, work *agentmeshv1.Work) { showWork(out, work) })
	addCodebaseFlag(cmd, &req.Codebase)
	flags := cmd.Flags()
	flags.StringVar(&req.Body, "body", "", bodyUsage)
	flags.StringSliceVar(&req.After, "after", nil, afterUsage)
	flags.Int32Var(&req.Priority, "priority", 0, priorityUsage)
	flags.StringVar(&req.Needs, "needs", "", needsUsage)
	flags.Uint32Var(&req.Limits.MaxAttempts, "max-attempts", 0, maxAttemptsUsage)
	flags.Float64Var(&req.Limits.MaxCost, "max-cost", 0, maxCostUsage)
	flags.StringArrayVar(&req.Paths, "path", nil, "a target, as a `PATTERN`; repeat it for more")
	flags.StringArrayVar(&req.Symbols, "symbol", nil, "a target, as `NAME` or FILE::NAME; repeat it for more")
	flags.StringVar(&req.AgentMode, "mode", "", "autonomous, guided or interactive")
	flags.StringVar(&req.EvidenceProfile, "evidence", "", "structural, standard or strict; it counts only if stricter than the policy's")
	flags.StringVar(&req.Link, "link", "", "its ticket or parent")
	flags.BoolVar(&req.NeedsLink, "needs-link", false, "refuse writes until it has a link")
	flags.BoolVar(&req.NeedsReadiness, "needs-readiness", false, "refuse writes until a reviewer authorizes it")
	return cmd
}

// inSession completes a command that acts as a session.
func inSession[Reply any](cmd *cobra.Command, c *client.Client, call func(*client.Session) (*Reply, error)) (*Reply, error) {
	id := sessionOrFolder(cmd, c)
	if id == "" {
		return nil, errNoSessionNamed
	}
	return call(c.Attach(id))
}

func newItemSelectCommand() *cobra.Command {
	cmd := answering(&cobra.Command{Use: "select [ID]", Example: "  agentmesh items select    # in a work folder", Short: "Tie a session to an item, or to the one that fits", Args: cobra.MaximumNArgs(1)}, client.AgentToken,
		func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Work, error) {
			oriented, err := inSession(cmd, c, func(s *client.Session) (*agentmeshv1.Orientation, error) {
				return s.SelectWork(cmd.Context(), strings.Join(args, ""))
			})
			return oriented.GetWork(), err
		}, func(out io.Writer, work *agentmeshv1.Work) { showWork(out, work) })
	addSessionFlag(cmd)
	return cmd
}

func newDeviateCommand() *cobra.Command {
	cmd := answering(&cobra.Command{
		Use:     "deviate REASON [FILE...]",
		Short:   "Record why a session needs files outside its scope",
		Example: "  agentmesh items deviate \"the caller must change too\" cmd/main.go",
		Args:    needs("the reason", 0),
	}, client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Escalation, error) {
		return inSession(cmd, c, func(s *client.Session) (*agentmeshv1.Escalation, error) {
			return s.RecordDeviation(cmd.Context(), args[0], args[1:]...)
		})
	}, showDecision)
	addSessionFlag(cmd)
	return cmd
}

func showWork(out io.Writer, items ...*agentmeshv1.Work) {
	if len(items) == 0 {
		fmt.Fprintln(out, "No work items: add one with `agentmesh items create TITLE`.")
		return
	}
	rows := [][]string{{"ID", "STATE", "RECEIPT", "LANDED", "TARGETS", "STAGE", "TITLE"}}
	for _, w := range items {
		state := w.State
		if w.ClosedBy == "" && (w.NeedsReadiness && w.AuthorizedBy == "" || w.NeedsLink && w.Link == "") {
			state += ", not ready"
		}
		rows = append(rows, []string{w.Id, state, w.Receipt, listOr(w.Landings, "-"), listOr(slices.Concat(w.Paths, w.Symbols), "any"), w.Stage, w.Title})
	}
	printRows(out, rows)
	gap := "\n"
	for _, w := range items {
		if w.Stage == "waiting" {
			fmt.Fprintf(out, "%s%s waits for a person: %s\n", gap, w.Id, harmlessLine(firstLine(w.Detail)))
			gap = ""
		}
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func listOr(items []string, none string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(items, ", ")
}
