package doctor

import (
	"crypto/x509"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/survey"
)

func (r *Report) faults() (found []string) {
	for _, finding := range r.Findings {
		if finding.Severity != "ok" {
			found = append(found, finding.Check+" "+finding.Severity)
		}
	}
	return found
}

// What processes on one machine cannot show: other clocks, versions and addresses.
func TestClusterFindings(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		spoil func(c *Cluster, second *survey.Answer[admin.Vitals])
		want  []string
	}{
		"sound":         {func(*Cluster, *survey.Answer[admin.Vitals]) {}, nil},
		"a clock ahead": {func(_ *Cluster, a *survey.Answer[admin.Vitals]) { a.Value.Clock = now.Add(3 * time.Second) }, []string{"clocks warning"}},
		"a clock back":  {func(_ *Cluster, a *survey.Answer[admin.Vitals]) { a.Value.Clock = now.Add(-3 * time.Second) }, []string{"clocks warning"}},
		"a slow answer is no skew": {func(_ *Cluster, a *survey.Answer[admin.Vitals]) {
			a.Value.Clock, a.Heard = now.Add(3*time.Second), now.Add(3*time.Second)
		}, nil},
		"another version": {func(_ *Cluster, a *survey.Answer[admin.Vitals]) { a.Value.Version = "v2" }, []string{"versions warning"}},
		"an older cluster version": {func(c *Cluster, _ *survey.Answer[admin.Vitals]) {
			c.Answers[0].Value.NewestClusterVersion, c.Answers[2].Value.NewestClusterVersion = 2, 2
		}, []string{"versions warning"}},
		"behind":      {func(_ *Cluster, a *survey.Answer[admin.Vitals]) { a.Value.AppliedIndex = 1 }, []string{"members warning"}},
		"a full disk": {func(_ *Cluster, a *survey.Answer[admin.Vitals]) { a.Value.FreeBytes = 0 }, []string{"members problem"}},
		"on loopback": {func(c *Cluster, _ *survey.Answer[admin.Vitals]) { c.Members[1].Addr = "127.0.0.1:1" }, []string{"members warning"}},
		"connected but silent": {func(_ *Cluster, a *survey.Answer[admin.Vitals]) { a.Err = errors.New("timeout") },
			[]string{"quorum warning", "members warning"}},
		"no leader": {func(c *Cluster, _ *survey.Answer[admin.Vitals]) { c.Leader = "" }, []string{"quorum problem"}},
	} {
		c := Cluster{Self: "a", Leader: "a"}
		for _, id := range []string{"a", "b", "c"} {
			c.Members = append(c.Members, admin.Member{ID: id, Addr: id + ".example:1", Role: admin.Voter, Reachable: true})
			vitals := admin.Vitals{Version: "v1", Clock: now, AppliedIndex: 5000, FreeBytes: 1 << 40, FloorBytes: 1 << 20}
			c.Answers = append(c.Answers, survey.Answer[admin.Vitals]{NodeID: id, Value: vitals, Asked: now, Heard: now})
		}
		test.spoil(&c, &c.Answers[1])
		var r Report
		if r.Cluster(c); !slices.Equal(r.faults(), test.want) {
			t.Errorf("%s: got %v, want %v", name, r.Findings, test.want)
		}
	}
}

func TestCertificateDates(t *testing.T) {
	start := time.Now()
	cert := &x509.Certificate{NotBefore: start, NotAfter: start.AddDate(0, 0, 90)}
	for day, want := range map[int][]string{-1: {"tls problem"}, 1: nil, 80: {"tls warning"}, 91: {"tls problem"}} {
		var r Report
		if r.Certificate(cert, start.AddDate(0, 0, day)); !slices.Equal(r.faults(), want) {
			t.Errorf("on day %d: got %v, want %v", day, r.Findings, want)
		}
	}
}
