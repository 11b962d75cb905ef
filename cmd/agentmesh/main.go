// Command agentmesh runs a node, and talks to one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node"
)

// Exit codes besides 0.
const (
	exitRefused = 1
	exitFailed  = 2
)

// errRefused marks a refusal that is an answer: a conflict, a failed gate, an
// invalid envelope. Returned as it is, it prints nothing more.
var errRefused = errors.New("refused")

// errLogged marks a failure that the log has told of already.
var errLogged = errors.New("logged")

// refusal is errRefused with something to say.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == errRefused }

func (r refusal) Unwrap() error { return r.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(report(newRootCommand().ExecuteContext(ctx)))
}

// report prints an error and returns the exit code for it.
func report(err error) int {
	if err == nil {
		return 0
	}
	if message := explain(err); message != errRefused.Error() && !errors.Is(err, errLogged) {
		fmt.Fprintln(os.Stderr, "agentmesh:", harmless(message))
	}
	if errors.Is(err, errRefused) {
		return exitRefused
	}
	return exitFailed
}

// explain drops gRPC's wrapping from a node's answer.
func explain(err error) string {
	wrapped, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err.Error()
	}
	answer := wrapped.GRPCStatus()
	message := answer.Message()
	if answer.Code() == codes.Unavailable && isDialFailure(message) {
		message = adviceOnDial(message) + " (" + message + ")"
	}
	return strings.Replace(err.Error(), wrapped.Error(), message, 1)
}

func adviceOnDial(failure string) string {
	switch {
	case strings.Contains(failure, "handshake failed"):
		return "TLS with the node failed: set AGENTMESH_TLS_FINGERPRINT to its certificate's, or leave out https:// if it has none"
	case strings.Contains(failure, "server preface"):
		return "the node hung up: if it has TLS, start --addr with https://"
	}
	return "the node does not answer: start it with `agentmesh up`, or check --data and --addr"
}

// isDialFailure tells gRPC's own UNAVAILABLE from a node's, which has no other mark.
func isDialFailure(message string) bool {
	return strings.HasPrefix(message, "connection error") || strings.HasPrefix(message, "error reading from server")
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "agentmesh",
		Short:         "Many coding agents, one replicated codebase",
		Long:          "agentmesh lets coding agents on several machines edit one codebase at once.\nStart with `agentmesh demo`, or `agentmesh up .` in a repository.",
		Version:       node.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})
	root.PersistentFlags().String("data", "", "the `DIR` that holds the node's data (default $AGENTMESH_DATA, else agentmesh in your state folder)")
	root.PersistentFlags().String("addr", "", "a node's gRPC address, with its token in $AGENTMESH_TOKEN (default: from the data folder)")

	addGroup(root, "Run a node:",
		newDemoCommand(),
		newUpCommand(),
		newInviteCommand(),
		newStatusCommand(),
	)
	addGroup(root, "Work on code:",
		newRunCommand(),
		newMCPCommand(),
		newWorkCommand(),
		newDiffCommand(),
		newSyncCommand(),
		newLandCommand(),
		newResolveCommand(),
		newFolderCommand(),
		newRevertCommand(),
		newGatesCommand(),
		newQueueCommand(),
		newMergeFileCommand(),
	)
	addGroup(root, "Read code:",
		newCatCommand(),
		newLsCommand(),
		newContextCommand(),
		newGrepCommand(),
		newMapCommand(),
		newOutlineCommand(),
		newLinesCommand(),
		newHistoryCommand(),
		newImpactCommand(),
		newWatchDependenciesCommand(),
	)
	addGroup(root, "Follow the work:",
		newDashboardCommand(),
		newLogCommand(),
		newShowCommand(),
		newSessionsCommand(),
		newWatchCommand(),
	)
	addGroup(root, "Work with git:",
		newImportCommand(),
		newExportCommand(),
		newPushCommand(),
		newPullCommand(),
		newUpstreamCommand(),
	)
	addGroup(root, "Talk to peers:",
		newPeersCommand(),
		newWhoisCommand(),
		newSayCommand(),
		newSendCommand(),
		newInboxCommand(),
		newInteractionsCommand(),
		newCapabilityCommand(),
		newEnvelopeCommand(),
	)
	addGroup(root, "Set and keep limits:",
		newOrientCommand(),
		newPolicyCommand(),
		newItemsCommand(),
		newPauseCommand(),
		newResumeCommand(),
		newEscalationsCommand(),
		newApproveCommand(),
		newTokenCommand(),
		newAuditCommand(),
	)
	addGroup(root, "Look after a cluster:",
		newDoctorCommand(),
		newMembersCommand(),
		newRemoveCommand(),
		newLeaveCommand(),
		newTransferLeaderCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newRecoverCommand(),
		newFsckCommand(),
		newGCCommand(),
		newPurgeCommand(),
	)
	root.AddCommand(newVersionCommand(), newRunStepCommand(), newFollowCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
