package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

type gatesOptions struct {
	codebase, log     string
	run, init, asJSON bool
}

func newGatesCommand() *cobra.Command {
	var opt gatesOptions
	cmd := &cobra.Command{
		Use:   "gates",
		Short: "Show what a change must pass, or run it on the head",
		Long: "Print the head's set-up and gates as commands, where each comes from, and how their last run on the head went.\n" +
			"In a work folder, this is about the folder's node and codebase.",
		Example: "  agentmesh gates\n  agentmesh gates --run\n  agentmesh gates --init\n  agentmesh gates --log 3fa9c2e1b07d | less",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			place, err := adoptPlace(cmd)
			if err != nil {
				return err
			}
			opt.codebase = cmp.Or(opt.codebase, place.Codebase)
			return withClient(client.AgentToken, opt.do)(cmd, args)
		},
	}
	addCodebaseFlag(cmd, &opt.codebase)
	flags := cmd.Flags()
	flags.BoolVar(&opt.run, "run", false, "run them all on the head, and exit with 1 if a required one fails")
	flags.BoolVar(&opt.init, "init", false, "print them as policy, to edit")
	flags.StringVar(&opt.log, "log", "", "print the whole output of the step that named this `ID`")
	flags.BoolVar(&opt.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("run", "init", "log")
	cmd.MarkFlagsMutuallyExclusive("json", "init", "log")
	return cmd
}

func (opt *gatesOptions) do(cmd *cobra.Command, _ []string, c *client.Client) error {
	out := cmd.OutOrStdout()
	if opt.run {
		return opt.runOnHead(cmd, c)
	}
	if cmd.Flags().Changed("log") {
		log, err := c.GateLog(cmd.Context(), opt.codebase, opt.log)
		if err != nil {
			return err
		}
		// Also for a pipe, which usually ends in a pager or in tail.
		_, err = io.WriteString(out, harmless(string(log)))
		return err
	}
	gates, err := c.Gates(cmd.Context(), opt.codebase)
	switch {
	case err != nil:
	case opt.asJSON:
		err = printQueryReply(cmd, gates)
	case opt.init:
		fmt.Fprint(cmd.ErrOrStderr(), harmless(describeProblems(gates)))
		_, err = io.WriteString(out, exactUnlessTerminal(out, gates.Policy))
	default:
		_, err = io.WriteString(out, harmless(describeGates(gates)))
	}
	return err
}

func (opt *gatesOptions) runOnHead(cmd *cobra.Command, c *client.Client) error {
	var steps client.Steps
	result, err := c.RunGates(cmd.Context(), opt.codebase, func(step *dkodv1.VerifyStepResult) {
		steps = append(steps, step)
		printStep(cmd)(step)
	})
	switch {
	case cmd.Context().Err() != nil:
		return errors.New("interrupted before the gates had ended")
	case err != nil:
	case opt.asJSON:
		err = printGateRun(cmd, steps, result)
	default:
		_, err = io.WriteString(cmd.OutOrStdout(), harmless(describeGatesResult(result)))
	}
	if err == nil && len(steps.Failed()) > 0 {
		return errRefused
	}
	return err
}

func printGateRun(cmd *cobra.Command, steps client.Steps, result *agentmeshv1.GatesResult) (err error) {
	run := struct {
		Result json.RawMessage   `json:"result"`
		Steps  []json.RawMessage `json:"steps"`
	}{Steps: make([]json.RawMessage, len(steps))}
	for i, step := range steps {
		if run.Steps[i], err = queryJSON(step); err != nil {
			return err
		}
	}
	if run.Result, err = queryJSON(result); err != nil {
		return err
	}
	return printJSON(cmd, run)
}

func describeGates(gates *agentmeshv1.GetGatesResponse) string {
	text := fmt.Sprintf("%s at %s", gates.Codebase, gates.Version)
	if gates.EvidenceProfile != "" {
		text += ", with the evidence profile " + gates.EvidenceProfile
	}
	text += "\n" + describeListed("Set-up", gates.Setup) + describeListed("Gates", gates.Gates)
	if len(gates.Gates) == 0 && len(gates.Problems) == 0 {
		text += "\nNo gate runs a command, so landings are unverified. Only syntax and references are checked.\n"
	}
	if len(gates.Problems) > 0 {
		text += "\n" + describeProblems(gates)
	}
	if last := gates.LastResult; last != nil {
		text += "\nLast run on the head, at " + last.Time
		if gates.LastResultOutdated {
			text += ", which may no longer hold"
		}
		text += ":\n" + describeGatesResult(last)
	}
	switch {
	case gates.Trying:
		text += "\nThey are being tried on the head now. `agentmesh gates --run` follows that run.\n"
	case len(gates.Gates) > 0 && (gates.LastResult == nil || gates.LastResultOutdated):
		text += "\n`agentmesh gates --run` tries them on the head.\n"
	}
	return text
}

func describeListed(heading string, listed []*agentmeshv1.ListedGate) string {
	if len(listed) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s:\n", heading)
	for _, l := range listed {
		notes := []string{"from " + harmlessLine(l.From)}
		if !l.Required {
			notes = append(notes, "optional")
		}
		if l.Network {
			notes = append(notes, "with the network")
		}
		if l.TimeoutMs > 0 {
			notes = append(notes, "up to "+(time.Duration(l.TimeoutMs)*time.Millisecond).String())
		}
		fmt.Fprintf(&text, "  %s (%s)\n", harmlessLine(l.Name), strings.Join(notes, ", "))
		for line := range strings.Lines(l.Run) {
			fmt.Fprintf(&text, "      %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	return text.String()
}

func describeProblems(gates *agentmeshv1.GetGatesResponse) (text string) {
	for _, problem := range gates.Problems {
		text += "This node cannot run the gates: " + problem + "\n"
	}
	return text
}

func describeGatesResult(result *agentmeshv1.GatesResult) string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s.\n%s", result.Version, result.Summary, result.Detail)) + "\n"
}

// announceTry follows an import. It does not ask for the gates, since listing them waits for the node to find its tools.
func announceTry(cmd *cobra.Command, c *client.Client, codebase string) {
	// A policy that cannot be read is tried too.
	rules, _ := c.Oversight().GetOrientation(cmd.Context(), &agentmeshv1.GetOrientationRequest{Codebase: codebase})
	if rules.GetEvidenceProfile() != "structural" {
		fmt.Fprintf(cmd.ErrOrStderr(), "The node has begun to try the gates on the head: `agentmesh gates --codebase %s` shows what it finds.\n", codebase)
	}
}
