package e2e

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var codingAgents = flag.String("coding-agents", "", "run real coding agents from this `PATH` against a scripted model")

// codingAgent is how one of them is pointed at the scripted model, and what that has it do.
type codingAgent struct {
	name  string
	env   func(home, url string) []string
	speak speaker
	// script edits price.go with the agent's own tools, lands, meets a conflict, settles it and lands.
	script func(file string) []toolCall
}

var realAgents = []codingAgent{
	{
		name: "claude", speak: speakMessages,
		env: func(_, url string) []string {
			return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1"}
		},
		script: func(file string) []toolCall {
			return []toolCall{
				{name: "Read", input: mcpArgs{"file_path": file}, want: "cents / 5"},
				{name: "Edit", input: mcpArgs{"file_path": file, "old_string": "cents / 5", "new_string": "cents / 6"}},
				{name: "mcp__agentmesh__mesh_land", want: "Conflict in price.go"},
				{name: "Read", input: mcpArgs{"file_path": file}, want: "this folder"},
				{name: "Write", input: mcpArgs{"file_path": file, "content": settledPrice}},
				{name: "mcp__agentmesh__mesh_land", want: "Landed as v3"},
			}
		},
	},
	{
		name: "codex", speak: speakResponses,
		env: func(home, url string) []string {
			settings := fmt.Sprintf("model_provider = 'scripted'\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n"+
				"[model_providers.scripted]\nname = 'scripted'\nbase_url = '%s/v1'\nenv_key = 'DUMMY_KEY'\nwire_api = 'responses'\n", url)
			if os.Mkdir(filepath.Join(home, ".codex"), 0o700) != nil || os.WriteFile(filepath.Join(home, ".codex/config.toml"), []byte(settings), 0o600) != nil {
				panic("cannot write to " + home)
			}
			return []string{"DUMMY_KEY=dummy", "NO_BROWSER=1"}
		},
		script: func(string) []toolCall {
			patch := func(lines string) toolCall {
				return toolCall{name: "exec_command", input: mcpArgs{"cmd": "apply_patch <<'END'\n*** Begin Patch\n*** Update File: price.go\n@@\n" + lines + "*** End Patch\nEND"}, want: "price.go"}
			}
			return []toolCall{
				patch("-\treturn cents / 5\n+\treturn cents / 6\n"),
				{name: "exec_command", input: mcpArgs{"cmd": "git status --short"}, want: "M price.go"},
				{namespace: "mcp__agentmesh", name: "mesh_land", want: "Conflict in price.go"},
				patch("-<<<<<<< this folder\n-\treturn cents / 6\n-=======\n-\treturn cents / 4\n->>>>>>> other\n+\treturn cents / 7\n"),
				{namespace: "mcp__agentmesh", name: "mesh_land", want: "Landed as v3"},
			}
		},
	},
}

var settledPrice = strings.Replace(priceSource, "cents / 5", "cents / 7", 1)

// onlyLoopback reports whether the test is in a network that has only loopback. If not, it has run the test again in one.
func onlyLoopback(t *testing.T) bool {
	if *codingAgents == "" {
		t.Skip("needs real agents' programs: name their folders with -coding-agents")
	}
	if os.Getenv(insideVariable) == "" {
		again := testAgain(t.Name(), binary)
		if _, subtests, named := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); named {
			again.Args = append(again.Args, "-test.run=^"+t.Name()+"$/"+subtests)
		}
		again.Args = append(again.Args, "-coding-agents="+*codingAgents)
		again.SysProcAttr, again.Env = newNetwork(), append(os.Environ(), insideVariable+"=1")
		output, err := again.CombinedOutput()
		t.Logf("inside a network namespace:\n%s", output)
		check(t, err)
		return false
	}
	if links, err := net.Interfaces(); err != nil || slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp != 0 }) {
		t.Fatalf("this is not a new network: %v, %v", links, err)
	}
	check(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	return true
}

// The programs run with an empty environment and a scratch home.
func TestRealCodingAgentsLandFromAFolder(t *testing.T) {
	if !onlyLoopback(t) {
		return
	}
	for _, a := range realAgents {
		t.Run(a.name, a.landsThroughAConflict)
	}
}

func (a codingAgent) landsThroughAConflict(t *testing.T) {
	node := startNode(t, writeProject(t, map[string]string{
		"go.mod": "module shop\n\ngo 1.22\n", "price.go": priceSource,
		"price_test.go": "package shop\n\nimport \"testing\"\n\nfunc TestTax(t *testing.T) {\n\tif Tax(100) <= 0 {\n\t\tt.Fail()\n\t}\n}\n",
	}))
	f, other := node.workFolder(t, a.name), node.agent("other")
	other.edit("price.go", "cents / 5", "cents / 4")
	other.land()
	headless := captured(t, `(?m)^  (`+a.name+` .*)$`, f.run("mcp", "config", a.name, "--write").stderr)

	model := &scriptedModel{t: t, speak: a.speak, script: a.script(f.path("price.go"))}
	server, home := httptest.NewServer(model), t.TempDir()
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", "exec "+headless)
	cmd.Dir, cmd.WaitDelay = f.dir, time.Second
	cmd.Env = append(a.env(home, server.URL), "HOME="+home, "PATH="+*codingAgents+":/usr/bin:/bin", "TASK=Lower the tax, and land it")
	output, err := cmd.CombinedOutput()
	if err != nil || !model.finished.Load() || t.Failed() {
		t.Fatalf("%s: %v\n%s", a.name, err, output)
	}
	wantSame(t, "the head's file", node.agent("reader").read("price.go"), settledPrice)
	wantText(t, f.run("land").ok(t), "Nothing to land")
	wantText(t, node.run("log", "--json").ok(t), `"verified": true`)
}
