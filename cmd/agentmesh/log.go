package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newLogCommand() *cobra.Command {
	var request agentmeshv1.ListVersionsRequest
	var count uint32
	cmd := &cobra.Command{Use: "log", Short: "List what has landed, newest first", Example: "  agentmesh log -n 5\n  agentmesh log --agent claude-1 --since 13:00", Args: cobra.NoArgs}
	addCodebaseFlag(cmd, &request.Codebase)
	addLandingFlags(cmd, &request.Agent, &request.Since)
	cmd.Flags().Uint32VarP(&count, "limit", "n", 50, "how many versions to list; 0 for all")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
		var versions []*agentmeshv1.VersionInfo
		for request.Before != "v1" && (count == 0 || len(versions) < int(count)) {
			request.Limit = max(count, uint32(len(versions))) - uint32(len(versions))
			page, err := c.Activity().ListVersions(cmd.Context(), &request)
			if err != nil {
				return asAnswer(err)
			}
			if len(page.Versions) == 0 {
				break
			}
			versions = append(versions, page.Versions...)
			request.Before = versions[len(versions)-1].Version
		}
		if *asJSON {
			return printJSONList(cmd, versions)
		}
		if len(versions) == 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "No such landing since %s.\n", request.Since)
		}
		w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		for _, v := range versions {
			mark := " (unverified)"
			if v.Verified {
				mark = ""
			}
			if len(v.MergedWithin) > 0 {
				mark += " (merged within " + harmlessLine(strings.Join(v.MergedWithin, ", ")) + ")"
			}
			fmt.Fprintf(w, "%s\t%.10s\t%s\t%s\t%s%s\n", v.Version, v.Commit, v.Time, harmlessLine(v.Agent), harmlessLine(v.Subject), mark)
		}
		return w.Flush()
	})
	return cmd
}

// addLandingFlags adds the flags that pick landings. An empty value is refused, since from an unset variable it would pick everyone's.
func addLandingFlags(cmd *cobra.Command, agent, since *string) {
	cmd.Flags().Func("agent", "only the landings of the agent `NAME`; a worker of run, such as claude-1, stands for all its items", func(name string) error {
		if *agent != "" || name == "" {
			return errors.New("give one agent's name")
		}
		*agent = name
		return nil
	})
	cmd.Flags().Func("since", "only what has landed since a `TIME`: 90m or 2d ago, 13:00 today, a date, or RFC 3339", func(text string) error {
		when, err := parseSince(text, time.Now())
		*since = when.Format(time.RFC3339Nano)
		return err
	})
}

// parseSince reads a time in now's zone, unless it names its own.
func parseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), " ago")
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return now.Add(-ago).Truncate(time.Millisecond), nil
	}
	if digits, isDays := strings.CutSuffix(text, "d"); isDays {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)).Truncate(time.Millisecond), nil
		}
	}
	for _, dated := range []string{strings.Replace(text, " ", "T", 1), now.Format(time.DateOnly) + "T" + text} {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if when, err := time.ParseInLocation(layout, dated, now.Location()); err == nil {
				return when, nil
			}
		}
	}
	return now, errors.New("give a time such as 90m, 2d, 13:00, 2026-03-01 or 2026-03-01T13:00:00Z")
}
