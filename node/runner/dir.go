package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"
)

// attemptDir holds an attempt's files:
//
//	work/            the work folder, which the agent writes
//	home/            its home, which it writes
//	given/           what it only reads: the node's address, its token, git's packs, an earlier patch, the steps' rules
//	unlanded.patch   once shelved: its edits
//	git/             what the sandbox shows as work/.git
//	shelved          once no agent has the folder
//
// One process at a time has it open.
type attemptDir struct {
	path string
	lock *os.File
	// address is what given/node says now.
	address client.Config
}

func (d *attemptDir) work() string     { return filepath.Join(d.path, "work") }
func (d *attemptDir) home() string     { return filepath.Join(d.path, "home") }
func (d *attemptDir) given() string    { return filepath.Join(d.path, "given") }
func (d *attemptDir) node() string     { return filepath.Join(d.given(), "node") }
func (d *attemptDir) programs() string { return filepath.Join(d.given(), "bin") }
func (d *attemptDir) patch() string    { return filepath.Join(d.path, "unlanded.patch") }
func (d *attemptDir) git() string      { return filepath.Join(d.path, "git") }

func (d *attemptDir) dotGit() string  { return filepath.Join(d.work(), ".git") }
func (d *attemptDir) shelved() string { return filepath.Join(d.path, "shelved") }

// undecided exists if the edits are finished, and only wait for a person's decision.
func (d *attemptDir) undecided() string { return filepath.Join(d.path, "undecided") }

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// openDir fails for one that another runner has open.
func openDir(path string) (*attemptDir, error) {
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &attemptDir{path: path, lock: lock}, nil
}

func (d *attemptDir) close() {
	_ = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_UN) // a child that is just starting shares the file
	d.lock.Close()
}

// furnish makes all that a sandbox mounts.
func (m *machine) furnish(d *attemptDir) error {
	var err error
	for _, dir := range []string{d.work(), d.home(), d.node(), d.programs()} {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	link := filepath.Join(d.programs(), "agentmesh")
	return errors.Join(err, os.RemoveAll(link), os.Symlink(m.binary, link))
}

// connect has given/node stand in for a data folder, so that every agentmesh command in the sandbox acts as the attempt.
func (d *attemptDir) connect(to client.Config) error {
	if to == d.address {
		return nil
	}
	info, err := json.Marshal(client.NodeInfo{GRPC: to.Addr, TLSFingerprint: to.TLSFingerprint})
	err = errors.Join(err,
		atomicfile.Write(filepath.Join(d.node(), client.InfoFile), info, 0o600),
		os.WriteFile(filepath.Join(d.node(), string(client.AgentToken)), []byte(to.Token), 0o600))
	if err == nil {
		d.address = to
	}
	return err
}

func (d *attemptDir) setRules(rules stepRules) error {
	text, err := json.Marshal(rules)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(d.given(), rulesFile), text, 0o600)
}

// hideGit keeps git's folder beside the files. A person who ran git among them would else run whatever the agent has put into its settings.
func (d *attemptDir) hideGit() error {
	if !exists(d.git()) && os.Rename(d.dotGit(), d.git()) != nil {
		if err := os.Mkdir(d.git(), 0o700); err != nil { // an agent with no sandbox has removed it
			return err
		}
	}
	return removeAll(d.dotGit())
}

// placeGit puts git's folder where commands find it. Only a sandbox can show it in another place.
func (m *machine) placeGit(d *attemptDir) error {
	if !m.box.Bare() {
		return d.hideGit()
	}
	if !exists(d.git()) {
		return nil
	}
	return errors.Join(removeAll(d.dotGit()), os.Rename(d.git(), d.dotGit()))
}

// guardPacks moves a new folder's packs out of the agent's reach: they may be hard links to the node's own.
func (d *attemptDir) guardPacks() error {
	objects, guarded := filepath.Join(d.dotGit(), "objects"), filepath.Join(d.given(), "objects")
	if err := errors.Join(os.MkdirAll(guarded, 0o700), os.Rename(filepath.Join(objects, "pack"), filepath.Join(guarded, "pack"))); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(filepath.Join(objects, "pack"), 0o777), writeFiles(objects, map[string]string{"info/alternates": guarded + "\n"}))
}

// writeFiles follows no link that leads out of dir.
func writeFiles(dir string, files map[string]string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, text := range files {
		// What is there may be a pipe, which would never take the text.
		err = errors.Join(err, root.MkdirAll(filepath.Dir(name), 0o700), root.RemoveAll(name), root.WriteFile(name, []byte(text), 0o600))
	}
	return err
}

// shelve keeps an attempt's unlanded work, and returns where. If there is none it removes everything, and returns "".
func (m *machine) shelve(ctx context.Context, d *attemptDir) string {
	if exists(d.shelved()) {
		return d.path
	}
	_ = os.Chmod(d.work(), 0o700) // the agent may have locked us out
	// With no token, the step cannot disturb a session that waits for a decision.
	_ = os.RemoveAll(d.node())
	d.address = client.Config{}
	// Packs are guarded just before an agent first has the folder.
	if !exists(filepath.Join(d.given(), "objects")) || m.placeGit(d) == nil && m.savePatch(ctx, d) == nil && !exists(d.patch()) {
		_ = removeAll(d.path) // the next run tries again
		return ""
	}
	if d.hideGit() == nil {
		_ = os.WriteFile(d.shelved(), nil, 0o600) // the next run tries again
	}
	_ = removeAll(d.home()) // it has the agent's logins
	return d.path
}

// savePatch leaves no file if there is nothing to keep.
func (m *machine) savePatch(ctx context.Context, d *attemptDir) error {
	file, err := os.Create(d.patch())
	if err != nil {
		return err
	}
	defer file.Close()
	c := m.stepCommand(d, stepPatch)
	c.Stdout, c.Timeout = file, time.Minute
	result, err := m.box.Run(ctx, c)
	if err == nil && !result.OK() {
		err = endOf("the patch", result)
	}
	if info, statErr := file.Stat(); err != nil || statErr == nil && info.Size() == 0 {
		return errors.Join(err, os.Remove(d.patch()))
	}
	return nil
}

// readPatch returns a shelved attempt's patch, unless it has none, or one that is more than a node takes.
func readPatch(shelved string) []byte {
	const maxPatch = 8 << 20
	file := (&attemptDir{path: shelved}).patch()
	if info, err := os.Stat(file); shelved == "" || err != nil || info.Size() > maxPatch {
		return nil
	}
	patch, _ := os.ReadFile(file) // it is still on disk
	return patch
}

// unshelve makes a folder ready for another attempt.
func (m *machine) unshelve(d *attemptDir) error {
	return errors.Join(os.RemoveAll(d.shelved()), m.placeGit(d), os.RemoveAll(d.patch()), os.RemoveAll(d.undecided()))
}

// shelveOrphans does that for the attempts of runners that were killed, and returns where their work is.
func (m *machine) shelveOrphans(ctx context.Context) (kept []string) {
	entries, _ := os.ReadDir(m.root) // it has just been made
	for _, entry := range entries {
		d, err := openDir(filepath.Join(m.root, entry.Name()))
		if err != nil {
			continue
		}
		if exists(d.programs()) && !exists(d.shelved()) && m.shelve(ctx, d) != "" {
			kept = append(kept, d.path)
		}
		d.close()
	}
	return kept
}

// removeAll also removes folders that were made read-only, as Go's modules are.
func removeAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error { // the second try reports what is left
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
