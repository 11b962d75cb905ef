package upstream

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// BenchmarkGoSource times each operation once on the Go toolchain's src, on a
// cluster of one, beside what plain git takes for the like. It prints a table.
func BenchmarkGoSource(b *testing.B) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(b, err)
	person := gittest.New(b)
	check(b, os.CopyFS(person.Dir, os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))))
	report := func(what string, work func()) {
		started, used := time.Now(), cpuTime(b)
		work()
		b.Logf("%-28s %6.2f s, %6.2f s of CPU", what, time.Since(started).Seconds(), (cpuTime(b) - used).Seconds())
	}
	report("git add and commit", func() { person.Commit("all", files{".agentmesh/policy.yaml": "evidence_profile: structural\n"}) })
	origin := gittest.Clone(b, person.Dir, "--bare")
	person.Git("remote", "add", "origin", origin.Dir)

	m := &team{newCluster(b), origin, person}
	report("import", func() { m.mustImport(origin.Dir, name) })
	report("first fill of the mirror", func() {
		_, err := m.mirror(b.Context(), m.head())
		check(b, err)
	})
	for i := range 10 {
		m.land("edit", files{"fmt/added" + strconv.Itoa(i) + ".go": "package fmt\n"})
	}
	report("push of 10 changes", func() {
		_, err := m.Push(b.Context(), PushRequest{})
		check(b, err)
	})
	colleague := gittest.Clone(b, origin.Dir)
	person.Git("fetch")
	person.Git("merge", "--squash", pushed)
	person.Commit("squash", nil)
	m.commitUpstream(files{"io/added.go": "package io\n"})
	report("git pull of 2 commits", func() { colleague.Git("pull") })
	report("pull of 2 commits", func() {
		result, err := m.Pull(b.Context(), PullRequest{})
		check(b, err)
		equal(b, "returned", result.Returned, 11)
	})
	const versions = 5000
	landAllOver(b, m, versions)
	report("fill of 5,000 versions", func() {
		_, err := m.mirror(b.Context(), m.head())
		check(b, err)
	})
	report("push of those", func() {
		_, err := m.Push(b.Context(), PushRequest{Branch: "many"})
		check(b, err)
	})
	m.commitUpstream(files{"io/later.go": "package io\n"})
	_, err = m.Pull(b.Context(), PullRequest{})
	check(b, err)
	for what, request := range map[string]PushRequest{"replayed on a later commit": {Branch: "replayed"}, "squashed": {Branch: "one", Squash: true}} {
		report(what, func() {
			_, err := m.Push(b.Context(), request)
			check(b, err)
		})
	}
	b.ReportMetric(0, "ns/op")
}

// landAllOver adds a line to one Go file after another.
func landAllOver(b *testing.B, m *team, versions int) {
	head := m.store.Head(m.head())
	check(b, head.Walk("", func(path string, e gitobj.Entry) error {
		if versions == 0 || !strings.HasSuffix(path, ".go") || strings.Contains(path, "testdata/") {
			return nil
		}
		versions--
		content, err := head.Blob(e.Hash)
		m.land("edit", files{path: string(content) + "\n// Edited.\n"})
		return err
	}))
}

// cpuTime counts this process and the gits that it has run.
func cpuTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		check(b, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
