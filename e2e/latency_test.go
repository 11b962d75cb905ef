package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// timings holds how long each call took, by the call's name.
type timings map[string][]time.Duration

func (t timings) measure(name string, call func()) {
	start := time.Now()
	call()
	t[name] = append(t[name], time.Since(start))
}

func (t timings) percentile(name string, p int) time.Duration {
	sorted := slices.Sorted(slices.Values(t[name]))
	return sorted[(len(sorted)*p+99)/100-1].Round(10 * time.Microsecond)
}

// BenchmarkProtocolLatency imports all of the Go toolchain's src into three
// nodes. An agent on a follower then goes from Connect to Merge, each time in
// another file, while a second one moves the head under it.
//
//	go test ./e2e -run '^$' -bench ProtocolLatency -benchtime 500x
func BenchmarkProtocolLatency(b *testing.B) {
	source := goSource(b, "")
	nodes := startCluster(b)
	start := time.Now()
	nodes[0].run("import", source).ok(b)
	head := nodes.agreeOn("v1")
	fmt.Printf("imported %d files and %d symbols into three nodes in %s\n", head.Files, head.Symbols, time.Since(start).Round(time.Second/10))
	// The first query on a node waits for its indexes.
	for _, node := range nodes {
		_, err := node.agent("warm-up").Context(b.Context(), &dkodv1.ContextRequest{Query: "read"})
		check(b, err)
	}
	fmt.Printf("every node had built its indexes after %s\n", time.Since(start).Round(time.Second/10))

	followers := nodes.followers()
	files, other := editableGoFiles(b, followers[0]), followers[1].agent("other")
	took := timings{}
	for round := 0; b.Loop(); round++ {
		// A prime stride spreads the rounds over the whole tree.
		path := files[round*7919%len(files)]
		var a agent
		took.measure("Connect", func() { a = followers[0].agent("measured") })
		query := strings.NewReplacer("/", " ", "_", " ", ".go", "").Replace(path)
		took.measure("Context", func() {
			_, err := a.Context(b.Context(), &dkodv1.ContextRequest{Query: query, Depth: dkodv1.ContextDepth_CALL_GRAPH, IncludeTests: true, MaxTokens: 8000})
			check(b, err)
		})
		content := a.read(path) + fmt.Sprintf("\nfunc measured%d() int { return %d }\n", round, round)
		took.measure("FileWrite", func() { a.write(path, content) })
		took.measure("Submit", func() { a.submit(accepted) })
		took.measure("Verify", func() {
			steps, err := a.Verify(b.Context(), nil)
			if err != nil || len(steps.Failed()) > 0 {
				b.Fatalf("Verify of %s gave %v, %v", path, steps, err)
			}
		})
		other.write("moving/head.go", fmt.Sprintf("package moving\n\nconst Round = %d\n", round))
		other.land()
		took.measure("Merge", func() { a.merge() })
		check(b, a.Close(b.Context()))
	}
	nodes.agreeOn(fmt.Sprint("v", 1+2*len(took["Merge"])))
	measureGit(b, source, took)

	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "call\tsamples\tp50\tp99\tprotocol\tp99 inside it")
	for _, row := range []struct {
		name  string
		limit time.Duration
	}{
		{"Connect", 50 * time.Millisecond}, {"Context", 200 * time.Millisecond}, {"FileWrite", 0},
		{"Submit", 100 * time.Millisecond}, {"Verify", 30 * time.Second}, {"Merge", 50 * time.Millisecond},
		{"git worktree add", 0}, {"git grep", 0}, {"git commit", 0},
	} {
		p99, verdict := took.percentile(row.name, 99), "-\t-"
		if row.limit > 0 {
			verdict = fmt.Sprintf("< %s\t%t", row.limit, p99 < row.limit)
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\n", row.name, len(took[row.name]), took.percentile(row.name, 50), p99, verdict)
	}
	check(b, w.Flush())
}

// editableGoFiles lists the Go files that a function can be added to.
func editableGoFiles(b *testing.B, node *process) []string {
	s, err := node.client.Connect(b.Context(), client.Options{})
	check(b, err)
	listed, err := s.List(b.Context(), "")
	check(b, err)
	var files []string
	for _, file := range listed {
		if strings.HasSuffix(file.Path, ".go") && !strings.Contains(file.Path, "testdata") {
			files = append(files, file.Path)
		}
	}
	return files
}

// measureGit times what an agent would do with git on the same tree, with no
// replication and no push.
func measureGit(b *testing.B, source string, took timings) {
	git := func(args ...string) {
		cmd := exec.Command("git", slices.Concat([]string{"-C", source, "-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"}, args)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("git %v: %v\n%s", args, err, out)
		}
	}
	git("init", "-q")
	git("add", ".")
	git("commit", "-qm", "Import")
	for round := range 5 {
		worktree := filepath.Join(b.TempDir(), "worktree")
		took.measure("git worktree add", func() { git("worktree", "add", "-q", "--detach", worktree) })
		took.measure("git grep", func() { git("grep", "-c", "ReadFull") })
		writeFiles(b, source, map[string]string{"io/io.go": fmt.Sprintf("package io // ReadFull %d\n", round)})
		took.measure("git commit", func() { git("commit", "-qam", "Edit") })
	}
}
