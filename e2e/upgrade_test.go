package e2e

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var firstRelease = flag.String("first-release", "", "test a rolling upgrade from this `binary` of commit 57cf4b5")

// runBuild runs a command of another binary than the one under test.
func runBuild(t *testing.T, build string, args ...string) result {
	t.Helper()
	return run(t, func(cmd *exec.Cmd) { cmd.Path = build }, args...)
}

func startBuild(t *testing.T, build string, args ...string) *process {
	t.Helper()
	p := newProcess(t, nil, args...)
	p.build = build
	p.start()
	return p
}

// steadyLoad lands one new file after another through each node that it is started on. No call may fail.
type steadyLoad struct {
	t      *testing.T
	next   atomic.Int64
	mu     sync.Mutex
	landed []string
	stops  map[*process]func()
}

func (l *steadyLoad) start(p *process) {
	var stopping atomic.Bool
	var running sync.WaitGroup
	c := p.client
	running.Go(func() {
		for !stopping.Load() {
			path := fmt.Sprintf("load/%d.txt", l.next.Add(1))
			if err := landNewFile(context.WithoutCancel(l.t.Context()), c, path); err != nil {
				l.t.Errorf("landing %s: %v", path, err)
				return
			}
			l.mu.Lock()
			l.landed = append(l.landed, path)
			l.mu.Unlock()
		}
	})
	l.stops[p] = func() {
		stopping.Store(true)
		running.Wait()
	}
}

func (l *steadyLoad) stop() {
	for _, stop := range l.stops {
		stop()
	}
}

func (l *steadyLoad) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.landed)
}

func (l *steadyLoad) awaitProgress() {
	l.t.Helper()
	goal := l.count() + 20
	eventually(l.t, "more changes have landed", func() bool { return l.count() >= goal || l.t.Failed() })
}

func landNewFile(ctx context.Context, c *client.Client, path string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := c.Connect(ctx, client.Options{Agent: "load", Intent: "Add " + path})
	if err != nil {
		return err
	}
	if _, err := s.Write(ctx, path, []byte(path)); err != nil {
		return err
	}
	if reply, err := s.Submit(ctx, ""); err != nil || reply.Status != dkodv1.SubmitStatus_ACCEPTED {
		return fmt.Errorf("Submit gave %v: %w", reply, err)
	}
	if _, err := s.Verify(ctx, nil); err != nil {
		return err
	}
	if reply, err := s.Merge(ctx, ""); err != nil || reply.GetSuccess() == nil {
		return fmt.Errorf("Merge gave %v: %w", reply, err)
	}
	return nil
}

func TestRollingUpgradeFromTheFirstRelease(t *testing.T) {
	old := *firstRelease
	if old == "" {
		t.Skip("needs a binary of commit 57cf4b5: name it with -first-release")
	}
	c := cluster{startBuild(t, old, writeProject(t, map[string]string{policyPath: structural, "notes.txt": "notes\n", "reply.js": replySource}))}
	c = append(c, startBuild(t, old, "--join", c[0].invite()), startBuild(t, old, "--join", c[0].invite()))
	awaitVoters := func() {
		eventually(t, "every node sees three voters", func() bool {
			return !slices.ContainsFunc(c.running(), func(p *process) bool { return p.status().FailureTolerance != 1 })
		})
	}
	awaitVoters()
	voters := slices.Clone(c)

	// What the old build leaves unfinished.
	drafts, submitted := map[*process]string{}, map[*process]string{}
	for i, p := range voters {
		drafter, submitter := p.agent("drafter"), p.agent("submitter")
		drafter.write(fmt.Sprintf("draft-%d.txt", i), draftText)
		submitter.write(fmt.Sprintf("submitted-%d.txt", i), draftText)
		submitter.ready()
		drafts[p], submitted[p] = drafter.ID, submitter.ID
	}
	work, backups := filepath.Join(t.TempDir(), "work"), t.TempDir()
	runBuild(t, old, "work", work, "--intent", "Keep notes", "--data", c[1].dir).ok(t)
	writeFiles(t, work, map[string]string{"notes.txt": folderText})

	load := &steadyLoad{t: t, stops: map[*process]func(){}}
	defer load.stop()
	for _, p := range voters {
		load.start(p)
	}
	load.awaitProgress()
	runBuild(t, old, "backup", filepath.Join(backups, "old"), "--data", c[0].dir).ok(t)

	// Under load, members of both builds must hold the same bytes, whichever build leads.
	wantOneState := func(p *process) {
		t.Helper()
		load.awaitProgress()
		reply, err := p.dial(client.AdminToken).Check(t.Context())
		check(t, err)
		for _, member := range c.running() {
			if compared := reply.GetComparison(); compared.GetAgreed() == "" || compared.Digests[member.info.NodeID] != compared.Agreed {
				t.Fatalf("the members' states were not found equal: %v", reply)
			}
		}
	}
	restart := func(p *process, build string) {
		t.Helper()
		load.stops[p]()
		p.stop()
		load.awaitProgress()
		p.build = build
		p.start()
		awaitVoters()
		load.start(p)
		wantOneState(p)
	}
	restart(voters[1], "")
	restart(voters[1], old) // until the version rises, there is a way back
	restart(voters[1], "")
	voters[1].run("transfer-leader", voters[1].info.NodeID).ok(t)
	laptop := startBuild(t, old, "--join", voters[1].invite(), "--role", "replica")
	c = append(c, laptop)
	// The old builds must read what the new extractor makes of a file, and no node has the new graph yet.
	scripter := voters[1].agent("scripter")
	scripter.write("request.js", strings.ReplaceAll(replySource, "send", "accepts"))
	scripter.land()
	wantOneState(voters[1])
	wantText(t, runBuild(t, old, "outline", "request.js", "--data", laptop.dir).ok(t), "accepts")
	if outline := voters[1].run("outline", "reply.js").ok(t); strings.Contains(outline, "send") {
		t.Errorf("before the reindex, the outline is %s", outline)
	}
	voters[1].run("backup", filepath.Join(backups, "mixed")).ok(t)
	restart(voters[0], "")
	restart(voters[2], "")

	// The replica alone holds the version back, running or not.
	leader := voters.leader()
	wantText(t, leader.run("doctor").stdout, laptop.info.NodeID, "keeps the cluster version from rising above 1")
	laptop.stop()
	load.awaitProgress()
	wantText(t, leader.run("status").ok(t), "Cluster version    1, and")
	laptop.build = ""
	laptop.start()
	eventually(t, "every node is at the newest version", func() bool {
		return !slices.ContainsFunc(c, func(p *process) bool {
			status := p.status()
			return status.ClusterVersion != status.NewestClusterVersion
		})
	})
	eventually(t, "every node has the new graph", func() bool {
		return !slices.ContainsFunc(c, func(p *process) bool { return !strings.Contains(p.run("outline", "reply.js").ok(t), "send") })
	})
	wantOneState(leader)
	load.stop()
	leader.run("backup", filepath.Join(backups, "new")).ok(t)

	for p := range drafts {
		agent{p.client.Attach(submitted[p]), t}.merge()
		agent{p.client.Attach(drafts[p]), t}.land()
	}
	run(t, inDir(work), "land").ok(t)
	// The import, each landing of the load once, the sessions, the script and the work folder.
	c.agreeOn(fmt.Sprint("v", 1+load.count()+2*len(voters)+2))
	head := laptop.agent("reader")
	for _, path := range load.landed {
		wantText(t, head.read(path), path)
	}
	wantText(t, head.read("notes.txt"), folderText)
	laptop.wantGraphOfAnImport(t)
	if len(c.running()) != len(c) {
		t.Error("a node has stopped")
	}
	t.Logf("%d changes landed during the upgrade", load.count())

	for _, name := range []string{"old", "mixed", "new"} {
		dir := filepath.Join(t.TempDir(), "data")
		run(t, nil, "restore", filepath.Join(backups, name), "--data", dir).ok(t)
		restored := startIn(t, dir)
		wantText(t, restored.agent("reader").read(load.landed[0]), load.landed[0])
		if status := restored.status(); status.ClusterVersion != status.NewestClusterVersion {
			t.Errorf("the %s backup came back at version %d", name, status.ClusterVersion)
		}
		eventually(t, "the backup has the new graph", func() bool { return strings.Contains(restored.run("outline", "reply.js").ok(t), "send") })
		restored.stop()
	}
	runBuild(t, old, "restore", filepath.Join(backups, "mixed"), "--data", t.TempDir()).ok(t)

	// From now on the old build is refused, with the reason.
	up := func(args ...string) result {
		return runBuild(t, old, slices.Concat([]string{"up"}, freePorts, args)...)
	}
	runBuild(t, old, "restore", filepath.Join(backups, "new"), "--data", t.TempDir()).fails(t, 2, "upgrade agentmesh")
	up("--data", t.TempDir(), "--join", leader.invite()).fails(t, 2, "the cluster is at version", "upgrade agentmesh")
	laptop.stop()
	up("--data", laptop.dir).fails(t, 2, "the stored state has format version", "upgrade agentmesh")
	laptop.start()
}
