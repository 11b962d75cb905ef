package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newEscalationsCommand() *cobra.Command {
	var wanted agentmeshv1.ListEscalationsRequest
	list := listing(&cobra.Command{Use: "list", Short: "List the open escalations, newest first", Args: cobra.NoArgs}, client.AdminToken,
		func(cmd *cobra.Command, _ []string, c *client.Client) ([]*agentmeshv1.Escalation, error) {
			reply, err := c.Oversight().ListEscalations(cmd.Context(), &wanted)
			return reply.GetEscalations(), err
		}, showEscalations)
	addCodebaseFlag(list, &wanted.Codebase)
	list.Flags().BoolVar(&wanted.All, "all", false, "list the decided and withdrawn ones too")

	var codebase string
	show := answering(&cobra.Command{Use: "show ID", Example: "  agentmesh escalations show ID --json", Short: "Show what an escalation asks for", Args: needs("an escalation's id", 1)}, client.AdminToken,
		func(cmd *cobra.Command, args []string, c *client.Client) (*agentmeshv1.Escalation, error) {
			return c.Oversight().GetEscalation(cmd.Context(), &agentmeshv1.GetEscalationRequest{Codebase: codebase, Id: args[0]})
		}, showEscalation)
	addCodebaseFlag(show, &codebase)

	return group("escalations", "List, show, grant and deny what stopped agents ask for", list, show,
		newDecideCommand("grant", "Allow exactly the change that an escalation shows, once", true),
		newDecideCommand("deny", "Refuse an escalation; the agent keeps its work", false))
}

func newDecideCommand(verb, short string, grant bool) *cobra.Command {
	req := agentmeshv1.DecideRequest{Grant: grant}
	var wait bool
	var decided *agentmeshv1.Escalation
	cmd := answering(&cobra.Command{Use: verb + " ID", Example: "  agentmesh escalations " + verb + ` ID --note "Agreed in review"`, Short: short, Args: needs("an escalation's id", 1)}, client.AdminToken,
		func(cmd *cobra.Command, args []string, c *client.Client) (_ *agentmeshv1.Escalation, err error) {
			if err := requirePerson(cmd); err != nil {
				return nil, err
			}
			req.Id = args[0]
			decided, err = c.Oversight().Decide(cmd.Context(), &req)
			for wait && err == nil && decided.Held.GetState() == client.HeldLanding {
				time.Sleep(200 * time.Millisecond)
				decided, err = c.Oversight().GetEscalation(cmd.Context(), &agentmeshv1.GetEscalationRequest{Codebase: req.Codebase, Id: req.Id})
			}
			return decided, err
		}, showDecision)
	cmd.PostRunE = func(*cobra.Command, []string) error {
		if held := decided.GetHeld(); wait && held != nil && held.State != client.HeldLanded {
			return errRefused
		}
		return nil
	}
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().StringVar(&req.Note, "note", "", "a few words for the agent and the audit record")
	if grant {
		cmd.Flags().StringVar(&req.WorkId, "item", "", "the work item's `ID`, for a priority_decision")
		cmd.Flags().BoolVar(&wait, "wait", false, "wait for a held change to go through the gates, and exit with 1 unless it lands")
	}
	return cmd
}

func showDecision(out io.Writer, e *agentmeshv1.Escalation) {
	printRows(out, [][]string{{e.Id, e.State, e.Code + ": " + e.Conflict}})
	if e.State != "denied" {
		printHeld(out, e.Held)
	}
}

// printHeld tells how a change stands that was stopped at its landing. held may be nil.
func printHeld(out io.Writer, held *agentmeshv1.HeldChange) {
	if held != nil {
		fmt.Fprintf(out, "Held change (%s): %s\n", held.State, harmless(held.Detail))
	}
}

func showEscalations(out io.Writer, escalations ...*agentmeshv1.Escalation) {
	if len(escalations) == 0 {
		fmt.Fprintln(out, "No agent is waiting for a decision.")
		return
	}
	rows := [][]string{{"ID", "STATE", "CODE", "FROM", "CONFLICT"}}
	for _, e := range escalations {
		rows = append(rows, []string{e.Id, e.State, e.Code, actorOf(e.Identity, e.Agent), e.Conflict})
	}
	printRows(out, rows)
}

func showEscalation(out io.Writer, e *agentmeshv1.Escalation) {
	var rows labelled
	rows.add("Escalation", fmt.Sprintf("%s, %s, filed %s", e.Id, e.State, e.CreatedAt))
	rows.add("From", actorOf(e.Identity, e.Agent))
	rows.add("Intent", e.Intent)
	rows.add("Changeset", fmt.Sprintf("%s on %s %s", e.ChangesetId, e.Codebase, e.Revision))
	rows.add("Work item", e.WorkId)
	rows.add("Blocked", e.BlockedAction)
	rows.add("Conflict", e.Code+": "+e.Conflict)
	rows.add("Deviation", e.Deviation)
	rows.add("Safe work", e.SafeWork)
	rows.add("Needed", e.Needed)
	rows.add("Paths", e.Paths...)
	rows.add("Choices", e.Choices...)
	if e.DecidedBy != "" {
		rows.add("Decided", e.DecidedAt+" by "+e.DecidedBy, e.Note)
	}
	rows.add("Replaced by", e.ReplacedBy)
	rows.add("NOT SHOWN", e.Unshown...)
	printRows(out, rows)
	printHeld(out, e.Held)
	if e.Held != nil && e.State == "open" {
		fmt.Fprintf(out, "Below is what needs the grant. `agentmesh approve %s` shows all that would land with it, and changes nothing.\n", e.ChangesetId)
	}
	printPatch(out, e.Patch)
}

func newApproveCommand() *cobra.Command {
	var req agentmeshv1.ApproveSubmissionRequest
	cmd := answering(&cobra.Command{
		Use:   "approve CHANGESET",
		Short: "Show a submission with its receipt; with --receipt, approve it",
		Long: "Without --receipt, show the changeset's latest submission, its evidence and its receipt, and change nothing.\n" +
			"With it, approve exactly that submission. Its author cannot.",
		Example: "  agentmesh approve CHANGESET                      # shows the submission and its receipt\n  agentmesh approve CHANGESET --receipt RECEIPT",
		Args:    needs("a changeset's id", 1),
	}, client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) (proto.Message, error) {
		if req.ChangesetId = args[0]; cmd.Flags().Changed("receipt") {
			if err := requirePerson(cmd); err != nil {
				return nil, err
			}
			return c.Oversight().ApproveSubmission(cmd.Context(), &req)
		}
		defer fmt.Fprintln(cmd.ErrOrStderr(), "Nothing is approved without --receipt.")
		return c.Oversight().GetSubmission(cmd.Context(), &agentmeshv1.GetSubmissionRequest{Codebase: req.Codebase, ChangesetId: args[0]})
	}, func(out io.Writer, reply proto.Message) {
		switch reply := reply.(type) {
		case *agentmeshv1.Escalation:
			showDecision(out, reply)
		case *agentmeshv1.Submission:
			showSubmission(out, reply)
		}
	})
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().StringVar(&req.Receipt, "receipt", "", "the receipt that was shown with the submission")
	cmd.Flags().StringVar(&req.Note, "note", "", "a few words for the agent and the audit record")
	return cmd
}

func showSubmission(out io.Writer, s *agentmeshv1.Submission) {
	var rows labelled
	rows.add("Submission", fmt.Sprintf("%d of changeset %s, on %s", s.Number, s.ChangesetId, s.Base))
	rows.add("From", actorOf(s.Identity, s.Agent))
	rows.add("Intent", s.Intent)
	rows.add("Evidence", append([]string{describeEvidence(s.Evidence)}, s.Evidence.GetSteps()...)...)
	rows.add("Receipt", s.Receipt)
	printRows(out, rows)
	printPatch(out, s.Patch)
}
