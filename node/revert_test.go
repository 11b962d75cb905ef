package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type revertRequest = agentmeshv1.RevertRequest

// history is a codebase whose landings an operator takes back.
type history struct {
	t *testing.T
	*testNode
}

// land replaces old in a file or, with no old, writes the file.
func (h history) land(agent, path, old, replacement string) {
	h.t.Helper()
	a := h.Agent(agent)
	if old == "" {
		a.MustWrite(path, replacement)
	} else {
		a.Replace(path, old, replacement)
	}
	_, err := a.Land(h.t.Context(), "")
	check(h.t, err)
}

func (h history) plan(req *revertRequest) (*client.Session, *agentmeshv1.RevertResponse, error) {
	s, err := h.Open(client.AdminToken).Connect(h.t.Context(), client.Options{Agent: "revert", Intent: "Revert"})
	check(h.t, err)
	plan, err := s.RevertWith(h.t.Context(), req)
	return s, plan, err
}

// want plans a revert, and compares its landings, with those that are skipped in brackets, and then its dependent work.
func (h history) want(req *revertRequest, want string) (*client.Session, *agentmeshv1.RevertResponse) {
	h.t.Helper()
	s, plan, err := h.plan(req)
	check(h.t, err)
	var got []string
	for _, l := range plan.Landings {
		got = append(got, map[bool]string{true: l.Info.Version, false: "(" + l.Info.Version + ")"}[l.Skipped == ""])
	}
	for _, d := range plan.Dependents {
		got = append(got, fmt.Sprintf("<- %s %s::%s", d.Info.GetVersion(), d.Path, d.Symbol))
	}
	wantSame(h.t, fmt.Sprint(req), strings.Join(got, " "), want)
	return s, plan
}

func (h history) revert(req *revertRequest, want, version string) {
	h.t.Helper()
	s, _ := h.want(req, want)
	landed, err := s.Land(h.t.Context(), "")
	check(h.t, err)
	wantSame(h.t, "the revert's version", landed.MergedVersion, version)
}

func (h history) refused(req *revertRequest, code codes.Code, phrases ...string) {
	h.t.Helper()
	_, _, err := h.plan(req)
	wantCode(h.t, err, code, phrases...)
}

func TestAnAgentsLandingsAreRevertedAsOne(t *testing.T) {
	t.Parallel()
	h := history{t, startProject(t, map[string]string{policyPath: structural, "notes.txt": tenLines})}
	const first, second = "claude-1.w-0123456789ab", "claude-1.w-ba9876543210"
	h.land(first, "notes.txt", "2\n", "two\n")
	h.land("claude-10", "notes.txt", "9\n", "nine\n")
	time.Sleep(2 * time.Millisecond)
	since := time.Now().Format(time.RFC3339Nano)
	time.Sleep(2 * time.Millisecond)
	h.land(second, "notes.txt", "two\n", "TWO\n")
	h.land("claude-1.smith", "other.txt", "", "other\n")
	h.land("claude-1", "new.txt", "", "new\n")

	listed, err := h.Client.Activity().ListVersions(t.Context(), &agentmeshv1.ListVersionsRequest{Agent: "claude-1", Before: "v6", Limit: 1})
	check(t, err)
	wantSame(t, "the log", fmt.Sprint(len(listed.Versions), listed.Versions[0].Version), "1v4")
	h.want(&revertRequest{Agent: "claude-1", Since: since, DryRun: true}, "v6 v4")
	h.want(&revertRequest{Agent: second, DryRun: true}, "v4")
	h.want(&revertRequest{Agent: "claude-1", Version: "v2..v5", DryRun: true}, "v4 v2")
	h.want(&revertRequest{Version: "v5..", DryRun: true}, "v6 v5")
	s, preview := h.want(&revertRequest{Agent: "claude-1", DryRun: true}, "v6 v4 v2")
	wantText(t, string(preview.Patch), "-TWO\n+2\n", "deleted file")
	_, err = s.Land(t.Context(), "")
	wantText(t, fmt.Sprint(err), "No changes")

	h.revert(&revertRequest{Agent: "claude-1"}, "v6 v4 v2", "v7")
	wantSame(t, "the head", h.headPaths()+h.atHead("notes.txt"), policyPath+" notes.txt other.txt"+replaced(t, tenLines, "9", "nine"))
	h.refused(&revertRequest{Agent: "claude-1"}, codes.FailedPrecondition, "v4: it was reverted by v7")
	h.refused(&revertRequest{Version: "v4"}, codes.FailedPrecondition, "nothing of v4 is left to revert: it was reverted by v7")

	// What the agent lands afterwards goes alone, and a revert that is reverted no longer counts.
	h.land("claude-1", "later.txt", "", "later\n")
	h.revert(&revertRequest{Agent: "claude-1"}, "v8 (v6) (v4) (v2)", "v9")
	h.revert(&revertRequest{Version: "v7"}, "v7", "v10")
	h.want(&revertRequest{Agent: "claude-1"}, "(v8) v6 v4 v2")
	h.refused(&revertRequest{Version: "v8..v9"}, codes.FailedPrecondition, "cancels out")

	h.refused(&revertRequest{Agent: "claude"}, codes.FailedPrecondition, "unknown_agent", "revert, claude-1, claude-1.smith, claude-10")
	h.refused(&revertRequest{Agent: "claude-10", Since: since}, codes.FailedPrecondition, "no landing fits")
	h.refused(&revertRequest{Version: "v5..v3"}, codes.InvalidArgument, "v3..v5")
	h.refused(&revertRequest{Version: "v1..v3"}, codes.InvalidArgument, "the import")
	h.refused(&revertRequest{Version: "v3..v99"}, codes.NotFound)
	h.refused(&revertRequest{}, codes.InvalidArgument, "name what to revert")
}

func TestARevertNamesTheWorkThatDependsOnIt(t *testing.T) {
	t.Parallel()
	const app = "package app\n\n"
	h := history{t, startProject(t, map[string]string{
		policyPath: structural, "go.mod": "module app\n", "app.go": twoFunctions, "old.go": app + "func Old() int { return 0 }\n\nfunc Kept() {}\n", "sum.go": app + "func Sum() int { return Old() }\n",
	})}
	h.land("ann", "app.go", "return 1", "return 10")
	h.land("ann", "tax.go", "", app+"func Tax() int { return 19 }\n")
	h.land("ann", "sum.go", "Old()", "0")
	h.land("bob", "app.go", "return 10", "return 11")
	h.land("eve", "app.go", "return 2", "return 20")
	h.land("bob", "bill.go", "", app+"func Bill() int { return Tax() }\n")
	h.land("bob", "old.go", "func Old() int { return 0 }\n\n", "")

	s, plan := h.want(&revertRequest{Agent: "ann"}, "v4 v3 v2 <- v8 old.go::Old <- v7 bill.go::Bill <- v5 app.go::One")
	wantText(t, fmt.Sprint(plan.Dependents), "Tax is still used here", "what v2 wrote", "comes back in sum.go")
	_, err := s.Land(t.Context(), "")
	wantText(t, fmt.Sprint(err), "No changes")
	h.want(&revertRequest{Version: "v3"}, "v3 <- v7 bill.go::Bill")

	h.revert(&revertRequest{Agent: "bob"}, "v8 v7 v5", "v9")
	h.revert(&revertRequest{Agent: "ann"}, "v4 v3 v2", "v10")
	wantSame(t, "the head's file", h.atHead("app.go"), replaced(t, twoFunctions, "return 2", "return 20"))

	// An agent's revert of others' work meets the policy, and lands on the grant.
	a := h.Agent("tidy")
	_, err = a.RevertWith(t.Context(), &revertRequest{Agent: "eve"})
	check(t, err)
	stop := heldAtLand(a)
	wantText(t, stop, "destructive_action", "v6 by eve")
	h.lead(t).grant(stop, client.HeldLanded)
	wantSame(t, "the head's file", h.atHead("app.go"), twoFunctions)
}
