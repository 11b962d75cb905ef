package main

import (
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type capabilityRecords = []*agentmeshv1.CapabilityRecord

func newCapabilityCommand() *cobra.Command {
	var as peerFlags
	cmd := &cobra.Command{
		Use:   "capability",
		Short: "Read, publish and hand over records of what peers can do",
		Long: "A record has an id, a summary and an outcome, and may have a version and the lists context_needed,\n" +
			"artifacts_expected, execution_outline, constraints, examples and requirements.\n" +
			"FILE holds one record or a list of them, in JSON or YAML, and may be - for standard input.",
		Args: cobra.NoArgs,
		RunE: showHelp,
	}
	as.add(cmd)
	cmd.AddCommand(newCapabilityListCommand(&as), newCapabilitySendCommand(&as), &cobra.Command{
		Use:     "add FILE",
		Short:   "Put records in a local peer's catalog",
		Example: "  agentmesh capability add lint.json --as linter",
		Args:    needs("a file of records", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			added, err := readCatalog(cmd, args[0])
			if err != nil {
				return err
			}
			return changeCatalog(cmd, c, &as, func(catalog capabilityRecords) (capabilityRecords, error) {
				for _, record := range added {
					catalog = withoutCapability(catalog, record.Id)
				}
				return append(catalog, added...), nil
			})
		}),
	}, &cobra.Command{
		Use:     "remove ID",
		Example: "  agentmesh capability remove lint.go --as linter",
		Short:   "Take a record out of a local peer's catalog",
		Args:    needs("a record's id", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			return changeCatalog(cmd, c, &as, func(catalog capabilityRecords) (capabilityRecords, error) {
				rest := withoutCapability(catalog, args[0])
				if len(rest) == len(catalog) {
					return nil, fmt.Errorf("the catalog has no %q: see `agentmesh capability list`", args[0])
				}
				return rest, nil
			})
		}),
	}, &cobra.Command{
		Use:     "digest FILE",
		Example: "  agentmesh capability digest lint.json",
		Short:   "Check records and print their digests; needs no node",
		Args:    needs("a file of records", 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			records, err := readCapabilities(cmd, args[0])
			for _, record := range records {
				fmt.Fprintf(cmd.OutOrStdout(), "%s  %s\n", record.Digest, harmlessLine(record.ID))
			}
			return err
		},
	})
	return cmd
}

func withoutCapability(catalog capabilityRecords, id string) capabilityRecords {
	return slices.DeleteFunc(slices.Clone(catalog), func(record *agentmeshv1.CapabilityRecord) bool { return record.Id == id })
}

func changeCatalog(cmd *cobra.Command, c *client.Client, as *peerFlags, change func(capabilityRecords) (capabilityRecords, error)) error {
	peer, info, err := as.joined(cmd, c)
	if err != nil {
		return err
	}
	if len(info.Capabilities) > len(info.Catalog) {
		return fmt.Errorf("%s lists capabilities that have no records, and a catalog would replace them: use `agentmesh peers join --catalog` with all", info.PeerId)
	}
	catalog, err := change(info.Catalog)
	if err != nil {
		return err
	}
	_, err = peer.Join(cmd.Context(), &agentmeshv1.JoinChannelRequest{Catalog: catalog})
	return err
}

func newCapabilityListCommand(as *peerFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list [PEER]",
		Example: "  agentmesh capability list linter",
		Short:   "Show a peer's catalog, or a local peer's own",
		Args:    cobra.MaximumNArgs(1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			catalog, err := fetchCatalog(cmd, c, as, args)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, append(capabilityRecords{}, catalog...))
			}
			w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "CAPABILITY\tVERSION\tSUMMARY\tOUTCOME")
			for _, record := range catalog {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", harmlessLine(record.Id), harmlessLine(record.Version), harmlessLine(record.Summary), harmlessLine(record.Outcome))
			}
			return w.Flush()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func fetchCatalog(cmd *cobra.Command, c *client.Client, as *peerFlags, args []string) (capabilityRecords, error) {
	const patienceMilliseconds = 10_000
	if len(args) == 0 {
		_, info, err := as.joined(cmd, c)
		return info.GetCatalog(), err
	}
	peer, err := as.speaker(cmd, c)
	if err != nil {
		return nil, err
	}
	answers, err := peer.Whois(cmd.Context(), &agentmeshv1.WhoisRequest{To: args[0], Catalog: true, WaitMs: patienceMilliseconds})
	if err != nil {
		return nil, err
	}
	if len(answers) == 0 {
		return nil, fmt.Errorf("%s did not answer: see whether `agentmesh peers` still lists it", args[0])
	}
	return answers[0].Catalog, nil
}

func newCapabilitySendCommand(as *peerFlags) *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:     "send FILE",
		Example: "  agentmesh capability send lint.json --as linter --to planner",
		Short:   "Hand records to a channel, or to one peer",
		Args:    needs("a file of records", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			records, err := readCapabilities(cmd, args[0])
			if err != nil {
				return err
			}
			peer, _, err := as.joined(cmd, c)
			for i := 0; i < len(records) && err == nil; i++ {
				err = sendEnvelope(cmd, peer, &agentmeshv1.SendEnvelopeRequest{To: to}, envelope.CapabilityTransfer{Capability: records[i]}, false)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&to, "to", "", "the `PEER` (default: the whole channel)")
	return cmd
}
