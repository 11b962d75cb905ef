package checkout

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

//go:embed gooverlay/main.go
var overlaySource string

var seedModule = map[string]string{
	"gooverlay/main.go": overlaySource,
	"go.mod":            "module seed\n\ngo 1.21\n",
	"seed_test.go":      "package seed\n\nimport (\n\t_ \"encoding/json\"\n\t_ \"log\"\n\t\"testing\"\n)\n\nfunc TestSeed(*testing.T) {}\n",
}

// seedGoCache starts a codebase's cache with the compiled packages that every
// test needs. They hold no project's code, so all of a user's nodes share them.
func (w *Workspace) seedGoCache(ctx context.Context) error {
	marker := filepath.Join(w.golang.cache.Source, "seeded-"+w.host.goID)
	seed := w.host.goSeed()
	if exists(marker) && exists(seed) || w.host.goID == "" {
		return nil
	}
	unlock, err := lock(ctx, w.host.shared)
	if err != nil {
		return err
	}
	defer unlock()
	if !exists(seed) {
		if err := w.host.buildSeed(ctx, seed); errors.Is(err, errNoSeed) {
			return nil // the gate meets the same fault, and names it
		} else if err != nil {
			return err
		}
	}
	if err := linkEntries(filepath.Join(seed, "cache"), w.golang.cache.Source); err != nil {
		return fmt.Errorf("seed the Go build cache: %w", err)
	}
	return os.WriteFile(marker, nil, 0o644)
}

// goSeed is the folder that has the compiled packages in cache, and the overlay in bin.
func (h *Host) goSeed() string {
	return filepath.Join(h.shared, "go-"+toolchain.Digest(h.goID, overlaySource))
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// cacheEntries matches a build cache's index entries (-a) and the outputs that they name (-d).
const cacheEntries = "??/*-[ad]"

var errNoSeed = errors.New("the node is short of disk or memory")

func (h *Host) buildSeed(ctx context.Context, seed string) error {
	stage := sandbox.Mount{Source: seed + ".partial", Target: "/seed", Writable: true}
	if err := writeFiles(filepath.Join(stage.Source, "module"), seedModule); err != nil {
		return err
	}
	for _, script := range []string{toolchain.GoCompile, goVet, goTestVet, "go build -o ../bin/ ./gooverlay"} {
		result, err := h.box.Run(ctx, sandbox.Command{
			Args: []string{"sh", "-c", script}, Dir: path.Join(h.box.Path(stage), "module"), Mounts: []sandbox.Mount{stage}, Timeout: Timeout,
			Env: append(slices.Clone(toolchain.GoEnv), "GOPROXY=off", "PATH="+strings.Join(h.tools.Path, ":"), "GOCACHE="+path.Join(h.box.Path(stage), "cache")),
		})
		if err != nil {
			return err
		}
		if result.NodeFault {
			return errNoSeed
		}
		if !result.OK() {
			return fmt.Errorf("this node's Go cannot compile its standard library: %s %s", result.Stopped, result.Output)
		}
	}
	return os.Rename(stage.Source, seed)
}

func linkEntries(from, to string) error {
	entries, err := fs.Glob(os.DirFS(from), cacheEntries)
	if err != nil {
		return err
	}
	for _, name := range entries {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := os.Link(source, target); err == nil || errors.Is(err, fs.ErrExist) {
			continue
		}
		content, err := os.ReadFile(source) // on another file system
		if err == nil {
			err = os.WriteFile(target, content, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
