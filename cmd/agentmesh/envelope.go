package main

import (
	"bytes"
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/envelope"
)

type verdictJSON struct {
	Valid  bool             `json:"valid"`
	Reason *envelope.Reason `json:"reason"`
}

func newEnvelopeCommand() *cobra.Command {
	var receiver envelope.Receiver
	var now int64
	check := &cobra.Command{
		Use:     "check",
		Example: "  agentmesh envelope check < greet.json",
		Short:   "Judge one envelope on standard input as a receiver would; needs no node",
		Long: "Check an envelope's form, freshness and proof, and print {\"valid\":bool,\"reason\":code or null}.\n" +
			"An invalid envelope exits with 1, and standard error says what is wrong with it.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			data, err := readEnvelope(cmd.InOrStdin())
			if err != nil {
				return err
			}
			clock := time.Now()
			if cmd.Flags().Changed("now") {
				clock = time.Unix(now, 0)
			}
			_, _, invalid := receiver.Check(data, clock)
			verdict := verdictJSON{Valid: invalid == nil}
			if invalid != nil {
				verdict.Reason = new(envelope.ReasonOf(invalid))
			}
			if err := json.NewEncoder(cmd.OutOrStdout()).Encode(verdict); err != nil || invalid == nil {
				return err
			}
			return refusal{invalid}
		},
	}
	check.Flags().Int64Var(&now, "now", 0, "the receiver's clock, in `UNIX` seconds (default: now)")
	check.Flags().BoolVar(&receiver.V0Only, "v0", false, "judge as a receiver that speaks only v0")
	check.Flags().BoolVar(&receiver.RefuseCredentials, "refuse-credentials", false, "apply AGH Runtime's credential filter")

	cmd := &cobra.Command{Use: "envelope", Short: "Check AGH envelopes", Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(check)
	return cmd
}

// readEnvelope reads just enough to tell that the input is too large. The line
// end that a file or an echo adds does not count against the limit.
func readEnvelope(in io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(in, int64(envelope.MaxSize+len("\r\n")+1)))
	return bytes.TrimSuffix(bytes.TrimSuffix(data, []byte("\n")), []byte("\r")), err
}
