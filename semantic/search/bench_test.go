package search

import (
	"fmt"
	gobuild "go/build"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/graph"
)

func heapMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkToolchain measures the index of the Go toolchain's src. New, which
// builds it from scratch, is the baseline for With.
func BenchmarkToolchain(b *testing.B) {
	tr := readTree(b, filepath.Join(gobuild.Default.GOROOT, "src"))
	b.Run("New", func(b *testing.B) {
		var index *Index
		before := heapMB()
		for b.Loop() {
			var err error
			if index, err = New(tr.files, tr.blobs.read); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(heapMB()-before, "heap-MB")
		runtime.KeepAlive(index)
	})
	b.Run("With", func(b *testing.B) {
		index := tr.index
		for i := 0; b.Loop(); i++ {
			var err error
			if index, err = index.With([]graph.File{tr.files[i*7919%len(tr.files)]}, nil, tr.blobs.read); err != nil {
				b.Fatal(err)
			}
		}
	})
	g, index := tr.graph, tr.index
	tr = tree{}
	benchmarkManyVersions(b, g, index)
}

// benchmarkManyVersions swaps one file in the graph and the index, 5,000 times
// an iteration. Every version has names that no earlier one had. The first
// round is the baseline for the others.
func benchmarkManyVersions(b *testing.B, g *graph.Graph, index *Index) {
	const rounds, swaps, paths = 4, 5000, 500
	version := 0
	for round := range rounds {
		b.Run(fmt.Sprint("Versions", round+1), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				for range swaps {
					version++
					content := blobs{}
					text := fmt.Sprintf("package p\n\n// F%[1]d is new.\nfunc F%[1]d() { G%[1]d(H%[1]d) }\n", version)
					put := []graph.File{content.file(fmt.Sprintf("new/f%d.go", version%paths), text)}
					var err error
					if index, err = index.With(put, nil, content.read); err != nil {
						b.Fatal(err)
					}
					g = g.With(put, nil)
				}
			}
			b.ReportMetric(heapMB(), "heap-MB")
		})
	}
}

// BenchmarkLongTask shows that past the limit of what is read, a task's length costs nothing.
func BenchmarkLongTask(b *testing.B) {
	tr := readTree(b, filepath.Join(gobuild.Default.GOROOT, "src", "net"))
	var text strings.Builder
	for _, file := range tr.files {
		text.Write(tr.blobs[file.Blob])
	}
	for _, size := range []int{1 << 10, 8 << 10, 64 << 10, 2 << 20} {
		b.Run(fmt.Sprint(size>>10, "KiB"), func(b *testing.B) {
			for b.Loop() {
				tr.search(text.String()[:size], DefaultLimit)
			}
		})
	}
}
