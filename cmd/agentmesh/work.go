package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func newWorkCommand() *cobra.Command {
	var opt client.Options
	cmd := &cobra.Command{
		Use:     "work DIR",
		Short:   "Write the codebase into a new folder, for any tool to edit",
		Long:    "Open a session and write its files into a new folder. Inside it, use diff, sync and land.",
		Example: "  agentmesh work ../fix-tax --intent \"Round tax to the nearest cent\"",
		Args:    needs("the folder to make", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			dir, dirErr := filepath.Abs(args[0])
			data, dataErr := filepath.Abs(dataDir(cmd))
			// Named now, the codebase stays the same when the cluster gets another.
			head, err := c.Activity().ListVersions(cmd.Context(), &agentmeshv1.ListVersionsRequest{Codebase: opt.Codebase, Limit: 1})
			if err = errors.Join(dirErr, dataErr, err); err != nil {
				return err
			}
			opt.Codebase, opt.Agent = head.Codebase, cmp.Or(opt.Agent, filepath.Base(dir))
			folder, report, err := workdir.Create(cmd.Context(), c, dir, workdir.Node{DataDir: data, Addr: cmd.Flag("addr").Value.String()}, opt)
			if err != nil {
				return err
			}
			printSkipped(cmd, report)
			fmt.Fprintf(cmd.OutOrStdout(), "%s holds %s of %s at %s. Edit there, then run `agentmesh land`.\n",
				args[0], countOf(uint64(report.Updated), "file"), opt.Codebase, report.Version)
			return folder.Close()
		}),
	}
	cmd.Flags().StringVar(&opt.Intent, "intent", "", "what the work is for; other agents see it, and it is the default commit message")
	cmd.Flags().StringVar(&opt.Agent, "agent", "", "the name that commits and conflicts show (default: the folder's)")
	cmd.Flags().StringVar(&opt.Base, "at", "", "a version or commit to start from (default: the head)")
	addCodebaseFlag(cmd, &opt.Codebase)
	_ = cmd.MarkFlagRequired("intent") // fails only for an unknown flag
	return cmd
}

// inFolder makes a RunE for the work folder around the current one. It calls the
// node that the folder was made with, unless the flags name another.
func inFolder(run func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		folder, err := workdir.Find(".")
		if err != nil {
			return err
		}
		defer folder.Close()
		if flags := cmd.Flags(); !flags.Changed("data") && !flags.Changed("addr") {
			if err := errors.Join(flags.Set("data", folder.Node().DataDir), flags.Set("addr", folder.Node().Addr)); err != nil {
				return err
			}
		}
		return withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
			err := run(cmd, folder, c)
			if err != nil && cmd.Context().Err() != nil {
				return fmt.Errorf("interrupted, and your edits are kept: run `%s` again to finish", cmd.CommandPath())
			}
			return asAnswer(err)
		})(cmd, args)
	}
}

// asAnswer marks the errors that mean no: conflicts, failed gates and the policy's stops.
func asAnswer(err error) error {
	_, unsettled := errors.AsType[*workdir.Unsettled](err)
	_, notLanded := errors.AsType[*client.NotLanded](err)
	if code := status.Code(err); unsettled || notLanded || code == codes.FailedPrecondition || code == codes.PermissionDenied {
		return refusal{errors.New(harmless(explain(err)))}
	}
	return err
}

func printSkipped(cmd *cobra.Command, report workdir.Report) {
	for _, note := range report.Skipped {
		fmt.Fprintf(cmd.ErrOrStderr(), "Not updated: %q: %s\n", note.Path, note.Text)
	}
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

func newLandCommand() *cobra.Command {
	var message string
	cmd := &cobra.Command{
		Use:   "land",
		Short: "Submit, verify and merge a work folder's edits",
		Long: "In a work folder: submit what changed, verify, merge, and bring the folder to the new head.\n" +
			"A conflict appears as markers in the file, and exits with 1. Run it again once that is settled.\n" +
			"Once a change is in the queue, stopping this command does not stop its landing.",
		Example: "  agentmesh land -m \"Round tax to the nearest cent\"",
		Args:    cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			landed, err := folder.Land(cmd.Context(), c, message, printWaiting(cmd))
			printLanding(cmd, landed.Result)
			printSkipped(cmd, landed.Report)
			if landed.Result == nil && err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Nothing to land. The folder is at %s\n", landed.Version)
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&message, "message", "m", "", "the commit message (default: the intent)")
	return cmd
}

func newSyncCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "sync",
		Short:   "Bring the head into a work folder, keeping its edits",
		Long:    "In a work folder: bring in what others have landed. A conflict appears as markers in the file, and exits with 1.",
		Example: "  agentmesh sync && go test ./...",
		Args:    cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			report, err := folder.Sync(cmd.Context(), c)
			if printSkipped(cmd, report); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The folder is at %s: %s updated\n", report.Version, countOf(uint64(report.Updated), "file"))
			if len(report.Conflicts) > 0 {
				return &workdir.Unsettled{Conflicts: report.Conflicts}
			}
			return nil
		}),
	}
}

func newDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "diff",
		Short:   "Show a work folder's edits as a git patch",
		Example: "  agentmesh diff | less",
		Args:    cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			return folder.Diff(cmd.Context(), c, cmd.OutOrStdout())
		}),
	}
}

// sessionOrFolder is the session that the flags name or, failing that, the one of
// the work folder around the current one, if that was made with this node.
func sessionOrFolder(cmd *cobra.Command, c *client.Client) string {
	if id := sessionFlag(cmd); id != "" {
		return id
	}
	folder, err := workdir.Find(".")
	if err != nil {
		return ""
	}
	defer folder.Close()
	if data, _ := filepath.Abs(dataDir(cmd)); folder.Node() != (workdir.Node{DataDir: data, Addr: cmd.Flag("addr").Value.String()}) {
		return ""
	}
	s, err := folder.Session(cmd.Context(), c)
	if err != nil {
		return ""
	}
	return s.ID
}
