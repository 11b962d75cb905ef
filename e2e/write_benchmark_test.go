package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// BenchmarkWriteInALargeSession reads and writes a file in a session of 5,000
// changed files. Its baseline is the same in a session of one, in turns.
func BenchmarkWriteInALargeSession(b *testing.B) {
	p := startNode(b, writeProject(b, map[string]string{policyPath: structural}))
	small, large := p.agentOn(b, "", "small"), p.agentOn(b, "", "large")
	source := func(number int) string { return fmt.Sprintf("package p\n\nfunc F() int { return %d }\n", number) }
	for folder := range 50 {
		var edits []*agentmeshv1.FileEdit
		for file := range 100 {
			edits = append(edits, &agentmeshv1.FileEdit{Path: fmt.Appendf(nil, "p%d/f%d.go", folder, file), Content: []byte(source(100*folder + file))})
		}
		_, err := large.Edit(b.Context(), edits...)
		check(b, err)
	}
	const path = "p25/f50.go"
	small.write(path, source(0))
	var times [2][]time.Duration
	for round := 5000; b.Loop(); round++ {
		for i, a := range []agent{small, large} {
			start := time.Now()
			a.read(path)
			a.write(path, source(2*round+i))
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(median(times[0]), "1-file-ms")
	b.ReportMetric(median(times[1]), "5000-files-ms")
	b.ReportMetric(median(times[1])/median(times[0]), "ratio")
}
