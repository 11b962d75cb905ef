package query

import (
	"flag"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/search"
)

var goSource = flag.String("src", "", "the Go toolchain's src folder, for the benchmarks")

var readGoSource = sync.OnceValues(func() (View, error) {
	texts := make(map[string]string)
	root := os.DirFS(*goSource)
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		texts[path] = string(content)
		return err
	})
	if err != nil {
		return View{}, err
	}
	return viewOf(gitobj.MemoryTree(texts))
})

func largeView(b *testing.B) View {
	b.Helper()
	if *goSource == "" {
		b.Skip("needs -src")
	}
	v, err := readGoSource()
	check(b, err)
	return v
}

// threadTime is the calling thread's CPU time, which other load on the machine hardly changes.
func threadTime(b testing.TB) time.Duration {
	var now unix.Timespec
	check(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

// measureCPU starts a clock. The function that it returns reports the CPU time of one iteration.
func measureCPU(b *testing.B) (report func()) {
	runtime.LockOSThread()
	start := threadTime(b)
	return func() {
		b.ReportMetric((threadTime(b)-start).Seconds()*1000/float64(b.N), "cpu-ms/op")
		runtime.UnlockOSThread()
	}
}

func BenchmarkSearchText(b *testing.B) {
	v := largeView(b)
	for _, request := range []*agentmeshv1.SearchTextRequest{
		{Pattern: "MaxIdleConnsPerHost"},
		{Pattern: "too many open files", IgnoreCase: true},
		{Pattern: `func \(.*\) Shutdown\(`, Regex: true},
	} {
		b.Run(request.Pattern+"/indexed", func(b *testing.B) {
			defer measureCPU(b)()
			for b.Loop() {
				_, err := SearchText(b.Context(), v, request)
				check(b, err)
			}
		})
		b.Run(request.Pattern+"/every_file", func(b *testing.B) {
			pattern, err := compilePattern(request)
			check(b, err)
			defer measureCPU(b)()
			for b.Loop() {
				for file := range v.Graph.Files() {
					content, err := v.Tree.Blob(file.Blob)
					check(b, err)
					_ = slices.Collect(pattern.lines(b.Context(), search.Text(content)))
				}
			}
		})
	}
}

func BenchmarkCodeMap(b *testing.B) {
	v := largeView(b)
	defer measureCPU(b)()
	for b.Loop() {
		_, err := CodeMap(b.Context(), v, &agentmeshv1.CodeMapRequest{})
		check(b, err)
	}
}

func BenchmarkContext(b *testing.B) {
	v := largeView(b)
	table, err := os.ReadFile("../../../semantic/search/testdata/questions.tsv")
	check(b, err)
	var questions []string
	for line := range strings.Lines(string(table)) {
		if columns := strings.Split(line, "\t"); columns[0] == "go" {
			questions = append(questions, columns[1])
		}
	}
	request := &dkodv1.ContextRequest{Depth: dkodv1.ContextDepth_CALL_GRAPH, IncludeTests: true, MaxTokens: 8000}
	defer measureCPU(b)()
	for i := 0; b.Loop(); i++ {
		request.Query = questions[i%len(questions)]
		_, err := Context(b.Context(), v, request)
		check(b, err)
	}
}
