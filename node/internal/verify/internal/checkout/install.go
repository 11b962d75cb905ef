package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// installTimeout bounds each step of an install, which may compile every dependency.
const installTimeout = 3 * Timeout

// install finds or makes the layer for the workspace. The layer is nil if the outcome is a failure that must stop the run.
func (w *Workspace) install(ctx context.Context) (*layer, Outcome) {
	var refused Outcome
	projects := slices.DeleteFunc(slices.Clone(w.Projects), func(p toolchain.Project) bool {
		problem := w.obstacle(p)
		if refused = refused.and(problem); problem.Failed {
			w.uninstalled = append(w.uninstalled, p.From)
		}
		return problem.Failed
	})
	if w.needsAny(w.uninstalled) {
		return nil, refused
	}
	if w.Setup == "" && !slices.ContainsFunc(projects, func(p toolchain.Project) bool { return len(p.Fetch) > 0 }) {
		return nothingInstalled, refused
	}
	stage, key := w.stage(projects)
	fits := func(l *layer) bool { return l.fits(key, stage) && !w.needsAny(l.broken) }
	found, err := w.store.find(w.Slot, fits)
	if found == nil && err == nil {
		var unlock func()
		if unlock, err = lock(ctx, w.store.layersDir()); err != nil {
			return nil, Outcome{Err: err}
		}
		defer unlock()
		if found, err = w.store.find(w.Slot, fits); found == nil && err == nil { // another slot may have just made it
			made, outcome := w.makeLayer(ctx, projects, stage, key)
			return made, refused.and(outcome)
		}
	}
	return found, refused.and(Outcome{Err: err})
}

var nothingInstalled = &layer{}

// needsAny reports whether the gates cannot do without one of the projects, given by From.
func (w *Workspace) needsAny(projects []string) bool {
	return !w.Scripts && slices.ContainsFunc(w.Projects, func(p toolchain.Project) bool { return !p.Bystander && slices.Contains(projects, p.From) })
}

// obstacle returns what keeps a project from being installed, before anything is tried.
func (w *Workspace) obstacle(p toolchain.Project) Outcome {
	if w.Setup != "" {
		return Outcome{}
	}
	if tool, lacks := w.host.Lacks(p); lacks {
		outcome := Refused(MissingTool(tool))
		outcome.Unavailable = true
		return outcome
	}
	refusal := p.Refusal
	if refusal == nil && w.Tree != w.Trusted {
		refusal = p.NewSource(w.Trusted, w.Tree, func() string { return w.host.logins(p).text() })
	}
	if refusal != nil {
		return Refused(*refusal)
	}
	return Outcome{}
}

// stage returns the tree in which to install, and the hash of what the install reads.
//
// Every change with the same manifests shares the result, so none may leave a mark on it: the tree is the
// head with the change's manifests, and empty files where the change adds some that they may name.
// A setup script gets the change as it is, and the files that it reads tell who may share.
func (w *Workspace) stage(projects []toolchain.Project) (*toolchain.Tree, string) {
	recipe := []string{w.host.Environment}
	if w.host.box.Bare() {
		recipe = append(recipe, w.tree.Dir) // installs record where they were made
	}
	if w.Setup != "" {
		return w.Tree, toolchain.Digest(slices.Concat(recipe, []string{w.Setup}, w.Tree.Paths)...)
	}
	isSettings := func(file string) bool {
		return slices.ContainsFunc(projects, func(p toolchain.Project) bool { return p.Settings != nil && p.Settings(file) })
	}
	var inputs []string
	for _, p := range projects {
		inputs = append(inputs, p.Manifests...)
		recipe = append(recipe, fmt.Sprint(p.Dir, p.Files, p.Fetch, p.Prepare, p.Env, p.Installed))
	}
	slices.Sort(inputs)
	files := map[string]folder.File{}
	for name, file := range w.Tree.Files {
		_, isInput := slices.BinarySearch(inputs, name)
		switch landed := w.Trusted.Files[name]; {
		case isSettings(name):
		case isInput:
			files[name] = file
		case w.Trusted.Has(name) && !landed.Mode.IsDir():
			files[name] = landed
		default:
			files[name] = folder.File{Mode: 0o644}
		}
	}
	for _, name := range w.Trusted.Under(".", isSettings) {
		files[name], inputs = w.Trusted.Files[name], append(inputs, name)
	}
	stage := &toolchain.Tree{Files: files, Paths: slices.Sorted(maps.Keys(files)), Blob: func(blob [20]byte) ([]byte, error) {
		if blob == ([20]byte{}) {
			return nil, nil
		}
		if content, err := w.Tree.Blob(blob); err == nil {
			return content, nil
		}
		return w.Trusted.Blob(blob)
	}}
	return stage, toolchain.Digest(append(recipe, stage.Digest(inputs))...)
}

func (w *Workspace) makeLayer(ctx context.Context, projects []toolchain.Project, stage *toolchain.Tree, key string) (*layer, Outcome) {
	w.layer = &layer{Key: key}
	if err := w.checkOut(stage, nothingInstalled); err != nil {
		return nil, Outcome{Err: err}
	}
	var outcome Outcome
	if w.Setup != "" {
		outcome = w.runSetup(ctx)
	} else {
		outcome = w.fetchAll(ctx, projects)
	}
	if outcome.Err != nil || outcome.Failed && (w.needsAny(w.layer.broken) || w.Setup != "" || outcome.Stopped) {
		return nil, outcome
	}
	// What Prepare adds elsewhere is the head's own build output, which a change must make for itself.
	installed, err := w.survey(stage)
	if w.Setup == "" && err == nil {
		prepared := w.prepareAll(ctx, projects)
		if prepared.Err != nil || prepared.Unavailable {
			return nil, outcome.and(prepared)
		}
		outcome.Output += prepared.Output
	}
	w.layer.lacks = w.layer.lacks.and(Outcome{Failed: outcome.Failed, Findings: outcome.Findings})
	if err == nil {
		err = w.keep(installed)
	}
	return w.layer, outcome.and(Outcome{Err: err})
}

func (w *Workspace) fetchAll(ctx context.Context, projects []toolchain.Project) (outcome Outcome) {
	for _, p := range projects {
		if err := writeFiles(w.deps.Dir, p.Files); err != nil {
			return Outcome{Err: err}
		}
		var answers []string
		for _, step := range p.Fetch {
			own := w.fetch(ctx, &p, step, answers)
			if step.Ask != nil && own.OK() {
				for _, match := range step.Ask.FindAllStringSubmatch(own.Output, -1) {
					answers = append(answers, match[1])
				}
				own.Output = ""
			}
			if step.Optional && own.Err == nil && !own.Unavailable {
				own = w.doWithout(own)
			}
			if outcome = outcome.and(own); !own.OK() {
				w.layer.broken = append(w.layer.broken, p.From)
				break
			}
		}
		if p.Repositories != nil {
			w.layer.Answers = append(w.layer.Answers, answers...)
		}
	}
	return outcome
}

func (w *Workspace) prepareAll(ctx context.Context, projects []toolchain.Project) (outcome Outcome) {
	w.relay = w.newRelay()
	for _, p := range projects {
		if slices.Contains(w.layer.broken, p.From) {
			continue
		}
		for _, c := range p.Prepare {
			c.Dir = p.Dir
			result, err := w.host.box.Run(ctx, w.command(&p, c, nil, installTimeout))
			own := w.outcomeOf(c, nil, result)
			if own.Err = err; err == nil && !result.NodeFault {
				own = w.doWithout(own)
			}
			outcome = outcome.and(own)
		}
	}
	return outcome
}

// doWithout notes the failure of a step that the gates may not need.
func (w *Workspace) doWithout(step Outcome) Outcome {
	if step.Failed {
		command, output, _ := strings.Cut(step.Output, "\n")
		w.layer.lacks = w.layer.lacks.and(Outcome{Failed: true, Findings: []findings.Finding{{Message: "a part of the install failed:\n" + command + "\n" + lastLines(output)}}})
	}
	return Outcome{Output: step.Output}
}

// survey returns the topmost files and folders that the install has added to the tree, and notes those that it made executable.
func (w *Workspace) survey(stage *toolchain.Tree) (added []string, err error) {
	err = fs.WalkDir(os.DirFS(w.tree.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch isGit := strings.HasPrefix(name+"/", ".git/") && name != ".git/modules"; {
		case err != nil || name == "." || entry.IsDir() && (name == ".git" || stage.HasFolder(name) || stage.Has(name)):
			return err
		case stage.Has(name):
			if info, err := entry.Info(); err == nil && info.Mode()&0o100 != 0 && stage.Files[name].Mode == 0o644 {
				w.layer.Programs = append(w.layer.Programs, name)
			}
		case !isGit:
			added = append(added, name)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return added, err
}

// keep moves what was installed out of the slot, into a new layer.
func (w *Workspace) keep(added []string) (err error) {
	l := w.layer
	if l.dir, err = os.MkdirTemp(w.store.layersDir(), ""); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(filepath.Join(l.dir, "tree"), 0o755), os.Rename(w.deps.Dir, filepath.Join(l.dir, "deps"))); err != nil {
		return err
	}
	for _, name := range added {
		// A script may have put a link in the way since the survey, which would lead this move out of the tree.
		if !isRealDir(w.tree.Dir, filepath.Dir(name)) {
			continue
		}
		to := filepath.Join(l.dir, "tree", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.Rename(filepath.Join(w.tree.Dir, name), to)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return w.store.add(w.Slot, l)
}

func isRealDir(root, dir string) bool {
	for ; dir != "."; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(root, dir)); err != nil || !info.IsDir() {
			return false
		}
	}
	return true
}
