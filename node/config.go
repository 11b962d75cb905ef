package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// The addresses that a node listens on unless told otherwise.
const (
	DefaultGRPC = "localhost:50051"
	DefaultHTTP = "127.0.0.1:50052"
	DefaultP2P  = "127.0.0.1:50053"
)

// DefaultMinFreeMiB leaves room for what the stores write before a refusal takes hold.
const DefaultMinFreeMiB = 256

// DefaultCallRate is far above what agents make, and stops a loop that has run away.
const DefaultCallRate = 20_000

// DefaultRetention is long, because an idle session may hold somebody's only copy.
const DefaultRetention = 90 * 24 * time.Hour

// DefaultMaxSessions is how many sessions a node holds at most, unless told otherwise.
const DefaultMaxSessions = 100_000

// DefaultMaxUnlandedMiB is four sessions of the largest size.
const DefaultMaxUnlandedMiB = 8192

// DefaultNotifyAfter gives an agent time to mend its own failure, and a node time to restart.
const DefaultNotifyAfter = 5 * time.Minute

const (
	maxCallRate      = 100_000_000
	maxGateRuns      = 1024
	minGateMemoryMiB = 64
	// gateHeadroomMiB stops gates before they bring the disk down to the floor, where the node refuses writes.
	gateHeadroomMiB = 256
)

// Role is what a joining node asks to be.
type Role string

// The roles.
const (
	// Voter is promoted to vote once it has caught up, if the cluster needs it.
	Voter Role = "voter"
	// Replica never votes, so stopping it costs no quorum.
	Replica Role = "replica"
)

// Sandbox says where gates run.
type Sandbox string

// The sandbox settings.
const (
	// SandboxAuto runs gates in bubblewrap, and never without it.
	SandboxAuto = Sandbox(verify.SandboxAuto)
	// SandboxNone runs agents' code with the node's own rights.
	SandboxNone = Sandbox(verify.SandboxNone)
)

// Config describes a node. Only DataDir is required.
type Config struct {
	DataDir string
	// GRPC, HTTP and P2P are HOST:PORT to listen on. Port 0 picks a free one, and
	// the host "localhost" gives gRPC both loopbacks.
	GRPC, HTTP, P2P string
	// Advertise is the HOST:PORT that other nodes dial, if that is not P2P.
	Advertise string
	// Members are HOST:PORT at which to look for members, if all have moved at once.
	Members []string
	// Join is an invite. It makes a new data folder join a cluster instead of
	// starting one, and is ignored once spent.
	Join    string
	Role    Role
	Sandbox Sandbox
	// GateRuns is how many changes have their gates run at once, and GateMemoryMiB
	// what one command of a gate may use. The defaults fit the machine.
	GateRuns      int
	GateMemoryMiB uint32
	// SessionTimeout is how long an unused session stays active.
	SessionTimeout time.Duration
	// Retention is how long work that nobody comes back to is kept. Give every member the same.
	Retention time.Duration
	// MaxSessions is how many sessions the node holds at most, idle ones too.
	MaxSessions int
	// MaxUnlandedMiB is how much content one token may have on the node that has not landed.
	MaxUnlandedMiB uint32
	// CallRate is how many calls a second one token may make, with its sessions.
	CallRate int
	// LeaderTimeout is how long a leader may be silent before it is replaced. Give
	// every member the same.
	LeaderTimeout time.Duration
	// MinFreeMiB is the free disk space below which writes are refused.
	MinFreeMiB uint32
	// NotifyCommand, if set, is run by sh when something needs a person, with JSON on its stdin.
	NotifyCommand string
	// NotifyAfter is how long a session may be stuck, or a voter or the leader missing, before that counts.
	NotifyAfter time.Duration
	// Security defaults to plain connections on loopback, with the cluster's tokens only.
	Security Security
	// Import, if it has a source, is imported unless that codebase exists.
	Import Import
	// Network holds the settings of AGH Network.
	Network Network
	// Logger defaults to silence.
	Logger *slog.Logger
}

// Import is a codebase to add at the start.
type Import struct {
	// Source is a git repository, by path or URL, or a plain folder.
	Source string
	// Name defaults to the source's last name.
	Name string
	// Progress may be nil.
	Progress func(ImportProgress)
}

// ImportProgress says how far an import has come.
type ImportProgress struct {
	// Stage is "fetch", "scan" or "store".
	Stage             string
	Files, TotalFiles int
	Bytes, TotalBytes int64
	// Warning, if set, is something that the user should know.
	Warning string
}

// complete fills in the defaults, and refuses what could never work before
// anything is touched.
func (c *Config) complete() error {
	c.GRPC, c.HTTP, c.P2P = cmp.Or(c.GRPC, DefaultGRPC), cmp.Or(c.HTTP, DefaultHTTP), cmp.Or(c.P2P, DefaultP2P)
	c.Role, c.Sandbox = cmp.Or(c.Role, Voter), cmp.Or(c.Sandbox, SandboxAuto)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, session.DefaultIdleTimeout)
	c.LeaderTimeout, c.MinFreeMiB = cmp.Or(c.LeaderTimeout, consensus.DefaultTimeout), cmp.Or(c.MinFreeMiB, DefaultMinFreeMiB)
	c.Retention, c.CallRate = cmp.Or(c.Retention, DefaultRetention), cmp.Or(c.CallRate, DefaultCallRate)
	c.MaxSessions, c.MaxUnlandedMiB = cmp.Or(c.MaxSessions, DefaultMaxSessions), cmp.Or(c.MaxUnlandedMiB, DefaultMaxUnlandedMiB)
	c.NotifyCommand, c.NotifyAfter = strings.TrimSpace(c.NotifyCommand), cmp.Or(c.NotifyAfter, DefaultNotifyAfter)
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if err := c.Security.check(c.GRPC, c.HTTP); err != nil {
		return err
	}
	switch {
	case c.DataDir == "":
		return errors.New("the node has no data folder: give one with --data")
	case c.Role != Voter && c.Role != Replica:
		return fmt.Errorf("--role %q is not a role: use voter or replica", c.Role)
	case c.Sandbox != SandboxAuto && c.Sandbox != SandboxNone:
		return fmt.Errorf("--sandbox %q is not a setting: use auto or none", c.Sandbox)
	case c.GateRuns < 0 || c.GateRuns > maxGateRuns:
		return fmt.Errorf("--gate-runs %d is out of range: give 1 to %d", c.GateRuns, maxGateRuns)
	case c.GateMemoryMiB > 0 && c.GateMemoryMiB < minGateMemoryMiB:
		return fmt.Errorf("--gate-memory-mib %d is too little: it counts MiB, so give at least %d", c.GateMemoryMiB, minGateMemoryMiB)
	case c.SessionTimeout < time.Second:
		return fmt.Errorf("--session-timeout %s is too short: use at least 1s", c.SessionTimeout)
	case c.Retention < time.Second:
		return fmt.Errorf("--retention %s is too short: use at least 1s", c.Retention)
	case c.NotifyAfter < time.Second:
		return fmt.Errorf("--notify-after %s is too short: use at least 1s", c.NotifyAfter)
	case c.MaxSessions < 1:
		return fmt.Errorf("--max-sessions %d is out of range: give at least 1", c.MaxSessions)
	case c.CallRate < 1 || c.CallRate > maxCallRate:
		return fmt.Errorf("--call-rate %d is out of range: give 1 to %d calls a second", c.CallRate, maxCallRate)
	case c.LeaderTimeout < 100*time.Millisecond || c.LeaderTimeout > 3*time.Second:
		return fmt.Errorf("--leader-timeout %s is out of range: use 100ms to 3s", c.LeaderTimeout)
	case c.Import.Name != "" && c.Import.Source == "":
		return errors.New("--name names the codebase to import, and there is none: give a repository or folder too")
	case c.Network.check() != nil:
		return c.Network.check()
	case c.Join != "":
		return admin.CheckInvite(c.Join)
	}
	return nil
}

func (c *Config) gates(dir string, hide ...string) verify.Config {
	return verify.Config{
		Dir: dir, Hide: hide, Sandbox: verify.Sandbox(c.Sandbox), Logger: c.Logger,
		Slots: c.GateRuns, Memory: int64(c.GateMemoryMiB) << 20, MinFreeDisk: (int64(c.MinFreeMiB) + gateHeadroomMiB) << 20,
	}
}

// notice is how long before work is discarded the log warns of it.
func (c *Config) notice() time.Duration { return min(c.Retention, 24*time.Hour) }
