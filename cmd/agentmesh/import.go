package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newImportCommand() *cobra.Command {
	var req agentmeshv1.ImportRequest
	cmd := &cobra.Command{
		Use:   "import REPO",
		Short: "Add a codebase from a git repository or a folder",
		Long: "Add a codebase. REPO is a git URL, or a repository or plain folder on the node's machine.\n" +
			"A repository gives its checked-out or default branch, as committed. A folder gives what .gitignore allows.",
		Example: "  agentmesh import .\n  agentmesh import git@github.com:team/app.git --name team/app --full-history",
		Args:    needs("a repository or a folder", 1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			source, err := absoluteUnlessURL(args[0])
			if err != nil {
				return err
			}
			req.Source = []byte(source)
			progress := newImportDisplay(cmd.ErrOrStderr())
			codebase, err := c.Import(cmd.Context(), &req, func(event *agentmeshv1.ImportResponse) {
				p := event.GetProgress()
				progress.show(node.ImportProgress{
					Stage: p.GetStage(), Files: int(p.GetFiles()), TotalFiles: int(p.GetTotalFiles()),
					Bytes: int64(p.GetBytes()), TotalBytes: int64(p.GetTotalBytes()), Warning: event.GetWarning(),
				})
			})
			progress.clear()
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Imported %s as %s (%.12s): %s, %s\n",
					codebase.Name, codebase.Version, codebase.Commit, countOf(codebase.Files, "file"), countOf(codebase.Symbols, "symbol"))
				announceTry(cmd, c, codebase.Name)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&req.Name, "name", "", "the codebase's name, as repo or owner/repo (default: REPO's last name)")
	cmd.Flags().BoolVar(&req.FullHistory, "full-history", false, "also bring the commits before the tip")
	return cmd
}

// absoluteUnlessURL is needed because the node has a working folder of its own.
func absoluteUnlessURL(source string) (string, error) {
	if _, err := os.Lstat(source); source == "" || err != nil && strings.Contains(source, ":") {
		return source, nil
	}
	return filepath.Abs(source)
}

func newExportCommand() *cobra.Command {
	var req agentmeshv1.ExportRequest
	cmd := &cobra.Command{
		Use:     "export DIR",
		Short:   "Write the head's files into a new folder",
		Example: "  agentmesh export /tmp/app\n  agentmesh export /tmp/before --at v12",
		Args:    needs("the folder to make", 1),
		RunE: withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			done, err := c.Export(cmd.Context(), &req, args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Exported %s %s (%.12s) to %s: %s\n",
					done.Codebase, done.Version, done.Commit, args[0], countOf(uint64(done.Files), "file"))
			}
			return err
		}),
	}
	addCodebaseFlag(cmd, &req.Codebase)
	cmd.Flags().StringVar(&req.Version, "at", "", "a `VERSION` such as v12, or a full commit hash (default: the head)")
	return cmd
}

func addCodebaseFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "codebase", "", "the codebase's `NAME`, where there are several")
	_ = cmd.RegisterFlagCompletionFunc("codebase", completeCodebase) // fails only for an unknown flag
	// In a work folder, the command is about the folder's codebase, unless something names another node.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		place, err := workdir.Locate(".")
		data, _ := filepath.Abs(os.Getenv("AGENTMESH_DATA"))
		if err != nil || os.Getenv("AGENTMESH_DATA") != "" && data != place.Node.DataDir {
			return nil //nolint:nilerr // the command needs no folder
		}
		place, err = adoptPlace(cmd)
		*name = cmp.Or(*name, place.Codebase)
		return err
	}
}

func countOf(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
