package node_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// values is a file of three functions, by what each returns.
type values [3]string

var returned = regexp.MustCompile(`return "(\w+)"`)

func function(i int, value string) string {
	return fmt.Sprintf("func F%d() string { return %q }", i, value)
}

func (v values) source() string {
	return fmt.Sprintf("package p\n\n%s\n\n%s\n\n%s\n", function(0, v[0]), function(1, v[1]), function(2, v[2]))
}

func valuesIn(source string) (v values) {
	for i, match := range returned.FindAllStringSubmatch(source, -1) {
		v[i] = match[1]
	}
	return v
}

// forgetful is an agent that writes from its memory of a file.
type forgetful struct {
	agent
	memory values
	// pending holds its edits that have not landed, and known every value that it
	// has seen or chosen to overwrite.
	pending values
	known   map[string]bool
}

// memoryGame has agents act at random on one file, and checks each landing: it
// overwrites only what its agent knew of, and drops no edit that it still meant.
type memoryGame struct {
	shop
	t      *testing.T
	random *rand.Rand
	path   string
	head   values
	story  []string
}

func testRandomAgents(t *testing.T, s shop) {
	seeds := uint64(6)
	if *long {
		seeds = 300
	}
	for seed := range seeds {
		g := memoryGame{shop: s, t: t, random: rand.New(rand.NewPCG(seed, 0)), head: values{"a", "b", "c"}}
		g.path = s.file(t, fmt.Sprint(seed, "/p.go"), g.head.source())
		var agents []*forgetful
		for i := range 3 {
			agents = append(agents, &forgetful{agent: s.AgentOn(t, "", fmt.Sprint("agent", i)), memory: g.head, known: map[string]bool{"a": true, "b": true, "c": true}})
		}
		for turn := 0; turn < 60 && !t.Failed(); turn++ {
			i := g.random.IntN(len(agents))
			g.story = append(g.story, fmt.Sprintf("agent%d", i))
			g.play(agents[i], fmt.Sprintf("agent%d_%d", i, turn))
		}
		if t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, strings.Join(g.story, "\n"))
		}
	}
}

func (g *memoryGame) tell(format string, args ...any) {
	g.story[len(g.story)-1] += " " + fmt.Sprintf(format, args...)
}

func (g *memoryGame) play(a *forgetful, fresh string) {
	ctx, i := g.t.Context(), g.random.IntN(len(g.head))
	switch g.random.IntN(8) {
	case 0:
		a.memory = valuesIn(a.MustRead(g.path))
		for _, value := range a.memory {
			a.known[value] = true
		}
		g.tell("reads %v", a.memory)
	case 1, 2:
		next := a.memory
		next[i] = fresh
		_, err := a.Write(ctx, g.path, []byte(next.source()))
		g.tell("writes %v: %v", next, err)
		if status.Code(err) != codes.FailedPrecondition {
			check(g.t, err)
			a.wrote(i, fresh)
		}
	case 3:
		reply, err := a.Submit(ctx, "", modify(g.path, fmt.Sprint("F", i), function(i, fresh)))
		check(g.t, err)
		if g.tell("submits F%d = %s: %v", i, fresh, reply.Status); reply.Status != rejected {
			a.wrote(i, fresh)
		}
	case 4:
		_, err := a.Sync(ctx)
		check(g.t, err)
		g.tell("syncs")
	default:
		g.land(a)
	}
}

func (a *forgetful) wrote(i int, value string) {
	a.memory[i], a.pending[i], a.known[value] = value, value, true
}

func (g *memoryGame) land(a *forgetful) {
	_, err := a.Land(g.t.Context(), "")
	if refusal, answered := errors.AsType[*client.NotLanded](err); answered {
		g.tell("cannot land")
		if conflicts := refusal.Submit.GetConflictBlock().GetConflictingSymbols(); len(conflicts) > 0 && g.random.IntN(2) == 0 {
			g.resolve(a, conflicts[0])
		}
		return
	}
	check(g.t, err)
	reader := g.AgentOn(g.t, "", "reader")
	landed := valuesIn(reader.MustRead(g.path))
	check(g.t, reader.Close(g.t.Context()))
	g.tell("lands %v", landed)
	for i, value := range landed {
		if value != g.head[i] && (value != a.pending[i] || !a.known[g.head[i]]) {
			g.t.Errorf("F%d went from %s to %s behind the agent's back", i, g.head[i], value)
		}
		if meant := a.pending[i]; meant != "" && meant == a.memory[i] && value != meant {
			g.t.Errorf("the edit %s of F%d was dropped", meant, i)
		}
	}
	g.head, a.pending = landed, values{}
}

func (g *memoryGame) resolve(a *forgetful, c *dkodv1.SubmitSymbolConflictDetail) {
	mode := dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_YOURS
	if g.random.IntN(2) == 0 {
		mode, a.pending[c.QualifiedName[1]-'0'] = dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_THEIRS, ""
	}
	a.known[valuesIn(c.TheirChange.Body)[0]] = true
	_, err := a.Resolve(g.t.Context(), &dkodv1.ResolveRequest{Resolution: mode, ConflictId: new(g.path + "::" + c.QualifiedName)})
	check(g.t, err)
	g.tell("and settles %s: %v", c.QualifiedName, mode)
}

func testStaleQuote(t *testing.T, s shop) {
	path := s.file(t, "p.go", values{"a", "b", "c"}.source())
	left, right := s.pair(t)
	catchUp := func() {
		_, err := left.Sync(t.Context())
		check(t, err)
	}
	right.MustLand(modify(path, "F0", function(0, "bad")))
	catchUp()
	_, err := left.Context(t.Context(), &dkodv1.ContextRequest{Query: path, Depth: dkodv1.ContextDepth_FULL})
	check(t, err)
	right.MustLand(modify(path, "F0", function(0, "a")), modify(path, "F1", function(1, "other")))
	catchUp()
	change := modify(path, "F0", function(0, "bad_and_more"))
	wantText(t, left.WantSubmit(rejected, change).Errors[0].Message, "has changed since you last read it")
	left.MustRead(path)
	left.MustLand(change)
}

func testNamelessAgents(t *testing.T, s shop) {
	path := s.file(t, "p.go", values{"a", "b", "c"}.source())
	var twins [2]agent
	for i := range twins {
		connected, err := s.raw().Connect(t.Context(), &dkodv1.ConnectRequest{AgentId: "claude-code"})
		check(t, err)
		twins[i] = agent{Session: s.Client.Attach(connected.SessionId), T: t}
	}
	twins[0].MustLand(modify(path, "F0", function(0, "first")))
	_, err := twins[1].Sync(t.Context())
	check(t, err)
	twins[1].Replace(path, "first", "a")
	wantText(t, twins[1].WantSubmit(rejected).Errors[0].Message, "destructive_action", "claude-code-")
}

func testSecretInARationale(t *testing.T, s shop) {
	path, a := s.file(t, "p.go", values{"a", "b", "c"}.source()), s.AgentOn(t, "", "leaky")
	change := modify(path, "F0", function(0, "x"))
	change.Rationale = "session " + a.ID
	if _, err := a.Edit(t.Context(), &agentmeshv1.FileEdit{Path: []byte(path), Part: &agentmeshv1.FileEdit_Symbol{Symbol: change}}); err == nil {
		t.Error("a session's id went into a rationale")
	}
}

func TestALandingThatNobodyWaitedForIsNotRepeated(t *testing.T) {
	t.Parallel()
	const path = "p.go"
	node := startProject(t, map[string]string{policyPath: "verify:\n  - {name: slow, run: sleep 1}\n", path: values{"a", "b", "c"}.source()})
	ctx, hasty, other := t.Context(), node.Agent("hasty"), node.Agent("other")
	landUnverified := func(a agent, changes ...*dkodv1.Change) {
		a.WantSubmit(accepted, changes...)
		_, err := a.Approve(ctx, &dkodv1.ApproveRequest{})
		check(t, err)
	}
	landUnverified(hasty, modify(path, "F0", function(0, "hasty")))
	landUnverified(other, modify(path, "F2", function(2, "early")))
	other.MustMerge()
	_, err := hasty.Sync(ctx)
	check(t, err)
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go func() { _, _ = hasty.Merge(waiting, "") }()
	eventually(t, "the merge is in the queue", func() bool {
		queue, err := node.Client.Queue(ctx, "")
		return err == nil && len(queue.Merges) > 0 || node.Status().Codebases[0].Version == "v3"
	})
	giveUp()
	nodetest.AgreeOn("v3", node.Node)

	_, err = other.Sync(ctx)
	check(t, err)
	other.MustRead(path)
	landUnverified(other, modify(path, "F0", function(0, "a")), modify(path, "F1", function(1, "late")))
	other.MustMerge()
	if status, err := hasty.Status(ctx); err != nil || len(status.FilesModified) > 0 {
		t.Errorf("what landed still counts as the session's edit: %v, %v", status, err)
	}
}
