package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const logPattern = `agentmesh gates --log (\w+)`

// noisyGate prints far more than a step carries, and fails two Go tests if there is a file named bug.
const noisyGate = `verify:
  - name: tests
    run: |
      seq 20000
      test -e bug || exit 0
      printf -- '--- FAIL: %s (0.00s)\n    tax_test.go:3: wrong\nFAIL\n' TestTax TestTip
      printf 'cleared\033[2J\n'
      exit 1
`

func TestVerifiedMeansThatACommandPassedOnThatTree(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t)
	for name, c := range map[string]struct{ policy, why string }{
		"nothing":    {"", "no gate that runs a command passed"},
		"none":       {"verify: []\n", "no gate that runs a command passed"},
		"optional":   {"verify:\n  - {run: 'false', required: false}\n", "no gate that runs a command passed"},
		"structural": {structural + "verify: 'true'\n", "the evidence profile is structural"},
		"script":     {"verify: 'true'\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"notes.txt": "one\n"}
			if c.policy != "" {
				files[policyPath] = c.policy
			}
			node.run("import", writeProject(t, files), "--name", name).ok(t)
			f := node.workFolder(t, "writer", "--codebase", name)
			f.write("notes.txt", "two\n")
			landed := f.run("land")
			wantText(t, landed.ok(t), "Landed v2")
			a := node.api().MCP(t)
			a.OK("dk_connect", mcpArgs{"repo": name, "intent": "More"})
			a.OK("dk_file_write", mcpArgs{"path": "more.txt", "content": "more\n"})
			for place, text := range map[string]string{
				"land":  landed.stderr,
				"MCP":   a.OK("mesh_land", nil, "Landed as v3"),
				"show":  node.run("show", "v2", "--codebase", name).ok(t),
				"log":   node.run("log", "-n", "2", "--codebase", name).ok(t),
				"audit": node.run("audit", "--codebase", name).ok(t),
			} {
				if strings.Contains(text, "unverified") != (c.why != "") {
					t.Errorf("%s says:\n%s", place, text)
				}
			}
			wantText(t, landed.stderr, c.why)
			versions := decodeJSON[[]struct{ Verified *bool }](t, node.run("log", "--json", "--codebase", name).ok(t))
			if got, want := fmt.Sprint(*versions[0].Verified, *versions[1].Verified, *versions[2].Verified), fmt.Sprint(c.why == "", c.why == "", false); got != want {
				t.Errorf("v3, v2 and v1 are verified: %s, want %s", got, want)
			}
		})
	}
}

func TestAFailureIsShortAndItsLogIsOneCommandAway(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	first := startNode(t, writeProject(t, map[string]string{policyPath: noisyGate, "tax_test.go": "package tax\n"}))
	second := startNode(t, "--join", first.invite(), "--role", "replica")
	first.run("import", writeProject(t, map[string]string{policyPath: structural}), "--name", "other").ok(t)
	f := second.workFolder(t, "buggy", "--codebase", "project")
	f.write("bug", "")
	refused := f.run("land")
	refused.fails(t, 1, "tests failed:", "tax_test.go:3: TestTax: wrong", "tax_test.go:3: TestTip: wrong")
	if strings.Count(refused.stderr, "\n") > 12 || strings.Count(refused.stderr, "Next:") != 1 {
		t.Errorf("want a few lines, with the suggestion once:\n%s", refused.stderr)
	}
	id := captured(t, logPattern, refused.stderr)
	for _, log := range []result{f.run("gates", "--log", id), first.run("gates", "--log", id)} {
		wantText(t, log.ok(t), "\n1\n2\n", "\n10000\n", `cleared\x1b[2J`)
	}

	// The queue words a refusal from the evidence, which must be as good.
	a := second.agentOn(t, "project", "hasty")
	a.write("bug", "")
	_, err := a.Land(t.Context(), "")
	wantText(t, fmt.Sprint(err), "TestTax", "agentmesh gates --log")
	_, err = a.Merge(t.Context(), "")
	wantCode(t, err, codes.FailedPrecondition, "tests failed on top of v1", "TestTip: wrong", "Next: Make each test pass")
	wantText(t, first.run("gates", "--log", captured(t, logPattern, err.Error())).ok(t), "\n10000\n")

	secret := issue(t, first.dial(client.AdminToken), &agentmeshv1.CreateTokenRequest{Identity: "outsider", Role: "agent", Codebases: []string{"other"}}).Secret
	outsider := first.withToken(t, secret)
	_, err = outsider.GateLog(t.Context(), "", id)
	wantCode(t, err, codes.NotFound)
	_, err = outsider.GateLog(t.Context(), "project", id)
	wantCode(t, err, codes.PermissionDenied)

	first.run("gates", "--log", "../node.key").fails(t, 2, "is not the id of a log")
	for _, p := range []*process{first, second} { // the queue chose which of them ran the gate
		check(t, os.RemoveAll(filepath.Join(p.dir, "verify", "logs")))
	}
	first.run("gates", "--log", id).fails(t, 2, "no node has the log", "Run the gates again")
	second.stop()
	first.run("gates", "--log", id).fails(t, 2, second.info.NodeID+" does not answer")
}
