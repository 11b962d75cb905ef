package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type inboxEntryJSON struct {
	Cursor            string          `json:"cursor"`
	Trust             string          `json:"trust"`
	ReceivedAt        time.Time       `json:"received_at"`
	Envelope          json.RawMessage `json:"envelope"`
	UndeliveredReason string          `json:"undelivered_reason,omitempty"`
	UndeliveredDetail string          `json:"undelivered_detail,omitempty"`
}

// inboxReading is one run of `inbox`.
type inboxReading struct {
	after                       string
	wait                        time.Duration
	follow, acknowledge, asJSON bool
}

func newInboxCommand() *cobra.Command {
	var as peerFlags
	var reading inboxReading
	cmd := &cobra.Command{
		Use:     "inbox",
		Short:   "Read what a local peer has been sent",
		Long:    "Print what a local peer has been sent, oldest first. Entries stay, across restarts too, until --ack removes them.",
		Example: "  agentmesh inbox --as linter --wait 30s --ack\n  agentmesh inbox --as linter --follow --json",
		Args:    cobra.NoArgs,
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			peer, err := as.reader(cmd, c)
			if err != nil {
				return err
			}
			if reading.follow {
				return reading.stream(cmd, peer)
			}
			return reading.list(cmd, peer)
		}),
	}
	as.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&reading.after, "after", "", "read on from this `CURSOR`, which each entry has")
	flags.DurationVar(&reading.wait, "wait", 0, "how long to wait if there is nothing")
	flags.BoolVarP(&reading.follow, "follow", "f", false, "keep printing what arrives; with --json, one entry a line")
	flags.BoolVar(&reading.acknowledge, "ack", false, "remove all up to the last entry printed")
	flags.BoolVar(&reading.asJSON, "json", false, "print JSON")
	return cmd
}

func (r *inboxReading) next(cmd *cobra.Command, peer *client.Peer, wait time.Duration) ([]inboxEntryJSON, error) {
	page, err := peer.Inbox(cmd.Context(), r.after, wait)
	if err != nil {
		return nil, err
	}
	if page.MissedBroadcasts > 0 {
		cmd.PrintErrf("%d broadcasts were dropped before they were read: the channel keeps only the latest.\n", page.MissedBroadcasts)
	}
	r.after = page.Next
	entries := make([]inboxEntryJSON, len(page.Entries))
	for i, e := range page.Entries {
		entries[i] = inboxEntryOf(e)
	}
	return entries, nil
}

func inboxEntryOf(e *agentmeshv1.InboxEntry) inboxEntryJSON {
	return inboxEntryJSON{e.Cursor, e.Trust, time.UnixMilli(e.ReceivedAt).UTC(), json.RawMessage(e.Envelope), e.UndeliveredReason, e.UndeliveredDetail}
}

func (r *inboxReading) list(cmd *cobra.Command, peer *client.Peer) error {
	all, started := []inboxEntryJSON{}, time.Now()
	for {
		wait := r.wait - time.Since(started)
		if len(all) > 0 {
			wait = 0
		}
		entries, err := r.next(cmd, peer, wait)
		if err != nil {
			return err
		}
		all = append(all, entries...)
		// A busy inbox is read only up to about when the command began.
		if len(entries) == 0 && wait <= 0 || len(entries) > 0 && entries[len(entries)-1].ReceivedAt.After(started) {
			break
		}
	}
	if !r.asJSON {
		return r.deliver(cmd, peer, all)
	}
	if err := printJSON(cmd, all); err != nil {
		return err
	}
	return r.deliver(cmd, peer, nil)
}

func (r *inboxReading) stream(cmd *cobra.Command, peer *client.Peer) error {
	for {
		entries, err := r.next(cmd, peer, time.Minute)
		if err == nil {
			err = r.deliver(cmd, peer, entries)
		}
		if cmd.Context().Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// deliver prints entries, and only then acknowledges what has been read.
func (r *inboxReading) deliver(cmd *cobra.Command, peer *client.Peer, entries []inboxEntryJSON) error {
	for _, entry := range entries {
		var err error
		if r.asJSON {
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(entry)
		} else {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), describeEntry(entry))
		}
		if err != nil {
			return err
		}
	}
	if !r.acknowledge {
		return nil
	}
	return peer.Acknowledge(cmd.Context(), r.after)
}

// describeEntry indents all that the sender wrote, so that it cannot pass for another entry.
func describeEntry(entry inboxEntryJSON) string {
	e, err := envelope.Parse(entry.Envelope)
	if err != nil {
		return fmt.Sprintf("[%s] an envelope that this build cannot read: %v", entry.Cursor, err)
	}
	heading := fmt.Sprintf("[%s] %s %s from %s (%s)", entry.Cursor, entry.ReceivedAt.Format(time.DateTime), e.Kind, e.From, entry.Trust)
	if e.InteractionID != "" {
		heading += " in " + harmlessLine(e.InteractionID)
	}
	text := describeBody(e.Body)
	if item := e.Ext[agh.WorkItemKey]; item != nil {
		text += "\nwork item: " + string(item)
	}
	if entry.UndeliveredReason != "" {
		heading += fmt.Sprintf(" WAS NOT DELIVERED to %s: %s: %s", e.To, harmlessLine(entry.UndeliveredReason), harmlessLine(entry.UndeliveredDetail))
	}
	return heading + "\n    " + strings.ReplaceAll(strings.TrimSpace(harmless(text)), "\n", "\n    ")
}

func describeBody(body envelope.Body) string {
	switch body := body.(type) {
	case envelope.Say:
		return body.Text
	case envelope.Direct:
		return body.Text
	case envelope.Receipt:
		return strings.Join(strings.Fields(fmt.Sprint(body.Status, " ", body.Reason, " ", body.Detail)), " ")
	case envelope.Trace:
		return fmt.Sprintf("%s %s\n%s", body.State, body.Message, body.Result)
	case envelope.CapabilityTransfer:
		return body.Capability.ID + ": " + body.Capability.Summary
	case envelope.Whois:
		if body.Card != nil {
			return "capabilities: " + strings.Join(body.Card.Capabilities, ", ")
		}
	}
	return ""
}
