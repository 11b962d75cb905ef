package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const aliasUsage = "a session's `ALIAS` or its agent's name, for an operator to read it on any node"

// inspected is a session that an operator reads by its alias.
type inspected struct {
	agentmeshv1.ActivityServiceClient
	codebase, alias string
}

// aliasFlag returns --session unless that is a session's id.
func aliasFlag(cmd *cobra.Command) string {
	given := cmd.Flag("session").Value.String()
	if uuid.Validate(strings.TrimSpace(given)) == nil {
		return ""
	}
	return given
}

func withInspected(cmd *cobra.Command, run func(inspected) error) error {
	return withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
		return run(inspected{c.Activity(), cmd.Flag("codebase").Value.String(), aliasFlag(cmd)})
	})(cmd, nil)
}

// cat prints nothing until it has one state of the whole file.
func (s inspected) cat(cmd *cobra.Command, path string) error {
	request := &agentmeshv1.ReadSessionFileRequest{Codebase: s.codebase, Alias: s.alias, Path: []byte(path)}
	var content []byte
	for blob := ""; ; request.Offset = uint32(len(content)) {
		part, err := s.ReadSessionFile(cmd.Context(), request)
		if err != nil {
			return err
		}
		if blob != "" && part.Blob != blob {
			return errors.New("the agent changed the file while it was read: run the command again")
		}
		if blob, content = part.Blob, append(content, part.Content...); len(content) >= int(part.Size) {
			_, err = fmt.Fprint(cmd.OutOrStdout(), exactUnlessTerminal(cmd.OutOrStdout(), string(content)))
			return err
		}
	}
}

func (s inspected) list(cmd *cobra.Command, prefix string) (rows []listedFile, err error) {
	request := &agentmeshv1.ListSessionFilesRequest{Codebase: s.codebase, Alias: s.alias, Prefix: []byte(prefix)}
	for {
		page, err := s.ListSessionFiles(cmd.Context(), request)
		for _, file := range page.GetFiles() {
			rows, request.After = append(rows, listedFile{string(file.Path), file.Modified, file.ModifiedByOther}), file.Path
		}
		if !page.GetMore() {
			return rows, err
		}
	}
}

func (s inspected) diff(cmd *cobra.Command) error {
	reply, err := s.GetSessionDiff(cmd.Context(), &agentmeshv1.GetSessionDiffRequest{Codebase: s.codebase, Alias: s.alias})
	if err != nil {
		return err
	}
	if reply.PatchTruncated {
		fmt.Fprintln(cmd.ErrOrStderr(), "The patch is cut: `ls --session ALIAS --json` marks every changed file, and `cat --session` prints one whole.")
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), exactUnlessTerminal(cmd.OutOrStdout(), string(reply.Patch)))
	return err
}
