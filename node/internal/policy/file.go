// Package policy reads a codebase's policy file, and decides what an agent may do under it. It does no I/O.
package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/node/internal/policy/strictyaml"
)

// Path is where a codebase keeps its policy. The same name with ".yml" works too.
const Path = ".agentmesh/policy.yaml"

// IsFile reports whether a path is the policy's, under either name.
func IsFile(path string) bool { return path == Path || path == Folder+"/policy.yml" }

// DefaultGateTimeout applies to a gate that sets none.
const DefaultGateTimeout = 10 * time.Minute

// Mode says how often an agent reports to a person.
type Mode string

// The agent modes.
const (
	Autonomous  Mode = "autonomous"
	Guided      Mode = "guided"
	Interactive Mode = "interactive"
)

// Profile says how much evidence a change needs before it lands.
type Profile string

// The evidence profiles, from the least evidence to the most.
const (
	Structural Profile = "structural"
	Standard   Profile = "standard"
	Strict     Profile = "strict"
)

// SameSymbol says what becomes of two edits to one symbol that do not contradict each other.
type SameSymbol string

// The values of same_symbol.
const (
	// SameSymbolTested merges them if a required test gate then passes on the merged tree.
	SameSymbolTested   SameSymbol = "tested"
	SameSymbolConflict SameSymbol = "conflict"
	SameSymbolMerge    SameSymbol = "merge"
)

// The values of agent_push.
const (
	PushNewBranches = "new_branches"
	PushByGrant     = "grant"
)

// Policy is the content of a policy file, with the defaults filled in.
type Policy struct {
	AgentMode       Mode
	EvidenceProfile Profile
	// AgentModeSet and EvidenceProfileSet tell a value in the file from a default.
	AgentModeSet, EvidenceProfileSet bool
	SameSymbol                       SameSymbol
	// The paths are doublestar patterns from the root, without those that are always protected.
	ProtectedPaths, ApprovalPaths []string
	// CredentialPaths may hold what looks like a credential, such as test keys.
	CredentialPaths []string
	// PushNeedsGrant takes away an agent's standing right to push new branches.
	PushNeedsGrant bool
	// AgentSettingsOpen takes away the protection of coding agents' settings.
	AgentSettingsOpen bool
	// WorkFrom lists the AGH handles whose directs become work items.
	WorkFrom []string
	// Setup is a script that takes the place of the detected install. It has the network.
	Setup string
	// Verify is nil when the file leaves it out, and empty when it asks for no gates.
	Verify []Gate
}

// Gate is a command that a change must pass.
type Gate struct {
	Name, Run string
	Required  bool
	Timeout   time.Duration
}

// Default returns the policy of a codebase that has no policy file.
func Default() Policy {
	return Policy{AgentMode: Guided, EvidenceProfile: Standard, SameSymbol: SameSymbolTested}
}

// Load reads the policy through read, which reports a missing file as fs.ErrNotExist.
// A fault in the file is a *strictyaml.Error, and never yields the defaults.
func Load(read func(path string) ([]byte, error)) (Policy, error) {
	root, _, err := strictyaml.Load(read, Path)
	if err != nil {
		return Policy{}, err
	}
	p := Default()
	agentPush, settings := PushNewBranches, "protected"
	err = root.Read(strictyaml.Keys{
		"agent_mode": func(v strictyaml.Value) error {
			p.AgentModeSet = true
			return strictyaml.OneOf(&p.AgentMode, Autonomous, Guided, Interactive)(v)
		},
		"evidence_profile": func(v strictyaml.Value) error {
			p.EvidenceProfileSet = true
			return strictyaml.OneOf(&p.EvidenceProfile, Structural, Standard, Strict)(v)
		},
		"same_symbol":      strictyaml.OneOf(&p.SameSymbol, SameSymbolTested, SameSymbolConflict, SameSymbolMerge),
		"protected_paths":  readPatterns(&p.ProtectedPaths),
		"approval_paths":   readPatterns(&p.ApprovalPaths),
		"credential_paths": readPatterns(&p.CredentialPaths),
		"agent_push":       strictyaml.OneOf(&agentPush, PushNewBranches, PushByGrant),
		"agent_settings":   strictyaml.OneOf(&settings, "protected", "open"),
		"work_from":        strictyaml.Each(p.readHandle),
		"setup":            strictyaml.String(&p.Setup),
		"verify": func(v strictyaml.Value) error {
			p.Verify = []Gate{}
			return strictyaml.Each(p.readGate)(v)
		},
	})
	if err != nil {
		return Policy{}, err
	}
	p.PushNeedsGrant, p.AgentSettingsOpen = agentPush == PushByGrant, settings == "open"
	return p, nil
}

func readPatterns(into *[]string) strictyaml.Reader {
	return strictyaml.Each(func(v strictyaml.Value) error {
		text, err := v.Text()
		if err != nil {
			return err
		}
		pattern, err := CleanPattern(text)
		if err != nil {
			return v.Errorf("%v", err)
		}
		*into = append(*into, pattern)
		return nil
	})
}

// readHandle refuses a plain name, which any peer could take.
func (p *Policy) readHandle(v strictyaml.Value) error {
	handle, err := v.Text()
	if err != nil {
		return err
	}
	if handle = strings.ToLower(strings.TrimSpace(handle)); !envelope.IsHandle(handle) {
		return v.Errorf("%q is not the handle of a peer that signs; give NAME@FINGERPRINT, as `agentmesh peers` shows it", handle)
	}
	p.WorkFrom = append(p.WorkFrom, handle)
	return nil
}

// readGate takes a gate's keys, or a bare command.
func (p *Policy) readGate(v strictyaml.Value) error {
	gate := Gate{Required: true, Timeout: DefaultGateTimeout}
	var err error
	if v.IsText() {
		gate.Run, err = v.Text()
	} else {
		err = v.Read(strictyaml.Keys{
			"name":     strictyaml.String(&gate.Name),
			"run":      strictyaml.String(&gate.Run),
			"required": strictyaml.Bool(&gate.Required),
			"timeout":  strictyaml.Duration(&gate.Timeout),
		})
	}
	if err != nil {
		return err
	}
	if gate.Name == "" {
		gate.Name = fmt.Sprintf("gate-%d", len(p.Verify)+1)
	}
	if gate.Run == "" {
		return v.Errorf("the gate %q has no command; give it a \"run\" key", gate.Name)
	}
	if slices.ContainsFunc(p.Verify, func(other Gate) bool { return other.Name == gate.Name }) {
		return v.Errorf("two gates are named %q; rename one", gate.Name)
	}
	p.Verify = append(p.Verify, gate)
	return nil
}
