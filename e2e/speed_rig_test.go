package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// rig is what the parts of BenchmarkBesideGit share.
type rig struct {
	origin gittest.Repo
	git    gitBaseline
	files  []sourceFile
	// cluster starts three nodes with the repository, when it is first called.
	cluster func() cluster
	table   speedTable
	// statement is what an edit adds, with a verb for its number.
	statement string
	// edits makes every edit differ from all before it.
	edits atomic.Int64

	firstHundred time.Duration
	spreadRate   landingLoad
}

func newRig(b *testing.B) *rig {
	work := gittest.At(b, goSource(b, ""))
	work.Git("init", "--quiet", "--initial-branch=main")
	work.Commit("Import", nil)
	work.Git("repack", "-adq")
	r := &rig{origin: gittest.Clone(b, work.Dir, "--bare"), git: gitBaseline{work}, files: editableFiles(b, work.Dir), statement: "\n\t_ = %d\n"}
	r.cluster = sync.OnceValue(func() cluster {
		nodes := startCluster(b)
		nodes[0].run("import", r.origin.Dir).ok(b)
		nodes.agreeOn("v1")
		for _, node := range nodes {
			awaitIndexes(b, node)
		}
		r.firstHundred = r.hundredLandings(b, nodes)
		return nodes
	})
	return r
}

// awaitIndexes returns once the node has built its graph and its search index.
func awaitIndexes(b *testing.B, node *process) {
	a := node.agentOn(b, "", "warm-up")
	_, err := a.Context(b.Context(), &dkodv1.ContextRequest{Query: "read"})
	check(b, err)
	check(b, a.Close(b.Context()))
}

// hundredLandings is the median of one agent's landings, always in the same hundred files.
func (r *rig) hundredLandings(b *testing.B, nodes cluster) time.Duration {
	w, took := r.connectWriter(b, nodes.followers()[0], r.files[:100]), timings{}
	for range 100 {
		w.land(took)
	}
	check(b, w.Close(b.Context()))
	return took.percentile("landing", 50)
}

// writer is an agent that changes one function in each of its files, in turn.
// It writes whole files from memory.
type writer struct {
	agent
	rig      *rig
	files    []sourceFile
	turn     int
	lastEdit string
}

func (r *rig) connectWriter(b *testing.B, node *process, files []sourceFile) *writer {
	return &writer{agent: node.agentOn(b, "", "writer"), rig: r, files: files}
}

// newWriter's session ends with the benchmark's part, if its node is still there.
func (r *rig) newWriter(b *testing.B, node *process, files []sourceFile) *writer {
	w := r.connectWriter(b, node, files)
	b.Cleanup(func() { _ = w.Close(node.t.Context()) })
	return w
}

// spreadWriters are on all nodes, and share no file.
func (r *rig) spreadWriters(b *testing.B) (writers []*writer) {
	nodes := r.cluster()
	for i := range loadAgents {
		writers = append(writers, r.newWriter(b, nodes[i%len(nodes)], share(r.files, i, loadAgents)))
	}
	return writers
}

// remember makes the file as it is now the one that a writer of one function edits.
func (w *writer) remember(function int) {
	file := &w.files[0]
	file.content = w.read(file.path)
	file.bodies = functionBodies([]byte(file.content))[function : function+1]
}

func (w *writer) nextEdit() (path, content string) {
	file := w.files[w.turn%len(w.files)]
	w.lastEdit = fmt.Sprintf(w.rig.statement, w.rig.edits.Add(1))
	w.turn++
	return file.path, file.with(w.lastEdit, w.turn/len(w.files))
}

func (w *writer) land(took timings) {
	path, content := w.nextEdit()
	took.measure("landing", func() {
		took.measure("FileWrite", func() { w.write(path, content) })
		took.measure("Submit", func() { w.submit(accepted) })
		took.measure("Verify", func() {
			if steps, err := w.Verify(w.t.Context(), nil); err != nil || len(steps.Failed()) > 0 {
				w.t.Fatalf("Verify of %s gave %v, %v", path, steps, err)
			}
		})
		took.measure("Merge", func() { w.merge() })
	})
}

// landAtOnce makes the next edit and lands it, in one call.
func (w *writer) landAtOnce() (*dkodv1.MergeSuccess, error) {
	path, content := w.nextEdit()
	edit := &agentmeshv1.FileEdit{Path: []byte(path), Content: []byte(content)}
	result, err := w.LandWith(w.t.Context(), &agentmeshv1.LandRequest{Message: "Change a function", Edits: []*agentmeshv1.FileEdit{edit}}, nil)
	return result.GetLanded(), err
}

// landByFourCalls does so with dkod's FileWrite, Submit, Verify and Merge.
func (w *writer) landByFourCalls() (*dkodv1.MergeSuccess, error) {
	ctx := w.t.Context()
	path, content := w.nextEdit()
	if _, err := w.Write(ctx, path, []byte(content)); err != nil {
		return nil, err
	}
	if submitted, err := w.Submit(ctx, ""); err != nil || submitted.Status != dkodv1.SubmitStatus_ACCEPTED {
		return nil, cmp.Or[error](err, &client.NotLanded{Submit: submitted})
	}
	if steps, err := w.Verify(ctx, nil); err != nil || len(steps.Failed()) > 0 {
		return nil, cmp.Or[error](err, &client.NotLanded{Failed: steps.Failed()})
	}
	return w.LandSubmitted(ctx, "Change a function")
}

// landingLoad is what several writers landed together.
type landingLoad struct {
	count     int
	took, cpu time.Duration
	written   int64
}

func (l *landingLoad) add(more landingLoad) {
	*l = landingLoad{l.count + more.count, l.took + more.took, l.cpu + more.cpu, l.written + more.written}
}

func (l landingLoad) perSecond() float64     { return float64(l.count) / l.took.Seconds() }
func (l landingLoad) cpuEach() time.Duration { return l.cpu / time.Duration(l.count) }

// landFor counts distinct commits. Any conflict or error fails the benchmark.
func (r *rig) landFor(b *testing.B, name string, nodes cluster, writers []*writer, duration time.Duration, land func(*writer) (*dkodv1.MergeSuccess, error)) landingLoad {
	var commits sync.Map
	var running sync.WaitGroup
	before, cpu, written, start := nodes.headVersion(), nodes.cpuTime(), nodes.bytesWritten(), time.Now()
	for _, w := range writers {
		running.Go(func() {
			for time.Since(start) < duration && !b.Failed() {
				landed, err := land(w)
				if err != nil {
					b.Errorf("a landing failed: %v", err)
				}
				commits.Store(landed.GetCommitHash(), true)
			}
		})
	}
	nodes.profile(b, name, duration)
	running.Wait()
	if b.Failed() {
		b.FailNow()
	}
	load := landingLoad{took: time.Since(start), cpu: nodes.cpuTime() - cpu, written: nodes.bytesWritten() - written}
	for range commits.Range {
		load.count++
	}
	nodes.agreeOn(fmt.Sprint("v", before+load.count))
	return load
}

func (c cluster) headVersion() int {
	version, err := strconv.Atoi(strings.TrimPrefix(c.leader().status().Codebases[0].Version, "v"))
	check(c[0].t, err)
	return version
}

func (c cluster) cpuTime() (total time.Duration) {
	for _, node := range c {
		total += time.Duration(node.gauge("process_cpu_seconds_total") * float64(time.Second))
	}
	return total
}

func (c cluster) bytesWritten() (total int64) {
	for _, node := range c {
		counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", node.info.PID))
		check(node.t, err)
		total += int64(numberAfter(node.t, counts, `(?m)^write_bytes: (\d+)`))
	}
	return total
}

// profile saves every node's CPU and heap profile, if -profiles asks for them.
func (c cluster) profile(b *testing.B, load string, duration time.Duration) {
	if *profileDir == "" {
		return
	}
	var saving sync.WaitGroup
	for i, node := range c {
		saving.Go(func() {
			for _, kind := range []string{fmt.Sprintf("profile?seconds=%.0f", duration.Seconds()), "heap?gc=1"} {
				name, _, _ := strings.Cut(kind, "?")
				file := filepath.Join(*profileDir, fmt.Sprintf("%s-%d.%s", load, i, name))
				if err := os.WriteFile(file, node.pprof(kind), 0o644); err != nil {
					b.Error(err)
				}
			}
		})
	}
	saving.Wait()
}

// pprof gets one of the node's profiles, as its operator.
func (p *process) pprof(query string) []byte {
	p.t.Helper()
	token, err := client.ReadToken(p.dir, client.AdminToken)
	check(p.t, err)
	status, body := p.httpGet("/debug/pprof/"+query, token)
	if status != http.StatusOK {
		p.t.Fatalf("the profile %s answered %d: %s", query, status, body)
	}
	return []byte(body)
}

// gauge reads a metric that must exist.
func (p *process) gauge(name string) float64 {
	p.t.Helper()
	value, ok := p.metrics()[name]
	if !ok {
		p.t.Fatalf("the node has no metric %s", name)
	}
	return value
}

// memory reads one of Linux's figures for the node's process, in bytes.
func (p *process) memory(field string) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.info.PID))
	check(p.t, err)
	return int64(numberAfter(p.t, status, field+`:\s+(\d+) kB`)) << 10
}

// liveMemory is the node's heap and stacks, after the two collections that empty its pools.
func (p *process) liveMemory() int64 {
	p.pprof("heap?gc=1")
	p.pprof("heap?gc=1")
	return int64(p.gauge("go_memstats_heap_alloc_bytes") + p.gauge("go_memstats_stack_inuse_bytes"))
}

func numberAfter(t testing.TB, text []byte, pattern string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		t.Fatalf("there is no %s in:\n%s", pattern, text)
	}
	number, err := strconv.ParseFloat(string(match[1]), 64)
	check(t, err)
	return number
}
