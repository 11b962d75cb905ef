package verify

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// unitKeys works out the keys of one tree's units. A nil one gives none.
//
// A key covers the command and the toolchains, the sources that the unit can import, and
// every file that is not such a source. It follows the rules by which Reach narrows a run.
type unitKeys struct {
	tree    gitobj.Tree
	reach   Reach
	inputs  *graph.Inputs
	setting string
	// loadedByAll are the files that every test may load.
	loadedByAll []string
	digests     map[string]string // of the inputs, by the unit's path
}

// keysFor returns nil where the tree's units cannot be judged apart.
func (e *execution) keysFor(tree gitobj.Tree, g *graph.Graph) *unitKeys {
	if e.job.Policy.EvidenceProfile != policy.Standard || e.job.Trusted != nil {
		return nil
	}
	reach, err := e.runner.Reach(e.job.Codebase, tree, g)
	// The head's gates judge a change, so those of the change's tree are not enough to go by.
	if err != nil || reach.scripted || e.job.Policy.Setup != "" || e.plan.scripts() != "" {
		return nil
	}
	// Files that pass apart can fail together by their names.
	if slices.ContainsFunc(e.changes, func(c gitobj.Change) bool { return reach.clashing(c.Path) != "" }) {
		return nil
	}
	return &unitKeys{
		tree: tree, reach: reach, inputs: g.Inputs(), digests: map[string]string{},
		setting:     fmt.Sprintf("%q %q", e.job.Codebase, e.report.Environment),
		loadedByAll: reach.listing.Under(".", toolchain.LoadedByAll),
	}
}

func (k *unitKeys) of(unit checkout.Unit) (key verdictKey, ok bool) {
	if k == nil {
		return key, false
	}
	digest, known := k.digests[unit.Path]
	if !known {
		digest = k.digestInputs(unit.Path)
		k.digests[unit.Path] = digest
	}
	return sha256.Sum256(fmt.Appendf(nil, "unit %s %q %q %s", k.setting, unit.Command, unit.Path, digest)), digest != ""
}

// digestInputs hashes what a test file, or the Go package in a folder, can depend on. It returns "" if the graph cannot follow that kind of file.
func (k *unitKeys) digestInputs(unit string) string {
	own := k.ownFiles(unit)
	if len(own) == 0 || slices.ContainsFunc(own, func(file string) bool { return !k.reach.narrows(file) }) {
		return ""
	}
	files, certain := k.inputs.Of(slices.Concat(own, k.loadedByAll))
	if !certain || slices.ContainsFunc(files, k.reach.mayUseAnyFile) {
		return "tree " + k.tree.Hash().String()
	}
	hash := sha256.New()
	hash.Write([]byte(k.reach.othersDigest()))
	for _, file := range files {
		entry, err := k.tree.File(file)
		if err != nil {
			return ""
		}
		fmt.Fprintf(hash, "%s\x00%o %s", file, entry.Mode, entry.Hash[:])
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (k *unitKeys) ownFiles(unit string) (files []string) {
	if k.reach.listing.Has(unit) {
		return []string{unit}
	}
	folder := unit
	if unit == "." {
		folder = ""
	}
	entries, _ := k.tree.List(folder) // a folder that cannot be read has no files, and so no key
	for _, entry := range entries {
		if entry.Mode != gitobj.ModeDir && path.Ext(entry.Name) == ".go" {
			files = append(files, path.Join(folder, entry.Name))
		}
	}
	return files
}
