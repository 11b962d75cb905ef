package node_test

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"
)

func TestMetricsCountTheWorkAndNameNoneOfIt(t *testing.T) {
	t.Parallel()
	source := writeProject(t, map[string]string{policyPath: "verify: ['true']\n"})
	p := startNode(t, node.Config{Import: node.Import{Source: source, Name: "private-codebase"}, Sandbox: node.SandboxNone})
	p.LandNote("private-note")
	a := p.Agent("private-agent")
	a.MustWrite("private-draft.txt", "12345")
	_, err := a.Read(t.Context(), "private-missing.txt")
	wantCode(t, err, codes.NotFound)

	p.WantMetrics(map[string]float64{
		`grpc_calls_total{code="OK",method="dkod.v1.AgentService/Connect"}`:        2,
		`grpc_calls_total{code="NotFound",method="dkod.v1.AgentService/FileRead"}`: 1,
		`grpc_call_duration_seconds_count{method="dkod.v1.AgentService/Merge"}`:    1,
		`grpc_calls_in_progress{method="dkod.v1.AgentService/Merge"}`:              0,

		`gate_runs_total{result="passed"}`: 2, // the try of the head, and the note
		`landings_total`:                   1,
		`sessions{state="active"}`:         2,
		`raft_is_leader`:                   1,
		`members{role="voter"}`:            1,
		`failure_tolerance`:                0,
		`agh_peers{where="local"}`:         2,
		`disk_floor_bytes`:                 256 << 20,
	})
	scraped := p.Metrics()
	for _, name := range []string{"go_goroutines", "go_memstats_heap_inuse_bytes", "process_resident_memory_bytes", "process_cpu_seconds_total"} {
		if scraped[name] <= 0 {
			t.Errorf("%s is %v", name, scraped[name])
		}
	}
	if _, text := p.HTTPGet("/metrics", ""); strings.Contains(text, "private") || strings.Contains(text, p.Dir) {
		t.Errorf("the metrics hold what a user wrote:\n%s", text)
	}

	operator, err := client.ReadToken(p.Dir, client.AdminToken)
	check(t, err)
	const gzipped = "\x1f\x8b"
	for path, start := range map[string]string{"goroutine?debug=1": "goroutine profile", "heap?gc=1": gzipped, "profile?seconds=1": gzipped} {
		if status, body := p.HTTPGet("/debug/pprof/"+path, operator); status != http.StatusOK || !strings.HasPrefix(body, start) {
			t.Errorf("the profile %s: %d %.60q", path, status, body)
		}
	}
	for path, want := range map[string]int{"cmdline": http.StatusNotFound, "profile?seconds=9999": http.StatusBadRequest} {
		if status, _ := p.HTTPGet("/debug/pprof/"+path, operator); status != want {
			t.Errorf("the profile %s: got %d, want %d", path, status, want)
		}
	}
}
