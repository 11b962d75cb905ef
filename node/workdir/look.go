package workdir

import (
	"context"
	"io"
	"slices"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Edits lists the files that a landing would send. Each one's text is "added", "changed" or "deleted".
type Edits []Note

func describe(snap *snapshot) Edits {
	edits := Edits{}
	for _, n := range snap.edits.names() {
		how := "changed"
		if edit := snap.edits[n]; !edit.from.exists() {
			how = "added"
		} else if !edit.to.exists() {
			how = "deleted"
		}
		edits = append(edits, Note{string(n), how})
	}
	return edits
}

// Doubtful returns the new files that would have been left out, but for `git add`, with why.
func (e Edits) Doubtful() (notes []Note) {
	for _, edit := range e {
		if why := whyUnmeant(name(edit.Path)); edit.Text == "added" && why != "" {
			notes = append(notes, Note{edit.Path, why})
		}
	}
	return notes
}

// Status is how a folder stands.
type Status struct {
	Codebase  string `json:"codebase"`
	Agent     string `json:"agent"`
	Intent    string `json:"intent"`
	Version   string `json:"version"`
	Edits     Edits  `json:"edits"`
	LeftOut   []Note `json:"left_out,omitempty"`
	Conflicts []Note `json:"conflicts,omitempty"`
	// Leaks are the edits that add a withheld secret.
	Leaks []Note `json:"leaks,omitempty"`
	// Purged is as in the Report of the next sync or landing.
	Purged []Note `json:"purged,omitempty"`
	// Obstacle says what must be put right in git before a sync or a landing.
	Obstacle string `json:"obstacle,omitempty"`
	// Submitted says that the node has these very edits as a submission. Sent says that a landing was asked for, and has not ended here.
	Submitted bool   `json:"submitted,omitempty"`
	Sent      bool   `json:"sent,omitempty"`
	Changeset string `json:"changeset,omitempty"`
	// Overlaps are the symbols that other agents are changing too.
	Overlaps []*dkodv1.ConflictWarning `json:"overlaps,omitempty"`
	// Landed is what an interrupted Land turns out to have landed. The folder still shows it as edits, until Sync or Land.
	Landed *agentmeshv1.LandedTree `json:"landed,omitempty"`
	// Held is as in a Report.
	Held *agentmeshv1.HeldChange `json:"held,omitempty"`
	// Untold is why the node has not heard of the edits, if it has not. What it would have said is then unknown.
	Untold error `json:"-"`

	snap *snapshot
}

// Look reads the folder, and tells the node of its edits, so that other agents are warned of them. It changes no file.
func (f *Folder) Look(ctx context.Context, c *client.Client) (Status, error) {
	s, untold := f.begin(ctx, c)
	if untold != nil {
		if f.first != nil || f.state.Commit == "" || f.state.Updating != nil {
			return Status{}, untold
		}
		s = nil
	}
	snap, err := f.snapshot(ctx, s)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Codebase: f.state.Codebase, Agent: f.state.Agent, Intent: f.state.Intent, Version: f.state.Version,
		Edits: describe(snap), LeftOut: snap.leftOut, Leaks: snap.leaking(), Purged: f.state.Purged, Untold: untold, snap: snap,
	}
	if snap.obstacle != nil {
		status.Obstacle = snap.obstacle.Error()
	}
	if status.Conflicts, err = f.allConflicts(ctx, snap); err != nil {
		return Status{}, err
	}
	if s != nil {
		var at *standing
		if at, status.Untold = f.share(ctx, s, snap); at != nil {
			status.Changeset, status.Overlaps, status.Landed, status.Held = at.changeset, at.overlaps, at.landed, at.held
			status.Submitted, status.Sent = at.sameAsSubmitted, at.sameAsSubmitted && len(f.state.Sent) > 0
		}
	}
	return status, nil
}

// WritePatch prints a status's edits as a git patch.
func (f *Folder) WritePatch(ctx context.Context, status Status, out io.Writer) error {
	snap := status.snap
	files := slices.DeleteFunc(snap.edits.names(), func(n name) bool { return snap.leaks[n] != Note{} })
	if len(files) == 0 {
		return nil
	}
	args := []string{"diff-tree", "-p", "--binary", "--find-renames", "--ignore-submodules", snap.base, snap.tree, "--"}
	// The tree also differs from its base where the folder is behind.
	if len(f.state.Behind)+len(snap.leaks) > 0 {
		for _, n := range files {
			args = append(args, string(n))
		}
	}
	_, err := f.git.stream(ctx, nil, out, args...)
	return err
}
