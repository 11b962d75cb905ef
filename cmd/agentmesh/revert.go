package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type revertOptions struct {
	request           agentmeshv1.RevertRequest
	codebase, message string
	wait, asJSON      bool
}

func newRevertCommand() *cobra.Command {
	var opt revertOptions
	cmd := &cobra.Command{
		Use:   "revert [VERSION | FIRST..LAST]",
		Short: "Take landings back as one, through the same gates",
		Long: "Land one change that takes back a version, a range with both its ends, or an agent's landings. Pulls among several are left as they are.\n" +
			"If later work depends on them, nothing lands: it names that work, and exits with 1.\n" +
			"It calls with admin.token, since an agent needs a grant to undo another's work.",
		Example: "  agentmesh revert v42\n  agentmesh revert v5..v9\n  agentmesh revert --agent claude-1 --since 13:00 --dry-run",
		Args: func(_ *cobra.Command, args []string) error {
			req := &opt.request
			if len(args) > 1 || slices.Contains(args, "") || len(args) == 0 && req.Agent+req.Since == "" {
				return errors.New("revert needs the version to take back, a range such as v5..v9, or --agent: see `agentmesh revert --help`")
			}
			if opt.asJSON && !req.DryRun {
				return errors.New("--json is for --dry-run")
			}
			return nil
		},
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := requirePerson(cmd); err != nil && !opt.request.DryRun {
				return err
			}
			opt.request.Version = strings.Join(args, "")
			intent, err := opt.intent(cmd.Context(), c)
			if err != nil {
				return err
			}
			return withSession(cmd, c, client.Options{Codebase: opt.codebase, Agent: "revert", Intent: intent}, func(s *client.Session) error {
				return asAnswer(opt.revert(cmd, s, intent))
			})
		}),
	}
	addCodebaseFlag(cmd, &opt.codebase)
	addLandingFlags(cmd, &opt.request.Agent, &opt.request.Since)
	cmd.Flags().BoolVarP(&opt.request.DryRun, "dry-run", "n", false, "show the landings and the diff, and land nothing")
	cmd.Flags().BoolVar(&opt.asJSON, "json", false, "with --dry-run, print JSON, with the patch in base64")
	cmd.Flags().StringVarP(&opt.message, "message", "m", "", "the commit message")
	cmd.Flags().BoolVar(&opt.wait, "await-decision", false, "if the policy wants a grant or an approval, wait for the decision")
	return cmd
}

func (opt *revertOptions) intent(ctx context.Context, c *client.Client) (string, error) {
	req := &opt.request
	if req.Agent+req.Since == "" && !strings.Contains(req.Version, "..") {
		shown, err := c.Activity().GetVersion(ctx, &agentmeshv1.GetVersionRequest{Codebase: opt.codebase, Version: req.Version, OmitPatch: true})
		return fmt.Sprintf("Revert %s: %s", shown.GetInfo().GetVersion(), shown.GetInfo().GetSubject()), err
	}
	intent := fmt.Sprintf("Revert %.100s", cmp.Or(req.Version, "the landings"))
	if req.Agent != "" {
		intent += fmt.Sprintf(" by %.200s", req.Agent)
	}
	if req.Since != "" {
		intent += " since " + req.Since
	}
	return intent, nil
}

func (opt *revertOptions) revert(cmd *cobra.Command, s *client.Session, intent string) error {
	plan, err := s.RevertWith(cmd.Context(), &opt.request)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	switch {
	case opt.asJSON:
		err = printQueryReply(cmd, plan)
	case opt.request.DryRun:
		printReverted(out, plan.Landings)
		if len(plan.Patch) > 0 {
			_, err = fmt.Fprintf(out, "\n%s", exactUnlessTerminal(out, string(plan.Patch)))
		}
		if plan.PatchTruncated {
			fmt.Fprintln(cmd.ErrOrStderr(), "The patch is cut.")
		}
	case len(plan.Landings) > 1:
		printReverted(cmd.ErrOrStderr(), plan.Landings)
	}
	if len(plan.Dependents) > 0 {
		return refusal{errors.New(describeDependents(plan))}
	}
	if err != nil || opt.request.DryRun {
		return err
	}
	landed, err := landPastStops(cmd, s, cmp.Or(opt.message, revertMessage(intent, plan.Landings)), opt.wait)
	if err == nil {
		printLanding(cmd, landed)
	}
	return err
}

func printReverted(out io.Writer, landings []*agentmeshv1.RevertedLanding) {
	var rows [][]string
	for _, l := range landings {
		row := []string{"revert", l.Info.Version, l.Info.Time, l.Info.Agent, l.Info.Subject}
		if l.Skipped != "" {
			row[0], row[4] = "skip", l.Info.Subject+" ("+l.Skipped+")"
		}
		rows = append(rows, row)
	}
	printRows(out, rows)
}

func describeDependents(plan *agentmeshv1.RevertResponse) string {
	const shown = 30
	lines := []string{"these landings cannot be reverted by themselves, since later work depends on them:"}
	if len(plan.Landings) == 1 {
		lines[0] = plan.Landings[0].Info.Version + " cannot be reverted by itself, since later work depends on it:"
	}
	var later []string
	for _, d := range plan.Dependents[:min(len(plan.Dependents), shown)] {
		if v := d.Info; v == nil {
			lines = append(lines, "  A landing that cannot be named:")
		} else if !slices.Contains(later, v.Version) {
			later = append(later, v.Version)
			lines = append(lines, fmt.Sprintf("  %s by %s: %s", v.Version, harmlessLine(v.Agent), harmlessLine(v.Subject)))
		}
		lines = append(lines, "    "+harmlessLine(strings.TrimSuffix(d.Path+", "+d.Symbol, ", ")+": "+d.Reason))
	}
	if len(plan.Dependents) > shown {
		lines = append(lines, "  and more, which --dry-run --json lists")
	}
	if len(later) == 0 {
		return strings.Join(append(lines, "Nothing has changed. Undo it by hand in a work folder"), "\n")
	}
	return strings.Join(append(lines, fmt.Sprintf("Nothing has changed. First revert the later change (%s), or undo it by hand in a work folder", strings.Join(later, ", then "))), "\n")
}

func revertMessage(intent string, landings []*agentmeshv1.RevertedLanding) string {
	const listed = 200
	reverted := slices.DeleteFunc(slices.Clone(landings), func(l *agentmeshv1.RevertedLanding) bool { return l.Skipped != "" })
	lines := []string{intent, ""}
	for _, l := range reverted[:min(len(reverted), listed)] {
		if lines = append(lines, "This reverts commit "+l.Info.Commit+"."); len(landings) > 1 {
			lines = append(lines, fmt.Sprintf("  %s: %.50s", l.Info.Version, l.Info.Subject))
		}
	}
	if len(reverted) > listed {
		lines = append(lines, fmt.Sprintf("It also reverts %d earlier commits.", len(reverted)-listed))
	}
	return strings.Join(lines, "\n")
}

// landPastStops lands a session's edits. Unless they are held, its escalations are withdrawn when it closes.
func landPastStops(cmd *cobra.Command, s *client.Session, message string, wait bool) (*agentmeshv1.LandResult, error) {
	ctx := cmd.Context()
	var waiter decisionWaiter
	for {
		landed, err := s.LandWith(ctx, &agentmeshv1.LandRequest{Message: message}, printWaiting(cmd))
		if err != nil && wait && waiter.await(cmd, s, err) {
			continue
		}
		if err == nil || wait || !isUndecided(ctx, s) {
			return landed, err
		}
		if o, _ := s.Orient(ctx, ""); o.GetHeld().GetState() == client.HeldWaiting {
			return nil, refusal{fmt.Errorf("%s\nWith --await-decision, this command waits for that", harmless(explain(err)))}
		}
		return nil, refusal{fmt.Errorf("%s\nThat escalation ends with this command: run it with --await-decision", harmless(explain(err)))}
	}
}
