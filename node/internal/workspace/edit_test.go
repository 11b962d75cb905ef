package workspace_test

import (
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAConflictElsewhereInAFileDoesNotLetAnUnseenSymbolBeOverwritten(t *testing.T) {
	r := newRig(map[string]string{"a.go": numbers{0, 0, 0}.text()})
	r.land("a.go", numbers{1, 0, 0}.text())
	check(t, r.sync())
	r.land("a.go", numbers{1, 2, 0}.text())
	check(t, r.write(workspace.Write{Path: "a.go", Content: []byte(numbers{0, 3, 0}.text())}))
	check(t, r.sync())

	modify := workspace.Write{Path: "a.go", Symbol: &workspace.Change{Symbol: "F0", Source: "func F0() int { return 4 }"}}
	if err := r.write(modify); fault.KindOf(err) != fault.Precondition {
		t.Fatalf("a change of F0, whose new text the agent never saw, gave %v:\n%s", err, r.outward())
	}
	check(t, r.Quote("a.go", "F0"))
	check(t, r.write(modify))
	if _, view := r.trees(); numbersIn(view, "a.go") != (numbers{4, 2, 0}) || !r.HasConflicts() {
		t.Errorf("once it has seen F0, the change gives\n%s", r.outward())
	}
}
