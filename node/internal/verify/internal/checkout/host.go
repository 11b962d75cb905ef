// Package checkout puts a tree on disk with its dependencies, and runs commands on it in the sandbox.
package checkout

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/hosttools"
	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Host is this machine's toolchains, and the sandbox in which they run.
type Host struct {
	// Environment names the system, the sandbox and the toolchains, for the evidence.
	Environment string

	box    *sandbox.Sandbox
	tools  *hosttools.Tools
	shared string // a folder for what all of this user's nodes can share
	goID   string
	stores sync.Map // of *store, by folder
}

// NewHost finds the toolchains and tries the sandbox. The error says why there is none.
func NewHost(config sandbox.Config, sharedCache string) (*Host, error) {
	h := &Host{shared: sharedCache, tools: hosttools.Find()}
	if h.tools.GoRoot != "" {
		h.goID = toolchain.Digest(h.tools.GoRoot, h.tools.GoVersion)
	}
	config.Tools = h.tools.Visible
	var err error
	if h.box, err = sandbox.New(config); err != nil {
		return nil, err
	}
	isolation := "bubblewrap"
	if config.Bare {
		isolation = "no sandbox"
	}
	h.Environment = strings.Join(append([]string{runtime.GOOS + "/" + runtime.GOARCH, isolation}, h.tools.Versions...), ", ")
	return h, nil
}

// Lacks returns the first of a project's tools that this machine does not have.
func (h *Host) Lacks(p toolchain.Project) (toolchain.Tool, bool) {
	for _, tool := range p.Needs {
		if !slices.ContainsFunc(h.tools.Path, func(dir string) bool {
			_, err := exec.LookPath(filepath.Join(dir, tool.Program))
			return err == nil
		}) {
			return tool, true
		}
	}
	return toolchain.Tool{}, false
}
