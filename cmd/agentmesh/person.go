package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/workdir"
)

// requirePerson keeps an agent that was stopped from lifting the stop itself, with the operator's token that
// this command would find for it. An agent's shell is in its work folder, and has no terminal.
func requirePerson(cmd *cobra.Command) error {
	place, err := workdir.Locate(".")
	if err != nil || isTerminal(os.Stdin) || strings.TrimSpace(os.Getenv("AGENTMESH_TOKEN")) != "" {
		return nil //nolint:nilerr // it is no work folder
	}
	return refusal{fmt.Errorf("`%s` is for a person, and this is the work folder %q with no terminal. "+
		"An agent must ask its lead. A lead uses a terminal, the dashboard, or a token in AGENTMESH_TOKEN", cmd.CommandPath(), place.Dir)}
}
