package main

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type peerJSON struct {
	PeerID       string   `json:"peer_id"`
	Channel      string   `json:"channel"`
	Capabilities []string `json:"capabilities"`
	DisplayName  string   `json:"display_name"`
	NodeID       string   `json:"node_id"`
	Local        bool     `json:"local"`
	Trust        string   `json:"trust"`
	// Catalog's records have the protocol's own keys.
	Catalog []*agentmeshv1.CapabilityRecord `json:"catalog,omitempty"`
}

func newPeersCommand() *cobra.Command {
	var channel string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "peers",
		Short: "List the AGH peers in sight, or add and remove one",
		Args:  cobra.NoArgs,
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			peers, err := c.Peers(cmd.Context(), channel)
			if err != nil {
				return err
			}
			return printPeers(cmd, peers, asJSON)
		}),
	}
	cmd.PersistentFlags().StringVar(&channel, "channel", "", "the `CHANNEL` (default: all, or to join and leave that of the only codebase)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(newPeersJoinCommand(&channel), &cobra.Command{
		Use:     "leave NAME",
		Example: "  agentmesh peers leave linter",
		Short:   "Remove a local peer with its inbox, and fail the work that it still owed",
		Args:    needs("a peer's name", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			return c.Peer(channel, args[0]).Leave(cmd.Context())
		}),
	})
	return cmd
}

func newPeersJoinCommand(channel *string) *cobra.Command {
	var request agentmeshv1.JoinChannelRequest
	var catalogFile string
	cmd := &cobra.Command{
		Use:     "join NAME",
		Short:   "Add a local peer, or replace its card, and print its Peer ID",
		Long:    "Add a local peer, which stays across restarts until it leaves, or replace its card. Prints its Peer ID.",
		Example: "  agentmesh peers join fixer --capability fix.go\n  agentmesh peers join auditor --signed --catalog capabilities.yaml",
		Args:    needs("a name for the peer", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			if catalogFile != "" {
				catalog, err := readCatalog(cmd, catalogFile)
				if err != nil {
					return err
				}
				request.Catalog = catalog
			}
			info, err := c.Peer(*channel, args[0]).Join(cmd.Context(), &request)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), info.PeerId)
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Capabilities, "capability", nil, "a capability's `ID`, for others to find the peer by")
	flags.StringVar(&catalogFile, "catalog", "", "a JSON or YAML `FILE` of capability records, instead of --capability")
	flags.StringVar(&request.DisplayName, "display-name", "", "a label for people")
	flags.BoolVar(&request.Signed, "signed", false, "sign all that it sends, as the handle NAME@fingerprint")
	return cmd
}

func newWhoisCommand() *cobra.Command {
	var as peerFlags
	var request agentmeshv1.WhoisRequest
	var wait time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "whois [QUERY]",
		Short:   "Ask a channel who has a capability, a name or an ID",
		Example: "  agentmesh whois fix.go --catalog --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			peer, err := as.speaker(cmd, c)
			if err != nil {
				return err
			}
			request.Query, request.WaitMs = strings.Join(args, ""), uint32(min(max(wait, time.Millisecond), time.Minute).Milliseconds())
			peers, err := peer.Whois(cmd.Context(), &request)
			if err != nil {
				return err
			}
			return printPeers(cmd, peers, asJSON)
		}),
	}
	as.add(cmd)
	cmd.Flags().StringVar(&request.To, "to", "", "ask only this `PEER`")
	cmd.Flags().BoolVar(&request.Catalog, "catalog", false, "ask for whole capability records, which --json prints")
	cmd.Flags().DurationVar(&wait, "wait", time.Second, "how long to collect answers, up to a minute")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printPeers(cmd *cobra.Command, peers []*agentmeshv1.PeerInfo, asJSON bool) error {
	if asJSON {
		listed := make([]peerJSON, len(peers))
		for i, p := range peers {
			listed[i] = peerJSON{p.PeerId, p.Channel, append([]string{}, p.Capabilities...), p.DisplayName, p.NodeId, p.Local, p.Trust, p.Catalog}
		}
		return printJSON(cmd, listed)
	}
	if len(peers) == 0 {
		cmd.PrintErrln("No peers. Each session is one, and `agentmesh peers join NAME` adds another.")
		return nil
	}
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "PEER\tCHANNEL\tTRUST\tNODE\tCAPABILITIES")
	for _, p := range peers {
		host := p.NodeId
		if p.Local {
			host = "this node"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", p.PeerId, p.Channel, p.Trust, host, harmlessLine(strings.Join(p.Capabilities, ", ")))
	}
	return w.Flush()
}
