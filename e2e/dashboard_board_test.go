package e2e

import (
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const boardPlan = `- [ ] Rank exact matches first
  A search for a product's whole name should put it on top.
- [ ] Accept <b>bold</b> gift` + "\u202e" + ` cards
- [ ] Retry mail that bounces
- [ ] Cache the catalogue
  needs: redis
- [ ] Announce the release
  after: Retry mail that bounces
`

func (s showroom) showsPlan() {
	s = s.importing("planned", "structural")
	ctx := s.t.Context()
	s.visit("#page=board&codebase=planned")
	s.sees("main", "No work items")
	_, err := s.operator.Plan().ImportWork(ctx, &agentmeshv1.ImportWorkRequest{Codebase: s.codebase, Checklist: []byte(boardPlan)})
	check(s.t, err)
	s.sees(panel("Ready"), "Rank exact", "Accept <b>bold</b> gift‹U+202E› cards", "needs redis")
	s.sees(panel("Behind other items"), "Announce the release", "After Retry mail")

	leases := map[string]*client.Lease{}
	for i := range 3 {
		lease, _, err := s.nodes[1].client.Claim(ctx, &agentmeshv1.ClaimWorkRequest{Codebase: s.codebase, Agent: fmt.Sprint("claude-", i+1)})
		check(s.t, err)
		leases[strings.Fields(lease.Work.Title)[0]] = lease
	}
	_, err = leases["Retry"].Renew(ctx, &agentmeshv1.AttemptProgress{Turns: 2, Cost: 0.31, Detail: "Editing mail/send.go"})
	check(s.t, err)
	check(s.t, leases["Accept"].AppendTranscript(ctx, []byte("> Accept gift cards\nI need the <img src=x> key of the provider.\n")))
	patch := "diff --git a/gift.txt b/gift.txt\nnew file mode 100644\n--- /dev/null\n+++ b/gift.txt\n@@ -0,0 +1 @@\n+half done\n"
	_, err = leases["Accept"].ReleaseWithPatch(ctx, client.OutcomeWaiting, "the agent asks for the <b>provider's</b> key",
		&agentmeshv1.AttemptProgress{Turns: 4, Cost: 1.2, Folder: "/home/ada/agents/gift-cards"}, []byte(patch))
	check(s.t, err)
	session, err := s.nodes[1].withToken(s.t, leases["Rank"].Token).Connect(ctx, client.Options{Agent: "claude-1", Intent: "Rank exact matches first"})
	check(s.t, err)
	a := agent{session, s.t}
	a.edit("search/rank.go", "return matches", "return matches // the exact one is first")
	commit := a.land().CommitHash
	_, err = leases["Rank"].Release(ctx, "", "", &agentmeshv1.AttemptProgress{Turns: 1, Cost: 0.12})
	check(s.t, err)
	s.sees(panel("Working"), "Retry mail", "Editing mail/send.go", "$0.31")
	s.sees(panel("Waiting for a person"), "the <b>provider's</b> key")
	s.sees(panel("Landed"), "Rank exact", "claude-", commit[:8], "$0.12")
	s.fitsEveryWidth("board")

	s.press(panel("Landed"), commit[:8])
	s.sees(".diff", "the exact one is first")
	s.press("nav", "Board")
	s.sees(panel("Waiting for a person"), "claude-")
	s.press(panel("Waiting for a person"), "claude-")
	s.sees(panel("Transcript"), "the <img src=x> key")
	s.sees("main", "/home/ada/agents/gift-cards", "half done", "agentmesh items retry")
	s.fitsEveryWidth("item")
}
