package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var (
	loadFor    = flag.Duration("load", 15*time.Second, "how long BenchmarkBesideGit keeps up each load")
	soakFor    = flag.Duration("soak", 0, "how long BenchmarkBesideGit soaks; 0 lands 20,000 versions and stops")
	profileDir = flag.String("profiles", "", "a folder for the nodes' profiles under each load of BenchmarkBesideGit")
)

const (
	loadAgents = 16
	rounds     = 500
	// The Agent Protocol's figures.
	connectLimit = 50 * time.Millisecond
	contextLimit = 200 * time.Millisecond
	submitLimit  = 100 * time.Millisecond
	mergeLimit   = 50 * time.Millisecond
)

// BenchmarkBesideGit runs three nodes and their baselines on the Go toolchain's
// src, and prints each figure beside its target. docs/performance.md has the method.
//
//	go test ./e2e -run '^$' -bench BesideGit -benchtime 1x -timeout 1h
//
// A part runs alone too, as with -bench BesideGit/landings.
func BenchmarkBesideGit(b *testing.B) {
	r := newRig(b)
	defer r.table.print(os.Stdout)
	for _, part := range []struct {
		name    string
		measure func(*rig, *testing.B)
	}{
		{"node", (*rig).measureOneNode},
		{"folders", (*rig).measureFolders},
		{"size", (*rig).measureSize},
		{"connect", (*rig).measureConnect},
		{"context", (*rig).measureContext},
		{"latency", (*rig).measureLatency},
		{"memory", (*rig).measureMemory},
		{"landings", (*rig).measureLandings},
		{"onefile", (*rig).measureOneFile},
		{"push", (*rig).measurePush},
		{"sessions", (*rig).measureSessions},
		{"watchers", (*rig).measureWatchers},
		{"history", (*rig).measureHistory},
		{"limits", (*rig).measureLimits},
		{"gates", (*rig).measureGates},
	} {
		b.Run(part.name, func(b *testing.B) { part.measure(r, b) })
	}
}

func (r *rig) measureOneNode(b *testing.B) {
	node := startNode(b)
	imported := timed(func() { node.run("import", r.origin.Dir).ok(b) })
	indexed := imported + timed(func() { awaitIndexes(b, node) })
	r.table.under("Import into one node", imported, 40*time.Second)
	r.table.under("  until the first Context is answered", indexed, 40*time.Second)

	for _, how := range []struct {
		name string
		end  func()
	}{{"SIGKILL", node.kill}, {"SIGTERM", node.stop}} {
		how.end()
		ready := timed(func() {
			node.start()
			eventually(b, "the node is ready", func() bool {
				status, _ := node.httpGet("/readyz", "")
				return status == http.StatusOK
			})
		})
		landed := ready + timed(func() { r.newWriter(b, node, r.files).land(timings{}) })
		searched := landed + timed(func() { awaitIndexes(b, node) })
		r.table.under("Restart to ready after "+how.name, ready, 5*time.Second)
		r.table.note("  until the first landing; the first Context", "%s; %s", brief(landed), brief(searched))
	}
}

// measureSize edits the same files in the whole tree and in a tenth of it, in turns.
func (r *rig) measureSize(b *testing.B) {
	tenth, files := r.tenth(b)
	small := startCluster(b, tenth)
	for _, node := range small {
		awaitIndexes(b, node)
	}
	inSmall, inLarge := r.newWriter(b, small.followers()[0], files), r.newWriter(b, r.cluster().followers()[0], files)
	tookSmall, tookLarge := timings{}, timings{}
	for range rounds {
		inSmall.land(tookSmall)
		inLarge.land(tookLarge)
	}
	name := fmt.Sprintf("One landing, against one in %d files", small[0].status().Codebases[0].Files)
	r.table.slowerAtMost(name, tookLarge.percentile("landing", 50), tookSmall.percentile("landing", 50), 1.5)
}

func (r *rig) measureConnect(b *testing.B) {
	nodes, took := r.cluster(), timings{}
	for round := range rounds {
		var a agent
		took.measure("Connect", func() { a = nodes[round%len(nodes)].agentOn(b, "", "measured") })
		check(b, a.Close(b.Context()))
	}
	r.git.measureWorktrees(b, took)
	connect := took.percentile("Connect", 50)
	r.table.faster("Connect p50, against git worktree add", connect, took.percentile("worktree", 50), 300)
	r.table.faster("  against a sparse worktree", connect, took.percentile("sparse", 50), 0)
}

func (r *rig) measureContext(b *testing.B) {
	took, questions := timings{}, goQuestions(b)
	var readers []agent
	for _, node := range r.cluster() {
		readers = append(readers, node.agentOn(b, "", "reader"))
	}
	for round := range rounds {
		request := &dkodv1.ContextRequest{Query: questions[round%len(questions)], Depth: dkodv1.ContextDepth_FULL}
		took.measure("Context", func() {
			reply, err := readers[round%len(readers)].Context(b.Context(), request)
			if err != nil || len(reply.Symbols) == 0 {
				b.Fatalf("Context for %q gave %v, %v", request.Query, reply, err)
			}
		})
	}
	for _, reader := range readers {
		check(b, reader.Close(b.Context()))
	}
	r.git.measureGrep(took)
	r.table.faster("Context at FULL p50, against git grep", took.percentile("Context", 50), took.percentile("grep", 50), 10)
}

func (r *rig) measureLatency(b *testing.B) { r.reportLatencies(b, "One agent on a follower:", rounds) }

// reportLatencies takes an agent on a follower from Connect to Merge, each time
// in another file, while a second agent moves the head under it.
func (r *rig) reportLatencies(b *testing.B, title string, rounds int) {
	followers, took := r.cluster().followers(), timings{}
	mine, theirs := share(r.files, 0, 2), share(r.files, 1, 2)
	other := r.newWriter(b, followers[1], theirs)
	for round := range rounds {
		var w *writer
		file := mine[round%len(mine)]
		took.measure("Connect", func() { w = r.connectWriter(b, followers[0], []sourceFile{file}) })
		took.measure("Context", func() {
			query := strings.NewReplacer("/", " ", "_", " ", ".go", "").Replace(file.path)
			_, err := w.Context(b.Context(), &dkodv1.ContextRequest{Query: query, Depth: dkodv1.ContextDepth_CALL_GRAPH, IncludeTests: true, MaxTokens: 8000})
			check(b, err)
		})
		other.land(timings{})
		w.land(took)
		check(b, w.Close(b.Context()))
	}
	r.table.note(title, "p50 / p99")
	for _, call := range []struct {
		name  string
		limit time.Duration
	}{{"Connect", connectLimit}, {"Context", contextLimit}, {"FileWrite", 0}, {"Submit", submitLimit}, {"Verify", 0}, {"Merge", mergeLimit}} {
		r.table.latency("  "+call.name, took.percentile(call.name, 50), took.percentile(call.name, 99), call.limit)
	}
}

func (r *rig) measureLandings(b *testing.B) {
	writers := r.spreadWriters(b)
	// The two take turns, since a compaction or a snapshot slows whichever load it falls into.
	const turns = 3
	var byFourCalls landingLoad
	for range turns {
		r.spreadRate.add(r.landFor(b, "landings", r.cluster(), writers, *loadFor/turns, (*writer).landAtOnce))
		byFourCalls.add(r.landFor(b, "four-calls", r.cluster(), writers, *loadFor/turns, (*writer).landByFourCalls))
	}
	git := r.git.bestLandingRate(b, r)
	report := func(name string, load landingLoad, least float64) {
		r.table.rate(name, load.perSecond(), git, least)
		r.table.note("  CPU of three nodes for each; written to their disks", "%s; %d KB", brief(load.cpuEach()), load.written/int64(load.count)/1e3)
	}
	report("Landings a second by Land, 16 agents, against git's best", r.spreadRate, 50)
	report("The same by dkod's four calls", byFourCalls, 35)
}

// measureOneFile has every agent write the whole file from memory, with its own function changed.
func (r *rig) measureOneFile(b *testing.B) {
	if r.spreadRate.count == 0 {
		r.spreadRate = r.landFor(b, "landings", r.cluster(), r.spreadWriters(b), *loadFor, (*writer).landAtOnce)
	}
	nodes, file := r.cluster(), r.medianFileWith(loadAgents)
	var writers []*writer
	for i := range loadAgents {
		writers = append(writers, r.newWriter(b, nodes[i%len(nodes)], []sourceFile{file}))
		writers[i].remember(i)
	}
	load := r.landFor(b, "onefile", nodes, writers, *loadFor, (*writer).landAtOnce)
	final := nodes.leader().agentOn(b, "", "reader").read(file.path)
	for _, w := range writers {
		wantText(b, final, w.lastEdit)
	}
	name := fmt.Sprintf("  all in %s (%d KB), against the above", file.path, len(file.content)>>10)
	r.table.rate(name, load.perSecond(), r.spreadRate.perSecond(), 0.5)
	r.table.note("  CPU of three nodes for each", "%s", brief(load.cpuEach()))
}

func (r *rig) measureMemory(*testing.B) {
	var peak, now, anonymous int64
	for _, node := range r.cluster() {
		peak, now, anonymous = max(peak, node.memory("VmHWM")), max(now, node.memory("VmRSS")), max(anonymous, node.memory("RssAnon"))
	}
	r.table.bytes("Resident memory of the largest node, at its peak so far", peak, 1e9)
	r.table.note("  now; without mapped files", "%d MB; %d MB", now/1e6, anonymous/1e6)
}

func (r *rig) measurePush(b *testing.B) {
	node := r.cluster().followers()[0]
	w, took := r.newWriter(b, node, r.files), timings{}
	push := func() { node.run("push", "--branch", "measured").ok(b) }
	const versions = 5000
	for r.cluster().headVersion() < versions {
		r.landFor(b, "before-push", r.cluster(), r.spreadWriters(b), 5*time.Second, (*writer).landAtOnce)
	}
	w.land(timings{})
	first := timed(push)
	for range 10 {
		w.land(timings{})
		took.measure("push", push)
	}
	wantSame(b, "the pushed commit", r.origin.Git("rev-parse", "measured"), node.status().Codebases[0].Commit)
	r.table.under("Push to a local upstream, slowest of 10", took.percentile("push", 100), 2*time.Second)
	r.table.under("  the node's first, near "+node.status().Codebases[0].Version, first, 2*time.Second)
}

func (r *rig) measureLimits(b *testing.B) {
	r.table.note("Limit: bare Raft, entries of 4 KiB a second", "%.0f", bareRaftRate(b))
	for _, group := range []int{1, loadAgents} {
		r.table.note(fmt.Sprintf("Limit: git fast-import commits a second, synced every %d", group), "%.0f", r.git.fastImportRate(b, r, group))
	}
}

func (r *rig) measureGates(b *testing.B) {
	needSandbox(b)
	project := realModule(b)
	origin := gittest.Clone(b, project.Dir, "--bare")
	nodes, files := startCluster(b, origin.Dir), editableFiles(b, project.Dir)

	connectToPush := func(node *process, file int) time.Duration {
		return timed(func() {
			r.newWriter(b, node, files[file:]).land(timings{})
			node.run("push", "--branch", "measured").ok(b)
		})
	}
	var cold, warm time.Duration
	for i, node := range nodes {
		cold = max(cold, connectToPush(node, i))
	}
	for i := range files {
		warm = max(warm, connectToPush(nodes[i%len(nodes)], i))
	}
	r.table.under(fmt.Sprintf("Connect to Push with go test gates, slowest of %d files", len(files)), warm, time.Minute)
	r.table.note("  with empty build caches", "%s", brief(cold))
}
