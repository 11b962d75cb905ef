package workdir

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Setup installs the dependencies of the folder's version, with the tools and lock files that the gates use.
// It runs the project's code as the user, with no sandbox. starting hears of each command, and what the commands make stays out of landings.
func (f *Folder) Setup(ctx context.Context, c *client.Client, starting func(line string), output io.Writer) (ran int, err error) {
	s, err := f.begin(ctx, c)
	if err != nil {
		return 0, err
	}
	setup, err := folderService(s).GetSetup(ctx, &agentmeshv1.GetSetupRequest{SessionId: s.ID, Version: f.state.Version})
	if err != nil {
		return 0, err
	}
	before, err := f.untrackedNow(ctx)
	if err != nil {
		return 0, err
	}
	var failure error
	for _, line := range setup.Lines {
		starting(line)
		cmd := exec.CommandContext(ctx, "sh", "-c", line)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = f.git.dir, withoutRepository(os.Environ()), output, output
		if err := cmd.Run(); err != nil {
			failure = fmt.Errorf("the set-up stopped at `%.300s` (%w): mend that, and run `agentmesh folder setup` in the folder", line, err)
			break
		}
		ran++
	}
	made, err := f.untrackedNow(context.WithoutCancel(ctx))
	if err == nil {
		err = f.git.exclude(slices.DeleteFunc(made, func(n name) bool { return slices.Contains(before, n) }))
	}
	if failure != nil {
		return ran, failure
	}
	return ran, err
}

// untrackedNow lists a new folder in place of all that it holds.
func (f *Folder) untrackedNow(ctx context.Context) ([]name, error) {
	return f.git.names(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
}
