package node_test

import (
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func TestMergesOfTrees(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	t.Run("renames", func(t *testing.T) { testRenameTakesTheEdit(t, s) })
	t.Run("clashes", func(t *testing.T) { testClashesOfFiles(t, s) })
	t.Run("manual", func(t *testing.T) { testManualTextIsIndented(t, s) })
	t.Run("policy", func(t *testing.T) { testSameSymbolPolicy(t, s) })
}

func put(path, content string, mode agentmeshv1.FileMode) *agentmeshv1.FileEdit {
	return &agentmeshv1.FileEdit{Path: []byte(path), Content: []byte(content), Mode: mode}
}

func deletion(path string) *agentmeshv1.FileEdit {
	return &agentmeshv1.FileEdit{Path: []byte(path), Delete: true}
}

func testRenameTakesTheEdit(t *testing.T, s shop) {
	for _, order := range []string{"rename", "edit"} {
		old := s.file(t, order+"/plan.go", nodetest.PlanSource)
		renamed := replaced(t, old, "plan.go", "schedule.go")
		mover, editor := s.pair(t)
		mover.Apply(deletion(old), put(renamed, nodetest.PlanSource+"\nvar Limit = 9\n", 0))
		edited := editor.Replace(old, "16", "64")
		if order == "rename" {
			mover.MustLand()
			editor.MustLand()
		} else {
			editor.MustLand()
			mover.MustLand()
		}
		s.wantHead(t, renamed, edited+"\nvar Limit = 9\n")
		if _, err := s.AgentOn(t, "", "reader").Read(t.Context(), old); err == nil {
			t.Errorf("%s first: the old file is still there", order)
		}
	}
}

func testClashesOfFiles(t *testing.T, s shop) {
	const executable, symlink = agentmeshv1.FileMode_FILE_MODE_EXECUTABLE, agentmeshv1.FileMode_FILE_MODE_SYMLINK
	image, notes := s.file(t, "logo.png", "\x00a\n\n\nb\n"), s.file(t, "notes.txt", "a\n")
	gone, link, dir := s.file(t, "gone.txt", "b\n"), s.file(t, "link.txt", "c\n"), t.Name()+"/"
	for _, c := range []struct {
		first, second *agentmeshv1.FileEdit
		reason        string
	}{
		{put(image, "\x00A\n\n\nb\n", 0), put(image, "\x00a\n\n\nB\n", 0), "binary"},
		{put(dir+"new.py", "a = 1\n", 0), put(dir+"new.py", "b = 1\n", 0), "both sides added the file"},
		{deletion(gone), put(gone, "edited\n", 0), "they deleted the file"},
		{put(notes, "edited\n", 0), deletion(notes), "you deleted the file"},
		{put(dir+"docs", "a file\n", 0), put(dir+"docs/a.md", "in a folder\n", 0), "a folder on the other"},
		{put(dir+"run", "make\n", executable), put(dir+"run", "make\n", 0), "executable"},
		{put(link, "notes.txt", symlink), put(link, "edited\n", 0), "symlink"},
	} {
		left, right := s.pair(t)
		left.Apply(c.first)
		right.Apply(c.second)
		left.MustLand()
		// Saying it again must not get it through.
		for range 2 {
			reply := right.WantSubmit(conflicted)
			wantText(t, reply.String(), c.reason, "<entire file>", "left")
		}
	}
}

func testManualTextIsIndented(t *testing.T, s shop) {
	const cart = "class Cart:\r\n    def total(self):\r\n        return 1\r\n"
	path := s.file(t, "cart.py", cart)
	left, right := s.pair(t)
	left.Replace(path, "1", "2")
	right.Replace(path, "1", "3")
	left.MustLand()
	right.WantSubmit(conflicted)
	_, err := right.Resolve(t.Context(), &dkodv1.ResolveRequest{
		Resolution:    dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL,
		ConflictId:    new(path + "::Cart.total"),
		ManualContent: new("def total(self):\n    return 5\n"),
	})
	check(t, err)
	right.MustMerge()
	s.wantHead(t, path, replaced(t, cart, "1", "5"))
}

func testSameSymbolPolicy(t *testing.T, strict shop) {
	both := strings.NewReplacer("2", "4", "16", "64").Replace(nodetest.PlanSource)
	disjointEdits := func(s shop) (agent, string) {
		path := s.file(t, "plan.go", nodetest.PlanSource)
		left, right := s.pair(t)
		left.Replace(path, "2", "4")
		right.Replace(path, "16", "64")
		left.MustLand()
		return right, path
	}
	right, _ := disjointEdits(strict)
	reply := right.WantSubmit(conflicted)
	wantText(t, reply.ConflictBlock.ConflictingSymbols[0].YourChange.Description, "proposal", "workers := 4\n\tbatch := 64")

	lenient := shop{startProject(t, map[string]string{policyPath: structural + "same_symbol: merge\n"})}
	right, path := disjointEdits(lenient)
	right.MustLand()
	lenient.wantHead(t, path, both)
}
