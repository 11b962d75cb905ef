package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// doctorPatience leaves a node time to wait for members that do not answer.
const doctorPatience = 30 * time.Second

type doctorJSON struct {
	Sound    bool          `json:"sound"`
	Findings []findingJSON `json:"findings"`
}

type findingJSON struct {
	Check    string `json:"check"`
	Severity string `json:"severity"`
	Message  string `json:"message"`
	NextStep string `json:"next_step,omitempty"`
}

func problem(check, nextStep string, err error) findingJSON {
	return findingJSON{check, "problem", explain(err), nextStep}
}

func newDoctorCommand() *cobra.Command {
	var settings nodeSettings
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [PROJECT]",
		Short: "Find what is wrong with this machine, its node and the cluster",
		Long: "Check the machine, the data folder and the cluster, and name the next step for each finding. It changes nothing.\n" +
			"A running node examines itself. With none, this checks what `agentmesh up` would meet, and takes the same flags\n" +
			"and config file. PROJECT is a folder whose policy file to check. The exit code is 1 if there is a problem.",
		Example: "  agentmesh doctor\n  agentmesh doctor --config /etc/agentmesh.yaml --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var findings []findingJSON
			if _, err := settings.resolve(cmd); err != nil {
				findings = append(findings, problem("settings", "mend it before the node's next start", err))
			}
			found, err := examineNode(cmd, settings.Config)
			if err != nil {
				return err
			}
			findings = append(findings, found...)
			if len(args) == 1 {
				findings = append(findings, examinePolicy(args[0])...)
			}
			result := doctorJSON{!slices.ContainsFunc(findings, func(f findingJSON) bool { return f.Severity == "problem" }), findings}
			if !asJSON {
				printFindings(cmd.OutOrStdout(), findings)
			} else if err := printJSON(cmd, result); err != nil {
				return err
			}
			if !result.Sound {
				return errRefused
			}
			return nil
		},
	}
	settings.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func examineNode(cmd *cobra.Command, cfg node.Config) ([]findingJSON, error) {
	cfg.Import = node.Import{} // a name in the config file goes with up's REPO
	if !cmd.Flag("addr").Changed {
		reply, err := node.Diagnose(cmd.Context(), cfg)
		if !errors.Is(err, node.ErrInUse) {
			return findingsOf(reply), err
		}
		if _, err := client.ReadNodeInfo(cfg.DataDir); err != nil {
			return []findingJSON{problem("node", "a node that is importing or catching up says so in its log: wait for it",
				errors.New("a process holds the data folder, and does not serve yet"))}, nil
		}
	}
	var reply *agentmeshv1.DiagnoseResponse
	err := withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) (err error) {
		ctx, cancel := context.WithTimeout(cmd.Context(), doctorPatience)
		defer cancel()
		reply, err = c.Diagnose(ctx)
		return err
	})(cmd, nil)
	if err != nil {
		return []findingJSON{problem("node", "check the address and the operator's token; if they are right, look at the node's log, and restart it", err)}, nil
	}
	return findingsOf(reply), nil
}

func findingsOf(reply *agentmeshv1.DiagnoseResponse) (findings []findingJSON) {
	for _, f := range reply.GetFindings() {
		findings = append(findings, findingJSON{f.Check, f.Severity, f.Message, f.NextStep})
	}
	return findings
}

func examinePolicy(project string) (findings []findingJSON) {
	warnings, err := node.CheckPolicy(project)
	switch {
	case errors.Is(err, node.ErrNoPolicy):
		return []findingJSON{{Check: "policy", Severity: "ok", Message: project + " has no policy file, so the defaults apply"}}
	case errors.Is(err, os.ErrNotExist):
		return []findingJSON{problem("policy", "check the name of the folder", err)}
	case err != nil:
		return []findingJSON{problem("policy", "mend the file: until then, only an operator can land a change", err)}
	case len(warnings) == 0:
		return []findingJSON{{Check: "policy", Severity: "ok", Message: "the policy of " + project + " is valid"}}
	}
	for _, warning := range warnings {
		findings = append(findings, findingJSON{"policy", "warning", warning, "mend the pattern, unless it is for files to come"})
	}
	return findings
}

func printFindings(out io.Writer, findings []findingJSON) {
	for _, f := range findings {
		fmt.Fprintf(out, "%-8s %-11s %s\n", f.Severity, f.Check, strings.ReplaceAll(harmless(f.Message), "\n", "\n"+strings.Repeat(" ", 21)))
		if f.NextStep != "" {
			fmt.Fprintf(out, "%20s %s\n", "next:", harmless(f.NextStep))
		}
	}
}
