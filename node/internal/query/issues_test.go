package query

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

var (
	issuesFile  = flag.String("issues", "", "moatless-tools' swebench_lite_all_evaluations.json, for TestIssues")
	project     = flag.String("project", "sympy/sympy", "the project whose issues to run")
	clone       = flag.String("clone", "", "a clone of that project")
	issuesHalf  = flag.String("half", "all", "the issues to run: tuning, held-out or all")
	factsFolder = flag.String("facts", "", "a folder that keeps parsed files between runs")
)

// issue is a task of SWE-bench, with the symbols that its fix changed.
type issue struct {
	ID      string              `json:"instance_id"`
	Project string              `json:"repo"`
	Commit  string              `json:"base_commit"`
	Text    string              `json:"problem_statement"`
	Changed map[string][]string `json:"expected_spans"`
}

// rankIn is the place of the first function that the fix changed, from 1, or 0.
func (i issue) rankIn(reply *dkodv1.ContextResponse) int {
	return 1 + slices.IndexFunc(reply.Symbols, func(result *dkodv1.SymbolResult) bool {
		s := result.Symbol
		name, _, _ := strings.Cut(s.QualifiedName, "#")
		return s.Kind == string(syntax.Function) && slices.Contains(i.Changed[s.FilePath], name)
	})
}

func (i issue) fileRankIn(reply *dkodv1.ContextResponse) int {
	return 1 + slices.IndexFunc(reply.Symbols, func(result *dkodv1.SymbolResult) bool {
		_, changed := i.Changed[result.Symbol.FilePath]
		return changed
	})
}

func readIssues(t *testing.T) []issue {
	content, err := os.ReadFile(*issuesFile)
	check(t, err)
	var issues []issue
	check(t, json.Unmarshal(content, &issues))
	issues = slices.DeleteFunc(issues, func(i issue) bool { return i.Project != *project })
	slices.SortFunc(issues, func(a, b issue) int { return strings.Compare(a.ID, b.ID) })
	return issues
}

// TestIssues gives Context the text of real issues, each at the commit before its fix.
// docs/context.md says how to run it.
func TestIssues(t *testing.T) {
	if *issuesFile == "" {
		t.Skip("needs -issues and -clone")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	repository := openClone(t, *clone)
	v := newView(t, nil)
	functions, files := map[string][]int{}, map[string][]int{}
	var cpu, wall []time.Duration
	for n, issue := range readIssues(t) {
		half := [2]string{"tuning", "held-out"}[n%2]
		if *issuesHalf != "all" && *issuesHalf != half {
			continue
		}
		v = moveView(t, v, repository.treeOf(t, issue.Commit))
		began, spent := time.Now(), threadTime(t)
		reply, err := Context(t.Context(), v, &dkodv1.ContextRequest{Query: issue.Text})
		check(t, err)
		cpu, wall = append(cpu, threadTime(t)-spent), append(wall, time.Since(began))
		for _, group := range []string{half, "all"} {
			functions[group] = append(functions[group], issue.rankIn(reply))
			files[group] = append(files[group], issue.fileRankIn(reply))
		}
		t.Logf("rank %2d, of its file %2d  %s  %s", issue.rankIn(reply), issue.fileRankIn(reply), half, issue.ID)
	}
	if len(cpu) == 0 {
		t.Fatalf("%s has no issues of %s in the half %q", *issuesFile, *project, *issuesHalf)
	}
	for _, group := range []string{"tuning", "held-out", "all"} {
		ranks := functions[group]
		t.Logf("%-8s of %d: first %d, top five %d, top ten %d; its file in the top ten %d",
			group, len(ranks), within(ranks, 1), within(ranks, 5), within(ranks, 10), within(files[group], 10))
	}
	t.Logf("CPU time: median %v, longest %v", slices.Sorted(slices.Values(cpu))[len(cpu)/2], slices.Max(cpu))
	t.Logf("wall time: median %v, longest %v", slices.Sorted(slices.Values(wall))[len(wall)/2], slices.Max(wall))
	if within(functions["all"], 10)*100 < 40*len(cpu) {
		t.Error("fewer than 40% of the issues have a changed function in the top ten")
	}
}

func within(ranks []int, place int) int {
	return len(slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return rank == 0 || rank > place }))
}

// moveView swaps the files that differ, as a node does when its head moves.
func moveView(t *testing.T, v View, to gitobj.Tree) View {
	changes, err := v.Tree.Diff(to)
	check(t, err)
	var put []graph.File
	var remove []string
	for _, c := range changes {
		if c.After.Exists() {
			put = append(put, keptGraphFile(t, to, c))
		} else {
			remove = append(remove, c.Path)
		}
	}
	var index *search.Index
	index, err = v.Index.With(put, remove, contentOf(to))
	check(t, err)
	return View{Tree: to, Graph: v.Graph.With(put, remove), Index: index}
}

func keptGraphFile(t *testing.T, tree gitobj.Tree, c gitobj.Change) graph.File {
	kept := filepath.Join(*factsFolder, fmt.Sprint(syntax.ExtractorVersion, "-", c.After.Hash, "-", path.Base(c.Path)))
	keeps := *factsFolder != "" && !graph.IsManifest(c.Path)
	if encoded, err := os.ReadFile(kept); keeps && err == nil {
		facts, err := syntax.DecodeFacts(encoded)
		check(t, err)
		return graph.File{Path: c.Path, Blob: c.After.Hash, Facts: facts}
	}
	file, err := state.GraphFile(syntax.ExtractorVersion, tree, c.Path, c.After)
	check(t, err)
	if keeps && file.Facts != nil {
		check(t, os.WriteFile(kept, file.Facts.Encode(), 0o600))
	}
	return file
}

// gitClone reads a repository's objects through git.
type gitClone struct {
	folders *gitobj.Folders

	mu      sync.Mutex
	asks    io.Writer
	answers *bufio.Reader
}

func openClone(t *testing.T, dir string) *gitClone {
	git := exec.Command("git", "-C", dir, "cat-file", "--batch")
	asks, err := git.StdinPipe()
	check(t, err)
	answers, err := git.StdoutPipe()
	check(t, err)
	check(t, git.Start())
	t.Cleanup(func() {
		check(t, asks.Close())
		check(t, git.Wait())
	})
	return &gitClone{folders: gitobj.NewFolders(16 << 20), asks: asks, answers: bufio.NewReader(answers)}
}

func (c *gitClone) Folders() *gitobj.Folders { return c.folders }

func (c *gitClone) Object(h gitobj.Hash) (gitobj.Object, error) { return c.read(h.String()) }

func (c *gitClone) treeOf(t *testing.T, commit string) gitobj.Tree {
	root, err := c.read(commit + "^{tree}")
	check(t, err)
	return gitobj.NewTree(c, root.Hash())
}

func (c *gitClone) read(name string) (gitobj.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := fmt.Fprintln(c.asks, name); err != nil {
		return gitobj.Object{}, err
	}
	var hash, kind string
	var size int
	if _, err := fmt.Fscanln(c.answers, &hash, &kind, &size); err != nil {
		return gitobj.Object{}, fmt.Errorf("the clone has no object %s: %w", name, err)
	}
	data := make([]byte, size+len("\n"))
	_, err := io.ReadFull(c.answers, data)
	return gitobj.Object{Type: map[string]gitobj.ObjectType{"tree": gitobj.TreeObject, "blob": gitobj.BlobObject}[kind], Data: data[:size]}, err
}
