package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// goState decides who may write to a codebase's build cache.
//
// Compiling Go runs none of the project's code, and files its results under the
// hash of their inputs, so the compiler may write there. Everything else reads it
// through the program in gooverlay, and writes to a folder that no later run sees.
type goState struct {
	enabled bool
	cache   sandbox.Mount
	mayKeep bool                   // no project code has run in the workspace, and the hashes cover all that changed
	listed  map[string][]goPackage // by project; a workspace has one selection
	tests   goTests
}

func (w *Workspace) enableGo() error {
	cache := sandbox.Mount{Source: filepath.Join(w.store.dir, "go-build"), Target: "/go-build"}
	w.golang = goState{enabled: true, cache: cache, mayKeep: toolchain.OnlyGoDiffers(w.Head, w.Tree), listed: map[string][]goPackage{}}
	// Go does not hash a file that cgo includes from another folder.
	if headers := w.Tree.Under(".", isIncluded); len(headers) > 0 {
		w.Env = append(slices.Clone(w.Env), "CGO_CPPFLAGS=-DAGENTMESH_HEADERS_"+w.Tree.Digest(headers))
	}
	if err := folder.RemoveAll(w.goRun); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(cache.Source, 0o755), os.MkdirAll(filepath.Join(w.goRun, "cache"), 0o755))
}

var isIncluded = regexp.MustCompile(`\.(h|hh|hpp|hxx|inc|inl|def|c|cc|cpp|cxx|m|S|a)$`).MatchString

// cacheUser is what a command may do with the build cache.
type cacheUser int

const (
	compiler   cacheUser = iota // it runs none of the project's code
	anyCommand                  // later commands of the run see what it writes
	oneTest                     // nothing else sees what it writes
)

// withGoCache gives a command the build cache.
func (w *Workspace) withGoCache(c sandbox.Command, user cacheUser) sandbox.Command {
	w.mu.Lock()
	defer w.mu.Unlock()
	g, box := &w.golang, w.host.box
	if !g.enabled {
		return c
	}
	g.mayKeep = g.mayKeep && user == compiler
	if g.mayKeep {
		c.Env = append(c.Env, "GOCACHE="+box.Path(g.cache))
		c.Mounts = append(c.Mounts, writable(g.cache))
		return c
	}
	ofRun := sandbox.Mount{Source: filepath.Join(w.goRun, "cache"), Target: "/go-run", Writable: user != oneTest}
	if ofRun.Writable {
		c.Env = append(c.Env, "GOCACHE="+box.Path(ofRun))
	}
	c.Mounts = append(c.Mounts, g.cache, ofRun)
	// With no seed, nothing has been compiled that the overlay could show.
	programs := sandbox.Mount{Source: filepath.Join(w.host.goSeed(), "bin"), Target: "/go-overlay"}
	if _, err := os.Stat(programs.Source); err == nil {
		c.Env = append(c.Env, fmt.Sprintf(`GOCACHEPROG="%s/gooverlay" "%s" "%s"`, box.Path(programs), box.Path(g.cache), box.Path(ofRun)))
		c.Mounts = append(c.Mounts, programs)
	}
	return c
}

var mayRunGo = regexp.MustCompile(`\b(go|make|just|task|mage|golangci-lint|staticcheck|gotestsum)\b|\.sh\b|(^|\s)\./\w`)

// Warm compiles the Go projects into the lasting cache, ahead of commands that would end its keeping:
// scripts that may run Go, and other projects' builds. The gates will report whatever fails to compile.
func (w *Workspace) Warm(ctx context.Context, scripts string) error {
	others := scripts == "" && slices.ContainsFunc(w.Projects, func(p toolchain.Project) bool { return !p.IsGo() && len(p.Gates) > 0 })
	if !w.golang.enabled || !others && !mayRunGo.MatchString(scripts) {
		return nil
	}
	if err := w.seedGoCache(ctx); err != nil || !w.golang.mayKeep {
		return err
	}
	flags := ""
	for _, flag := range []string{" -race", " -trimpath"} {
		if strings.Contains(scripts, flag) {
			flags += flag
		}
	}
	commands := []string{toolchain.GoCompile + " -e"}
	// What vet learns of the dependencies is worth keeping too, but the gates will repeat the rest of this work.
	marker := filepath.Join(w.golang.cache.Source, "vetted-"+toolchain.Digest(scripts, w.layer.Key))
	info, err := os.Stat(marker)
	vet := err != nil || time.Since(info.ModTime()) > time.Hour
	if vet {
		commands = append(commands, goVet, goTestVet)
	}
	for _, p := range w.Projects {
		for _, script := range commands {
			if !p.IsGo() {
				break
			}
			if _, err := w.execute(ctx, &p, toolchain.Command{Dir: p.Dir, Script: script + flags + " ./...", CompilesGo: true}, nil, Timeout); err != nil {
				return err
			}
		}
	}
	if vet {
		return os.WriteFile(marker, nil, 0o644)
	}
	return nil
}

const (
	goVet = "go vet"
	// goTestVet runs the part of vet that go test does, which is cached apart, and runs no test.
	goTestVet = "go test -c -o /dev/null"
)
