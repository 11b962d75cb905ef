package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func newLandCommand() *cobra.Command {
	var message string
	var wait bool
	cmd := &cobra.Command{
		Use:   "land",
		Short: "Land a work folder's edits and commits, through the gates",
		Long: "In a work folder: send what has changed, have the gates run on it, merge it, and bring the folder to the new head.\n" +
			"New files land too, but for those that are ignored or hardly ever meant, such as .env. `git add` lands one of those.\n" +
			"A conflict appears as markers in the file, and exits with 1. Run it again once that is settled.\n" +
			"Once a change is in the queue, stopping this command does not stop its landing.\n" +
			"A change that needs a grant is held, and lands by itself once it has that. `folder discard` takes it back.",
		Example: "  agentmesh land -m \"Round tax to the nearest cent\"",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withFolderClient(cmd, func(c *client.Client) error {
				var waiter decisionWaiter
				for {
					err := useFolder(cmd, func(folder *workdir.Folder) error { return landFolder(cmd, folder, c, message) })
					if err == nil || !wait {
						return err
					}
					// The folder is free for other commands meanwhile.
					place, _ := workdir.Locate(".")
					if !waiter.await(cmd, c.Attach(place.Session), err) {
						return err
					}
				}
			})
		},
	}
	cmd.Flags().StringVarP(&message, "message", "m", "", "the commit message (default: those of the local commits, or the intent)")
	cmd.Flags().BoolVar(&wait, "wait", false, "if a person must decide first, wait for that and for the outcome")
	return cmd
}

func landFolder(cmd *cobra.Command, folder *workdir.Folder, c *client.Client, message string) error {
	landed, err := folder.Land(cmd.Context(), c, workdir.Landing{
		Message: message,
		Sending: func(edits workdir.Edits) { printEdits(cmd.ErrOrStderr(), "Sending", edits) },
		Waiting: printWaiting(cmd),
	})
	printEarlier(cmd, landed.Earlier)
	printHeld(cmd.ErrOrStderr(), landed.Withdrawn)
	printLanding(cmd, landed.Result)
	printLeftOut(cmd.ErrOrStderr(), landed.LeftOut)
	if landed.Result.GetLanded() != nil {
		landed.Folded = 0
	}
	printReport(cmd, landed.Report)
	if landed.Result == nil && landed.Earlier == nil && err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "Nothing to land. The folder is at %s\n", landed.Version)
	}
	return err
}

func printEarlier(cmd *cobra.Command, landed *agentmeshv1.LandedTree) {
	if landed != nil {
		fmt.Fprintf(cmd.OutOrStdout(), "Landed %s, commit %s, already: an earlier `land` had sent it\n", landed.Version, landed.Commit)
	}
}

// isUndecided reports whether a session waits for a person. With no answer it says no, so that the landing's own error is reported.
func isUndecided(ctx context.Context, s *client.Session) bool {
	o, _ := s.Orient(ctx, "")
	return slices.ContainsFunc(o.GetEscalations(), func(e *agentmeshv1.Escalation) bool { return e.State == "open" })
}

// decisionWaiter repeats a landing for as long as people's decisions may let it through.
type decisionWaiter struct {
	// triedAtOnce keeps an error that has nothing to do with a decision from being repeated for ever.
	triedAtOnce bool
}

// await waits for the decisions on a landing's stop, and reports whether to land again.
func (w *decisionWaiter) await(cmd *cobra.Command, s *client.Session, stop error) (again bool) {
	ctx := cmd.Context()
	if !isUndecided(ctx, s) {
		// The grant may have come before this look.
		o, _ := s.Orient(ctx, "")
		again = !w.triedAtOnce && slices.Contains([]string{client.HeldWaiting, client.HeldLanding, client.HeldLanded}, o.GetHeld().GetState())
		w.triedAtOnce = true
		return again
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s\nWaiting for the decision.\n", harmless(explain(stop)))
	for isUndecided(ctx, s) {
		time.Sleep(200 * time.Millisecond)
	}
	w.triedAtOnce = false
	return true
}

func printStep(cmd *cobra.Command) func(*dkodv1.VerifyStepResult) {
	return func(step *dkodv1.VerifyStepResult) {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", harmless(step.StepName), step.Status)
		if step.Status == "failed" { // the verdict tells of those
			return
		}
		// A step that lets the change through must still say what it has noticed, or why it was not judged.
		const maxWarnings = 2
		warnings := slices.DeleteFunc(slices.Clone(step.Findings), func(f *dkodv1.Finding) bool { return f.Severity != "warning" })
		for _, f := range warnings[:min(len(warnings), maxWarnings)] {
			text := strings.Join(strings.Fields(f.Message), " ")
			if f.GetFilePath() != "" {
				text = f.GetFilePath() + ": " + text
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "  warning: %.240s\n", harmless(text))
		}
		if step.StepName == "gates" {
			fmt.Fprintf(cmd.ErrOrStderr(), "  %.600s\n", harmless(strings.Join(strings.Fields(step.Output), " ")))
		}
	}
}

func printWaiting(cmd *cobra.Command) func(string) {
	return func(place string) { fmt.Fprintf(cmd.ErrOrStderr(), "In the queue, %s\n", harmless(place)) }
}

// printLanding prints the steps of a result, which may be nil, and the version if there is one.
func printLanding(cmd *cobra.Command, result *agentmeshv1.LandResult) {
	for _, step := range result.GetSteps() {
		printStep(cmd)(step)
	}
	landed := result.GetLanded()
	if landed == nil {
		return
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Landed %s, commit %s\n", landed.MergedVersion, landed.CommitHash)
	if result.WhyUnverified != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s is unverified: %s.\n", landed.MergedVersion, harmless(result.WhyUnverified))
	}
}
