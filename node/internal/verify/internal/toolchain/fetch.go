package toolchain

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
)

// keepUnused is how long fetched dependencies outlive their last use.
const keepUnused = 3 * 24 * time.Hour

// download is one run of a package manager. It has the network, so it is given
// manifests only: none of the project's code, and none of its tools' settings.
type download struct {
	files  map[string]string // by path from the folder in which it runs
	dir    string
	args   []string
	env    []string
	mounts []sandbox.Mount
	pass   []string // variables of the node that name its registries
}

var urlPassword = regexp.MustCompile(`://[^/@\s]+@`)

// fetched runs a download unless the same one has succeeded before, and returns the folder in which it ran.
func (w *Workspace) fetched(ctx context.Context, d download) (string, Outcome) {
	inputs := []string{w.host.Environment, d.dir, strings.Join(d.args, " ")}
	for name, text := range d.files {
		inputs = append(inputs, digest(name, text))
	}
	slices.Sort(inputs)
	all := filepath.Join(w.store, "fetched")
	dir := filepath.Join(all, digest(inputs...))
	if os.Chtimes(dir, time.Time{}, time.Now()) == nil {
		return dir, Outcome{}
	}
	unlock, err := lock(ctx, all)
	if err != nil {
		return "", Outcome{Err: err}
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, Outcome{}
	}
	stage := sandbox.Mount{Source: filepath.Join(all, "partial"), Target: "/fetch", Writable: true}
	if err := errors.Join(removeUnused(all), folder.RemoveAll(stage.Source), writeFiles(stage.Source, d)); err != nil {
		return "", Outcome{Err: err}
	}
	env, mounts := networkSettings(d.pass...)
	result, err := w.host.box.Run(ctx, sandbox.Command{
		Args: d.args, Dir: path.Join(w.host.box.Path(stage), d.dir), Network: true, Timeout: toolTimeout,
		Env:    slices.Concat(env, []string{"PATH=" + strings.Join(w.host.path, ":"), "CI=true"}, d.env),
		Mounts: slices.Concat(mounts, d.mounts, []sandbox.Mount{stage}),
	})
	if err != nil {
		return "", Outcome{Err: err}
	}
	result.Output = urlPassword.ReplaceAllString(result.Output, "://***@")
	outcome := w.outcomeOf(command{dir: d.dir, args: d.args}, result)
	if result.OK() {
		outcome.Err = os.Rename(stage.Source, dir)
	}
	return dir, outcome
}

func writeFiles(dir string, d download) error {
	if err := os.MkdirAll(filepath.Join(dir, d.dir), 0o755); err != nil {
		return err
	}
	for name, text := range d.files {
		full := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(full), 0o755), os.WriteFile(full, []byte(text), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func removeUnused(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && time.Since(info.ModTime()) > keepUnused {
			err = errors.Join(err, folder.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func (t *Tree) texts(paths []string) map[string]string {
	texts := make(map[string]string, len(paths))
	for _, name := range paths {
		texts[name] = t.text(name)
	}
	return texts
}

// lock creates dir, and waits until no other run or process holds it.
func lock(ctx context.Context, dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { handle.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(50 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		handle.Close()
		return nil, err
	}
}

// storeDir returns a folder that all of the codebase's slots share, for mounting at /cache/name.
func (w *Workspace) storeDir(name string) (sandbox.Mount, error) {
	m := sandbox.Mount{Source: filepath.Join(w.store, name), Target: "/cache/" + name}
	return m, os.MkdirAll(m.Source, 0o755)
}

func writable(m sandbox.Mount) sandbox.Mount {
	m.Writable = true
	return m
}

func notFromRegistry(file, dependency string) Outcome {
	return refusal(file, "the dependency "+dependency+" does not come from the package registry",
		"Use a published version, or copy the package into the codebase.")
}
