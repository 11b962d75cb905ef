package toolchain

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
	listed  map[string][]goPackage
}

func (w *Workspace) enableGo(modules sandbox.Mount) error {
	if w.golang.enabled {
		return nil
	}
	cache, err := w.storeDir("go-build")
	w.golang = goState{enabled: true, cache: cache, mayKeep: onlyGoDiffers(w.head, w.files), listed: map[string][]goPackage{}}
	w.env = slices.Concat(w.env, goEnv, []string{"GOPROXY=off", "GOMODCACHE=" + w.use(modules)})
	// Go does not hash a file that cgo includes from another folder.
	if headers := w.files.under(".", isIncluded); len(headers) > 0 {
		w.env = append(w.env, "CGO_CPPFLAGS=-DAGENTMESH_HEADERS_"+w.files.digest(headers))
	}
	return err
}

var isIncluded = withExtension(".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".def", ".c", ".cc", ".cpp", ".cxx", ".m", ".S", ".a")

func onlyGoDiffers(head, tree *Tree) bool {
	for _, name := range slices.Concat(head.Paths, tree.Paths) {
		if head.Files[name] != tree.Files[name] && path.Ext(name) != ".go" && !isGoManifest(name) {
			return false
		}
	}
	return true
}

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
	view := sandbox.Mount{Source: w.goView.Dir, Target: "/cache/go-view", Writable: true}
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

// Warm compiles the Go projects into the lasting cache, ahead of scripts that may need them.
// The scripts themselves cannot add to it. They will report whatever fails to compile.
func (w *Workspace) Warm(ctx context.Context, scripts string) error {
	if !w.golang.enabled || !mayRunGo.MatchString(scripts) {
		return nil
	}
	if err := w.seedGoCache(ctx); err != nil || !w.golang.mayKeep {
		return err
	}
	var flags []string
	for _, flag := range []string{"-race", "-trimpath"} {
		if strings.Contains(scripts, flag) {
			flags = append(flags, flag)
		}
	}
	commands := [][]string{append(slices.Clone(goCompile), "-e")}
	// What vet learns of the dependencies is worth keeping too, but the scripts will repeat the rest of this work.
	marker := filepath.Join(w.golang.cache.Source, "vetted-"+digest(scripts, w.files.digest(w.files.under(".", isGoManifest))))
	info, err := os.Stat(marker)
	vet := err != nil || time.Since(info.ModTime()) > time.Hour
	if vet {
		commands = append(commands, goVet, goTestVet)
	}
	for _, p := range w.projects {
		if p.language != (golang{}) {
			continue
		}
		for _, args := range commands {
			if _, err := w.execute(ctx, command{dir: p.Dir, args: slices.Concat(args, flags, []string{"./..."}), compileOnly: true}); err != nil {
				return err
			}
		}
	}
	if vet {
		return os.WriteFile(marker, nil, 0o644)
	}
	return nil
}

var (
	goVet = []string{"go", "vet"}
	// goTestVet runs the part of vet that go test does, which is cached apart, and runs no test.
	goTestVet = []string{"go", "test", "-c", "-o", "/dev/null"}
)

var seedModule = map[string]string{
	"go.mod":       "module seed\n\ngo 1.21\n",
	"seed_test.go": "package seed\n\nimport (\n\t_ \"encoding/json\"\n\t_ \"log\"\n\t\"testing\"\n)\n\nfunc TestSeed(*testing.T) {}\n",
}

// seedGoCache starts a codebase's cache with the compiled packages that every
// test needs. They hold no project's code, so all of a user's nodes share them.
func (w *Workspace) seedGoCache(ctx context.Context) error {
	marker := filepath.Join(w.golang.cache.Source, "seeded-"+w.host.goID)
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	unlock, err := lock(ctx, w.host.shared)
	if err != nil {
		return err
	}
	defer unlock()
	seed := filepath.Join(w.host.shared, "go-"+w.host.goID)
	if _, err := os.Stat(seed); err != nil {
		if err := w.host.buildSeed(ctx, seed); err != nil {
			return err
		}
	}
	if err := linkEntries(filepath.Join(seed, "cache"), w.golang.cache.Source); err != nil {
		return fmt.Errorf("seed the Go build cache: %w", err)
	}
	return os.WriteFile(marker, nil, 0o644)
}

func (h *Host) buildSeed(ctx context.Context, seed string) error {
	stage := sandbox.Mount{Source: seed + ".partial", Target: "/seed", Writable: true}
	if err := writeFiles(filepath.Join(stage.Source, "module"), download{files: seedModule}); err != nil {
		return err
	}
	for _, args := range [][]string{goCompile, goVet, goTestVet} {
		result, err := h.box.Run(ctx, sandbox.Command{
			Args: args, Dir: path.Join(h.box.Path(stage), "module"), Mounts: []sandbox.Mount{stage}, Timeout: toolTimeout,
			Env: append(slices.Clone(goEnv), "GOPROXY=off", "PATH="+strings.Join(h.path, ":"), "GOCACHE="+path.Join(h.box.Path(stage), "cache")),
		})
		if err != nil {
			return err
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
