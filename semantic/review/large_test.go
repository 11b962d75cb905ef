package review

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkLargeFile reviews the addition and the removal of one file. The time
// for each function should not grow with their number.
func BenchmarkLargeFile(b *testing.B) {
	for path, function := range map[string]string{"a.go": "func F%d() { F%d() }\n", "a.py": "def f%d():\n    f%d()\nx = 1\n"} {
		for _, functions := range []int{1000, 10000} {
			var text strings.Builder
			if path == "a.go" {
				text.WriteString("package a\n")
			}
			for i := range functions {
				fmt.Fprintf(&text, function, i, i/2)
			}
			file := map[string]string{path: text.String()}
			added, removed := changeOf(nil, file), changeOf(file, map[string]string{path: ""})
			b.Run(fmt.Sprint(path, "/", functions), func(b *testing.B) {
				for b.Loop() {
					for _, change := range []Change{added, removed} {
						if report, err := Local(change); err != nil || len(report) == 0 {
							b.Fatal(report, err)
						}
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*functions), "µs/function")
			})
		}
	}
}
