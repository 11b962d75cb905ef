package e2e

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"
)

// httpGet returns the status and the body of a path on the node's HTTP port.
func (p *process) httpGet(path, token string) (int, string) {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.info.HTTP+path, nil)
	check(p.t, err)
	if token != "" {
		request.SetBasicAuth("", token)
	}
	response, err := http.DefaultClient.Do(request)
	check(p.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(p.t, err)
	return response.StatusCode, string(body)
}

// metrics scrapes the node. A key is a series as it is printed, with its labels.
func (p *process) metrics() map[string]float64 {
	p.t.Helper()
	status, text := p.httpGet("/metrics", "")
	if status != http.StatusOK {
		p.t.Fatalf("/metrics answered %d: %s", status, text)
	}
	series := map[string]float64{}
	for line := range strings.Lines(text) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			check(p.t, err)
			series[line[:at]] = value
		}
	}
	return series
}

// wantMetrics waits until each series, named without "agentmesh_", has its value.
func (p *process) wantMetrics(want map[string]float64) {
	p.t.Helper()
	for name, value := range want {
		eventually(p.t, name+" is "+strconv.FormatFloat(value, 'g', -1, 64), func() bool {
			got, found := p.metrics()["agentmesh_"+name]
			return found && got == value
		})
	}
}

func TestMetricsCountTheWorkAndNameNoneOfIt(t *testing.T) {
	t.Parallel()
	p := startNode(t, writeProject(t, map[string]string{policyPath: "verify: ['true']\n"}), "--name", "private-codebase", "--sandbox", "none")
	p.landNote("private-note")
	a := p.agent("private-agent")
	a.write("private-draft.txt", "12345")
	_, err := a.Read(t.Context(), "private-missing.txt")
	wantCode(t, err, codes.NotFound)

	p.wantMetrics(map[string]float64{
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
	scraped := p.metrics()
	for _, name := range []string{"go_goroutines", "go_memstats_heap_inuse_bytes", "process_resident_memory_bytes", "process_cpu_seconds_total"} {
		if scraped[name] <= 0 {
			t.Errorf("%s is %v", name, scraped[name])
		}
	}
	if _, text := p.httpGet("/metrics", ""); strings.Contains(text, "private") || strings.Contains(text, p.dir) {
		t.Errorf("the metrics hold what a user wrote:\n%s", text)
	}

	operator, err := client.ReadToken(p.dir, client.AdminToken)
	check(t, err)
	const gzipped = "\x1f\x8b"
	for path, start := range map[string]string{"goroutine?debug=1": "goroutine profile", "heap?gc=1": gzipped, "profile?seconds=1": gzipped} {
		if status, body := p.httpGet("/debug/pprof/"+path, operator); status != http.StatusOK || !strings.HasPrefix(body, start) {
			t.Errorf("the profile %s: %d %.60q", path, status, body)
		}
	}
	for path, want := range map[string]int{"cmdline": http.StatusNotFound, "profile?seconds=9999": http.StatusBadRequest} {
		if status, _ := p.httpGet("/debug/pprof/"+path, operator); status != want {
			t.Errorf("the profile %s: got %d, want %d", path, status, want)
		}
	}
}
