package verify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Listing is what a node runs for a tree.
type Listing struct {
	Setup []Listed
	Gates []Listed
	// Problems keep the gates from running on this node. Each names its cause and the next step.
	Problems []string
}

// Listed is one command of a Listing.
type Listed struct {
	Name     string // of the step that reports it
	Run      string // for sh, at the root of the tree; empty for a step that runs no command
	From     string // the file that it comes from
	Required bool
	Network  bool
	Timeout  time.Duration

	guessed bool // the project may never have run it this way
}

// List returns what would run for the job's tree. It runs none of it.
func (r *Runner) List(job Job) (Listing, error) {
	var l Listing
	if job.Policy.EvidenceProfile == policy.Structural {
		return l, nil
	}
	job.Base = job.Tree
	p, err := r.plan(job, nil)
	if err != nil {
		fault, err := settingsFault(err)
		for _, f := range fault {
			l.Problems = append(l.Problems, strings.TrimSpace(describeFinding(f))+". "+f.Suggestion)
		}
		return l, err
	}
	if p.unrunnable != nil {
		l.addProblem(*p.unrunnable)
	}
	if p.needsSandbox() {
		l.listSetup(job, p)
		l.listProblems(r, job, p)
	}
	declaredIn := policy.Path
	if job.Policy.Verify == nil {
		declaredIn = ".dkod/pipeline.yaml"
	}
	for _, g := range p.gates() {
		if g.detected == "" {
			l.Gates = append(l.Gates, Listed{Name: g.Name, Run: g.Run, From: declaredIn, Required: g.Required, Timeout: g.Timeout})
			continue
		}
		for _, project := range p.projects {
			for _, c := range project.Gates[g.detected] {
				listed := Listed{Name: g.Name, Run: toolchain.From(c.Dir, c.Line()), From: cmp.Or(c.From, project.From), Required: true, Timeout: checkout.Timeout}
				listed.guessed = c.Blame == toolchain.IfHeadPasses && g.detected != toolchain.Build
				if g.detected == toolchain.Install {
					l.Setup = append(l.Setup, listed)
				} else {
					l.Gates = append(l.Gates, listed)
				}
			}
		}
	}
	return l, nil
}

func (l *Listing) listSetup(job Job, p *plan) {
	if job.Policy.Setup != "" {
		l.Setup = []Listed{{Name: dependencies, Run: job.Policy.Setup, From: policy.Path, Required: true, Network: true}}
		return
	}
	for _, project := range p.projects {
		for _, step := range project.Fetch {
			if step.Ask == nil { // a question to a tool is no part of an install by hand
				l.Setup = append(l.Setup, Listed{Name: dependencies, Run: toolchain.From(project.Dir, step.Line()), From: project.From, Required: !step.Optional, Network: true})
			}
		}
	}
	for _, project := range p.projects {
		for _, c := range project.Prepare {
			l.Setup = append(l.Setup, Listed{Name: dependencies, Run: toolchain.From(project.Dir, c.Line()), From: project.From})
		}
	}
}

func (l *Listing) listProblems(r *Runner, job Job, p *plan) {
	host, err := r.host()
	if err != nil {
		l.Problems = append(l.Problems, err.Error())
		return
	}
	if job.Policy.Setup != "" || p.scripts() != "" { // scripts say for themselves what they lack
		return
	}
	for _, project := range p.projects {
		if tool, lacks := host.Lacks(project); lacks {
			l.addProblem(checkout.MissingTool(tool))
		} else if project.Refusal != nil {
			l.addProblem(*project.Refusal)
		}
	}
}

func (l *Listing) addProblem(r toolchain.Refusal) {
	if problem := r.Cause + ". " + r.Advice; !slices.Contains(l.Problems, problem) {
		l.Problems = append(l.Problems, problem)
	}
}

// Policy returns the listing as the text of a policy file.
func (l Listing) Policy() string {
	var text strings.Builder
	text.WriteString("# Save this as " + policy.Path + " in a work folder. An operator must land it, or grant it.\n")
	// JSON's way of quoting is YAML's too.
	quoted := func(s string) string {
		var spelled strings.Builder
		encoder := json.NewEncoder(&spelled)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(s) // a string always encodes
		return strings.TrimSpace(spelled.String())
	}
	if len(l.Setup) > 0 && l.Setup[0].From == policy.Path {
		fmt.Fprintf(&text, "setup: %s\n", quoted(l.Setup[0].Run))
	} else {
		text.WriteString("# Dependencies are installed as detected. A setup script takes the place of that, and has the network:\n# setup: make deps\n")
	}
	gates := slices.DeleteFunc(slices.Clone(l.Gates), func(g Listed) bool { return g.Run == "" })
	if len(gates) == 0 {
		return text.String() + "# Nothing to run was detected. Name the project's commands:\n# verify:\n#   - {name: tests, run: make test}\n"
	}
	text.WriteString("# These run whole, in order, and every failure counts, also one that the head has already.\nverify:\n")
	used := map[string]int{}
	for _, g := range gates {
		name := strings.TrimPrefix(g.Name, "affected_")
		if used[name]++; used[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, used[name])
		}
		fmt.Fprintf(&text, "  - name: %s\n    run: %s\n", quoted(name), quoted(g.Run))
		if g.guessed {
			text.WriteString("    required: false # a guess: require it once `agentmesh gates --run` shows that it passes\n")
		} else if !g.Required {
			text.WriteString("    required: false\n")
		}
		if g.Timeout != policy.DefaultGateTimeout {
			fmt.Fprintf(&text, "    timeout: %s\n", g.Timeout)
		}
	}
	return text.String()
}
