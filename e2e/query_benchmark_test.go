package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// BenchmarkContext asks a node that holds the Go toolchain's src, over gRPC: in
// quiet, and then while another agent lands one change after another.
func BenchmarkContext(b *testing.B) {
	p := startNode(b, goSource(b, ""))
	questions := goQuestions(b)
	for _, state := range []string{"quiet", "merging"} {
		for _, c := range []struct {
			name    string
			request *dkodv1.ContextRequest
		}{
			{"signatures", &dkodv1.ContextRequest{}},
			{"full+dependencies", &dkodv1.ContextRequest{Depth: dkodv1.ContextDepth_FULL, IncludeDependencies: true}},
			{"call_graph", &dkodv1.ContextRequest{Depth: dkodv1.ContextDepth_CALL_GRAPH}},
			{"call_graph+tests", &dkodv1.ContextRequest{Depth: dkodv1.ContextDepth_CALL_GRAPH, IncludeTests: true}},
		} {
			b.Run(state+"/"+c.name, func(b *testing.B) {
				reader := p.agentOn(b, "", "reader")
				ask := func(i int) {
					c.request.Query = questions[i%len(questions)]
					_, err := reader.Context(b.Context(), c.request)
					check(b, err)
				}
				ask(0) // waits for the index to be built
				if state == "merging" {
					defer keepLanding(b, p.agentOn(b, "", "writer").Session)()
				}
				var times []time.Duration
				for i := 0; b.Loop(); i++ {
					if i%len(questions) == 0 { // so that the reader too follows the head
						_, err := reader.Sync(b.Context())
						check(b, err)
					}
					start := time.Now()
					ask(i)
					times = append(times, time.Since(start))
				}
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
				b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
			})
		}
	}
}

func goQuestions(b *testing.B) []string {
	var questions []string
	for _, name := range []string{"questions.tsv", "tuning.tsv"} {
		content, err := os.ReadFile("../semantic/search/testdata/" + name)
		check(b, err)
		for line := range strings.Lines(string(content)) {
			if columns := strings.Split(line, "\t"); columns[0] == "go" {
				questions = append(questions, columns[1])
			}
		}
	}
	return questions
}

// keepLanding adds functions to real files until stop is called, which reports the rate.
func keepLanding(b *testing.B, writer *client.Session) (stop func()) {
	paths := []string{"net/url/url.go", "bufio/bufio.go", "sort/sort.go", "os/file.go", "sync/pool.go"}
	land := func(ctx context.Context, path string) error {
		content, err := writer.Read(ctx, path)
		if err != nil {
			return err
		}
		_, writeErr := writer.Write(ctx, path, fmt.Appendf(content, "\nfunc added%d() {}\n", time.Now().UnixNano()))
		_, err = writer.Land(ctx, "Add a function")
		return errors.Join(writeErr, err)
	}
	var stopped atomic.Bool
	var running sync.WaitGroup
	landed, start := 0, time.Now()
	running.Go(func() {
		for ; !stopped.Load(); landed++ {
			if err := land(b.Context(), paths[landed%len(paths)]); err != nil {
				b.Error(err)
				return
			}
		}
	})
	return func() {
		stopped.Store(true)
		running.Wait()
		b.ReportMetric(float64(landed)/time.Since(start).Seconds(), "merges/s")
	}
}
