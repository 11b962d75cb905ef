package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type pullOptions struct {
	request                 agentmeshv1.PullRequest
	saveConflicts, resolved string
	every                   time.Duration
}

func newPullCommand() *cobra.Command {
	var opt pullOptions
	cmd := &cobra.Command{
		Use:   "pull",
		Short: "Merge the upstream's new commits into the head",
		Long: "Merge people's commits from the upstream, symbol by symbol and through the gates.\n" +
			"The mesh's own work coming back, merged, squashed or rebased, is not applied twice.\n" +
			"A conflict changes nothing and exits with 1. Settle it with --keep, or with --save-conflicts and then --resolved.",
		Example: "  agentmesh pull\n  agentmesh pull --every 5m\n  agentmesh pull --save-conflicts /tmp/fix    # edit the files there, then:\n  agentmesh pull --resolved /tmp/fix",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("every") {
				return opt.repeat(cmd)
			}
			report, err := opt.once(cmd)
			fmt.Fprint(cmd.OutOrStdout(), report)
			return err
		},
	}
	addCodebaseFlag(cmd, &opt.request.Codebase)
	flags := cmd.Flags()
	flags.StringVar(&opt.request.Branch, "branch", "", "the upstream's `BRANCH` to merge (default: the one that 'agentmesh upstream' shows)")
	flags.DurationVar(&opt.every, "every", 0, "keep running, and pull at this `INTERVAL`")
	flags.StringVar(&opt.request.Keep, "keep", "", "settle each conflict for one `SIDE`: mesh or upstream")
	flags.StringVar(&opt.saveConflicts, "save-conflicts", "", "write the files with conflicts, with markers, into a new folder `DIR`")
	flags.StringVar(&opt.resolved, "resolved", "", "finish a pull with the files that you settled in `DIR`")
	flags.BoolVar(&opt.request.AllowUnrelated, "allow-unrelated", false, "merge a branch that shares no history with the mesh")
	completeFlag(cmd, "keep", "mesh", "upstream")
	for _, other := range []string{"keep", "save-conflicts", "resolved", "allow-unrelated"} {
		cmd.MarkFlagsMutuallyExclusive("every", other)
	}
	for _, other := range []string{"save-conflicts", "branch", "codebase"} {
		cmd.MarkFlagsMutuallyExclusive("resolved", other)
	}
	return cmd
}

// once pulls, and returns what to print. It looks for the node each time, since
// one that was restarted may have another port.
func (opt *pullOptions) once(cmd *cobra.Command) (report string, err error) {
	if opt.resolved != "" {
		if err := loadResolutions(opt.resolved, &opt.request); err != nil {
			return "", err
		}
	}
	var pulled *agentmeshv1.PullResponse
	var unverified string
	err = withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
		if pulled, err = c.Pull(cmd.Context(), &opt.request); err == nil && pulled.Commits > 0 {
			unverified, _ = c.WhyUnverified(cmd.Context(), opt.request.Codebase, pulled.Version) // it has landed, whatever this says
		}
		return err
	})(cmd, nil)
	switch code := client.CodeOf(err); {
	case code == client.ValidationFailed || code == client.ConflictMarker:
		return "", refusal{err}
	case err != nil:
		return "", err
	case unverified != "":
		return fmt.Sprintf("%s%s is unverified: %s.\n", describePull(pulled), pulled.Version, harmless(unverified)), nil
	case len(pulled.Conflicts) == 0:
		return describePull(pulled), nil
	}
	report = describePullConflicts(pulled)
	dir := cmp.Or(opt.saveConflicts, opt.resolved)
	if dir == "" {
		return report + "Nothing has changed. " + pullAdvice(pulled) + "\n", errRefused
	}
	advice, err := saveConflicts(dir, pulled, &opt.request)
	if err != nil {
		return report, err
	}
	return report + advice, errRefused
}

// repeat pulls until it is interrupted, and prints an outcome only when it is news.
func (opt *pullOptions) repeat(cmd *cobra.Command) error {
	if opt.every < time.Second {
		return fmt.Errorf("--every %s is too short: use at least 1s", opt.every)
	}
	for last := ""; ; {
		report, err := opt.once(cmd)
		if errors.Is(cmd.Context().Err(), context.Canceled) {
			return nil
		}
		// These never mend by themselves.
		if code := status.Code(err); code == codes.InvalidArgument || code == codes.Unauthenticated || code == codes.PermissionDenied {
			return err
		}
		out := cmd.OutOrStdout()
		if report == "" {
			report, out = "The pull failed, and will be tried again: "+explain(err)+"\n", cmd.ErrOrStderr()
		}
		if report != last {
			fmt.Fprint(out, time.Now().Format(time.DateTime), " ", report)
		}
		last = report
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(opt.every):
		}
	}
}

func describePull(pulled *agentmeshv1.PullResponse) string {
	switch {
	case pulled.Commit == "":
		return "The upstream has no commits yet.\n"
	case pulled.Commits == 0:
		return fmt.Sprintf("Up to date with the upstream's %s (%.12s).\n", pulled.Branch, pulled.Commit)
	}
	report := fmt.Sprintf("Merged %s of the upstream's %s (%.12s) as %s: %s changed.\n",
		countOf(pulled.Commits, "commit"), pulled.Branch, pulled.Commit, pulled.Version, countOf(pulled.Files, "file"))
	if pulled.ReturnedVersion != "" {
		report += fmt.Sprintf("The upstream has taken the mesh's work up to %s.\n", pulled.ReturnedVersion)
	}
	return report
}

// pullAdvice offers --keep only where a file has two sides to choose from.
func pullAdvice(pulled *agentmeshv1.PullResponse) string {
	for _, file := range pulled.Conflicts {
		if bytes.Contains(file.Text, []byte("<<<<<<< mesh")) || file.Text == nil && len(file.Conflicts) > 0 && file.Conflicts[0].Symbol != "" {
			return "Pull again with --keep mesh or --keep upstream, or with --save-conflicts DIR to settle them yourself."
		}
	}
	return "These conflicts are between files, so --keep cannot settle them. Mend them in the mesh or upstream and pull again, or edit the files with --save-conflicts DIR."
}

func describePullConflicts(pulled *agentmeshv1.PullResponse) string {
	var report strings.Builder
	fmt.Fprintf(&report, "The mesh (you) conflicts with the upstream's %s at %.12s (they):\n", pulled.Branch, pulled.Commit)
	for _, file := range pulled.Conflicts {
		for _, c := range file.Conflicts {
			fmt.Fprintf(&report, "  %q", file.Path)
			if c.Symbol != "" {
				fmt.Fprintf(&report, ", %q", c.Symbol)
			}
			fmt.Fprintf(&report, ": %s", c.Reason)
			if c.Agent != "" {
				fmt.Fprintf(&report, " (in the mesh: %s by %q)", c.Version, c.Agent)
			}
			report.WriteString("\n")
		}
	}
	return report.String()
}
