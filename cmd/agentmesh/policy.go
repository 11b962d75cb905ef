package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newPolicyCommand() *cobra.Command {
	initCmd := &cobra.Command{
		Use:     "init [DIR]",
		Example: "  agentmesh policy init ~/src/shop",
		Short:   "Write a commented policy file that has the defaults; needs no node",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := node.InitPolicy(append(args, ".")[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. It takes effect once it is imported, or landed with an operator's token.\n", file)
			}
			return err
		},
	}
	check := &cobra.Command{
		Use:     "check [DIR|FILE]",
		Example: "  agentmesh policy check .agentmesh/policy.yaml",
		Short:   "Test a policy file; needs no node",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			warnings, err := node.CheckPolicy(append(args, ".")[0])
			if errors.Is(err, node.ErrBrokenPolicy) {
				return refusal{err}
			}
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The policy is valid.")
			return nil
		},
	}
	return group("policy", "Write, test and show a codebase's policy", newOrientation("show", "Show the policy in force at the head", showPolicy), initCmd, check)
}

func newOrientCommand() *cobra.Command {
	return newOrientation("orient", "Show the work, policy, scope and stops that apply to a session or a token", showOrientation)
}

// newOrientation exits with 1 where the orientation holds a stop.
func newOrientation(use, short string, show func(io.Writer, *agentmeshv1.Orientation)) *cobra.Command {
	var codebase, mode string
	var asJSON bool
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) (err error) {
		var o *agentmeshv1.Orientation
		switch id := sessionOrFolder(cmd, c); {
		case id != "" && codebase == "":
			o, err = c.Attach(id).Orient(cmd.Context(), mode)
		case mode != "":
			err = errNoSessionNamed
		default:
			o, err = c.Oversight().GetOrientation(cmd.Context(), &agentmeshv1.GetOrientationRequest{Codebase: codebase})
		}
		if err != nil {
			return err
		}
		if asJSON {
			err = printOrientationJSON(cmd, o)
		} else {
			show(cmd.OutOrStdout(), o)
		}
		if err == nil && len(o.Stops) > 0 {
			return refusal{errors.New(harmless(strings.Join(o.Stops, "\n")))}
		}
		return err
	})
	addCodebaseFlag(cmd, &codebase)
	addSessionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("session", "codebase")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	if use == "orient" {
		cmd.Example = "  agentmesh orient --mode guided"
		cmd.Flags().StringVar(&mode, "mode", "", "declare the session's mode: autonomous, guided or interactive")
	}
	return cmd
}

// printOrientationJSON keeps the protocol's own names, such as effectiveAgentMode.
func printOrientationJSON(cmd *cobra.Command, o *agentmeshv1.Orientation) error {
	encoded, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(o)
	if err != nil {
		return err
	}
	return printJSON(cmd, json.RawMessage(encoded))
}

func policyRows(o *agentmeshv1.Orientation) (rows labelled) {
	rows.add("Policy of", o.Codebase+" "+o.Head)
	if o.EffectiveAgentMode == "" {
		return rows
	}
	rows.add("Agent mode", fmt.Sprintf("%s (%s)", o.EffectiveAgentMode, o.AgentModeSource))
	rows.add("Evidence profile", fmt.Sprintf("%s (%s)", o.EvidenceProfile, o.EvidenceProfileSource))
	rows.add("Evidence required", o.EvidenceRequired...)
	rows.add("Protected paths", o.ProtectedPaths...)
	rows.add("Approval paths", o.ApprovalPaths...)
	rows.add("Credential paths", o.CredentialPaths...)
	rows.add("Same symbol", o.SameSymbol)
	rows.add("Agent push", o.AgentPush)
	return rows
}

func showPolicy(out io.Writer, o *agentmeshv1.Orientation) { printRows(out, policyRows(o)) }

func showOrientation(out io.Writer, o *agentmeshv1.Orientation) {
	var rows labelled
	rows.add("Identity", fmt.Sprintf("%s (%s)", o.Identity, o.Role))
	rows.add("Revision", o.Revision)
	rows.add("Changeset", o.ChangesetId)
	rows.add("Intent", o.Intent)
	if o.Work != nil {
		rows.add("Work item", o.Work.Id+" "+o.Work.Title)
	}
	rows.add("Scope", listOr(slices.Concat(o.Scope.GetPaths(), o.Scope.GetSymbols()), "the whole codebase"))
	rows.add("Only within", o.Scope.GetTokenPaths()...)
	rows = append(rows, policyRows(o)...)
	for _, e := range o.Escalations {
		rows.add("Escalation", fmt.Sprintf("%s %s, %s", e.Id, e.Code, e.State))
	}
	printRows(out, rows)

	conditions := [][]string{{}, {"STOP", "WHEN", "LIFTED BY"}}
	for _, c := range o.StopConditions {
		conditions = append(conditions, []string{c.Code, c.When, c.LiftedBy})
	}
	printRows(out, conditions)
	fmt.Fprintf(out, "\n%s\n", o.HowToEscalate)
}
