package e2e

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// BenchmarkLeaderLoss times the signal to the leader up to the next successful Merge on
// another node. The baseline is the same Merge with the leader left alone.
func BenchmarkLeaderLoss(b *testing.B) {
	c := startCluster(b, notesProject(b))
	landed := 0
	for _, loss := range []struct {
		name   string
		signal syscall.Signal
	}{{"none", 0}, {"SIGTERM", syscall.SIGTERM}, {"SIGKILL", syscall.SIGKILL}, {"SIGSTOP", syscall.SIGSTOP}} {
		b.Run(loss.name, func(b *testing.B) {
			var took []time.Duration
			for range b.N {
				leader := c.leader()
				landed++
				a := c.followers()[landed%2].agentOn(b, "", "survivor")
				a.write(fmt.Sprint(landed, ".txt"), "landed\n")
				a.ready()
				began := time.Now()
				leader.signal(loss.signal)
				a.merge()
				took = append(took, time.Since(began))
				if loss.signal != 0 {
					leader.kill()
					leader.start()
				}
				c.agreeOn(fmt.Sprint("v", 1+landed))
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
		})
	}
}

func TestClusterGrowsToFifteenAndShrinksUnderLoad(t *testing.T) {
	longTest(t)
	founder := startNode(t, notesProject(t))
	c := cluster{founder}
	var landed atomic.Int64
	var stop atomic.Bool
	var agents sync.WaitGroup
	defer agents.Wait()
	defer stop.Store(true)
	keepLanding := func(p *process) {
		agents.Go(func() {
			a := p.agent("steady")
			for i := 0; !stop.Load(); i++ {
				a.write(fmt.Sprintf("%s/%d.txt", p.info.NodeID, i), "landed\n")
				a.land()
				landed.Add(1)
				time.Sleep(20 * time.Millisecond) // leaves the joining nodes some of two cores
			}
		})
	}

	keepLanding(founder)
	for len(c) < 15 {
		c = append(c, startNode(t, "--join", c[len(c)-1].invite()))
	}
	// Those that stay joined last, so every vote has to move to them.
	stayers, leavers := cluster{founder, c[13], c[14]}, c[1:13]
	keepLanding(stayers[1])
	keepLanding(stayers[2])
	eventually(t, "five nodes vote", func() bool { return founder.status().FailureTolerance == 2 })
	for i, p := range leavers {
		if i%3 == 0 {
			stayers[1].run("remove", p.info.NodeID).ok(t)
		} else {
			p.run("transfer-leader").ok(t)
			p.run("leave").ok(t)
		}
		p.awaitExit(0)
	}
	eventually(t, "three nodes vote", func() bool {
		status := founder.status()
		return len(status.Members) == 3 && status.FailureTolerance == 1
	})
	stop.Store(true)
	agents.Wait()
	stayers.agreeOn(fmt.Sprint("v", 1+landed.Load()))
	founder.run("fsck").ok(t)
	t.Logf("%d merges landed meanwhile, each once", landed.Load())
}
