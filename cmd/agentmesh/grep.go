package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newGrepCommand() *cobra.Command {
	req := &agentmeshv1.SearchTextRequest{}
	cmd := &cobra.Command{
		Use:   "grep PATTERN [PATH...]",
		Short: "Find the lines that hold a text or match a regular expression",
		Long: "Find the lines that hold a text or match a regular expression.\n" +
			"A PATH is a file, a folder or a glob, from the codebase's root; one that starts with ! is left out.\n" +
			"The exit code is 1 if nothing matches.",
		Example: `  agentmesh grep -i 'too many requests'
  agentmesh grep -E 'func New\w+Client' net/ '!*_test.go'`,
		Args: needs("the text to look for", 0),
	}
	cmd.Flags().BoolVarP(&req.Regex, "regex", "E", false, "take the pattern as an RE2 regular expression")
	cmd.Flags().BoolVarP(&req.IgnoreCase, "ignore-case", "i", false, "ignore case")
	cmd.Flags().Uint32VarP(&req.ContextLines, "context", "C", 0, "lines to show on each side of a match")
	cmd.Flags().Uint32Var(&req.Limit, "limit", 100, "the most matches to show, up to 10000")

	ask := func(cmd *cobra.Command, args []string, code client.Code) (*agentmeshv1.SearchTextResponse, error) {
		req.Pattern, req.Paths = args[0], args[1:]
		return code.SearchText(cmd.Context(), req)
	}
	return codeCommand(cmd, ask, func(out, notes io.Writer, reply *agentmeshv1.SearchTextResponse) error {
		if len(reply.Matches) == 0 {
			return errRefused
		}
		showMatches(out, reply.Matches, req.ContextLines > 0)
		if reply.Truncated {
			fmt.Fprintf(notes, "There are more than these %d matches: narrow the search, or raise --limit.\n", len(reply.Matches))
		}
		return nil
	})
}

// showMatches prints as grep -n does: each line once, and "--" where lines are skipped.
func showMatches(out io.Writer, matches []*agentmeshv1.TextMatch, withContext bool) {
	var lastPath string
	var lastLine uint32
	show := func(path string, line uint32, mark, text string) {
		if path == lastPath && line <= lastLine {
			return
		}
		if withContext && lastPath != "" && (path != lastPath || line != lastLine+1) {
			fmt.Fprintln(out, "--")
		}
		fmt.Fprintf(out, "%s%s%d%s%s\n", path, mark, line, mark, text)
		lastPath, lastLine = path, line
	}
	for i, match := range matches {
		for j, text := range match.Before {
			show(match.Path, match.Line-uint32(len(match.Before)-j), "-", text)
		}
		show(match.Path, match.Line, ":", match.Text)
		after := match.After
		if i+1 < len(matches) && matches[i+1].Path == match.Path {
			after = after[:min(len(after), int(matches[i+1].Line-match.Line-1))]
		}
		for j, text := range after {
			show(match.Path, match.Line+uint32(j+1), "-", text)
		}
	}
}
