package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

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
	t.Run("layout", func(t *testing.T) { testClashesOfNames(t, s) })
	t.Run("revival", func(t *testing.T) { testARemovalIsNotUndoneByAMove(t, s) })
	t.Run("positions", func(t *testing.T) { testAnArgumentKeepsItsField(t, s) })
	t.Run("memory", func(t *testing.T) { testAWriteFromMemoryUndoesNothing(t, s) })
	t.Run("untold", func(t *testing.T) { testAnAcceptedWriteOutlivesAReadAndAnEdit(t, s) })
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
		for _, path := range []string{image, notes, gone, link} {
			_, _ = left.Read(t.Context(), path) // an earlier case may have deleted it
			_, _ = right.Read(t.Context(), path)
		}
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
	right, path := disjointEdits(strict)
	reply := right.WantSubmit(conflicted)
	wantText(t, reply.ConflictBlock.ConflictingSymbols[0].YourChange.Description, "proposal", "workers := 4\n\tbatch := 64")
	_, err := right.Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL})
	check(t, err)
	right.MustMerge()
	strict.wantHead(t, path, both)

	lenient := shop{startProject(t, map[string]string{policyPath: structural + "same_symbol: merge\n"})}
	right, path = disjointEdits(lenient)
	right.MustLand()
	lenient.wantHead(t, path, both)
}

func testClashesOfNames(t *testing.T, s shop) {
	first := s.file(t, "migrate/0001_start.sql", "create table a (id int);\n")
	named := func(name string) string { return replaced(t, first, "migrate/0001_start.sql", name) }
	left, right := s.pair(t)
	left.MustWrite(named("migrate/0002_tax.sql"), "tax\n")
	right.MustWrite(named("migrate/0002_tip.sql"), "tip\n")
	left.MustLand()
	// Another write does not get it through.
	for _, text := range []string{"a tip\n", "the tip\n"} {
		wantText(t, right.WantSubmit(conflicted).String(), "one number of a series", "left")
		right.MustWrite(named("migrate/0002_tip.sql"), text)
	}
	right.Apply(deletion(named("migrate/0002_tip.sql")), put(named("migrate/0003_tip.sql"), "tip\n", 0))
	right.MustLand()

	mover, adder := s.pair(t)
	for _, name := range []string{"0001_start.sql", "0002_tax.sql", "0003_tip.sql"} {
		mover.Apply(put(named("schema/"+name), mover.MustRead(named("migrate/"+name)), 0), deletion(named("migrate/"+name)))
	}
	adder.MustWrite(named("migrate/0004_fee.sql"), "fee\n")
	mover.MustLand()
	wantText(t, adder.WantSubmit(conflicted).String(), "they renamed", "schema/")
	adder.Apply(deletion(named("migrate/0004_fee.sql")), put(named("schema/0004_fee.sql"), "fee\n", 0))
	adder.MustLand()
}

func testARemovalIsNotUndoneByAMove(t *testing.T, s shop) {
	const tax, net = "def tax(n):\n    return n\n\n\n", "def net(n):\n    return n\n"
	old := s.file(t, "prices.py", tax+net)
	moved := replaced(t, old, "prices.py", "taxes.py")
	mover, remover := s.pair(t)
	mover.Replace(old, tax, "")
	mover.MustWrite(moved, "RATE = 2\n\n\ndef tax(n):\n    return RATE * n\n")
	remover.Replace(old, tax, "")
	mover.MustLand()
	wantText(t, remover.WantSubmit(conflicted).String(), "removed tax", "moved it to")
	remover.MustRead(moved)
	remover.MustWrite(moved, "RATE = 2\n")
	remover.MustLand()
	s.wantHead(t, moved, "RATE = 2\n")
}

func testAnArgumentKeepsItsField(t *testing.T, s shop) {
	for _, order := range []string{"Field", "Call"} {
		model := s.file(t, order+"/model.py", "@dataclass\nclass "+order+":\n    x: int\n    y: int = 0\n")
		user := replaced(t, model, "model.py", "user.py")
		inserter, caller := s.pair(t)
		inserter.Replace(model, "    y:", "    w: int = 0\n    y:")
		caller.MustWrite(user, "from model import "+order+"\n\nA = "+order+"(1, 2)\n")
		first, second := inserter, caller
		if order == "Call" {
			first, second = caller, inserter
		}
		first.MustLand()
		wantText(t, second.WantSubmit(conflicted).String(), "changed its signature")
		second.Replace(user, "(1, 2)", "(1, y=2)")
		second.MustLand()
	}
}

func testAWriteFromMemoryUndoesNothing(t *testing.T, s shop) {
	const remembered = "one\ntwo\nthree\nfour\nfive\n"
	path := s.file(t, "notes.txt", remembered)
	other := s.AgentOn(t, "", "other")
	landed := other.Replace(path, "one", "1")
	other.MustWrite(path+".more", "with this, putting the notes back is no revert of the whole landing\n")
	other.MustLand()

	for _, text := range []string{remembered, replaced(t, remembered, "one", "uno")} {
		late := s.AgentOn(t, "", "late")
		late.MustWrite(path, text)
		wantText(t, late.WantSubmit(conflicted).String(), "other")
	}
	late := s.AgentOn(t, "", "late")
	late.MustWrite(path, replaced(t, remembered, "five", "5"))
	late.MustLand()
	s.wantHead(t, path, replaced(t, landed, "five", "5"))

	creator := s.AgentOn(t, "", "creator")
	creator.MustWrite(path+".new", "theirs\n")
	creator.MustWrite(path+".new.more", "with this, replacing the file is no revert of the whole landing\n")
	creator.MustLand()
	late = s.AgentOn(t, "", "late")
	late.MustWrite(path+".new", "ours\n")
	wantText(t, late.WantSubmit(conflicted).String(), "creator", "without reading it")

	// Once it has read the file, an agent may replace what it likes.
	informed := s.AgentOn(t, "", "informed")
	replacement := informed.Replace(path, "5", "cinco")
	informed.MustLand()
	s.wantHead(t, path, replacement)
}

func testAnAcceptedWriteOutlivesAReadAndAnEdit(t *testing.T, s shop) {
	const remembered = "one\ntwo\nthree\nfour\nfive\n"
	path := s.file(t, "notes.txt", remembered)
	left, right := s.pair(t)
	right.MustRead(path)
	left.Replace(path, "one", "1")
	left.MustLand()
	right.MustWrite(path+".more", "a landing moves the session to the head\n")
	right.MustLand()

	right.MustWrite(path, replaced(t, remembered, "two", "2"))
	right.Replace(path, "five", "5")
	wantText(t, right.WantSubmit(conflicted).String(), "left")
	_, err := right.Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL})
	check(t, err)
	right.MustMerge()
	s.wantHead(t, path, "1\n2\nthree\nfour\n5\n")
}

func TestEditsToOneSymbolMergeIfTheTestsPass(t *testing.T) {
	t.Parallel()
	const send = "def send(host%s):\n    log(host)\n    return post(host%s)\n"
	option := func(name string) string { return fmt.Sprintf(send, ", "+name+"=None", ", "+name+"="+name) }
	// The gate refuses two of the options together.
	s := shop{startProject(t, map[string]string{
		policyPath: "verify:\n  - {name: tests, run: '! grep fast mail.py | grep -q safe'}\n",
		"mail.py":  fmt.Sprintf(send, "", ""),
	})}
	agents := map[string]agent{}
	for _, name := range []string{"fast", "loud", "safe"} {
		agents[name] = s.AgentOn(t, "", name)
		agents[name].MustWrite("mail.py", option(name))
	}
	agents["safe"].Ready()
	agents["fast"].MustLand()

	wantReview := func() {
		t.Helper()
		review, err := agents["loud"].Reviews(t.Context(), "")
		check(t, err)
		wantText(t, fmt.Sprint(review), "merged-symbol", "send is merged with another")
	}
	agents["loud"].WantSubmit(accepted)
	wantReview()
	agents["loud"].MustLand()
	wantReview()
	s.wantHead(t, "mail.py", fmt.Sprintf(send, ", fast=None, loud=None", ", loud=loud, fast=fast"))
	log, err := s.Client.Activity().ListVersions(t.Context(), &agentmeshv1.ListVersionsRequest{})
	check(t, err)
	if last := log.Versions[0]; !last.Verified || !slices.Equal(last.MergedWithin, []string{"mail.py::send"}) || len(log.Versions[1].MergedWithin) > 0 {
		t.Errorf("the log is %v", log)
	}

	// Its own pass was on a tree without the others.
	_, err = agents["safe"].Merge(t.Context(), "")
	nodetest.WantCode(t, err, codes.FailedPrecondition, "tests failed", "Your edit to mail.py::send was merged with that of loud in v3")
	agents["safe"].WantSubmit(accepted)
	steps, _ := agents["safe"].Verify(t.Context(), nil)
	wantText(t, fmt.Sprint(steps), "was merged with that of loud")
}
