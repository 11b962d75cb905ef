package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/libp2p/go-libp2p/gologshim"
	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node"
)

func newUpCommand() *cobra.Command {
	var cfg node.Config
	var verbose bool
	cmd := &cobra.Command{
		Use:   "up [REPO]",
		Short: "Run a node in the foreground",
		Long: "Run a node until SIGINT or SIGTERM. A new data folder starts a cluster of one, or joins one with --join.\n" +
			"REPO is a git repository (path or URL) or a plain folder, imported unless that codebase exists.\n" +
			"The same command line works again after a restart.",
		Example: "  agentmesh up .\n  agentmesh up --data ~/n2 --grpc :0 --http :0 --p2p :0 --join \"$(agentmesh invite)\"",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg.DataDir = dataDir(cmd)
			cfg.Security.SharedSecret, cfg.Security.JWTKey = os.Getenv("AGENTMESH_SHARED_SECRET"), os.Getenv("AGENTMESH_JWT_KEY")
			level := slog.LevelInfo
			if verbose {
				level = slog.LevelDebug
			} else {
				// libp2p logs for the whole process, and calls even a clean stop an error.
				gologshim.SetDefaultHandler(slog.DiscardHandler)
			}
			cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			if len(args) == 1 {
				cfg.Import.Source, cfg.Import.Progress = args[0], newImportDisplay(cmd.ErrOrStderr()).show
			}
			if cmd.Flags().Changed("join") && cfg.Join == "" {
				return errors.New("--join is empty: give it what `agentmesh invite` prints on a member")
			}
			return runNode(cmd, cfg)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Import.Name, "name", "", "the codebase's name, as repo or owner/repo (default: REPO's last name)")
	flags.StringVar(&cfg.GRPC, "grpc", node.DefaultGRPC, "`HOST:PORT` for agents and commands; port 0 picks a free one")
	flags.StringVar(&cfg.HTTP, "http", node.DefaultHTTP, "`HOST:PORT` for git, MCP and health checks")
	flags.StringVar(&cfg.P2P, "p2p", node.DefaultP2P, "`HOST:PORT` for other nodes")
	flags.StringVar(&cfg.Advertise, "advertise", "", "the `HOST:PORT` that other nodes dial (default: --p2p)")
	flags.StringArrayVar(&cfg.Peers, "peer", nil, "a member's new `HOST:PORT`, for when all members have moved at once")
	flags.StringVar(&cfg.Join, "join", "", "an `INVITE` from a member, to join its cluster")
	flags.StringVar((*string)(&cfg.Role), "role", string(node.Voter), "voter, or replica for a node that never votes, such as a laptop")
	flags.StringVar((*string)(&cfg.Sandbox), "sandbox", string(node.SandboxAuto), "auto, or none to run gates with this node's own rights")
	flags.DurationVar(&cfg.SessionTimeout, "session-timeout", 0, "how long an unused session stays active (default 30m)")
	flags.DurationVar(&cfg.LeaderTimeout, "leader-timeout", 0, "how long a leader may be silent; use 2s on all members over slow links (default 500ms)")
	flags.Uint32Var(&cfg.MinFreeMiB, "min-free-mib", node.DefaultMinFreeMiB, "refuse writes when the disk has less free space than this")
	addNetworkFlags(cmd, &cfg.Network)
	flags.StringVar(&cfg.Security.CertFile, "tls-cert", "", "a PEM certificate `FILE`; gRPC and HTTP then use TLS 1.3")
	flags.StringVar(&cfg.Security.KeyFile, "tls-key", "", "the certificate's PEM key `FILE`")
	flags.BoolVar(&cfg.Security.AllowPlaintext, "allow-plaintext", false, "let --grpc and --http go beyond loopback without TLS")
	flags.BoolVarP(&verbose, "verbose", "v", false, "log details")
	return cmd
}

func runNode(cmd *cobra.Command, cfg node.Config) error {
	ctx := cmd.Context()
	n, err := node.Start(ctx, cfg)
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped before the node was up: the same command starts it again")
	}
	if err != nil {
		return err
	}
	info := n.Info()
	cfg.Logger.Info("node is up", "id", info.NodeID, "grpc", info.GRPC, "http", info.HTTP, "p2p", info.P2P, "data", cfg.DataDir)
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
