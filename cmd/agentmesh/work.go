package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newWorkCommand() *cobra.Command {
	var opt client.Options
	var setup bool
	cmd := &cobra.Command{
		Use:     "work DIR",
		Short:   "Check the codebase out into a new folder, for any tool to edit",
		Long:    "Open a session and make a git checkout of its files in a new folder. Inside it, use git as usual, and diff, sync and land.",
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
			defer folder.Close()
			defer startFollower(cmd, folder)
			printReport(cmd, report)
			fmt.Fprintf(cmd.OutOrStdout(), "%s holds %s of %s at %s. Edit there, then run `agentmesh land`.\n",
				args[0], countOf(uint64(report.Updated), "file"), opt.Codebase, report.Version)
			if err := includeFiles(cmd, folder, c); err != nil || !setup {
				return err
			}
			return setUpFolder(cmd, folder, c)
		}),
	}
	cmd.Flags().StringVar(&opt.Intent, "intent", "", "what the work is for; other agents see it, and it is the default commit message")
	cmd.Flags().StringVar(&opt.Agent, "agent", "", "the name that commits and conflicts show (default: the folder's)")
	cmd.Flags().StringVar(&opt.Base, "at", "", "a version or commit to start from (default: the head)")
	cmd.Flags().BoolVar(&setup, "setup", false, "also install its dependencies, which runs the project's code as you")
	addCodebaseFlag(cmd, &opt.Codebase)
	_ = cmd.MarkFlagRequired("intent") // fails only for an unknown flag
	return cmd
}

func includeFiles(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
	included, err := folder.Include(cmd.Context(), c, ".")
	if included.Files > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "Copied %s from %s, as its .worktreeinclude asks\n", countOf(uint64(included.Files), "ignored file"), included.From)
	}
	return err
}

func setUpFolder(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error {
	progress := cmd.ErrOrStderr()
	ran, err := folder.Setup(cmd.Context(), c, func(line string) { fmt.Fprintf(progress, "$ %.1000s\n", harmless(line)) }, progress)
	if err == nil && ran == 0 {
		fmt.Fprintln(progress, "There is nothing to install.")
	}
	return err
}

// inFolder makes a RunE for the work folder around the current one. It calls the
// node that the folder was made with, unless the flags name another.
func inFolder(run func(cmd *cobra.Command, folder *workdir.Folder, c *client.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		return withFolderClient(cmd, func(c *client.Client) error {
			return useFolder(cmd, func(folder *workdir.Folder) error { return run(cmd, folder, c) })
		})
	}
}

// withFolderClient also runs with the node down, since a folder can tell much by itself.
func withFolderClient(cmd *cobra.Command, run func(*client.Client) error) error {
	place, err := adoptPlace(cmd)
	if err != nil {
		return err
	}
	c := client.Follow(func() (client.Config, error) { return clientConfig(cmd, cmp.Or(place.Token, client.AgentToken)) })
	defer c.Close()
	return run(c)
}

func useFolder(cmd *cobra.Command, use func(*workdir.Folder) error) error {
	folder, err := workdir.Find(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	defer startFollower(cmd, folder)
	if err = use(folder); err != nil && cmd.Context().Err() != nil {
		return fmt.Errorf("interrupted, and your edits are kept: run `%s` again to finish", cmd.CommandPath())
	}
	return asAnswer(err)
}

// adoptPlace has a command call the node of the work folder around the current one, unless the flags name a node.
// If they do, or outside a work folder, the place has no codebase and no token.
func adoptPlace(cmd *cobra.Command) (workdir.Place, error) {
	place, err := workdir.Locate(".")
	if errors.Is(err, workdir.ErrNoFolder) {
		return workdir.Place{}, nil
	}
	flags := cmd.Flags()
	if err != nil || flags.Changed("data") || flags.Changed("addr") {
		return workdir.Place{Dir: place.Dir}, err
	}
	return place, errors.Join(flags.Set("data", place.Node.DataDir), flags.Set("addr", place.Node.Addr))
}

// asAnswer marks the errors that mean no: conflicts, failed gates and the policy's stops.
func asAnswer(err error) error {
	_, unsettled := errors.AsType[*workdir.Unsettled](err)
	_, notLanded := errors.AsType[*client.NotLanded](err)
	_, refused := errors.AsType[*workdir.Refused](err)
	_, leaks := errors.AsType[*workdir.Leak](err)
	if code := status.Code(err); unsettled || refused || leaks || notLanded || code == codes.FailedPrecondition || code == codes.PermissionDenied {
		return refusal{errors.New(harmless(explain(err)))}
	}
	return err
}

// sessionOrFolder is the session that the flags name or, failing that, the one of
// the work folder around the current one, if that was made with this node.
func sessionOrFolder(cmd *cobra.Command, c *client.Client) string {
	if id := sessionFlag(cmd); id != "" {
		return id
	}
	folder, err := workdir.Glance(".")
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
