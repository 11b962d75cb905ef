package review

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/semantic/graph"
)

var (
	historyRepo    = flag.String("repo", "", "a git repository whose latest commits TestHistory reviews")
	historyCommits = flag.Int("commits", 100, "how many commits that change code it reviews")
	historyShow    = flag.String("show", "", "a category of finding to print, beside errors")
)

// TestHistory reviews real commits, each against its first parent. A well-kept
// project's commits are sound, so nearly every error would be a false one.
func TestHistory(t *testing.T) {
	if *historyRepo == "" {
		t.Skip("needs -repo")
	}
	repo := openRepository(t, *historyRepo)
	log := []string{"log", "--first-parent", "--format=%H", fmt.Sprint("-", *historyCommits), "--", "*.go", "*.py", "*.ts", "*.js", "*.rs", "*.java"}
	commits := strings.Fields(repo.git(log...))
	slices.Reverse(commits)

	g, at := graph.New(nil), strings.TrimSpace(repo.git("hash-object", "-t", "tree", "--stdin"))
	withErrors, findings, scores := 0, map[string]int{}, map[int]int{}
	var times []time.Duration
	for _, commit := range commits {
		before, _ := repo.advance(g, at, commit+"^")
		after, paths := repo.advance(before, commit+"^", commit)
		g, at = after, commit
		start := cpuTime(t)
		report, err := Local(Change{Before: before, After: after, Paths: paths, Content: repo.blobs.read})
		if err != nil {
			t.Fatal(err)
		}
		times = append(times, cpuTime(t)-start)
		scores[report.Score()]++
		if report.TopSeverity() == Error {
			withErrors++
		}
		for _, f := range report {
			findings[fmt.Sprint(f.Severity, " ", f.Category)]++
			if f.Severity == Error || string(f.Category) == *historyShow {
				t.Logf("%.9s %s %s:%d: %s", commit, f.Severity, f.Path, f.Line, f.Message)
			}
		}
	}
	slices.Sort(times)
	t.Logf("%d commits up to %.9s, %d with an error; scores %v; findings %v; CPU time: median %v, most %v",
		len(commits), at, withErrors, scores, findings, times[len(times)/2], times[len(times)-1])
	if withErrors*20 > len(commits) {
		t.Error("more than 5% of the commits have an error")
	}
}

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// TestMergeHistory looks for clashes in real merges. What was committed is
// taken to be sound, so nearly every clash would be a false one.
func TestMergeHistory(t *testing.T) {
	if *historyRepo == "" {
		t.Skip("needs -repo")
	}
	repo := openRepository(t, *historyRepo)
	g, at := graph.New(nil), strings.TrimSpace(repo.git("hash-object", "-t", "tree", "--stdin"))
	merges, clashing := 0, 0
	for line := range strings.Lines(repo.git("log", "--first-parent", "--min-parents=2", "--max-parents=2", "--format=%H %P")) {
		ids := strings.Fields(line)
		fork := strings.TrimSpace(repo.git("merge-base", ids[1], ids[2]))
		if fork == ids[1] {
			continue // only one side changed
		}
		head, _ := repo.advance(g, at, ids[1])
		g, at = head, ids[1]
		base, theirsPaths := repo.advance(head, ids[1], fork)
		ours, oursPaths := repo.advance(base, fork, ids[2])
		merged, _ := repo.advance(head, ids[1], ids[0])
		clashes := graph.Clashes(base, ours, head, merged, oursPaths, theirsPaths)
		if len(clashes) > 0 {
			clashing++
			t.Logf("%.9s: %+v", ids[0], clashes)
		}
		if merges++; merges == *historyCommits {
			break
		}
	}
	t.Logf("%d merges of two changed sides, %d with a clash", merges, clashing)
	if clashing*20 > merges {
		t.Error("more than 5% of the merges have a clash")
	}
}

type repository struct {
	t       *testing.T
	dir     string
	blobs   blobs
	files   map[string]graph.File // by hash and path
	request io.Writer
	reply   *bufio.Reader
}

func openRepository(t *testing.T, dir string) *repository {
	reader := exec.CommandContext(t.Context(), "git", "-C", dir, "cat-file", "--batch")
	request, _ := reader.StdinPipe()
	reply, _ := reader.StdoutPipe()
	if err := reader.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = reader.Wait() }) // the test's context has ended it
	return &repository{t, dir, blobs{}, map[string]graph.File{}, request, bufio.NewReader(reply)}
}

func (r *repository) git(args ...string) string {
	out, err := exec.Command("git", append([]string{"-C", r.dir}, args...)...).Output()
	if err != nil {
		r.t.Fatalf("git %v: %v", args, err)
	}
	return string(out)
}

// blob returns an object's content; nil for a submodule, or what a partial clone lacks.
func (r *repository) blob(hash string) []byte {
	fmt.Fprintln(r.request, hash)
	header, err := r.reply.ReadString('\n')
	if err != nil {
		r.t.Fatal(err)
	}
	var size int
	if _, err := fmt.Sscanf(header, hash+" blob %d", &size); err != nil {
		return nil
	}
	content := make([]byte, size+1)
	if _, err := io.ReadFull(r.reply, content); err != nil {
		r.t.Fatal(err)
	}
	return content[:size]
}

// advance takes a graph from one commit to another.
func (r *repository) advance(g *graph.Graph, from, to string) (*graph.Graph, []string) {
	var put []graph.File
	var remove, paths []string
	fields := strings.Split(r.git("diff-tree", "-r", "-z", "--no-renames", from, to), "\x00")
	for i := 0; i+1 < len(fields); i += 2 {
		entry, path := strings.Fields(fields[i]), fields[i+1]
		if paths = append(paths, path); entry[4] == "D" {
			remove = append(remove, path)
			continue
		}
		if _, known := r.files[entry[3]+path]; !known {
			r.files[entry[3]+path] = r.blobs.file(path, r.blob(entry[3]))
		}
		put = append(put, r.files[entry[3]+path])
	}
	return g.With(put, remove), paths
}
