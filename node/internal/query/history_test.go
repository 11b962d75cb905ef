package query

import (
	"fmt"
	"strings"
	"testing"
	"time"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

// mainLine is a codebase in a real store.
type mainLine struct {
	Versions
	log state.Log
}

func newMainLine(t *testing.T, files map[string]string) *mainLine {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "shop", files)
	return &mainLine{Versions{Store: store, Codebase: "shop", Latest: 1}, log}
}

// land makes the next version, of exactly these files.
func (m *mainLine) land(t *testing.T, agent string, files map[string]string, symbols ...*record.SymbolChange) {
	t.Helper()
	head, err := m.Store.Codebase(m.Codebase)
	check(t, err)
	tree := gitobj.MemoryTree(files)
	commit, err := gitobj.Commit{Tree: tree.Hash(), Name: agent, Time: time.Unix(1, 0), Message: "Change\n"}.Encode()
	check(t, err)
	treeHash, commitHash := tree.Hash(), commit.Hash()
	upload := m.Store.NewUpload(m.log, m.Codebase)
	check(t, upload.AddTree(t.Context(), m.Store.Head(head), tree))
	check(t, upload.AddObject(t.Context(), commitHash, commit))
	check(t, upload.Flush(t.Context()))
	check(t, m.log.Do(t.Context(), &record.Command{Codebase: m.Codebase, Action: &record.Command_Submit{Submit: &record.Submit{
		Changeset: &record.Changeset{Id: agent, Submission: 1, Owner: []byte(agent), BaseVersion: m.Latest, Tree: treeHash[:]},
	}}}))
	m.Latest++
	check(t, m.log.Do(t.Context(), &record.Command{Codebase: m.Codebase, Action: &record.Command_Land{Land: &record.Land{
		Parent: head.Commit,
		Versions: []*record.Version{{
			Number: m.Latest, Commit: commitHash[:], Tree: treeHash[:], ChangesetId: agent, Submission: 1, Agent: agent, Symbols: symbols,
		}},
	}}}))
}

// history follows the page tokens to the end.
func (m *mainLine) history(t *testing.T, symbol string, limit uint32) ([]string, error) {
	t.Helper()
	tree, err := m.Store.VersionTree(m.Codebase, m.Latest)
	check(t, err)
	v, err := viewOf(tree)
	check(t, err)
	var lines []string
	for request := (&agentmeshv1.SymbolHistoryRequest{Symbol: symbol, Limit: limit}); ; {
		response, err := SymbolHistory(t.Context(), v, m.Versions, request)
		for _, r := range response.GetRevisions() {
			lines = append(lines, strings.TrimSpace(fmt.Sprintln(r.Version, r.Change, r.Path, r.Agent, r.Rationale)))
		}
		if request.PageToken = response.GetNextPageToken(); request.PageToken == "" {
			return lines, err
		}
	}
}

func TestSymbolHistory(t *testing.T) {
	class := func(rate int) string {
		return fmt.Sprintf("class Tax:\n    def rate(self):\n        return %d\n", rate)
	}
	const other = "def other():\n    pass\n\n"
	m := newMainLine(t, map[string]string{"a.py": class(1)})
	m.land(t, "raiser", map[string]string{"a.py": class(2)},
		&record.SymbolChange{Path: []byte("a.py"), Name: "Tax.rate", Change: "modified", Rationale: "new law"})
	m.land(t, "adder", map[string]string{"a.py": other + class(2)})
	m.land(t, "mover", map[string]string{"b.py": class(2)},
		&record.SymbolChange{Path: []byte("a.py"), Name: "Tax", Change: "deleted"})

	for _, pageSize := range []uint32{0, 1} {
		lines, err := m.history(t, "Tax", pageSize)
		check(t, err)
		wantEqual(t, "a class that moved", lines, "v4 moved b.py mover", "v2 modified a.py raiser new law", "v1 imported a.py")
	}
	lines, err := m.history(t, "a.py::other", 0)
	check(t, err)
	wantEqual(t, "a deleted function", lines, "v4 deleted a.py mover", "v3 added a.py adder")

	_, err = m.history(t, "a.py::never", 0)
	wantRefusal(t, err, fault.NotFound, "no symbol")
	_, err = SymbolHistory(t.Context(), View{}, m.Versions, &agentmeshv1.SymbolHistoryRequest{PageToken: place{9, "a.py", "Tax"}.token()})
	wantRefusal(t, err, fault.Invalid, "page token")
}
