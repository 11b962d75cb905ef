package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
)

// withSession opens a session for one command, and closes it even if that is interrupted.
func withSession(cmd *cobra.Command, c *client.Client, opt client.Options, use func(*client.Session) error) error {
	s, err := c.Connect(cmd.Context(), opt)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), 5*time.Second)
		defer cancel()
		_ = s.Close(ctx) // if this fails, the session lapses by itself
	}()
	return use(s)
}

// fileCommand completes a command that reads a version's files, or a session's.
func fileCommand(cmd *cobra.Command, run func(args []string, s *client.Session) error, byAlias func(args []string, s inspected) error) *cobra.Command {
	opt := client.Options{Agent: "reader", Intent: "agentmesh " + cmd.Name()}
	addCodebaseFlag(cmd, &opt.Codebase)
	addSessionFlag(cmd)
	cmd.Flag("session").Usage = aliasUsage + "; or a session's id (default $AGENTMESH_SESSION)"
	cmd.Flags().StringVar(&opt.Base, "at", "", "a version or commit to read (default: the head)")
	cmd.MarkFlagsMutuallyExclusive("session", "at")
	byID := withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
		if id := sessionFlag(cmd); id != "" && (cmd.Flags().Changed("session") || opt.Base == "" && opt.Codebase == "") {
			return run(args, c.Attach(id))
		}
		return withSession(cmd, c, opt, func(s *client.Session) error { return run(args, s) })
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case aliasFlag(cmd) != "":
			return withInspected(cmd, func(s inspected) error { return byAlias(args, s) })
		case cmd.Flags().Changed("session") && cmd.Flags().Changed("codebase"):
			return errors.New("a session's id names its codebase: leave out --codebase")
		}
		return byID(cmd, args)
	}
	return cmd
}

func newCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cat PATH",
		Short:   "Print a file",
		Example: "  agentmesh cat price.go --at v12\n  agentmesh cat price.go --session ALIAS",
		Args:    needs("a path from the codebase's root", 1),
	}
	return fileCommand(cmd, func(args []string, s *client.Session) error {
		if s.Info == nil {
			return printUnread(cmd, s, args[0])
		}
		content, err := s.Read(cmd.Context(), args[0])
		if err == nil {
			_, err = cmd.OutOrStdout().Write(content)
		}
		return err
	}, func(args []string, s inspected) error { return s.cat(cmd, args[0]) })
}

// printUnread prints a file of another's session. Read would tell the node that
// its agent has seen this text, and its next write could then undo others' work.
func printUnread(cmd *cobra.Command, s *client.Session, path string) error {
	for first := uint32(1); ; {
		lines, err := s.Code().Lines(cmd.Context(), path, first, 0)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(lines.Content)
		}
		if err != nil || !lines.Truncated {
			return err
		}
		first = lines.LastLine + 1
	}
}

type listedFile struct {
	Path            string `json:"path"`
	Modified        bool   `json:"modified_in_session"`
	ModifiedByOther string `json:"modified_by_other"`
}

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [PREFIX]",
		Short:   "List files, and who is changing them",
		Example: "  agentmesh ls src/\n  agentmesh ls --session ALIAS --json",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	prefix := func(args []string) string {
		if given := strings.Join(args, ""); given != "." {
			return given
		}
		return ""
	}
	return fileCommand(cmd, func(args []string, s *client.Session) error {
		files, err := s.List(cmd.Context(), prefix(args))
		if err != nil {
			return err
		}
		var rows []listedFile
		for _, file := range files {
			rows = append(rows, listedFile{file.Path, file.ModifiedInSession, file.ModifiedByOther})
		}
		return printFiles(cmd, rows, *asJSON)
	}, func(args []string, s inspected) error {
		rows, err := s.list(cmd, prefix(args))
		if err != nil {
			return err
		}
		return printFiles(cmd, rows, *asJSON)
	})
}

func printFiles(cmd *cobra.Command, rows []listedFile, asJSON bool) error {
	if asJSON {
		return printJSON(cmd, append([]listedFile{}, rows...))
	}
	for _, row := range rows {
		line := strings.ReplaceAll(harmless(row.Path), "\n", "\uFFFD")
		if row.ModifiedByOther != "" {
			line += "\t" + harmlessLine(row.ModifiedByOther)
		}
		fmt.Fprintln(cmd.OutOrStdout(), line)
	}
	return nil
}
