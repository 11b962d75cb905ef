package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// delegatedWork is the work item that a direct carries.
type delegatedWork struct {
	ID      string   `json:"id,omitempty"`
	Title   string   `json:"title,omitempty"`
	Paths   []string `json:"paths,omitempty"`
	Symbols []string `json:"symbols,omitempty"`
}

type sentJSON struct {
	ID            string `json:"id"`
	InteractionID string `json:"interaction_id,omitempty"`
	From          string `json:"from"`
}

func newSayCommand() *cobra.Command {
	var as peerFlags
	var body envelope.Say
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "say TEXT",
		Short:   "Say something to a whole channel",
		Long:    "Say something to a whole channel, and print the envelope's ID. TEXT may be - for standard input.",
		Example: "  agentmesh say \"main is green again\"",
		Args:    cobra.MinimumNArgs(1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) (err error) {
			if body.Text, err = messageText(cmd, args); err != nil {
				return err
			}
			peer, err := as.speaker(cmd, c)
			if err != nil {
				return err
			}
			return sendEnvelope(cmd, peer, &agentmeshv1.SendEnvelopeRequest{}, body, asJSON)
		}),
	}
	as.add(cmd)
	cmd.Flags().StringVar(&body.Intent, "intent", "", "a word for what kind of message this is")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newSendCommand() *cobra.Command {
	var as peerFlags
	var request agentmeshv1.SendEnvelopeRequest
	var body envelope.Direct
	var work delegatedWork
	var ttl time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "send PEER TEXT",
		Short: "Send a peer a message, or a piece of work",
		Long: "Send a peer a direct, and print the ID of its interaction. TEXT may be - for standard input.\n" +
			"The node keeps trying until it expires. Answers, or the envelope if it was never delivered, come to `agentmesh inbox`.",
		Example: "  agentmesh send fixer \"Round prices to cents\" --path shop/price.go",
		Args:    cobra.MinimumNArgs(2),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) (err error) {
			if ttl < time.Second {
				return fmt.Errorf("--ttl %s is too short: give at least 1s", ttl)
			}
			if body.Text, err = messageText(cmd, args[1:]); err != nil {
				return err
			}
			request.To, request.TtlSeconds = args[0], uint32(min(ttl.Seconds(), math.MaxUint32))
			if item, _ := json.Marshal(work); string(item) != "{}" {
				request.Ext = map[string]string{agh.WorkItemKey: string(item)}
			}
			peer, _, err := as.joined(cmd, c)
			if err != nil {
				return err
			}
			return sendEnvelope(cmd, peer, &request, body, asJSON)
		}),
	}
	as.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&request.InteractionId, "interaction", "", "the `ID` of the interaction to open or go on with (default: a new one)")
	flags.StringVar(&request.Id, "id", "", "the envelope's `ID`, unique in the whole mesh; sending it again does nothing")
	flags.StringVar(&body.Intent, "intent", "", "a word for what kind of message this is")
	flags.DurationVar(&ttl, "ttl", time.Hour, "how long to try, up to 168h")
	flags.StringVar(&work.Title, "title", "", "attach a work item with this title")
	flags.StringArrayVar(&work.Paths, "path", nil, "a `PATTERN` of the paths that the work is to keep to")
	flags.StringArrayVar(&work.Symbols, "symbol", nil, "a `SYMBOL` that the work is to keep to")
	flags.StringVar(&work.ID, "item", "", "attach the existing work item with this `ID`")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// sendEnvelope prints the ID that the user needs next: the interaction's, or else the envelope's.
func sendEnvelope(cmd *cobra.Command, peer *client.Peer, request *agentmeshv1.SendEnvelopeRequest, body envelope.Body, asJSON bool) error {
	request.Kind = string(body.Kind())
	sent, err := peer.Send(cmd.Context(), request, body)
	if err != nil {
		return answerOf(err)
	}
	if asJSON {
		return printJSON(cmd, sentJSON{sent.Id, sent.InteractionId, sent.From})
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), harmlessLine(cmp.Or(sent.InteractionId, sent.Id)))
	return err
}
