package graph

import (
	"flag"
	"fmt"
	"go/build"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

var benchSource = flag.String("src", filepath.Join(build.Default.GOROOT, "src"), "a Go toolchain's src, for BenchmarkToolchain")

func heapMB() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkToolchain measures the graph of a large tree. New, which builds it
// from scratch, is the baseline for the incremental operations.
func BenchmarkToolchain(b *testing.B) {
	files := readFolder(b, *benchSource)
	stored, storedBytes := make([][]byte, len(files)), 0
	for i, f := range files {
		if f.Facts != nil {
			stored[i], files[i].Facts = f.Facts.Encode(), nil
			storedBytes += len(stored[i])
		}
	}
	start := heapMB()
	decode := func() {
		for i, data := range stored {
			if data != nil {
				var err error
				if files[i].Facts, err = syntax.DecodeFacts(data); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
	decode()
	g := New(files)
	heap := heapMB() - start
	b.Run("Decode", func(b *testing.B) {
		for b.Loop() {
			decode()
		}
		b.ReportMetric(float64(storedBytes)/1e6, "stored-MB")
	})
	b.Run("New", func(b *testing.B) {
		for b.Loop() {
			New(files)
		}
		b.ReportMetric(heap, "heap-MB")
		b.ReportMetric(float64(len(files)), "files")
	})
	benchmarkChanges(b, g)
	benchmarkQuestions(b, g)
}

func benchmarkChanges(b *testing.B, g *Graph) {
	edited := func(path, old, text string) []File {
		content, err := os.ReadFile(filepath.Join(*benchSource, path))
		if err != nil || !strings.Contains(string(content), old) {
			b.Fatalf("%s has no %q: %v", path, old, err)
		}
		return []File{fileOf(path, strings.Replace(string(content), old, text, 1))}
	}
	oursPaths, theirsPaths := []string{"net/http/client.go"}, []string{"net/url/url.go"}
	body := edited(oursPaths[0], "return DefaultClient.Get(url)", "strings.ToTitle(url)\nreturn DefaultClient.Get(url)")
	otherBody := edited(theirsPaths[0], "return escape(s, encodePathSegment)", "return strings.Clone(s)")
	renamed := edited(theirsPaths[0], "func PathEscape(", "func EscapePath(")
	ours := g.With(body, nil)
	b.Run("With", func(b *testing.B) {
		for b.Loop() {
			g.With(body, nil)
		}
	})
	b.Run("WithChained", func(b *testing.B) {
		at, i := g, 0
		for b.Loop() {
			i++
			at = at.With([]File{fileOf(fmt.Sprintf("new/f%d.go", i%1000), fmt.Sprintf("package p\nfunc F%d() { G%d() }", i, i))}, nil)
		}
	})
	for name, theirs := range map[string][]File{"ClashesWithABody": otherBody, "ClashesWithARename": renamed} {
		head, merged := g.With(theirs, nil), ours.With(theirs, nil)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Clashes(g, ours, head, merged, oursPaths, theirsPaths)
			}
		})
	}
	b.Run("BrokenByABody", func(b *testing.B) {
		for b.Loop() {
			Broken(g, ours, oursPaths)
		}
	})
	b.Run("BrokenByARename", func(b *testing.B) {
		after := g.With(renamed, nil)
		for b.Loop() {
			if len(Broken(g, after, theirsPaths)) == 0 {
				b.Fatal("nothing is broken")
			}
		}
	})
	b.Run("DependentsOfANewFile", func(b *testing.B) {
		added := fileOf("fresh/a.go", "package fresh\nimport \"fmt\"")
		for b.Loop() {
			g.With([]File{added}, nil).Dependents([]string{added.Path})
		}
	})
	b.Run("Dependents", func(b *testing.B) {
		for b.Loop() {
			ours.Dependents(oursPaths)
		}
	})
}

func benchmarkQuestions(b *testing.B, g *Graph) {
	var functions []place
	for f := range g.under("") {
		for i := 0; f.family == golang && !IsTest(f.Path) && !IsFixture(f.Path) && i < len(f.Facts.Symbols); i++ {
			if s := f.Facts.Symbols[i]; s.Kind == syntax.Function && s.Doc != "" {
				functions = append(functions, place{f, i})
			}
		}
	}
	for _, question := range []struct {
		name string
		ask  func(*Graph, Symbol)
	}{
		{"Outgoing", func(g *Graph, s Symbol) { g.Outgoing(s) }},
		{"Incoming", func(g *Graph, s Symbol) { g.Incoming(s, 25) }},
		{"Tests", func(g *Graph, s Symbol) { g.Tests(s, 10) }},
	} {
		b.Run(question.name, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var times []time.Duration
			for b.Loop() {
				s := functions[random.IntN(len(functions))].symbol()
				start := time.Now()
				question.ask(g, s)
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
		})
	}
}
