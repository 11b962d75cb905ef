// Package demo runs three nodes and a few scripted agents, and tells what
// happens. Every name, version and result that it prints came from a real call.
package demo

import (
	"context"
	_ "embed" // for the project
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/tools/txtar"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

//go:embed project.txtar
var project []byte

type show struct {
	out          io.Writer
	binary, root string
	nodes        []*node
	// version is the latest that an agent has landed.
	version           string
	hasGo, hasSandbox bool
}

// Run plays the demo with nodes started from binary, and leaves nothing behind.
func Run(ctx context.Context, binary string, out io.Writer) (err error) {
	root, err := os.MkdirTemp("", "agentmesh-demo-")
	if err != nil {
		return err
	}
	s := &show{out: out, binary: binary, root: root}
	defer func() {
		for _, n := range s.nodes {
			n.kill()
		}
		if ctx.Err() != nil {
			err = errors.New("the demo was interrupted")
		}
		if err = errors.Join(err, os.RemoveAll(root)); err == nil {
			fmt.Fprintln(out, "\nThe nodes are stopped and their folders removed. For your own code, run `agentmesh up .`")
		}
	}()
	for i, act := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Three nodes, one codebase", s.assemble},
		{"Two agents edit neighbouring lines of one file", s.autoMerge},
		{"Two agents edit the same function", s.conflict},
		{"The leader dies", s.failover},
		{"Two nodes run agents through a plan", s.plan},
		{"Every node holds the same code and the same graph", s.compare},
	} {
		fmt.Fprintf(out, "\n%d. %s\n", i+1, act.title)
		if err := act.play(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *show) say(format string, args ...any) { fmt.Fprintf(s.out, "   "+format+"\n", args...) }

func (s *show) quote(title, text string) {
	s.say("  %s", title)
	for line := range strings.Lines(text) {
		s.say("    | %s", strings.TrimRight(line, "\n"))
	}
}

// writeProject returns the project's folder, and the flags that let this
// machine run its gates.
func (s *show) writeProject(ctx context.Context) (dir string, flags []string, err error) {
	archive := txtar.Parse(project)
	s.hasSandbox = exec.CommandContext(ctx, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run() == nil
	_, err = exec.LookPath("go")
	if s.hasGo = err == nil; !s.hasGo {
		s.say("Go is not installed, so Verify runs only the built-in checks.")
		archive.Files = append(archive.Files, txtar.File{Name: ".agentmesh/policy.yaml", Data: []byte("evidence_profile: structural\n")})
	} else if !s.hasSandbox {
		s.say("There is no working bubblewrap here, so the demo's own tests run without a sandbox.")
		flags = []string{"--sandbox", "none"}
	}
	files, err := txtar.FS(archive)
	if err != nil {
		return "", nil, err
	}
	dir = filepath.Join(s.root, "shop")
	return dir, flags, os.CopyFS(dir, files)
}

func (s *show) assemble(ctx context.Context) error {
	dir, flags, err := s.writeProject(ctx)
	if err != nil {
		return err
	}
	for number := 1; number <= 3; number++ {
		args := []string{dir}
		if number > 1 {
			invite, err := s.nodes[0].invite(ctx)
			if err != nil {
				return err
			}
			args = []string{"--join", invite}
		}
		n := newNode(s.binary, s.root, number, slices.Concat(args, flags)...)
		s.nodes = append(s.nodes, n)
		if err := n.start(ctx); err != nil {
			return err
		}
		s.say("%s is up: process %d, gRPC on %s", n.name, n.info.PID, n.info.GRPC)
	}
	var status *agentmeshv1.StatusResponse
	for _, n := range s.nodes {
		status, err = n.awaitStatus(ctx, "three voters", func(status *agentmeshv1.StatusResponse) bool { return status.FailureTolerance > 0 })
		if err != nil {
			return err
		}
	}
	c := status.Codebases[0]
	s.say("%q is at %s with %d files and %d symbols. The cluster survives %d failure.", c.Name, c.Version, c.Files, c.Symbols, status.FailureTolerance)
	return nil
}

// inOrder runs steps until one fails.
func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *show) autoMerge(ctx context.Context) error {
	tax, taxErr := s.connect(ctx, s.nodes[0], "tax", "Round tax to the nearest cent")
	shipping, err := s.connect(ctx, s.nodes[1], "shipping", "Charge more for heavy parcels")
	if err = errors.Join(taxErr, err); err != nil {
		return err
	}
	if err := errors.Join(tax.edit(ctx, "cents / 5", "(cents + 2) / 5"), shipping.edit(ctx, "return 500", "return 500 + grams/1000*100")); err != nil {
		return err
	}
	if s.hasGo {
		s.say("(The first Verify on a machine fills a build cache, which can take half a minute.)")
	}
	return inOrder(ctx, tax.land, shipping.land)
}

func (s *show) conflict(ctx context.Context) error {
	bulk, bulkErr := s.connect(ctx, s.nodes[1], "bulk", "Take 5% off large orders")
	coupon, err := s.connect(ctx, s.nodes[2], "coupon", "Take 300 off each 5000")
	if err = errors.Join(bulkErr, err); err != nil {
		return err
	}
	const bulkRule, couponRule = "cents / 10000 * 500", "cents / 5000 * 300"
	if err := errors.Join(bulk.edit(ctx, "return 0", "return "+bulkRule), coupon.edit(ctx, "return 0", "return "+couponRule)); err != nil {
		return err
	}
	if err := bulk.land(ctx); err != nil {
		return err
	}
	submitted, err := coupon.session.Submit(ctx, "")
	if err != nil {
		return err
	}
	for _, c := range submitted.GetConflictBlock().GetConflictingSymbols() {
		coupon.say("submits: %s in %s with %s", submitted.Status, c.QualifiedName, c.ConflictingAgent)
		s.quote("base", c.BaseVersion.Body)
		s.quote("theirs", c.TheirChange.Body)
		s.quote("yours", c.YourChange.Body)
	}
	if err := coupon.edit(ctx, bulkRule, "max(cents/10000*500, cents/5000*300)"); err != nil {
		return err
	}
	return coupon.land(ctx)
}

// leader asks a node who leads.
func (s *show) leader(ctx context.Context, ask *node) (*node, error) {
	status, err := ask.awaitStatus(ctx, "a leader", func(status *agentmeshv1.StatusResponse) bool { return status.LeaderId != "" })
	if err != nil {
		return nil, err
	}
	return s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.info.NodeID == status.LeaderId })], nil
}

func (s *show) failover(ctx context.Context) error {
	doomed, err := s.leader(ctx, s.nodes[0])
	if err != nil {
		return err
	}
	survivor := s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n != doomed })]
	docs, err := s.connect(ctx, survivor, "docs", "Say what Total includes")
	if err != nil {
		return err
	}
	if err := errors.Join(docs.edit(ctx, "customer pays.", "customer pays, with tax and shipping."), docs.prepare(ctx)); err != nil {
		return err
	}
	s.say("%s leads. Killing process %d.", doomed.name, doomed.info.PID)
	killed := time.Now()
	doomed.kill()
	if err := docs.merge(ctx); err != nil {
		return err
	}
	took := time.Since(killed).Round(time.Millisecond)
	next, err := s.leader(ctx, survivor)
	if err != nil {
		return err
	}
	s.say("That was %s after the kill. %s leads now. Starting %s again.", took, next.name, doomed.name)
	return doomed.start(ctx)
}

func (s *show) compare(ctx context.Context) error {
	heads := map[string]bool{}
	for _, n := range s.nodes {
		status, err := n.awaitStatus(ctx, n.name+" to catch up", func(status *agentmeshv1.StatusResponse) bool {
			return status.Codebases[0].Version == s.version
		})
		if err != nil {
			return err
		}
		head := status.Codebases[0]
		heads[head.Commit+head.GraphDigest] = true
		s.say("%s  %s  commit %.10s  graph %.10s", n.name, head.Version, head.Commit, head.GraphDigest)
	}
	if len(heads) != 1 {
		return errors.New("the nodes differ: this is a bug in agentmesh")
	}
	reader, err := s.connect(ctx, s.nodes[0], "reader", "Show the result")
	if err != nil {
		return err
	}
	content, err := reader.session.Read(ctx, file)
	s.quote(file, string(content))
	return err
}
