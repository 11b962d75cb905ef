package workdir

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"
)

const (
	stateName   = "state.json"
	stateFormat = 2
)

// state is what a folder remembers beside what git knows. Its JSON is a stored format.
type state struct {
	Format   int    `json:"format"`
	Node     Node   `json:"node"`
	Codebase string `json:"codebase"`
	Agent    string `json:"agent"`
	Intent   string `json:"intent"`
	Session  string `json:"session"`
	// Token is the file that the session was opened with, if that is an agent's own.
	Token client.TokenFile `json:"token,omitempty"`
	// Home is where the folder was when it last used that session.
	Home string `json:"home,omitempty"`
	// Version is what the folder was last brought to, and Commit is its commit. That is empty until the folder has been filled.
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
	// Origin is the earlier version that the present edits were begun on, if any.
	// The node looks for conflicts between files with all that has landed since.
	Origin string `json:"origin,omitempty"`
	// Kept holds the ids of such conflicts that Resolve has settled.
	Kept      [][]byte         `json:"kept,omitempty"`
	Conflicts byName[conflict] `json:"conflicts,omitempty"`
	// Markers are the lines that open and close the conflicts which were written into files since the last landing.
	Markers []string `json:"markers,omitempty"`
	// Behind holds the paths that could not be brought to Commit, with what they are an edit of instead.
	Behind byName[entry] `json:"behind,omitempty"`
	// KeptOut holds the files and folders that were ignored until another agent changed the rules.
	KeptOut byName[bool] `json:"kept_out,omitempty"`
	// Message is the one given for the next landing. Folded are those of local commits that HEAD has moved away from.
	Message string   `json:"message,omitempty"`
	Folded  []string `json:"folded,omitempty"`
	// FoldedCommits are those commits. LandedCommits are the latest local ones that have gone into a version.
	FoldedCommits []string `json:"folded_commits,omitempty"`
	LandedCommits []string `json:"landed_commits,omitempty"`
	// PurgedCommits holds, for each purge, the first commit that it has replaced.
	PurgedCommits []string `json:"purged_commits,omitempty"`
	// Purged is what the user has yet to hear of those in a report.
	Purged []Note `json:"purged,omitempty"`
	// Withheld are the secrets that may not leave the folder.
	Withheld Secrets `json:"withheld,omitempty"`
	// Sent lists what may yet land, or has landed unseen.
	Sent []sent `json:"sent,omitempty"`
	// Updating outlives a command only if that was interrupted.
	Updating *updating `json:"updating,omitempty"`
}

// sent is a tree that the folder has asked to land.
type sent struct {
	Changeset string `json:"changeset"`
	Tree      string `json:"tree"`
	// Head is the folder's HEAD at the time, and so the last local commit whose message went along.
	Head string `json:"head"`
}

func (f *Folder) load() error {
	file := filepath.Join(f.meta, stateName)
	var version struct{ Format int }
	if err := readJSON(file, &version); err != nil {
		return err
	}
	if version.Format == 1 {
		return f.loadFirstFormat(file)
	}
	if version.Format != stateFormat {
		return fmt.Errorf("the work folder %s has format version %d, and this build reads versions up to %d: upgrade agentmesh", f.git.dir, version.Format, stateFormat)
	}
	if err := readJSON(file, &f.state); err != nil {
		return err
	}
	return f.dropFirstFormat()
}

func readJSON(file string, into any) error {
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: your files are untouched; make a new work folder and copy your edits into it: %w", file, err)
	}
	return nil
}

// save stores nothing for a folder of the first format, whose conversion does that.
func (f *Folder) save() error {
	if f.first != nil {
		return nil
	}
	return f.state.saveIn(f.meta)
}

func (s *state) saveIn(meta string) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	dir, err := os.OpenRoot(meta)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := atomicfile.WriteIn(dir, stateName, text); err != nil {
		return err
	}
	return flush([]string{meta})
}

// put sets a key of a map that may be nil.
func put[T any](m *byName[T], n name, value T) {
	if *m == nil {
		*m = byName[T]{}
	}
	(*m)[n] = value
}
