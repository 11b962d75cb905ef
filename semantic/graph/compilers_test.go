package graph

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

var (
	comparedRepository = flag.String("repository", "", "a git `checkout` whose references TestReferencesAgainstCompiler compares")
	comparedCompiler   = flag.String("compiler", "typescript", "typescript or pyright")
	compilerTools      = flag.String("tools", ".", "a `folder` where npm has installed that compiler")
	compilerAnswers    = flag.String("answers", "", "a `file` that keeps the compiler's answers from one run to the next")
)

// sourcePlace is a line, from 1, and a count of bytes in it.
type sourcePlace struct {
	Path         string
	Line, Column int
}

// compilerAnswer is a name that means something in another file or, with no targets, one that the compiler cannot resolve.
type compilerAnswer struct {
	sourcePlace
	Name    string
	Targets []compilerTarget
}

type compilerTarget struct {
	sourcePlace
	Level string // top, member or inner
}

func askCompiler(t *testing.T) (answers []compilerAnswer) {
	output, err := os.ReadFile(*compilerAnswers)
	if err != nil {
		command := exec.CommandContext(t.Context(), "node", "testdata/compilers/typescript.cjs", *compilerTools, *comparedRepository)
		if *comparedCompiler == "pyright" {
			command = exec.CommandContext(t.Context(), "python3", "testdata/compilers/pyright.py", *compilerTools, *comparedRepository)
		}
		command.Stderr = os.Stderr
		if output, err = command.Output(); err == nil && *compilerAnswers != "" {
			err = os.WriteFile(*compilerAnswers, output, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for line := range bytes.Lines(output) {
		var answer compilerAnswer
		if err := json.Unmarshal(line, &answer); err != nil {
			t.Fatal(err)
		}
		answers = append(answers, answer)
	}
	return answers
}

// symbolFinder finds the innermost symbols at a place. The names of one declaration share their span.
func symbolFinder(t *testing.T, g *Graph) func(sourcePlace) []place {
	lineStarts := map[string][]int{}
	return func(at sourcePlace) (found []place) {
		f := g.file(at.Path)
		if f == nil || f.Facts == nil {
			return nil
		}
		if lineStarts[at.Path] == nil {
			content, err := os.ReadFile(filepath.Join(*comparedRepository, at.Path))
			if err != nil {
				t.Fatal(err)
			}
			starts := []int{0}
			for line := range bytes.Lines(content) {
				starts = append(starts, starts[len(starts)-1]+len(line))
			}
			lineStarts[at.Path] = starts
		}
		offset := lineStarts[at.Path][at.Line-1] + at.Column
		for i, s := range f.Facts.Symbols {
			if s.Start <= offset && offset < s.End {
				found = append(slices.DeleteFunc(found, func(p place) bool { return p.outline().Start != s.Start }), place{f, i})
			}
		}
		return found
	}
}

// TestReferencesAgainstCompiler compares the edges between files with what a compiler resolves. docs/graph.md defines the measure.
func TestReferencesAgainstCompiler(t *testing.T) {
	if *comparedRepository == "" {
		t.Skip("needs -repository")
	}
	g := New(readFolder(t, *comparedRepository))
	symbolsAt := symbolFinder(t, g)
	name := func(p place) string { return p.file.Path + ":" + p.qualifiedName() }

	edges, spellings := map[[2]place]bool{}, map[[2]place]string{} // whether each is certain, and the name that makes it
	for f := range g.under("") {
		isPython := *comparedCompiler == "pyright"
		if isPython != (f.family == python) || !isPython && (f.family != javascript || f.Facts.Language.IsComponent()) {
			continue
		}
		r := g.resolver()
		for _, u := range f.Uses {
			if f.text(f.Exprs[f.Exprs[u.Expr].Of].Name) == refs.FixtureScope {
				continue // pytest passes these by name, which no compiler follows
			}
			for _, l := range r.links(f, u) {
				// A construction also leads to the constructor, which its text does not name.
				isImplied := u.Kind == refs.Call && slices.Contains([]string{"constructor", "__init__"}, l.to.outline().Name) && f.text(f.Exprs[u.Expr].Name) != refs.Constructor
				if pair := [2]place{l.from, l.to}; l.to.file != f && !isImplied && !l.to.file.Facts.Language.IsComponent() {
					edges[pair], spellings[pair] = edges[pair] || l.certain, f.text(f.Exprs[u.Expr].Name)
				}
			}
		}
	}

	type spelled struct {
		in   place
		name string
	}
	confirmed, unresolved := map[[2]place]bool{}, map[spelled]bool{}
	found := map[string]map[string]bool{"top": {}, "member": {}, "inner": {}}
	for _, answer := range askCompiler(t) {
		from := place{g.file(answer.Path), -1}
		around := symbolsAt(answer.sourcePlace)
		if len(around) == 0 {
			around = []place{from}
		}
		from = around[len(around)-1]
		if len(answer.Targets) == 0 {
			for _, twin := range around {
				unresolved[spelled{twin, answer.Name}] = true
			}
			continue
		}
		// Of several declarations, such as overloads or the members of a union's types, any one will do.
		hit := false
		for _, target := range answer.Targets {
			for _, to := range symbolsAt(target.sourcePlace) {
				if target.Level != "inner" || to.outline().Name == answer.Name {
					for _, twin := range around {
						_, has := edges[[2]place{twin, to}]
						confirmed[[2]place{twin, to}], hit = true, hit || has
					}
				}
			}
		}
		if first := answer.Targets[0]; !slices.ContainsFunc(answer.Targets, func(other compilerTarget) bool { return other.Path == answer.Path }) {
			reference := fmt.Sprintf("%s:%d from %s", first.Path, first.Line, name(from))
			found[first.Level][reference] = found[first.Level][reference] || hit
		}
	}

	recall := map[string]*ratio{"top": {}, "member": {}, "inner": {}}
	for level, references := range found {
		for _, reference := range slices.Sorted(maps.Keys(references)) {
			if recall[level].add(references[reference]); !references[reference] {
				t.Log("missed", level, reference)
			}
		}
	}
	var precision, certainPrecision ratio
	unjudged := 0
	for pair, certain := range edges {
		if !confirmed[pair] && unresolved[spelled{pair[0], spellings[pair]}] {
			unjudged++
			continue
		}
		if precision.add(confirmed[pair]); certain {
			certainPrecision.add(confirmed[pair])
		}
		if !confirmed[pair] {
			t.Log("wrong, and certain:", certain, name(pair[1]), "from", name(pair[0]))
		}
	}
	both := ratio{recall["top"].hits + recall["member"].hits, recall["top"].of + recall["member"].of}
	all := ratio{both.hits + recall["inner"].hits, both.of + recall["inner"].of}
	t.Logf("recall %v (top-level names %v, members %v; with inner declarations %v); precision %v (certain edges %v), and %d edges that the compiler cannot judge",
		both, recall["top"], recall["member"], all, precision, certainPrecision, unjudged)
	if both.percent() < 90 || precision.percent() < 98 {
		t.Error("want 90% recall and 98% precision")
	}
}
