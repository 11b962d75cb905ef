package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newItemShowCommand() *cobra.Command {
	var codebase string
	cmd := answering(&cobra.Command{Use: "show ID", Short: "Show an item with its attempts", Example: "  agentmesh items show ID --json", Args: needs("a work item's id", 1)}, client.AgentToken,
		func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Work, error) {
			return c.Plan().GetWork(cmd.Context(), &agentmeshv1.GetWorkRequest{Codebase: codebase, Id: args[0]})
		}, showItem)
	addCodebaseFlag(cmd, &codebase)
	return cmd
}

func newTranscriptCommand() *cobra.Command {
	var req agentmeshv1.GetTranscriptRequest
	cmd := answering(&cobra.Command{
		Use: "transcript ID", Short: "Print what an item's agent was told, said and did", Example: "  agentmesh items transcript ID --attempt 1", Args: needs("a work item's id", 1),
	}, client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Transcript, error) {
		req.WorkId = args[0]
		return c.Plan().GetTranscript(cmd.Context(), &req)
	}, func(out io.Writer, t *agentmeshv1.Transcript) { fmt.Fprint(out, harmless(t.Text)) })
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().Uint32Var(&req.Attempt, "attempt", 0, "the attempt's `NUMBER` (default: the latest)")
	return cmd
}

func newItemPatchCommand() *cobra.Command {
	var req agentmeshv1.GetPatchRequest
	cmd := answering(&cobra.Command{
		Use: "patch ID", Short: "Print the work that an attempt left unlanded", Example: "  agentmesh items patch ID | git apply --3way    # in a work folder", Args: needs("a work item's id", 1),
	}, client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Patch, error) {
		req.WorkId = args[0]
		item, err := c.Plan().GetWork(cmd.Context(), &agentmeshv1.GetWorkRequest{Codebase: req.Codebase, Id: req.WorkId})
		if err != nil {
			return nil, err
		}
		patch, err := c.Plan().GetPatch(cmd.Context(), &req)
		if req.Attempt == 0 && (err == nil || status.Code(err) == codes.NotFound) {
			tellOfLaterWork(cmd.ErrOrStderr(), item, patch.GetAttempt())
		}
		return patch, err
	}, func(out io.Writer, p *agentmeshv1.Patch) { fmt.Fprint(out, exactUnlessTerminal(out, string(p.Patch))) })
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().Uint32Var(&req.Attempt, "attempt", 0, "the attempt's `NUMBER` (default: the latest that left one)")
	return cmd
}

// tellOfLaterWork names the attempts after a patch's whose work is only in their folders, as after a kill.
func tellOfLaterWork(out io.Writer, item *agentmeshv1.Work, patched uint32) {
	for _, a := range item.Attempts {
		if folder := a.Progress.GetFolder(); a.Number > patched && folder != "" && a.Version == "" {
			if patched > 0 {
				fmt.Fprintf(out, "This patch is from attempt %d. ", patched)
			}
			fmt.Fprintf(out, "Attempt %d (%s) has no patch: any work of its is in %s, on the machine of its run.\n", a.Number, cmp.Or(a.Outcome, "under way"), harmlessLine(folder))
		}
	}
}

func showItem(out io.Writer, w *agentmeshv1.Work) {
	var rows labelled
	rows.add("Item", fmt.Sprintf("%s, added %s by %s", w.Id, w.CreatedAt, w.CreatedBy))
	rows.add("Title", w.Title)
	rows.add("Stage", strings.TrimSuffix(w.Stage+": "+firstLine(w.Detail), ": "))
	rows.add("Part of", w.Parent)
	rows.add("Parts", listOr(w.Parts, ""))
	rows.add("After", listOr(w.After, ""))
	if w.Priority != 0 {
		rows.add("Priority", fmt.Sprint(w.Priority))
	}
	rows.add("Needs", w.Needs)
	rows.add("Targets", listOr(slices.Concat(w.Paths, w.Symbols), ""))
	rows.add("Link", w.Link)
	if limit := w.Limits.GetMaxCost(); limit > 0 {
		rows.add("Cost", fmt.Sprintf("$%.2f, with a limit of $%.2f", w.Cost, limit))
	} else if w.Cost > 0 {
		rows.add("Cost", fmt.Sprintf("$%.2f", w.Cost))
	}
	rows.add("Retry note", w.RetryNote)
	rows.add("Landed", listOr(w.Landings, ""))
	rows.add("Accepted by", w.AcceptedBy)
	rows.add("Receipt", w.Receipt)
	printRows(out, rows)
	printPatch(out, w.Body)
	for _, attempt := range w.Attempts {
		fmt.Fprintln(out)
		showAttempt(out, w.Id, attempt)
	}
	if w.Stage == "waiting" && len(w.Attempts) > 0 {
		fmt.Fprintf(out, "\nNext: `agentmesh items transcript %s`, then `items retry %[1]s --note TEXT` or `items cancel %[1]s`.\n", w.Id)
	}
}

func showAttempt(out io.Writer, item string, a *agentmeshv1.Attempt) {
	var rows labelled
	rows.add(fmt.Sprint("Attempt ", a.Number), cmp.Or(a.Outcome, "under way"))
	rows.add("By", fmt.Sprintf("%s, on node %s", actorOf(a.Identity, a.Agent), a.NodeId))
	rows.add("Time", strings.TrimSuffix(a.StartedAt+" to "+a.EndedAt, " to "))
	rows.add("Used", fmt.Sprintf("turns: %d, cost: $%.2f", a.Progress.GetTurns(), a.Progress.GetCost()))
	rows.add("Changeset", a.ChangesetId)
	if a.Version != "" {
		rows.add("Landed as", a.Version+", commit "+a.Commit)
	}
	if a.Version == "" || a.HasPatch {
		rows.add("Folder", a.Progress.GetFolder())
	}
	if a.Version != "" && a.HasPatch {
		rows.add("Not landed", cmp.Or(a.Progress.GetDetail(), "what the agent did after the landing"))
	}
	if a.HasPatch {
		rows.add("Its work", fmt.Sprintf("agentmesh items patch %s --attempt %d", item, a.Number))
	}
	rows.add("Reason", strings.Split(a.Reason, "\n")...)
	printRows(out, rows)
}
