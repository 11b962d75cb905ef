package e2e

import (
	"fmt"
	"net/http/httptest"
	"os/exec"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// acpAgent is how a user would point one of `run`'s known agents at the scripted model.
type acpAgent struct {
	name   string
	speak  speaker
	marker string
	// setUp returns the user's variables and files, and the variables to pass on beside those that `run` knows.
	setUp func(url string) (env []string, home map[string]string, pass []string)
	// shell and search are calls of its own tool and of ours.
	shell  func(line string) toolCall
	search toolCall
}

var acpAgents = []acpAgent{
	{
		name: "claude", speak: speakMessages, search: toolCall{name: "mcp__agentmesh__mesh_search"},
		shell: func(line string) toolCall { return toolCall{name: "Bash", input: mcpArgs{"command": line}} },
		setUp: func(url string) ([]string, map[string]string, []string) {
			return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=dummy"}, nil, nil
		},
	},
	{
		name: "codex", speak: speakResponses, search: toolCall{namespace: "mcp__agentmesh", name: "mesh_search"},
		shell: func(line string) toolCall { return toolCall{name: "exec_command", input: mcpArgs{"cmd": line}} },
		setUp: func(url string) ([]string, map[string]string, []string) {
			settings := "model_provider = 'scripted'\n[model_providers.scripted]\nname = 'scripted'\nbase_url = '%s/v1'\nenv_key = 'DUMMY_KEY'\nwire_api = 'responses'\n"
			return []string{"DUMMY_KEY=dummy"}, map[string]string{".codex/config.toml": fmt.Sprintf(settings, url)}, nil
		},
	},
	{
		name: "gemini", speak: speakGemini, marker: "mcp_agentmesh_mesh_search", search: toolCall{name: "mcp_agentmesh_mesh_search"},
		shell: func(line string) toolCall {
			return toolCall{name: "run_shell_command", input: mcpArgs{"command": line}}
		},
		setUp: func(url string) ([]string, map[string]string, []string) {
			return []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=dummy", "GEMINI_MODEL=gemini-2.5-pro"}, nil, nil
		},
	},
	{
		name: "opencode", speak: speakChat, marker: "agentmesh_mesh_search", search: toolCall{name: "agentmesh_mesh_search"},
		shell: func(line string) toolCall {
			return toolCall{name: "bash", input: mcpArgs{"command": line, "description": "Edit"}}
		},
		setUp: func(url string) ([]string, map[string]string, []string) {
			settings := `{"model": "scripted/m", "provider": {"scripted": {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}},
				"options": {"baseURL": "%s/v1", "apiKey": "{env:DUMMY_KEY}"}}}}`
			offline := []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1"}
			return []string{"DUMMY_KEY=dummy"}, map[string]string{".config/opencode/opencode.json": fmt.Sprintf(settings, url)}, offline
		},
	},
}

// The runner has an empty environment and a scratch home. No real model takes part.
func TestRunDrivesRealAgents(t *testing.T) {
	if !onlyLoopback(t) {
		return
	}
	for _, a := range acpAgents {
		t.Run(a.name, a.landsAfterAFailedGate)
	}
}

func (a acpAgent) landsAfterAFailedGate(t *testing.T) {
	node := startNode(t, writeProject(t, map[string]string{
		"go.mod": "module shop\n\ngo 1.22\n", "price.go": priceSource,
		"price_test.go": "package shop\n\nimport \"testing\"\n\nfunc TestTax(t *testing.T) {\n\tif Tax(100) <= 0 {\n\t\tt.Error(\"the tax is gone\")\n\t}\n}\n",
	}))
	item, err := node.client.Work().CreateWork(t.Context(), &agentmeshv1.CreateWorkRequest{Title: "Lower the tax", Body: "Make it a seventh."})
	check(t, err)
	search, mistake, mend := a.search, a.shell("sed -i 's|/ 5|/ 700|' price.go && git status --short"), a.shell("sed -i 's|/ 700|/ 7|' price.go && git diff")
	search.input, search.want, search.heard = mcpArgs{"pattern": "cents / 5"}, "price.go:10", "Make it a seventh."
	mistake.want, mend.want, mend.heard = "M price.go", "cents / 7", "the tax is gone"
	model := &scriptedModel{t: t, speak: a.speak, marker: a.marker, script: []toolCall{search, mistake, mend}}
	server, home := httptest.NewServer(model), t.TempDir()
	defer server.Close()

	env, files, pass := a.setUp(server.URL)
	writeFiles(t, home, files)
	args := []string{"run", "--data", node.dir, "--agent", a.name, "--until-done", "--max-attempts", "1", "--max-silence", "2m"}
	for _, variable := range pass {
		args = append(args, "--env", variable)
	}
	done := run(t, func(cmd *exec.Cmd) { cmd.Env = append(env, "HOME="+home, "PATH="+*codingAgents+":/usr/bin:/bin") }, args...)
	if t.Log(done.stderr + done.stdout); done.code != 0 || !model.finished.Load() || t.Failed() {
		t.Fatalf("exit %d, with the transcript:\n%s", done.code, node.transcript(item.Id))
	}
	wantText(t, done.stderr+done.stdout, "has not landed: the gates failed", "2 turns", "landed as v2")
	wantSame(t, "the head's file", node.agent("reader").read("price.go"), settledPrice)
	wantText(t, node.run("log", "--json").ok(t), `"verified": true`)
}
