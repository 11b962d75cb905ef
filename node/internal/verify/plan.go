package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checks"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/pipeline"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// gate is a step still to be run. Gates from the policy and detected ones take the pipeline's shape.
type gate struct {
	pipeline.Step
	detected toolchain.Gate
	passed   []string // the parts of a detected gate that need not run again
}

type stage struct {
	parallel bool
	gates    []gate
}

// plan is all that a job will run.
type plan struct {
	stages              []stage
	timeout             time.Duration // for all stages together; 0 for none
	trusted, head, tree *toolchain.Tree
	unrunnable          *toolchain.Refusal
	projects            []toolchain.Project
	selected            toolchain.Selection
	whyAll              string
}

// DefinesGates reports whether a change to a file can change the gates of the changes that follow it.
func DefinesGates(path string) bool { return declaresGates(path) || toolchain.IsSettings(path) }

func declaresGates(path string) bool {
	return strings.HasPrefix(path, ".agentmesh/") || strings.HasPrefix(path, ".dkod/")
}

func loadPipeline(tree gitobj.Tree) (*pipeline.Pipeline, error) {
	return pipeline.Load(tree.Read, checks.Names())
}

// declaredGates returns the gates that the policy or the pipeline file sets, or nil if they are to be detected.
func declaredGates(job Job, changes []gitobj.Change) (*plan, error) {
	p := &plan{}
	if job.Policy.Verify != nil {
		for _, g := range job.Policy.Verify {
			step := pipeline.Step{Name: g.Name, Type: pipeline.Command, Run: g.Run, Timeout: g.Timeout, Required: g.Required}
			p.stages = append(p.stages, stage{gates: []gate{{Step: step}}})
		}
		return p, nil
	}
	file, err := loadPipeline(job.Base)
	if fault, _ := settingsFault(err); fault != nil && slices.ContainsFunc(pathsOf(changes), pipeline.IsPath) {
		file, err = loadPipeline(job.Tree) // otherwise a broken pipeline would block its own repair
	}
	if file == nil {
		return nil, err
	}
	p.timeout = file.Timeout
	for _, s := range file.Stages {
		next := stage{parallel: s.Parallel}
		for _, step := range s.Steps {
			step.Name = s.Name + ":" + step.Name
			next.gates = append(next.gates, gate{Step: step})
		}
		p.stages = append(p.stages, next)
	}
	return p, nil
}

func (r *Runner) plan(job Job, changes []gitobj.Change) (*plan, error) {
	p, err := declaredGates(job, changes)
	if err != nil || p != nil && len(p.stages) == 0 {
		return p, err
	}
	detect := p == nil
	if detect {
		p = &plan{}
	}
	if p.head, err = r.listings.of(job.Codebase, job.Base); err != nil {
		return nil, err
	}
	if p.trusted = p.head; job.Trusted != nil {
		if p.trusted, err = r.listings.of(job.Codebase, *job.Trusted); err != nil {
			return nil, err
		}
	}
	if p.tree = p.head; len(changes) > 0 {
		if p.tree, err = r.listings.of(job.Codebase, job.Tree); err != nil {
			return nil, err
		}
	}
	paths := pathsOf(changes)
	p.projects = toolchain.MarkBystanders(toolchain.Detect(p.head, p.tree), paths)
	// The way out of a build that we cannot run is a change to the policy, which it must not hold up.
	if detect && (len(paths) == 0 || slices.ContainsFunc(paths, func(file string) bool { return !declaresGates(file) })) {
		p.unrunnable = toolchain.Unrunnable(p.tree, p.projects, paths)
	}
	if detect && !hasAny(p.projects, toolchain.Gates[1:]...) {
		return p, p.readErr()
	}
	var detected []stage
	for _, name := range toolchain.Gates {
		preparation := name == toolchain.Install || name == toolchain.Build
		wanted := detect && name != toolchain.Install || name == toolchain.Install && job.Policy.Setup == "" && (detect || p.needsSandbox())
		if wanted && (!preparation || hasAny(p.projects, name)) {
			step := pipeline.Step{Name: string(name), Type: pipeline.Command, Required: true}
			detected = append(detected, stage{gates: []gate{{Step: step, detected: name}}})
		}
	}
	p.stages = append(detected, p.stages...)
	if p.selected, p.whyAll, err = r.selectAffected(job, changes, p); err != nil {
		return nil, err
	}
	return p, p.readErr()
}

// RequiresTests reports whether a change to the job's base must pass tests. Any required script counts, as it may be one.
func (r *Runner) RequiresTests(job Job) (bool, error) {
	if job.Policy.EvidenceProfile == policy.Structural {
		return false, nil
	}
	declared, err := declaredGates(job, nil)
	if err != nil || declared != nil {
		return err == nil && slices.ContainsFunc(declared.gates(), func(g gate) bool { return g.Required && g.Type == pipeline.Command }), err
	}
	head, err := r.listings.of(job.Codebase, job.Base)
	if err != nil {
		return false, err
	}
	return hasAny(toolchain.Detect(head, head), toolchain.Tests), head.Err
}

func hasAny(projects []toolchain.Project, gates ...toolchain.Gate) bool {
	return slices.ContainsFunc(projects, func(p toolchain.Project) bool {
		return slices.ContainsFunc(gates, func(g toolchain.Gate) bool { return len(p.Gates[g]) > 0 })
	})
}

func (p *plan) readErr() error { return cmp.Or(p.trusted.Err, p.head.Err, p.tree.Err) }

func (p *plan) gates() []gate {
	var all []gate
	for _, s := range p.stages {
		all = append(all, s.gates...)
	}
	return all
}

func (p *plan) needsSandbox() bool {
	return slices.ContainsFunc(p.gates(), func(g gate) bool { return g.Type == pipeline.Command })
}

func (p *plan) scripts() string {
	var scripts []string
	for _, g := range p.gates() {
		scripts = append(scripts, g.Run)
	}
	return strings.TrimSpace(strings.Join(scripts, "\n"))
}

// identity holds everything but the tree that the plan's results depend on.
func (p *plan) identity(job Job) string {
	// A script that is given no selection and no base has the same result whichever head it came from.
	var base gitobj.Hash
	selected := toolchain.Selection{}
	if slices.ContainsFunc(p.gates(), func(g gate) bool { return g.Run == "" && g.detected != toolchain.Install || g.ChangesetAware }) {
		base, selected = job.Base.Hash(), p.selected
	}
	return fmt.Sprintf("%q %s %q %#v %d %x %#v", job.Codebase, job.Policy.EvidenceProfile, job.Policy.Setup, p.stages, p.timeout, base[:], selected)
}
