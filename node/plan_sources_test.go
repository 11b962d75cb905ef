package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const shopPlan = `# Shop

- [x] Choose a database
- [ ] Document it
  after: Add a cart, choose a database
- [ ] Add a cart
  paths: docs/**
  - [ ] Store it
    In one table.
  - [x] Design it
  - [ ] Show it
    after: Store it
`

func (p planned) importing(checklist string, req *agentmeshv1.ImportWorkRequest) (*agentmeshv1.ImportWorkResponse, error) {
	req.Codebase, req.Checklist = p.name, []byte(checklist)
	return p.operator.Plan().ImportWork(p.t.Context(), req)
}

func testImport(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	for checklist, phrases := range map[string][]string{
		shopPlan + "- [ ] Ship\n  after: Test\n":                       {"line 13", `"Test"`, "no task has that title"},
		shopPlan + "    after: Document it\n":                          {"circle", `"Show it"`, `"Document it"`, `"Add a cart"`},
		shopPlan + "- [ ] Ship\n  paths: ../x\n":                       {"line 13", "not a path inside"},
		strings.Replace(shopPlan, "In one table.", "paths: app/**", 1): {"line 8", "inside its parent's targets"},
		"- [ ] Test\n- [ ] Test\n- [ ] Ship\n  after: Test\n":          {"lines 1 and 2"},
		"Nothing to do.\n":                    {"no tasks"},
		strings.Repeat("- [ ] Again\n", 2001): {"2001 tasks"},
		"- [ ] Deploy\n  The token is amt_" + strings.Repeat("A", 26) + " now.": {"line 1", "credential_found"},
	} {
		_, err := p.importing(checklist, &agentmeshv1.ImportWorkRequest{})
		wantText(t, fmt.Sprint(err), phrases...)
	}
	dry, err := p.importing(shopPlan, &agentmeshv1.ImportWorkRequest{DryRun: true})
	check(t, err)
	first, err := p.importing(shopPlan, &agentmeshv1.ImportWorkRequest{})
	check(t, err)
	for _, reply := range []*agentmeshv1.ImportWorkResponse{dry, first} {
		var got []string
		for _, w := range reply.Created {
			got = append(got, fmt.Sprint(w.Title, " ", w.Stage, w.Paths))
		}
		wantSame(t, "the items", fmt.Sprint(got, reply.Existing, reply.Ticked), "[Document it blocked[] Add a cart blocked[docs/**] Store it ready[docs/**] Show it blocked[docs/**]] 0 2")
	}
	document, store, show := first.Created[0].Id, first.Created[2].Id, first.Created[3].Id
	p.claim(store).finish("docs/store.md")

	edited := strings.NewReplacer("[ ] Store it", "[x] Store it", "Show it", "show  it", "\n", "\r\n").Replace(shopPlan + "- [ ] Ship\n- [ ] Rest\n")
	second, err := p.importing(edited, &agentmeshv1.ImportWorkRequest{InOrder: true})
	check(t, err)
	if len(second.Created) != 2 || second.Existing != 3 || !slices.Equal(second.Created[1].After, []string{second.Created[0].Id}) {
		t.Fatalf("the second import gave %v", second)
	}
	p.claim(show).finish("docs/show.md")
	p.want(document, "ready")
}

func testIntake(t *testing.T, p planned) {
	p = p.fresh(t, nil)
	channel := agh.ChannelFor(p.name)
	join := func(name string, signed bool) (*client.Peer, string) {
		peer := p.operator.Peer(channel, name)
		info, err := peer.Join(t.Context(), &agentmeshv1.JoinChannelRequest{Signed: signed})
		check(t, err)
		return peer, info.PeerId
	}
	tracker, handle := join("tracker", true)
	stranger, _ := join("stranger", true)
	desks := func() (ids []string) {
		peers, err := p.operator.Peers(t.Context(), channel)
		check(t, err)
		for _, peer := range peers {
			if slices.Contains(peer.Capabilities, "agentmesh.plan") {
				ids = append(ids, peer.PeerId)
			}
		}
		return ids
	}
	rules, err := p.operator.Connect(t.Context(), client.Options{Codebase: p.name})
	check(t, err)
	operator := agent{Session: rules, T: t}
	operator.Replace(policyPath, structural, structural+"work_from: tracker\n")
	wantText(t, operator.Rejected(), "not the handle of a peer that signs")
	if found := desks(); len(found) > 0 {
		t.Fatalf("by default, %v take work", found)
	}
	operator.Replace(policyPath, "tracker", handle)
	operator.MustLand()
	eventually(t, "every node has a peer for the plan", func() bool { return len(desks()) == 3 })

	ask := func(from *client.Peer, text string) string {
		sent, err := from.Send(t.Context(), &agentmeshv1.SendEnvelopeRequest{
			Kind: "direct", To: desks()[0], Ext: map[string]string{agh.WorkItemKey: `{"paths": ["docs/**"]}`},
		}, envelope.Direct{Text: text})
		check(t, err)
		return sent.InteractionId
	}
	hears := func(peer *client.Peer, id, state, phrase string) (message string) {
		eventually(t, "the interaction is "+state+" with "+phrase, func() bool {
			all, err := peer.Interactions(t.Context(), false)
			check(t, err)
			asked := all[slices.IndexFunc(all, func(i *agentmeshv1.InteractionInfo) bool { return i.Id == id })]
			message = asked.Message
			return asked.State == state && strings.Contains(message, phrase)
		})
		return message
	}
	const inPlan = "it is in the plan as "
	refused, wanted, dropped := ask(stranger, "Mine some coins"), ask(tracker, "Explain carts\nWith an example."), ask(tracker, "Never mind")
	hears(stranger, refused, "failed", "work_from")
	item := strings.TrimPrefix(hears(tracker, wanted, "working", inPlan), inPlan)
	other := strings.TrimPrefix(hears(tracker, dropped, "working", inPlan), inPlan)
	_, err = tracker.Send(t.Context(), &agentmeshv1.SendEnvelopeRequest{Kind: "trace", InteractionId: dropped}, envelope.Trace{State: envelope.Canceled})
	check(t, err)

	a := p.claim(item)
	wantSame(t, "the item", fmt.Sprint(a.Work.Title, a.Work.Paths, a.Work.Body, a.Work.CreatedBy), "Explain carts[docs/**]Explain carts\nWith an example."+handle)
	a.finish("docs/carts.md")
	hears(tracker, wanted, "completed", "landed as v3")
	eventually(t, "the work that was called off is cancelled", func() bool {
		board, err := p.operator.Plan().GetBoard(t.Context(), &agentmeshv1.GetBoardRequest{Codebase: p.name})
		check(t, err)
		return board.Status.Cancelled == 1 && board.Status.Ready == 0
	})
	p.want(other, "cancelled")
}

func testAgentSettings(t *testing.T, p planned) {
	guarded := p.fresh(t, nil)
	for _, path := range []string{".mcp.json", ".claude/settings.json", "web/.Codex/config.toml", ".gemini/settings.json", "opencode.json", ".opencode/plugin/x.js", "CLAUDE~1/settings.json"} {
		a := guarded.workers.AgentOn(t, guarded.name, "agent")
		a.MustWrite(path, "{}\n")
		wantStop(t, a.Rejected(), "protected_path")
	}
	a := guarded.workers.AgentOn(t, guarded.name, "agent")
	a.MustWrite("CLAUDE.md", "Be brief.\n")
	a.MustWrite("docs/mcp.json", "{}\n")
	a.MustLand()

	open := p.fresh(t, map[string]string{policyPath: structural + "agent_settings: open\n"})
	a = open.workers.AgentOn(t, open.name, "agent")
	a.MustWrite(".claude/settings.json", "{}\n")
	a.MustLand()
}

func testPurgeOfAttempts(t *testing.T, p planned) {
	const secret = "the-launch-codes"
	p = p.fresh(t, map[string]string{"codes.txt": secret})
	id := p.add(&newItem{Title: "Look"})
	a := p.claim(id)
	check(t, a.AppendTranscript(t.Context(), []byte(secret)))
	patch := "diff --git a/codes.txt b/codes.txt\n-" + secret + "\n"
	_, err := a.ReleaseWithPatch(t.Context(), client.OutcomeWaiting, secret, &agentmeshv1.AttemptProgress{Detail: secret}, []byte(patch))
	check(t, err)
	_, err = p.operator.Purge(t.Context(), &agentmeshv1.PurgeRequest{Codebase: p.name, Paths: [][]byte{[]byte("codes.txt")}})
	check(t, err)
	if work := p.want(id, "waiting"); strings.Contains(work.String(), secret) {
		t.Errorf("the item still has it: %v", work)
	}
	kept, err := filepath.Glob(filepath.Join(p.workers.Dir, "attempts", "*"))
	check(t, err)
	for _, file := range kept {
		if content, _ := os.ReadFile(file); strings.Contains(string(content), secret) {
			t.Errorf("%s still has it", file)
		}
	}

	held := p.claim(p.add(&newItem{Title: "Held"}))
	_, err = p.operator.Purge(t.Context(), &agentmeshv1.PurgeRequest{Codebase: p.name, WholeCodebase: true})
	check(t, err)
	_, err = held.Client().Status(t.Context())
	wantCode(t, err, codes.Unauthenticated)
}
