package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
)

func TestNodeOutlivesADiskThatAnotherProgramFills(t *testing.T) {
	t.Parallel()
	if os.Getenv(insideVariable) == "" {
		inside := newNetwork()
		inside.Cloneflags = inside.Cloneflags&^syscall.CLONE_NEWNET | syscall.CLONE_NEWNS
		probe := exec.Command("sh", "-c", `mount --make-rprivate / && mount -t tmpfs small "$0"`, t.TempDir())
		probe.SysProcAttr = inside
		if output, err := probe.CombinedOutput(); err != nil {
			t.Skipf("skipped: this needs the right to mount in a namespace of its own: %v %s", err, output)
		}
		again := testAgain(t.Name(), binary)
		again.SysProcAttr, again.Env = inside, append(os.Environ(), insideVariable+"=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("inside a mount namespace: %v\n%s", err, output)
		}
		return
	}

	p := newProcess(t, nil, notesProject(t), "--min-free-mib", "96")
	small := p.dir
	check(t, os.Mkdir(small, 0o700))
	check(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	check(t, syscall.Mount("small", small, "tmpfs", 0, "size=160m"))
	t.Cleanup(func() { check(t, syscall.Unmount(small, syscall.MNT_DETACH)) })
	other := filepath.Join(small, "another program's")
	fill := func() {
		file, err := os.OpenFile(other, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		check(t, err)
		defer file.Close()
		for block := make([]byte, 1<<20); err == nil; {
			_, err = file.Write(block)
		}
	}
	p.start()
	reader, submitter := p.agent("reader").ID, p.agent("submitter")
	p.landNote("landed")
	careless, secret := p.agent("careless"), rand.Text()
	careless.write("key.txt", secret)
	careless.land()
	submitter.write("submitted.txt", "never merged\n")
	submitter.ready()

	// The reserve is enough for new sessions, for Close, gc and purge, and for a start.
	fill()
	p.kill()
	p.start()
	late := p.agent("late")
	wantText(t, late.read("landed.txt"), "landed")
	_, err := late.Write(t.Context(), "refused.txt", []byte("refused\n"))
	wantCode(t, err, codes.ResourceExhausted, "disk space")
	check(t, p.client.Attach(submitter.ID).Close(t.Context()))
	p.run("gc").ok(t)
	p.run("purge", "key.txt", "--accept-risk", "rewrite-history").ok(t)
	wantSame(t, "a file with the secret", cluster{p}.fileWith(secret), "")

	// Now that is gone too.
	fill()
	wantText(t, p.run("cat", "landed.txt").ok(t), "landed")
	wantCode(t, late.Close(t.Context()), codes.ResourceExhausted, "disk space")
	wantText(t, late.read("landed.txt"), "landed")
	p.run("backup", filepath.Join(t.TempDir(), "full.backup")).ok(t)
	p.run("fsck").ok(t)
	p.stop()
	p.upFails("disk space", "MiB free")

	check(t, os.Remove(other))
	p.start()
	fill()
	p.agent("served by the reserve")
	check(t, os.Remove(other))
	waited := p.client.Attach(reader)
	_, err = waited.Write(t.Context(), "afterwards.txt", []byte("afterwards\n"))
	check(t, err)
	eventually(t, "the node takes a landing", func() bool {
		_, err := waited.Submit(t.Context(), "")
		return err == nil
	})
	agent{waited, t}.land()

	// There is room to open the log, but not for the compaction that a write to it may set off. That has to wait.
	bulky := p.agent("bulky")
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	bulky.write("noise.txt", hex.EncodeToString(noise))
	bulky.land()
	p.stop()
	check(t, os.Remove(filepath.Join(small, "RESERVE")))
	fill()
	filled, err := os.Stat(other)
	check(t, err)
	check(t, os.Truncate(other, filled.Size()-17<<19))
	p.start()
	waited = p.client.Attach(reader)
	wantText(t, agent{waited, t}.read("landed.txt"), "landed")
	check(t, os.Remove(other))
	eventually(t, "the node has seen the room", func() bool { return p.run("invite").code == 0 })

	// A voter with no room even for a new term waits for it, and can be stopped meanwhile.
	c := cluster{p, startNode(t, "--join", p.invite()), startNode(t, "--join", p.invite())}
	nodetest.AwaitThreeVoters(c.apis()...)
	fillTwice := func() {
		fill()
		_, _ = p.client.Connect(t.Context(), client.Options{}) // gives up the reserve, if it has been taken again
		fill()
	}
	fillTwice()
	eventually(t, "another voter leads", func() bool { return c[1].status().LeaderId != p.info.NodeID })
	c[1].landNote("meanwhile")
	wantText(t, agent{waited, t}.read("landed.txt"), "landed")
	check(t, os.Remove(other))
	c.agreeOn("v6")
	fillTwice()
	c[1].run("transfer-leader").ok(t)
	p.stop()
}
