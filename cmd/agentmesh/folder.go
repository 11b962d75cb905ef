package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func newSyncCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sync",
		Short: "Bring the head into a work folder, keeping its edits",
		Long: "In a work folder: bring in what others have landed. HEAD moves to that version, and local commits become plain edits.\n" +
			"A conflict appears as markers in the file, and exits with 1.",
		Example: "  agentmesh sync && go test ./...",
		Args:    cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			report, err := folder.Sync(cmd.Context(), c)
			printReport(cmd, report)
			if err != nil {
				return err
			}
			printEarlier(cmd, report.Landed)
			printHeld(cmd.ErrOrStderr(), report.Held)
			fmt.Fprintf(cmd.OutOrStdout(), "The folder is at %s: %s updated\n", report.Version, countOf(uint64(report.Updated), "file"))
			if len(report.Conflicts) > 0 {
				return &workdir.Unsettled{Conflicts: report.Conflicts}
			}
			return nil
		}),
	}
}

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diff",
		Short:   "Show what a work folder would land, or any session's edits, as a git patch",
		Example: "  agentmesh diff | less\n  agentmesh diff --session ALIAS",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().String("session", "", aliasUsage)
	addCodebaseFlag(cmd, new(string))
	// A folder's own diff finds its node by itself.
	adopt := cmd.PreRunE
	cmd.PreRunE = nil
	ofFolder := inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
		status, err := folder.Look(cmd.Context(), c)
		if err != nil {
			return err
		}
		printNews(cmd.ErrOrStderr(), status)
		return folder.WritePatch(cmd.Context(), status, cmd.OutOrStdout())
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !cmd.Flags().Changed("session") && !cmd.Flags().Changed("codebase"):
			return ofFolder(cmd, args)
		case aliasFlag(cmd) == "":
			return errors.New("--session takes an alias or an agent's name here: `agentmesh sessions` lists them")
		}
		if err := adopt(cmd, args); err != nil {
			return err
		}
		return withInspected(cmd, func(s inspected) error { return s.diff(cmd) })
	}
	return cmd
}

func newFolderCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "folder",
		Short: "Show how a work folder stands, throw its edits away, or close it",
		Args:  cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			status, err := folder.Look(cmd.Context(), c)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if asJSON {
				return printJSON(cmd, status)
			}
			fmt.Fprintf(out, "%s works on %s at %s: %s\n", harmless(status.Agent), status.Codebase, status.Version, harmless(status.Intent))
			printEdits(out, "Would land", status.Edits)
			for _, note := range status.Conflicts {
				fmt.Fprintf(out, "Conflict in %q: %s\n", note.Path, harmless(note.Text))
			}
			printNews(out, status)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(newDiscardCommand(), newCloseCommand(), &cobra.Command{
		Use:   "setup",
		Short: "Install the folder's dependencies, which runs the project's code as you",
		Args:  cobra.NoArgs,
		RunE:  inFolder(setUpFolder),
	})
	return cmd
}

func newDiscardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "discard",
		Short: "Throw the folder's edits and local commits away, and bring it to the head",
		Long:  "Throw away all that `land` would send, and withdraw what waits in the queue. Git keeps a copy, as " + workdir.DiscardedRef + ".",
		Args:  cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			edits, report, err := folder.Discard(cmd.Context(), c)
			if err != nil {
				return err
			}
			printEdits(cmd.OutOrStdout(), "Threw away the edits to", edits)
			if len(edits) > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "`git checkout %s -- PATH` brings one back.\n", workdir.DiscardedRef)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The folder is at %s\n", report.Version)
			return nil
		}),
	}
}

func newCloseCommand() *cobra.Command {
	var discard bool
	cmd := &cobra.Command{
		Use:   "close",
		Short: "End the folder's session, and leave a plain git checkout",
		Args:  cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
			if err := folder.End(cmd.Context(), c, discard); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Closed. %s is a plain git checkout now, and can be deleted.\n", folder.Dir())
			return nil
		}),
	}
	cmd.Flags().BoolVar(&discard, "discard", false, "close it although its edits have not landed; they stay on disk")
	return cmd
}

// maxListed bounds each list of files.
const maxListed = 200

func printEdits(out io.Writer, verb string, edits workdir.Edits) {
	fmt.Fprintf(out, "%s %s\n", verb, countOf(uint64(len(edits)), "file"))
	// New files come first: they are the ones that may not be meant.
	edits = slices.SortedStableFunc(slices.Values(edits), func(a, b workdir.Note) int { return cmp.Compare(a.Text, b.Text) })
	printNotes(out, edits, func(edit workdir.Note) string { return fmt.Sprintf("  %-8s %s", edit.Text, harmless(edit.Path)) })
	printNotes(out, edits.Doubtful(), func(note workdir.Note) string {
		return fmt.Sprintf("Warning: %q is among them only because of `git add`, and %s", note.Path, note.Text)
	})
}

func printLeftOut(out io.Writer, notes []workdir.Note) {
	printNotes(out, notes, func(note workdir.Note) string { return fmt.Sprintf("Left out: %q: %s", note.Path, note.Text) })
	if len(notes) > 0 {
		fmt.Fprintln(out, "To land a file that is left out, `git add` it, with --force if git ignores it.")
	}
}

func printPurged(out io.Writer, notes []workdir.Note) {
	printNotes(out, notes, func(note workdir.Note) string { return fmt.Sprintf("Purge: %q: %s", note.Path, harmless(note.Text)) })
}

func printNotes(out io.Writer, notes []workdir.Note, line func(workdir.Note) string) {
	for _, note := range notes[:min(len(notes), maxListed)] {
		fmt.Fprintln(out, line(note))
	}
	if len(notes) > maxListed {
		fmt.Fprintf(out, "  and %d more, which `agentmesh folder --json` lists\n", len(notes)-maxListed)
	}
}

func printOverlaps(out io.Writer, overlaps []*dkodv1.ConflictWarning) {
	for _, overlap := range overlaps[:min(len(overlaps), maxListed)] {
		fmt.Fprintf(out, "Overlap: %s\n", harmless(overlap.Message))
	}
}

func printNews(out io.Writer, status workdir.Status) {
	printPurged(out, status.Purged)
	printLeftOut(out, status.LeftOut)
	printOverlaps(out, status.Overlaps)
	if status.Obstacle != "" {
		fmt.Fprintf(out, "It cannot land yet: %s\n", status.Obstacle)
	}
	printHeld(out, status.Held)
	if status.Sent && status.Held == nil {
		fmt.Fprintln(out, "An earlier `land` has sent these edits, and they wait for the gates or for a person. `agentmesh land` tells the outcome.")
	}
	if status.Landed != nil {
		fmt.Fprintf(out, "An earlier `land` has landed as %s. `agentmesh sync` brings the folder there.\n", status.Landed.Version)
	}
	if status.Untold != nil {
		fmt.Fprintf(out, "The node has not heard of these edits: %s\n", harmless(explain(status.Untold)))
	}
}

func printReport(cmd *cobra.Command, report workdir.Report) {
	out := cmd.ErrOrStderr()
	printNotes(out, report.Skipped, func(note workdir.Note) string {
		return fmt.Sprintf("Not updated: %q: %s", note.Path, harmless(note.Text))
	})
	printPurged(out, report.Purged)
	printLeftOut(out, report.KeptOut)
	printOverlaps(out, report.Overlaps)
	if report.Folded > 0 {
		fmt.Fprintf(out, "%s became plain edits on %s. The next landing keeps the text.\n", countOf(uint64(report.Folded), "local commit"), report.Version)
	}
}
