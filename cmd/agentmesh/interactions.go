package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type interactionJSON struct {
	ID        string          `json:"interaction_id"`
	Channel   string          `json:"channel"`
	Initiator string          `json:"initiator"`
	Target    string          `json:"target"`
	State     string          `json:"state"`
	Text      string          `json:"text"`
	Trust     string          `json:"trust"`
	WorkItem  json.RawMessage `json:"work_item,omitempty"`
	Message   string          `json:"message"`
	UpdatedAt time.Time       `json:"updated_at"`
}

func newInteractionsCommand() *cobra.Command {
	var as peerFlags
	var openOnly, asJSON bool
	cmd := &cobra.Command{
		Use:   "interactions",
		Short: "List the work that a local peer asked for or was asked for, and answer it",
		Args:  cobra.NoArgs,
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			peer, err := as.reader(cmd, c)
			if err != nil {
				return err
			}
			interactions, err := peer.Interactions(cmd.Context(), openOnly)
			if err != nil {
				return err
			}
			return printInteractions(cmd, interactions, asJSON)
		}),
	}
	as.add(cmd)
	cmd.Flags().BoolVar(&openOnly, "open", false, "leave out those that have ended")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(newReplyCommand(&as), newTakeCommand(&as))
	return cmd
}

func printInteractions(cmd *cobra.Command, interactions []*agentmeshv1.InteractionInfo, asJSON bool) error {
	if asJSON {
		listed := make([]interactionJSON, len(interactions))
		for n, i := range interactions {
			listed[n] = interactionJSON{i.Id, i.Channel, i.Initiator, i.Target, i.State, i.Text, i.Trust, []byte(i.WorkItem), i.Message, time.UnixMilli(i.UpdatedAt).UTC()}
		}
		return printJSON(cmd, listed)
	}
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "INTERACTION\tSTATE\tFROM\tTO\tASKED\tLAST SAID")
	for _, i := range interactions {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%.50s\t%.80s\n", harmlessLine(i.Id), i.State, i.Initiator, i.Target, harmlessLine(i.Text), harmlessLine(i.Message))
	}
	return w.Flush()
}

func newReplyCommand(as *peerFlags) *cobra.Command {
	var reason, result string
	cmd := &cobra.Command{
		Use:   "reply ID ANSWER [TEXT]",
		Short: "Send a receipt or a trace",
		Long: "Answer the other participant of an interaction. ANSWER is a receipt (accepted, rejected, canceled)\n" +
			"or the state of a trace (working, needs_input, completed, failed).",
		Example: "  agentmesh interactions reply job-1 completed \"No findings\" --result '{\"findings\":0}' --as linter",
		Args:    cobra.MinimumNArgs(2),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			text, err := messageText(cmd, args[2:])
			if err != nil {
				return err
			}
			body, err := replyBody(args[1], text, reason, result)
			if err != nil {
				return err
			}
			peer, err := as.named(cmd, c)
			if err != nil {
				return err
			}
			return sendEnvelope(cmd, peer, &agentmeshv1.SendEnvelopeRequest{InteractionId: args[0]}, body, false)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "a rejection's reason `CODE`, such as not_found (default busy)")
	cmd.Flags().StringVar(&result, "result", "", "a trace's result, as a `JSON` object")
	return cmd
}

func replyBody(answer, text, reason, result string) (envelope.Body, error) {
	switch answer {
	case "rejected":
		reason = cmp.Or(reason, string(envelope.Busy))
		fallthrough
	case "accepted", "canceled":
		if result != "" {
			return nil, errors.New("a receipt has no --result: send that with completed or failed")
		}
		return envelope.Receipt{Status: envelope.Status(answer), Reason: envelope.Reason(reason), Detail: text}, nil
	case "working", "needs_input", "completed", "failed":
		if reason != "" {
			return nil, errors.New("a trace has no --reason: put it in the text")
		}
		if result != "" && !json.Valid([]byte(result)) {
			return nil, errors.New("--result is not JSON: give an object such as '{\"findings\":0}'")
		}
		return envelope.Trace{State: envelope.State(answer), Message: text, Result: json.RawMessage(result)}, nil
	}
	return nil, fmt.Errorf("%q is not an answer: give accepted, rejected, canceled, working, needs_input, completed or failed", answer)
}

func newTakeCommand(as *peerFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "take ID",
		Short: "Take on delegated work in a work folder, and have the node report on it",
		Long: "In a work folder: accept an interaction, and select its work item. The node reports the folder's progress\n" +
			"as traces, ending with the commit of `agentmesh land`. Give --as unless the work was sent to the folder's own session.",
		Example: "  agentmesh work ../job --intent \"Round prices\" && cd ../job\n  agentmesh interactions take job-1 --as fixer",
		Args:    needs("an interaction's id", 1),
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			session, err := folder.Session(cmd.Context(), c)
			if err != nil {
				return err
			}
			taken, err := session.TakeDelegation(cmd.Context(), c.Peer(as.channel, as.name), cmd.Flags().Arg(0))
			if err != nil {
				return err
			}
			cmd.PrintErrf("Took the work from %s, which will hear of its progress.\n", taken.Initiator)
			return nil
		}),
	}
}
