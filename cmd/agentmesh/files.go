package main

import (
	"context"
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
func fileCommand(cmd *cobra.Command, run func(cmd *cobra.Command, args []string, s *client.Session) error) *cobra.Command {
	opt := client.Options{Agent: "reader", Intent: "agentmesh " + cmd.Name()}
	addCodebaseFlag(cmd, &opt.Codebase)
	addSessionFlag(cmd)
	cmd.Flags().StringVar(&opt.Base, "at", "", "a version or commit to read (default: the head)")
	cmd.MarkFlagsMutuallyExclusive("session", "at")
	cmd.MarkFlagsMutuallyExclusive("session", "codebase")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
		if id := sessionFlag(cmd); id != "" && opt.Base == "" && opt.Codebase == "" {
			return run(cmd, args, c.Attach(id))
		}
		return withSession(cmd, c, opt, func(s *client.Session) error { return run(cmd, args, s) })
	})
	return cmd
}

func newCatCommand() *cobra.Command {
	return fileCommand(&cobra.Command{
		Use:     "cat PATH",
		Short:   "Print a file",
		Example: "  agentmesh cat price.go --at v12",
		Args:    needs("a path from the codebase's root", 1),
	}, func(cmd *cobra.Command, args []string, s *client.Session) error {
		if s.Info == nil {
			return printUnread(cmd, s, args[0])
		}
		content, err := s.Read(cmd.Context(), args[0])
		if err == nil {
			_, err = cmd.OutOrStdout().Write(content)
		}
		return err
	})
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

func newLsCommand() *cobra.Command {
	type fileJSON struct {
		Path            string `json:"path"`
		Modified        bool   `json:"modified_in_session"`
		ModifiedByOther string `json:"modified_by_other"`
	}
	cmd := &cobra.Command{
		Use:     "ls [PREFIX]",
		Short:   "List files, and who is changing them",
		Example: "  agentmesh ls src/",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return fileCommand(cmd, func(cmd *cobra.Command, args []string, s *client.Session) error {
		prefix := strings.Join(args, "")
		if prefix == "." {
			prefix = ""
		}
		files, err := s.List(cmd.Context(), prefix)
		if err != nil {
			return err
		}
		rows := []fileJSON{}
		for _, file := range files {
			rows = append(rows, fileJSON{file.Path, file.ModifiedInSession, file.ModifiedByOther})
		}
		if *asJSON {
			return printJSON(cmd, rows)
		}
		for _, row := range rows {
			line := strings.ReplaceAll(harmless(row.Path), "\n", "\uFFFD")
			if row.ModifiedByOther != "" {
				line += "\t" + harmlessLine(row.ModifiedByOther)
			}
			fmt.Fprintln(cmd.OutOrStdout(), line)
		}
		return nil
	})
}
