package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agentmesh/agentmesh/node"
)

// nodeSettings is how a node is to run, from the flags, the config file and the environment.
type nodeSettings struct {
	node.Config
	file      string
	logFormat logFormat
	logLevel  logLevel
	verbose   bool
}

func (s *nodeSettings) addFlags(cmd *cobra.Command) {
	cfg, flags := &s.Config, cmd.Flags()
	flags.StringVar(&s.file, "config", "", "a YAML `FILE` whose keys are these flags' names (default: "+node.ConfigFile+" in the data folder)")
	flags.StringVar(&cfg.Import.Name, "name", "", "the codebase's name, as repo or owner/repo (default: REPO's last name)")
	flags.StringVar(&cfg.GRPC, "grpc", node.DefaultGRPC, "`HOST:PORT` for agents and commands; port 0 picks a free one")
	flags.StringVar(&cfg.HTTP, "http", node.DefaultHTTP, "`HOST:PORT` for the dashboard, git, MCP, metrics and health checks")
	flags.StringVar(&cfg.P2P, "p2p", node.DefaultP2P, "`HOST:PORT` for other nodes")
	flags.StringVar(&cfg.Advertise, "advertise", "", "the `HOST:PORT` that other nodes dial (default: --p2p)")
	flags.StringArrayVar(&cfg.Members, "member", nil, "a member's new `HOST:PORT`, for when all members have moved at once")
	flags.StringVar(&cfg.Join, "join", "", "an `INVITE` from a member, to join its cluster")
	flags.StringVar((*string)(&cfg.Role), "role", string(node.Voter), "voter, or replica for a node that never votes, such as a laptop")
	flags.StringVar((*string)(&cfg.Sandbox), "sandbox", string(node.SandboxAuto), "auto, or none to run gates with this node's own rights")
	flags.IntVar(&cfg.GateRuns, "gate-runs", 0, "how many changes have their gates run at once (default: half the CPUs, if memory allows, and at least 2)")
	flags.Uint32Var(&cfg.GateMemoryMiB, "gate-memory-mib", 0, "the memory that one command of a gate may use (default: half the machine's or container's, and at least 2048)")
	flags.DurationVar(&cfg.SessionTimeout, "session-timeout", 0, "how long an unused session stays active (default 30m)")
	flags.DurationVar(&cfg.LeaderTimeout, "leader-timeout", 0, "how long a leader may be silent; use 2s on all members over slow links (default 500ms)")
	flags.DurationVar(&cfg.Retention, "retention", 0, "how long work that nobody comes back to is kept (default 2160h, which is 90 days)")
	flags.IntVar(&cfg.MaxSessions, "max-sessions", node.DefaultMaxSessions, "how many sessions this node holds at most, idle ones too")
	flags.Uint32Var(&cfg.MaxUnlandedMiB, "max-unlanded-mib", node.DefaultMaxUnlandedMiB, "how much content one token may have on this node that has not landed")
	flags.IntVar(&cfg.CallRate, "call-rate", node.DefaultCallRate, "how many calls a second one token may make, with its sessions")
	flags.Uint32Var(&cfg.MinFreeMiB, "min-free-mib", node.DefaultMinFreeMiB, "refuse writes when the disk has less free space than this")
	flags.StringVar(&cfg.NotifyCommand, "notify-command", "", "a `COMMAND` for sh to run when something needs a person, with the event as JSON on its stdin")
	flags.DurationVar(&cfg.NotifyAfter, "notify-after", 0, "how long a session may be stuck, or a voter or the leader missing, before that command runs (default 5m)")
	addNetworkFlags(cmd, &cfg.Network)
	flags.StringVar(&cfg.Security.CertFile, "tls-cert", "", "a PEM certificate `FILE`; gRPC and HTTP then use TLS 1.3")
	flags.StringVar(&cfg.Security.KeyFile, "tls-key", "", "the certificate's PEM key `FILE`")
	flags.BoolVar(&cfg.Security.AllowPlaintext, "allow-plaintext", false, "let --grpc and --http go beyond loopback without TLS")
	s.logFormat = textLog
	flags.Var(&s.logFormat, "log-format", "text, or json for one object a line")
	flags.Var(&s.logLevel, "log-level", "debug, info, warn or error")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "the same as --log-level debug")
	completeFlag(cmd, "role", string(node.Voter), string(node.Replica))
	completeFlag(cmd, "sandbox", string(node.SandboxAuto), string(node.SandboxNone))
	completeFlag(cmd, "log-format", string(textLog), string(jsonLog))
	completeFlag(cmd, "log-level", "debug", "info", "warn", "error")
}

// resolve completes the settings once the flags are parsed. It returns the config file that it read, if any.
func (s *nodeSettings) resolve(cmd *cobra.Command) (file string, err error) {
	levelGiven := cmd.Flags().Changed("log-level")
	s.DataDir = dataDir(cmd)
	s.Security.SharedSecret, s.Security.JWTKey = os.Getenv("AGENTMESH_SHARED_SECRET"), os.Getenv("AGENTMESH_JWT_KEY")
	if file, err = s.findFile(); err != nil {
		return "", err
	}
	if file != "" {
		keys := pflag.NewFlagSet("", pflag.ContinueOnError)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !slices.Contains([]string{"help", "config", "addr", "json"}, flag.Name) {
				keys.AddFlag(flag)
			}
		})
		if err := node.ReadConfigFile(file, keys); err != nil {
			return file, err
		}
	}
	// Other commands would go on looking in the first folder.
	if s.file == "" && dataDir(cmd) != s.DataDir {
		return file, fmt.Errorf("%s is in a data folder, so it cannot name one: remove its key data, or give the file with --config", file)
	}
	s.DataDir = dataDir(cmd)
	if s.verbose && !levelGiven {
		s.logLevel = logLevel(slog.LevelDebug)
	}
	if cmd.Flags().Changed("join") && s.Join == "" {
		return file, errors.New("--join is empty: give it what `agentmesh invite` prints on a member")
	}
	return file, nil
}

func (s *nodeSettings) findFile() (string, error) {
	if s.file != "" {
		return s.file, nil
	}
	var found []string
	for _, name := range []string{node.ConfigFile, strings.TrimSuffix(node.ConfigFile, ".yaml") + ".yml"} {
		// A data folder that cannot be entered gets a better message from the node.
		if info, err := os.Lstat(filepath.Join(s.DataDir, name)); err == nil && info.Mode()&fs.ModeDir == 0 {
			found = append(found, filepath.Join(s.DataDir, name))
		}
	}
	if len(found) > 1 {
		return "", fmt.Errorf("both %s and %s exist: keep one of the two", found[0], found[1])
	}
	return strings.Join(found, ""), nil
}
