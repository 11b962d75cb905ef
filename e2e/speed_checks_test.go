package e2e

import (
	"regexp"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
)

// BenchmarkStorageChecks lands the same changes, in turns, on three nodes of this build and on three of a build
// with no checksums of records, hashing of reads, marks or checks for room.
//
//	go test ./e2e -run '^$' -bench StorageChecks -benchtime 1x -load 30s
func BenchmarkStorageChecks(b *testing.B) {
	unchecked := buildMutant(b, []mutation{
		{"internal/badgerdb/record.go", regexp.MustCompile(`ExpiresAt: checksum\(key, value\)`), ""},
		{"internal/badgerdb/mark.go", regexp.MustCompile(`_ = m.write\(\)`), ""},
		{"internal/badgerdb/open.go", regexp.MustCompile(`txn.SetEntry\(witness\)`), "error(nil)"},
		{"internal/badgerdb/room.go", regexp.MustCompile(`free := freeBytes\(dir\)`), "free := int64(ampleRoom)"},
		{"node/internal/gitobj/object.go", regexp.MustCompile(`sum := sha1.New\(\)`), "if true { return true }; $0"},
	})
	source := goSource(b, "net")
	r := &rig{files: editableFiles(b, source), statement: "\n\t_ = %d\n"}
	type side struct {
		nodes   cluster
		writers []*writer
		load    landingLoad
	}
	start := func(build string) *side {
		s := &side{}
		for args := []string{source}; len(s.nodes) < 3; args = []string{"--join", s.nodes[0].invite()} {
			p := newProcess(b, nil, args...)
			p.build = build
			p.start()
			s.nodes = append(s.nodes, p)
		}
		nodetest.AwaitThreeVoters(s.nodes.apis()...)
		for i := range loadAgents {
			s.writers = append(s.writers, r.newWriter(b, s.nodes[i%len(s.nodes)], share(r.files, i, loadAgents)))
		}
		return s
	}
	with, without := start(""), start(unchecked)
	const turns = 10
	for range turns {
		for _, s := range []*side{with, without, without, with} {
			s.load.add(r.landFor(b, "checks", s.nodes, s.writers, *loadFor/turns/2, (*writer).landAtOnce))
		}
	}
	b.ReportMetric(with.load.perSecond(), "landings/s-with")
	b.ReportMetric(without.load.perSecond(), "landings/s-without")
	b.ReportMetric(100*(1-with.load.perSecond()/without.load.perSecond()), "%-fewer")
	b.ReportMetric(100*(float64(with.load.cpuEach())/float64(without.load.cpuEach())-1), "%-more-CPU")
}
