package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node"
)

func newUpCommand() *cobra.Command {
	var settings nodeSettings
	cmd := &cobra.Command{
		Use:   "up [REPO]",
		Short: "Run a node in the foreground",
		Long: "Run a node until SIGINT or SIGTERM. A new data folder starts a cluster of one, or joins one with --join.\n" +
			"REPO is a git repository (path or URL) or a plain folder, imported unless that codebase exists.\n" +
			"The gates are then tried on each head in the background, and the log says what that found.\n" +
			"The same command line works again after a restart. Each flag can also be set in a config file; flags win.",
		Example: "  agentmesh up .\n  agentmesh up --data ~/n2 --grpc :0 --http :0 --p2p :0 --join \"$(agentmesh invite)\"",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := settings.resolve(cmd)
			if err != nil {
				return err
			}
			cfg := settings.Config
			cfg.Logger = startLog(cmd.ErrOrStderr(), settings.logFormat, settings.logLevel)
			if file != "" {
				cfg.Logger.Info("read the settings", "file", file)
			}
			if len(args) == 1 {
				cfg.Import.Source, cfg.Import.Progress = args[0], newImportDisplay(cmd.ErrOrStderr()).show
			}
			if settings.logFormat == textLog {
				return runNode(cmd, cfg)
			}
			cfg.Import.Progress = logImport(cfg.Logger)
			if err := runNode(cmd, cfg); err != nil {
				cfg.Logger.Error("cannot go on", "error", err)
				return errLogged
			}
			return nil
		},
	}
	settings.addFlags(cmd)
	return cmd
}

func runNode(cmd *cobra.Command, cfg node.Config) error {
	// Most of a node's heap is its indexes, which Go's default would leave room to double.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	ctx := cmd.Context()
	n, err := node.Start(ctx, cfg)
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped before the node was up: the same command starts it again")
	}
	if err != nil {
		return err
	}
	info := n.Info()
	cfg.Logger.Info("node is up", "id", info.NodeID, "version", node.Version(), "grpc", info.GRPC, "http", info.HTTP, "p2p", info.P2P, "data", cfg.DataDir)
	select {
	case <-ctx.Done():
		cfg.Logger.Info("stopping")
		return n.Close()
	case err := <-n.Failed():
		if errors.Is(err, node.ErrRemoved) {
			cfg.Logger.Warn(err.Error())
			return n.Close()
		}
		return errors.Join(fmt.Errorf("the node has stopped: %w", err), n.Close())
	}
}
