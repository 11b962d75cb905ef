package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/agentmesh/agentmesh/"

// layers is the table of packages in docs/architecture.md. A package may import
// its own folders and the rows below its own.
var layers = [][]string{
	{"e2e", "docs"},
	{"cmd"},
	{"node"},
	{"node/internal/web", "node/internal/rpc", "node/internal/monitor", "node/internal/doctor"},
	{"node/mcp", "node/workdir"},
	{"node/client", "node/internal/query"},
	{"node/api"},
	{"node/internal/delegation"},
	{"node/internal/session", "node/internal/upstream", "node/internal/preflight"},
	{"node/internal/landing", "node/internal/auth", "node/internal/admin"},
	{"node/internal/gates", "node/internal/landing/schedule"},
	{"node/internal/workspace"},
	{"node/internal/verify", "node/internal/rebase", "node/internal/oversight"},
	{"node/internal/index"},
	{"node/internal/state"},
	{"node/internal/gitobj"},
	{"node/internal/policy", "node/internal/disk", "internal/cache"},
	{"node/internal/fault", "node/internal/patch", "node/internal/eventfilter", "node/internal/excerpt"},
	{"mesh/agh", "mesh/natsbridge", "mesh", "consensus"},
	{"semantic/review", "semantic/search"},
	{"semantic/merge", "semantic/graph"},
	{"semantic/syntax"},
	{"semantic/internal", "envelope"},
	{"internal"},
}

// placeOf finds the longest entry that is the package or holds it.
func placeOf(pkg string) (entry string, row int) {
	for i, layer := range layers {
		for _, candidate := range layer {
			// A new folder of the node must get a row of its own.
			holds := candidate != "node" && strings.HasPrefix(pkg, candidate+"/")
			if (pkg == candidate || holds) && len(candidate) > len(entry) {
				entry, row = candidate, i
			}
		}
	}
	return entry, row
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}`, module+"...").Output()
	check(t, err)
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		pkg := strings.TrimPrefix(fields[0], module)
		entry, row := placeOf(pkg)
		if entry == "" {
			t.Errorf("%s has no place in the table of packages", pkg)
			continue
		}
		for imported := range strings.FieldsSeq(fields[1]) {
			imported, ours := strings.CutPrefix(imported, module)
			if other, otherRow := placeOf(imported); ours && other != entry && otherRow <= row {
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			}
		}
		pure := entry == "envelope" || strings.HasPrefix(entry, "semantic")
		portable := slices.Contains([]string{"envelope", "node/client", "node/mcp", "node/workdir"}, entry)
		for dep := range strings.FieldsSeq(fields[2]) {
			if pure && dep == "net" || portable && strings.Contains(dep, "tree-sitter") {
				t.Errorf("%s must not depend on %s", pkg, dep)
			}
		}
	}
}
