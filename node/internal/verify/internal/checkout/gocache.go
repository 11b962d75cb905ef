package checkout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// goState decides who may write to a codebase's build cache.
//
// Compiling Go runs none of the project's code, and files its results under the
// hash of their inputs, so the compiler may write there. Everything else gets a
// view: a folder that mirrors the read-only cache, reset before the next run.
type goState struct {
	enabled bool
	cache   sandbox.Mount
	mayKeep bool // no project code has run in the workspace, and the hashes cover all that changed
	viewed  bool
	listed  map[string][]goPackage // by project
}

func (w *Workspace) enableGo() error {
	cache := sandbox.Mount{Source: filepath.Join(w.store.dir, "go-build"), Target: "/go-build"}
	w.golang = goState{enabled: true, cache: cache, mayKeep: toolchain.OnlyGoDiffers(w.Head, w.Tree), listed: map[string][]goPackage{}}
	// Go does not hash a file that cgo includes from another folder.
	if headers := w.Tree.Under(".", isIncluded); len(headers) > 0 {
		w.Env = append(slices.Clone(w.Env), "CGO_CPPFLAGS=-DAGENTMESH_HEADERS_"+w.Tree.Digest(headers))
	}
	return os.MkdirAll(cache.Source, 0o755)
}

var isIncluded = regexp.MustCompile(`\.(h|hh|hpp|hxx|inc|inl|def|c|cc|cpp|cxx|m|S|a)$`).MatchString

// goCache returns the build cache for the next command.
func (w *Workspace) goCache(compileOnly bool) ([]string, []sandbox.Mount, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := &w.golang
	if !g.enabled {
		return nil, nil, nil
	}
	if g.mayKeep = g.mayKeep && compileOnly; g.mayKeep {
		return []string{"GOCACHE=" + w.host.box.Path(g.cache)}, []sandbox.Mount{writable(g.cache)}, nil
	}
	view := sandbox.Mount{Source: w.goView.Dir, Target: "/go-view", Writable: true}
	if !g.viewed {
		if err := resetView(w.goView, g.cache.Source, w.host.box.Path(g.cache)); err != nil {
			return nil, nil, err
		}
		g.viewed = true
	}
	return []string{"GOCACHE=" + w.host.box.Path(view)}, []sandbox.Mount{g.cache, view}, nil
}

// cacheEntries matches a build cache's index entries (-a) and the outputs that they name (-d).
const cacheEntries = "??/*-[ad]"

// resetView makes view show the entries of cache, and nothing else. Commands see cache at target.
// Outputs are links. The small index entries are copies, because Go writes them again when it uses them.
func resetView(view *folder.Folder, cache, target string) error {
	entries, err := fs.Glob(os.DirFS(cache), cacheEntries)
	if err != nil {
		return err
	}
	files, names := map[string]folder.File{}, map[[20]byte]string{}
	for _, name := range entries {
		sum := sha256.Sum256([]byte(name))
		file := folder.File{Mode: 0o644, Blob: [20]byte(sum[:20])}
		if strings.HasSuffix(name, "-d") {
			file.Mode = fs.ModeSymlink
		}
		files[name], names[file.Blob] = file, name
	}
	_, err = view.Sync(files, func(blob [20]byte) ([]byte, error) {
		if strings.HasSuffix(names[blob], "-d") {
			return []byte(path.Join(target, names[blob])), nil
		}
		entry, _ := os.ReadFile(filepath.Join(cache, names[blob])) // one that Go has just evicted becomes a miss
		return entry, nil
	})
	if err != nil {
		return err
	}
	// A recent date spares each run Go's sweep for old entries.
	return os.WriteFile(filepath.Join(view.Dir, "trim.txt"), strconv.AppendInt(nil, time.Now().Unix(), 10), 0o644)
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

var seedModule = map[string]string{
	"go.mod":       "module seed\n\ngo 1.21\n",
	"seed_test.go": "package seed\n\nimport (\n\t_ \"encoding/json\"\n\t_ \"log\"\n\t\"testing\"\n)\n\nfunc TestSeed(*testing.T) {}\n",
}

// seedGoCache starts a codebase's cache with the compiled packages that every
// test needs. They hold no project's code, so all of a user's nodes share them.
func (w *Workspace) seedGoCache(ctx context.Context) error {
	marker := filepath.Join(w.golang.cache.Source, "seeded-"+w.host.goID)
	if _, err := os.Stat(marker); err == nil || w.host.goID == "" {
		return nil
	}
	unlock, err := lock(ctx, w.host.shared)
	if err != nil {
		return err
	}
	defer unlock()
	seed := filepath.Join(w.host.shared, "go-"+w.host.goID)
	if _, err := os.Stat(seed); err != nil {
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

var errNoSeed = errors.New("the node is short of disk or memory")

func (h *Host) buildSeed(ctx context.Context, seed string) error {
	stage := sandbox.Mount{Source: seed + ".partial", Target: "/seed", Writable: true}
	if err := writeFiles(filepath.Join(stage.Source, "module"), seedModule); err != nil {
		return err
	}
	for _, script := range []string{toolchain.GoCompile, goVet, goTestVet} {
		result, err := h.box.Run(ctx, sandbox.Command{
			Args: []string{"sh", "-c", script}, Dir: path.Join(h.box.Path(stage), "module"), Mounts: []sandbox.Mount{stage}, Timeout: Timeout,
			Env: append(slices.Clone(toolchain.GoEnv), "GOPROXY=off", "PATH="+strings.Join(h.path, ":"), "GOCACHE="+path.Join(h.box.Path(stage), "cache")),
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
