package e2e

import (
	"flag"
	"testing"

	"github.com/prometheus/procfs"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var importedRepository = flag.String("import", "", "the git `repository` that BenchmarkImport imports")

// BenchmarkImport measures a node, with the programs that it has run, from its start through an import to its
// first answer from the graph and the search index. With -first-release it measures that build too.
func BenchmarkImport(b *testing.B) {
	if *importedRepository == "" {
		b.Skip("needs -import")
	}
	measure := func(label, build string) {
		node := newProcess(b, nil)
		node.build = build
		node.launch()
		node.awaitServing()
		cmd := command(b.Context(), "import", *importedRepository, "--data", node.dir)
		if build != "" {
			cmd.Path = build
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("import: %v\n%s", err, output)
		}
		_, err := node.agentOn(b, "", "reader").Context(b.Context(), &dkodv1.ContextRequest{Query: "read"})
		check(b, err)
		process, err := procfs.NewProc(node.info.PID)
		check(b, err)
		used, err := process.Stat()
		check(b, err)
		const ticksPerSecond = 100
		b.ReportMetric(used.CPUTime()+float64(used.CUTime+used.CSTime)/ticksPerSecond, label+"cpu-s")
		b.ReportMetric(float64(node.memory("VmHWM"))/1e6, label+"peak-MB")
		node.stop()
	}
	b.ReportMetric(0, "ns/op")
	measure("", "")
	if *firstRelease != "" {
		measure("first-", *firstRelease)
	}
}
