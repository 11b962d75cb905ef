// Package pipeline reads dkod's .dkod/pipeline.yaml.
package pipeline

import (
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/policy/strictyaml"
)

// Path is where a codebase keeps its pipeline. The same name with ".yml" works too.
const Path = ".dkod/pipeline.yaml"

// Type says what a step does.
type Type string

// The step types.
const (
	Command      Type = "command"
	Semantic     Type = "semantic"
	AgentReview  Type = "agent-review"
	HumanApprove Type = "human-approve"
)

// Pipeline is a list of stages, which run in order.
type Pipeline struct {
	Name    string
	Timeout time.Duration
	Stages  []Stage
}

// Stage is a list of steps. Unless they are parallel, a failed required step ends it.
type Stage struct {
	Name     string
	Parallel bool
	Steps    []Step
}

// Step is one gate.
type Step struct {
	Name           string
	Type           Type
	Run            string
	Timeout        time.Duration
	Required       bool
	ChangesetAware bool
	Checks         []string
}

// IsPath reports whether path names the pipeline file.
func IsPath(path string) bool { return path == Path || path == ".dkod/pipeline.yml" }

type reader struct {
	Pipeline
	checks  []string
	allowed []string
}

// Load returns nil when there is no pipeline file. checks are the names that a semantic step may use.
func Load(read func(path string) ([]byte, error), checks []string) (*Pipeline, error) {
	root, found, err := strictyaml.Load(read, Path)
	if err != nil || !found {
		return nil, err
	}
	r := &reader{Pipeline: Pipeline{Timeout: 10 * time.Minute}, checks: checks}
	var stages strictyaml.Value // read last: they depend on allowed_commands, wherever that stands
	err = root.Read(strictyaml.Keys{
		"pipeline": r.readHeader,
		"stages":   func(v strictyaml.Value) error { stages = v; return nil },
	})
	if err == nil && !stages.IsEmpty() {
		err = strictyaml.Each(r.readStage)(stages)
	}
	switch {
	case err != nil:
		return nil, err
	case r.Name == "":
		return nil, root.Errorf("pipeline.name is missing")
	case len(r.Stages) == 0:
		return nil, root.Errorf("the pipeline has no stages")
	}
	return &r.Pipeline, nil
}

func (r *reader) readHeader(v strictyaml.Value) error {
	return v.Read(strictyaml.Keys{
		"name":    strictyaml.String(&r.Name),
		"timeout": strictyaml.Duration(&r.Timeout),
		"allowed_commands": strictyaml.Each(func(v strictyaml.Value) error {
			prefix, err := v.Text()
			r.allowed = append(r.allowed, prefix)
			return err
		}),
	})
}

func (r *reader) readStage(v strictyaml.Value) error {
	const maxStages, maxSteps = 50, 50
	var stage Stage
	err := v.Read(strictyaml.Keys{
		"name":     strictyaml.String(&stage.Name),
		"parallel": strictyaml.Bool(&stage.Parallel),
		"steps": strictyaml.Each(func(v strictyaml.Value) error {
			if len(stage.Steps) == maxSteps {
				return v.Errorf("a stage can have at most %d steps", maxSteps)
			}
			step, err := r.readStep(v)
			stage.Steps = append(stage.Steps, step)
			return err
		}),
	})
	switch {
	case err != nil:
		return err
	case stage.Name == "":
		return v.Errorf("this stage has no name")
	case len(stage.Steps) == 0:
		return v.Errorf("the stage %q has no steps", stage.Name)
	case len(r.Stages) == maxStages:
		return v.Errorf("a pipeline can have at most %d stages", maxStages)
	}
	r.Stages = append(r.Stages, stage)
	return nil
}

func (r *reader) readStep(v strictyaml.Value) (Step, error) {
	step := Step{Type: Command, Timeout: 2 * time.Minute, Required: true}
	err := v.Read(strictyaml.Keys{
		"name":            strictyaml.String(&step.Name),
		"type":            strictyaml.OneOf(&step.Type, Command, Semantic, AgentReview, HumanApprove),
		"run":             strictyaml.String(&step.Run),
		"timeout":         strictyaml.Duration(&step.Timeout),
		"required":        strictyaml.Bool(&step.Required),
		"changeset_aware": strictyaml.Bool(&step.ChangesetAware),
		"prompt":          strictyaml.String(new(string)),
		"check": strictyaml.Each(func(v strictyaml.Value) error {
			var check string
			err := strictyaml.OneOf(&check, r.checks...)(v)
			if !slices.Contains(step.Checks, check) {
				step.Checks = append(step.Checks, check)
			}
			return err
		}),
	})
	switch {
	case err != nil:
		return step, err
	case step.Name == "":
		return step, v.Errorf("this step has no name")
	case step.Type == Command && step.Run == "":
		return step, v.Errorf("the step %q has no command; give it a \"run\" key", step.Name)
	case step.Type != Command && step.Run != "":
		return step, v.Errorf("the step %q is of type %s, so its command would never run", step.Name, step.Type)
	case step.Type != Semantic && len(step.Checks) > 0:
		return step, v.Errorf("the step %q lists checks, which need \"type: semantic\"", step.Name)
	case step.Type == Command && !r.allows(step.Run):
		return step, v.Errorf("the step %q must be one plain command that starts with an entry of allowed_commands", step.Name)
	}
	if step.Type == Semantic && len(step.Checks) == 0 {
		step.Checks = r.checks
	}
	return step, nil
}

// allows has no built-in list: the sandbox, not a list, is what confines a command.
func (r *reader) allows(command string) bool {
	if r.allowed == nil {
		return true
	}
	return IsPlain(command) && slices.ContainsFunc(r.allowed, func(prefix string) bool {
		return strings.HasPrefix(command+" ", prefix+" ")
	})
}

// IsPlain reports whether command is one program and its arguments, with no shell syntax around them.
func IsPlain(command string) bool { return !strings.ContainsAny(command, ";&|<>`$()#\n") }
