package state_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func manyFunctions(random *rand.Rand, count int) (functions []string) {
	for i := range count {
		functions = append(functions, fmt.Sprintf("func F%d() uint64 { return %d }\n", i, random.Uint64()))
	}
	return functions
}

func TestEveryVersionReadsBackAndASmallEditTakesLittleRoom(t *testing.T) {
	const versions = 60
	random := rand.New(rand.NewPCG(1, 1))
	functions := manyFunctions(random, 1000)
	text := func() string { return strings.Join(functions, "") }
	m := newMachine(t, map[string]string{"dir/a.go": "package p\n" + text()})
	imported, want := len(dump(t, m.Store)), []string{text()}
	for i := range versions {
		at := random.IntN(len(functions))
		functions[at] = fmt.Sprintf("func F%d() uint64 { return %d }\n", at, i)
		check(t, m.log.Do(t.Context(), m.submit(fmt.Sprint(i), goFile("dir/a.go", text()))))
		want = append(want, text())
	}
	if grown := len(dump(t, m.Store)) - imported; grown > versions*imported/5 {
		t.Errorf("%d edits of one line took %d bytes, and the import %d", versions, grown, imported)
	}

	// Contents that no delta suits: another text altogether, a short one, none, and the first again.
	for i, other := range []string{strings.Join(manyFunctions(random, 1000), ""), "var x int\n", "", want[0]} {
		check(t, m.log.Do(t.Context(), m.submit(fmt.Sprint("other", i), goFile("dir/a.go", other))))
		want = append(want, other)
	}
	restored, _ := statetest.Open(t)
	check(t, restored.Restore(bytes.NewReader(dump(t, m.Store))))
	for i, text := range want {
		tree, err := restored.VersionTree(name, uint64(i+1))
		check(t, err)
		if got, err := tree.Read("dir/a.go"); err != nil || string(got) != "package p\n"+text {
			t.Fatalf("version %d reads back otherwise: %v", i+1, err)
		}
	}
	checked, err := restored.Check(t.Context(), func(int) error { return nil })
	if err != nil || len(checked[0].Problems) > 0 {
		t.Errorf("the check gave %v, %v", checked, err)
	}
}

func TestADeltaWithoutItsBaseIsRefused(t *testing.T) {
	functions := manyFunctions(rand.New(rand.NewPCG(1, 1)), 100)
	m := newMachine(t, map[string]string{"a.go": "package p\n" + strings.Join(functions, "")})
	head := m.Head(m.head())
	tree, err := head.With([]gitobj.Put{goFile("a.go", strings.Join(slices.Delete(functions, 3, 4), ""))})
	check(t, err)
	upload := m.NewUpload(m.log, name)
	check(t, upload.AddTree(t.Context(), head, tree))
	parts, err := upload.Finish(t.Context())
	check(t, err)

	command := &record.Command{Codebase: name, Action: &record.Command_PutParts{PutParts: &record.PutParts{Parts: parts}}}
	newMachine(t, nil).wantRefused(command, record.Refusal_REFUSAL_INVALID)
	check(t, m.log.Do(t.Context(), command))
}
