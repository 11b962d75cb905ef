package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"
)

func newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Example: "  agentmesh backup /backups/monday.backup",
		Short:   "Write the cluster's whole state to a file, while it runs",
		Long: "Write the cluster's whole state to a file, while it runs. The file is read back and checked before it\n" +
			"takes the name FILE. It replaces an earlier backup there, and no other file.",
		Args: needs("the file to write", 1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			file := args[0]
			if err := checkReplaceable(file); err != nil {
				return err
			}
			confirmed, err := writeBackup(cmd.Context(), c, file)
			if err != nil {
				return err
			}
			if !confirmed {
				fmt.Fprintln(cmd.ErrOrStderr(), "Warning: the cluster has no leader, so this is the node's own state, and may lack the latest merges.")
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote and checked %s\n", file)
			return err
		}),
	}
}

func checkReplaceable(file string) error {
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular() && (info.Size() == 0 || node.CheckBackup(file) == nil):
		return nil
	}
	return fmt.Errorf("%s exists and is not a sound backup, so it is left alone: name another file, or delete it", file)
}

// writeBackup leaves an earlier backup in place until the new one is known to be sound.
func writeBackup(ctx context.Context, c *client.Client, file string) (confirmed bool, err error) {
	var unsound error
	err = atomicfile.Fill(file, func(pending *os.File) error {
		confirmed, unsound = c.Backup(ctx, pending)
		if unsound == nil {
			unsound = node.CheckBackup(pending.Name())
		}
		return unsound
	})
	if err != nil && unsound == nil {
		return false, fmt.Errorf("cannot write the backup: %w", err)
	}
	return confirmed, err
}

func newRestoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill an empty data folder from a backup",
		Long:    "Fill an empty data folder from a backup. `agentmesh up` then starts it as a new cluster of one,\nwhich the old members, guests and invites cannot enter.",
		Example: "  agentmesh restore monday.backup --data ~/restored\n  agentmesh up --data ~/restored",
		Args:    needs("a backup", 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := node.Restore(dataDir(cmd), args[0]); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Restored. Start it with `agentmesh up --data %s`, then invite the other nodes anew.\n", dataDir(cmd))
			return err
		},
	}
}

func newRecoverCommand() *cobra.Command {
	const (
		riskName = "lose-writes"
		risk     = "Merges that the other members acknowledged without this one are lost, and those members are locked out.\n" +
			"If a majority of the voters can be started again, do that instead. Otherwise stop every member, and run this\n" +
			"on the one whose `agentmesh status` showed the highest applied index."
	)
	var accepted string
	cmd := &cobra.Command{
		Use:     "recover",
		Example: "  agentmesh recover --accept-risk lose-writes",
		Short:   "Make a stopped member a cluster of one, after the quorum is lost for good",
		Long:    "Make a stopped member a cluster of one, with all that its state and its log hold.\n" + risk,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if accepted != riskName {
				return errors.New("recover can lose work, and has changed nothing.\n" + risk + "\nTo go ahead, add --accept-risk " + riskName)
			}
			if err := node.Recover(dataDir(cmd)); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Recovered. Start the node with `agentmesh up --data %s`, then invite the other nodes anew, each with an empty data folder.\n", dataDir(cmd))
			return err
		},
	}
	cmd.Flags().StringVar(&accepted, "accept-risk", "", "must be "+riskName)
	return cmd
}
