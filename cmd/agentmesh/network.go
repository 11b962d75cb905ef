package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// addNetworkFlags gives `up` its settings for AGH Network.
func addNetworkFlags(cmd *cobra.Command, settings *node.Network) {
	flags := cmd.Flags()
	flags.BoolVar(&settings.RefuseCredentials, "refuse-credentials", false, "refuse envelopes that seem to hold a credential; much source code does")
	flags.StringSliceVar(&settings.VerifiedChannels, "require-verified", nil, "take only signed envelopes in this `CHANNEL`")
	flags.IntVar(&settings.PeerRate, "peer-rate", 0, "how many envelopes a second one peer may send (default 1000)")
	flags.StringVar(&settings.NATS.URL, "nats", "", "bridge the channels to the NATS broker at `URL` (default $AGENTMESH_NATS)")
	flags.StringVar(&settings.NATS.CredentialsFile, "nats-creds", "", "a `FILE` with a NATS user's JWT and seed")
	flags.StringVar(&settings.NATS.CAFile, "nats-ca", "", "a PEM `FILE` with the broker's certificate authority")
	flags.StringVar(&settings.NATS.CertFile, "nats-cert", "", "a PEM `FILE` with a client certificate for the broker")
	flags.StringVar(&settings.NATS.KeyFile, "nats-key", "", "a PEM `FILE` with that certificate's key")
	// As the flag's default, a password in it would show in the help.
	settings.NATS.URL = os.Getenv("AGENTMESH_NATS")
}

// peerFlags say which local peer a command acts as.
type peerFlags struct {
	channel, name string
}

func (f *peerFlags) add(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&f.channel, "channel", "", "the `CHANNEL` (default: that of the only codebase)")
	cmd.PersistentFlags().StringVar(&f.name, "as", os.Getenv("AGENTMESH_PEER"), "the local peer to act as; $AGENTMESH_PEER sets this `NAME` too")
}

// named returns the peer that --as names, or else the node's peer for commands.
func (f *peerFlags) named(cmd *cobra.Command, c *client.Client) (*client.Peer, error) {
	if f.name != "" {
		return c.Peer(f.channel, f.name), nil
	}
	reply, err := c.Status(cmd.Context())
	if err != nil {
		return nil, err
	}
	const suffix = 6 // names must differ between nodes
	return c.Peer(f.channel, "cli-"+strings.ToLower(reply.NodeId[len(reply.NodeId)-suffix:])), nil
}

// joined is named, and has the peer join if it has not.
func (f *peerFlags) joined(cmd *cobra.Command, c *client.Client) (*client.Peer, *agentmeshv1.PeerInfo, error) {
	peer, err := f.named(cmd, c)
	if err != nil {
		return nil, nil, err
	}
	info, err := peer.Join(cmd.Context(), &agentmeshv1.JoinChannelRequest{KeepExisting: true})
	return peer, info, err
}

// reader is for commands that only read: a mistyped --as must not make a new, empty peer.
func (f *peerFlags) reader(cmd *cobra.Command, c *client.Client) (*client.Peer, error) {
	if f.name != "" {
		return f.named(cmd, c)
	}
	peer, _, err := f.joined(cmd, c)
	return peer, err
}

// speaker is for commands that need no inbox: without --as, nobody joins.
func (f *peerFlags) speaker(cmd *cobra.Command, c *client.Client) (*client.Peer, error) {
	if f.name == "" {
		return c.Peer(f.channel, ""), nil
	}
	peer, _, err := f.joined(cmd, c)
	return peer, err
}

// answerOf marks the protocol's refusal of an envelope as an answer.
func answerOf(err error) error {
	answers := []envelope.Reason{
		envelope.Malformed, envelope.Expired, envelope.UnsupportedKind, envelope.VerificationFailed,
		envelope.Busy, envelope.InteractionClosed,
	}
	if slices.Contains(answers, envelope.Reason(client.CodeOf(err))) {
		return refusal{errors.New(explain(err))}
	}
	return err
}

// messageText joins a command's words, or reads standard input for "-".
func messageText(cmd *cobra.Command, words []string) (string, error) {
	text := strings.Join(words, " ")
	if text == "-" {
		data, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), envelope.MaxSize+1))
		if err != nil {
			return "", err
		}
		text = strings.TrimPrefix(string(data), "\ufeff")
	}
	if len(text) > envelope.MaxSize {
		return "", refusal{fmt.Errorf("the text is over the limit of %d bytes for an envelope: send a reference to it", envelope.MaxSize)}
	}
	if !utf8.ValidString(text) {
		return "", refusal{errors.New("the text is not UTF-8: convert it, or encode it")}
	}
	return text, nil
}
