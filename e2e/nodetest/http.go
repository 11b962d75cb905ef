package nodetest

import (
	"io"
	"net/http"
	"strconv"
	"strings"
)

// HTTPGet returns the status and the body of a path on the node's HTTP port.
func (n Node) HTTPGet(path, token string) (int, string) {
	n.T.Helper()
	request, err := http.NewRequestWithContext(n.T.Context(), http.MethodGet, "http://"+n.Info.HTTP+path, nil)
	Check(n.T, err)
	if token != "" {
		request.SetBasicAuth("", token)
	}
	response, err := http.DefaultClient.Do(request)
	Check(n.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(n.T, err)
	return response.StatusCode, string(body)
}

// Metrics scrapes the node. A key is a series as it is printed, with its labels.
func (n Node) Metrics() map[string]float64 {
	n.T.Helper()
	status, text := n.HTTPGet("/metrics", "")
	if status != http.StatusOK {
		n.T.Fatalf("/metrics answered %d: %s", status, text)
	}
	series := map[string]float64{}
	for line := range strings.Lines(text) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			Check(n.T, err)
			series[line[:at]] = value
		}
	}
	return series
}

// WantMetrics waits until each series, named without "agentmesh_", has its value.
func (n Node) WantMetrics(want map[string]float64) {
	n.T.Helper()
	for name, value := range want {
		Eventually(n.T, name+" is "+strconv.FormatFloat(value, 'g', -1, 64), func() bool {
			got, found := n.Metrics()["agentmesh_"+name]
			return found && got == value
		})
	}
}
