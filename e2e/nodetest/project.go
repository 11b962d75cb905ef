package nodetest

import (
	"os"
	"path/filepath"
	"testing"
)

const (
	// PolicyPath is where a project keeps its policy.
	PolicyPath = ".agentmesh/policy.yaml"
	// Structural is the policy for tests that are not about gates.
	Structural = "evidence_profile: structural\n"
)

// PriceSource is a Go file of three functions.
const PriceSource = `package shop

// Net is the price before tax.
func Net(cents int) int {
	return cents
}

// Tax is a fifth of the price.
func Tax(cents int) int {
	return cents / 5
}

// Tip is a tenth of the price.
func Tip(cents int) int {
	return cents / 10
}
`

// Unsettled is a merge conflict, which `syntax` refuses in a Go file that had none.
const Unsettled = "<<<<<<< ours\nvar rate = 1\n=======\nvar rate = 2\n>>>>>>> theirs\n"

// PlanSource is a Go file of one function, with two lines that can change apart.
const PlanSource = `package job

func Plan(n int) (int, int) {
	workers := 2
	batch := 16
	return workers, batch
}
`

// WriteProject writes files into a new folder named "project".
func WriteProject(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "project")
	Check(t, os.Mkdir(dir, 0o755))
	WriteFiles(t, dir, files)
	return dir
}

// WriteFiles writes files under dir, with the folders that they need.
func WriteFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Check(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// NotesProject is a small project with no gates.
func NotesProject(t testing.TB) string {
	return WriteProject(t, map[string]string{PolicyPath: Structural, "notes.go": "package notes\n\nfunc First() {}\n"})
}
