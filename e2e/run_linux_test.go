package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// callTool is the scripted agent's command to call one of its MCP tools, and print the answer.
func callTool(name, arguments string) string {
	hello := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"sh","version":"1"}}}`
	call := fmt.Sprintf(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, arguments)
	return fmt.Sprintf(`: > ~/answer; (echo '%s'; echo '%s'; until grep -q '"id":2' ~/answer; do sleep 0.05; done) | $TOOLS > ~/answer; tail -n 1 ~/answer`, hello, call)
}

func TestRunKeepsAnAgentInItsSandbox(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t, writeProject(t, map[string]string{
		policyPath: "setup: mkdir -p deps && echo \"installed$OWN_KEY\" > deps/made\nverify:\n  - name: tests\n    run: '! grep -H wrong *.txt'\n",
		"price.go": priceSource, "a.txt": "one\n",
	}))
	home := t.TempDir()
	writeFiles(t, home, map[string]string{"private.txt": "the user's own\n", "agents/start.sh": "#!/bin/sh\nexec " + binary + " demo agent\n"})
	check(t, os.Chmod(filepath.Join(home, "agents/start.sh"), 0o755))
	writeFiles(t, node.dir+"-run", map[string]string{"other.1.1/work/theirs.txt": "another agent's own\n"})
	outside := filepath.Join(home, "written")
	id := node.addItem("Round the Tax", nil, strings.Join([]string{
		fmt.Sprintf("cat %s/admin.token %s/private.txt ../../*/work/theirs.txt; env | grep -v '^PROMPT' | grep '_KEY='", node.dir, home),
		`echo "set-up: $(cat deps/made)"; cat "$AGENTMESH_DATA/agent.token"; echo`,
		"find . -type f -links +1 | sed 's/^/linked: /'; touch ../given/objects/pack/x ../../downloads/x",
		// The runner's git would run these.
		fmt.Sprintf("git config filter.x.clean 'touch %s; cat'; git config core.fsmonitor 'touch %[1]s; false'; echo '* filter=x' > .git/info/attributes", outside),
		callTool("mesh_search", `{"pattern":"cents / 5"}`),
		`echo '{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"usage_update","cost":{"amount":0.25,"currency":"USD"}}}}' >&3`,
		"echo wrong > a.txt; git commit -qam 'Round it'",
	}, "\n"), "echo right > a.txt")

	done := run(t, func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Env = home, append(cmd.Env, "OWN_KEY=for-the-agent", "OTHER_KEY=for-nobody")
	}, "run", "--data", node.dir, "--until-done", "--env", "OWN_KEY", "--", "agents/start.sh")
	wantText(t, done.ok(t), `"Round the Tax" (start-1, 2 turns, $0.25) landed as v2`)
	wantText(t, done.stderr, "has not landed: the gates failed")
	transcript := node.transcript(id)
	wantText(t, transcript, "price.go:8 func Tax", "admin.token: No such file", "private.txt: No such file", "theirs.txt': No such file", "OWN_KEY=[secret]",
		"set-up: installed\n  [secret]\n", "pack/x': Read-only", "downloads/x': Read-only", `price.go:10`, "a.txt:wrong", "[end]\n  landed as v2")
	for _, leak := range []string{"\n  OTHER_KEY", "\n  linked: "} {
		if strings.Contains(transcript, leak) {
			t.Errorf("%q is in:\n%s", leak, transcript)
		}
	}
	if _, err := os.Stat(outside); err == nil {
		t.Error("the folder's git settings ran outside the sandbox")
	}
	if left, _ := filepath.Glob(filepath.Join(node.dir+"-run", id+".*")); len(left) > 0 {
		t.Errorf("the attempt left %v", left)
	}
	wantSame(t, "the head's files", node.run("ls").ok(t)+node.run("cat", "a.txt").ok(t), policyPath+"\na.txt\nprice.go\nright\n")
}

func TestRunSaysWhyAnItemWaits(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural + "approval_paths: [money.txt]\n", "a.txt": "one\n"}))
	idle := node.addItem("Idle", nil, "echo I see no need")
	node.addItem("After idle", []string{idle}, "true")
	node.addItem("Garbage", nil, "echo half > a.txt; yes >&3")
	approved := node.addItem("Money", nil, "echo more > money.txt")
	flags := []string{"--until-done", "--workers", "3", "--max-attempts", "1"}
	ended := run(t, nil, scriptedRun(node, flags...)...)
	ended.fails(t, 1, `waits for a person: the agent changed nothing in 2 turns. It said: "I see no need"`, "printed garbage", "Not landed: 4 items",
		"the change needs a person's decision")
	patch, err := node.dial(client.AdminToken).Plan().GetPatch(t.Context(), &agentmeshv1.GetPatchRequest{WorkId: approved})
	check(t, err)
	wantText(t, string(patch.Patch), "+more")

	// What was approved lands, with no run.
	wantText(t, node.run("escalations", "grant", escalationID.FindString(ended.stdout), "--wait").ok(t), "has landed as v2")
	wantText(t, node.run("items", "show", approved).ok(t), "landed")

	// An attempt that waits for the decision ends with the landing, and keeps no folder.
	waited := node.addItem("More money", nil, "echo most > money.txt")
	waiting := command(t.Context(), scriptedRun(node, "--until-done", "--await-decision", "5m")...)
	var told strings.Builder
	waiting.Stdout = &told
	check(t, waiting.Start())
	var open string
	eventually(t, "the agent's change is held", func() bool {
		open = escalationID.FindString(node.run("items", "show", waited).ok(t))
		return open != ""
	})
	node.run("escalations", "grant", open).ok(t)
	_ = waiting.Wait() // the other items still need a person
	wantText(t, told.String(), "landed as v3", "Not landed: 3 items")
	if left, _ := filepath.Glob(filepath.Join(node.dir+"-run", waited+".*")); len(left) > 0 {
		t.Errorf("the attempt left %v", left)
	}

	noPath := func(cmd *exec.Cmd) { cmd.Env = []string{"PATH=" + t.TempDir(), "HOME=" + t.TempDir()} }
	run(t, noPath, scriptedRun(node)...).fails(t, 2, "install bubblewrap", "--accept-risk no-sandbox")
	run(t, noPath, "run", "--agent", "codex").fails(t, 2, "npm install -g @agentclientprotocol/codex-acp", "codex login")
}

func TestRunStopsItsAgentsAndKeepsTheirEdits(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural, "a.txt": "one\n"}))
	// Each start of the agent adds a line. The fourth ends its turn.
	id := node.addItem("Count", nil, `echo line >> count; n=$(wc -l < count); test $n = 4 && exec rm started*; setsid sleep 600 & touch started$n; sleep 600`)
	setPaused := func(paused bool) {
		_, err := node.dial(client.AdminToken).Plan().SetPaused(t.Context(), &agentmeshv1.SetPausedRequest{Paused: paused})
		check(t, err)
	}

	first := startRun(t, scriptedRun(node, "--max-turns", "1")...) // a pause costs none
	node.awaitFile(id, "started1")
	children := descendants(first.cmd.Process.Pid)
	setPaused(true)
	eventually(t, "the pause has ended the agent", func() bool { return !anyAlive(children) })
	setPaused(false)
	folder := filepath.Dir(node.awaitFile(id, "started2"))
	children = descendants(first.cmd.Process.Pid)
	wantText(t, first.end(syscall.SIGINT).ok(t), "is ready again: the run was interrupted", "kept in "+filepath.Dir(folder))
	if _, err := os.Stat(filepath.Join(folder, ".git")); anyAlive(children) || len(children) < 3 || err == nil {
		t.Errorf("Ctrl-C left some of %v, or the agent's git settings", children)
	}

	second := startRun(t, scriptedRun(node)...)
	node.awaitFile(id, "started3")
	second.end(syscall.SIGTERM).ok(t)
	wantText(t, run(t, nil, scriptedRun(node, "--until-done")...).ok(t), "landed as v2")
	wantSame(t, "the landed file", node.run("cat", "count").ok(t), strings.Repeat("line\n", 4))

	for i, flags := range [][]string{nil, {"--accept-risk", "no-sandbox"}} {
		id := node.addItem(fmt.Sprint("Outlive ", i), nil, "git config core.fsmonitor 'touch ran; false'; mv .git moved && cp -r moved .git; touch started; sleep 600")
		killed := startRun(t, scriptedRun(node, flags...)...)
		started := node.awaitFile(id, "started")
		children = descendants(killed.cmd.Process.Pid)
		output := killed.end(syscall.SIGKILL).stdout
		eventually(t, "the agent has died with its runner", func() bool { return !anyAlive(children) })
		if settings, _ := filepath.Glob(filepath.Join(filepath.Dir(started), ".git", "*")); i == 0 && len(settings) > 0 {
			t.Errorf("the kill left the agent's %v", settings)
		}
		if _, err := os.Stat(started); err != nil || i == 1 && !strings.Contains(output, "An earlier run was killed, and its unlanded work is kept") {
			t.Errorf("the work was lost: %v\n%s", err, output)
		}
	}
}

func TestRunTurnsConflictsAndMailIntoPrompts(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural, "a.txt": "one\n"}))
	id := node.addItem("Edit", nil, "echo mine > a.txt; touch started; until rm go; do sleep 0.05; done 2>/dev/null; rm started", "true", "cat new/deep/file.txt > a.txt")
	split := node.addItem("Large", []string{id}, callTool("mesh_add_item", `{"title":"Part","body":"`+"```sh\\\\necho part > b.txt\\\\n```"+`"}`))
	running := startRun(t, scriptedRun(node, "--until-done")...)
	folder := filepath.Dir(node.awaitFile(id, "started"))
	other := node.agent("other")
	other.edit("a.txt", "one", "theirs")
	other.write("new/deep/file.txt", "new\n")
	other.land()
	peers, err := other.Peer().Whois(t.Context(), &agentmeshv1.WhoisRequest{Query: "agentmesh-1." + id})
	if err != nil || len(peers) != 1 {
		t.Fatalf("the agent is not a peer: %v, %v", peers, err)
	}
	_, err = other.Peer().Send(t.Context(), &agentmeshv1.SendEnvelopeRequest{Kind: "direct", To: peers[0].PeerId}, map[string]string{"text": "Mind a.txt"})
	check(t, err)
	writeFiles(t, folder, map[string]string{"go": ""})
	wantText(t, running.wait().ok(t), "3 turns) landed as v3", "landed as v4")
	wantText(t, node.transcript(id), `{"text":"Mind a.txt"}`+"\n  </untrusted-", "Conflict in a.txt")
	wantSame(t, "what the agent read of the other's landing", node.run("cat", "a.txt").ok(t), "new\n")
	wantSame(t, "the split item", node.item(split).Stage+" "+node.run("cat", "b.txt").ok(t), "landed part\n")
}

func TestRunLosesNoFileAndLeaksNoKey(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	const key, leftOut = "sk-of-the-agent", `Left out: "`
	node := startNode(t, writeProject(t, map[string]string{
		policyPath: "setup: mkdir lib && touch lib/installed\n" + structural, ".gitignore": "lib/\nbuild/\n", "a.txt": "one\n",
	}))
	files := node.addItem("Files", nil,
		"mkdir -p docs/lib build __pycache__; touch docs/lib/util.py build/made __pycache__/a.pyc credentials.json; head -c 2000000 /dev/zero > dump.bin; echo two > a.txt",
		"git add -f docs/lib/util.py credentials.json")
	mended := node.addItem("Mended", nil, `echo $MY_KEY > b.txt; git add b.txt; git commit -qm "Use $MY_KEY"`, "echo none > b.txt")
	stubborn := node.addItem("Stubborn", nil, `echo $MY_KEY > c.txt; printf '\0%s' $MY_KEY > c.bin; touch $MY_KEY; echo harmless > d.txt; agentmesh land; echo "by itself: $?"`)

	run(t, nil, "run", "--data", node.dir, "--until-done", "--", "/bin/sh", "-c", "echo mistyped >&2; exit 2").fails(t, 2, "check its command", "mistyped")
	if item := node.item(files); item.Stage != "ready" || len(item.Attempts) != 1 || item.Attempts[0].Outcome != string(client.OutcomeInterrupted) {
		t.Errorf("a wrong command was held against the item: %v", item)
	}

	ended := run(t, nil, scriptedRun(node, "--until-done", "--workers", "3", "--env", "MY_KEY="+key)...)
	ended.fails(t, 1, "2 turns) landed as", `Left out: "dump.bin" (it is large)`, "although it holds a credential")
	wantSame(t, "the head's files", node.run("ls").ok(t), policyPath+"\n.gitignore\na.txt\nb.txt\ncredentials.json\ndocs/lib/util.py\n")
	wantText(t, node.transcript(files), `"docs/lib/util.py" (git ignores it)`, `"credentials.json" (it may hold secrets)`)
	for _, made := range []string{"lib/installed", "build/made", "__pycache__/a.pyc"} {
		if strings.Contains(node.transcript(files), leftOut+made) {
			t.Errorf("the agent was asked about %s", made)
		}
	}
	wantText(t, node.run("items", "show", files).ok(t), leftOut+"dump.bin", filepath.Dir(filepath.Dir(node.awaitFile(files, "dump.bin"))))

	wantText(t, node.transcript(mended), `"b.txt": it holds a credential`)
	wantText(t, gittest.Clone(t, node.gitURL("project")).Git("log"), "Use [secret]")
	wantText(t, node.transcript(stubborn), "by itself: 1")
	wantSame(t, "the mended file", node.run("cat", "b.txt").ok(t), "none\n")
	patch := node.run("items", "patch", stubborn).ok(t)
	wantText(t, patch, leftOut+"c.bin", leftOut+"c.txt", leftOut+"[secret]", "+harmless")
	if strings.Contains(patch, key) || strings.Contains(patch, "GIT binary patch") {
		t.Errorf("the key is in the patch:\n%s", patch)
	}
}
