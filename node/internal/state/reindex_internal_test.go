package state

import (
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// FirstFacts stands for the first extractor in tests: it finds no symbol in any file.
func FirstFacts(path string, content []byte) []*record.Part {
	return pack(factsKey(path, gitobj.BlobHash(content), 1), storedFacts{}.object(), compress)
}

// FactsByExtractor counts the stored facts of a codebase.
func (s *Store) FactsByExtractor(codebase string) (map[uint32]int, error) {
	counts, in := map[uint32]int{}, spaceOf(codebase)
	return counts, s.eachKey(in.tagged(factsTag, ""), func(key string) { counts[extractorOf(partKey(key[len(in):]))]++ })
}

func TestTheNewestStepHasThisBuildsExtractor(t *testing.T) {
	if got := steps[NewestClusterVersion].extractor; got != syntax.ExtractorVersion || steps[FirstClusterVersion].extractor != 1 {
		t.Errorf("the newest cluster version has extractor %d, and this build %d: name it in a step that is not released", got, syntax.ExtractorVersion)
	}
}
