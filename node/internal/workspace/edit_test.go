package workspace_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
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

func TestAWriteCostsTheSameInALargeWorkspace(t *testing.T) {
	allocations := func(files int) float64 {
		r := newRig(nil)
		var writes []workspace.Write
		for i := range files {
			writes = append(writes, workspace.Write{Path: fmt.Sprintf("p%d/f%d.txt", i%50, i), Content: fmt.Append(nil, i)})
		}
		check(t, r.write(writes...))
		round := 0
		return testing.AllocsPerRun(20, func() {
			round++
			change := &workspace.Change{Source: fmt.Sprint("round ", round), Rationale: "why"}
			must(r.Read("p0/f0.txt", r.commit))
			check(t, r.write(workspace.Write{Path: "p0/f0.txt", Symbol: change}))
		})
	}
	if small, large := allocations(1), allocations(2000); large > 1.5*small {
		t.Errorf("a read and a write allocate %v times among 2,000 files, and %v times alone", large, small)
	}
}

// The workspace tells files from folders without building its tree, so the tree is the judge.
func TestANameIsAFileOrAFolderAsInTheTree(t *testing.T) {
	names := []string{"a", "a/a", "a/b", "a/a/a", "a.b", "b", "b/a"}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(map[string]string{"a/a": "0", "a/b": "0", "b": "0"})
		for step := range 30 {
			_, view := r.trees()
			var writes []workspace.Write
			var puts []gitobj.Put
			for _, i := range random.Perm(len(names))[:1+random.IntN(3)] {
				w := workspace.Write{Path: names[i], Content: fmt.Append(nil, random.IntN(2))}
				put := gitobj.PutFile(w.Path, gitobj.ModeFile, w.Content)
				if must(view.File(w.Path)).Exists() && random.IntN(3) > 0 {
					w.Delete, put = true, gitobj.Put{Path: w.Path}
				}
				writes, puts = append(writes, w), append(puts, put)
			}
			want, wantErr := view.With(puts)
			if wantErr != nil {
				want = view
			}
			err := r.write(writes...)
			base, got := r.trees()
			if (err == nil) != (wantErr == nil) || got.Hash() != want.Hash() || !slices.Equal(r.Modified(), gitobj.Paths(must(base.Diff(want)))) {
				t.Fatalf("seed %d, step %d: %+v gave %v, and the tree %v:\n%s", seed, step, writes, err, wantErr, r.outward())
			}
			for _, name := range names {
				_, err := r.Read(name, r.commit)
				if isFolder := must(want.Entry(name)).Mode == gitobj.ModeDir; isFolder != strings.Contains(fmt.Sprint(err), "is a folder") {
					t.Fatalf("seed %d, step %d: reading %s gave %v:\n%s", seed, step, name, err, r.outward())
				}
			}
		}
	}
}

func TestEveryAcceptedRationaleFitsInTheSubmission(t *testing.T) {
	r := newRig(nil)
	explain := func(file int) error {
		change := &workspace.Change{Operation: workspace.Add, Source: "text", Rationale: strings.Repeat("x", 8<<10)}
		return r.write(workspace.Write{Path: fmt.Sprint(file), Symbol: change})
	}
	const fit = 11
	for file := range fit {
		check(t, explain(file))
	}
	r.restart()
	if err := explain(fit); fault.KindOf(err) != fault.Limit {
		t.Errorf("one rationale too many gave %v", err)
	}
	check(t, r.write(workspace.Write{Path: "0", Delete: true}))
	check(t, explain(fit))
	if got := len(r.SymbolRecords()); got != fit {
		t.Errorf("the submission has %d rationales of %d", got, fit)
	}
}

func TestAConflictOfAnEarlierBuildStaysOpenWhereThisOneMerges(t *testing.T) {
	r := newRig(map[string]string{".gitignore": "a\n"})
	check(t, r.write(workspace.Write{Path: ".gitignore", Content: []byte("a\nb\n")}))
	r.land(".gitignore", "a\nc\n")
	r.Workspace = workspace.Load(source{r}, workspace.Header{Origin: 1, Base: 2}, map[string]workspace.Draft{".gitignore": {Conflict: &workspace.FileConflict{
		Base: must(r.versions[0].File(".gitignore")), Ours: *r.Draft(".gitignore").Edited, Theirs: must(r.versions[1].File(".gitignore")),
	}}}, map[gitobj.Hash]int{r.Draft(".gitignore").Edited.Hash: 4})

	open := must(r.Choose(""))
	if len(open) != 1 || string(open[0].Proposal) != "a\nb\nc\n" {
		t.Fatalf("open conflicts: %+v", open)
	}
	check(t, r.edit(func(e *workspace.Edit) error {
		return e.Resolve(open[0], rebase.Choice{Side: rebase.Manual, Text: open[0].Proposal})
	}))
	if _, view := r.trees(); r.HasConflicts() || string(must(view.Read(".gitignore"))) != "a\nb\nc\n" {
		t.Errorf("once settled, it gives\n%s", r.outward())
	}
}
