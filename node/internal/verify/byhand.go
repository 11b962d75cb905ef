package verify

import "github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"

// SetupByHand returns the install of the job's tree for a checkout outside the sandbox: lines for sh, at its root.
// A checkout needs its dependencies whichever gates the policy asks for.
func (r *Runner) SetupByHand(job Job) (lines []string, err error) {
	if job.Policy.Setup != "" {
		return []string{job.Policy.Setup}, nil
	}
	tree, err := r.listings.of(job.Codebase, job.Tree)
	if err != nil {
		return nil, err
	}
	for _, project := range toolchain.Detect(tree, tree) {
		for _, line := range project.ByHand {
			lines = append(lines, toolchain.From(project.Dir, line))
		}
	}
	return lines, nil
}
