package state

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// The cluster version says which commands may be in the log, which rules Apply follows, and how the state is laid
// out. It is part of the state, so it changes at the same entry on every member.
const (
	FirstClusterVersion uint32 = 1
	// NewestClusterVersion is the newest that this build knows. It knows all earlier ones too.
	NewestClusterVersion uint32 = 2
)

// standingFailuresVersion is the first at which Apply keeps a pass from replacing a failure that stands.
const standingFailuresVersion = 2

// step is what one cluster version adds to the one before. A released step never changes.
type step struct {
	// kinds are the commands that may be proposed from this version on, by their names in command.proto.
	kinds []protoreflect.Name
	// extractor is the syntax.ExtractorVersion of the builds whose newest version this is. Codebases are reindexed to it.
	extractor uint32
	// migrate, if set, rewrites the state in the transaction that raises the version, so its writes must fit in one.
	// Like all of Apply it must write the same bytes on every member.
	migrate func(*applier) error
}

// steps is indexed by version.
var steps = [NewestClusterVersion + 1]step{
	1: {extractor: 1, kinds: []protoreflect.Name{
		"found", "add_invite", "admit", "set_address", "add_token", "set_role", "remove_member", "refound",
		"forget_invites", "revoke_token", "put_parts", "create_codebase", "submit", "record_evidence", "approve", "land",
		"reassign", "end_changeset", "expire_changeset", "escalate", "decide", "end_mandate", "create_work",
		"select_work", "advance_work", "note", "set_upstream", "record_review",
	}},
	2: {extractor: 2, kinds: []protoreflect.Name{
		"raise_version", "record_verdicts", "free", "purge", "count_facts", "switch_extractor",
		"add_work", "edit_work", "retry_work", "cancel_work", "start_attempt", "join_attempt", "renew_attempt", "end_attempt", "set_pause",
		"hold_submission", "update_hold",
	}},
}

// errUnknownKind stops a node. Skipping the command would leave it with other state than the rest.
var errUnknownKind = errors.New("the command is of a kind that this build does not know: upgrade agentmesh on this machine")

// versionNeeded is the first cluster version that has the command.
func versionNeeded(command *record.Command) (uint32, error) {
	message := command.ProtoReflect()
	kind := message.WhichOneof(message.Descriptor().Oneofs().ByName("action"))
	if kind == nil {
		return 0, errUnknownKind
	}
	for version, step := range steps {
		if slices.Contains(step.kinds, kind.Name()) {
			// Only a build that knows the new version can carry out a raise.
			return max(uint32(version), command.GetRaiseVersion().GetTo()), nil
		}
	}
	return 0, fmt.Errorf("the command %s belongs to no cluster version", kind.Name())
}

// ClusterVersion is the version that the cluster has agreed on. It never falls.
func (s *Store) ClusterVersion() (uint32, error) { return clusterVersion(s) }

// RequireVersion refuses what the cluster's version is too low for, as a proposal would be refused.
func (s *Store) RequireVersion(needed uint32) error {
	version, err := s.ClusterVersion()
	if err != nil {
		return err
	}
	return checkReached(needed, version)
}

// CheckEntry refuses a proposal that a member may be unable to apply. That includes a raise,
// which only a leader that has asked every member may append.
func (s *Store) CheckEntry(entry []byte) error {
	version, err := s.ClusterVersion()
	if err != nil || len(entry) == 0 {
		return err
	}
	return checkReached(uint32(entry[0]), version)
}

// Frees reports whether an entry only ends or deletes something, as Close does. A disk that is nearly full still takes those.
func Frees(entry []byte) bool {
	command, _ := decodeCommand(entry)
	return command.GetEndChangeset() != nil || command.GetEndMandate() != nil || command.GetFree() != nil || command.GetPurge() != nil
}

// Raise is the command that takes the cluster to a version, if it has no members but the ready ones.
func Raise(to uint32, ready []string) *record.Command {
	return &record.Command{Action: &record.Command_RaiseVersion{RaiseVersion: &record.RaiseVersion{To: to, ReadyNodes: ready}}}
}

// CheckReady refuses if a member that holds the state is not among the ready ones.
func (s *Store) CheckReady(ready []string) error {
	members, err := s.Members()
	if err != nil {
		return err
	}
	for _, member := range members {
		if member.Role != record.NodeRole_NODE_ROLE_GUEST && !slices.Contains(ready, member.NodeId) {
			return refuse(record.Refusal_REFUSAL_STALE, "node %s has not said that its build knows the version", member.NodeId)
		}
	}
	return nil
}

func (a *applier) checkVersion() error {
	needed, err := versionNeeded(a.command)
	if err != nil || a.command.GetRaiseVersion() != nil {
		return err
	}
	return checkReached(needed, a.clusterVersion)
}

// raiseVersion may read the store itself: Apply commits its batch first.
func (a *applier) raiseVersion(c *record.RaiseVersion) error {
	to := c.GetTo()
	if to <= a.clusterVersion {
		return nil
	}
	if err := checkKnown("the command", to); err != nil {
		return err
	}
	if to != a.clusterVersion+1 {
		return refuse(record.Refusal_REFUSAL_VERSION, "cluster version %d does not follow version %d", to, a.clusterVersion)
	}
	if err := a.store.CheckReady(c.GetReadyNodes()); err != nil {
		return err
	}
	a.set(versionKey, encodeVersion(to))
	if migrate := a.store.steps[to].migrate; migrate != nil {
		return migrate(a)
	}
	return nil
}

func checkReached(needed, version uint32) error {
	if needed <= version {
		return nil
	}
	return refuse(record.Refusal_REFUSAL_VERSION,
		"this needs cluster version %d, and the cluster is at %d: upgrade and start the members that `agentmesh doctor` names", needed, version)
}

func checkKnown(what string, version uint32) error {
	if version < FirstClusterVersion {
		return fmt.Errorf("%s is damaged: there is no cluster version %d", what, version)
	}
	if version > NewestClusterVersion {
		return fmt.Errorf("%s is of cluster version %d, and this build knows versions up to %d: upgrade agentmesh on this machine",
			what, version, NewestClusterVersion)
	}
	return nil
}

func clusterVersion(from getter) (uint32, error) {
	stored, err := from.get(versionKey)
	if err != nil {
		return 0, err
	}
	return decodeVersion(stored)
}

func encodeVersion(version uint32) []byte { return strconv.AppendUint(nil, uint64(version), 10) }

func decodeVersion(stored []byte) (uint32, error) {
	version, err := strconv.ParseUint(string(stored), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the stored state is damaged: its cluster version is %.20q", stored)
	}
	return uint32(version), nil
}
