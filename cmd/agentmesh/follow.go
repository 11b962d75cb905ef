package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"
)

const (
	followCommand = "follow-folder"
	// claimDescriptor is the first after the standard three.
	claimDescriptor = 3
)

// startFollower leaves a process behind that tells the node of the folder's edits, unless the folder has one.
func startFollower(cmd *cobra.Command, folder *workdir.Folder) {
	if os.Getenv("AGENTMESH_NO_FOLLOW") != "" {
		return
	}
	claim := folder.ClaimFollowing()
	if claim == nil {
		return
	}
	defer claim.Close()
	binary, binaryErr := os.Executable()
	data, dataErr := filepath.Abs(dataDir(cmd))
	place, placeErr := workdir.Locate(folder.Dir())
	err := errors.Join(binaryErr, dataErr, placeErr)
	if err == nil {
		// It is given its node now, so that nothing which is written into the folder can send its token elsewhere.
		follower := exec.Command(binary, followCommand, "--data", data, "--addr", cmd.Flag("addr").Value.String(), "--token-file", string(place.Token))
		follower.Dir, follower.Env = folder.Dir(), append(os.Environ(), "AGENTMESH_SESSION="+place.Session)
		follower.ExtraFiles, follower.SysProcAttr = []*os.File{claim}, &syscall.SysProcAttr{Setsid: true}
		err = follower.Start()
	}
	if err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Others will see this folder's edits only when a command runs here: %v\n", err)
	}
}

func newFollowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: followCommand, Hidden: true, Args: cobra.NoArgs}
	token := cmd.Flags().String("token-file", "", "")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		session := os.Getenv("AGENTMESH_SESSION")
		if session == "" {
			return errors.New("this is a part of `agentmesh work`: use that")
		}
		syscall.CloseOnExec(claimDescriptor)
		file := cmp.Or(client.TokenFile(*token), client.AgentToken)
		c := client.Follow(func() (client.Config, error) { return clientConfig(cmd, file) })
		defer c.Close()
		follower := workdir.Follower{Client: c, Claim: os.NewFile(claimDescriptor, "claim"), Session: session, Where: os.Getwd}
		follower.Run(cmd.Context())
		return nil
	}
	return cmd
}
